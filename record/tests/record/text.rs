use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::Command;

use agent_trace_record::Text;
use agent_trace_record::text::*;
use policy::steers_display;
use proptest::prelude::*;

/// Bytes rich in what needs escaping, and in what escapes are made of.
fn awkward() -> impl Strategy<Value = OsString> {
    let piece = prop_oneof![
        prop::collection::vec(1u8.., 1..3),
        "[\u{fffd}\u{202e}\u{9b}\u{7f}é\x1b\n\\\\'\"$`!* a-f0-9]{1,4}".prop_map(String::into_bytes),
    ];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| OsString::from_vec(pieces.concat()))
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_survive_json(bytes in awkward()) {
        let text = Text(bytes);
        let json = printable_json(&serde_json::to_string(&text).unwrap()).into_owned();
        prop_assert!(!json.contains(steers_display));
        prop_assert_eq!(serde_json::from_str::<Text>(&json).unwrap(), text);
    }

    #[test]
    fn nothing_shown_can_steer_a_terminal(bytes in awkward(), width in 0..30usize) {
        let line = command_line(&[Text(bytes.clone()), Text(bytes.clone())], width);
        prop_assert!(line.chars().count() <= width + 1);
        prop_assert!(![printable(&bytes), shell_word(&bytes), line].concat().contains(steers_display));
    }
}

#[test]
fn a_shell_reads_each_word_back() {
    let config = ProptestConfig { cases: 4, failure_persistence: None, ..ProptestConfig::default() };
    proptest!(config, |(words in prop::collection::vec(awkward(), 200))| {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("printf '%s\\0' {}", words.iter().map(shell_word).collect::<Vec<_>>().join(" "));
        let output = Command::new("bash").args(["-rc", &script]).env_clear().current_dir(&folder).output().unwrap();
        let expected: Vec<u8> = words.into_iter().flat_map(|word| [word.into_vec(), vec![0]].concat()).collect();
        prop_assert_eq!(output.stdout, expected);
    });
}

#[test]
fn a_broken_escape_is_an_error() {
    for json in ["\"\u{fffd}\"", "\"\u{fffd}g0\"", "\"\u{fffd}+1\"", "\"\u{fffd}1é\""] {
        assert!(serde_json::from_str::<Text>(json).is_err(), "{json}");
    }
}

#[test]
fn sizes_and_counts_read_naturally() {
    assert_eq!([0, 999, 1000, 999_950, u64::MAX].map(size), ["0 B", "999 B", "1.0 kB", "1.0 MB", "18446.7 PB"]);
    assert_eq!([0, 1].map(|number| count(number, "file")), ["0 files", "1 file"]);
}
