//! Path patterns, read as in `.gitignore`.
//!
//! A pattern is split into a *root*, the plain folders that it starts with, and a *tail*. The root is compared byte for
//! byte, so it may hold any name, and can be given a second spelling with its symlinks resolved. Only the tail is a glob.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::PatternError;
use super::syntax::{self, Token};
use crate::paths::{beneath, bytes, names};

/// A list of patterns. The last that matches decides, and one that starts with `!` takes paths out again.
#[derive(Clone, Debug, Default)]
pub struct PathPatterns {
    patterns: Vec<Pattern>,
}

#[derive(Clone, Debug)]
struct Pattern {
    root: PathBuf,
    tail: Tail,
    /// Other spellings of `root`.
    root_aliases: Vec<PathBuf>,
    /// Paths that are covered whatever the tail says: `app/[id]` as a plain name, or the target of a symlink.
    also: Vec<PathBuf>,
    folders_only: bool,
    negated: bool,
}

#[derive(Clone, Debug)]
enum Tail {
    Nothing,
    /// A plain name at any depth.
    Name(Vec<u8>),
    Glob {
        itself: GlobSet,
        within: GlobSet,
    },
}

impl PathPatterns {
    /// `base` is what relative patterns start from, and `home` stands for `~`. Both are absolute.
    pub fn new(patterns: &[String], base: &Path, home: &Path) -> Result<Self, PatternError> {
        let parse = |text: &String| Pattern::parse(text, base, home).map_err(|why| PatternError::new(text, why));
        Ok(Self { patterns: patterns.iter().map(parse).collect::<Result<_, _>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether the absolute `path`, or a folder that holds it, matches.
    pub fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.patterns.iter().rfind(|pattern| pattern.matches(path, is_folder)).is_some_and(|last| !last.negated)
    }

    /// Makes patterns that lead through symlinks match the real paths too. `resolve` frees a path of symlinks.
    pub fn follow_links(&mut self, resolve: &dyn Fn(&Path) -> PathBuf) {
        for pattern in &mut self.patterns {
            let link_itself = pattern.root.parent().zip(pattern.root.file_name());
            let spellings = link_itself.map(|(parent, name)| resolve(parent).join(name));
            pattern.root_aliases = spellings.into_iter().chain([resolve(&pattern.root)]).collect();
            pattern.root_aliases.retain(|alias| *alias != pattern.root);
            if let Tail::Name(name) = &pattern.tail {
                pattern.also.push(resolve(&pattern.root.join(OsStr::from_bytes(name))));
            }
        }
    }

    /// The plain path that each pattern starts with, negated ones apart.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.patterns.iter().filter(|pattern| !pattern.negated).map(|pattern| pattern.root.as_path())
    }

    /// Whether a pattern is tied to a path in `folder`, so that moving the folder would take that out of its reach.
    pub fn is_rooted_in(&self, folder: &Path) -> bool {
        let mut roots = self.patterns.iter().filter(|pattern| !pattern.negated).flat_map(Pattern::root_spellings);
        roots.any(|root| beneath(root, folder).is_some())
    }

    pub fn matches_everything(&self) -> bool {
        self.patterns.iter().all(|pattern| !pattern.negated)
            && self.patterns.iter().any(|pattern| bytes(&pattern.root) == b"/" && matches!(pattern.tail, Tail::Nothing))
    }
}

impl Pattern {
    fn parse(text: &str, base: &Path, home: &Path) -> Result<Self, String> {
        let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let tokens = syntax::tokens(text)?;
        let mut parts: Vec<&[Token]> = tokens.split(|&token| token == Token::Plain(b'/')).collect();
        parts.retain(|part| !part.is_empty());
        if text.contains("[[:") {
            return Err("named classes are not supported; list the characters, as in `[0-9]`".into());
        }
        if ["$HOME/", "${HOME}/"].iter().any(|variable| text.starts_with(variable)) {
            return Err("variables are not expanded; write `~/` for the home directory".into());
        }

        let is_dots = |part: &[Token]| matches!(syntax::bytes(part).as_slice(), b"." | b"..");
        let (mut root, anchored) = if text.starts_with('/') {
            (PathBuf::from("/"), true)
        } else if text.starts_with("~/") || text.trim_end_matches(' ') == "~" {
            parts.remove(0);
            (home.to_owned(), true)
        } else {
            (base.to_owned(), parts.len() > 1 || parts.iter().any(|part| is_dots(part)))
        };
        let mut folders_only = tokens.last() == Some(&Token::Plain(b'/'));
        // A folder covers what is in it, so `logs/**` is `logs/`.
        while parts.last().is_some_and(|part| *part == [Token::Special(b'*'); 2]) {
            parts.pop();
            folders_only = true;
        }

        let mut parts = parts.as_slice();
        while anchored && let [part, rest @ ..] = parts {
            let name = syntax::bytes(part);
            let longer = root.join(OsStr::from_bytes(&name));
            // The project's own path is no glob, though it may look like one.
            if syntax::has_wildcard(part) && !base.starts_with(&longer) && !home.starts_with(&longer) {
                break;
            }
            match name.as_slice() {
                b"." => {}
                b".." => _ = root.pop(),
                _ => root = longer,
            }
            parts = rest;
        }
        if parts.iter().any(|part| is_dots(part)) {
            return Err("`.` and `..` cannot follow a wildcard".into());
        }

        let rest = parts.join(&Token::Plain(b'/'));
        let mut also = Vec::new();
        let tail = if rest.is_empty() {
            Tail::Nothing
        } else if !anchored && !syntax::has_wildcard(&rest) {
            Tail::Name(syntax::bytes(&rest))
        } else {
            also.push(root.join(OsStr::from_bytes(&syntax::bytes(&rest))));
            let glob = format!("{}{}", if anchored { "" } else { "**/" }, syntax::glob_text(&rest));
            Tail::Glob { itself: syntax::compile(&glob, true)?, within: syntax::compile(&format!("{glob}/**"), true)? }
        };
        Ok(Self { root, tail, root_aliases: Vec::new(), also, folders_only, negated })
    }

    fn root_spellings(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.root).chain(&self.root_aliases)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let kind_fits = is_folder || !self.folders_only;
        let covers = |rest: &[u8]| !rest.is_empty() || kind_fits;
        let tail_matches = |rest: &[u8]| match &self.tail {
            Tail::Nothing => covers(rest),
            Tail::Name(name) => names(rest).rev().skip(usize::from(!kind_fits)).any(|part| part == name),
            Tail::Glob { itself, within } => {
                let relative = Path::new(OsStr::from_bytes(rest));
                !rest.is_empty() && (kind_fits && itself.is_match(relative) || within.is_match(relative))
            }
        };
        self.root_spellings().filter_map(|root| beneath(path, root)).any(tail_matches)
            || self.also.iter().filter_map(|plain| beneath(path, plain)).any(covers)
    }
}
