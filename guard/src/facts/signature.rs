//! Tells an agent from an unrelated program of the same name, by what its file holds.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use policy::known::{self, Agent};
use rustc_hash::FxHashMap;

const CHUNK_BYTES: u64 = 1 << 20;
/// More than any agent's executable.
const MOST_BYTES: u64 = 1 << 30;

/// A signature, and a file's device, inode and change time.
type Search = (&'static str, u64, u64, i64, i64);

/// Whether `file`, which has one of the names of `agent`, is that agent. Symlinks are followed.
pub fn is_file_of(agent: &Agent, file: &Path) -> bool {
    static FOUND: LazyLock<Mutex<FxHashMap<Search, bool>>> = LazyLock::new(Mutex::default);
    let is_shared_alias = file.file_name().is_some_and(|name| agent.shared_aliases.iter().any(|it| name == *it));
    if agent.signature.is_empty() && !is_shared_alias {
        return true;
    }
    let Ok(file) = file.canonicalize() else { return false };
    if known::install(agent.program).is_some_and(|install| install.contains(&file)) {
        return true;
    }
    let Some(found) = file.metadata().ok().filter(|it| it.is_file() && !is_shared_alias) else { return false };
    let search = (agent.signature, found.dev(), found.ino(), found.ctime(), found.ctime_nsec());
    let searches = || FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let known = searches().get(&search).copied();
    known.unwrap_or_else(|| {
        let is_signed = File::open(&file).is_ok_and(|file| holds(file.take(MOST_BYTES), agent.signature.as_bytes()));
        searches().insert(search, is_signed);
        is_signed
    })
}

/// Whether `text` occurs in `file`, which may be large.
pub fn holds(mut file: impl Read, text: &[u8]) -> bool {
    let mut window = Vec::new();
    while file.by_ref().take(CHUNK_BYTES).read_to_end(&mut window).is_ok_and(|length| length > 0) {
        if memchr::memmem::find(&window, text).is_some() {
            return true;
        }
        window.drain(..window.len().saturating_sub(text.len()));
    }
    false
}
