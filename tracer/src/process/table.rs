//! Keeps track of which program each process runs, from the execs that are released.
//!
//! Forks, exits and the outcome of an exec are not reported. A released exec is therefore noted with the old program's
//! stamp, and settled at the process's next call: if the stamp has changed, the exec worked. A process seen for the
//! first time is a fork, and its [`Image`] tells of which program, even if that has since exited or exec'd.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::fs::{Access, AtFlags, Mode, OFlags};

use super::Process;
use super::image::Image;
use crate::path::{Caller, ResolveError, Resolver, Target};
use crate::{lock, proc, sys};

/// The kernel hands out ids in a cycle, so within this time none passes from a living thread to a new one.
pub(crate) const ID_LIFETIME: Duration = Duration::from_millis(1);
/// Each costs a descriptor.
const CACHED_THREADS: usize = 32;
/// How many programs stay known after they have gone, for forks that they left behind.
const REMEMBERED_PROGRAMS: usize = 256;
/// The dead are swept out when the table has doubled, plus this many.
const SWEEP_SLACK: usize = 128;
const MOST_UNSEEN_ANCESTORS: usize = 64;

pub(crate) struct Processes(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// The first process, which is a fork of the supervisor, until it has been seen.
    command: Option<i32>,
    /// The most recently used comes last.
    threads: Vec<Thread>,
    records: FxHashMap<i32, Record>,
    /// Released execs whose outcome is not known, by pid.
    execs: FxHashMap<i32, Exec>,
    programs: FxHashMap<Image, Weak<Process>>,
    remembered: VecDeque<Arc<Process>>,
    last_id: u64,
    sweep_at: usize,
}

struct Thread {
    id: i32,
    pid: i32,
    /// `/proc/TID`. It goes dead with the thread, even if the id is used again.
    folder: OwnedFd,
    seen_alive: Instant,
}

#[derive(Clone)]
struct Record {
    process: Arc<Process>,
    /// `None` if the process may not be inspected.
    image: Option<Image>,
    /// It is the `env` of a `#!/usr/bin/env` line, about to exec the script's real interpreter.
    is_relay: bool,
}

struct Exec {
    thread: i32,
    stamp: Option<[u8; 16]>,
    argv: Vec<OsString>,
    file: Option<ExecFile>,
}

/// The file given to an exec, with its device and inode.
pub(crate) struct ExecFile(PathBuf, (u64, u64));

impl ExecFile {
    pub fn of(target: &Result<Target, ResolveError>) -> Option<ExecFile> {
        let target = target.as_ref().ok()?;
        Some(ExecFile(target.path.clone(), target.stat?.identity()))
    }
}

/// What a [`Process`] runs.
struct Program {
    exe: PathBuf,
    script: Option<PathBuf>,
    argv: Vec<OsString>,
    parent: Option<Arc<Process>>,
}

impl Processes {
    pub fn new(command: i32) -> Processes {
        Processes(Mutex::new(Table { command: Some(command), ..Table::default() }))
    }

    pub fn of_thread(&self, caller: Caller) -> io::Result<Arc<Process>> {
        Ok(lock(&self.0).record_of(caller)?.process)
    }

    /// Called for every trapped call, so that a new program is seen before it can fork and exit.
    pub fn notice(&self, thread: i32, resolver: &Resolver) {
        let mut table = lock(&self.0);
        if table.execs.contains_key(&thread) {
            // On failure the exec stays unsettled, and whoever asks for the process gets the error.
            let _ = table.record_of(resolver.caller(thread));
        }
    }

    /// Must be called before an exec is released.
    pub fn expect_exec(&self, caller: Caller, argv: Vec<OsString>, file: Option<ExecFile>) {
        let mut table = lock(&self.0);
        match table.record_of(caller) {
            Ok(Record { process, image, .. }) => {
                let stamp = image.and_then(|image| image.stamp(caller.thread));
                table.execs.insert(process.pid, Exec { thread: caller.thread, stamp, argv, file });
            }
            // The new program must not pass for the old one.
            Err(_) => drop(table.records.remove(&caller.thread)),
        }
    }
}

impl Table {
    fn record_of(&mut self, caller: Caller) -> io::Result<Record> {
        let pid = match self.cached_pid(caller.thread) {
            Some(pid) if self.records.contains_key(&pid) => pid,
            _ => self.meet(caller)?,
        };
        if self.settle(pid, caller)?.is_some_and(|exec| exec.thread == caller.thread) {
            // The thread is back with a new call, in the old program.
            self.execs.remove(&pid);
        }
        self.records.get(&pid).cloned().ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))
    }

    fn cached_pid(&mut self, thread: i32) -> Option<i32> {
        let mut cached = self.threads.remove(self.threads.iter().rposition(|cached| cached.id == thread)?);
        let now = Instant::now();
        if now - cached.seen_alive >= ID_LIFETIME {
            if rustix::fs::accessat(&cached.folder, "stat", Access::EXISTS, AtFlags::empty()).is_err() {
                // Start times advance in ticks, so a process that gets this pid soon could pass for the dead one.
                self.records.remove(&thread);
                return None;
            }
            cached.seen_alive = now;
        }
        let pid = cached.pid;
        self.threads.push(cached);
        Some(pid)
    }

    /// Finds a thread's process, and makes sure that the record under its pid is its own. Returns the pid.
    fn meet(&mut self, caller: Caller) -> io::Result<i32> {
        if self.threads.len() >= CACHED_THREADS {
            self.threads.remove(0);
        }
        let folder =
            rustix::fs::open(format!("/proc/{}", caller.thread), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let pid = proc::thread_group(caller.thread)?;
        let stat = proc::stat(pid)?;
        if !self.knows(pid, stat.starttime) {
            self.sweep();
            self.execs.remove(&pid);
            let record = self.describe_fork(caller, pid, &stat)?;
            self.records.insert(pid, record);
        }
        self.threads.push(Thread { id: caller.thread, pid, folder, seen_alive: Instant::now() });
        Ok(pid)
    }

    fn knows(&self, pid: i32, start_time: u64) -> bool {
        self.records.get(&pid).is_some_and(|record| record.process.start_time == start_time)
    }

    fn describe_fork(&mut self, caller: Caller, pid: i32, stat: &procfs::process::Stat) -> io::Result<Record> {
        let image = Image::of(caller.thread).ok();
        let is_command = self.command.take_if(|command| *command == pid).is_some();
        let ancestor = self.nearest_known_ancestor(caller.resolver, stat.ppid);
        let forker = match &ancestor {
            Some(ancestor) if image.is_some() && ancestor.image == image => Some(program_of(&ancestor.process)),
            _ => image.and_then(|image| self.programs.get(&image)?.upgrade()),
        };
        let is_fork = is_command || forker.is_some();
        let program = match forker {
            Some(forker) => Program {
                exe: forker.exe.clone(),
                script: forker.script.clone(),
                argv: forker.argv.clone(),
                parent: Some(forker),
            },
            None => Program {
                exe: caller.executable().map(|exe| exe.path).unwrap_or_default(),
                script: None,
                argv: proc::words(caller.thread, "cmdline")?,
                parent: ancestor.map(|ancestor| ancestor.process),
            },
        };
        Ok(Record { process: self.create(pid, stat.starttime, is_fork, program), image, is_relay: false })
    }

    fn nearest_known_ancestor(&mut self, resolver: &Resolver, mut pid: i32) -> Option<Record> {
        for _ in 0..MOST_UNSEEN_ANCESTORS {
            let stat = proc::stat(Some(pid).filter(|&pid| pid != proc::own_pid())?).ok()?;
            if self.knows(pid, stat.starttime) {
                // A static program may fork before it makes any trapped call. If it has ended, the old record must do.
                let _ = self.settle(pid, resolver.caller(pid));
                return self.records.get(&pid).cloned();
            }
            pid = stat.ppid;
        }
        None
    }

    /// Updates the record if the process's released exec has happened. Returns that exec if it has not.
    fn settle(&mut self, pid: i32, caller: Caller) -> io::Result<Option<&Exec>> {
        let (Some(exec), Some(old)) = (self.execs.get(&pid), self.records.get(&pid)) else { return Ok(None) };
        if exec.stamp.is_some() && old.image.and_then(|image| image.stamp(caller.thread)) == exec.stamp {
            return Ok(self.execs.get(&pid));
        }
        let image = match Image::of(caller.thread) {
            Ok(image) => Some(image),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            Err(error) => return Err(error),
        };
        let (Some(exec), Some(old)) = (self.execs.remove(&pid), self.records.remove(&pid)) else { return Ok(None) };
        let (program, is_relay) = describe_exec(caller, exec, image, &old);
        let process = self.create(pid, old.process.start_time, false, program);
        if let Some(image) = image {
            self.programs.insert(image, Arc::downgrade(&process));
            if self.remembered.len() == REMEMBERED_PROGRAMS {
                self.remembered.pop_front();
            }
            self.remembered.push_back(Arc::clone(&process));
        }
        self.records.insert(pid, Record { process, image, is_relay });
        Ok(None)
    }

    fn create(&mut self, pid: i32, start_time: u64, is_fork: bool, program: Program) -> Arc<Process> {
        let Program { exe, script, argv, parent } = program;
        self.last_id += 1;
        Arc::new(Process { id: self.last_id, pid, exe, script, argv, parent, start_time, is_fork })
    }

    fn sweep(&mut self) {
        if self.records.len() < self.sweep_at {
            return;
        }
        let is_gone = |pid| sys::signal::send(pid, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH));
        self.records.retain(|&pid, _| !is_gone(pid));
        self.execs.retain(|pid, _| self.records.contains_key(pid));
        self.programs.retain(|_, program| program.strong_count() > 0);
        self.sweep_at = 2 * self.records.len() + SWEEP_SLACK;
    }
}

/// The process that exec'd the program which this one runs.
fn program_of(process: &Arc<Process>) -> Arc<Process> {
    Arc::clone(process.parent.as_ref().filter(|_| process.is_fork).unwrap_or(process))
}

/// The program that a successful exec started, and whether it is a relay.
fn describe_exec(caller: Caller, exec: Exec, image: Option<Image>, old: &Record) -> (Program, bool) {
    let (exe, script) = match exec.file {
        Some(ExecFile(path, identity)) if image.is_none_or(|image| image.executable == identity) => (path, None),
        file => (caller.executable().map(|exe| exe.path).unwrap_or_default(), file.map(|file| file.0)),
    };
    let current_argv = || proc::words(caller.thread, "cmdline").unwrap_or_default();
    let is_relay = script.is_some() && current_argv().first().is_some_and(|name| Path::new(name).ends_with("env"));
    let replaced = &old.process;
    // Neither a relay nor the copy that a fork makes on its way to exec is worth a place in the lineage.
    let parent = if old.is_relay || replaced.is_fork { replaced.parent.clone() } else { Some(Arc::clone(replaced)) };
    let program = if old.is_relay {
        Program { exe, script: replaced.script.clone(), argv: replaced.argv.clone(), parent }
    } else {
        Program { exe, script, argv: if exec.argv.is_empty() { current_argv() } else { exec.argv }, parent }
    };
    (program, is_relay)
}
