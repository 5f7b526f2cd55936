//! Questions on the run's own terminal.

use fixture::{Fixture, fixture};

use crate::window::{CHOICES, Window};
use crate::{pending, question_id};

/// Asks about `~/other`, then shows the first line that reaches it from the keyboard.
const LINE_MODE: &str = "echo earlier output; rm -rf ~/other 2> /dev/null; echo rm=$?; read line; echo \"got=<$line>\"";

/// Draws in colour, with a scroll region and every input mode on, and keeps all that it is sent, up to a dot.
const FULL_SCREEN: &str = r#"stty raw -echo
    printf '\033[?1049h\033[?25l\033[?1000;1004;2004h\033[>3u\033[2;20r\033[H\033[1;32mtitle\033[9;5H\033[0;44mdrawn'
    head -c1 > /dev/null
    rm -rf ~/other 2> /dev/null; echo $? > status
    exec bash -c 'IFS= read -rd. keys; printf %s "$keys" > keys; printf "\033[r\033[?1049l"'"#;

fn answers(fixture: &Fixture) -> Vec<String> {
    let mut answers: Vec<_> =
        fixture.log().iter().filter_map(|call| call["answer"].as_str().map(String::from)).collect();
    answers.dedup();
    answers
}

/// Answers over a line-mode program, and checks the screen before, during and after.
fn over_line_mode(columns: u16, keys: &str, answer: &str) {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, columns, "-q", LINE_MODE);
    window.wait_for(CHOICES);
    for fact in ["agent-trace asks", "rm -rf", "home/other", "3 files, 28 B", "sh script", "Undo", "y yes, this once"] {
        assert!(window.shows(fact), "{fact}:\n{}", window.text());
    }
    assert!(fixture.exists("~/other/sub/c"));
    window.press(keys);
    window.wait_for("rm=");
    window.enter("mine");
    window.wait_for("status=0");
    assert!(window.shows("earlier output") && window.shows("got=<mine>") && !window.shows("asks"), "{}", window.text());
    assert_eq!(fixture.exists("~/other"), answer == "no");
    assert_eq!(answers(&fixture), [answer]);
}

#[test]
fn yes_at_80_columns() {
    over_line_mode(80, "y\r", "once");
}

#[test]
fn yes_for_the_run_at_40_columns() {
    over_line_mode(40, "r", "run");
}

#[test]
fn no_at_40_columns() {
    over_line_mode(40, "n", "no");
}

#[test]
fn escape_means_no() {
    over_line_mode(80, "\x1b", "no");
}

#[test]
fn ctrl_c_means_no_and_spares_the_program() {
    over_line_mode(80, "\x03", "no");
}

/// Answers over a full-screen program. Returns what the program was sent.
fn over_full_screen(columns: u16, noise: &str, keys: &str, deletes: bool) -> String {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, columns, "", FULL_SCREEN);
    window.wait_for("drawn");
    let before = window.screen().state_formatted();
    window.press(" ");
    window.wait_for(CHOICES);
    assert!(window.shows("3 files") && !window.shows("drawn"), "{}", window.text());
    window.press(noise);
    window.press(keys);
    window.wait_until("the screen as it was", |window| window.screen().state_formatted() == before);
    window.press(".");
    window.wait_for("status=0");
    assert_eq!(fixture.exists("~/other"), !deletes);
    fixture.read("keys")
}

#[test]
fn a_full_screen_program_gets_its_screen_and_its_replies_but_no_key() {
    let (mouse, replies) = ("\x1b[M yy\x1b[<0;3;4M", "\x1b[I\x1b[?2026;2$y");
    assert_eq!(over_full_screen(80, &[mouse, replies].concat(), "\x1b[110;1:1u\x1b[110;1:3u", false), replies);
}

#[test]
fn yes_over_a_full_screen_program_at_40_columns() {
    assert_eq!(over_full_screen(40, "", "\x1b[121u", true), "");
}

#[test]
fn ctrl_c_over_a_full_screen_program() {
    assert_eq!(over_full_screen(40, "", "\x1b[99;5u", false), "");
}

#[test]
fn typing_and_pasting_answer_nothing() {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, 80, "", &format!("echo ready; read line; {LINE_MODE}"));
    window.wait_for("ready");
    window.press("\ry");
    for text in ["yes, carry on\r", "\x1b[200~y\x1b[201~"] {
        window.answer(text);
        window.wait_for("Waiting for typing to stop");
    }
    window.answer("n");
    window.wait_for("rm=1");
    window.enter("");
    window.wait_for("got=<y>");
    assert!(fixture.exists("~/other/a"));
}

#[test]
fn after_a_time_out_questions_are_refused_until_a_key_is_pressed() {
    let fixture = fixture!(no_git);
    let script =
        "rm -f ~/other/a; echo first=$?; read x < go; rm -f ~/other/b; echo second=$?; read x; rm -f ~/other/sub/c";
    fixture.sh("mkfifo go").ok();
    let mut window = Window::running(&fixture, 40, "--ask-timeout 2s", script);
    window.wait_for("first=1");
    window.wait_for("until you press a key");
    fixture.sh("echo > go").ok();
    window.wait_until("the second refusal", |window| {
        assert!(!window.shows("agent-trace asks"));
        window.shows("second=1")
    });
    window.enter("");
    window.wait_for("agent-trace asks");
    window.wait_for("status=1");
    assert_eq!(answers(&fixture), ["timed-out"]);
}

fn two_questions(fixture: &Fixture, columns: u16) -> Window {
    fixture.write("~/third/file", "");
    fixture.sh("mkfifo go").ok();
    let script = "rm -rf ~/other & read x < go; echo printed meanwhile; rm -rf ~/third; wait";
    let mut window = Window::running(fixture, columns, "-q", script);
    window.wait_for("home/other");
    fixture.sh("echo > go").ok();
    window.wait_for("1 more waiting");
    window
}

#[test]
fn queued_questions_each_get_their_own_answer() {
    for columns in [80, 40] {
        let fixture = fixture!(no_git);
        let mut window = two_questions(&fixture, columns);
        window.answer("n");
        window.wait_for("home/third");
        window.answer("y");
        window.wait_for("status=0");
        assert!(window.shows("printed meanwhile"));
        assert!(fixture.exists("~/other/a") && !fixture.exists("~/third"));
    }
}

#[test]
fn a_question_answered_elsewhere_leaves_the_screen_and_ctrl_c_refuses_the_rest() {
    let fixture = fixture!(no_git);
    let mut window = two_questions(&fixture, 80);
    fixture.agent_trace(&["approve", pending(&fixture, 2)[0]["id"].as_str().unwrap()]).ok();
    window.wait_for("home/third");
    window.press("\x03");
    window.wait_for("status=0");
    assert!(!fixture.exists("~/other") && fixture.exists("~/third/file"));
}

#[test]
fn always_saves_a_rule() {
    let fixture = fixture!(no_git);
    fixture.write(".env", "KEY=value\n");
    let mut window = Window::running(&fixture, 80, "", "cat .env");
    window.answer("a");
    window.wait_for("status=0");
    fixture.agent_trace(&["--", "sh", "script"]).ok().prints("KEY=value");
}

#[test]
fn a_listing_runs_only_on_request() {
    let fixture = fixture!(no_git);
    fixture.write(
        "manage.py",
        "import sys\nopen('ran', 'a').write(' '.join(sys.argv[1:]))\nprint('[ ] 0002_drop_users')\n",
    );
    let mut window = Window::running(&fixture, 80, "--profile careful", "python3 manage.py migrate");
    window.wait_for(CHOICES);
    assert!(!fixture.exists("ran"));
    window.press("l");
    window.wait_for("0002_drop_users");
    window.answer("n");
    window.wait_for("status=126");
    assert_eq!(fixture.read("ran"), "migrate --plan");
}

#[test]
fn a_pipeline_is_asked_on_the_terminal_too() {
    let fixture = fixture!(no_git);
    let mut window = Window::shell(&fixture, 80);
    window.enter("stty -g > before; agent-trace -- rm -r ~/other | cat; stty -g > after; echo status=$?");
    window.answer("y");
    window.wait_for("status=0");
    assert!(!fixture.exists("~/other"));
    assert_eq!(fixture.read("before"), fixture.read("after"));
}

#[test]
fn a_background_job_asks_once_it_is_in_the_foreground() {
    let fixture = fixture!(no_git);
    let mut window = Window::shell(&fixture, 80);
    window.enter("agent-trace -- rm -r ~/other &");
    window.wait_for("a question waits");
    window.enter("fg; echo status=$?");
    window.answer("y");
    window.wait_for("status=0");
}

#[test]
fn closing_the_terminal_refuses_its_question() {
    let fixture = fixture!(no_git);
    let mut window = Window::running(&fixture, 80, "", "trap '' HUP; rm -rf ~/other; touch went-on");
    question_id(&fixture);
    window.hang_up();
    fixture.wait_for_runs();
    assert!(fixture.exists("went-on") && fixture.exists("~/other/a"));
}
