//! The ptrace requests that the back ends need, with signals by number.

use std::io;

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::checked;
use crate::table::Abi;

/// What `waitpid` gives as the signal of a stop at the entry to or exit from a system call.
pub const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

const GET_SIGNAL_MASK: i64 = 0x420a;
const SET_SIGNAL_MASK: i64 = 0x420b;
const GET_SYSCALL_INFO: i64 = 0x420e;

/// Attaches, and has the process stop once so that the tracer can choose how it runs on.
pub fn seize(pid: i32) -> io::Result<()> {
    // Without EXITKILL, a held call would run when the tracer dies.
    let options = Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC;
    ptrace::seize(Pid::from_raw(pid), options)?;
    interrupt(pid)
}

/// Attaches without a stop. Children of `vfork` are left out: they are about to exec, and would only start slower.
pub fn seize_for_signals(thread: i32) -> io::Result<()> {
    let options = Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC;
    Ok(ptrace::seize(Pid::from_raw(thread), options)?)
}

pub fn interrupt(thread: i32) -> io::Result<()> {
    Ok(ptrace::interrupt(Pid::from_raw(thread))?)
}

/// At an exec's stop, the id that the thread had before.
pub fn former_id(thread: i32) -> io::Result<i32> {
    Ok(ptrace::getevent(Pid::from_raw(thread))? as i32)
}

pub fn signal_mask(thread: i32) -> io::Result<u64> {
    let mut mask = 0_u64;
    // SAFETY: the kernel writes the size given.
    checked(unsafe { libc::ptrace(GET_SIGNAL_MASK as _, thread, size_of::<u64>(), &raw mut mask) })?;
    Ok(mask)
}

pub fn set_signal_mask(thread: i32, mask: u64) -> io::Result<()> {
    // SAFETY: the kernel reads the size given.
    checked(unsafe { libc::ptrace(SET_SIGNAL_MASK as _, thread, size_of::<u64>(), &raw const mask) }).map(drop)
}

/// The `siginfo_t` of the signal that a stopped thread is about to get.
pub struct SignalInfo([u64; 16]);

impl SignalInfo {
    pub fn of(thread: i32) -> io::Result<SignalInfo> {
        let mut info = SignalInfo([0; 16]);
        // SAFETY: the kernel writes one `siginfo_t`, which has 128 bytes.
        checked(unsafe { libc::ptrace(libc::PTRACE_GETSIGINFO, thread, 0_usize, &raw mut info.0) })?;
        Ok(info)
    }

    pub fn give_to(&self, thread: i32) -> io::Result<()> {
        // SAFETY: the kernel reads one `siginfo_t`.
        checked(unsafe { libc::ptrace(libc::PTRACE_SETSIGINFO, thread, 0_usize, &raw const self.0) }).map(drop)
    }
}

#[derive(Clone, Copy)]
pub enum Resume {
    Freely,
    /// Until the next entry to or exit from a system call.
    ToSyscall,
    /// Stay stopped for job control, and report when continued.
    Listen,
    /// No longer traced.
    Detach,
}

pub fn resume(thread: i32, how: Resume, signal: i32) -> io::Result<()> {
    let request = match how {
        Resume::Freely => libc::PTRACE_CONT,
        Resume::ToSyscall => libc::PTRACE_SYSCALL,
        Resume::Listen => libc::PTRACE_LISTEN,
        Resume::Detach => libc::PTRACE_DETACH,
    };
    // SAFETY: these requests take no pointer.
    checked(unsafe { libc::ptrace(request, thread, 0_usize, signal as usize) }).map(drop)
}

pub enum SyscallStop {
    Entry { arch: u32, number: u32, args: [u64; 6], by_filter: bool },
    Exit { result: i64 },
}

/// The kernel's `ptrace_syscall_info`. On exit, `number` holds the result.
#[repr(C)]
#[derive(Default)]
struct SyscallInfo {
    kind: u8,
    reserved: [u8; 3],
    arch: u32,
    instruction_pointer: u64,
    stack_pointer: u64,
    number: u64,
    args: [u64; 6],
}

fn syscall_info(thread: i32) -> io::Result<SyscallInfo> {
    let mut info = SyscallInfo::default();
    // SAFETY: the kernel writes at most the size given, and any bytes are a valid `SyscallInfo`.
    checked(unsafe { libc::ptrace(GET_SYSCALL_INFO as _, thread, size_of::<SyscallInfo>(), &raw mut info) })?;
    Ok(info)
}

/// The `AUDIT_ARCH_*` value of a stopped thread's latest call.
pub(super) fn call_arch(thread: i32) -> io::Result<u32> {
    Ok(syscall_info(thread)?.arch)
}

pub fn syscall_stop(thread: i32) -> io::Result<SyscallStop> {
    const ENTRY: u8 = 1;
    const EXIT: u8 = 2;
    const SECCOMP: u8 = 3;
    let SyscallInfo { kind, arch, number, args, .. } = syscall_info(thread)?;
    match kind {
        ENTRY | SECCOMP => Ok(SyscallStop::Entry { arch, number: number as u32, args, by_filter: kind == SECCOMP }),
        EXIT => Ok(SyscallStop::Exit { result: number as i64 }),
        // Only a stopped thread that is killed, and whose id an exec takes over, is at another stop than reported.
        _ => Err(io::Error::from_raw_os_error(libc::ESRCH)),
    }
}

/// A stopped thread's registers. Each method writes a changed copy to the thread.
pub struct Registers(pub(super) libc::user_regs_struct);

impl Registers {
    pub fn of(thread: i32) -> io::Result<Registers> {
        Ok(Registers(ptrace::getregs(Pid::from_raw(thread))?))
    }

    pub fn restore(&self, thread: i32) -> io::Result<()> {
        store(thread, self.0)
    }
}

fn store(thread: i32, registers: libc::user_regs_struct) -> io::Result<()> {
    Ok(ptrace::setregs(Pid::from_raw(thread), registers)?)
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    pub fn skip_call(&self, thread: i32, result: i64) -> io::Result<()> {
        store(thread, libc::user_regs_struct { orig_rax: u64::MAX, rax: result as u64, ..self.0 })
    }

    pub fn replace_call(&self, thread: i32, abi: Abi, number: u32, [a, b, c]: [u64; 3]) -> io::Result<()> {
        let orig_rax = number.into();
        store(
            thread,
            match abi {
                Abi::I386 => libc::user_regs_struct { orig_rax, rbx: a, rcx: b, rdx: c, ..self.0 },
                _ => libc::user_regs_struct { orig_rax, rdi: a, rsi: b, rdx: c, ..self.0 },
            },
        )
    }

    /// At the exit from a native call, goes back to the instruction that made it, to make another.
    pub fn call_again(&self, thread: i32, number: u64, [rdi, rsi]: [u64; 2]) -> io::Result<()> {
        store(thread, libc::user_regs_struct { rip: self.0.rip.wrapping_sub(2), rax: number, rdi, rsi, ..self.0 })
    }

    pub fn return_with(&self, thread: i32, result: i64) -> io::Result<()> {
        store(thread, libc::user_regs_struct { rax: result as u64, ..self.0 })
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub fn stack_pointer(&self) -> u64 {
        self.0.sp
    }

    pub fn skip_call(&self, thread: i32, result: i64) -> io::Result<()> {
        set_call_number(thread, -1)?;
        self.return_with(thread, result)
    }

    pub fn replace_call(&self, thread: i32, _: Abi, number: u32, args: [u64; 3]) -> io::Result<()> {
        let mut registers = self.0;
        registers.regs[..3].copy_from_slice(&args);
        set_call_number(thread, number as i32)?;
        store(thread, registers)
    }

    /// At the exit from a call, goes back to the instruction that made it, to make another.
    pub fn call_again(&self, thread: i32, number: u64, args: [u64; 2]) -> io::Result<()> {
        let mut registers = libc::user_regs_struct { pc: self.0.pc.wrapping_sub(4), ..self.0 };
        registers.regs[..2].copy_from_slice(&args);
        registers.regs[8] = number;
        store(thread, registers)
    }

    pub fn return_with(&self, thread: i32, result: i64) -> io::Result<()> {
        let mut registers = self.0;
        registers.regs[0] = result as u64;
        store(thread, registers)
    }
}

#[cfg(target_arch = "aarch64")]
fn set_call_number(thread: i32, mut number: i32) -> io::Result<()> {
    const NT_ARM_SYSTEM_CALL: usize = 0x404;
    let mut vector = libc::iovec { iov_base: (&raw mut number).cast(), iov_len: size_of::<i32>() };
    // SAFETY: `vector` describes one live `int`, which is what this register set holds.
    checked(unsafe { libc::ptrace(libc::PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &raw mut vector) }).map(drop)
}
