//! Clean absolute paths as bytes: `Path`'s own comparisons parse components, which is too slow for every call.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// The part of `path` below `root`: empty for `root` itself, `None` outside it.
pub(crate) fn beneath<'a>(path: &'a Path, root: &Path) -> Option<&'a [u8]> {
    let root = bytes(root);
    match bytes(path).strip_prefix(root.strip_suffix(b"/").unwrap_or(root))? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}

pub(crate) fn last_name(path: &Path) -> &[u8] {
    base_name(bytes(path))
}

pub(crate) fn base_name(path: &[u8]) -> &[u8] {
    names(path).next_back().unwrap_or_default()
}

pub(crate) fn is_one_of(name: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| known.as_bytes() == name)
}
