//! Starts the command under a back end, having proved that its calls are seen.
//!
//! Each method in turn gets a child of its own. The child installs the filter and makes a marked call. The supervisor
//! must see that call, read its argument and fail it with a marked error; the child then makes it again, to show that
//! the error arrived. Only after that does it exec.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use crate::backend::notify::Listener;
use crate::backend::ptrace::{Event, Tracer};
use crate::backend::{Answer, Backend, Channel, CommandEvent, Method, Sink, Trap, receivers};
use crate::child::{self, Child, Plan};
use crate::command::{Launch, LaunchError, failed_to};
use crate::context::Context;
use crate::dispatch;
use crate::filter::Spec;
use crate::held::HeldCall;
use crate::memory::Memory;
use crate::path::Resolver;
use crate::process::Processes;
use crate::receipt::Arrivals;
use crate::remote::Remote;
use crate::shield::Shield;
use crate::signals::SignalTracer;

pub trait Handler: Send + Sync {
    /// Called on several threads at once. Other callers may wait meanwhile, for some milliseconds.
    fn call(&self, call: HeldCall);
    fn command(&self, event: CommandEvent);
}

/// Forks the command, whose `execve` will be the first held call, and makes this process a subreaper.
///
/// Call this on the main thread, before any other is started. The command gets the signal mask, dispositions, limits
/// and descriptors that the process has now, and `SIGPIPE` as the process inherited it.
pub fn launch(launch: Launch) -> Result<Tracee, LaunchError> {
    nix::sys::prctl::set_child_subreaper(true).map_err(failed_to("become a subreaper"))?;
    start(&launch)
}

/// What a back end gives on this machine.
#[derive(Clone, Debug)]
pub struct Probe {
    /// How calls are stopped, in words.
    pub method: &'static str,
    pub blind_spots: Vec<String>,
    /// Whether a caller hands its core straight to the supervisor.
    pub sync_wake_up: bool,
    /// Whether calls that do not matter stop too.
    pub stops_every_call: bool,
}

/// Tries a back end on a child that runs nothing.
pub fn probe(backend: Backend) -> Result<Probe, LaunchError> {
    let tracee =
        start(&Launch { argv: vec!["true".into()], backend: Some(backend), trap_reads: true, ..Launch::default() })?;
    Ok(Probe {
        method: tracee.method(),
        blind_spots: tracee.blind_spots(),
        sync_wake_up: matches!(&tracee.engine, Engine::Notify(listener, _) if listener.wake_synchronously(true)),
        stops_every_call: tracee.method == Method::PlainStops,
    })
}

fn start(launch: &Launch) -> Result<Tracee, LaunchError> {
    let plan = Plan::new(launch)?;
    let resolver = Resolver::new().map_err(failed_to("use /proc, which must be mounted for this pid namespace"))?;
    let shield = Shield::new(&launch.shielded);
    let mut reasons = Vec::new();
    for method in [Method::Notify, Method::FilteredStops, Method::PlainStops] {
        if launch.backend.is_some_and(|wanted| wanted != method.backend()) {
            continue;
        }
        let spec = Spec { method, trap_reads: launch.trap_reads, shield: &shield };
        let filter = spec.compile().map_err(io::Error::other).map_err(failed_to("compile the seccomp filter"))?;
        let mut child = plan.fork(method, &filter).map_err(failed_to("start a process"))?;
        match Engine::attach(&mut child, &spec) {
            Ok(engine) => {
                let context = Context {
                    channel: engine.channel(),
                    resolver,
                    processes: Processes::new(child.pid()),
                    arrivals: Arc::new(Arrivals::new()),
                    shield,
                    trap_reads: launch.trap_reads,
                    unreported: launch.unreported.clone(),
                    signals: engine.signals(),
                };
                return Ok(Tracee { child, method, engine, context: Arc::new(context) });
            }
            Err(error) => {
                // Of ptrace's two methods, the last resort's reason is the one that matters.
                reasons.retain(|(backend, _)| *backend != method.backend());
                reasons.push((method.backend(), error.to_string()));
            }
        }
    }
    Err(LaunchError::Unavailable(reasons))
}

enum Engine {
    Notify(Arc<Listener>, Arc<SignalTracer>),
    Ptrace(Tracer),
}

impl Engine {
    fn attach(child: &mut Child, spec: &Spec) -> io::Result<Engine> {
        let method = spec.method;
        let mut engine = match method {
            Method::Notify => {
                let listener = Arc::new(Listener::new(child.receive_listener()?));
                let signals = SignalTracer::new(Arc::clone(&listener), child.pid(), spec.trapped_calls());
                Engine::Notify(listener, Arc::new(signals))
            }
            Method::FilteredStops | Method::PlainStops => {
                let tracer = Tracer::seize(child.pid(), method).map_err(explain_seize)?;
                child.let_go()?;
                Engine::Ptrace(tracer)
            }
        };
        let channel = engine.channel();
        let mut proofs = 0;
        while proofs < child::PROOF_CALLS {
            let trap = engine.next_trap(child)?.ok_or_else(|| child.complaint())?;
            if !child::is_proof(&trap) {
                channel.answer(&trap, Answer::Allow);
                continue;
            }
            Memory(trap.thread)
                .array::<1>(trap.args[1])
                .map_err(|error| io::Error::other(format!("cannot read a child's memory: {}", error.desc())))?;
            channel.answer(&trap, Answer::Fail(child::PROOF_ERRNO));
            proofs += 1;
        }
        Ok(engine)
    }

    /// `None` if the child gives up first.
    fn next_trap(&mut self, child: &mut Child) -> io::Result<Option<Trap>> {
        match self {
            Engine::Notify(listener, _) => listener.receive_unless(child.socket().as_fd()),
            Engine::Ptrace(tracer) => loop {
                match tracer.next_event(child.pid())? {
                    Some(Event::Trap(trap)) => return Ok(Some(trap)),
                    Some(Event::Command(_)) => {}
                    None => {
                        child.disown();
                        return Ok(None);
                    }
                }
            },
        }
    }

    fn signals(&self) -> Option<Arc<SignalTracer>> {
        if let Engine::Notify(_, signals) = self { Some(Arc::clone(signals)) } else { None }
    }

    fn channel(&self) -> Arc<dyn Channel> {
        match self {
            Engine::Notify(listener, _) => listener.clone(),
            Engine::Ptrace(tracer) => tracer.mailbox(),
        }
    }
}

fn explain_seize(error: io::Error) -> io::Error {
    let tracer = crate::proc::Fields::read(crate::proc::own_pid(), "status").ok().and_then(|s| s.number("TracerPid"));
    io::Error::other(match tracer {
        None | Some(0) => format!("cannot trace a child: {error}"),
        Some(pid) => format!("process {pid} (a debugger, or another agent-trace) traces this one already"),
    })
}

/// The command, waiting at its first call. Dropping it kills the command.
pub struct Tracee {
    child: Child,
    method: Method,
    engine: Engine,
    context: Arc<Context>,
}

impl Tracee {
    pub fn pid(&self) -> i32 {
        self.child.pid()
    }

    pub fn backend(&self) -> Backend {
        self.method.backend()
    }

    /// How calls are stopped, in words.
    pub fn method(&self) -> &'static str {
        match self.method {
            Method::Notify => "seccomp user notification",
            Method::FilteredStops => "ptrace, stopping only at the calls that matter",
            Method::PlainStops => "ptrace, stopping at every call, because another supervisor's filter is in the way",
        }
    }

    /// What this run cannot see.
    pub fn blind_spots(&self) -> Vec<String> {
        let mut spots = vec![
            "work handed to a process outside the run",
            "writes through a descriptor that was opened outside the run",
        ];
        if !self.context.trap_reads {
            spots.push("read-only opens, which no rule restricts");
        }
        if self.method == Method::PlainStops {
            spots.push("what an outer supervisor does on a caller's behalf");
        }
        spots.into_iter().map(String::from).collect()
    }

    /// Delivers calls until the last descendant has ended. Call it on the thread that launched.
    pub fn run(self, handler: Arc<dyn Handler>) -> io::Result<()> {
        let remote = (self.backend() == Backend::Ptrace).then(Mutex::default);
        let sink = Arc::new(Judged { context: Arc::clone(&self.context), handler, remote });
        let Tracee { mut child, engine, .. } = self;
        child.disown();
        drop(child);
        match engine {
            Engine::Notify(listener, signals) => receivers::run(listener, signals, sink),
            Engine::Ptrace(tracer) => tracer.run(&*sink),
        }
    }
}

struct Judged {
    context: Arc<Context>,
    handler: Arc<dyn Handler>,
    /// On the ptrace back end.
    remote: Option<Mutex<Remote>>,
}

impl Sink for Judged {
    fn trap(&self, trap: Trap) {
        let Some(call) = dispatch::admit(&self.context, trap) else { return };
        if !self.remote.as_ref().is_some_and(|remote| crate::lock(remote).may_hang(&call)) {
            return self.handler.call(call);
        }
        let handler = Arc::clone(&self.handler);
        // If it cannot start, the call is dropped, and so refused.
        let _ = std::thread::Builder::new().name("receiver".into()).spawn(move || handler.call(call));
    }

    fn command(&self, event: CommandEvent) {
        self.handler.command(event);
    }
}
