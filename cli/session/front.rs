//! The front: the process that the shell started. To the shell it must look like the command itself, so it passes
//! signals on, stops when the command stops, and ends with its status. All of that is one thread around one `poll`.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use nix::sys::signalfd::{SignalFd, siginfo};
use nix::unistd::getpgrp;
use rustix::event::{PollFd, PollFlags};

use super::jobs::{self, ENDING};
use super::link::Link;
use super::protocol::{Order, Progress, Report, Status};
use super::sentinel::Sentinel;
use super::spawn::{Spawned, spawn};
use super::summing::Summing;
use super::supervisor::Plan;
use crate::acp::{self, Editor};
use crate::notify::{Desktop, Programs};
use crate::terminal::{Console, ConsoleEvent, poll_until};
use crate::throttle::Throttle;

/// Live refusal lines: so many at once, then one in each interval.
const LINE_BURST: u32 = 5;
const LINE_INTERVAL: Duration = Duration::from_secs(2);

/// How the command ended.
pub struct Ending {
    status: Status,
    /// A person or a signal interrupted it.
    interrupted: bool,
    /// The last key, such as Ctrl-C, raised this for the command but not for a script that started us.
    withheld: Option<Signal>,
    /// Its last output left the cursor within a line.
    pub mid_line: bool,
    /// The run's record is yet to be made durable.
    pub unsynced: bool,
}

impl Ending {
    pub fn code(&self) -> u8 {
        u8::try_from(self.status.code()).unwrap_or(u8::MAX)
    }

    /// Passes Ctrl-C on to the rest of the job, now that the terminal is restored and the summary printed. Then dies of
    /// `SIGINT` if the command did: a shell goes on with its loop or script after a mere status of 130.
    pub fn repeat_interrupt(&self) {
        if let Some(signal) = self.withheld.filter(|_| jobs::block_signals().is_ok()) {
            let _ = killpg(getpgrp(), signal);
        }
        if self.interrupted && self.status == Status::Killed(libc::SIGINT) {
            jobs::succumb_to(Signal::SIGINT, false);
        }
    }
}

/// Runs the command under a supervisor. `None` if the supervisor failed, which has been explained by then.
pub fn run(plan: Plan, summing: &mut Summing) -> Result<Option<Ending>> {
    let (id, live_lines) = (plan.id.clone(), plan.live_lines);
    let desktop = (plan.settings.notify.desktop != Some(false)).then(|| Desktop::new(Programs::new(&plan.settings)));
    let Spawned { link, sentinel, console, editor, on_pty, errors, signal_mask } = spawn(plan)?;
    let mut front = Front {
        link,
        sentinel,
        signals: jobs::signal_reader()?,
        errors_on_terminal: io::stderr().is_terminal(),
        interrupted: console.is_some(),
        console,
        editor,
        on_pty,
        started: None,
        summing,
        lines: live_lines.then(|| Lines { throttle: Throttle::new(LINE_BURST, LINE_INTERVAL), told: false }),
        desktop,
    };
    let finished = front.serve();
    front.console.iter_mut().for_each(Console::suspend);
    let Front { sentinel, signals, console, editor, started, interrupted, link, .. } = front;
    drop(link);
    match finished {
        Ok(Some((_, false, _))) => sentinel.take_over(),
        _ => sentinel.wait(),
    }
    let finished = finished?;
    if finished.is_some() {
        // These were for the command.
        while matches!(signals.read_signal(), Ok(Some(_))) {}
    } else {
        explain_failure(errors, started.map(|_| id.as_str()));
    }
    signal_mask.thread_set_mask()?;
    editor.into_iter().for_each(|editor| editor.finish(!matches!(finished, Some((Status::Exited(_), ..)))));
    let withheld = console.as_ref().zip(started).and_then(|(console, pids)| console.withheld_signal(pids.command));
    let mid_line = console.is_some_and(|console| console.terminal().streams()[2] && console.is_mid_line());
    Ok(finished.map(|(status, _, unsynced)| Ending { status, interrupted, withheld, mid_line, unsynced }))
}

fn explain_failure(mut errors: File, started_run: Option<&str>) {
    let _ = errors.rewind().and_then(|()| io::copy(&mut errors, &mut io::stderr()));
    match started_run {
        Some(id) => crate::say(format_args!(
            "the supervisor died, so all of the run's processes were ended. `agent-trace undo {id}` shows what they changed"
        )),
        None => crate::say("the command was not run"),
    }
}

#[derive(Clone, Copy)]
struct Pids {
    supervisor: i32,
    command: i32,
}

struct Front<'a> {
    link: Link,
    sentinel: Sentinel,
    signals: SignalFd,
    /// Until the terminal closes.
    console: Option<Console>,
    /// With `--acp`, in place of a console.
    editor: Option<Editor>,
    /// The command has a pty, and so a process group, of its own. Otherwise it shares the front's.
    on_pty: bool,
    errors_on_terminal: bool,
    started: Option<Pids>,
    summing: &'a mut Summing,
    interrupted: bool,
    lines: Option<Lines>,
    desktop: Option<Desktop>,
}

impl Front<'_> {
    /// Gives the fields of [`Progress::Finished`]. `None` if the supervisor has gone.
    fn serve(&mut self) -> Result<Option<(Status, bool, bool)>> {
        loop {
            let mut interests = vec![PollFd::new(&self.link, PollFlags::IN), PollFd::new(&self.signals, PollFlags::IN)];
            interests.extend(self.console.iter().flat_map(Console::interests));
            interests.extend(self.editor.iter().flat_map(Editor::interests));
            let now = Instant::now();
            let deadline = self.console.as_ref().and_then(|console| console.deadline(now));
            let desktop = self.desktop.as_ref().and_then(|desktop| desktop.deadline(now));
            let ready = poll_until(interests, deadline.into_iter().chain(desktop).min())?;
            while !ready[1].is_empty()
                && let Some(info) = self.signals.read_signal()?
            {
                self.on_signal(&info);
            }
            // Keys come before reports: what was typed before a question arrived is the command's.
            self.step_console(&ready[2..]);
            self.step_editor();
            if ready[0].is_empty() {
                continue;
            }
            let is_open = self.link.fill()?;
            while let Some(report) = self.link.take()? {
                if let Report::Progress(Progress::Finished { status, alone, unsynced }) = report {
                    self.summing.read_rest();
                    return Ok(Some((status, alone, unsynced)));
                }
                self.on_report(report);
            }
            if !is_open {
                return Ok(None);
            }
            self.step_console(&[]);
            self.step_editor();
        }
    }

    /// If the supervisor has gone, the link's end says so next.
    fn order(&self, order: &Order) {
        let _ = self.link.send(order);
    }

    fn step_console(&mut self, ready: &[PollFlags]) {
        let sequence = self.desktop.as_mut().and_then(|desktop| desktop.step(self.console.is_some(), Instant::now()));
        let Some(console) = &mut self.console else { return };
        sequence.into_iter().for_each(|sequence| console.notify(sequence));
        let Ok(events) = console.step(ready, Instant::now()) else {
            // Closing the pty gives the command the end of input that the terminal would have.
            self.console = None;
            self.sentinel.close_pty();
            return self.order(&Order::TerminalGone);
        };
        for event in events {
            match event {
                ConsoleEvent::Decided { id, decision } => self.order(&Order::from_prompt(&id, decision)),
                ConsoleEvent::KeyPressed => self.order(&Order::KeyPressed),
            }
        }
    }

    fn step_editor(&mut self) {
        for event in self.editor.as_mut().map(Editor::step).unwrap_or_default() {
            match event {
                acp::Event::News(news) => self.order(&Order::Editor(news)),
                acp::Event::Answer { id, choice } => self.order(&Order::Answer { id, choice }),
                acp::Event::RefuseAll => self.order(&Order::RefuseAll),
                acp::Event::UserActed => self.order(&Order::KeyPressed),
                acp::Event::Notice(line) => self.show_refusal(&format!("agent-trace: {line}")),
            }
        }
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Queue(queue_view) => {
                self.editor.iter_mut().for_each(|editor| editor.show(queue_view.first.clone()));
                self.desktop.iter_mut().for_each(|desktop| desktop.show(queue_view.first.clone()));
                self.console.iter_mut().for_each(|console| console.show(queue_view.clone()));
            }
            Report::Refusal(line) => self.show_refusal(&line),
            Report::Progress(Progress::Started { supervisor, command }) => {
                self.started = Some(Pids { supervisor, command });
                self.summing.start();
                self.console.iter_mut().for_each(Console::resume);
            }
            Report::Progress(Progress::Acknowledged) => self.editor.iter_mut().for_each(Editor::acknowledge),
            Report::Progress(Progress::Stopped { signal }) => self.stop_like_command(signal),
            // What is typed from here on is for the shell.
            Report::Progress(Progress::CommandEnded) => self.console.iter_mut().for_each(Console::suspend),
            Report::Progress(Progress::Finished { .. }) | Report::Change(_) | Report::Skipped(_) => {}
        }
    }

    fn show_refusal(&mut self, line: &str) {
        let Some(line) = self.lines.as_mut().and_then(|lines| lines.admit(line, Instant::now())) else { return };
        match &mut self.console {
            Some(console) if self.errors_on_terminal => console.notice(line),
            _ => {
                // A reader that has stalled must not keep signals from the command.
                let stderr = io::stderr();
                let ready = poll_until(vec![PollFd::new(&stderr, PollFlags::OUT)], Some(Instant::now()));
                if ready.is_ok_and(|ready| ready == [PollFlags::OUT]) {
                    let _ = (&stderr).write_all(format!("{line}\n").as_bytes());
                }
            }
        }
    }

    fn on_signal(&mut self, info: &siginfo) {
        let Some(signal) = jobs::signal_of(info) else { return };
        match (signal, &mut self.console) {
            (Signal::SIGWINCH, Some(console)) => return console.resize(),
            (Signal::SIGWINCH | Signal::SIGXFSZ, _) => return,
            (Signal::SIGCONT, Some(console)) => console.refresh(),
            _ => {}
        }
        let is_wake_up = self.started.is_some_and(|pids| pids.supervisor == info.ssi_pid.cast_signed());
        let to_group = self.sentinel.group_got(signal);
        // `timeout` signals the front and then the group. That is one signal.
        if to_group && let Ok(repeats) = jobs::reader_of(&signal.into()) {
            let _ = repeats.read_signal();
        }
        let has_reached_command = is_wake_up || if self.on_pty { signal == Signal::SIGCONT } else { to_group };
        if !has_reached_command {
            // A hang-up goes to the terminal's whole foreground job, by one route or another.
            let group = self.on_pty && (to_group || signal == Signal::SIGHUP);
            self.order(&Order::Signal { signal: signal as i32, group });
        }
        if ENDING.contains(&signal) {
            self.interrupted |= signal == Signal::SIGINT;
            self.order(&Order::RefuseAll);
        }
    }

    fn stop_like_command(&mut self, signal: i32) {
        let Some(pids) = self.started.filter(|pids| jobs::is_stopped(pids.command)) else { return };
        let signal = Signal::try_from(signal).unwrap_or(Signal::SIGTSTP);
        // On a pty, Ctrl-Z has not reached the rest of the job.
        let has_job_control = self.console.as_ref().is_some_and(|console| console.terminal().has_job_control());
        let whole_job = self.on_pty && has_job_control && signal == Signal::SIGTSTP;
        self.console.iter_mut().for_each(Console::suspend);
        if jobs::is_stopped(pids.command) {
            jobs::succumb_to(signal, whole_job);
        }
        self.console.iter_mut().for_each(Console::resume);
        if self.on_pty {
            self.order(&Order::Signal { signal: libc::SIGCONT, group: true });
        }
    }
}

/// The limit on live lines.
struct Lines {
    throttle: Throttle,
    told: bool,
}

impl Lines {
    fn admit<'a>(&mut self, line: &'a str, now: Instant) -> Option<&'a str> {
        self.told &= !self.throttle.is_full(now);
        if self.throttle.admits(now) {
            return Some(line);
        }
        (!std::mem::replace(&mut self.told, true)).then_some("agent-trace: more was refused; the summary will list it")
    }
}
