//! Asks the kernel whether it offers io_uring.

use super::checked;

/// Sets up no ring: only a kernel that would goes as far as to find the null pointer.
pub fn has_io_uring() -> bool {
    // SAFETY: the kernel checks the pointer, and fails the call.
    let result = checked(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, std::ptr::null_mut::<u8>()) });
    result.is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT))
}
