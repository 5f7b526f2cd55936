//! When a delete in the project becomes a question.

use super::{Author, Config, Profile};

/// A delete asks when it takes *more* than this from what git cannot restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thresholds {
    pub files: u64,
    pub bytes: u64,
    pub burst_seconds: u64,
    /// Set by the careful profile.
    pub folder: Option<FolderThresholds>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FolderThresholds {
    pub entries: u64,
    pub bytes: u64,
    pub age_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overrides {
    pub files: Option<u64>,
    pub bytes: Option<u64>,
    pub burst_seconds: Option<u64>,
    pub folder_entries: Option<u64>,
    pub folder_bytes: Option<u64>,
    pub folder_age_seconds: Option<u64>,
}

impl Thresholds {
    /// `sources` go from the highest rank down.
    pub(crate) fn from_sources(sources: &[Config], profile: Profile) -> Self {
        let first = |get: fn(&Overrides) -> Option<u64>, default| {
            sources.iter().find_map(|source| get(&source.thresholds)).unwrap_or(default)
        };
        // A project's file cannot blunt a `careful` that the user chose.
        let chosen_by_user = sources.iter().any(|source| source.author == Author::User && source.profile.is_some());
        let careful = |get: fn(&Overrides) -> Option<u64>, default: u64| {
            let value = |source: &Config| match source.author {
                Author::Project if chosen_by_user => get(&source.thresholds).map(|value| value.min(default)),
                _ => get(&source.thresholds),
            };
            sources.iter().find_map(value).unwrap_or(default)
        };
        Self {
            files: first(|set| set.files, 100),
            bytes: first(|set| set.bytes, 500_000_000),
            burst_seconds: first(|set| set.burst_seconds, 10),
            folder: (profile == Profile::Careful).then(|| FolderThresholds {
                entries: careful(|set| set.folder_entries, 15),
                bytes: careful(|set| set.folder_bytes, 500_000_000),
                age_seconds: careful(|set| set.folder_age_seconds, 60 * 60),
            }),
        }
    }
}
