//! The framing, against a server that only listens. Real servers and clients are in the binary's tests.
#![allow(clippy::unwrap_used)]

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use agent_trace_relay::{Destruction, Judge, Made, Protocol, Unread, relay};
use proptest::prelude::*;

struct Recording {
    allows: bool,
    seen: Mutex<Vec<String>>,
}

impl Judge for Recording {
    fn allows(&self, destruction: &Destruction) -> bool {
        let is_own = destruction.targets.iter().all(|target| target.is_own);
        let database = destruction.targets[0].database.as_deref().unwrap_or("?");
        self.seen.lock().unwrap().extend((!is_own).then(|| format!("{} in {database}", destruction.statement)));
        self.allows || is_own
    }

    fn unread(&self, why: Unread) -> bool {
        self.seen.lock().unwrap().push(format!("{why:?}"));
        true
    }
}

/// What reached the server and the client, and what the judge saw. The server says all that it has to say first.
fn exchange(protocol: Protocol, allows: bool, requests: &[u8], replies: &[u8]) -> (Vec<u8>, Vec<u8>, Vec<String>) {
    let ((mut client, near), (far, mut server)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    let judge = Recording { allows, seen: Mutex::default() };
    let (mut at_server, mut at_client) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| relay(protocol, &near, &far, &Made::default(), &judge).unwrap());
        server.write_all(replies).unwrap();
        server.shutdown(Shutdown::Write).unwrap();
        client.read_to_end(&mut at_client).unwrap();
        scope.spawn(|| server.read_to_end(&mut at_server).unwrap());
        // In small pieces, so that messages are cut anywhere.
        requests.chunks(requests.len() / 40 + 1).for_each(|piece| client.write_all(piece).unwrap());
        client.shutdown(Shutdown::Write).unwrap();
    });
    (at_server, at_client, judge.seen.into_inner().unwrap())
}

fn postgres(messages: &[(u8, &str)]) -> Vec<u8> {
    let frame = |kind: &[u8], body: &str| [kind, &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat();
    let start = frame(b"", "\0\x03\0\0user\0u\0database\0app\0\0");
    [start].into_iter().chain(messages.iter().map(|(kind, body)| frame(&[*kind], body))).flatten().collect()
}

fn packet(sequence: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..3], &[sequence], body].concat()
}

fn mysql_greeting() -> Vec<u8> {
    packet(0, &[&b"\x0a10.11\0"[..], &[1; 13], &[0xff; 7]].concat())
}

fn mysql(flags: u32, packets: &[Vec<u8>]) -> Vec<u8> {
    let login = [&(flags | 1 << 3 | 1 << 9 | 1 << 15).to_le_bytes()[..], &[0; 28], b"u\0\x02pwapp\0"].concat();
    [packet(1, &login), packets.concat()].concat()
}

fn samples() -> Vec<(Protocol, Vec<u8>, Vec<u8>)> {
    let extended = [(b'P', "p\0delete from t\0\0\0"), (b'B', "\0p\0\0\0\0\0\0\0"), (b'E', "\0\0\0\0\0"), (b'S', "")];
    let prepared = [packet(0, b"\x16delete from t"), packet(0, b"\x17\xff\xff\xff\xff\0\x01\0\0\0")];
    vec![
        (
            Protocol::Postgres,
            postgres(&[(b'Q', "select 1; delete from t\0")]),
            b"R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I".into(),
        ),
        (Protocol::Postgres, postgres(&extended), Vec::new()),
        (Protocol::MySql, mysql(0, &[packet(0, b"\x03delete from t")]), mysql_greeting()),
        (
            Protocol::MySql,
            mysql(1 << 27, &[packet(0, b"\x03\x01\x01\0\x01\xfe\0\x01k\x01vdelete from t")]),
            mysql_greeting(),
        ),
        (Protocol::MySql, mysql(0, &prepared), mysql_greeting()),
        (
            Protocol::Redis,
            b"*2\r\n$6\r\nselect\r\n$1\r\n3\r\n*2\r\n$7\r\nflushdb\r\n$5\r\nasync\r\n".into(),
            Vec::new(),
        ),
        (Protocol::Redis, b"select 3\r\nFlushDb\n".into(), b"+OK\r\n".into()),
    ]
}

#[test]
fn a_refused_statement_is_replaced_and_an_allowed_one_is_not() {
    for (protocol, requests, replies) in samples() {
        let expected = if protocol == Protocol::Redis { "FLUSHDB in 3" } else { "delete from t in app" };
        assert_eq!(
            exchange(protocol, true, &requests, &replies),
            (requests.clone(), replies.clone(), vec![expected.into()])
        );
        let at_server = exchange(protocol, false, &requests, &replies).0;
        assert!(String::from_utf8_lossy(&at_server).contains("agent-trace refused"), "{protocol:?}");
    }
}

#[test]
fn data_that_looks_like_a_statement_is_not_one() {
    let file: Vec<_> = (2..600).map(|sequence: u32| packet(sequence as u8, b"\x03drop table t")).collect();
    for (protocol, requests, replies) in [
        (Protocol::Postgres, postgres(&[(b'd', "drop table t\0"), (b'P', "\0drop table t\0\0\0")]), Vec::new()),
        (Protocol::MySql, mysql(0, &file), mysql_greeting()),
        (Protocol::Redis, b"*3\r\n$3\r\nset\r\n$8\r\nflushall\r\n$12\r\n\r\nflushall\r\n\r\n".into(), Vec::new()),
    ] {
        assert_eq!(exchange(protocol, false, &requests, &replies), (requests, replies, Vec::new()));
    }
}

#[test]
fn what_cannot_be_read_passes_and_is_reported() {
    let long = format!("drop table t -- {}\0", "x".repeat(9 << 20));
    for (protocol, requests, replies, why) in [
        (Protocol::Postgres, b"\0\0\0\x08\x04\xd2\x16\x2f\x16\x03\x01".into(), b"S\x16\x03".into(), "Encrypted"),
        (Protocol::Postgres, b"GET / HTTP/1.1\r\n\r\n".into(), Vec::new(), "OtherProtocol"),
        (Protocol::Postgres, postgres(&[(b'Q', &long)]), Vec::new(), "TooLong"),
        (Protocol::MySql, mysql(1 << 11, &[]), mysql_greeting(), "Encrypted"),
        (Protocol::MySql, mysql(1 << 5, &[]), mysql_greeting(), "Compressed"),
        (Protocol::Redis, b"\x16\x03\x01".into(), Vec::new(), "Encrypted"),
    ] {
        assert!(exchange(protocol, false, &requests, &replies) == (requests, replies, vec![why.into()]), "{why}");
    }
}

#[test]
fn only_a_table_that_is_surely_new_is_the_runs_own() {
    for (text, is_asked) in [
        ("create table t (a int); drop table public.t", false),
        ("create temp table t (a int); truncate t", false),
        ("create schema s; drop table s.t", false),
        ("create table u (a int); alter table u rename to t; drop table t", false),
        ("create table if not exists t (a int); drop table t", true),
        ("create temp table t (a int); drop table t; drop table t", true),
        ("create table t (a int); drop table t; alter table old rename to t; drop table t", true),
        ("create schema s; alter table t set schema s; drop schema s cascade", true),
        ("begin; alter table t rename to u; create table t (a int); rollback; drop table t", true),
        ("set search_path = s; create table t (a int); reset search_path; drop table t", true),
        ("begin; create temp table t (a int); rollback; delete from t", true),
        ("begin; create temp table t (a int) on commit drop; end; delete from t", true),
        ("create temp table t (a int); commit; begin; rollback; delete from t", false),
        ("prepare p as delete from t; execute p", true),
    ] {
        let seen = exchange(Protocol::Postgres, true, &postgres(&[(b'Q', &format!("{text}\0"))]), b"").2;
        assert_eq!(!seen.is_empty(), is_asked, "{text}");
    }
}

proptest! {
    #[test]
    fn damaged_traffic_arrives_unchanged(
        (protocol, mut requests, mut replies) in prop::sample::select(samples()),
        edits in prop::collection::vec(any::<(bool, prop::sample::Index, u8)>(), 1..4),
    ) {
        for (is_request, place, byte) in edits {
            let bytes = if is_request { &mut requests } else { &mut replies };
            let at = place.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + usize::from(byte % 2)), [byte / 2 * 2]);
        }
        let (at_server, at_client, _) = exchange(protocol, true, &requests, &replies);
        prop_assert_eq!((at_server, at_client), (requests, replies));
    }
}
