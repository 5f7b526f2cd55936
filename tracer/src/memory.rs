//! Reads a caller's memory.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::os::unix::ffi::OsStringExt;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use crate::users;

/// The smallest page size. A read that stays within such a block succeeds or fails whole.
const BLOCK: usize = 4096;
/// Most paths are shorter, and a short read is cheaper.
const FIRST_READ: usize = 256;
/// The kernel's `MAX_ARG_STRLEN` with the largest pages.
const LONGEST_ARGUMENT: usize = 32 << 16;
/// The kernel never takes more argument bytes, whatever the stack limit.
const LONGEST_COMMAND_LINE: usize = 6 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Memory(pub i32);

impl Memory {
    pub fn read(self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        let _ids = users::borrow_ids(self.0);
        let count = process_vm_readv(Pid::from_raw(self.0), &mut [IoSliceMut::new(buffer)], &[remote])?;
        if count == remote.len { Ok(()) } else { Err(Errno::EFAULT) }
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        let _ids = users::borrow_ids(self.0);
        let count = process_vm_writev(Pid::from_raw(self.0), &[IoSlice::new(bytes)], &[remote])?;
        if count == remote.len { Ok(()) } else { Err(Errno::EFAULT) }
    }

    pub fn array<const N: usize>(self, address: u64) -> Result<[u8; N], Errno> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// An unsigned integer of `size` bytes, at most 8.
    pub fn integer(self, address: u64, size: usize) -> Result<u64, Errno> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
    }

    /// A C string shorter than `limit`, else `ENAMETOOLONG`.
    pub fn string(self, address: u64, limit: usize) -> Result<Vec<u8>, Errno> {
        let mut text = Vec::new();
        while text.len() < limit {
            let start = text.len();
            let next = address.wrapping_add(start as u64);
            let wanted = if start == 0 { FIRST_READ } else { BLOCK };
            text.resize(start + wanted.min(BLOCK - next as usize % BLOCK).min(limit - start), 0);
            self.read(next, &mut text[start..])?;
            if let Some(length) = text[start..].iter().position(|&byte| byte == 0) {
                text.truncate(start + length);
                return Ok(text);
            }
        }
        Err(Errno::ENAMETOOLONG)
    }

    /// The strings of a null-terminated array of pointers.
    pub fn argv(self, address: u64, pointer_size: usize) -> Result<Vec<OsString>, Errno> {
        let mut argv = Vec::new();
        if address == 0 {
            return Ok(argv);
        }
        let (mut pointers, mut strings) = (Window::new(self), Window::new(self));
        let mut total = 0;
        loop {
            let slot = address.wrapping_add((argv.len() * pointer_size) as u64);
            let pointer = pointers.integer(slot, pointer_size)?;
            if pointer == 0 {
                return Ok(argv);
            }
            let word = strings.argument(pointer)?;
            total += word.len() + 1 + pointer_size;
            if total > LONGEST_COMMAND_LINE {
                return Err(Errno::E2BIG);
            }
            argv.push(OsString::from_vec(word));
        }
    }
}

/// Remembers the block last read, since the words of a command line lie close together.
struct Window {
    memory: Memory,
    start: Option<u64>,
    block: [u8; BLOCK],
}

impl Window {
    fn new(memory: Memory) -> Window {
        Window { memory, start: None, block: [0; BLOCK] }
    }

    /// The bytes from `address` to the end of its block.
    fn bytes_from(&mut self, address: u64) -> Result<&[u8], Errno> {
        let offset = address % BLOCK as u64;
        if self.start != Some(address - offset) {
            self.memory.read(address - offset, &mut self.block)?;
            self.start = Some(address - offset);
        }
        Ok(&self.block[offset as usize..])
    }

    fn integer(&mut self, address: u64, size: usize) -> Result<u64, Errno> {
        match self.bytes_from(address)?.get(..size) {
            Some(bytes) => Ok(little_endian(bytes)),
            None => self.memory.integer(address, size),
        }
    }

    fn argument(&mut self, address: u64) -> Result<Vec<u8>, Errno> {
        let mut word = Vec::new();
        while word.len() < LONGEST_ARGUMENT {
            let bytes = self.bytes_from(address.wrapping_add(word.len() as u64))?;
            let end = bytes.iter().position(|&byte| byte == 0);
            word.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            if end.is_some() {
                return Ok(word);
            }
        }
        Err(Errno::E2BIG)
    }
}

/// The value of up to 8 bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
