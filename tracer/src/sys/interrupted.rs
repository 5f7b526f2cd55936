//! What the registers of a thread that is about to get a signal say of the call that it was in.

use std::io;

use super::ptrace::Registers;

pub struct Call {
    pub arch: u32,
    pub number: u32,
    pub args: [u64; 6],
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    /// The call that will fail if the signal's handler lacks `SA_RESTART`, and start again if there is no signal.
    pub fn interrupted_call(&self, thread: i32) -> io::Result<Option<Call>> {
        const ERESTARTSYS: i32 = 512;
        let libc::user_regs_struct { orig_rax, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, .. } = self.0;
        if rax as i32 != -ERESTARTSYS {
            return Ok(None);
        }
        let arch = super::ptrace::call_arch(thread)?;
        let is_i386 = arch == crate::table::Abi::I386.audit_arch();
        let args = if is_i386 { [rbx, rcx, rdx, rsi, rdi, rbp] } else { [rdi, rsi, rdx, r10, r8, r9] };
        Ok(Some(Call { arch, number: orig_rax as u32, args }))
    }

    /// A traced thread is woken even by signals that it ignores, and a few calls then fail with `EINTR` rather than
    /// start again. Has such a call start again if no handler runs, unless that would set a timer back.
    pub fn restart_unless_handled(&self, thread: i32) -> io::Result<()> {
        const ERESTARTNOHAND: i64 = 514;
        let libc::user_regs_struct { orig_rax, rax, rdx, r10, .. } = self.0;
        if rax as i64 != -i64::from(libc::EINTR)
            || super::ptrace::call_arch(thread)? != crate::table::Abi::X86_64.audit_arch()
        {
            return Ok(());
        }
        let can_restart = match orig_rax as i64 {
            // Not in a call, or in one that has taken effect.
            ..0 | libc::SYS_close => false,
            libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (r10 as i32) < 0,
            libc::SYS_epoll_pwait2 => r10 == 0,
            libc::SYS_rt_sigtimedwait => rdx == 0,
            _ => true,
        };
        if can_restart { self.return_with(thread, -ERESTARTNOHAND) } else { Ok(()) }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    /// The call that will fail if the signal's handler lacks `SA_RESTART`, and start again if there is no signal.
    ///
    /// The kernel has already wound the thread back to the instruction that makes the call. So a call that was only
    /// about to start counts too.
    pub fn interrupted_call(&self, thread: i32) -> io::Result<Option<Call>> {
        const SVC_0: u32 = 0xd400_0001;
        // An aligned word cannot reach past the end of a mapping.
        let word = nix::sys::ptrace::read(nix::unistd::Pid::from_raw(thread), (self.0.pc & !7) as _);
        if word.map(|word| (word >> (self.0.pc % 8 * 8)) as u32) != Ok(SVC_0) {
            return Ok(None);
        }
        let args = std::array::from_fn(|index| self.0.regs[index]);
        Ok(Some(Call { arch: super::ptrace::call_arch(thread)?, number: self.0.regs[8] as u32, args }))
    }

    /// A call that has failed with `EINTR` cannot start again here: the result has overwritten its first argument.
    pub fn restart_unless_handled(&self, _: i32) -> io::Result<()> {
        Ok(())
    }
}
