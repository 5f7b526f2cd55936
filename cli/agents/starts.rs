//! The files that have been started on the way to this process. They show the loops that no script's text shows, as
//! with a wrapper or a version manager's shim that searches `PATH` again.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::interpreter;

pub const FILES_VARIABLE: &str = "AGENT_TRACE_STARTED";
/// The process in which the last of them was started.
pub const PID_VARIABLE: &str = "AGENT_TRACE_STARTED_PID";
/// Deeper than an agent ever starts itself.
pub const MOST_STARTS: usize = 32;

/// The value of [`FILES_VARIABLE`] for a start of `file`.
pub fn with(file: &Path) -> String {
    format!("{} {}", so_far(), identity(file))
}

/// Which of `files` to start. A shell script that has just led back here is a wrapper, and wants the one behind it.
pub fn choose<'a>(files: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
    let (started, mut distinct) = (so_far(), Vec::<(&Path, String)>::new());
    for (file, id) in files.map(|file| (file, identity(file))) {
        if distinct.iter().all(|(_, earlier)| *earlier != id) {
            distinct.push((file, id));
        }
    }
    let last = distinct.iter().position(|(_, id)| started.rsplit(' ').next() == Some(id));
    let wrapper = last.filter(|&last| has_led_back() && interpreter::is_shell_script(distinct[last].0));
    distinct.rotate_left(wrapper.map_or(0, |wrapper| wrapper + 1));
    let is_new = |id: &str| started.split(' ').filter(|earlier| *earlier == id).count() < MOST_STARTS;
    distinct.into_iter().find(|(_, id)| is_new(id)).map(|(file, _)| file)
}

/// Whether the last file has executed us, or waits for us. Any other start is an agent's own, and means the command as
/// the user would get it.
fn has_led_back() -> bool {
    let Some(pid) = std::env::var(PID_VARIABLE).ok().and_then(|pid| pid.parse::<u32>().ok()) else { return false };
    let is_shell = |exe: std::path::PathBuf| interpreter::is_shell(&exe);
    pid == std::process::id()
        || pid == std::os::unix::process::parent_id()
            && std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(is_shell)
}

fn so_far() -> String {
    std::env::var(FILES_VARIABLE).unwrap_or_default()
}

fn identity(file: &Path) -> String {
    file.metadata().map(|file| format!("{:x}.{:x}", file.dev(), file.ino())).unwrap_or_else(|_| "?".into())
}
