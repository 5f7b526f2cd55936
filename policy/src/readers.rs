//! Who opens one of the project's env files while secrets are masked, and so what they get.
//!
//! Each program has a role, from its own file and command line. Some roles defer to the program that started them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::builtin::Builtin;
use crate::commands::launched;
use crate::defaults::PlacedTouch;
use crate::known::{self, Agent, Launcher, ProjectTool, has_word};
use crate::paths::{base_name, bytes, is_one_of, last_name, names};
use crate::places::{Location, Secret, is_env_file};
use crate::touch::How;
use crate::{Actor, Facts, Kind, Need, Op, ProgramFile};

/// The rule for a read that gets names and layout, but no secret value.
pub const MASKED: &str = "masked";
/// The rule for a read by one of the project's own programs.
pub const PROJECT_PROGRAM: &str = "project-program";

const MOST_ANCESTORS: usize = 32;
/// What an interpreter may add to the name that it is given.
const SCRIPT_ENDINGS: &[&str] = &["", ".js", ".py", "/__main__.py", "/package.json"];

type Locate<'a> = dyn Fn(&Path) -> Location<'_> + 'a;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// One of the project's own programs.
    Project,
    /// One too, which runs whichever tests it is given.
    TestRunner,
    Viewer,
    /// An agent's own tools, whoever started the agent.
    Agent,
    /// Inline code, or a script that the run made.
    NewCode,
    /// An executable that the run built, or a package that it installed.
    Built,
    /// It only starts other programs.
    GoBetween,
    Other,
}

pub(crate) fn is_project_env_file(location: &Location) -> bool {
    location.is_in_project() && location.secret(Kind::File) == Some(Secret::EnvFile)
}

/// What masking allows of a touch that would be a question about a secret.
pub(crate) fn allowance(placed: &PlacedTouch, locate: &Locate<'_>) -> Result<Option<Builtin>, Need> {
    let touch = placed.touch;
    if touch.kind != Kind::File || !is_project_env_file(&placed.location) {
        return Ok(None);
    }
    if touch.op != Op::Read {
        return Ok((touch.how == How::Appends).then_some(Builtin::allow("append")));
    }
    let roles = Roles { locate, facts: placed.facts };
    let role = roles.of(placed.actor)?;
    let is_the_projects = match role {
        Role::Project | Role::TestRunner => true,
        Role::Viewer | Role::NewCode | Role::Built => roles.works_for_project(placed.actor, role, Vec::new(), 0)?,
        Role::Agent | Role::GoBetween | Role::Other => false,
    };
    Ok(match role {
        _ if is_the_projects => Some(Builtin::allow(PROJECT_PROGRAM)),
        // A masked copy cannot stand in for a file that is opened for writing too.
        Role::Viewer | Role::Agent if touch.how != How::Updates => Some(Builtin::allow(MASKED)),
        _ => None,
    })
}

struct Roles<'a> {
    locate: &'a Locate<'a>,
    facts: &'a dyn Facts,
}

impl Roles<'_> {
    /// Whether one of the project's programs started `actor` of its own accord, and not as `uv run cat` does, because
    /// it was told to. `started` has the names of the programs further down.
    fn works_for_project(
        &self,
        actor: &dyn Actor,
        role: Role,
        mut started: Vec<Vec<u8>>,
        depth: usize,
    ) -> Result<bool, Need> {
        let Some(parent) = actor.parent().filter(|_| depth < MOST_ANCESTORS) else { return Ok(false) };
        if role != Role::Built {
            let argv = own_argv(actor);
            let words = argv.first().into_iter().chain(launched(argv).and_then(<[_]>::first));
            started.extend(words.map(|word| base_name(word.as_bytes()).to_vec()));
        }
        match self.of(&*parent)? {
            Role::TestRunner => Ok(true),
            Role::Project => {
                let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b";|&()<>`'\"".contains(byte);
                let mut words = arguments(&*parent).iter().flat_map(|word| word.as_bytes().split(is_separator));
                Ok(!words.any(|word| started.iter().any(|name| name == base_name(word))))
            }
            Role::Agent | Role::Other => Ok(false),
            role => self.works_for_project(&*parent, role, started, depth + 1),
        }
    }

    fn of(&self, actor: &dyn Actor) -> Result<Role, Need> {
        let Some(exe) = actor.find(actor.exe().as_os_str()) else { return Ok(Role::Other) };
        let argv = own_argv(actor);
        let name = argv.first().map_or(&[][..], |word| base_name(word.as_bytes()));
        let interpreter = known::launcher(last_name(&exe.path)).filter(|it| it.subcommands.is_empty());
        // Under a `#!` line, the command line is the script's.
        let command = if actor.script().is_some() { Some(argv) } else { interpreter.and_then(|_| launched(argv)) };
        let script = match actor.script() {
            Some(script) => actor.find(script.as_os_str()),
            None => command.and_then(<[_]>::first).and_then(|word| find_script(actor, word)),
        };
        if let Some(agent) = script.iter().chain([&exe]).find_map(|file| agent_in(&file.path)) {
            return Ok(if agent.reads_masked { Role::Agent } else { Role::Other });
        }
        if let (Some(interpreter), None) = (interpreter, actor.script()) {
            let options = &arguments(actor)[..arguments(actor).len().saturating_sub(command.map_or(0, <[_]>::len))];
            if exe.is_own || brings_code(actor, interpreter, options) {
                return Ok(Role::NewCode);
            }
            if options.iter().any(|option| has_word(interpreter.runs_tests, option.as_bytes())) {
                return Ok(Role::TestRunner);
            }
            if command.is_none() {
                return Ok(Role::NewCode);
            }
        }
        let file = script.as_ref().unwrap_or(&exe);
        let location = (self.locate)(&file.path);
        let is_new = file.is_own && !(location.is_in_project() && self.facts.was_committed(&file.path)?);
        let (tool, tool_arguments) = match command.and_then(<[_]>::split_first) {
            Some((tool, rest)) => (base_name(tool.as_bytes()), rest),
            None => (name, arguments(actor)),
        };
        // A module, as in `python -m pytest`, has no file that we could find.
        let is_installed = || {
            command.is_some() && script.is_none()
                || std::str::from_utf8(tool).is_ok_and(|tool| self.facts.is_program(actor, tool))
                || location.is_in_project()
        };
        Ok(match known::PROJECT_TOOLS.iter().find(|it| is_one_of(tool, it.programs)) {
            _ if is_new && script.is_some() && !is_in_package(location.rest) => Role::NewCode,
            _ if is_new => Role::Built,
            _ if is_one_of(tool, known::VIEWERS) && edits_in_place(tool, tool_arguments) => Role::Other,
            _ if is_one_of(tool, known::VIEWERS) => Role::Viewer,
            _ if is_one_of(tool, known::TEST_RUNNERS) && is_installed() => Role::TestRunner,
            Some(known) if is_installed() => self.of_tool(actor, known, tool_arguments)?,
            Some(_) => Role::Other,
            // An interpreter that is given the env file for a script prints its lines as errors.
            _ if location.is_in_project() && !is_env_file(last_name(&file.path)) => {
                if command.is_some() && script.is_none() { Role::Other } else { Role::Project }
            }
            _ if known::wrapper(tool).is_some() || is_one_of(tool, known::GO_BETWEENS) => Role::GoBetween,
            _ if is_one_of(tool, known::VIRTUAL_MACHINES) => Role::Built,
            _ => Role::Other,
        })
    }

    /// A build tool is the project's only while it runs the project's recipes.
    fn of_tool(&self, actor: &dyn Actor, tool: &ProjectTool, arguments: &[OsString]) -> Result<Role, Need> {
        if arguments.iter().any(|word| is_option_of(tool.inline, word.as_bytes())) {
            return Ok(Role::Other);
        }
        if tool.runs_operands && arguments.first().is_some_and(|first| first == "test") {
            return Ok(Role::TestRunner);
        }
        let named = option_values(tool.script_options, arguments);
        let mut scripts: Vec<Option<ProgramFile>> = named.iter().map(|word| actor.find(word)).collect();
        if scripts.is_empty() {
            scripts.extend(tool.scripts.iter().find_map(|name| actor.find(name.as_ref())).map(Some));
        }
        if tool.runs_operands {
            let operands = arguments.iter().filter_map(|word| actor.find(word));
            scripts.extend(operands.filter(|file| file.is_own).map(Some));
        }
        for script in scripts {
            let Some(script) = script else { return Ok(Role::Other) };
            if !(self.locate)(&script.path).is_in_project() {
                return Ok(Role::Other);
            }
            if script.is_own && !self.facts.was_committed(&script.path)? {
                return Ok(Role::NewCode);
            }
        }
        Ok(Role::Project)
    }
}

fn own_argv(actor: &dyn Actor) -> &[OsString] {
    actor.lineage().next().unwrap_or_default()
}

fn arguments(actor: &dyn Actor) -> &[OsString] {
    own_argv(actor).get(1..).unwrap_or_default()
}

fn find_script(actor: &dyn Actor, word: &OsStr) -> Option<ProgramFile> {
    let with = |ending: &&str| actor.find(OsStr::from_bytes(&[word.as_bytes(), ending.as_bytes()].concat()));
    // `python -m app.main`
    let as_module = || actor.find(format!("{}.py", word.to_str()?.replace('.', "/")).as_ref());
    SCRIPT_ENDINGS.iter().find_map(with).or_else(as_module)
}

/// Whether an interpreter's options give it code to run, whatever script may follow.
fn brings_code(actor: &dyn Actor, interpreter: &Launcher, options: &[OsString]) -> bool {
    options.iter().map(|option| option.as_bytes()).any(|option| {
        let value = option.rsplit(|&byte| byte == b'=').next().unwrap_or(option);
        let is_new_file = || actor.find(OsStr::from_bytes(value)).is_some_and(|file| file.is_own);
        option == b"-"
            || is_option_of(interpreter.inline, option)
            || is_option_of(interpreter.reads_input, option)
            || !is_env_file(base_name(value)) && is_new_file()
    })
}

/// Whether `word` is one of `options`, with or without a value attached.
fn is_option_of(options: &str, word: &[u8]) -> bool {
    options.split_whitespace().any(|option| match word.strip_prefix(option.as_bytes()) {
        Some(rest) => rest.is_empty() || rest.starts_with(b"=") || option.len() == 2,
        None => false,
    })
}

fn option_values<'a>(options: &str, arguments: &'a [OsString]) -> Vec<&'a OsStr> {
    let value = |(index, word): (usize, &'a OsString)| {
        let option = options.split_whitespace().find(|option| is_option_of(option, word.as_bytes()))?;
        match &word.as_bytes()[option.len()..] {
            [] => arguments.get(index + 1).map(OsString::as_os_str),
            [b'=', value @ ..] | value => Some(OsStr::from_bytes(value)),
        }
    };
    arguments.iter().enumerate().filter_map(value).collect()
}

fn edits_in_place(program: &[u8], arguments: &[OsString]) -> bool {
    let Some(editor) = known::IN_PLACE_EDITORS.iter().find(|it| is_one_of(program, it.programs)) else { return false };
    arguments.iter().any(|word| match word.as_bytes() {
        [b'-', letters @ ..] if !letters.starts_with(b"-") => {
            let mut letters = letters.iter().take_while(|letter| letter.is_ascii_alphabetic());
            letters.any(|&letter| has_word(editor.options, &[b'-', letter]))
        }
        word => is_option_of(editor.options, word),
    })
}

fn is_in_package(path: &[u8]) -> bool {
    names(path).any(|name| is_one_of(name, known::DEPENDENCY_FOLDERS) || is_one_of(name, known::REGENERABLE))
}

/// The agent whose executable or script this is. Agents update themselves, so its age says nothing.
fn agent_in(file: &Path) -> Option<&'static Agent> {
    let name = last_name(file);
    let name = name.strip_prefix(b".").unwrap_or(name);
    let name = name.strip_suffix(b".exe").unwrap_or(name);
    known::AGENTS.iter().find(|agent| {
        let is_in = |folder: &str| !folder.is_empty() && known::matches(&format!("*/{folder}/*"), bytes(file));
        name == agent.program.as_bytes() && agent.signature.is_empty()
            || is_in(agent.package)
            || is_in(agent.versions_folder)
    })
}
