//! Nothing that a file, a flag or a traced program supplies may crash a parser or steer the terminal.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use agent_trace_policy::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::world::{Known, World, anchors, path, process};

/// Runs of `pieces`, which are separated by `|`, with stray bytes among them.
fn soup(pieces: &'static str, most: usize) -> impl Strategy<Value = Vec<u8>> {
    let piece = select(pieces.split('|').map(|piece| piece.as_bytes().to_vec()).collect::<Vec<_>>());
    vec(prop_oneof![12 => piece, 1 => vec(any::<u8>(), 1..3)], 0..most).prop_map(|pieces| pieces.concat())
}

const PATTERN: &str = "a|é|/|/|*|**|?|[|]|{|}|,|!|\\|\\x|ff|2f|~|.|..| |-|^|\n|'|:|\u{202e}";
const FILE: &str = "[[rule]]\nverdict = 'allow'\nops = ['all']\n|paths = ['|commands = ['|programs = ['|']\n|']\n|[|*|é|\\
|[store]\n|[thresholds]\n|max_age = '|bytes = '|1e99|99999999999999999999|.|d'\n|\r\n|\u{feff}|\u{1b}|\"|=";
const LINE: &str = "git |push |-|--|-f |-C |docker |compose |exec |psql |-c |'|\"|npx |python |-m |mysql |-p|curl |-u |:|://|@|=
|TOKEN|--password|Bearer |Authorization:|ya29.|eyJ|ghp_|0123456789abcdef| | |\\|$|/|node_modules/|.js |manage.py |migrate ";

fn is_harmless(text: &str) -> bool {
    !text.contains(|c| c != '\n' && steers_display(c))
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_pattern_parses_or_is_explained(pattern in soup(PATTERN, 10), name in soup(PATTERN, 10)) {
        let flag = format!("read,exec:{}", String::from_utf8_lossy(&pattern));
        match Rule::from_flag(Verdict::Deny, &flag, anchors()) {
            Ok(rule) => _ = rule.paths().matches(&path("").join(OsString::from_vec(name)), false),
            Err(problem) => prop_assert!(is_harmless(&problem), "{problem:?}"),
        }
    }

    #[test]
    fn any_file_parses_or_is_explained(text in soup(FILE, 12)) {
        if let Err(error) = Config::parse("p", &text, Author::User, anchors()) {
            prop_assert!(is_harmless(&error.to_string()), "{error:?}");
            prop_assert!(error.line <= text.split(|&byte| byte == b'\n').count());
        }
    }

    #[test]
    fn the_printed_flag_allows_that_file_whatever_its_name(mut name in soup(PATTERN, 8)) {
        name.retain(|byte| !b"/\0".contains(byte));
        prop_assume!(!matches!(name.as_slice(), b"" | b"." | b".."));
        let file = path("~/other").join(OsString::from_vec(name));
        let action = Action::Delete(Subject { path: &file, kind: Kind::File, origin: Origin::Old, via: &[] });
        let flag = DEFAULT.allow_rule(&action, &DEFAULT.decide(&action, &process("rm"), &Known).unwrap(), None).unwrap().flag();
        prop_assert!(!flag.contains(steers_display));
        let rule = Rule::from_flag(Verdict::Allow, &shlex::split(&flag).unwrap()[1], anchors()).unwrap();
        prop_assert!(rule.paths().matches(&file, false), "{flag}");
        prop_assert!(!rule.paths().matches(&path("~/other/b0"), false), "{flag}");
    }

    #[test]
    fn any_command_is_judged_masked_and_matched_by_its_pattern(line in soup(LINE, 14), whole in any::<bool>()) {
        let words = line.split(|&byte| byte == b' ').map(|word| OsString::from_vec(word.to_vec()));
        let argv: Vec<OsString> = if whole { vec!["sh".into(), OsString::from_vec(line.clone())] } else { words.collect() };
        prop_assert_eq!(mask_tokens(&argv).len(), argv.len());
        pending_migrations_command(&argv);
        DEFAULT.decide(&Action::Exec { program: Path::new("/x"), argv: &argv, cwd: Path::new("/") }, &process("sh"), &Known).unwrap();
        let pattern = command_pattern(&argv);
        prop_assert!(!pattern.contains(steers_display));
        if whole {
            prop_assert!(CommandPattern::new(&pattern).unwrap().matches(&[b"sh ", &line[..]].concat()), "{pattern}");
        }
    }
}

static DEFAULT: std::sync::LazyLock<Policy> = std::sync::LazyLock::new(|| World::default().policy());
