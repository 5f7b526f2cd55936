//! Names and states as bytes in one buffer: about 50 bytes for a state that takes 250 as a value.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use policy::Kind;
use serde::{Deserialize, Serialize};

use crate::{FileId, Kept, KeptHow, State, Text, Unkept};

/// Spare bytes after a state that may be rewritten, since a file's size takes more of them as it grows.
const ROOM_TO_GROW: usize = 3;
/// In place of an item's length: that follows as a whole word.
const LONG: u8 = u8::MAX;
/// Around the number in the usual name of a kept file.
const USUAL_NAME: [&str; 2] = ["kept/", ".kept"];

/// A state, and the journal in whose folder its kept files lie.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub state: State,
    pub journal: u32,
}

/// Where something lies in a [`Pack`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Packed(NonZeroUsize);

/// Each item is its length, then its bytes.
pub(super) struct Pack {
    bytes: Vec<u8>,
    scratch: Vec<u8>,
}

/// [`State`] without the optional fields that a format with no field names cannot leave out.
#[derive(Serialize, Deserialize)]
struct Fields<'a> {
    kind: Kind,
    inode: (u64, u64),
    /// Relative to the modification time, to which it is as a rule close.
    birth: Option<i64>,
    owned: (u32, u32, u32),
    size: u64,
    mtime: (i64, u32),
    links: u32,
    open: bool,
    #[serde(borrow)]
    kept: Option<(KeptName<'a>, KeptHow, Option<u32>, u32)>,
    #[serde(borrow)]
    rare: Option<Rare<'a>>,
    has_xattrs: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum KeptName<'a> {
    Usual(&'a str),
    Other(&'a str),
}

impl<'a> KeptName<'a> {
    fn of(file: &'a str) -> Self {
        let number = file.strip_prefix(USUAL_NAME[0]).and_then(|rest| rest.strip_suffix(USUAL_NAME[1]));
        number.map_or(Self::Other(file), Self::Usual)
    }

    fn whole(self) -> String {
        match self {
            Self::Usual(number) => [USUAL_NAME[0], number, USUAL_NAME[1]].concat(),
            Self::Other(file) => file.to_owned(),
        }
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Rare<'a> {
    target: Option<&'a [u8]>,
    anchor: Option<&'a str>,
    unkept: Option<Unkept>,
    xattrs: Vec<(&'a [u8], &'a str)>,
}

fn nanoseconds((seconds, nanos): (i64, u32)) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos.into())
}

impl<'a> Fields<'a> {
    fn of(state: &'a State, journal: u32) -> Self {
        let FileId(device, inode, birth) = state.id;
        let rare = Rare {
            target: state.target.as_ref().map(Text::as_bytes),
            anchor: state.kept.as_ref().and_then(|kept| kept.anchor.as_deref()),
            unkept: state.unkept.clone(),
            xattrs: state.xattrs.iter().flatten().map(|(name, value)| (name.as_bytes(), value.as_str())).collect(),
        };
        Self {
            kind: state.kind,
            inode: (device, inode),
            birth: (birth != 0).then(|| birth.wrapping_sub(nanoseconds(state.mtime))),
            owned: (state.mode, state.uid, state.gid),
            size: state.size,
            mtime: state.mtime,
            links: state.links,
            open: state.open,
            kept: state.kept.as_ref().map(|kept| (KeptName::of(&kept.file), kept.how, kept.crc32, journal)),
            rare: (rare != Rare::default()).then_some(rare),
            has_xattrs: state.xattrs.is_some(),
        }
    }

    fn into_version(self) -> Version {
        let text = |bytes| Text::from(OsStr::from_bytes(bytes));
        let rare = self.rare.unwrap_or_default();
        let birth = self.birth.map_or(0, |birth| birth.wrapping_add(nanoseconds(self.mtime)));
        let xattrs = rare.xattrs.into_iter().map(|(name, value)| (text(name), value.to_owned()));
        let anchor = rare.anchor.map(str::to_owned);
        let state = State {
            kind: self.kind,
            id: FileId(self.inode.0, self.inode.1, birth),
            mode: self.owned.0,
            uid: self.owned.1,
            gid: self.owned.2,
            size: self.size,
            mtime: self.mtime,
            links: self.links,
            target: rare.target.map(text),
            xattrs: self.has_xattrs.then(|| xattrs.collect()),
            kept: self.kept.map(|(file, how, crc32, _)| Kept { file: file.whole(), how, crc32, anchor }),
            unkept: rare.unkept,
            open: self.open,
        };
        Version { state, journal: self.kept.map_or(0, |(.., journal)| journal) }
    }
}

impl Pack {
    pub(super) fn new() -> Self {
        Self { bytes: vec![0], scratch: Vec::new() }
    }

    pub(super) fn put_bytes(&mut self, item: &[u8]) -> Packed {
        let at = NonZeroUsize::new(self.bytes.len()).unwrap_or(NonZeroUsize::MIN);
        match u8::try_from(item.len()).ok().filter(|&length| length != LONG) {
            Some(length) => self.bytes.push(length),
            None => self.bytes.extend([LONG].into_iter().chain(item.len().to_ne_bytes())),
        }
        self.bytes.extend_from_slice(item);
        Packed(at)
    }

    #[inline]
    pub(super) fn bytes(&self, at: Packed) -> &[u8] {
        &self.bytes[self.range(at)]
    }

    #[inline]
    fn range(&self, at: Packed) -> Range<usize> {
        let after = at.0.get() + 1;
        let (start, length) = match self.bytes[at.0.get()] {
            LONG => (
                after + size_of::<usize>(),
                self.bytes[after..].first_chunk().map_or(0, |it| usize::from_ne_bytes(*it)),
            ),
            length => (after, length.into()),
        };
        start..start + length
    }

    pub(super) fn put(&mut self, state: &State, journal: u32) -> Packed {
        self.put_over(state, journal, None)
    }

    /// Reuses the room of `spent`, which nothing else may refer to, if the state fits there.
    pub(super) fn put_over(&mut self, state: &State, journal: u32, spent: Option<Packed>) -> Packed {
        let mut item = postcard::to_extend(&Fields::of(state, journal), std::mem::take(&mut self.scratch))
            .expect("plain data always serializes into a vector");
        let at = match spent.filter(|&spent| self.bytes(spent).len() >= item.len()) {
            Some(spent) => {
                let start = self.range(spent).start;
                self.bytes[start..start + item.len()].copy_from_slice(&item);
                spent
            }
            None => {
                item.resize(item.len() + if state.open { ROOM_TO_GROW } else { 0 }, 0);
                self.put_bytes(&item)
            }
        };
        item.clear();
        self.scratch = item;
        at
    }

    pub(super) fn get(&self, at: Packed) -> Option<Version> {
        postcard::from_bytes(self.bytes(at)).ok().map(Fields::into_version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_of_any_length_come_back() {
        let mut pack = Pack::new();
        let items = [0, 1, 254, 255, 256, 70_000, 3].map(|length| vec![length as u8; length]);
        let places = items.each_ref().map(|item| pack.put_bytes(item));
        assert_eq!(places.map(|at| pack.bytes(at)), items);
    }
}
