use fixture::{Fixture, wait_for, wait_until};

use crate::{Server, for_server, statements};

const PREPARE: &str = "
echo hunter2 > $TMPDIR/password
$AS_USER initdb -N -U u -A scram-sha-256 --pwfile $TMPDIR/password -D $TMPDIR/pg
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
    -keyout $TMPDIR/pg/server.key -out $TMPDIR/pg/server.crt";

const DRIVER: &str = "
import psycopg2
db = psycopg2.connect('')
try:
    db.cursor().execute('update posts set title = %s', ['private'])
except psycopg2.errors.InsufficientPrivilege as error:
    print('agent-trace' in str(error))
db.rollback()
rows = db.cursor()
rows.execute('select count(*) from posts')
print(rows.fetchone()[0])";

fn rows(fixture: &Fixture) -> String {
    fixture.sh("psql -Atc 'select count(*) from posts'").ok().stdout
}

fn pending(fixture: &Fixture) -> Vec<fixture::Value> {
    let listed = fixture.agent_trace(&["pending", "--json"]).ok().json_lines();
    listed.into_iter().flat_map(|it| it.as_array().cloned().unwrap_or_else(|| vec![it])).collect()
}

#[test]
fn statements_to_postgresql() {
    let mut fixture = for_server();
    let port = fixture.sh("printf $PORT").ok().stdout;
    let host = fixture.tmp().display().to_string();
    for (name, value) in [("PGHOST", &*host), ("PGPORT", &port), ("PGUSER", "u"), ("PGPASSWORD", "hunter2")] {
        fixture.set_env(name, value);
    }
    fixture.set_env("PGDATABASE", "postgres");
    fixture.set_env("PGSSLMODE", "disable");
    fixture.sh(PREPARE).ok();
    let command = "postgres -D $TMPDIR/pg -k $TMPDIR -h 127.0.0.1 -c fsync=off -c ssl=on";
    let _server = Server::start(&fixture, command, "pg_isready");
    let fill = "create table posts as select n, n::text title from generate_series(1, 5) n";
    fixture.sh(&format!("createdb app_test; psql -c '{fill}'; psql -c '{fill}' app_test")).ok();

    // Over the Unix socket, and over TCP at a port that only the listening program gives away.
    fixture.write("tidy.sql", "delete from posts;\nselect count(*) from posts;\n");
    fixture.write("driver.py", DRIVER);
    for host in [&*host, "127.0.0.1"] {
        let run = fixture.guarded(&format!("export PGHOST={host}; psql -Atf tidy.sql; python3 driver.py")).ok();
        assert_eq!(run.stdout, "5\nTrue\n5\n", "{run}");
        assert!(run.stderr.contains("ERROR:  agent-trace refused"), "{run}");
        assert_eq!(statements(&fixture), ["deny delete from posts", "deny update posts set title = ?"]);
        fixture.sh("fails grep -r -e hunter2 -e private ~/.local/state/agent-trace").ok();
    }
    fixture.guarded("fails pgbench -n -t 1 -M prepared -f tidy.sql").ok();
    assert_eq!((statements(&fixture), rows(&fixture)), (vec!["deny delete from posts".into()], "5\n".into()));

    // Each statement is sent on its own. A temporary table hides the old one only for as long as it lasts.
    for (script, is_asked) in [
        ("begin; TEMP; rollback", true),
        ("begin; TEMP on commit drop; commit", true),
        ("TEMP on commit drop", true),
        ("begin; TEMP; select 1/0; commit", true),
        ("begin; savepoint a; TEMP; savepoint a; release a; rollback to a; commit", true),
        ("begin; TEMP; commit and chain; rollback", false),
        ("TEMP; begin; drop table posts; select 1/0; rollback", false),
        ("begin; TEMP on commit drop; savepoint a; select 1/0; rollback to savepoint a", false),
    ] {
        fixture.write("temp.sql", script.replace("TEMP", "create temp table posts (n int)") + "; delete from posts;");
        fixture.guarded("psql -f temp.sql").ok();
        assert_eq!((statements(&fixture).len(), rows(&fixture)), (is_asked.into(), "5\n".into()), "{script}");
    }
    let moved =
        "create schema s; alter table posts set schema s; drop schema s cascade; alter table s.posts set schema public";
    fixture.guarded(&format!("echo '{moved}' | psql")).ok();
    assert_eq!((statements(&fixture), rows(&fixture)), (vec!["deny drop schema s cascade".into()], "5\n".into()));

    // What never asks.
    let harmless = "psql() { command psql -v ON_ERROR_STOP=1 \"$@\"; }
        echo \"select 'drop table posts'; explain delete from posts; alter table posts drop title;\" | psql
        echo 'create table t (a text);' | psql; echo 'drop table posts' | psql -c 'copy t from stdin'
        psql -c 'truncate t'; echo 'drop table t' | psql
        psql -c 'truncate posts' app_test; createdb mine; dropdb mine";
    fixture.guarded(harmless).ok();
    assert_eq!(fixture.refusals(), Vec::<fixture::Value>::new());

    // Making something lifts no question about the rest, whether or not the connection can be read.
    let script = "createdb more; fails psql -c 'drop table posts'
        fails env PGSSLMODE=require psql -h 127.0.0.1 -c 'drop table posts'
        echo 'create table if not exists posts (n int); drop table posts' | psql";
    fixture.guarded(script).ok();
    assert_eq!((statements(&fixture).len(), rows(&fixture)), (3, "5\n".into()));
    fixture.guarded_with(&["--profile", "careful"], "echo 'alter table posts drop n' | psql").ok();
    assert_eq!(statements(&fixture), ["deny alter table posts drop n"]);

    // What passes unread, and says so.
    let ssl = "echo 'select ssl from pg_stat_ssl where pid = pg_backend_pid()' | PGSSLMODE=prefer psql -Ath 127.0.0.1";
    let run = fixture.guarded(ssl).ok();
    assert!(run.stdout == "t\n" && run.stderr.contains("passed unread: the connection is encrypted"), "{run}");
    let run = fixture.guarded("unshare -rn psql -c 'select 1'").ok();
    assert!(run.stderr.contains("passed unread: the program has a network of its own"), "{run}");
    fixture.guarded_with(&["--databases", "off"], "echo 'update posts set n = 1' | psql -v ON_ERROR_STOP=1").ok();
    assert!(statements(&fixture).is_empty());

    // A question goes with its client. One yes covers the command, and a yes at its start is not asked for again.
    let script = "psql -f tidy.sql & echo $! > $TMPDIR/pid; wait $! || read go < $TMPDIR/go
        echo 'update posts set n = 2; update posts set n = 3;' | psql; psql -c 'delete from posts'";
    fixture.sh("mkfifo $TMPDIR/go").ok();
    let run = fixture.spawn_guarded(&["--on-ask", "wait"], script);
    let next = |about: &str| {
        let is_it = |question: &fixture::Value| question["headline"].as_str().unwrap().contains(about);
        wait_for("it asks", || pending(&fixture).into_iter().find(is_it))["id"].as_str().unwrap().to_owned()
    };
    next("`delete from posts` to the database postgres");
    fixture.sh("kill -9 $(cat $TMPDIR/pid)").ok();
    wait_until("the question is withdrawn", || pending(&fixture).is_empty());
    fixture.sh("echo > $TMPDIR/go").ok();
    fixture.agent_trace(&["approve", &next("update posts")]).ok();
    fixture.agent_trace(&["approve", &next("Run psql")]).ok();
    run.wait().ok();
    assert_eq!((statements(&fixture).len(), rows(&fixture)), (4, "0\n".into()));
    fixture.agent_trace(&["undo"]).ok().prints("Not taken back: the run sent `delete from posts`");
}

#[test]
fn a_server_whose_data_the_run_made_asks_nothing() {
    let fixture = for_server();
    let script = "export PGHOST=$TMPDIR PGUSER=u; $AS_USER initdb -N -U u -A trust -D $TMPDIR/pg
        $AS_USER pg_ctl -sw -D $TMPDIR/pg -l $TMPDIR/log -o \"-k $TMPDIR -c listen_addresses= -c fsync=off\" start
        trap '$AS_USER pg_ctl -sw -m immediate -D $TMPDIR/pg stop' EXIT
        echo 'drop schema public' | psql -v ON_ERROR_STOP=1 template1; dropdb postgres";
    fixture.guarded(script).ok();
    assert!(statements(&fixture).is_empty());
}
