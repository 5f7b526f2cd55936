//! git's command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::{Arguments, Risk};
use crate::paths::base_name;

/// The options that matter here. git accepts any unambiguous start of a long option.
const ABBREVIATED: [(&str, &str); 6] = [
    ("--h", "--hard"),
    ("--m", "--mirror"),
    ("--dr", "--dry-run"),
    ("--force-w", "--force-with-lease"),
    ("--f", "--force"),
    ("--di", "--discard-changes"),
];

#[derive(Clone, Debug)]
pub struct GitCall {
    /// The options before the subcommand, such as `-C`.
    pub global: Arguments,
    pub command: String,
    pub arguments: Arguments,
    /// The words after the subcommand, as given.
    pub(super) rest: Vec<OsString>,
}

impl GitCall {
    /// Reads `git … push …` and `git-push …`. None for any other program.
    pub fn parse(argv: &[OsString]) -> Option<Self> {
        let (program, words) = argv.split_first()?;
        Self::parse_as(base_name(program.as_bytes()), words)
    }

    pub(super) fn parse_as(program: &[u8], words: &[OsString]) -> Option<Self> {
        let (global, command, rest) = match program.strip_prefix(b"git")? {
            b"" => {
                let valued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix";
                let mut global = Arguments::parse_leading(words, valued);
                let mut operands = std::mem::take(&mut global.operands).into_iter();
                (global, operands.next()?.into_string().ok()?, operands.collect())
            }
            [b'-', command @ ..] => (Arguments::default(), String::from_utf8(command.to_vec()).ok()?, words.to_vec()),
            _ => return None,
        };
        let valued = match command.as_str() {
            "push" => "-o --push-option --repo --receive-pack --exec --recurse-submodules",
            "clean" => "-e --exclude",
            "checkout" | "switch" => "-b -B -c -C --orphan --conflict --pathspec-from-file",
            "restore" => "-s --source --conflict --pathspec-from-file",
            _ => "",
        };
        let mut arguments = Arguments::parse(&rest, valued);
        for (option, _) in &mut arguments.options {
            if let Some((_, full)) =
                ABBREVIATED.iter().find(|(least, full)| option.starts_with(least) && full.starts_with(&**option))
            {
                *option = (*full).to_owned();
            }
        }
        Some(Self { global, command, arguments, rest })
    }

    pub(super) fn risk(&self) -> Option<Risk> {
        let arguments = &self.arguments;
        if arguments.has("-h --help") || self.global.has("-h --help -v --version") {
            return None;
        }
        let names_paths = arguments.before_dashes.is_some_and(|before| before < arguments.operands.len())
            || arguments.words().iter().any(|word| [".", "..", ":/"].contains(word) || word.starts_with("./"));
        match self.command.as_str() {
            "push" | "clean" if arguments.has("-n --dry-run") => None,
            "push" if arguments.has("-f --force") || arguments.has("--mirror") => Some(Risk::ForcePush),
            "push" if arguments.operands.iter().any(|word| word.as_bytes().starts_with(b"+")) => Some(Risk::ForcePush),
            "push" if arguments.has("--force-with-lease") => Some(Risk::ForceWithLease),
            "reset" if arguments.has("--hard") => Some(Risk::HardReset),
            "clean" => Some(Risk::Clean),
            "checkout" if names_paths || arguments.has("-f --force") => Some(Risk::Checkout),
            "switch" if arguments.has("-f --force --discard-changes") => Some(Risk::Checkout),
            "restore" if arguments.has("-W --worktree") || !arguments.has("-S --staged") => Some(Risk::Checkout),
            _ => None,
        }
    }

    /// These run `reset --hard` and `clean` as a part of their job, and lose nothing by it.
    pub(super) fn resets_harmlessly(&self) -> bool {
        self.command == "stash" || self.command == "worktree" && self.arguments.words().first() == Some(&"add")
    }
}
