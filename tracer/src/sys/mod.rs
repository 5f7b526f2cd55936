//! Safe wrappers for the kernel interfaces that no library covers. All of the project's unsafe code is here.

#![allow(unsafe_code)]

pub(crate) mod ids;
mod interrupted;
pub(crate) mod lease;
pub mod passwd;
pub(crate) mod process;
pub(crate) mod ptrace;
pub(crate) mod seccomp;
pub mod session;
pub(crate) mod signal;
pub(crate) mod uring;

/// Turns the C library's -1 into the error that it stands for.
fn checked<T: From<i8> + PartialEq>(result: T) -> std::io::Result<T> {
    if result == T::from(-1) { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
