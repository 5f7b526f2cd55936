//! A run in one line, by which a person can tell it from others: its first prompt, and what it changed.

use std::collections::BTreeMap;
use std::fs;

use record::{Entry, Run};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::net::Net;
use crate::replay::{Event, replay};
use crate::rewrites::Rewrites;
use crate::row::change_name;

const SAVED: &str = "outline.json";
/// Calls in a journal that takes long enough to read for the outline to be worth a file.
const MANY_CALLS: u64 = 50;

#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    pub prompt: Option<String>,
    /// The number of paths for each kind of change, without temp files, caches and git's own files.
    pub changed: BTreeMap<String, u64>,
    /// Its journal has lost lines, so the rest may be incomplete.
    #[serde(skip)]
    pub is_damaged: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The journal's stamp before it was read.
    journal: Option<String>,
    is_damaged: bool,
    #[serde(flatten)]
    outline: Outline,
}

impl Saved {
    fn into_outline(self) -> Outline {
        Outline { is_damaged: self.is_damaged, ..self.outline }
    }
}

impl Outline {
    /// With `may_save`, that of a long run which has ended is left in its folder for the next time.
    pub fn of(run: &Run, may_save: bool) -> Result<Self> {
        let (file, journal) = (run.folder().join(SAVED), run.journal_stamp());
        let saved = fs::read(&file).ok().and_then(|text| serde_json::from_slice::<Saved>(&text).ok());
        if let Some(saved) = saved.filter(|saved| saved.journal == journal) {
            return Ok(saved.into_outline());
        }
        let (mut outline, mut net, mut calls) = (Self::default(), Net::new(run.start()), 0);
        let read = replay(run, |event, _| {
            net.see(event);
            match event {
                Event::Line(Entry::Turn(turn)) => _ = outline.prompt.get_or_insert_with(|| turn.prompt.clone()),
                Event::Line(Entry::Call(_)) => calls += 1,
                _ => {}
            }
        })?;
        for row in net.rows(Rewrites::of(run).without_comparing()).filter(|row| row.churn.is_none()) {
            *outline.changed.entry(change_name(row.change).into()).or_default() += 1;
        }
        let saved = Saved { journal, is_damaged: !read.damage.is_empty(), outline };
        if may_save && read.has_ended && calls >= MANY_CALLS {
            // Without the file, or with a torn one, the journal is read again.
            let _ = serde_json::to_vec(&saved).map(|text| fs::write(&file, text));
        }
        Ok(saved.into_outline())
    }

    /// `2 created, 1 deleted`.
    pub fn changes(&self) -> String {
        let kinds: Vec<_> = self.changed.iter().map(|(kind, paths)| format!("{paths} {kind}")).collect();
        if kinds.is_empty() { "none".into() } else { kinds.join(", ") }
    }
}
