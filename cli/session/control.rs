//! The control socket's clients: how other commands reach a live run.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use guard::{Choice, Pending};
use record::replay::MAX_TOOL_INPUT;
use record::{Run, Store, ToolCall, Turn};
use rustix::fs::{Mode, OFlags};

use super::lineage::{self, Lineage};
use super::link::Link;
use super::protocol::{Request, Response};
use super::undo::{UndoReply, UndoRequest};

const SOCKET: &str = "control";
const PATIENCE: Duration = Duration::from_secs(30);
/// A run is live a moment before its socket listens.
const START_UP: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(10);

/// Holds a run's changing calls until dropped, or until this process dies.
pub struct Paused {
    _connection: Link,
}

/// Calls `action` with a short name for the socket in a run's folder: `sun_path` takes only 108 bytes.
pub fn at_socket<T>(folder: &Path, action: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    action(&format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()))
}

pub(super) fn remove_socket(folder: &Path) {
    let _ = std::fs::remove_file(folder.join(SOCKET));
}

/// The questions that wait in `run`, oldest first.
pub fn pending(run: &Run) -> Result<Vec<Pending>> {
    match exchange(run, &Request::Pending) {
        Err(error) if is_absent(&error) => Ok(Vec::new()),
        other => match accept(run, other)?.0 {
            Response::Pending(questions) => Ok(questions),
            _ => bail!("run {} gave no list of questions", run.id()),
        },
    }
}

pub fn answer(run: &Run, id: &str, choice: Choice) -> Result<()> {
    request(run, &Request::Answer { id: id.to_owned(), choice }).map(drop)
}

/// A link that carries `Report`s and takes `Order`s. `None` if the run is not listening yet, or any more.
pub fn watch(run: &Run) -> Result<Option<Link>> {
    match exchange(run, &Request::Watch) {
        Err(error) if is_absent(&error) => Ok(None),
        other => Ok(Some(accept(run, other)?.1)),
    }
}

/// Ends the run's whole tree, and waits until its journal is closed.
pub fn stop(run: &Run) -> Result<()> {
    if let Err(error) = request(run, &Request::Stop)
        && run.is_live()
    {
        return Err(error);
    }
    let start = Instant::now();
    while run.is_live() {
        if start.elapsed() > PATIENCE {
            bail!("run {} is still live {} s after it was told to stop", run.id(), PATIENCE.as_secs());
        }
        std::thread::sleep(RETRY);
    }
    Ok(())
}

pub fn pause(run: &Run) -> Result<Paused> {
    request(run, &Request::Pause).map(|(_, link)| Paused { _connection: link })
}

/// Has the next hook of a live run pass `note` on.
pub fn tell_model(run: &Run, note: String) -> Result<()> {
    request(run, &Request::TellModel(note)).map(drop)
}

/// Has the run that this process is in put an undo to the user, and carry it out.
pub fn undo(undo: UndoRequest) -> Result<UndoReply> {
    let run =
        own_run(None).context("undo does not work from inside a run that it cannot reach: use another terminal")?;
    match request(&run, &Request::Undo(undo.into()))?.0 {
        Response::Undone(reply) => Ok(reply),
        _ => bail!("run {} did not take the undo", run.id()),
    }
}

/// The run that this process says it is in.
fn own_run(store: Option<&Path>) -> Option<Run> {
    let id = std::env::var(super::RUN_VARIABLE).ok()?;
    let root = store.map(Path::to_owned).or_else(|| Some(Store::default_root(&crate::settings::home().ok()?)));
    // Opening a store would make it.
    Store::open(&root.filter(|root| root.is_dir())?).ok()?.run(&id).ok()
}

/// Reports an agent's tool call to the run that this process is in, and returns the lines to tell the model.
/// `None` outside a run.
pub fn hook(store: Option<&Path>, mut event: ToolCall) -> Result<Option<Vec<String>>> {
    for field in [Some(&mut event.tool), event.id.as_mut(), event.input.as_mut()].into_iter().flatten() {
        field.truncate(field.floor_char_boundary(MAX_TOOL_INPUT));
    }
    report(store, &Request::Hook(event))
}

/// The same for a prompt.
pub fn turn(store: Option<&Path>, turn: Turn) -> Result<Option<Vec<String>>> {
    report(store, &Request::Turn(turn))
}

fn report(store: Option<&Path>, event: &Request) -> Result<Option<Vec<String>>> {
    let Some(run) = own_run(store).filter(Run::is_live) else { return Ok(None) };
    match request(&run, event)?.0 {
        Response::Lines(lines) => Ok(Some(lines)),
        _ => bail!("run {} did not take the event", run.id()),
    }
}

/// Whether this process is inside some run's tree. The environment alone proves nothing, as it can be handed to an
/// outside daemon; but a sandbox hides the ancestors, and then the run that it names is asked.
pub fn is_traced() -> bool {
    // Every process of a run has this flag, so most launches need no walk of their ancestors.
    let may_be_traced = rustix::thread::no_new_privs().unwrap_or(true);
    may_be_traced && matches!(lineage::of(rustix::process::getpid().as_raw_pid()), Lineage::Under(_))
        || own_run(None).is_some_and(|run| matches!(exchange(&run, &Request::Inside), Ok((Response::Done, _))))
}

fn request(run: &Run, request: &Request) -> Result<(Response, Link)> {
    let start = Instant::now();
    loop {
        match exchange(run, request) {
            Err(error) if is_absent(&error) && !run.is_live() => bail!("run {} has ended", run.id()),
            Err(error) if error.kind() == ErrorKind::NotFound && start.elapsed() < START_UP => {
                std::thread::sleep(RETRY)
            }
            other => return accept(run, other),
        }
    }
}

fn exchange(run: &Run, request: &Request) -> io::Result<(Response, Link)> {
    let stream = at_socket(run.folder(), |name| UnixStream::connect(name))?;
    // The question has a time limit of its own.
    stream.set_read_timeout((!matches!(request, Request::Undo(_))).then_some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut link = Link::new(stream);
    link.send(request)?;
    Ok((link.receive()?, link))
}

fn accept(run: &Run, exchanged: io::Result<(Response, Link)>) -> Result<(Response, Link)> {
    match exchanged {
        Ok((Response::Failed(why), _)) => bail!("{why}"),
        Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("run {}'s supervisor does not respond", run.id()),
        other => other.with_context(|| format!("cannot reach run {}'s supervisor", run.id())),
    }
}

fn is_absent(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, NotFound, UnexpectedEof};
    matches!(error.kind(), NotFound | ConnectionRefused | UnexpectedEof | BrokenPipe)
}
