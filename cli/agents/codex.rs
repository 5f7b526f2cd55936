//! Keeps an interactive Codex session inside the run.
//!
//! By default Codex hands its session to a background server that all of a user's sessions share. One that is already
//! running is outside the run, and would execute every command unguarded. One that the run starts would outlive it,
//! and serve later sessions under this run's policy.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{on_path, state_path};

/// Versions from before the server refuse to start with it.
pub const NO_SERVER: &str = "--no-daemon";
const SERVER_FOLDER: &str = "app-server-control";

pub fn state_folder(home: &Path) -> PathBuf {
    state_path("$CODEX_HOME", home)
}

/// Whether a server's socket is there. One that stops takes it away.
pub fn has_server(home: &Path) -> bool {
    state_folder(home).join(SERVER_FOLDER).join("app-server-control.sock").exists()
}

/// Whether `program` takes [`NO_SERVER`]. Asking it would mean running it unguarded, so its executable is searched.
/// Behind a shim or `npx` there is none to search, and only a server's traces tell.
pub fn takes_no_server(program: &Path, home: &Path) -> bool {
    match native_executable(program) {
        Some(file) => guard::holds(file, NO_SERVER.as_bytes()),
        None => state_folder(home).join(SERVER_FOLDER).exists(),
    }
}

fn native_executable(program: &Path) -> Option<File> {
    let file = on_path(program).first()?.canonicalize().ok()?;
    if !file.ends_with("bin/codex.js") {
        return File::open(&file).ok().filter(|_| file.ends_with("codex") && is_elf(&file));
    }
    // The npm package starts a binary from itself, or from a package for the platform that lies in or beside it.
    let package = file.parent()?.parent()?;
    let platform = if cfg!(target_arch = "aarch64") { "codex-linux-arm64" } else { "codex-linux-x64" };
    [package.join("node_modules/@openai").join(platform), package.with_file_name(platform), package.to_owned()]
        .iter()
        .flat_map(|package| std::fs::read_dir(package.join("vendor")).into_iter().flatten().flatten())
        .flat_map(|target| ["bin/codex", "codex/codex"].map(|name| target.path().join(name)))
        .find_map(|file| File::open(file).ok())
}

fn is_elf(file: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(file).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}
