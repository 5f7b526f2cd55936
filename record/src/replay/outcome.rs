//! Learns from the disk whether a released call happened.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use policy::{Kind, Op};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

use crate::{Call, Detail, FileStat, Outcome, State, Text};

/// What a look at a path found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Found(FileStat),
    Missing,
    Unknown,
}

impl<E> From<Result<Option<FileStat>, E>> for Look {
    fn from(found: Result<Option<FileStat>, E>) -> Self {
        found.map_or(Self::Unknown, |found| found.map_or(Self::Missing, Self::Found))
    }
}

impl Look {
    /// Whether a file is there and passes `test`. `None` if there is no telling.
    fn finds(self, test: impl FnOnce(&FileStat) -> bool) -> Option<bool> {
        match self {
            Self::Found(stat) => Some(test(&stat)),
            Self::Missing => Some(false),
            Self::Unknown => None,
        }
    }
}

/// Who asks. They look at different times, and so can trust different signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checker {
    /// Looks at once, before any other call on the path, and knows the change time from before the call.
    Guard,
    /// Looks after a crash, also for reports. Takes a change in place as done, since restoring what did not change loses nothing.
    Undo,
}

impl Checker {
    fn is_same_file(self, one: &FileStat, other: &FileStat) -> bool {
        match self {
            Self::Guard => (one.id.0, one.id.1) == (other.id.0, other.id.1),
            // Device numbers may change at a reboot.
            Self::Undo => one.id.is_same_inode(other.id),
        }
    }
}

/// Whether the disk shows that a call happened. `None` if a look that would tell has failed.
///
/// `before` stood at the call's path when it was released. `now` is a look at the new name of a rename or a link, and
/// at the path of any other call. `look_at_path` is called only for a rename.
pub fn shows_on_disk(
    op: Op,
    before: Option<&FileStat>,
    now: Look,
    look_at_path: impl FnOnce() -> Look,
    checker: Checker,
) -> Option<bool> {
    use Checker::{Guard, Undo};

    let is_same = |found: &FileStat| before.is_some_and(|before| checker.is_same_file(found, before));
    let differs =
        |test: fn(&FileStat, &FileStat) -> bool| now.finds(|found| before.is_some_and(|before| test(before, found)));
    match (op, checker) {
        (Op::Create, _) | (Op::Link, Guard) => now.finds(|_| true),
        (Op::Link, _) => now.finds(is_same),
        (Op::Delete, _) => now.finds(is_same).map(|stays| !stays),
        // A copy-up on overlayfs can give the file a new inode.
        (Op::Rename, Guard) => now.finds(|found| is_same(found) || look_at_path() == Look::Missing),
        (Op::Rename, _) => look_at_path().finds(is_same).map(|stays| !stays),
        (_, Guard) => differs(|was, now| {
            (was.ctime, was.mtime, was.size, was.mode, was.uid, was.gid)
                != (now.ctime, now.mtime, now.size, now.mode, now.uid, now.gid)
        }),
        (_, Undo) => (now != Look::Unknown).then_some(true),
    }
}

/// For undo: the outcome of a call that has none on record. `None` if the disk will not say.
pub(super) fn by_disk(call: &Call) -> Option<Outcome> {
    let read_stat = |path: &Text| Look::from(read_in_steps(path, FileStat::read));
    let found = read_in_steps(&call.path, State::read).ok()?;
    if let Some(made) = call.made.as_deref() {
        let done = found.is_some_and(|found| found.id.is_same_inode(made.id));
        return Some(Outcome { seq: call.seq, done, after: done.then(|| made.clone()) });
    }
    let at_path = found.as_ref().map_or(Look::Missing, |found| Look::Found(stat_of(found)));
    let done = recorded_call_shows(call, at_path, read_stat, Checker::Undo)?;
    let after = match call.op {
        Op::Create => found.map(|found| State { open: found.kind == Kind::File, ..found }),
        Op::Delete | Op::Rename | Op::Link => None,
        _ => call.before.clone().zip(found).map(|(before, found)| altered(call, before, &found)),
    };
    Some(Outcome { seq: call.seq, done, after })
}

fn recorded_call_shows(call: &Call, at_path: Look, look: impl Fn(&Text) -> Look, checker: Checker) -> Option<bool> {
    let now = match call.op {
        Op::Link | Op::Rename => call.to.as_ref().map_or(Look::Unknown, look),
        _ => at_path,
    };
    shows_on_disk(call.op, call.before.as_ref().map(stat_of).as_ref(), now, || at_path, checker)
}

/// A journal has neither the change time nor the type bits, which only the guard compares.
fn stat_of(state: &State) -> FileStat {
    let State { id, mode, uid, gid, size, links, mtime, .. } = *state;
    FileStat { id, mode, uid, gid, size, links, mtime, ctime: (0, 0) }
}

/// Takes from the disk only what the call could change, so that the rest still shows another's work.
fn altered(call: &Call, before: State, found: &State) -> State {
    let before = State { xattrs: None, kept: None, unkept: None, ..before };
    match (call.op, &call.detail) {
        (Op::Write, Some(Detail::Times)) => State { mtime: found.mtime, ..before },
        (Op::Write, Some(Detail::Xattr)) | (Op::Chmod, _) => State { mode: found.mode, ..before },
        (Op::Chown, _) => State { mode: found.mode, uid: found.uid, gid: found.gid, ..before },
        _ => State { open: true, ..before },
    }
}

/// A folder at a time, since the path may be longer than the kernel takes.
pub(super) fn read_in_steps<T>(
    path: &Text,
    read: fn(BorrowedFd, &Path) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    let mut names = path.as_path().iter();
    let last = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
    let mut folder: Option<OwnedFd> = None;
    for name in names {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        folder = match rustix::fs::openat(folder.as_ref().map_or(CWD, AsFd::as_fd), name, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            opened => Some(opened?),
        };
    }
    read(folder.as_ref().map_or(CWD, AsFd::as_fd), Path::new(last))
}

#[cfg(test)]
mod tests {
    use super::Look::{Found, Missing, Unknown};
    use super::*;
    use crate::FileId;

    const FILE: FileStat =
        FileStat { id: FileId(1, 2, 3), mode: 0o644, uid: 1, gid: 1, size: 5, links: 1, mtime: (9, 0), ctime: (9, 0) };
    const OTHER: FileStat = FileStat { id: FileId(1, 7, 3), ..FILE };

    /// What the guard and undo make of the same looks.
    fn answers(op: Op, now: Look, at_path: Look) -> [Option<bool>; 2] {
        let before = (op != Op::Create).then_some(&FILE);
        [Checker::Guard, Checker::Undo].map(|by| shows_on_disk(op, before, now, || at_path, by))
    }

    fn in_place(op: Op, now: FileStat) -> [Option<bool>; 2] {
        answers(op, Found(now), Found(now))
    }

    #[test]
    fn all_agree_on_a_plain_success_or_failure() {
        for (op, now, at_path, done) in [
            (Op::Create, Found(FILE), Found(FILE), true),
            (Op::Create, Missing, Missing, false),
            (Op::Delete, Missing, Missing, true),
            (Op::Delete, Found(OTHER), Found(OTHER), true),
            (Op::Delete, Found(FILE), Found(FILE), false),
            (Op::Rename, Found(FILE), Missing, true),
            (Op::Rename, Found(OTHER), Missing, true),
            (Op::Rename, Found(OTHER), Found(FILE), false),
            (Op::Link, Found(FILE), Found(FILE), true),
            (Op::Link, Missing, Found(FILE), false),
        ] {
            assert_eq!(answers(op, now, at_path), [Some(done); 2], "{op:?} {now:?} {at_path:?}");
        }
        assert_eq!(in_place(Op::Chmod, FileStat { mode: 0o600, ..FILE }), [Some(true); 2]);
        assert_eq!(in_place(Op::Chown, FileStat { gid: 2, ..FILE }), [Some(true); 2]);
        assert_eq!(in_place(Op::Write, FileStat { size: 6, ..FILE }), [Some(true); 2]);
    }

    #[test]
    fn a_failed_look_tells_nothing() {
        for op in [Op::Create, Op::Delete, Op::Rename, Op::Link, Op::Write, Op::Chmod, Op::Chown] {
            assert_eq!(answers(op, Unknown, Unknown), [None; 2], "{op:?}");
        }
    }

    #[test]
    fn a_change_in_place_needs_any_sign_for_the_guard_and_none_for_undo() {
        for op in [Op::Chmod, Op::Chown, Op::Write] {
            assert_eq!(in_place(op, FILE), [false, true].map(Some));
            assert_eq!(in_place(op, FileStat { ctime: (10, 0), ..FILE }), [true, true].map(Some));
        }
        assert_eq!(in_place(Op::Write, FileStat { size: 6, ..OTHER }), [true, true].map(Some));
    }

    #[test]
    fn only_the_guard_goes_by_the_new_name_alone() {
        assert_eq!(answers(Op::Link, Found(OTHER), Found(FILE)), [true, false].map(Some));
        assert_eq!(answers(Op::Rename, Missing, Missing), [false, true].map(Some));
    }

    #[test]
    fn only_the_guard_compares_devices_and_only_undo_birth_times() {
        assert_eq!(in_place(Op::Delete, FileStat { id: FileId(8, 2, 3), ..FILE }), [true, false].map(Some));
        assert_eq!(in_place(Op::Delete, FileStat { id: FileId(1, 2, 4), ..FILE }), [false, true].map(Some));
    }
}
