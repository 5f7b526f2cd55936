//! Forks a run's processes, and gives each only the descriptors that are its own.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, getpid};
use record::text::printable;
use rustix::fs::{MemfdFlags, memfd_create};
use tracer::sys::session::fork;

use super::descriptors::Inherited;
use super::jobs;
use super::lineage::{SENTINEL_NAME, SUPERVISOR_NAME};
use super::link::Link;
use super::notifier;
use super::sentinel::{self, Sentinel};
use super::supervisor::{self, Inheritance, Plan};
use crate::acp::Editor;
use crate::notify::{Notifier, Programs};
use crate::terminal::{Console, Pty, Terminal};

/// What stays with the front.
pub struct Spawned {
    pub link: Link,
    pub sentinel: Sentinel,
    pub console: Option<Console>,
    pub editor: Option<Editor>,
    pub on_pty: bool,
    pub errors: File,
    pub signal_mask: SigSet,
}

/// Returns in the front only.
pub fn spawn(mut plan: Plan) -> Result<Spawned> {
    let descriptors = Inherited::list().context("cannot read /proc, which agent-trace needs")?;
    let notifier = match plan.settings.notify.command.clone() {
        Some(argv) => {
            let notifier = Notifier::new(argv, Programs::new(&plan.settings));
            let (ours, theirs) = UnixStream::pair()?;
            if fork().context("cannot start the notifier")?.is_none() {
                drop((ours, plan));
                exit_with(notifier::serve(notifier, theirs, &descriptors));
            }
            Some(ours)
        }
        None => None,
    };
    let log = plan.log.as_ref().map(|path| {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
        file.with_context(|| format!("cannot write the --log file {}", printable(path)))
    });
    let log = log.transpose()?;
    let editor = plan.editor.take();
    let terminal = if editor.is_some() { None } else { Terminal::find() };
    // With no pty to be had, the command gets the terminal itself.
    let pty =
        terminal.as_ref().filter(|terminal| terminal.is_ours_alone()).and_then(|terminal| Pty::like(terminal).ok());
    let (master, slave) = pty.unzip();
    let (link, supervisor_link) = UnixStream::pair()?;
    let (sentinel, sentinel_link) = UnixStream::pair()?;
    let errors = File::from(memfd_create("errors", MemfdFlags::CLOEXEC)?);
    let signal_mask = jobs::block_signals()?;
    let inheritance = Inheritance {
        front: getpid(),
        link: supervisor_link,
        notifier,
        descriptors,
        log,
        errors,
        pty: slave,
        has_terminal: terminal.is_some(),
        signal_mask,
    };

    nix::sys::prctl::set_child_subreaper(true)?;
    let Some(child) = fork().context("cannot start the supervisor")? else {
        drop((link, sentinel, editor));
        exit_with(become_sentinel(plan, inheritance, sentinel_link, master.zip(terminal)));
    };
    if editor.is_some() {
        // Closes `/proc/PID/fd` to the run, where the editor's pipes could be opened again.
        nix::sys::prctl::set_dumpable(false)?;
    }
    inheritance.descriptors.release()?;
    Ok(Spawned {
        link: Link::new(link),
        sentinel: Sentinel::new(Pid::from_raw(child), sentinel)?,
        editor,
        on_pty: master.is_some(),
        console: terminal.map(|terminal| Console::new(terminal, master)),
        errors: inheritance.errors,
        signal_mask,
    })
}

/// Makes an ended run durable from a process that nobody waits for, so that the prompt need not wait for the disk.
pub fn sync_in_background(run: &record::Run) {
    match fork() {
        Ok(Some(_)) => {}
        Ok(None) => {
            let _ = nix::unistd::setsid();
            let _ = File::open("/dev/null").map(rustix::stdio::dup2_stderr);
            let _ = std::env::set_current_dir("/");
            std::process::exit(run.sync().is_err().into());
        }
        Err(_) => drop(run.sync()),
    }
}

fn become_sentinel(
    plan: Plan,
    inheritance: Inheritance,
    front: UnixStream,
    relay: Option<(Pty, Terminal)>,
) -> Result<()> {
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_name(SENTINEL_NAME)?;
    let (lifeline, supervisor_lifeline) = UnixStream::pair()?;
    let Some(child) = fork().context("cannot start the supervisor")? else {
        drop((lifeline, front, relay));
        nix::sys::prctl::set_name(SUPERVISOR_NAME)?;
        exit_on_panic();
        exit_with(supervisor::supervise(plan, inheritance, supervisor_lifeline));
    };
    let _ = inheritance.descriptors.release_all(&inheritance.errors);
    drop((inheritance, supervisor_lifeline));
    sentinel::keep_watch(Pid::from_raw(child), &lifeline, front, relay);
    // The prompt waits for this exit, and freeing the policy would copy every page of it.
    std::mem::forget(plan);
    Ok(())
}

/// Without these threads a supervisor would hold calls for ever. Its exit ends the tree instead.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if matches!(std::thread::current().name(), Some("main" | "service" | "queue")) {
            std::process::exit(crate::CANNOT_RUN.into());
        }
    }));
}

fn exit_with(outcome: Result<()>) -> ! {
    if let Err(error) = &outcome {
        crate::say(format_args!("{error:#}"));
    }
    signal_hook::low_level::exit(if outcome.is_ok() { 0 } else { crate::CANNOT_RUN.into() })
}
