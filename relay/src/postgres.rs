//! PostgreSQL's protocol, version 3. After the start-up, each message is a type byte, a length and a body.

use std::io;

use rustc_hash::FxHashMap;

use crate::judge::{REFUSAL, Unread};
use crate::pipe::{MOST_HELD, Pipe, take_string};
use crate::session::{Reply, Session, Statements};

const HEADER: usize = 5;
/// The server's own limit.
const LONGEST_START_UP: usize = 10_000;
const CANCEL: u32 = 80_877_102;
const TLS_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
const LONGEST_ERROR_READ: usize = 16 << 10;
/// A name for which the server fails the replacement, and which its error quotes. Names are cut at 63 bytes.
const MARKER: &str = "agent-trace refused this statement";
/// `insufficient_privilege`
const SQL_STATE: &str = "42501";

pub fn requests(pipe: &mut Pipe<'_>, session: &Session<'_>) -> io::Result<()> {
    if !start_up(pipe, session)? {
        return Ok(());
    }
    // Prepared statements and portals by name, if they have an effect.
    let (mut prepared, mut portals) = (Named::default(), Named::default());
    loop {
        let Some((kind, length)) = header(pipe)? else {
            session.judge.pass_unread(Unread::OtherProtocol)?;
            return Ok(());
        };
        let is_too_long = length > MOST_HELD && matches!(kind, b'Q' | b'P');
        if is_too_long {
            session.judge.pass_unread(Unread::TooLong)?;
        }
        // Of the others only names are read, which come first.
        let shown = match kind {
            b'Q' | b'P' if !is_too_long => length,
            b'P' | b'B' | b'E' | b'C' => length.min(LONGEST_START_UP),
            _ => HEADER,
        };
        let mut body = &pipe.peek(shown)?[HEADER..];
        let first = take_string(&mut body);
        let runs = match kind {
            b'Q' => session.read(first),
            b'E' => portals.0.get(first).cloned(),
            _ => {
                match (kind, first) {
                    (b'P', name) => prepared.set(name, session.read(take_string(&mut body)).filter(|_| !is_too_long)),
                    (b'B', name) => portals.set(name, prepared.0.get(take_string(&mut body)).cloned()),
                    (b'C', [b'S', name @ ..]) => prepared.set(name, None),
                    (b'C', [b'P', name @ ..]) => portals.set(name, None),
                    _ => {}
                }
                None
            }
        };
        let is_allowed = runs.map_or(Ok(true), |statements| session.admit(&statements, true, pipe))?;
        // These get a `ReadyForQuery`.
        if matches!(kind, b'Q' | b'S' | b'F') {
            session.send(kind);
        }
        match kind {
            _ if is_allowed => pipe.pass(length)?,
            // A syntax error, and a portal that does not exist.
            b'Q' => pipe.replace(length, &message(b'Q', &format!("\"{MARKER}\"\0")))?,
            _ if length > MOST_HELD => return Err(io::ErrorKind::InvalidData.into()),
            _ => pipe.replace(length, &message(b'E', &format!("{MARKER}\0\0\0\0\0")))?,
        }
    }
}

pub fn replies(pipe: &mut Pipe<'_>, session: &Session<'_>) -> io::Result<()> {
    // A request for encryption is answered with one byte. No notice comes before the login.
    while pipe.peek(1)? == b"N" {
        pipe.pass(1)?;
    }
    if pipe.peek(1)? != b"R" && pipe.peek(1)? != b"v" {
        return Ok(());
    }
    let mut reply = Reply::default();
    while let Some((kind, length)) = header(pipe)? {
        match kind {
            b'E' => {
                reply.failed = true;
                if length <= LONGEST_ERROR_READ && is_refusal(&pipe.peek(length)?[HEADER..]) {
                    pipe.replace(length, &message(b'E', &format!("SERROR\0VERROR\0C{SQL_STATE}\0M{REFUSAL}\0\0")))?;
                    continue;
                }
            }
            b'N' => reply.has_notice |= length > LONGEST_ERROR_READ || says_it_exists(&pipe.peek(length)?[HEADER..]),
            b'Z' if length > HEADER => {
                let status = pipe.peek(HEADER + 1)?[HEADER];
                (reply.in_transaction, reply.is_aborted) = (status != b'I', status == b'E');
                session.answered(std::mem::take(&mut reply));
            }
            // During `COPY FROM STDIN` the server ignores a `Sync`.
            b'G' if session.next_tag() == Some(b'S') => {
                session.answered(Reply { failed: true, in_transaction: true, ..reply })
            }
            _ => {}
        }
        pipe.pass(length)?;
    }
    Ok(())
}

#[derive(Default)]
struct Named(FxHashMap<Vec<u8>, Statements>);

impl Named {
    fn set(&mut self, name: &[u8], statements: Option<Statements>) {
        match statements {
            Some(statements) => self.0.insert(name.to_owned(), statements),
            None => self.0.remove(name),
        };
    }
}

/// Whether plain messages follow.
fn start_up(pipe: &mut Pipe<'_>, session: &Session<'_>) -> io::Result<bool> {
    let mut asked_for_encryption = false;
    loop {
        // A length starts with a zero byte, and a TLS handshake with 22.
        let is_tls = pipe.peek(1)? == [22];
        let [length, code] = match pipe.peek(1)? {
            [0] => pipe.peek_array::<8>()?.as_chunks::<4>().0.try_into().map_err(io::Error::other)?,
            _ => [[0; 4]; 2],
        };
        let (length, code) = (u32::from_be_bytes(length) as usize, u32::from_be_bytes(code));
        match (code, length) {
            (TLS_REQUEST | GSS_REQUEST, 8) => asked_for_encryption = true,
            (CANCEL, _) => return Ok(false),
            (_, 8..=LONGEST_START_UP) if code >> 16 == 3 => {
                log_in(&pipe.peek(length)?[8..], session);
                session.send(0);
                return pipe.pass(length).map(|()| true);
            }
            _ => {
                session.judge.pass_unread(if is_tls || asked_for_encryption {
                    Unread::Encrypted
                } else {
                    Unread::OtherProtocol
                })?;
                return Ok(false);
            }
        }
        pipe.pass(length)?;
    }
}

fn log_in(mut parameters: &[u8], session: &Session<'_>) {
    let mut values = FxHashMap::default();
    while !parameters.is_empty() {
        values.insert(take_string(&mut parameters), String::from_utf8_lossy(take_string(&mut parameters)).into_owned());
    }
    let value = |name: &str| values.get(name.as_bytes()).filter(|value| !value.is_empty()).cloned();
    let setting = |name: &str| value(name).or_else(|| value("options").filter(|options| options.contains(name)));
    let (database, search_path) = (value("database").or_else(|| value("user")), setting("search_path"));
    session.log_in(database, search_path.unwrap_or_default(), setting("client_min_messages").is_some());
}

/// The next message's type and whole length. `None` if it cannot be one.
fn header(pipe: &mut Pipe<'_>) -> io::Result<Option<(u8, usize)>> {
    let [kind, length @ ..] = pipe.peek_array::<HEADER>()?;
    Ok(usize::try_from(i32::from_be_bytes(length)).ok().filter(|length| *length >= 4).map(|length| (kind, length + 1)))
}

fn message(kind: u8, body: &str) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

/// The field of an error or a notice that starts with this letter.
fn field(body: &[u8], letter: u8) -> &[u8] {
    body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[letter])).unwrap_or_default()
}

/// `syntax_error` or `invalid_cursor_name`, about the marker.
fn is_refusal(error: &[u8]) -> bool {
    matches!(field(error, b'C'), b"42601" | b"34000")
        && memchr::memmem::find(field(error, b'M'), MARKER.as_bytes()).is_some()
}

/// `duplicate_schema` or `duplicate_table`.
fn says_it_exists(notice: &[u8]) -> bool {
    matches!(field(notice, b'C'), b"42P06" | b"42P07")
}
