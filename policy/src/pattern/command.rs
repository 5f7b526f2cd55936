//! Patterns for command lines: words joined by single spaces, where `*` and `?` match anything, spaces and slashes too.

use super::PatternError;
use super::glob::Glob;
use super::syntax::{self, Token};

#[derive(Clone, Debug)]
pub struct CommandPattern(Form);

#[derive(Clone, Debug)]
enum Form {
    /// One plain word: that program, with any arguments.
    Program(Vec<u8>),
    Line(Vec<u8>),
    Glob(Glob),
}

impl CommandPattern {
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        let mut tokens = syntax::tokens(pattern.trim_start()).map_err(|why| PatternError::new(pattern, why))?;
        // Brackets and braces are everyday text in a command line.
        for token in &mut tokens {
            if !matches!(token, Token::Special(b'*' | b'?')) {
                *token = Token::Plain(token.byte());
            }
        }
        tokens.dedup_by(|a, b| a == b && *a == Token::Special(b'*'));
        Ok(Self(if syntax::has_wildcard(&tokens) {
            Form::Glob(Glob::for_line(&tokens))
        } else if tokens.contains(&Token::Plain(b' ')) {
            Form::Line(syntax::bytes(&tokens))
        } else {
            Form::Program(syntax::bytes(&tokens))
        }))
    }

    /// Like [`Self::matches`], but more arguments may follow a pattern that has no wildcard.
    pub(crate) fn matches_start(&self, line: &[u8]) -> bool {
        match &self.0 {
            Form::Line(start) => matches!(line.strip_prefix(start.as_slice()), Some([] | [b' ', ..])),
            _ => self.matches(line),
        }
    }

    pub fn matches(&self, line: &[u8]) -> bool {
        match &self.0 {
            Form::Program(name) => line.split(|&byte| byte == b' ').next() == Some(name),
            Form::Line(whole) => line == whole,
            Form::Glob(glob) => glob.matching_lengths(line).last() == Some(&line.len()),
        }
    }
}
