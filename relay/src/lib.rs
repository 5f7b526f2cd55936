//! Passes a database connection on, and holds back the statements that would destroy data.
//!
//! Every byte that is let through arrives unchanged, and what cannot be parsed is let through. A refused statement is
//! replaced by one that the server fails. So the server itself aborts the transaction and answers in order, and the
//! connection stays usable.
#![forbid(unsafe_code)]

mod judge;
mod made;
mod mysql;
mod pipe;
mod postgres;
mod redis;
mod scope;
mod session;

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;

pub use judge::{Destruction, Judge, Target, Unread};
pub use made::Made;
use pipe::Pipe;
use policy::sql::Dialect;
use session::Session;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Postgres,
    /// MariaDB too.
    MySql,
    Redis,
}

/// A connected, blocking socket.
pub trait Socket: Sync {
    fn reader(&self) -> impl Read + Send;
    fn writer(&self) -> impl Write + Send;
    fn close(&self, how: Shutdown);
}

macro_rules! sockets {
    ($($stream:ty),*) => {$(
        impl Socket for $stream {
            fn reader(&self) -> impl Read + Send {
                self
            }

            fn writer(&self) -> impl Write + Send {
                self
            }

            fn close(&self, how: Shutdown) {
                let _ = self.shutdown(how);
            }
        }
    )*};
}

sockets!(UnixStream, TcpStream);

/// Serves one connection until both ends have closed, on this thread and one more. `made` is shared by all of a run's
/// connections to this server. Fails, having passed nothing on, if that thread cannot start.
pub fn relay(
    protocol: Protocol,
    client: &impl Socket,
    server: &impl Socket,
    made: &Made,
    judge: &dyn Judge,
) -> io::Result<()> {
    let dialect = if protocol == Protocol::MySql { Dialect::MySql } else { Dialect::Postgres };
    let session = &Session::new(dialect, made, judge);
    let handshake = &mysql::Handshake::default();
    let replies = move || {
        forward(server, client, |pipe| {
            let followed = match protocol {
                Protocol::Postgres => postgres::replies(pipe, session),
                Protocol::MySql => mysql::replies(pipe, session, handshake),
                Protocol::Redis => Ok(()),
            };
            session.stop_expecting_replies();
            followed
        });
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().name("relay".into()).spawn_scoped(scope, replies)?;
        forward(client, server, |pipe| match protocol {
            Protocol::Postgres => postgres::requests(pipe, session),
            Protocol::MySql => mysql::requests(pipe, session, handshake),
            Protocol::Redis => redis::requests(pipe, judge),
        });
        Ok(())
    })
}

/// One direction. When `follow` returns, the rest passes unread.
fn forward(from: &impl Socket, to: &impl Socket, follow: impl FnOnce(&mut Pipe<'_>) -> io::Result<()>) {
    let (mut reader, mut writer) = (from.reader(), to.writer());
    let mut pipe = Pipe::new(&mut reader, &mut writer);
    let ended = match follow(&mut pipe) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => pipe.pass_rest(),
    };
    // The other direction may still be carrying the reason, such as the server's last error.
    to.close(Shutdown::Write);
    if ended.is_err() {
        from.close(Shutdown::Read);
    }
}
