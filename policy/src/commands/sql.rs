//! Database clients that are told on their command line what to destroy.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::{Arguments, launcher};
use crate::known::{self, Server};
use crate::servers::{default_for, is_test_database};
use crate::sql::{self, Dialect, Effect, Object};
use crate::{Profile, Verdict};

/// Whether `argv` starts a database's own client on this machine.
pub fn is_database_client(argv: &[OsString]) -> bool {
    let is_client = |name| known::SERVERS.iter().any(|server: &Server| known::matches_any(server.clients, name));
    launcher::layers(argv).filter_map(<[OsString]>::first).any(|word| is_client(launcher::tool_name(word.as_bytes())))
}

/// Whether the values of the options `named` hold a statement that asks by default.
pub(super) fn destroys_data(arguments: &Arguments, named: &str, dialect: Dialect) -> bool {
    let given = arguments.values("-d --dbname -D --database").last();
    let mut current = given.or(arguments.operands.first().map(OsString::as_os_str)).and_then(database_in);
    for text in arguments.values(named).map(OsStr::to_string_lossy) {
        // If making one of these fails, the rest of this text is skipped, but not the next.
        let mut made = Vec::new();
        // One of psql's own commands, which may connect elsewhere.
        current.take_if(|_| text.starts_with('\\'));
        for effect in sql::statements(&text, dialect).into_iter().flat_map(|statement| statement.effects) {
            match effect {
                Effect::UsesDatabase(name) => (current, made) = (Some(name), Vec::new()),
                Effect::Creates { object, if_missing: false, until_commit, .. } if !arguments.has("--force") => {
                    made.push((object, until_commit))
                }
                Effect::Commits => made.retain(|(_, until_commit)| !until_commit),
                Effect::Renames { .. } | Effect::RollsBack(_) | Effect::SetsSearchPath(_) => made.clear(),
                Effect::Destroys(harm, object) if !made.iter().any(|(it, _)| *it == object) => {
                    let database = match (&object, dialect) {
                        (Object::Database(name), _) | (Object::Table { qualifier: Some(name), .. }, Dialect::MySql) => {
                            Some(name)
                        }
                        _ => current.as_ref(),
                    };
                    let default = default_for(harm, &object, database.map(String::as_str), Profile::Default);
                    if default.verdict != Verdict::Allow {
                        return true;
                    }
                }
                _ => {}
            }
        }
    }
    false
}

/// Whether an operand names a database that is not for tests.
pub(super) fn names_real_database(arguments: &Arguments) -> bool {
    let named = arguments.operands.iter().filter(|operand| *operand != "drop");
    named.map(|name| database_in(name)).any(|name| !name.is_some_and(|name| is_test_database(&name)))
}

/// The database in a name, a URL or a string of `key=value` pairs, where a user or a host may be called `test`.
fn database_in(word: &OsStr) -> Option<String> {
    let word = word.to_str()?;
    let name = match (word.split([' ', '?', '&']).filter_map(|it| it.strip_prefix("dbname=")).next_back(), word) {
        (Some(name), _) => name,
        (None, url) if url.contains("://") => url.split('?').next()?.splitn(4, '/').nth(3)?,
        (None, pairs) if pairs.contains('=') => return None,
        (None, name) => name,
    };
    Some(name.to_owned())
}
