//! Adds the hook to the user's settings for Codex or Gemini CLI, which take none for one session, and takes it out.
//!
//! The file is edited as a syntax tree, so its comments, order and layout stay. The hook is known by a mark at the end
//! of its command.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstObject, CstRootNode};
use jsonc_parser::json;
use record::text::printable;

use super::{HOOK_SECONDS, codex, on_path, own_executable, plain_text, shell_command, state_path, write_whole};

const MARK: &str = " # agent-trace";

/// An agent that takes hooks from its settings only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Configurable {
    Codex,
    Gemini,
}

impl Configurable {
    pub fn settings_file(self, home: &Path) -> PathBuf {
        match self {
            Self::Codex => codex::state_folder(home).join("hooks.json"),
            Self::Gemini => state_path("$GEMINI_CLI_HOME/.gemini/settings.json", home),
        }
    }

    /// Returns whether the file changed.
    pub fn install(self, file: &Path) -> Result<bool> {
        let command = shell_command(&[plain_text(&lasting_executable()?)?, "hook"]) + MARK;
        self.edit(file, |root| self.add(root, &command))
    }

    /// Returns whether the file changed.
    pub fn uninstall(self, file: &Path) -> Result<bool> {
        self.edit(file, |root| {
            self.remove(root);
            Ok(())
        })
    }

    fn events(self) -> [&'static str; 3] {
        match self {
            Self::Codex => ["PreToolUse", "PostToolUse", "UserPromptSubmit"],
            Self::Gemini => ["BeforeTool", "AfterTool", "BeforeAgent"],
        }
    }

    fn edit(self, file: &Path, change: impl FnOnce(&CstRootNode) -> Result<()>) -> Result<bool> {
        // A settings file is often a symlink into a repository of dotfiles.
        let file = crate::settings::real_path(&std::path::absolute(file)?);
        let old = match std::fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", printable(&file)))?,
        };
        let edited = self.parse(&old).and_then(|root| change(&root).map(|()| root.to_string()));
        let new = edited.with_context(|| format!("{} was left as it is", printable(&file)))?;
        if new != old {
            write_whole(&file, &new)?;
        }
        Ok(new != old)
    }

    /// Takes only what the agent itself accepts: JSON, with comments for Gemini CLI.
    fn parse(self, text: &str) -> Result<CstRootNode> {
        // The syntax tree's parser takes comments whatever its options say.
        if self == Self::Codex && !text.trim().is_empty() {
            serde_json::from_str::<serde::de::IgnoredAny>(text)?;
        }
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        CstRootNode::parse(text, &options).map_err(|error| anyhow!(printable(error.to_string())))
    }

    /// Codex remembers its trust in a hook by position, so ours goes last and is updated where it stands.
    fn add(self, root: &CstRootNode, command: &str) -> Result<()> {
        let settings = root.object_value_or_create().context("it is not a JSON object")?;
        let events = settings.object_value_or_create("hooks").context("its `hooks` is not an object")?;
        for event in self.events() {
            let groups =
                events.array_value_or_create(event).with_context(|| format!("its `hooks.{event}` is not a list"))?;
            match ours(&groups).first() {
                Some(found) if found.command == command => {}
                Some(found) => found.hook.get("command").iter().for_each(|old| old.set_value(command.into())),
                None => {
                    let milliseconds = HOOK_SECONDS * 1000;
                    let hook = match self {
                        Self::Codex => json!({"type": "command", "command": command, "timeout": HOOK_SECONDS}),
                        Self::Gemini => {
                            json!({"name": "agent-trace", "type": "command", "command": command, "timeout": milliseconds})
                        }
                    };
                    groups.append(json!({"hooks": [hook]}));
                }
            }
        }
        Ok(())
    }

    /// Also takes away each container that this leaves empty.
    fn remove(self, root: &CstRootNode) {
        let Some(section) = root.object_value().and_then(|settings| settings.get("hooks")) else { return };
        let Some(events) = section.object_value() else { return };
        let mut removed = false;
        for event in self.events().iter().filter_map(|event| events.get(event)) {
            let Some(groups) = event.array_value() else { continue };
            let found = ours(&groups);
            let had_any = !found.is_empty();
            for Found { group, siblings, hook, .. } in found {
                if siblings.elements().len() == 1 { group.remove() } else { hook.remove() }
            }
            if had_any && groups.elements().is_empty() {
                event.remove();
                removed = true;
            }
        }
        if removed && events.properties().is_empty() {
            section.remove();
        }
    }
}

/// One of our hooks in a settings file.
struct Found {
    group: CstObject,
    siblings: CstArray,
    hook: CstObject,
    command: String,
}

fn ours(groups: &CstArray) -> Vec<Found> {
    let objects = |list: &CstArray| list.elements().into_iter().filter_map(|element| element.as_object());
    let mut found = Vec::new();
    for group in objects(groups) {
        let Some(siblings) = group.array_value("hooks") else { continue };
        found.extend(objects(&siblings).filter_map(|hook| {
            let command = hook.get("command")?.value()?.as_string_lit()?.decoded_value().ok()?;
            command.ends_with(MARK).then(|| Found { group: group.clone(), siblings: siblings.clone(), hook, command })
        }));
    }
    found
}

/// This executable by its name on `PATH` if it has one: a package manager keeps that name through an upgrade.
pub fn lasting_executable() -> Result<PathBuf> {
    let own = own_executable()?;
    let is_own = |file: &PathBuf| file.is_absolute() && file.canonicalize().is_ok_and(|real| real == own);
    Ok(on_path("agent-trace".as_ref()).into_iter().find(is_own).unwrap_or(own))
}
