//! A stand-in for an editor, with `agent.py` behind `--acp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use fixture::{Fixture, TIME_LIMIT, Value, json, wait_for};

pub struct Editor {
    pub front: Child,
    messages: Receiver<Value>,
    /// Those that have arrived, and that no test has taken yet.
    pub unread: Vec<Value>,
    requests: u64,
}

impl Editor {
    /// Started in the project, with the session `s1` open there.
    pub fn open(fixture: &Fixture, flags: &[&str]) -> Self {
        let mut editor = Self::start(fixture, ".", flags, 1);
        editor.new_session(fixture, ".");
        editor
    }

    pub fn start(fixture: &Fixture, folder: &str, flags: &[&str], version: u32) -> Self {
        let agent = fixture.write(fixture.root().join("agent.py"), include_str!("agent.py"));
        let mut command = fixture.command("setsid");
        command.args(["agent-trace", "-q", "--acp"]).args(flags).args(["--", "python3"]);
        command.args([agent, fixture.tmp().join("heard")]).arg(version.to_string()).current_dir(fixture.path(folder));
        let mut front = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (sender, messages) = mpsc::channel();
        let lines = BufReader::new(front.stdout.take().unwrap()).lines();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let mut editor = Self { front, messages, unread: Vec::new(), requests: 0 };
        let id = editor.request("initialize", json!({"protocolVersion": version}));
        editor.response(id);
        editor
    }

    pub fn send(&mut self, message: Value) {
        self.front.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    /// Gives the response.
    #[track_caller]
    pub fn new_session(&mut self, fixture: &Fixture, folder: &str) -> Value {
        let id = self.request("session/new", json!({"cwd": fixture.path(folder), "mcpServers": []}));
        self.response(id)
    }

    pub fn prompt(&mut self, session: &str, command: &str) -> u64 {
        self.request("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": command}]}))
    }

    #[track_caller]
    pub fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(place) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(place);
            }
            match self.messages.recv_timeout(TIME_LIMIT) {
                Ok(message) => self.unread.push(message),
                Err(error) => panic!("{error}; unread: {:#?}", self.unread),
            }
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.take(|message| message["id"] == id && message["method"].is_null())
    }

    /// Whether the command of that prompt succeeded.
    #[track_caller]
    pub fn succeeds(&mut self, prompt: u64) -> bool {
        self.response(prompt)["result"]["status"].as_i64().unwrap() == 0
    }

    #[track_caller]
    pub fn question(&mut self) -> Value {
        self.take(|message| message["method"] == "session/request_permission")
    }

    pub fn choose(&mut self, question: &Value, option: &str) {
        let result = json!({"outcome": {"outcome": "selected", "optionId": option}});
        self.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}));
    }

    /// Ends the input, and gives the exit status.
    #[track_caller]
    pub fn close(mut self) -> Option<i32> {
        self.front.stdin = None;
        wait_for("the front has ended", || self.front.try_wait().unwrap()).code()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.front.kill();
        let _ = self.front.wait();
    }
}
