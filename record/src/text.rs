//! Bytes from traced programs: lossless in JSON, harmless on a terminal.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use policy::steers_display;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MARK: char = char::REPLACEMENT_CHARACTER;

/// A path or an argument. In JSON each byte that is not UTF-8 stands as U+FFFD and two hex digits.
/// `Display` escapes whatever could steer a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Text(pub OsString);

impl Text {
    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn into_path(self) -> PathBuf {
        self.0.into()
    }

    /// The form that JSON holds.
    pub fn encoded(&self) -> Cow<'_, str> {
        if let Some(plain) = self.0.to_str().filter(|plain| plain.is_ascii() || !plain.contains(MARK)) {
            return plain.into();
        }
        let mut encoded = String::new();
        for chunk in self.as_bytes().utf8_chunks() {
            encoded.push_str(&chunk.valid().replace(MARK, "\u{fffd}ef\u{fffd}bf\u{fffd}bd"));
            encoded.extend(chunk.invalid().iter().map(|byte| format!("{MARK}{byte:02x}")));
        }
        encoded.into()
    }

    pub(crate) fn decode(encoded: String) -> Option<Self> {
        if encoded.is_ascii() {
            return Some(Self(encoded.into()));
        }
        let mut pieces = encoded.split(MARK);
        let mut bytes = pieces.next()?.as_bytes().to_vec();
        for piece in pieces {
            let (hex, rest) = piece.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(hex, 16).ok().filter(|_| !hex.starts_with('+'))?);
            bytes.extend_from_slice(rest.as_bytes());
        }
        Some(Self(OsString::from_vec(bytes)))
    }
}

impl<T: Into<OsString>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl AsRef<OsStr> for Text {
    fn as_ref(&self) -> &OsStr {
        &self.0
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.encoded())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("U+FFFD without two hex digits"))
    }
}

impl schemars::JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": "string",
            "description": "Each byte that is not UTF-8 stands as U+FFFD and two hex digits.",
        })
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&printable(&self.0))
    }
}

/// `text` on one line, with `\xNN` for each byte of anything that is not plain text.
pub fn printable(text: impl AsRef<OsStr>) -> String {
    fn escape(shown: &mut String, bytes: &[u8]) {
        for byte in bytes {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    // Nearly always it is plain ASCII, which this finds many bytes at a time.
    let is_plain = |plain: &&str| plain.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if let Some(plain) = text.as_ref().to_str().filter(is_plain) {
        return plain.to_owned();
    }
    let mut shown = String::new();
    for chunk in text.as_ref().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' => shown.push_str("\\n"),
                '\t' => shown.push_str("\\t"),
                c if steers_display(c) => escape(&mut shown, c.encode_utf8(&mut [0; 4]).as_bytes()),
                c => shown.push(c),
            }
        }
        escape(&mut shown, chunk.invalid());
    }
    shown
}

/// The same JSON, with `\u` escapes for the control codes and marks that JSON allows in a string as they are.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\x7f' && steers_display(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// `word` as a shell must be given it, and safe to print.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_bytes();
    if !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-+=/.,:@%".contains(byte)) {
        return printable(word);
    }
    if let Some(plain) = word.as_ref().to_str().filter(|plain| !plain.contains(steers_display)) {
        return format!("'{}'", plain.replace('\'', r"'\''"));
    }
    let escaped =
        bytes.iter().flat_map(|&byte| matches!(byte, b'\\' | b'\'').then_some(b'\\').into_iter().chain([byte]));
    format!("$'{}'", printable(OsString::from_vec(escaped.collect())))
}

/// A command line for a person to read, cut to about `width` characters.
pub fn command_line(argv: &[Text], width: usize) -> String {
    let mut line = String::new();
    for word in argv {
        if line.len() > width.saturating_mul(4) {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(&shell_word(&word.0));
    }
    match line.char_indices().nth(width) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

/// `1.5 MB`, in powers of 1000.
pub fn size(bytes: u64) -> String {
    let mut scaled = bytes as f64;
    for unit in ["B", "kB", "MB", "GB", "TB"] {
        if scaled < 999.95 {
            return if unit == "B" { format!("{bytes} B") } else { format!("{scaled:.1} {unit}") };
        }
        scaled /= 1000.0;
    }
    format!("{scaled:.1} PB")
}

/// `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
