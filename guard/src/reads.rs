//! Tells the reads that no rule could mean, which most trapped calls are, without resolving their paths.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracer::{Glance, HeldCall, PathArg, Request};

use crate::context::Context;
use crate::key_folders::KeyFolders;

/// A thread is scanning a tree once it has opened this many files, each this soon after the one before.
const SCAN: (u32, Duration) = (16, Duration::from_micros(250));

pub struct Reads {
    context: Arc<Context>,
    /// Never waited for, as its holder may be looking at a hung disk. A read that finds it taken is resolved.
    state: Mutex<State>,
}

struct State {
    key_folders: KeyFolders,
    /// The last thread to open a file without following a symlink: when, and how many it has opened in a row.
    scanner: Option<(i32, Instant, u32)>,
}

impl Reads {
    pub fn new(context: Arc<Context>) -> Self {
        let key_folders = KeyFolders::new(context.policy.key_folders(), context.policy.secret_files());
        Self { context, state: State { key_folders, scanner: None }.into() }
    }

    pub fn is_ordinary(&self, call: &HeldCall) -> bool {
        let Request::Open { path, write: false, create: false, truncate: false, .. } = call.request() else {
            return false;
        };
        let is_plain = |name: &[u8]| !self.context.policy.read_needs_look(name);
        if call.open_flags() & libc::O_NOFOLLOW != 0 && self.is_told_by_name(call, path) && is_plain(path.name()) {
            return true;
        }
        match call.glance(path, is_plain) {
            Glance::Missing => true,
            Glance::Named { dev, ino, ctime } => {
                self.state.try_lock().is_ok_and(|mut state| !state.key_folders.may_hold((dev, ino), ctime))
                    && !self.context.origins().is_hidden_secret((dev, ino))
            }
            Glance::Unsure => false,
        }
    }

    /// An open that follows no symlink reaches a file of the name that it gives, so `grep -r` needs no look at each
    /// file. The names of keys can be two milliseconds old, which is why only a scan under way is trusted to them.
    fn is_told_by_name(&self, call: &HeldCall, path: &PathArg) -> bool {
        let Ok(mut state) = self.state.try_lock() else { return false };
        let now = Instant::now();
        let goes_on = |(thread, last, _): &(i32, Instant, u32)| *thread == call.thread() && now - *last < SCAN.1;
        let opened = state.scanner.filter(goes_on).map_or(1, |(.., opened)| opened.saturating_add(1));
        state.scanner = Some((call.thread(), now, opened));
        opened > SCAN.0 && call.reaches_own_name(path) && {
            let name = path.name().to_ascii_lowercase();
            name != b"environ"
                && !state.key_folders.may_have_name(&name)
                && !self.context.origins().may_have_given_secret(&name)
        }
    }
}
