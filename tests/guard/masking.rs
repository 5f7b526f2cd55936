//! `--secrets mask`: who gets an env file's values, and that no placeholder takes the place of one.

use fixture::{Fixture, fixture, wait_until};

const ENV: &str = "# OLD=s3cr3t-0\nTOKEN=s3cr3t-1\nPORT=3000\nKEY=\"s3cr3t-2\ns3cr3t-3\"\n";
const MASK: &[&str] = &["--secrets", "mask"];
const MASK_AND_YES: &[&str] = &["--secrets", "mask", "--on-ask", "allow"];

fn with_env(fixture: Fixture) -> Fixture {
    fixture.write(".env", ENV);
    fixture
}

#[test]
fn viewers_get_names_and_the_log_says_so() {
    let fixture = with_env(fixture!());
    fixture.sh("ln -s .env alias").ok();
    let run = fixture
        .guarded_with(MASK, "cat .env alias; grep -rn PORT .; sed -n 2p .env; awk 1 .env; ls .env | xargs head")
        .ok();
    assert!(!run.stdout.contains("s3cr3t") && !run.stderr.contains("secret-read"), "{run}");
    run.prints("\nTOKEN=value-masked-by-agent-trace-").prints("./.env:3:PORT=3000");
    let reads: Vec<_> = fixture.log().into_iter().filter(|call| call["op"] == "read").collect();
    assert!(
        reads.len() == 6 && reads.iter().all(|read| read["masked"] == true && read["verdict"] == "allow"),
        "{reads:?}"
    );
}

#[test]
fn the_projects_programs_get_the_values_on_record() {
    let fixture = with_env(fixture!());
    fixture.write("app.py", "print(open('.env').read())\n");
    fixture.write("bin/dev", "#!/bin/sh\nhead .env\n");
    fixture.write("bin/moves.sh", "cd src; cat ../.env\n");
    fixture.write("Makefile", "all:\n\t@echo '$(shell grep TOKEN .env)'\nload:\n\t@. ./.env; echo $$TOKEN\n");
    fixture.sh("chmod +x bin/dev").ok();
    for script in [
        "sed -i '1i import os' app.py; python3 app.py",
        "python3 -m app",
        "bin/dev",
        "sh bin/moves.sh",
        "make",
        "make load",
    ] {
        fixture.guarded_with(MASK, script).ok().prints("s3cr3t-1");
        let is_read = |call: &fixture::Value| call["rule"] == "project-program" && call["masked"].is_null();
        assert!(fixture.log().iter().any(is_read), "{script}");
    }
}

#[test]
fn anything_else_asks() {
    let fixture = with_env(fixture!());
    for script in [
        "cp .env copy",
        "tar c .env",
        "base64 .env",
        "sed -i s/PORT/P/ .env",
        ". ./.env; echo $TOKEN",
        "python3 -c 'print(open(\".env\").read())'",
        "echo 'print(open(\".env\").read())' >new.py; python3 new.py",
        "printf '#!/bin/sh\\n. ./.env\\n' >new; chmod +x new; ./new",
        "printf 'include .env\\nall:;' >Makefile; make",
        "cp /bin/cp cat; ./cat .env copy",
        "echo A=1 >.env",
        "head -c 2000000 /dev/zero >>.env; cat .env",
    ] {
        let run = fixture.guarded_with(MASK, script).fails();
        assert!(!run.stdout.contains("s3cr3t") && fixture.read(".env").starts_with(ENV), "{run}");
        assert_eq!(fixture.refusals()[0]["rule"], "secret", "{script}");
    }
}

#[test]
fn values_are_put_back_by_every_route_and_the_change_can_be_undone() {
    let fixture = with_env(fixture!());
    for (script, added) in [
        ("mv next .env", ""),
        ("chmod 400 next; mv next .env", ""),
        ("cat next >.env", ""),
        ("cp next .env; cat .env >again; cp again .env; rm again", ""),
        ("rm .env; mv next .env", ""),
        ("mv .env .env~; cp next .env; rm .env~", ""),
        ("exec 3>late; mv late .env; cat next >&3", ""),
        ("sed 's/^TOKEN=.*/\\U&/' next >.env", ""),
        ("echo B=2 >>.env; grep TOKEN next >>.env", "TOKEN=s3cr3t-1\n"),
    ] {
        let script = format!("{{ cat .env; echo B=2; }} >next; {script}; rm -f next; cat .env");
        let run = fixture.guarded_with(MASK_AND_YES, &script).ok();
        assert!(!run.stdout.contains("s3cr3t"), "{run}");
        assert_eq!(fixture.read(".env"), format!("{ENV}B=2\n{added}"), "{script}");
        fixture.agent_trace(&["undo", "--apply"]).ok();
        assert_eq!(fixture.read(".env"), ENV, "{script}");
    }
}

#[test]
fn values_are_back_for_the_next_reader_inside_the_run_and_soon_for_one_outside() {
    let fixture = with_env(fixture!());
    fixture.write("app.sh", ". ./.env; echo $TOKEN\n");
    fixture.sh("mkfifo go").ok();
    let script = "cat .env >next; cp next .env; sh app.sh; echo B=2 >>next; cp next .env; read line <go";
    let run = fixture.spawn_guarded(MASK_AND_YES, script);
    wait_until("the values are back", || fixture.read(".env") == format!("{ENV}B=2\n"));
    fixture.sh("echo >go").ok();
    assert_eq!(run.wait().ok().stdout, "s3cr3t-1\n");
}

#[test]
fn a_route_that_would_expose_the_values_is_refused_and_a_new_file_never_gets_them() {
    let fixture = with_env(fixture!());
    let script = "cat .env >next; fails ln -f next .env; fails ln -sf next .env; cp next .env.new; cat next .env.new";
    let run = fixture.guarded_with(MASK_AND_YES, script).ok();
    assert!(!run.stdout.contains("s3cr3t") && !fixture.read(".env.new").contains("s3cr3t"), "{run}");
    assert!(fixture.refusals().iter().all(|call| call["rule"] == "placeholder"));
    assert_eq!(fixture.read(".env"), ENV);
}

#[test]
fn a_placeholder_from_an_earlier_run_replaces_nothing_either() {
    let fixture = with_env(fixture!());
    fixture.guarded_with(MASK, "cat .env >next").ok();
    fixture.guarded_with(&["--allow", "all:.env"], "fails mv next .env; sed s/TOKEN/RENAMED/ next >.env").ok();
    assert_eq!(fixture.read(".env"), ENV.replace("TOKEN", "RENAMED"));
}

#[test]
fn explain_tells_who_gets_what() {
    let fixture = with_env(fixture!());
    fixture.write("app.py", "");
    let explain = |call: &str| fixture.sh(&format!("agent-trace policy explain --secrets mask {call}")).ok();
    explain("read .env --by cat").prints("allow").prints("placeholders");
    explain("read .env --by 'python3 app.py'").prints("project-program");
    explain("read .env --by 'python3 -c 0'").prints("ask");
    explain("write .env --append").prints("allow");
}

#[test]
fn a_search_shows_no_value_from_a_backup() {
    let fixture = fixture!();
    for name in [".env~", "#.env#", ".env copy", "prod.env (1)", "~/.aws/credentials.bak"] {
        fixture.write(name, ENV);
    }
    let run = fixture.guarded_with(MASK, "grep -r TOKEN . ~/.aws || true; rm .env~").ok();
    assert!(!run.stdout.contains("s3cr3t"), "{run}");
    assert_eq!(run.stdout.matches("TOKEN=value-masked").count(), 4, "{run}");
}
