//! Adds our line to a shell's start-up file, and takes it out again.
//!
//! It is one line that ends in a comment, so it survives a change of line endings and cannot be left half there. The
//! comment also says what else was added, so that the file can be put back byte for byte.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use record::text::printable;
use rustix::fs::Access;

use super::early_stops;
use crate::agents::search::expand_home;
use crate::agents::write_whole;
use crate::settings::{read_small_file, real_path};

const START: &str = "test ! -r ";
const MARK: &str = " # added by agent-trace enable";
const WITH_FILE: &str = ", with this file";
const WITH_LINE_BREAK: &str = ", with the line break before it";
const WITH_TWO_BREAKS: &str = ", with the two line breaks before it";

/// The line that runs `source` on `env_file`, a quoted path.
pub(super) fn line(source: &str, env_file: &str) -> String {
    format!("{START}{env_file} || {source} {env_file}{MARK}")
}

pub(super) struct RcFile {
    /// Free of symlinks, so that a link into a repository of dotfiles stays a link.
    pub path: PathBuf,
    pub content: Option<Vec<u8>>,
}

impl RcFile {
    pub fn read(name: &Path) -> Result<Self> {
        let path = real_path(name);
        let has_folder = path.parent().is_some_and(Path::is_dir);
        ensure!(has_folder || !name.is_symlink(), "{} leads into a folder that is not there", printable(name));
        let content = read_small_file(&path)?;
        ensure!(!content.iter().flatten().any(|&byte| byte == 0), "{} is not UTF-8 text", printable(name));
        Ok(Self { path, content })
    }

    /// Whether `line` is there and not commented out, in any position.
    pub fn has(&self, line: &str) -> bool {
        self.content.iter().flat_map(|it| lines(it)).any(|it| it.trim_ascii_start().starts_with(line.as_bytes()))
    }

    /// The files that our lines load.
    pub fn loaded_files(&self) -> impl Iterator<Item = PathBuf> {
        let ours = self.content.iter().flat_map(|it| lines(it)).filter(|line| remark_of_ours(line).is_some());
        ours.filter_map(|line| shlex::split(str::from_utf8(line).ok()?)?.pop()).map(|word| expand_home(word.into()))
    }

    /// The line goes last, after all else that changes `PATH`, and before whatever may stop the file early.
    pub fn with(&self, line: &str) -> Vec<u8> {
        let Some(mut content) = self.without() else { return format!("{line}{WITH_FILE}\n").into_bytes() };
        for at in early_stops::places(&content).into_iter().rev() {
            content.splice(at..at, format!("{line}\n").bytes());
        }
        // An empty line ends a command that a backslash has left open.
        let last = match content.last() {
            Some(b'\\') => format!("\n\n{line}{WITH_TWO_BREAKS}\n"),
            None | Some(b'\n') if !is_continued(&content) => format!("{line}\n"),
            _ => format!("\n{line}{WITH_LINE_BREAK}\n"),
        };
        content.extend(last.bytes());
        content
    }

    /// `None` if the file was made for our line, and holds nothing else.
    pub fn without(&self) -> Option<Vec<u8>> {
        let (mut kept, mut was_made, mut added_breaks) = (Vec::new(), false, 0..0);
        for line in lines(self.content.as_ref()?) {
            let Some(remark) = remark_of_ours(line) else {
                kept.extend(line);
                continue;
            };
            was_made |= remark == WITH_FILE;
            match remark {
                WITH_LINE_BREAK => added_breaks = kept.len().saturating_sub(1)..kept.len(),
                WITH_TWO_BREAKS => added_breaks = kept.len().saturating_sub(2)..kept.len(),
                _ => {}
            }
            // The user has put it in a block, which must not be left empty.
            if let indent @ 1.. = line.len() - line.trim_ascii_start().len()
                && is_command(line)
            {
                kept.extend([&line[..indent], b"true\n"].concat());
            }
        }
        if added_breaks.end == kept.len() && kept[added_breaks.clone()].iter().all(|&byte| byte == b'\n') {
            kept.truncate(added_breaks.start);
        }
        (!was_made || !kept.is_empty()).then_some(kept)
    }

    pub fn check_writable(&self) -> Result<()> {
        let folder = self.path.ancestors().skip(1).find(|folder| folder.exists());
        let mut places = self.content.iter().map(|_| self.path.as_path()).chain(folder);
        let checked = places.try_for_each(|place| rustix::fs::access(place, Access::WRITE_OK));
        checked.with_context(|| format!("cannot write {}", printable(&self.path)))
    }

    /// `None` removes the file.
    pub fn write(&self, new: Option<&[u8]>) -> Result<()> {
        self.check_writable()?;
        let path = &self.path;
        let written = match (new, &self.content) {
            (None, _) => fs::remove_file(path),
            (Some(new), None) => {
                write_whole(path, new)?;
                fs::set_permissions(path, fs::Permissions::from_mode(0o644))
            }
            (Some(new), Some(old)) if needs_its_inode(path) => overwrite(path, new, old),
            (Some(new), Some(_)) => return write_whole(path, new),
        };
        written.with_context(|| format!("cannot write {}", printable(path)))
    }
}

/// Whether it has hard links or an ACL, which a rename would part from it.
fn needs_its_inode(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.nlink() > 1)
        || rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok()
}

fn overwrite(path: &Path, new: &[u8], old: &[u8]) -> std::io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let write = |content: &[u8]| file.write_all_at(content, 0).and_then(|()| file.set_len(content.len() as u64));
    write(new).and_then(|()| file.sync_all()).inspect_err(|_| drop(write(old)))
}

pub(super) fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|&byte| byte == b'\n')
}

pub(super) fn is_command(line: &[u8]) -> bool {
    !matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

pub(super) fn is_continued(script: &[u8]) -> bool {
    script.ends_with(b"\\\n")
}

/// What follows the mark, if this is our line, commented out or not.
fn remark_of_ours(line: &[u8]) -> Option<&str> {
    let text = str::from_utf8(line).ok()?.trim_start_matches(['#', ' ', '\t']).trim_end();
    let (_, remark) = text.strip_prefix(START)?.rsplit_once(MARK)?;
    ["", WITH_FILE, WITH_LINE_BREAK, WITH_TWO_BREAKS].contains(&remark).then_some(remark)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn holding(content: Option<impl Into<Vec<u8>>>) -> RcFile {
        RcFile { path: PathBuf::new(), content: content.map(Into::into) }
    }

    #[test]
    fn the_users_edits_stay() {
        let ours = line(".", "env");
        for (edited, left) in [
            ("a\n@, with the line break before it\nb\n", "a\nb\n"),
            ("@, with this file\nb", "b"),
            ("a\r\n@\r\nb\r\n", "a\r\nb\r\n"),
            ("a\n# @\n", "a\n"),
            ("if a; then\n  @\nfi\n", "if a; then\n  true\nfi\n"),
            ("a; @\n", "a; @\n"),
        ] {
            let without = holding(Some(edited.replace('@', &ours))).without();
            assert_eq!(without, Some(left.replace('@', &ours).into_bytes()), "{edited}");
        }
    }

    proptest! {
        #[test]
        fn adding_twice_is_adding_once_and_removing_gives_the_same_bytes(
            before in prop::option::of("(a|#| |\n|\r\n|\r|return|\u{feff}|\\\\){0,8}"),
        ) {
            let ours = line(".", "env");
            let added = holding(Some(holding(before.clone()).with(&ours)));
            prop_assert!(added.has(&ours));
            prop_assert_eq!(&Some(added.with(&ours)), &added.content);
            prop_assert_eq!(added.without(), before.map(String::into_bytes));
        }
    }
}
