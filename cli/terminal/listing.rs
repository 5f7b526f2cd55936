//! Runs a question's `on_request` command in the background, and collects what it prints.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use record::text::printable;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const BYTES_SHOWN: usize = 16 * 1024;

pub struct Listing {
    child: Child,
    output: File,
    started: Instant,
}

impl Listing {
    pub fn start(argv: &[OsString], folder: &Path) -> io::Result<Self> {
        let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let output = File::from(memfd_create("listing", MemfdFlags::CLOEXEC)?);
        let child = Command::new(program)
            .args(arguments)
            .current_dir(folder)
            .env("NO_COLOR", "1")
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .process_group(0)
            .spawn()?;
        Ok(Self { child, output, started: Instant::now() })
    }

    /// Its lines, once it has ended or run out of time.
    pub fn result(&mut self) -> Option<Vec<String>> {
        let ending = match self.child.try_wait() {
            Ok(None) if self.started.elapsed() < TIME_LIMIT => return None,
            Ok(None) => Some(format!("(no end after {} s)", TIME_LIMIT.as_secs())),
            Ok(Some(status)) => (!status.success()).then(|| format!("({status})")),
            Err(error) => Some(format!("({error})")),
        };
        let mut bytes = vec![0; BYTES_SHOWN];
        let length = self.output.read_at(&mut bytes, 0).unwrap_or(0);
        let lines = bytes[..length].split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
        let lines = lines.filter(|line| !line.is_empty()).map(|line| printable(OsStr::from_bytes(line)));
        let lines: Vec<_> = ending.into_iter().chain(lines).collect();
        Some(if lines.is_empty() { vec!["(it printed nothing)".into()] } else { lines })
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
