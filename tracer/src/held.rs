//! A system call that waits for its answer.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::backend::{Answer, Trap};
use crate::context::Context;
use crate::memory::Memory;
use crate::path::{Caller, Glance, Reach, ResolveError, Stat, Target};
use crate::proc;
use crate::process::{ExecFile, ID_LIFETIME, Process};
use crate::receipt::Receipt;
use crate::request::{Base, PathArg, Request};
use crate::table::{Operation, Syscall, Treatment};

/// Can be answered from any thread, at any later time, and holds no descriptor. Dropping it refuses with `EACCES`.
pub struct HeldCall {
    context: Arc<Context>,
    trap: Trap,
    serial: u64,
    syscall: &'static Syscall,
    request: Request,
    open_flags: i32,
    received: Instant,
    /// For an exec, what its path was first found to name.
    program: OnceLock<Option<ExecFile>>,
    answered: bool,
}

impl HeldCall {
    pub(crate) fn new(
        context: Arc<Context>,
        trap: Trap,
        serial: u64,
        syscall: &'static Syscall,
        request: Request,
        open_flags: i32,
    ) -> HeldCall {
        let (received, program) = (Instant::now(), OnceLock::new());
        HeldCall { context, trap, serial, syscall, request, open_flags, received, program, answered: false }
    }

    pub fn thread(&self) -> i32 {
        self.trap.thread
    }

    pub fn syscall(&self) -> &'static str {
        self.syscall.name
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// For an open, all of its `O_*` flags.
    pub fn open_flags(&self) -> i32 {
        self.open_flags
    }

    /// For an exec, a variable of the new program's environment.
    pub fn exec_variable(&self, name: &str) -> io::Result<Option<OsString>> {
        let address = self.trap.args[if self.syscall.name == "execveat" { 3 } else { 2 }];
        let environment = Memory(self.trap.thread).argv(address, self.trap.abi.pointer_size())?;
        Ok(proc::variable(&environment, name))
    }

    /// Whether the caller has the machine's interfaces, rather than a sandbox's own. In doubt, it has.
    pub fn shares_network(&self) -> bool {
        crate::namespaces::is_shared(self.thread(), "net").unwrap_or(true)
    }

    /// Whether the caller has this process's user, groups and capabilities. In doubt, it has not.
    pub fn has_our_rights(&self) -> bool {
        let read = |id| proc::Fields::read(id, "status").ok();
        let Some((ours, theirs)) = read(proc::own_pid()).zip(read(self.thread())) else { return false };
        let is_same = |key| ours.text(key) == theirs.text(key);
        // Capabilities in another user namespace count for nothing here.
        let has_capabilities = ours.in_radix("CapEff", 16) == Some(0)
            || is_same("CapEff") && crate::namespaces::is_shared(self.thread(), "user").unwrap_or(false);
        ["Uid", "Gid", "Groups"].into_iter().all(is_same) && has_capabilities
    }

    /// For a `connect`, the caller's socket itself.
    pub fn socket(&self) -> io::Result<OwnedFd> {
        let Request::Connect { descriptor, .. } = self.request else { return Err(io::ErrorKind::InvalidInput.into()) };
        let socket = crate::socket::borrow(self.thread(), descriptor)?;
        // Only while the call waits is its thread id sure to be the caller's.
        if self.is_waiting() { Ok(socket) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    /// The program that makes the call. For an exec, that is the one to be replaced.
    pub fn process(&self) -> io::Result<Arc<Process>> {
        self.context.processes.of_thread(self.caller())
    }

    /// The cheapest test of what a path names, for read-only opens. It is unsure unless `is_plain` holds for the
    /// path's last name, and for each that symlinks put in its place.
    pub fn glance(&self, path: &PathArg, is_plain: impl Fn(&[u8]) -> bool) -> Glance {
        self.caller().glance(path, &is_plain)
    }

    /// Whether an open with `O_NOFOLLOW` can only reach a file whose own name is the path's last.
    pub fn reaches_own_name(&self, path: &PathArg) -> bool {
        self.context.resolver.reaches_own_name(path)
    }

    /// The file, if the call names it by a descriptor. Cheaper than [`Self::resolve`], as its name is not sought.
    pub fn open_file(&self, path: &PathArg) -> Option<Stat> {
        path.is_descriptor().then(|| self.caller().stat_of_open(path.base))?
    }

    /// What the path names for the caller, now.
    pub fn resolve(&self, path: &PathArg) -> Result<Target, ResolveError> {
        let target = self.caller().resolve(path);
        if matches!(&self.request, Request::Exec { path: program, .. } if std::ptr::eq(program, path)) {
            self.program.get_or_init(|| ExecFile::of(&target));
        }
        // Only while the call waits, or just after, is its thread id sure to be the caller's.
        let is_fresh = target.is_ok() && self.received.elapsed() < ID_LIFETIME;
        if is_fresh || self.is_waiting() { target } else { Err(ResolveError::Gone) }
    }

    /// The host's name for a word of the command line, from the caller's working directory, its last symlink not
    /// followed.
    pub fn resolve_operand(&self, word: &OsStr) -> Option<PathBuf> {
        let path = PathArg::from_cwd(word.as_bytes());
        let target = self.caller().resolve(&path).ok()?;
        (!word.is_empty() && target.reach == Reach::Host).then_some(target.path)
    }

    pub fn cwd(&self) -> io::Result<PathBuf> {
        Ok(self.caller().resolve_open(Base::Cwd)?.path)
    }

    /// The host's names for the folders that the caller has open, less those that it has plainly not listed.
    pub fn open_folders(&self) -> Vec<PathBuf> {
        let caller = self.caller();
        let may_be_listed = |base: &Base| {
            let Base::Descriptor(number) = base else { return true };
            let Ok(info) = proc::Fields::read(self.trap.thread, &format!("fdinfo/{number}")) else { return true };
            // Python rewinds a folder that it has listed, but opens it as it would a file.
            let is_handle = info.in_radix("flags", 8).unwrap_or(0) as i32 & (libc::O_DIRECTORY | libc::O_PATH) != 0;
            !is_handle || info.text("pos") != Some("0")
        };
        let targets =
            caller.folder_descriptors().filter(may_be_listed).filter_map(|base| caller.resolve_open(base).ok());
        targets.filter(|target| target.reach == Reach::Host).map(|target| target.path).collect()
    }

    /// 0, the most permissive, if the caller has gone.
    pub fn umask(&self) -> u32 {
        let status = proc::Fields::read(self.trap.thread, "status");
        status.ok().and_then(|status| status.in_radix("Umask", 8)).unwrap_or(0) as u32
    }

    /// False once the caller has gone.
    pub fn is_waiting(&self) -> bool {
        self.context.channel.is_waiting(&self.trap)
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { arrivals: Arc::clone(&self.context.arrivals), trap: self.trap, serial: self.serial }
    }

    /// Lets the kernel carry out the call, which may still fail.
    pub fn allow(mut self) {
        if let Treatment::Hold(Operation::Exec, _) = self.syscall.treatment {
            let (argv, file) = match &self.request {
                Request::Exec { path, argv } => {
                    let known = self.program.take().filter(|_| self.received.elapsed() < ID_LIFETIME);
                    (argv.clone(), known.unwrap_or_else(|| ExecFile::of(&self.caller().resolve(path))))
                }
                _ => (Vec::new(), None),
            };
            self.context.processes.expect_exec(self.caller(), argv, file);
        }
        self.answer(Answer::Allow);
    }

    pub fn refuse(mut self, errno: i32) {
        self.answer(Answer::Fail(if (1..4096).contains(&errno) { errno } else { libc::EACCES }));
    }

    /// The call returns 0 and does nothing.
    pub fn pretend(mut self) {
        self.answer(Answer::Succeed);
    }

    /// The open yields `file`, a memfd, opened anew with the caller's flags.
    pub fn pretend_open(mut self, file: BorrowedFd) {
        let flags = self.open_flags & !(libc::O_CREAT | libc::O_EXCL | libc::O_NOFOLLOW | libc::O_DIRECT);
        self.answer(match file.try_clone_to_owned() {
            Ok(file) => Answer::Open { file, flags },
            Err(error) => Answer::failure(&error),
        });
    }

    fn answer(&mut self, answer: Answer) {
        self.answered = true;
        self.context.channel.answer(&self.trap, answer);
    }

    pub(crate) fn caller(&self) -> Caller<'_> {
        self.context.resolver.caller(self.trap.thread)
    }
}

impl Drop for HeldCall {
    fn drop(&mut self) {
        if !self.answered {
            self.answer(Answer::Fail(libc::EACCES));
        }
    }
}

impl std::fmt::Debug for HeldCall {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} by thread {}: {:?}", self.syscall.name, self.trap.thread, self.request)
    }
}
