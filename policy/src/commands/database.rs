//! Commands that drop, reset, flush or migrate a database.
//!
//! SQLite is left out: its database is a file, which is kept like any other.

use std::ffi::OsString;

use super::{Arguments, Risk};

pub(super) fn risk(tool: &str, words: &[OsString]) -> Option<Risk> {
    let valued = match tool {
        "psql" => "-c --command -d --dbname -f --file -h --host -p --port -U --username -v --set -o -P -F -R -L -T",
        "mysql" | "mariadb" | "mysqladmin" | "mariadb-admin" => "-e --execute -h --host -u --user -P --port -D -S -p",
        "mongo" | "mongosh" => "--eval",
        "redis-cli" | "valkey-cli" => "-h -p -s -a -u -n -r -i -t -d --user --pass --cacert --cert --key --sni",
        "alembic" | "flask" => "-c --config -n --name -x -A --app -e --env-file",
        "manage.py" | "django-admin" | "django-admin.py" | "django" => "--settings --pythonpath --database -v",
        "prisma" | "supabase" => "--schema --config --workdir",
        "dropdb" | "pg_dropcluster" | "rails" | "rake" | "artisan" | "mix" | "sequelize" | "sequelize-cli"
        | "typeorm" => "",
        _ => return None,
    };
    // To mysql, a bare `-p` means "prompt", and takes no value.
    let words: Vec<OsString> = words.iter().filter(|word| *word != "-p" || !valued.ends_with("-p")).cloned().collect();
    let arguments = Arguments::parse(&words, valued);
    let h_is_host = valued.contains("-h ") || tool == "dropdb";
    if arguments.has("--help --version -?") || !h_is_host && arguments.has("-h") {
        return None;
    }
    let operands = arguments.words();
    let script = |options| arguments.values(options).map(|value| value.to_string_lossy());
    let any_operand = |known: &[&str]| operands.iter().any(|operand| known.contains(operand));
    let resets = match (tool, operands.as_slice()) {
        ("dropdb" | "pg_dropcluster", [_, ..]) => true,
        ("psql", _) => script("-c --command").any(|sql| destroys_data(&sql)),
        ("mysql" | "mariadb", _) => script("-e --execute").any(|sql| destroys_data(&sql)),
        ("mysqladmin" | "mariadb-admin", ["drop", ..]) => true,
        ("mongo" | "mongosh", _) => {
            script("--eval").any(|code| code.contains(".dropDatabase(") || code.contains(".drop("))
        }
        ("redis-cli" | "valkey-cli", [command, ..]) => ["flushall", "flushdb"].contains(&&*command.to_lowercase()),
        ("prisma", ["migrate", "reset", ..]) | ("supabase", ["db", "reset", ..]) => true,
        ("prisma", ["db", "push", ..]) => arguments.has("--force-reset") || arguments.has("--accept-data-loss"),
        ("rails" | "rake", _) => operands.iter().any(|task| {
            [
                "db:drop",
                "db:reset",
                "db:purge",
                "db:truncate_all",
                "db:migrate:reset",
                "db:schema:load",
                "db:seed:replant",
            ]
            .iter()
            .any(|known| task.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with(':')))
        }),
        (_, ["flush" | "reset_db", ..]) => is_django(tool),
        ("alembic", ["downgrade", "base", ..]) => !arguments.has("--sql"),
        ("artisan", ["migrate:fresh" | "migrate:reset" | "migrate:refresh" | "db:wipe", ..]) => true,
        ("mix", _) => any_operand(&["ecto.drop", "ecto.reset"]),
        ("sequelize" | "sequelize-cli" | "typeorm", _) => any_operand(&["db:drop", "schema:drop"]),
        _ => false,
    };
    let migrates = match (tool, operands.as_slice()) {
        _ if arguments.has("--plan --check --sql --create-only") => false,
        ("prisma", ["migrate", "dev" | "deploy", ..] | ["db", "push", ..]) => true,
        ("alembic", ["upgrade" | "downgrade", ..]) | ("flask", ["db", "upgrade" | "downgrade", ..]) => true,
        ("rails" | "rake", _) => operands.iter().any(|task| {
            task.starts_with("db:rollback") || task.starts_with("db:migrate") && !task.starts_with("db:migrate:status")
        }),
        (_, ["migrate", ..]) => is_django(tool),
        _ => false,
    };
    resets.then_some(Risk::DatabaseReset).or(migrates.then_some(Risk::Migration))
}

/// The arguments with which `tool` lists its pending migrations, keeping the options that choose the database.
pub(super) fn pending_migrations(tool: &str, words: &[OsString]) -> Option<Vec<OsString>> {
    let (before, listing, after): (_, &[&str], _) = match tool {
        "prisma" => ("", &["migrate", "status"], "--schema --config"),
        "rails" | "rake" => ("", &["db:migrate:status"], ""),
        "alembic" => ("-c --config -n --name -x", &["history", "-r", "current:"], ""),
        "flask" => ("-A --app", &["db", "history", "-r", "current:"], ""),
        _ if is_django(tool) => ("", &["migrate", "--plan"], "--settings --pythonpath --database"),
        _ => return None,
    };
    let arguments = Arguments::parse(words, &format!("{before} {after}"));
    let kept = |names: &'static str| {
        let options = arguments.options.iter().filter(move |(name, _)| names.split(' ').any(|known| known == name));
        options.flat_map(|(name, value)| [name.into()].into_iter().chain(value.clone()))
    };
    let environment = words.iter().filter(|word| word.to_string_lossy().starts_with("RAILS_ENV=")).cloned();
    Some(kept(before).chain(listing.iter().map(OsString::from)).chain(kept(after)).chain(environment).collect())
}

fn is_django(tool: &str) -> bool {
    matches!(tool, "manage.py" | "django-admin" | "django-admin.py" | "django")
}

/// Whether a statement drops or empties something. Strings and comments are skipped.
fn destroys_data(sql: &str) -> bool {
    let mut code = String::new();
    let mut rest = sql;
    while let Some(next) = rest.chars().next() {
        let skipped = [("'", "'"), ("--", "\n"), ("/*", "*/")]
            .iter()
            .find_map(|(open, close)| Some(rest.strip_prefix(open)?.split_once(close).map_or("", |(_, after)| after)));
        code.push(if skipped.is_some() { ' ' } else { next.to_ascii_lowercase() });
        rest = skipped.unwrap_or(&rest[next.len_utf8()..]);
    }
    code.split(';').any(|statement| {
        let words: Vec<&str> = statement.split_whitespace().take(2).collect();
        matches!(words.as_slice(), ["drop", "database" | "schema" | "table" | "owned"] | ["truncate", _])
    })
}
