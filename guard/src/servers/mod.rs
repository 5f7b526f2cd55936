//! Judges connections, and sends those to a database through the relay.
//!
//! This stands beside the pipeline: nothing here changes a file, and a statement must not wait behind a file call. The
//! guard's lock is taken only to write a line.

mod consent;
mod identify;
mod redirect;
mod statements;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use policy::known::{self, Protocol};
use policy::{Action, Decision, Op, Verdict};
use record::text::printable;
use record::{Call, Detail};
use relay::Made;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer::{HeldCall, Process, Request};

use self::consent::Consent;
use self::identify::{Directory, Peer, Route};
use self::redirect::{Ends, Failure};
use self::statements::Connection;
use crate::call::Line;
use crate::command::command_of;
use crate::context::Context;
use crate::disk::fingerprint;
use crate::host::Host;
use crate::questions::QuestionQueue;

/// How long the end of a run waits for the last bytes of its connections to be passed on.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// The journal.
pub trait Recorder: Send + Sync {
    fn record(&self, line: Line, is_allowed: bool);
    fn note(&self, text: String);
}

pub struct Servers {
    context: Arc<Context>,
    consent: Consent,
    directory: Directory,
    /// A fingerprint of each program with each address that is on record for it.
    recorded: Mutex<FxHashSet<u64>>,
    /// By address.
    made: Mutex<FxHashMap<Vec<u8>, Arc<Made>>>,
    /// Each connection's thread holds a clone.
    in_use: Arc<()>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A `connect` that waits, with the policy's word on it.
struct Attempt {
    call: HeldCall,
    process: Arc<Process>,
    peer: Peer,
    decision: Decision,
    journal: Arc<dyn Recorder>,
}

impl Servers {
    pub fn new(context: Arc<Context>, queue: QuestionQueue, host: Arc<dyn Host>) -> Arc<Self> {
        let consent = Consent::new(Arc::clone(&context), queue, host);
        let (directory, recorded, made, in_use) = Default::default();
        Arc::new(Self { context, consent, directory, recorded, made, in_use })
    }

    /// A process of the run is about to listen.
    pub fn listens(&self, call: &HeldCall) {
        if let (Request::Listen { address }, Ok(process)) = (call.request(), call.process()) {
            self.directory.note_listen(*address, &process, &self.context);
        }
    }

    /// Answers a `connect`, now or from a thread of its own.
    pub fn connect(self: &Arc<Self>, call: HeldCall, journal: Arc<dyn Recorder>) {
        let peer = match self.directory.peer_of(&call, &self.context) {
            Ok(peer) => peer,
            Err(errno) => return call.refuse(errno),
        };
        // Our own hook reports to the run's control socket, which checks its callers itself.
        if matches!(&peer.route, Route::File(socket) if self.context.policy.is_in_store(&socket.path)) {
            return call.allow();
        }
        let Ok(process) = call.process() else { return };
        let Some(decision) = self.context.decide_outside(&Action::Connect { address: peer.name.as_bytes() }, &process)
        else {
            return;
        };
        let is_quick = decision.verdict == Verdict::Allow
            && (peer.is_lookup || !self.context.policy.reads_databases() || self.directory.is_no_database(&peer))
            && !self.context.is_deferred(&process);
        let attempt = Attempt { call, process, peer, decision, journal: Arc::clone(&journal) };
        if is_quick {
            return if self.admit(&attempt) { attempt.call.allow() } else { drop(attempt) };
        }
        let (servers, in_use) = (Arc::clone(self), Arc::clone(&self.in_use));
        let serve = move || {
            servers.serve(attempt);
            drop(in_use);
        };
        if let Err(error) = std::thread::Builder::new().name("relay".into()).spawn(serve) {
            journal.note(format!("a connection was refused, as it could not be looked into: {error}"));
        }
    }

    /// Once the last process has ended.
    pub fn drain(&self) {
        let start = Instant::now();
        while Arc::strong_count(&self.in_use) > 1 && start.elapsed() < DRAIN_TIME {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Asks if the policy says so, and records the first connection of its kind.
    fn admit(&self, Attempt { call, process, peer, decision, journal }: &Attempt) -> bool {
        let detail = if peer.is_lookup { Some(Detail::Lookup) } else { is_agent(process).then_some(Detail::ByAgent) };
        let line = Call::new(Op::Connect, peer.name.clone(), decision.rule.clone(), call.syscall(), process.id);
        let mut line = Call { own: peer.is_own, detail, ..line };
        let action = Action::Connect { address: peer.name.as_bytes() };
        let is_allowed = self.consent.allows(&action, decision, process, &mut line, journal, &|| !call.is_waiting());
        let script = policy::launched(&process.argv).and_then(<[_]>::first);
        // Each command must learn of its own refusal.
        let command = (!is_allowed).then(|| command_of(process).id);
        let kind = (peer.is_lookup, peer.is_own);
        let key = fingerprint((&process.exe, &process.script, script, &peer.name, &line.rule, command, kind));
        if lock(&self.recorded).insert(key) {
            journal.record(Line { call: line, process: Some(Arc::clone(process)) }, is_allowed);
        }
        is_allowed
    }

    /// On the connection's own thread, for as long as it is relayed. A call that is dropped is refused.
    fn serve(&self, attempt: Attempt) {
        if !self.admit(&attempt) {
            return;
        }
        let Attempt { call, process, peer, journal, .. } = attempt;
        let is_read = self.context.policy.reads_databases() && !peer.is_lookup;
        let server = if is_read { self.directory.identify(&peer) } else { Default::default() };
        if !is_read || server.has_own_data {
            return call.allow();
        }
        let connection = Connection::new(self, &process, &peer.name, &journal);
        let protocol = match server.protocol {
            Some(Protocol::Postgres) => relay::Protocol::Postgres,
            Some(Protocol::Mysql) => relay::Protocol::MySql,
            Some(Protocol::Redis) => relay::Protocol::Redis,
            None if connection.may_go_unread(&|| !call.is_waiting()) => return call.allow(),
            None => return,
        };
        let ends = match redirect::redirect(&call, &peer) {
            Ok(ends) => ends,
            Err(Failure::Errno(errno)) => return call.refuse(errno.raw_os_error()),
            Err(Failure::Connected) => return call.allow(),
            Err(Failure::Unread(why)) if connection.may_go_unread(&|| !call.is_waiting()) => {
                connection.note_unread(&why);
                return call.allow();
            }
            Err(Failure::Unread(_)) => return,
        };
        call.pretend();
        let made = self.made_at(&peer, server.pid);
        if let Err(error) = ends.await_server().and_then(|Ends { client, server }| {
            relay::relay(protocol, &client, &server, &made, &connection.with_client(&client))
        }) {
            journal.note(format!("a connection to {} was closed: {}", peer.name, printable(error.to_string())));
        }
    }

    /// A server that is known by its process is the same at each of its addresses.
    fn made_at(&self, peer: &Peer, pid: Option<i32>) -> Arc<Made> {
        let key = pid.map_or_else(|| peer.name.as_bytes().to_vec(), |pid| pid.to_string().into_bytes());
        let context = Arc::clone(&self.context);
        Arc::clone(lock(&self.made).entry(key).or_insert_with(|| Made::telling(move || context.made_data()).into()))
    }
}

fn is_agent(process: &Process) -> bool {
    let launched = policy::launched(&process.argv).and_then(<[_]>::first).map(std::path::Path::new);
    let paths = [Some(process.exe.as_path()), process.script.as_deref(), launched];
    paths.into_iter().flatten().any(|path| known::agent_at(path).is_some_and(|it| crate::facts::is_file_of(it, path)))
}
