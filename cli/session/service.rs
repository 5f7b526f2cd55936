//! The supervisor's thread for everything but system calls: the link to the front, the control socket, signals and
//! timers. It never waits for a reader, and hands whatever may block to the question queue's thread.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use guard::{Guard, QuestionQueue};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid};
use record::{Run, Store, ToolCall};
use tokio::io::AsyncReadExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{mpsc, watch};
use tracer::{CommandEvent, Handler, HeldCall};

use super::editor::EditorState;
use super::host::LiveLines;
use super::jobs::{self, ENDING};
use super::notifier;
use super::protocol::{Order, Progress, Report, Status};
use super::server::{self, Controls, Feed, Incoming, Server};

/// How long processes that outlive the command may take before the prompt returns without them.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);
/// Between `SIGTERM` and `SIGKILL`, for `stop`.
const STOP_TIME: Duration = Duration::from_secs(2);
/// How long a `watch` gets for the last lines.
const CLOSING_TIME: Duration = Duration::from_millis(200);

/// The state of a run that the supervisor's threads share.
pub struct Session {
    guard: Arc<Guard>,
    queue: QuestionQueue,
    editor: EditorState,
    store: Store,
    id: String,
    front: Pid,
    command: Pid,
    events: mpsc::UnboundedSender<Event>,
    status: OnceLock<Status>,
    /// The front has been told that the command stopped, and so has stopped too.
    front_stopped: AtomicBool,
    /// Someone has undertaken to record the command's exit and let the front go.
    concluded: AtomicBool,
}

enum Event {
    Progress(Progress),
    Over,
}

/// What the service thread takes with it.
pub struct Service {
    session: Arc<Session>,
    events: mpsc::UnboundedReceiver<Event>,
    lines: LiveLines,
    feed: Feed,
}

pub struct Connections {
    pub front: UnixStream,
    /// Closes when the sentinel dies.
    pub lifeline: UnixStream,
    pub control: Option<UnixListener>,
    pub notifier: Option<UnixStream>,
    /// Keeps the pty open while the command runs, whatever it does with its streams.
    pub pty: Option<std::os::fd::OwnedFd>,
}

impl Session {
    pub fn new(
        guard: Arc<Guard>,
        queue: QuestionQueue,
        lines: LiveLines,
        editor: EditorState,
        (front, command): (Pid, Pid),
        (store, id): (Store, String),
    ) -> (Arc<Self>, Service) {
        let (sender, events) = mpsc::unbounded_channel();
        let feed = Feed::new(&queue, &lines, false);
        let session = Arc::new(Self {
            guard,
            queue,
            editor,
            store,
            id,
            front,
            command,
            events: sender,
            status: OnceLock::new(),
            front_stopped: AtomicBool::new(false),
            concluded: AtomicBool::new(false),
        });
        session.report(Progress::Started { supervisor: getpid().as_raw(), command: command.as_raw() });
        (session.clone(), Service { session, events, lines, feed })
    }

    /// Closes the record, once the last process has ended.
    pub fn finish(&self) {
        let status = self.conclude();
        self.queue.close();
        self.queue.flush();
        if let Some(status) = status {
            self.guard.command_exited(status.code(), Vec::new());
        }
        self.guard.finish();
        if let Some(status) = status {
            self.report(Progress::Finished { status, alone: true, unsynced: self.guard.syncer().is_eventful() });
        }
        // With the front gone, nobody waits for this.
        if status.is_none() || kill(self.front, None).is_err() {
            let _ = self.guard.syncer().sync();
        }
        let _ = self.events.send(Event::Over);
    }

    /// The command's status, for the first caller only.
    fn conclude(&self) -> Option<Status> {
        self.status.get().copied().filter(|_| !self.concluded.swap(true, Ordering::SeqCst))
    }

    fn leave_stragglers(&self) {
        if let Some(status) = self.conclude() {
            self.guard.command_exited(status.code(), tracer::descendants(getpid().as_raw()));
            self.report(Progress::Finished { status, alone: false, unsynced: false });
        }
    }

    fn report(&self, progress: Progress) {
        let _ = self.events.send(Event::Progress(progress));
    }

    fn wake_front(&self) {
        if self.front_stopped.swap(false, Ordering::SeqCst) {
            let _ = kill(self.front, Signal::SIGCONT);
        }
    }

    fn signal_command(&self, signal: Signal, group: bool) {
        if signal == Signal::SIGCONT {
            self.front_stopped.store(false, Ordering::SeqCst);
        }
        // Once the command has ended, its pid may be another's.
        if self.status.get().is_none() {
            let _ = if group { killpg(self.command, signal) } else { kill(self.command, signal) };
        }
    }

    /// Adds a note to the summary, ahead of the lines that the tree's end will bring.
    fn note(&self, text: &str) {
        let (guard, text) = (self.guard.clone(), text.to_owned());
        self.queue.later(move || guard.note(text));
    }

    fn kill_tree(&self, why: &str) {
        self.note(why);
        tracer::kill_descendants(getpid().as_raw());
        self.queue.close();
    }

    fn signal_tree(&self, signals: &[Signal]) {
        for pid in tracer::descendants(getpid().as_raw()) {
            signals.iter().for_each(|signal| _ = kill(Pid::from_raw(pid), *signal));
        }
    }
}

impl Handler for Session {
    fn call(&self, call: HeldCall) {
        self.guard.call(call);
    }

    fn command(&self, event: CommandEvent) {
        let status = match event {
            CommandEvent::Stopped(signal) => {
                self.front_stopped.store(true, Ordering::SeqCst);
                return self.report(Progress::Stopped { signal });
            }
            CommandEvent::Continued => return self.wake_front(),
            CommandEvent::Exited(code) => Status::Exited(code),
            CommandEvent::Killed(signal) => Status::Killed(signal),
        };
        let _ = self.status.set(status);
        self.wake_front();
        self.queue.terminal_gone();
        self.report(Progress::CommandEnded);
    }
}

impl Controls for Session {
    fn stop(self: Arc<Self>) {
        self.note("the run was ended by `agent-trace stop`");
        self.signal_tree(&[Signal::SIGTERM, Signal::SIGCONT]);
        self.queue.close();
        tokio::spawn(async {
            tokio::time::sleep(STOP_TIME).await;
            tracer::kill_descendants(getpid().as_raw());
        });
    }

    fn pause(&self) {
        self.guard.pause();
    }

    fn resume(&self) {
        self.guard.resume();
    }

    fn hook(&self, event: ToolCall) -> Vec<String> {
        self.guard.hook(event)
    }

    fn turn(&self, turn: record::Turn) -> Vec<String> {
        self.editor.lines_for_prompt_hook().unwrap_or_else(|| self.guard.turn(turn))
    }

    fn tell_model(&self, note: &str) {
        self.guard.tell_model(note);
    }

    fn own_run(&self) -> anyhow::Result<(Store, Run)> {
        Ok((self.store.clone(), self.store.run(&self.id)?))
    }
}

impl Service {
    /// Returns after `Session::finish`, when the front has all that it needs.
    pub fn run(self, connections: Connections) -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.serve(connections))
    }

    async fn serve(mut self, mut connections: Connections) -> io::Result<()> {
        let session = self.session;
        let (close, closing) = watch::channel(false);
        if let Some(link) = connections.notifier {
            let (teller, refusals) = (session.clone(), self.lines.refusals.clone());
            tokio::spawn(notifier::feed(adopt(link)?, session.queue.clone(), move |failure| {
                let _ = refusals.send(format!("agent-trace: {failure}"));
                teller.note(&failure);
            }));
        }
        let server = Server { queue: session.queue.clone(), lines: self.lines, controls: session.clone(), closing };
        match connections.control {
            Some(listener) => {
                listener.set_nonblocking(true)?;
                tokio::spawn(server.listen(tokio::net::UnixListener::from_std(listener)?));
            }
            None => drop(server),
        }
        let (orders, reports) = server::split(adopt(connections.front)?);
        let (to_front, progress) = mpsc::unbounded_channel();
        let feeding = tokio::spawn(feed_front(reports, self.feed, progress));
        tokio::spawn(obey_front(session.clone(), orders));
        tokio::spawn(watch_sentinel(session.clone(), adopt(connections.lifeline)?));
        // tokio's own signal streams do not say who sent a signal.
        let (listener, signals) =
            (session.clone(), SignalFd::with_flags(&ENDING.into_iter().collect(), SfdFlags::SFD_CLOEXEC)?);
        std::thread::Builder::new().name("signals".into()).spawn(move || pass_on_signals(&listener, signals))?;

        while let Some(Event::Progress(progress)) = self.events.recv().await {
            let _ = to_front.send(progress);
            if progress == Progress::CommandEnded {
                connections.pty = None;
                let session = session.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(STRAGGLER_TIME).await;
                    session.queue.clone().later(move || session.leave_stragglers());
                });
            }
        }
        drop(to_front);
        close.send_replace(true);
        let _ = tokio::join!(feeding, tokio::time::timeout(CLOSING_TIME, close.closed()));
        Ok(())
    }
}

fn adopt(stream: UnixStream) -> io::Result<tokio::net::UnixStream> {
    stream.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(stream)
}

async fn feed_front(
    mut writer: OwnedWriteHalf,
    mut feed: Feed,
    mut progress: mpsc::UnboundedReceiver<Progress>,
) -> io::Result<()> {
    loop {
        let next = tokio::select! {
            biased;
            next = progress.recv() => next,
            report = feed.next() => {
                server::send(&mut writer, &report).await?;
                continue;
            }
        };
        let Some(next) = next else { return Ok(()) };
        for report in feed.backlog().into_iter().chain([Report::Progress(next)]) {
            server::send(&mut writer, &report).await?;
        }
    }
}

async fn obey_front(session: Arc<Session>, mut orders: Incoming) {
    while let Ok(order) = orders.next().await {
        match order {
            Order::TerminalGone => session.queue.terminal_gone(),
            Order::Editor(news) => {
                let session = session.clone();
                session.queue.clone().later(move || {
                    session.editor.learn(news, &session.guard, &session.queue);
                    // The editor's streams end with the command.
                    if session.status.get().is_some() {
                        session.queue.terminal_gone();
                    }
                    session.report(Progress::Acknowledged);
                });
            }
            Order::Signal { signal, group } => {
                Signal::try_from(signal).into_iter().for_each(|signal| session.signal_command(signal, group));
            }
            order => server::obey(&session.queue, &order),
        }
    }
    session.front_stopped.store(false, Ordering::SeqCst);
    if !session.concluded.load(Ordering::SeqCst) {
        session.kill_tree("agent-trace's front process was killed, so the run was ended");
    }
}

async fn watch_sentinel(session: Arc<Session>, mut lifeline: tokio::net::UnixStream) {
    let _ = lifeline.read_u8().await;
    session.kill_tree("agent-trace's sentinel process was killed, so the run was ended");
}

/// The supervisor must outlive the tree, so a request to end goes to the command, or to what it left behind.
fn pass_on_signals(session: &Session, signals: SignalFd) {
    // The kernel's own `SIGHUP` only says that the pty has closed.
    for signal in signals.filter(|info| info.ssi_code != libc::SI_KERNEL).filter_map(|info| jobs::signal_of(&info)) {
        match session.status.get() {
            None => session.signal_command(signal, false),
            Some(_) => session.signal_tree(&[signal]),
        }
        session.queue.refuse_all();
    }
}
