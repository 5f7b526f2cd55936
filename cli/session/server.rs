//! The supervisor's side of the control socket, and of the feeds to the front and to `watch`.
//!
//! There is no secret to present. The kernel says who connected, and that process's ancestry says what it may ask.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use guard::{AnswerError, QuestionQueue, QueueView};
use record::text::printable;
use record::{Run, Store, ToolCall, Turn};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, broadcast, oneshot, watch};
use tokio::task::spawn_blocking;

use super::host::LiveLines;
use super::lineage::{self, Lineage};
use super::protocol::{MAX_REQUEST, Order, Report, Request, Response, encode};
use super::undo::{UndoReply, UndoRequest, Undoing};

/// Traced processes cannot use up the supervisor's descriptors, or keep `stop` out.
const INSIDE_CONNECTIONS: usize = 32;
const REQUEST_TIME: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// What clients can have a run do. All but `stop` are called on another thread, and may block.
pub trait Controls: Send + Sync + 'static {
    fn stop(self: Arc<Self>);
    fn pause(&self);
    fn resume(&self);
    fn hook(&self, event: ToolCall) -> Vec<String>;
    fn turn(&self, turn: Turn) -> Vec<String>;
    fn tell_model(&self, note: &str);
    fn own_run(&self) -> anyhow::Result<(Store, Run)>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Peer {
    Outside,
    ThisRun,
    OtherRun,
    Unseen,
    OtherUser,
}

#[derive(Clone)]
pub struct Server {
    pub queue: QuestionQueue,
    pub lines: LiveLines,
    pub controls: Arc<dyn Controls>,
    /// Turns true when the run is over. The supervisor waits a moment for those who hold a copy.
    pub closing: watch::Receiver<bool>,
}

impl Server {
    pub async fn listen(mut self, listener: UnixListener) {
        let inside = Arc::new(Semaphore::new(INSIDE_CONNECTIONS));
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = self.closing.changed() => return,
            };
            let Ok((stream, _)) = accepted else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let peer = Peer::of(&stream);
            let Ok(permit) = inside.clone().try_acquire_many_owned(u32::from(peer != Peer::Outside)) else { continue };
            let server = self.clone();
            tokio::spawn(async move {
                let _ = server.converse(stream, peer).await;
                drop(permit);
            });
        }
    }

    async fn converse(self, stream: UnixStream, peer: Peer) -> io::Result<()> {
        let (mut incoming, mut writer) = split(stream);
        let request = match tokio::time::timeout(REQUEST_TIME, incoming.next::<Request>()).await? {
            Ok(request) => peer.may(&request).map(|()| request).map_err(String::from),
            Err(error) => Err(format!("the supervisor cannot read the request: {}", printable(error.to_string()))),
        };
        let controls = self.controls.clone();
        let response = match request {
            Err(why) => Response::Failed(why),
            Ok(Request::Inside) => Response::Done,
            Ok(Request::Pending) => {
                Response::Pending(self.queue.pending().into_iter().map(Arc::unwrap_or_clone).collect())
            }
            Ok(Request::Answer { id, choice }) => match self.queue.answer(&id, choice) {
                Ok(()) => Response::Done,
                Err(AnswerError::NotWaiting) => Response::Failed(format!("question {} is not waiting", printable(id))),
                Err(AnswerError::NoRuleToSave) => Response::Failed("no rule can be saved for this question".into()),
                Err(AnswerError::NothingToMask) => Response::Failed("masking is not offered for this question".into()),
            },
            Ok(Request::Stop) => {
                controls.stop();
                Response::Done
            }
            Ok(Request::Hook(event)) => Response::Lines(self.on_queue_thread(move || controls.hook(event)).await?),
            Ok(Request::Turn(turn)) => Response::Lines(self.on_queue_thread(move || controls.turn(turn)).await?),
            Ok(Request::TellModel(note)) => {
                self.on_queue_thread(move || controls.tell_model(&note)).await?;
                Response::Done
            }
            Ok(Request::Undo(request)) => match self.undo(*request, &mut incoming).await {
                Ok(reply) => Response::Undone(reply),
                Err(error) => Response::Failed(printable(format!("{error:#}"))),
            },
            Ok(Request::Pause) => return self.hold_paused(incoming, writer).await,
            Ok(Request::Watch) => return self.serve_watch(incoming, writer).await,
        };
        tokio::time::timeout(REQUEST_TIME, send(&mut writer, &response)).await?
    }

    async fn on_queue_thread<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let (done, result) = oneshot::channel();
        self.queue.later(move || drop(done.send(task())));
        result.await.map_err(io::Error::other)
    }

    /// Asks the user, for as long as the client waits. With a yes, holds the run's calls and does the undo.
    async fn undo(&self, request: UndoRequest, incoming: &mut Incoming) -> anyhow::Result<UndoReply> {
        let [asking, pausing, resuming] = [(); 3].map(|()| self.controls.clone());
        let is_preview = !request.apply;
        let check = move || asking.own_run().and_then(|(store, own_run)| Undoing::new(request, store, &own_run));
        let undoing = spawn_blocking(check).await??;
        if is_preview {
            return spawn_blocking(move || undoing.preview()).await?;
        }
        let (question, undoing) = spawn_blocking(move || (undoing.question(), undoing)).await?;
        let question = question?;
        let (answered, answer) = oneshot::channel();
        let id = self.queue.ask(question, Box::new(move |_, answer| _ = answered.send(answer)));
        let answer = tokio::select! {
            answer = answer => answer?,
            _ = incoming.next::<Order>() => {
                self.queue.withdraw(&id);
                anyhow::bail!("the question was withdrawn");
            }
        };
        anyhow::ensure!(answer.yes, "an undo from inside a run needs the user's yes, and was {answer}");
        let (lock, undoing) = spawn_blocking(move || (undoing.lock(), undoing)).await?;
        let lock = lock?;
        self.on_queue_thread(move || pausing.pause()).await?;
        let reply = spawn_blocking(move || undoing.apply(&lock)).await;
        self.on_queue_thread(move || resuming.resume()).await?;
        reply?
    }

    async fn hold_paused(self, mut incoming: Incoming, mut writer: OwnedWriteHalf) -> io::Result<()> {
        let (pausing, resuming) = (self.controls.clone(), self.controls.clone());
        self.on_queue_thread(move || pausing.pause()).await?;
        if send(&mut writer, &Response::Done).await.is_ok() {
            let _ = incoming.next::<Order>().await;
        }
        self.on_queue_thread(move || resuming.resume()).await
    }

    async fn serve_watch(mut self, mut incoming: Incoming, mut writer: OwnedWriteHalf) -> io::Result<()> {
        let _attached = self.queue.attach_watcher();
        let mut feed = Feed::new(&self.queue, &self.lines, true);
        send(&mut writer, &Response::Done).await?;
        let reports = async {
            loop {
                tokio::select! {
                    biased;
                    report = feed.next() => send(&mut writer, &report).await?,
                    _ = self.closing.changed() => return Ok(()),
                }
            }
        };
        let orders = async {
            loop {
                obey(&self.queue, &incoming.next().await?);
            }
        };
        tokio::select! {
            ended = reports => ended,
            ended = orders => ended,
        }
    }
}

impl Peer {
    fn of(stream: &UnixStream) -> Self {
        let Ok(credentials) = stream.peer_cred() else { return Self::Unseen };
        if credentials.uid() != rustix::process::geteuid().as_raw() {
            return Self::OtherUser;
        }
        match credentials.pid().map_or(Lineage::Unknown, lineage::of) {
            Lineage::Outside => Self::Outside,
            Lineage::Under(pid) if pid == rustix::process::getpid().as_raw_pid() => Self::ThisRun,
            Lineage::Under(_) => Self::OtherRun,
            Lineage::Unknown => Self::Unseen,
        }
    }

    fn may(self, request: &Request) -> Result<(), &'static str> {
        let is_for_insiders =
            matches!(request, Request::Hook(_) | Request::Turn(_) | Request::Undo(_) | Request::Inside);
        match (self, request) {
            (Self::OtherUser, _) => Err("this run belongs to another user"),
            (_, Request::Pending) => Ok(()),
            (Self::ThisRun, _) if is_for_insiders => Ok(()),
            _ if is_for_insiders => Err("this process is not part of that run"),
            (Self::Outside, _) => Ok(()),
            (Self::ThisRun | Self::OtherRun, _) => {
                Err("a process inside a run cannot answer, watch, pause or stop one: ask the user to do it")
            }
            (Self::Unseen, _) => Err("the supervisor cannot see this process: use the container that the run is in"),
        }
    }
}

/// Carries out the orders that any viewer may give.
pub fn obey(queue: &QuestionQueue, order: &Order) {
    match order {
        // If the question has gone meanwhile, the next queue_view says so.
        Order::Answer { id, choice } => drop(queue.answer(id, *choice)),
        Order::RefuseAll => queue.refuse_all(),
        Order::KeyPressed => queue.key_pressed(),
        Order::TerminalGone | Order::Editor(_) | Order::Signal { .. } => {}
    }
}

/// The queue_view and the live lines, as one viewer gets them.
pub struct Feed {
    queue_view: watch::Receiver<QueueView>,
    refusals: broadcast::Receiver<String>,
    changes: Option<broadcast::Receiver<String>>,
    /// Keeps the channels open.
    _senders: (QuestionQueue, LiveLines),
}

impl Feed {
    pub fn new(queue: &QuestionQueue, lines: &LiveLines, with_changes: bool) -> Self {
        let changes = with_changes.then(|| lines.changes.subscribe());
        let _senders = (queue.clone(), lines.clone());
        Self { queue_view: queue.follow_view(), refusals: lines.refusals.subscribe(), changes, _senders }
    }

    /// The refusals that are ready now.
    pub fn backlog(&mut self) -> Vec<Report> {
        (0..self.refusals.len()).filter_map(|_| self.refusals.try_recv().ok()).map(Report::Refusal).collect()
    }

    pub async fn next(&mut self) -> Report {
        let skipped = |error| Report::Skipped(if let RecvError::Lagged(lines) = error { lines } else { 0 });
        tokio::select! {
            biased;
            _ = self.queue_view.changed() => Report::Queue(self.queue_view.borrow_and_update().clone()),
            line = self.refusals.recv() => line.map_or_else(skipped, Report::Refusal),
            Some(line) = async { Some(self.changes.as_mut()?.recv().await) } => line.map_or_else(skipped, Report::Change),
        }
    }
}

pub struct Incoming(BufReader<OwnedReadHalf>);

impl Incoming {
    /// Fails at the end of the stream, and on a line that is too long or makes no sense.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_REQUEST as u64).read_until(b'\n', &mut line).await?;
        match line.last() {
            Some(b'\n') => Ok(serde_json::from_slice(&line)?),
            _ if line.len() == MAX_REQUEST => Err(io::Error::other(format!("it is over {MAX_REQUEST} bytes long"))),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

pub fn split(stream: UnixStream) -> (Incoming, OwnedWriteHalf) {
    let (reader, writer) = stream.into_split();
    (Incoming(BufReader::new(reader)), writer)
}

pub async fn send(writer: &mut OwnedWriteHalf, message: &impl Serialize) -> io::Result<()> {
    writer.write_all(&encode(message)?).await
}

#[cfg(test)]
mod tests {
    use guard::{OnAsk, Question};
    use proptest::prelude::*;

    use super::*;

    struct Untouched;

    impl Controls for Untouched {
        fn stop(self: Arc<Self>) {
            panic!("stopped");
        }
        fn pause(&self) {
            panic!("paused");
        }
        fn resume(&self) {}
        fn hook(&self, _: ToolCall) -> Vec<String> {
            Vec::new()
        }
        fn tell_model(&self, _: &str) {
            panic!("told");
        }
        fn own_run(&self) -> anyhow::Result<(Store, Run)> {
            anyhow::bail!("no run")
        }
        fn turn(&self, _: Turn) -> Vec<String> {
            Vec::new()
        }
    }

    /// The response to `bytes`, with a question waiting that must still wait afterwards.
    fn respond(peer: Peer, bytes: &[u8]) -> Response {
        let queue = QuestionQueue::open("r", OnAsk::Wait, Duration::from_secs(600), false).unwrap();
        queue.ask(Question::default(), Box::new(|_, _| ()));
        let (_open, closing) = watch::channel(false);
        let server =
            Server { queue: queue.clone(), lines: LiveLines::default(), controls: Arc::new(Untouched), closing };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let response = runtime.block_on(async {
            let (ours, theirs) = UnixStream::pair().unwrap();
            tokio::spawn(server.converse(theirs, peer));
            let (mut incoming, mut writer) = split(ours);
            let _ = writer.write_all(bytes).await;
            drop(writer);
            incoming.next().await.unwrap()
        });
        assert_eq!(queue.pending().len(), 1);
        response
    }

    const REQUESTS: [&str; 6] = [
        r#"{"tell_model":"x"}"#,
        r#"{"answer":{"id":"r.1","choice":"once"}}"#,
        r#""stop""#,
        r#""pause""#,
        r#""watch""#,
        r#"{"hook":{"time":"2026-01-01T00:00:00Z","ended":true,"tool":"Bash"}}"#,
    ];

    #[test]
    fn only_an_outsider_of_the_same_user_steers_a_run() {
        for peer in [Peer::ThisRun, Peer::OtherRun, Peer::Unseen, Peer::OtherUser] {
            for request in REQUESTS {
                let taken = !matches!(respond(peer, format!("{request}\n").as_bytes()), Response::Failed(_));
                assert_eq!(taken, peer == Peer::ThisRun && request.contains("hook"), "{peer:?} {request}");
            }
        }
    }

    #[test]
    fn long_and_deep_requests_are_refused() {
        for request in ["x".repeat(4 * MAX_REQUEST), format!(r#"{{"hook":{{"x":{}{}"#, "[".repeat(60_000), "\n")] {
            assert!(matches!(respond(Peer::Outside, request.as_bytes()), Response::Failed(_)));
        }
    }

    proptest! {
        #[test]
        fn a_damaged_request_gets_a_response_and_changes_nothing(
            request in prop::sample::select(&REQUESTS[..]),
            place: prop::sample::Index,
            cut in 0..4usize,
            garbage in prop::collection::vec(any::<u8>(), 0..6),
        ) {
            let mut bytes = format!("{request}\n").into_bytes();
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + cut), garbage);
            prop_assert!(matches!(respond(Peer::ThisRun, &bytes), Response::Failed(_) | Response::Lines(_)));
        }
    }
}
