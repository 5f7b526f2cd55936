//! The settings that make editors start their agents under the guard. They are printed, never written.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use policy::known;
use serde_json::Value;

use super::Folder;
use crate::agents::plain_text;

/// `names` are the enabled commands, and `guard` is agent-trace's executable.
pub fn settings(folder: &Folder, names: &BTreeSet<String>, guard: &Path) -> Result<String> {
    let json = |path: &Path| plain_text(path).map(Value::from);
    let mut servers: Vec<_> =
        known::ACP_COMMANDS.iter().filter(|it| names.contains(it.agent)).map(|it| (it.agent, it.command)).collect();
    if servers.is_empty() {
        servers.push(("AGENT", "AGENT ARGUMENT"));
    }
    let guard = json(guard)?;
    let entries = |kind: &str| {
        let entries = servers.iter().map(|(agent, command)| {
            let args = Value::from_iter(["--acp", "--"].into_iter().chain(command.split(' ')));
            format!(r#"    "{agent} (guarded)": {{{kind}"command": {guard}, "args": {args}}}"#)
        });
        format!("  \"agent_servers\": {{\n{}\n  }}", entries.collect::<Vec<_>>().join(",\n"))
    };
    let programs = servers.iter().filter_map(|(agent, command)| command.split(' ').next().filter(|it| it != agent));
    let adapters: String =
        programs.map(|adapter| format!("{adapter} is an adapter, and is installed apart from its agent.\n")).collect();
    Ok(format!(
        r#"An editor starts its agent by itself, so it needs a setting.
VS Code, in settings.json, for the extensions of Claude Code and Codex:
  "claudeCode.claudeProcessWrapper": {claude},
  "chatgpt.cliExecutable": {codex}
Zed, in ~/.config/zed/settings.json:
{zed}
JetBrains, in ~/.jetbrains/acp.json:
{jetbrains}
{adapters}"#,
        claude = json(&folder.wrapper("claude"))?,
        codex = json(&folder.wrapper("codex"))?,
        zed = entries(r#""type": "custom", "#),
        jetbrains = entries(""),
    ))
}
