//! Which start-up files each shell reads.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::agents::search::on_path;

/// A login bash reads only the first of these that is there.
const BASH_LOGIN_FILES: [&str; 3] = [".bash_profile", ".bash_login", ".profile"];
/// Read by every zsh; last by an interactive one; last by a login one.
const ZSH_FILES: [&str; 3] = [".zshenv", ".zshrc", ".zlogin"];
const FISH_FILE: &str = "fish/conf.d/agent-trace.fish";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    Posix,
    Fish,
}

impl Syntax {
    pub const ALL: [Self; 2] = [Self::Posix, Self::Fish];

    /// The name of the file that the shell loads.
    pub fn env_file(self) -> &'static str {
        match self {
            Self::Posix => "env.sh",
            Self::Fish => "env.fish",
        }
    }

    pub fn of_login_shell() -> Self {
        if login_shell("fish").is_some() { Self::Fish } else { Self::Posix }
    }

    pub fn source_command(self) -> &'static str {
        match self {
            Self::Posix => ".",
            Self::Fish => "source",
        }
    }
}

/// The files that need our line, for the shells that are installed. This starts zsh.
pub(super) fn rc_files(home: &Path) -> Vec<(PathBuf, Syntax)> {
    let [profile, login, fallback] = BASH_LOGIN_FILES.map(|name| home.join(name));
    let mut posix = Vec::new();
    if installed("bash").is_some() {
        posix.push(home.join(".bashrc"));
    }
    posix.push([profile, login].into_iter().find(|file| file.exists()).unwrap_or(fallback));
    if let Some(zsh) = installed("zsh") {
        let folder = ask_zdotdir(&zsh).unwrap_or_else(|| zdotdir(home));
        posix.extend(Some(home.join(".zshenv")).filter(|file| file.exists()));
        posix.extend(ZSH_FILES.map(|name| folder.join(name)));
    }
    let fish = installed("fish").map(|_| (config_home(home).join(FISH_FILE), Syntax::Fish));
    posix.into_iter().map(|file| (file, Syntax::Posix)).chain(fish).collect()
}

/// Every usual place for our line or an alias.
pub(super) fn usual_files(home: &Path) -> Vec<PathBuf> {
    let bash = BASH_LOGIN_FILES.iter().chain(&[".bashrc", ".bash_aliases"]).map(|name| home.join(name));
    let zsh = [home.to_owned(), zdotdir(home)].into_iter().flat_map(|folder| ZSH_FILES.map(|name| folder.join(name)));
    let fish = [home.join(".config"), config_home(home)].into_iter();
    let fish = fish.flat_map(|folder| [FISH_FILE, "fish/config.fish"].map(|name| folder.join(name)));
    bash.chain(zsh).chain(fish).collect()
}

fn login_shell(name: &str) -> Option<PathBuf> {
    std::env::var_os("SHELL").map(PathBuf::from).filter(|shell| shell.ends_with(name))
}

fn installed(name: &str) -> Option<PathBuf> {
    login_shell(name).or_else(|| on_path(name.as_ref()).into_iter().next())
}

fn config_home(home: &Path) -> PathBuf {
    policy::xdg_home("XDG_CONFIG_HOME", std::env::var_os("XDG_CONFIG_HOME"), home)
}

fn zdotdir(home: &Path) -> PathBuf {
    policy::xdg_home("ZDOTDIR", std::env::var_os("ZDOTDIR"), home)
}

/// It is usually set in a `.zshenv`, where no other program sees it.
fn ask_zdotdir(zsh: &Path) -> Option<PathBuf> {
    let mut zsh = Command::new(zsh);
    let output = zsh.args(["-c", r#"printf '\0%s\0' "${ZDOTDIR-}""#]).stdin(Stdio::null()).output().ok()?;
    // The user's own files may print too.
    let folder = Path::new(OsStr::from_bytes(output.stdout.rsplit(|&byte| byte == 0).nth(1)?));
    folder.is_absolute().then(|| folder.to_owned())
}
