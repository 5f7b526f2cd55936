//! One question on a terminal: what it shows, and which keys answer it.
//!
//! A question can appear in the middle of a sentence that was meant for the agent. So a key counts only when it stands
//! alone: after a quiet spell with the question on the screen, and with no other key close behind it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use guard::{Answer, Choice, Pending};
use record::Text;
use record::text::{command_line, printable};

use super::keys::Key;
use super::layout::{clock, describe, field, shorten, wrap};
use super::listing::Listing;
use super::tty::Size;

const QUIET_BEFORE: Duration = Duration::from_millis(600);
const QUIET_AFTER: Duration = Duration::from_millis(250);
const LISTING_CHECK: Duration = Duration::from_millis(100);
const WIDEST: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Answer(Choice),
    /// Ctrl-C: no to this question and to those behind it.
    RefuseAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Meaning {
    Decide(Decision),
    List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Deaf { until: Instant },
    Open,
    Pressed { meaning: Meaning, until: Instant },
    Decided(Decision),
}

pub struct Prompt {
    pending: Arc<Pending>,
    phase: Phase,
    listing: Option<Listing>,
    listed: Vec<String>,
}

impl Prompt {
    pub fn new(pending: Arc<Pending>, now: Instant) -> Self {
        Self { pending, phase: Phase::Deaf { until: now + QUIET_BEFORE }, listing: None, listed: Vec::new() }
    }

    pub fn id(&self) -> &str {
        &self.pending.id
    }

    /// Starts the quiet spell again, as when the question has yet to reach the screen.
    pub fn hold_off(&mut self, now: Instant) {
        if matches!(self.phase, Phase::Deaf { .. }) {
            self.phase = Phase::Deaf { until: now + QUIET_BEFORE };
        }
    }

    pub fn press(&mut self, key: Key, now: Instant) {
        const REFUSE_ALL: Meaning = Meaning::Decide(Decision::RefuseAll);
        let pressed = |meaning| Phase::Pressed { meaning, until: now + QUIET_AFTER };
        let deaf = Phase::Deaf { until: now + QUIET_BEFORE };
        self.phase = match (self.phase, key) {
            (Phase::Decided(_) | Phase::Pressed { meaning: REFUSE_ALL, .. }, _) => return,
            (_, Key::Interrupt) => pressed(REFUSE_ALL),
            // Enter follows a letter out of habit.
            (Phase::Pressed { .. }, Key::Enter) => return,
            (Phase::Open, key) => self.meaning(key).map_or(deaf, pressed),
            _ => deaf,
        };
    }

    /// When `advance` should next be called.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.phase {
            Phase::Deaf { until } | Phase::Pressed { until, .. } => Some(until),
            Phase::Open | Phase::Decided(_) => self.listing.as_ref().map(|_| now + LISTING_CHECK),
        }
    }

    /// Lets time pass. Gives the decision, once.
    pub fn advance(&mut self, now: Instant) -> Option<Decision> {
        if let Some(lines) = self.listing.as_mut().and_then(Listing::result) {
            (self.listing, self.listed) = (None, lines);
        }
        match self.phase {
            Phase::Deaf { until } if now >= until => self.phase = Phase::Open,
            Phase::Pressed { meaning: Meaning::List, until } if now >= until => {
                self.phase = Phase::Open;
                self.start_listing();
            }
            Phase::Pressed { meaning: Meaning::Decide(decision), until } if now >= until => {
                self.phase = Phase::Decided(decision);
                return Some(decision);
            }
            _ => {}
        }
        None
    }

    /// The whole prompt, styled, and never larger than `size`. Facts give way before the choices do.
    pub fn lines(&self, size: Size, behind: usize) -> Vec<String> {
        // The last column stays free: terminals differ on what filling it does.
        let width = usize::from(size.columns).saturating_sub(1).clamp(12, WIDEST);
        let rows = usize::from(size.rows);
        let queued = if behind > 0 { format!(" ({behind} more waiting)") } else { String::new() };
        let title = wrap(&format!("agent-trace asks{queued}"), width);
        let mut lines: Vec<_> = title.iter().map(|line| format!("\x1b[1;7m{line:width$}\x1b[m")).collect();
        let (mut facts, heading) = describe(&self.pending, width);
        facts.iter_mut().take(heading).for_each(|line| *line = format!("\x1b[1m{line}\x1b[m"));
        let labels = std::iter::once("Listed").chain(std::iter::repeat(""));
        let listed = labels.zip(&self.listed).flat_map(|(label, line)| field(label, line, width));
        // What was asked for outranks all but the first facts.
        let place = if self.listed.is_empty() { facts.len() } else { facts.len().min(heading + 3) };
        facts.splice(place..place, listed);
        lines.extend(facts);

        let choices = self.choices(width);
        let room = rows.saturating_sub(choices.len() + 1).max(1);
        if lines.len() > room {
            lines.truncate(room - 1);
            lines.extend(wrap("… more: agent-trace pending", width).into_iter().take(1));
        }
        lines.push(String::new());
        lines.extend(if self.phase == Phase::Open { choices } else { wrap(&self.status(), width) });
        lines.drain(..lines.len().saturating_sub(rows));
        lines
    }

    fn meaning(&self, key: Key) -> Option<Meaning> {
        let question = &self.pending.question;
        let choice = match key {
            Key::Letter(b'n') | Key::Enter | Key::Escape => Choice::No,
            Key::Letter(b'y') => Choice::Once,
            Key::Letter(b'r') => Choice::Run,
            Key::Letter(b'a') if question.saves.is_some() => Choice::Always,
            Key::Letter(b'm') if question.offers_masking => Choice::Mask,
            Key::Letter(b'k') if question.offers_masking => Choice::MaskAlways,
            Key::Letter(b'l') if question.on_request.is_some() => return Some(Meaning::List),
            _ => return None,
        };
        Some(Meaning::Decide(Decision::Answer(choice)))
    }

    fn start_listing(&mut self) {
        let Some((argv, folder)) = &self.pending.question.on_request else { return };
        (self.listing, self.listed) = match Listing::start(argv, folder) {
            Ok(listing) => (Some(listing), vec!["(running)".into()]),
            Err(error) => (None, vec![format!("(it could not be started: {error})")]),
        };
    }

    fn status(&self) -> String {
        match self.phase {
            Phase::Pressed { meaning: Meaning::Decide(decision), .. } | Phase::Decided(decision) => {
                let choice = if let Decision::Answer(choice) = decision { choice } else { Choice::No };
                format!("Answer: {}", Answer::from(choice))
            }
            Phase::Pressed { meaning: Meaning::List, .. } => "Listing".into(),
            Phase::Deaf { .. } | Phase::Open => "Waiting for typing to stop".into(),
        }
    }

    fn choices(&self, width: usize) -> Vec<String> {
        let question = &self.pending.question;
        let mut choices = vec![
            ('n', format!("no (also Esc, or at {})", clock(self.pending.expires))),
            ('y', format!("yes, this once: {}", printable(&question.reach.once))),
            ('r', format!("yes, for this run: {}", printable(&question.reach.run))),
        ];
        choices.extend(question.saves.iter().map(|rule| match question.repository {
            Some(_) => ('a', "always: it is a project in every run".into()),
            None => ('a', format!("always: save the rule {}, for every run", printable(rule))),
        }));
        if question.offers_masking {
            choices.push(('m', "mask env files for this run: only the project's programs get values".into()));
            choices.push(('k', "keep them masked, always: save secrets = \"mask\" in your policy".into()));
        }
        choices.extend(question.on_request.iter().map(|(argv, _)| {
            let argv: Vec<_> = argv.iter().map(Text::from).collect();
            ('l', format!("list first: runs {}, unguarded", command_line(&argv, 60)))
        }));
        let mut lines = vec!["Press one key:".to_owned()];
        for (key, text) in choices {
            let keys = std::iter::once(key).chain(std::iter::repeat(' '));
            lines.extend(
                keys.zip(shorten(wrap(&text, width - 4), 4)).map(|(key, line)| format!(" \x1b[1m{key}\x1b[m  {line}")),
            );
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use guard::Question;
    use jiff::Timestamp;
    use proptest::prelude::*;
    use unicode_width::UnicodeWidthStr;

    use super::*;

    fn prompt(question: Question, now: Instant) -> Prompt {
        let (asked, expires) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        Prompt::new(Arc::new(Pending { id: "r.1".into(), run: "r".into(), asked, expires, question }), now)
    }

    /// The decision after these keys, pressed so many milliseconds after the question appeared.
    fn decide(keys: &[(u64, Key)]) -> Option<Decision> {
        let start = Instant::now();
        let mut prompt = prompt(Question::default(), start);
        (0..5000).find_map(|time| {
            let now = start + Duration::from_millis(time);
            keys.iter().filter(|(when, _)| *when == time).for_each(|(_, key)| prompt.press(*key, now));
            prompt.advance(now)
        })
    }

    #[test]
    fn only_a_key_that_stands_alone_answers() {
        let (yes, other) = (Key::Letter(b'y'), Key::Letter(b'o'));
        assert_eq!(decide(&[(900, yes)]), Some(Decision::Answer(Choice::Once)));
        assert_eq!(decide(&[(900, yes), (950, Key::Enter)]), Some(Decision::Answer(Choice::Once)));
        assert_eq!(decide(&[(900, Key::Enter)]), Some(Decision::Answer(Choice::No)));
        assert_eq!(decide(&[(0, Key::Interrupt), (100, yes)]), Some(Decision::RefuseAll));
        assert_eq!(decide(&[(100, yes)]), None);
        assert_eq!(decide(&[(500, other), (900, other), (1300, yes)]), None);
        assert_eq!(decide(&[(900, yes), (1000, other)]), None);
        assert_eq!(decide(&[(900, Key::Letter(b'a'))]), None, "there is no rule to save");
        assert_eq!(decide(&[(900, Key::Letter(b'm'))]), None, "there is nothing to mask");
    }

    proptest! {
        #[test]
        fn any_text_fits_and_stays_text(text in "[a /漢\x1b\n\u{202e}]{0,300}", rows in 1..50u16, columns in 20..150u16) {
            let question = Question {
                headline: text.clone(),
                reason: text.clone(),
                root: text.clone().into(),
                argv: vec![text.clone().into()],
                ancestry: vec![vec![text.clone().into()]],
                sample: vec![text.clone().into()],
                preview: vec![text.clone()],
                command: Some(text.clone()),
                saves: Some(text),
                ..Question::default()
            };
            let start = Instant::now();
            let mut prompt = prompt(question, start);
            prompt.advance(start + QUIET_BEFORE);
            let lines = prompt.lines(Size { rows, columns }, 3);
            prop_assert!(lines.len() <= rows.into());
            for line in lines {
                let plain = line.replace("\x1b[1;7m", "").replace("\x1b[1m", "").replace("\x1b[m", "");
                prop_assert!(plain.width() < columns.into() && plain == printable(&plain), "{plain:?}");
            }
        }
    }
}
