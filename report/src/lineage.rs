//! Which processes make up one command, and which are the agent itself.
//!
//! A forked subshell belongs to the program that forked it. Programs of one kind that the same loop starts (`find
//! -exec`, `xargs`, a shell's `for`, a script) are one command, named by the first of them. What a known agent starts
//! is never joined in that way, since each is a tool call of its own.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use policy::{known, shell_commands};
use record::{Process, Text};
use rustc_hash::FxHashMap;

const NESTED_EVALS: u8 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    KnownAgent,
    /// Starts one program and does nothing else.
    Wrapper,
    /// `sh -c` with no loop: each program that it starts was typed out.
    PlainShell,
    Other,
}

pub struct Program {
    pub process: Process,
    /// This program's id, or for a subshell that of the program that it is a fork of.
    pub origin: u64,
    /// The id of the first program of its command.
    pub command: u64,
    /// The agent's own process, not something that it started.
    pub is_agent: bool,
    role: Role,
    /// The outermost program above it, short of the agent, that may start the same thing many times.
    repeater: Option<u64>,
}

pub struct Lineage {
    programs: FxHashMap<u64, Program>,
    commands: FxHashMap<(u64, Text, Option<String>), u64>,
    /// Stands in for a process whose line was damaged.
    unknown: Program,
}

impl Default for Lineage {
    fn default() -> Self {
        let argv = vec!["unknown".into()];
        let process = Process { id: u64::MAX, pid: 0, parent: None, exe: Text::default(), argv, tool_call: None };
        let unknown = Program {
            process,
            origin: u64::MAX,
            command: u64::MAX,
            is_agent: false,
            role: Role::Other,
            repeater: None,
        };
        Self { programs: FxHashMap::default(), commands: FxHashMap::default(), unknown }
    }
}

impl Lineage {
    pub fn add(&mut self, process: Process) {
        let parent = process.parent.and_then(|id| self.programs.get(&id));
        let program = match parent {
            Some(parent) if parent.process.exe == process.exe && parent.process.argv == process.argv => {
                Program { process, ..*parent }
            }
            _ => {
                let role = role_of(&process);
                let is_agent = process.parent.is_none()
                    || role == Role::KnownAgent
                    || parent.is_some_and(|parent| parent.is_agent && parent.role == Role::Wrapper);
                let repeater = parent
                    .filter(|_| role != Role::KnownAgent)
                    .and_then(|parent| parent.repeater.or((parent.role == Role::Other).then_some(parent.origin)));
                let command = repeater.map_or(process.id, |repeater| {
                    let key = (repeater, process.exe.clone(), process.tool_call.clone());
                    *self.commands.entry(key).or_insert(process.id)
                });
                Program { origin: process.id, command, is_agent, role, repeater, process }
            }
        };
        self.programs.insert(program.process.id, program);
    }

    pub fn get(&self, id: u64) -> &Program {
        self.programs.get(&id).unwrap_or(&self.unknown)
    }

    pub fn argv(&self, id: u64) -> &[Text] {
        &self.get(id).process.argv
    }

    /// The program that started this one, passing over subshells.
    pub fn starter(&self, program: &Program) -> Option<&Program> {
        let parent = self.programs.get(&self.get(program.origin).process.parent?)?;
        Some(self.get(parent.origin))
    }

    /// The programs from the run's command down to `id`.
    pub fn chain(&self, id: u64) -> Vec<&Process> {
        let mut chain: Vec<_> = std::iter::successors(Some(self.get(self.get(id).origin)), |link| self.starter(link))
            .take(self.programs.len().max(1)) // a damaged journal could hold a cycle
            .map(|link| &link.process)
            .collect();
        chain.reverse();
        chain
    }

    /// Every program but the subshells and the launcher that the run's command replaced, in the order of their ids.
    pub fn programs(&self) -> Vec<&Program> {
        let mut all: Vec<_> = self.programs.values().filter(|program| program.origin == program.process.id).collect();
        all.sort_unstable_by_key(|program| program.origin);
        if matches!(all[..], [launcher, command, ..] if command.process.parent.is_none() && command.process.pid == launcher.process.pid)
        {
            all.remove(0);
        }
        all
    }
}

fn role_of(process: &Process) -> Role {
    let names = [&process.exe].into_iter().chain(process.argv.first()).map(program_name);
    let is = |list: &[&str]| names.clone().any(|name| known::matches_any(list, name));
    let is_agent = |name| known::agent(name).is_some();
    let operand = process.argv.iter().skip(1).find(|word| !word.as_bytes().starts_with(b"-"));
    let loop_closer = if is(&["fish"]) { "end" } else { "done" };
    if names.clone().any(is_agent) || is(known::AGENT_RUNTIMES) && operand.map(program_name).is_some_and(is_agent) {
        Role::KnownAgent
    } else if names.clone().any(|name| known::wrapper(name).is_some()) {
        Role::Wrapper
    } else if is(known::SHELLS)
        && inline_script(&process.argv).is_some_and(|script| !has_loop(script, loop_closer, NESTED_EVALS))
    {
        Role::PlainShell
    } else {
        Role::Other
    }
}

/// npm packages add an extension to a program's name, or a dot before it.
fn program_name(word: &Text) -> &[u8] {
    let stem = word.as_path().file_stem().map(OsStrExt::as_bytes).unwrap_or_default();
    stem.strip_prefix(b".").unwrap_or(stem)
}

/// The text given to a shell's `-c`.
fn inline_script(argv: &[Text]) -> Option<&[u8]> {
    let is_flag = |word: &&[u8]| word.starts_with(b"-");
    let mut words = argv.iter().skip(1).map(Text::as_bytes);
    words.by_ref().take_while(is_flag).find(|flag| !flag.starts_with(b"--") && flag.contains(&b'c'))?;
    words.find(|word| !is_flag(word))
}

/// Looks for `closer`, the word that ends a loop, in a command's place. Agents wrap their commands in an `eval`.
fn has_loop(script: &[u8], closer: &str, evals_left: u8) -> bool {
    let is_loop = |words: &Vec<OsString>| match words.split_first() {
        Some((first, rest)) if first == "eval" && evals_left > 0 => {
            has_loop(rest.join(" ".as_ref()).as_bytes(), closer, evals_left - 1)
        }
        _ => words.first().is_some_and(|first| first == closer),
    };
    script.windows(closer.len()).any(|text| text == closer.as_bytes()) && shell_commands(script).iter().any(is_loop)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a parent's id (0 for none) and a command line; ids count from 1.
    fn lineage(rows: &[(u64, &[&str])]) -> Lineage {
        let mut lineage = Lineage::default();
        for (id, (parent, argv)) in (1..).zip(rows) {
            let (exe, argv) = (format!("/bin/{}", argv[0]).into(), argv.iter().map(Text::from).collect());
            lineage.add(Process { id, pid: 1, parent: (*parent > 0).then_some(*parent), exe, argv, tool_call: None });
        }
        lineage
    }

    #[test]
    fn an_agents_tool_calls_are_separate_commands() {
        let lineage = lineage(&[
            (0, &["node", "--max-old-space-size=1", "/lib/gemini.js"]),
            (1, &["bash", "-c", "rm a"]),
            (2, &["rm", "a"]),
            (1, &["bash", "-c", "rm b"]),
            (4, &["rm", "b"]),
        ]);
        assert_ne!(lineage.get(3).command, lineage.get(5).command);
        assert!(lineage.get(1).is_agent && !lineage.get(3).is_agent);
    }

    #[test]
    fn only_a_real_loop_joins_a_scripts_commands() {
        for (script, is_joined) in [
            ("rm a; rm b; echo waiting for it", false),
            ("rm a; rm b; git commit -m 'for a while; done' # until then", false),
            ("python3 <<E\nfor x in y: pass\nE\nrm a; rm b; echo done", false),
            ("ls | while read f; do rm $f; done >log", true),
            ("(until rm a\ndo rm b\ndone)", true),
            ("source env && eval 'for f in a b; do rm $f; done' < /dev/null && pwd", true),
        ] {
            let lineage = lineage(&[(0, &["bash", "-c", script]), (1, &["rm", "a"]), (1, &["rm", "b"])]);
            assert_eq!(lineage.get(2).command == lineage.get(3).command, is_joined, "{script}");
        }
    }

    #[test]
    fn a_launcher_and_the_binary_that_it_starts_are_both_the_agent() {
        let lineage = lineage(&[(0, &["env", "codex"]), (1, &["node", "/bin/codex.js"]), (2, &["codex"])]);
        assert!(lineage.get(3).is_agent);
    }

    #[test]
    fn a_cycle_of_parents_ends() {
        assert!(lineage(&[(2, &["a"]), (1, &["b"])]).chain(1).len() <= 2);
    }
}
