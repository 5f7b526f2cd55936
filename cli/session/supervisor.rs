//! The supervisor process: launches the command, then judges its calls until the last descendant has ended.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use guard::{Guard, OnAsk, QuestionQueue, Setup};
use jiff::Timestamp;
use nix::unistd::{Pid, getpid, getppid, setsid};
use record::{FORMAT_VERSION, Mode, Start, Store, Text};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracer::{Backend, Launch, Tracee};

use super::descriptors::Inherited;
use super::editor::EditorState;
use super::host::{LiveLines, RunHost};
use super::service::{Connections, Session};
use super::{RUN_VARIABLE, control, jobs};
use crate::acp::Editor;
use crate::agents::{Hooking, search, starts};
use crate::settings::{SessionProjects, Settings};
use crate::terminal::PtySlave;

/// All that the command line decides about a run.
pub struct Plan {
    pub id: String,
    pub argv: Vec<OsString>,
    pub hooking: Hooking,
    pub settings: Settings,
    pub store: Store,
    pub mode: Mode,
    pub backend: Option<Backend>,
    pub on_ask: OnAsk,
    pub ask_timeout: Duration,
    pub log: Option<std::path::PathBuf>,
    /// Show refusals as they happen.
    pub live_lines: bool,
    /// With `--acp`. Only the front may keep it.
    pub editor: Option<Editor>,
    /// With `--acp`, unless `--project` names the projects.
    pub session_projects: Option<SessionProjects>,
}

/// What the front hands down.
pub struct Inheritance {
    pub front: Pid,
    pub link: UnixStream,
    pub notifier: Option<UnixStream>,
    pub descriptors: Inherited,
    pub log: Option<File>,
    /// Stands in for standard error. The front shows its content if the run fails.
    pub errors: File,
    pub pty: Option<PtySlave>,
    pub has_terminal: bool,
    pub signal_mask: nix::sys::signal::SigSet,
}

/// On an error the caller must exit, whereupon the sentinel ends the tree.
pub fn supervise(plan: Plan, inheritance: Inheritance, lifeline: UnixStream) -> Result<()> {
    let tracee = launch(&plan, &inheritance)?;
    let command = Pid::from_raw(tracee.pid());
    let Inheritance { front, link, notifier, descriptors, log, errors, pty, has_terminal, .. } = inheritance;
    descriptors.release_all(errors)?;
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let start = describe(&plan, &tracee);
    let (mut journal, backups) = plan.store.begin_as(&plan.id, start.clone(), plan.settings.store_limits)?;
    if let Some(log) = log {
        journal.copy_to(log);
    }
    let folder = journal.folder().to_owned();
    let queue = QuestionQueue::open(&plan.id, plan.on_ask, plan.ask_timeout, has_terminal)?;
    let lines = LiveLines::default();
    let host = Arc::new(RunHost { start, queue: queue.clone(), lines: lines.clone() });
    let Settings { policy, lookups, home, secret_files, .. } = plan.settings;
    let guard = Guard::new(Setup {
        policy,
        lookups,
        home,
        mode: plan.mode,
        secret_files,
        inherited: descriptors.writable,
        journal,
        backups,
        queue: queue.clone(),
        host: host.clone(),
        agents: host,
    });
    let control = control::at_socket(&folder, |name| UnixListener::bind(name)).inspect_err(|error| {
        guard.note(format!(
            "`watch`, `approve` and `stop` could not reach this run: the store takes no socket: {error}"
        ));
    });
    let connections =
        Connections { front: link, lifeline, notifier, control: control.ok(), pty: pty.map(|pty| pty.fd) };

    let editor = EditorState::new(plan.session_projects);
    let (session, service) = Session::new(guard.clone(), queue, lines, editor, (front, command), (plan.store, plan.id));
    let service = std::thread::Builder::new().name("service".into()).spawn(|| {
        if let Err(error) = service.run(connections) {
            crate::say(format_args!("the supervisor cannot serve the terminal: {error}"));
            std::process::exit(crate::CANNOT_RUN.into());
        }
    })?;
    let traced = tracee.run(session.clone());
    control::remove_socket(&folder);
    traced
        .inspect_err(|error| guard.note(format!("tracing failed, so the run was ended: {error}")))
        .context("tracing failed")?;
    session.finish();
    let _ = service.join();
    Ok(())
}

/// Forks the command, which waits at its `execve`, and leaves the supervisor in a session of its own, where no signal
/// meant for the job reaches it.
fn launch(plan: &Plan, inheritance: &Inheritance) -> Result<Tracee> {
    let staying =
        policy::known::AGENTS.iter().flat_map(|agent| agent.stay_variables).filter_map(|it| it.split_once('='));
    let behind_shim = plan.argv.first().map(std::path::Path::new).filter(|program| search::is_behind_shim(program));
    let mut launch = Launch {
        argv: plan.hooking.apply(&plan.argv),
        unreported: plan.hooking.unreported(),
        env: staying
            .map(|(name, value)| (name.into(), value.into()))
            .chain([(RUN_VARIABLE.into(), plan.id.clone().into())])
            .chain(plan.hooking.env.clone())
            .chain(behind_shim.map(|program| (starts::FILES_VARIABLE.into(), starts::with(program).into())))
            .collect(),
        pid_variable: behind_shim.map(|_| starts::PID_VARIABLE),
        backend: plan.backend,
        trap_reads: plan.settings.policy.traps_reads(),
        terminal: None,
        stdio: [None, None, None],
        shielded: vec![inheritance.front.as_raw(), getppid().as_raw()],
    };
    // As the pty's session leader the supervisor also spares stragglers the `SIGHUP` of a leader's exit.
    if let Some(pty) = &inheritance.pty {
        setsid()?;
        rustix::process::ioctl_tiocsctty(&pty.fd).context("cannot take the pty")?;
        launch.terminal = Some(pty.fd.try_clone()?);
        for (stream, replaced) in launch.stdio.iter_mut().zip(pty.streams) {
            *stream = replaced.then(|| pty.fd.try_clone()).transpose()?;
        }
    }
    inheritance.signal_mask.thread_set_mask()?;
    let tracee = tracer::launch(launch)?;
    jobs::block_signals()?;
    if inheritance.pty.is_none() {
        setsid()?;
    }
    Ok(tracee)
}

fn describe(plan: &Plan, tracee: &Tracee) -> Start {
    let settings = &plan.settings;
    Start {
        version: FORMAT_VERSION,
        id: plan.id.clone(),
        time: Timestamp::now(),
        argv: policy::mask_tokens(&plan.argv).into_iter().map(Text).collect(),
        cwd: settings.cwd.as_path().into(),
        home: settings.home.as_path().into(),
        project: settings.project.as_ref().map(Text::from),
        other_projects: settings.other_projects.iter().map(Text::from).collect(),
        mode: plan.mode,
        profile: settings.profile.clone(),
        backend: tracee.backend().to_string(),
        blind_spots: tracee.blind_spots(),
        only: settings.only.clone(),
        undoes: None,
        pid: getpid().as_raw(),
    }
}
