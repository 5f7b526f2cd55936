//! A line of JSON-RPC, read only as deep as needed, so that what is passed on keeps its bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;

/// A JSON object whose values are still text. Of two members with one name the later counts, as in JavaScript.
#[derive(Default)]
pub struct Object<'a> {
    text: &'a str,
    members: BTreeMap<String, &'a RawValue>,
}

impl<'a> Object<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        Some(Self { text, members: serde_json::from_str(text).ok()? })
    }

    pub fn has(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.members.get(name)?.get()).ok()
    }

    /// Empty unless the member is a string.
    pub fn string(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    /// Empty unless the member is an object.
    pub fn object(&self, name: &str) -> Self {
        self.members.get(name).and_then(|value| Self::parse(value.get())).unwrap_or_default()
    }

    /// The objects in a member that is an array.
    pub fn objects(&self, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        let items = self.members.get(name).and_then(|value| items_of(value.get()));
        items.into_iter().flatten().filter_map(Self::parse)
    }

    /// This object's text, less the members with these `names` of `inner`, which lies in it. `None` if there are none.
    pub fn without(&self, inner: &Self, names: &[&str]) -> Option<String> {
        let mut kept: Vec<_> = inner.members.iter().filter(|(name, _)| !names.contains(&name.as_str())).collect();
        if kept.len() == inner.members.len() {
            return None;
        }
        kept.sort_by_key(|(_, value)| value.get().as_ptr());
        let kept: Vec<_> = kept.iter().map(|(name, value)| format!("{}:{value}", json!(name))).collect();
        Some(replace(self.text, inner.text, &format!("{{{}}}", kept.join(","))))
    }
}

/// What becomes of one message.
pub enum Verdict {
    Pass,
    Replace(String),
    Drop,
    /// Dropped, and a request gets this error.
    Refuse(i32, String),
}

pub struct Filtered<'a> {
    pub onward: Cow<'a, [u8]>,
    /// Errors for the sender, as a whole line.
    pub back: Option<Vec<u8>>,
}

/// Judges the message on `line`, or each of a batch. `None` if the line holds neither.
pub fn filter<'a>(line: &'a [u8], mut judge: impl FnMut(&Object) -> Verdict) -> Option<Filtered<'a>> {
    // The other side's decoder would let these two flaws pass as well.
    let whole = String::from_utf8_lossy(line);
    let text = whole.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let is_batch = text.starts_with('[');
    let items = if is_batch { items_of(text)? } else { vec![text] };
    let (mut onward, mut errors) = (Vec::<Cow<str>>::new(), Vec::new());
    for item in &items {
        match Object::parse(item) {
            None if is_batch => onward.push(Cow::Borrowed(item)),
            None => return None,
            Some(message) => match judge(&message) {
                Verdict::Pass => onward.push(Cow::Borrowed(item)),
                Verdict::Replace(text) => onward.push(text.into()),
                Verdict::Drop => {}
                Verdict::Refuse(code, why) => errors.extend(message.get("id").map(|id| error(id, code, &why))),
            },
        }
    }
    let onward = if onward.len() == items.len() && onward.iter().all(|item| matches!(item, Cow::Borrowed(_))) {
        line.into()
    } else if onward.is_empty() {
        Cow::default()
    } else {
        let joined = if is_batch { format!("[{}]", onward.join(",")) } else { onward.concat() };
        replace(&whole, text, &joined).into_bytes().into()
    };
    let back = if is_batch && !errors.is_empty() { Some(errors.into()) } else { errors.pop() };
    Some(Filtered { onward, back: back.as_ref().map(encode) })
}

pub fn error(id: Value, code: i32, why: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": format!("agent-trace: {why}")}})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn encode(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}

fn items_of(array: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(array).ok()?.into_iter().map(RawValue::get).collect())
}

/// `part` is a slice of `whole`.
fn replace(whole: &str, part: &str, new: &str) -> String {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    [&whole[..start], new, &whole[start + part.len()..]].concat()
}
