//! The process that starts the user's `[notify] command`, and the supervisor's feed to it.
//!
//! It exists only if there is such a command. It is the front's child, so what it starts is outside the run and may
//! answer. It lasts as long as the supervisor, so it also tells of questions after the front has returned.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use anyhow::Result;
use guard::QuestionQueue;
use rustix::event::{PollFd, PollFlags};

use super::descriptors::Inherited;
use super::link::Link;
use super::server::{send, split};
use crate::notify::Notifier;
use crate::terminal::poll_until;

/// Of the waiting questions, the oldest so many are passed on. This also bounds the commands that run at once.
const MOST_WAITING: usize = 16;

/// The process's life.
pub fn serve(mut notifier: Notifier, link: UnixStream, descriptors: &Inherited) -> Result<()> {
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_name(c"agent-trace:not")?;
    descriptors.release_all(File::options().write(true).open("/dev/null")?)?;
    let mut link = Link::new(link);
    loop {
        let ready = poll_until(vec![PollFd::new(&link, PollFlags::IN)], notifier.deadline(Instant::now()))?;
        if !ready[0].is_empty() && !link.fill()? {
            break;
        }
        loop {
            notifier.step(Instant::now()).iter().for_each(|failure| _ = link.send(failure));
            let Some(waiting) = link.take()? else { break };
            notifier.update(waiting);
        }
    }
    notifier.update(Vec::new());
    while !notifier.is_idle() {
        poll_until(Vec::new(), notifier.deadline(Instant::now()))?;
        notifier.step(Instant::now());
    }
    Ok(())
}

/// The supervisor's side. A notifier that falls behind gets the latest state, and holds nothing up.
pub async fn feed(link: tokio::net::UnixStream, queue: QuestionQueue, tell: impl Fn(String)) {
    let (mut failures, mut writer) = split(link);
    let mut view = queue.follow_view();
    let sending = async {
        while view.changed().await.is_ok() {
            let mut waiting = queue.pending();
            waiting.truncate(MOST_WAITING);
            send(&mut writer, &waiting).await?;
        }
        io::Result::Ok(())
    };
    let telling = async {
        while let Ok(failure) = failures.next().await {
            tell(failure);
        }
    };
    tokio::select! {
        _ = sending => {}
        () = telling => {}
    }
    tell("the process that runs the [notify] command has ended, so later questions are not told".into());
}
