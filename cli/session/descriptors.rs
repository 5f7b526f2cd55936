//! The descriptors that agent-trace was started with. They are the command's: a pipe's reader must see its end when
//! the command closes it, and a lock must not outlast its holder.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

pub struct Inherited {
    numbers: Vec<RawFd>,
    /// The device and inode of each that is open for writing.
    pub writable: Vec<(u64, u64)>,
}

impl Inherited {
    /// Call it before this process opens anything for longer than a moment.
    pub fn list() -> io::Result<Self> {
        let names: Vec<_> = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.path()).collect();
        let mut inherited = Self { numbers: Vec::new(), writable: Vec::new() };
        for name in names {
            // The listing's own descriptor has gone by now. A link's mode tells how its descriptor was opened.
            let Ok(link) = name.symlink_metadata() else { continue };
            inherited.numbers.extend(name.file_name().and_then(|number| number.to_str()?.parse::<RawFd>().ok()));
            if link.permissions().mode() & 0o200 != 0 {
                inherited.writable.extend(name.metadata().map(|file| (file.dev(), file.ino())));
            }
        }
        Ok(inherited)
    }

    /// Lets go of all but standard error.
    pub fn release(&self) -> io::Result<()> {
        let null = null()?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        self.numbers.iter().filter(|number| **number > 2).for_each(|number| _ = nix::unistd::close(*number));
        Ok(())
    }

    /// For a process that may outlive the front: also lets go of the working directory, and swaps standard error.
    pub fn release_all(&self, errors: impl AsFd) -> io::Result<()> {
        self.release()?;
        rustix::stdio::dup2_stderr(errors)?;
        std::env::set_current_dir("/")
    }
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}
