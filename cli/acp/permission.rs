//! One of our questions, as a permission request to the editor.

use std::sync::Arc;

use guard::{Answer, Choice, Pending};
use record::text::printable;
use serde_json::{Value, json};

use super::message::{Object, notification};
use crate::terminal::describe_in_full;

/// Each with its id, kind and name. An editor that chooses by kind takes the first, which reaches least far.
const OPTIONS: [(Choice, &str, &str, &str); 6] = [
    (Choice::Once, "once", "allow_once", "Yes, this once"),
    (Choice::Run, "run", "allow_always", "Yes, for this run"),
    (Choice::Always, "always", "allow_always", "Yes, and save the rule"),
    (Choice::No, "no", "reject_once", "No"),
    (Choice::Mask, "mask", "reject_always", "Mask env files for this run"),
    (Choice::MaskAlways, "mask_always", "reject_always", "Mask env files always"),
];

pub struct Permission {
    /// Of the request, and of the tool call that version 1 needs it to be about.
    pub id: String,
    pub session: String,
    pub pending: Arc<Pending>,
    pub is_v2: bool,
}

impl Permission {
    pub fn request(&self) -> Value {
        let options = self.options().map(|(_, id, kind, name)| json!({"optionId": id, "kind": kind, "name": name}));
        let mut params = json!({"sessionId": self.session, "options": options.collect::<Value>()});
        let text = describe_in_full(&self.pending);
        let fence = fence_for(&text, 3);
        let text = format!("{fence}text\n{text}\n{fence}");
        if self.is_v2 {
            (params["title"], params["description"]) = (self.title("asks").into(), text.into());
        } else {
            params["toolCall"] = json!({
                "toolCallId": self.id,
                "title": self.title("asks"),
                "kind": "other",
                "status": "pending",
                "content": [{"type": "content", "content": {"type": "text", "text": text}}],
            });
        }
        json!({"jsonrpc": "2.0", "id": self.id, "method": "session/request_permission", "params": params})
    }

    /// Anything but the choice of an option that was offered is a no.
    pub fn choice_in(&self, reply: &Object) -> Choice {
        let outcome = reply.object("result").object("outcome");
        let chosen = self.options().find(|(_, id, ..)| *id == outcome.string("optionId"));
        let is_selected = outcome.string("outcome") == "selected" && !reply.has("error");
        chosen.filter(|_| is_selected).map_or(Choice::No, |(choice, ..)| choice)
    }

    pub fn withdrawal(&self) -> Value {
        notification("$/cancel_request", json!({"requestId": self.id}))
    }

    /// Ends the tool call, which the editor would show as running for ever. `choice` is `None` if it gave none.
    pub fn conclusion(&self, choice: Option<Choice>) -> Option<Value> {
        let status = if choice == Some(Choice::No) { "failed" } else { "completed" };
        let outcome = choice.map_or_else(|| "no longer waiting".into(), |choice| Answer::from(choice).to_string());
        let title = self.title(&format!("asked ({outcome})"));
        let update =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": self.id, "status": status, "title": title});
        (!self.is_v2).then(|| notification("session/update", json!({"sessionId": self.session, "update": update})))
    }

    fn options(&self) -> impl Iterator<Item = (Choice, &'static str, &'static str, &'static str)> {
        let question = &self.pending.question;
        OPTIONS.into_iter().filter(|(choice, ..)| match choice {
            Choice::Always => question.saves.is_some(),
            Choice::Mask | Choice::MaskAlways => question.offers_masking,
            Choice::No | Choice::Once | Choice::Run => true,
        })
    }

    /// Some editors read a title as Markdown, and others show it as it is.
    fn title(&self, verb: &str) -> String {
        let headline = printable(&self.pending.question.headline);
        if headline.chars().all(|c| c.is_alphanumeric() || " /.,-=".contains(c)) {
            return format!("agent-trace {verb}: {headline}");
        }
        let fence = fence_for(&headline, 1);
        format!("agent-trace {verb}: {fence} {headline} {fence}")
    }
}

/// Backticks that nothing in `text` can close.
fn fence_for(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
