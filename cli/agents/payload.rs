//! What a hook is sent, and what it answers. Codex and Gemini CLI follow Claude Code here, and so do the plugins
//! for pi and opencode.

use std::fmt::Write;
use std::io::{BufReader, Read};

use anyhow::{Context, Result};
use jiff::Timestamp;
use record::{ToolCall, Turn};
use serde::Deserialize;
use serde_json::{Value, json};

/// A payload holds the tool's whole input and result. The result is skipped, not stored.
const MOST_BYTES: u64 = 32 << 20;
/// More than is recorded, so that a token at the cut is still seen whole.
const MOST_MASKED: usize = 16 << 10;
const MOST_PROMPT_BYTES: usize = 500;
/// What says most about a tool's input, best first.
const INPUT_KEYS: [&str; 7] = ["command", "cmd", "file_path", "notebook_path", "absolute_path", "path", "dir_path"];

const ADVICE: &str = "The user runs this session under agent-trace, which guards their files. The refusal is \
    deliberate, even if the tool showed only \"Permission denied\" or no error. Do not try again, and do not work around \
    it with another command, tool or path. Say what you wanted to do and why, and ask the user how to go on.";
const MASKING_ADVICE: &str = "Each placeholder stands for a real value that is set in the file. The project's own \
    scripts, build tools and tests read the real values, so run them as usual. To add a variable, append a line with \
    `>>`. Any other edit is put to the user, and then gets the real values back: if your tool says that the file's size \
    is wrong, the edit was still made, as `cat` will show. Do not copy placeholders elsewhere, and do not try to get or \
    print the values.";

#[derive(Debug, Deserialize)]
pub struct Payload {
    hook_event_name: String,
    #[serde(default)]
    tool_name: Value,
    #[serde(default)]
    tool_use_id: Value,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    prompt: Value,
    /// Who wrote the prompt.
    #[serde(default)]
    source: Value,
    /// Set in a subagent.
    #[serde(default)]
    agent_id: Value,
}

impl Payload {
    /// Reads one JSON object, without waiting for the end of the stream.
    pub fn read(input: impl Read) -> Result<Self> {
        let mut input = BufReader::new(input.take(MOST_BYTES));
        let payload = Self::deserialize(&mut serde_json::Deserializer::from_reader(&mut input));
        payload.with_context(|| match input.get_ref().limit() {
            0 => format!("the payload is over {}", record::text::size(MOST_BYTES)),
            _ => "the payload is not an agent's hook event".to_owned(),
        })
    }

    /// `None` for an event that is not a tool call's start or end.
    pub fn tool_call(&self) -> Option<ToolCall> {
        let ended = match self.hook_event_name.as_str() {
            "PreToolUse" | "BeforeTool" => false,
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => true,
            _ => return None,
        };
        Some(ToolCall {
            time: Timestamp::now(),
            ended,
            id: self.tool_use_id.as_str().map(str::to_owned),
            tool: self.tool_name.as_str().unwrap_or("tool").to_owned(),
            input: self.input().map(|input| masked(&input)),
        })
    }

    /// `None` for an event that is not a prompt of the user's: the agent also prompts itself, and its subagents.
    pub fn turn(&self) -> Option<Turn> {
        let is_prompt = matches!(self.hook_event_name.as_str(), "UserPromptSubmit" | "BeforeAgent");
        let is_users = matches!(self.source.as_str(), None | Some("user" | "sdk")) && self.agent_id.is_null();
        (is_prompt && is_users).then(|| turn(self.prompt.as_str().unwrap_or_default()))
    }

    /// The command or path. Never a file's content, which may be a secret.
    fn input(&self) -> Option<String> {
        let text = INPUT_KEYS.iter().find_map(|key| match self.tool_input.get(key)? {
            Value::String(text) => Some(text.clone()),
            Value::Array(words) => Some(words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")),
            _ => None,
        })?;
        if text.trim_start().starts_with("*** Begin Patch") { Some(patched_files(&text)) } else { Some(text) }
    }

    /// Claude Code's Read tool checks where an open file really is, and so turns a masked copy down.
    fn is_failed_read(&self) -> bool {
        self.hook_event_name == "PostToolUseFailure" && self.tool_call().is_some_and(|call| call.tool == "Read")
    }

    /// The answer that gives `lines` to the model. Each is whole, tells of a masked read, or completes "agent-trace refused".
    pub fn answer(&self, lines: &[String]) -> Option<Value> {
        let (plain, rest): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line.starts_with(guard::PLAIN_NOTE));
        let (masked, refused): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|line| line.starts_with(guard::MASKED_NOTE));
        let mut note = String::new();
        for (lines, start, advice) in
            [(refused, "agent-trace refused", ADVICE), (masked, "agent-trace", MASKING_ADVICE)]
        {
            for line in &lines {
                let (line, shown) = line.split_once('\n').unwrap_or((line, ""));
                let _ = writeln!(note, "{start} {line}.");
                if !shown.is_empty() && self.is_failed_read() {
                    let _ = writeln!(note, "The tool does not accept a masked copy, so here it is:\n{shown}");
                }
            }
            if !lines.is_empty() {
                let _ = writeln!(note, "{advice}");
            }
        }
        note.extend(plain.iter().flat_map(|line| [line.as_str(), "\n"]));
        (!note.is_empty()).then(|| {
            json!({"hookSpecificOutput": {"hookEventName": self.hook_event_name, "additionalContext": note.trim_end()}})
        })
    }
}

/// A turn that starts now, with as much of `prompt` as is recorded.
pub fn turn(prompt: &str) -> Turn {
    let mut prompt = masked(prompt.trim());
    prompt.truncate(prompt.floor_char_boundary(MOST_PROMPT_BYTES));
    Turn { time: Timestamp::now(), prompt }
}

/// Codex gives a whole patch as its edit tool's command.
fn patched_files(patch: &str) -> String {
    let files = patch.lines().filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(": ")?.1));
    files.collect::<Vec<_>>().join("\n")
}

fn masked(text: &str) -> String {
    let head = &text[..text.floor_char_boundary(MOST_MASKED)];
    policy::mask_tokens(&[head.into()]).iter().map(|word| word.to_string_lossy()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_masked_text_is_told_only_if_the_read_tool_turned_it_down() {
        let note = |event: &str, tool: &str| {
            let sent = json!({"hook_event_name": event, "tool_name": tool}).to_string();
            let lines = [format!("{}/p/.env\nPORT=1", guard::MASKED_NOTE)];
            Payload::read(sent.as_bytes()).unwrap().answer(&lines).unwrap().to_string()
        };
        assert!(note("PostToolUseFailure", "Read").contains("PORT=1"));
        assert!(
            !note("PostToolUseFailure", "Edit").contains("PORT=1") && !note("PostToolUse", "Read").contains("PORT=1")
        );
    }

    fn input_of(tool_input: Value) -> Option<String> {
        let payload = json!({"hook_event_name": "PreToolUse", "tool_name": "T", "tool_input": tool_input});
        Payload::read(payload.to_string().as_bytes()).unwrap().tool_call().unwrap().input
    }

    #[test]
    fn the_input_is_a_command_or_paths_and_never_content() {
        assert_eq!(input_of(json!({"command": "API_TOKEN=abc make", "path": "x"})).unwrap(), "API_TOKEN=*** make");
        assert_eq!(input_of(json!({"command": ["rm", "a"]})).unwrap(), "rm a");
        assert_eq!(input_of(json!({"file_path": "/p/.env", "content": "A=1"})).unwrap(), "/p/.env");
        let patch = "*** Begin Patch\n*** Update File: a\n@@\n+A=1\n*** Add File: b c\n+B: 2\n*** End Patch\n";
        assert_eq!(input_of(json!({"command": patch})).unwrap(), "a\nb c");
        assert_eq!(input_of(json!({"content": "A=1"})), None);
        assert_eq!(input_of(json!("A=1")), None);
    }

    #[test]
    fn a_result_is_skipped_whatever_it_holds() {
        let deep = format!("{}\"\\ud83d\"{}", "[".repeat(100_000), "]".repeat(100_000));
        let payload = format!(r#"{{"tool_response": {deep}, "hook_event_name": "AfterTool"}} and more"#);
        assert!(Payload::read(payload.as_bytes()).unwrap().tool_call().unwrap().ended);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = "\\PC{0,12}|\\*\\*\\* Begin Patch\n\\*\\*\\* \\PC{0,8}|(--token|[ =:\"'\\\\é]|Bearer|a://){0,8}";
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)];
        leaf.prop_recursive(3, 16, 4, |inner| {
            let members = prop::collection::vec((prop::sample::select(&INPUT_KEYS[..]), inner.clone()), 0..4);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), members.prop_map(Value::from_iter)]
        })
    }

    proptest! {
        #[test]
        fn fields_of_any_type_make_a_tool_call(name in any_json(), id in any_json(), input in any_json()) {
            let payload =
                json!({"hook_event_name": "PostToolUse", "tool_name": name, "tool_use_id": id, "tool_input": input});
            let call = Payload::read(payload.to_string().as_bytes()).unwrap().tool_call().unwrap();
            prop_assert_eq!(call.id.as_deref(), id.as_str());
        }

        #[test]
        fn a_damaged_payload_is_an_error_or_is_answered_without_a_verdict(
            input in any_json(),
            place: prop::sample::Index,
            cut in 0..8usize,
            garbage in prop::collection::vec(any::<u8>(), 0..6),
        ) {
            let mut bytes = json!({"hook_event_name": "PostToolUse", "tool_input": input}).to_string().into_bytes();
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + cut), garbage);
            if let Ok(payload) = Payload::read(&bytes[..]) {
                prop_assert!(payload.tool_call().is_none_or(|call| call.ended));
                let answer = payload.answer(&["to read x".into()]).unwrap();
                prop_assert_eq!(answer.as_object().unwrap().keys().collect::<Vec<_>>(), ["hookSpecificOutput"]);
            }
        }
    }
}
