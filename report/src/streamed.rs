//! JSON lists that are written as they are worked out, and so are never held.

use std::cell::RefCell;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

/// A list that takes its elements from an iterator.
pub struct Streamed<I>(RefCell<I>);

impl<I> Streamed<I> {
    pub fn new(items: I) -> Self {
        Self(RefCell::new(items))
    }
}

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}

/// Writes the elements of an array as they come.
pub struct Elements<W> {
    pub out: W,
    pub written: usize,
}

impl<W: Write> Elements<W> {
    pub fn push(&mut self, element: &impl Serialize) -> io::Result<()> {
        Ok(serde_json::to_writer(self.begin_element()?, element)?)
    }

    /// Gives the writer for one more element.
    pub fn begin_element(&mut self) -> io::Result<&mut W> {
        if self.written > 0 {
            self.out.write_all(b",")?;
        }
        self.written += 1;
        Ok(&mut self.out)
    }
}
