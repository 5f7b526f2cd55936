//! `connect` as an op.

use std::net::TcpListener;

use fixture::fixture;

use crate::lines_of;

#[test]
fn a_connection_is_on_record_once_and_rules_can_refuse_it() {
    let fixture = fixture!(no_git);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, port) = (listener.local_addr().unwrap().to_string(), listener.local_addr().unwrap().port());
    fixture.write(
        "client.py",
        format!(
            "import socket
own = socket.socket()
own.bind(('127.0.0.1', 0))
socket.socket().connect_ex(own.getsockname())
own.listen()
socket.create_connection(own.getsockname())
for _ in range(3): socket.create_connection(('127.0.0.1', {port}))"
        ),
    );
    let run = fixture.guarded("python3 client.py").ok();
    assert!(run.stderr.contains(&format!("connected to  {address}\n")), "{run}");
    assert_eq!(lines_of(&fixture, "connect").iter().filter(|line| line["path"] == *address).count(), 1);
    fixture.agent_trace(&["timeline"]).ok().prints(&format!("connected to {address}"));
    fixture.agent_trace(&["undo"]).ok().prints(&format!("Not taken back: the run connected to {address}"));

    fixture.guarded_with(&["--deny", "all:/nowhere/**"], "python3 client.py").ok();
    for verdict in ["--deny", "--ask"] {
        let run = fixture.guarded_with(&[verdict, &format!("connect:localhost:{port}")], "python3 client.py").exits(1);
        assert!(run.stderr.contains("PermissionError") && run.stderr.contains(&format!("to connect to {address}")));
    }
    fixture.agent_trace(&["policy", "explain", "--deny", "connect:*:80", "connect", "[::1]:80"]).ok().prints("deny");
}

#[test]
fn the_kernels_errors_reach_a_caller_that_would_be_relayed() {
    let fixture = crate::for_server();
    fixture.sh("printf '[databases]\\nredis = [%s]\\n' $PORT > agent-trace.toml").ok();
    fixture.write(
        "client.py",
        "import errno, os, socket
socket.socket(socket.AF_UNIX).bind('redis.sock')
for family, address in (socket.AF_INET, ('127.0.0.1', int(os.environ['PORT']))), (1, 'redis.sock'), (1, 'mysql.sock'):
    print(errno.errorcode[socket.socket(family).connect_ex(address)])",
    );
    assert_eq!(fixture.guarded("python3 client.py").ok().stdout, "ECONNREFUSED\nECONNREFUSED\nENOENT\n");
}

#[test]
fn the_hooks_connection_to_the_run_is_neither_told_nor_refused() {
    let fixture = fixture!(no_git);
    let hook = r#"echo '{"hook_event_name": "UserPromptSubmit", "prompt": "tidy up"}' | agent-trace hook; rm notes.md"#;
    fixture.guarded_with(&["--deny", "connect:*"], hook).ok();
    assert!(lines_of(&fixture, "connect").is_empty());
    fixture.agent_trace(&["turns"]).ok().prints("tidy up");
}
