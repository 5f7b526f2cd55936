//! Clean absolute paths as bytes: `Path`'s own comparisons parse components, which is too slow for every call.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(crate) fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// The part of `path` below `root`: empty for `root` itself, `None` outside it.
pub fn beneath<'a>(path: &'a Path, root: &Path) -> Option<&'a [u8]> {
    let root = bytes(root);
    match bytes(path).strip_prefix(root.strip_suffix(b"/").unwrap_or(root))? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}

/// Whether `path` is `root`, or lies below it.
pub fn is_within(path: &Path, root: &Path) -> bool {
    beneath(path, root).is_some()
}

/// `None` for the root.
pub fn parent(path: &Path) -> Option<&Path> {
    let path = bytes(path);
    let slash = path.iter().rposition(|&byte| byte == b'/').filter(|_| path.len() > 1)?;
    Some(OsStr::from_bytes(&path[..slash.max(1)]).as_ref())
}

/// `path`, then each folder above it.
pub fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// The deepest folder that holds both paths.
pub fn common_folder(a: &Path, b: &Path) -> PathBuf {
    a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(shared, _)| shared).collect()
}

/// `path`, which lies within `from`, once `from` is called `to`.
pub fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) if !rest.as_os_str().is_empty() => to.join(rest),
        _ => to.to_owned(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ancestors_of_a_clean_path_are_those_that_std_gives() {
        for path in ["/", "/a", "/a/bc", "/a/.b/c d"].map(Path::new) {
            assert!(ancestors(path).map(bytes).eq(path.ancestors().map(bytes)), "{path:?}");
        }
    }
}
