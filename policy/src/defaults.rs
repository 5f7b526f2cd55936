//! What holds for a touch when no rule of the user's does.

use crate::builtin::Builtin;
use crate::known::OnlyIf;
use crate::own_state::{is_own_state, is_self_update};
use crate::paths::{beneath, last_name};
use crate::places::{Holds, Location, Secret, Zone, edited_name, is_template};
use crate::touch::{How, Touch};
use crate::{Actor, Facts, Keep, Kind, Need, Op, Place};

const OWN_PROGRAM: Builtin = Builtin::allow("own-program");
const ALL_AGENT_STATE: Builtin = Builtin::ask("agent-state", "it holds all of an agent's settings and history");
pub(crate) const SECRET: Builtin = Builtin::ask("secret", "it may hold secrets");

const WORLD_WRITABLE: u32 = 0o002;
const OWNER_SEARCHES: u32 = 0o100;
const SETGID: u32 = 0o2000;
const SETUID: u32 = 0o4000;

/// A touch, with what is known of where it lands.
pub(crate) struct PlacedTouch<'a> {
    pub touch: Touch<'a>,
    pub location: Location<'a>,
    /// The place, leaving secrets aside.
    pub base_place: Place,
    secret: Option<Secret>,
    pub actor: &'a dyn Actor,
    pub facts: &'a dyn Facts,
}

impl<'a> PlacedTouch<'a> {
    pub(crate) fn new(
        touch: Touch<'a>,
        location: Location<'a>,
        actor: &'a dyn Actor,
        facts: &'a dyn Facts,
    ) -> Result<Self, Need> {
        let is_stream = matches!(touch.kind, Kind::CharDevice | Kind::Fifo | Kind::Socket);
        let is_terminal = touch.kind == Kind::CharDevice && beneath(touch.path, "/dev/pts".as_ref()).is_some();
        let is_device = is_stream && matches!(touch.op, Op::Read | Op::Write) || is_terminal;
        let base_place = if is_device && location.zone != Zone::Store {
            Place::Device
        } else {
            location.place(touch.kind, facts)?
        };
        let mut placed = Self { touch, location, base_place, secret: None, actor, facts };
        placed.secret = placed.find_secret()?;
        Ok(placed)
    }

    fn find_secret(&self) -> Result<Option<Secret>, Need> {
        let Touch { op, path, kind, is_own, leads_to, .. } = self.touch;
        let Some(secret) = self.location.secret(kind) else { return Ok(None) };
        let only_if = self.only_if();
        let is_secret_in_any_repository =
            secret != Secret::EnvFile && (only_if.is_none() || self.location.is_fixed_secret());
        let is_exempt = match self.base_place {
            Place::Guard => true,
            Place::Device if op == Op::Write => true,
            _ if self.lacks_secret_content() => true,
            // The run's own is free to it, but reports must still not show its content.
            _ if is_own => op == Op::Read || !matches!(self.base_place, Place::Project | Place::Elsewhere),
            // Builds copy env files, and test runners clear their old folders.
            Place::Regenerable if matches!(op, Op::Delete | Op::Write | Op::Chmod | Op::Chown) => true,
            Place::Temp if op == Op::Delete => true,
            _ if leads_to.is_some_and(is_template) => true,
            // A committed symlink says nothing of its target, and keys at home are secret even in a dotfiles repository.
            _ if kind == Kind::Symlink || is_secret_in_any_repository && self.location.zone != Zone::Project => false,
            _ => {
                self.facts.was_committed(leads_to.unwrap_or(path))?
                    || only_if == Some(OnlyIf::Ignored) && self.facts.is_meant_for_git(path)?
            }
        };
        Ok((!is_exempt).then_some(secret))
    }

    fn only_if(&self) -> Option<OnlyIf> {
        self.location.credentials()?.only_if
    }

    /// Whether it is a certificate, say, or an `.npmrc` with no token.
    fn lacks_secret_content(&self) -> bool {
        let Some(only_if) = self.only_if().filter(|only_if| *only_if != OnlyIf::Ignored) else { return false };
        self.touch.op == Op::Create
            || self.facts.content(self.touch.file).is_some_and(|content| !only_if.is_met_by(&content))
    }

    pub(crate) fn place(&self) -> Place {
        if self.secret.is_some() { Place::Secret } else { self.base_place }
    }

    pub(crate) fn is_scratch(&self) -> bool {
        matches!(self.place(), Place::Temp | Place::Cache | Place::Device)
    }

    pub(crate) fn is_by_git(&self) -> Result<bool, Need> {
        self.facts.is_git(self.actor)
    }

    pub(crate) fn keep(&self) -> Keep {
        if matches!(self.touch.op, Op::Read | Op::Create | Op::Rename | Op::Link) || self.touch.leads_to.is_some() {
            return Keep::No;
        }
        match self.place() {
            Place::Device => Keep::No,
            _ if self.touch.kind == Kind::BlockDevice && self.touch.op == Op::Write => Keep::No,
            Place::Temp | Place::Cache | Place::Regenerable | Place::AgentState if self.touch.is_own => Keep::No,
            Place::Cache | Place::Regenerable if self.location.zone != Zone::ToolState => Keep::ByLink,
            _ => Keep::Always,
        }
    }

    /// The refusal that nothing lifts, if there is one. It never waits for a slow fact.
    pub(crate) fn absolute(&self) -> Option<Builtin> {
        let Touch { op, kind, how, .. } = self.touch;
        if self.touch.leads_to.is_some() {
            return None;
        }
        if op == Op::Read {
            let is_kept_copy = self.location.zone == Zone::Store && last_name(self.touch.path).ends_with(b".kept");
            return is_kept_copy.then_some(Builtin::guard("copies kept for undo are never read"));
        }
        let carries_off = match how {
            How::Mode { from, to } => from & !to & OWNER_SEARCHES != 0,
            _ => op == Op::Rename || op == Op::Delete && kind == Kind::Symlink,
        };
        let reason = match self.location.zone {
            Zone::Store => "agent-trace's records are never changed from inside a run",
            Zone::GuardFile => "agent-trace and its policy are never changed from inside a run",
            Zone::ProjectPolicy if self.is_by_git() != Ok(true) => {
                "inside a run, only git changes the project's policy"
            }
            _ if self.location.below.holds_guard && carries_off => "it holds agent-trace, its policy or its records",
            _ if self.location.below.leads_to_guard && self.touch.brings_tree() => {
                "it could bring a policy for agent-trace"
            }
            _ => return None,
        };
        Some(Builtin::guard(reason))
    }

    pub(crate) fn default(&self) -> Result<Builtin, Need> {
        let Touch { op, kind, is_own, .. } = self.touch;
        if let Some(secret) = self.secret.filter(|_| !is_own && !self.deletes_editors_backup()) {
            if !self.is_by_one_of(self.location.credentials().map_or(secret.owners(), |it| it.owners))? {
                return Ok(SECRET);
            }
            // ssh-keygen may read a key, but replacing one is a change to `~/.ssh`. And a token gives npm no more right
            // to change `~/.npmrc` than it would have without.
            if op == Op::Read || self.base_place != Place::StartUp && self.only_if().is_none() {
                return Ok(OWN_PROGRAM);
            }
        }
        if op == Op::Read || self.touch.leads_to.is_some() && self.base_place != Place::StartUp {
            return Ok(Builtin::allow(self.base_place.name()));
        }
        if kind == Kind::BlockDevice && op == Op::Write {
            return Ok(Builtin::ask("block-device", "it is a disk, and undo cannot reach it"));
        }
        if self.base_place == Place::StartUp || self.location.below.leads_to_start_up && self.touch.brings_tree() {
            return Ok(if self.is_ssh_at_its_own_files()? {
                OWN_PROGRAM
            } else {
                Builtin::ask("start-up", "it takes effect outside the run, at a login or in a new shell")
            });
        }
        if let Some(builtin) = self.loosening_mode() {
            return Ok(builtin);
        }
        if is_own {
            return Ok(Builtin::allow(if op == Op::Create { self.base_place.name() } else { "own" }));
        }
        if let Some(builtin) = self.removing_what_it_holds()? {
            return Ok(builtin);
        }
        self.default_for_old_file()
    }

    /// As `rm *~` and `make clean` do. It shows no value, and undo brings the file back.
    fn deletes_editors_backup(&self) -> bool {
        self.touch.op == Op::Delete && edited_name(last_name(self.touch.path)).is_some()
    }

    fn default_for_old_file(&self) -> Result<Builtin, Need> {
        let allowed = Builtin::allow(self.base_place.name());
        if !matches!(self.base_place, Place::Git | Place::Elsewhere) || self.is_git_lock() {
            return Ok(allowed);
        }
        let takes_from_git = self.takes_from_git()?;
        if self.location.is_in_project() && !takes_from_git {
            return Ok(allowed);
        }
        if let Zone::ToolHome(owners) = self.location.zone
            && self.is_by_one_of(owners)?
        {
            return Ok(OWN_PROGRAM);
        }
        if self.base_place == Place::Elsewhere {
            if is_self_update(&self.touch, self.actor, self.facts) {
                return Ok(Builtin::allow("self-update"));
            }
            if is_own_state(&self.location, self.actor, self.facts)? {
                return Ok(Builtin::allow("own-state"));
            }
        }
        if let Some(builtin) = self.allowed_to_git()? {
            return Ok(builtin);
        }
        Ok(if takes_from_git {
            Builtin::ask("git", "it is part of a repository's history")
        } else {
            Builtin::ask("elsewhere", "it is outside the project and was there before the run")
        })
    }

    fn loosening_mode(&self) -> Option<Builtin> {
        let How::Mode { from, to } = self.touch.how else { return None };
        let gained = to & !from;
        if gained & (SETUID | SETGID) != 0 && !self.touch.is_folder() && !self.is_scratch() {
            return Some(Builtin::ask("setuid", "it would run with its owner's rights"));
        }
        // tar and npm make their own files world-writable, so that is only a finding.
        let is_old_work = !self.touch.is_own && matches!(self.base_place, Place::Project | Place::Git);
        (gained & WORLD_WRITABLE != 0 && is_old_work)
            .then_some(Builtin::ask("world-writable", "anyone could change it"))
    }

    fn removing_what_it_holds(&self) -> Result<Option<Builtin>, Need> {
        let Some(holds) = self.location.below.holds.filter(|_| matches!(self.touch.op, Op::Delete | Op::Rename)) else {
            return Ok(None);
        };
        Ok(Some(match holds {
            Holds::Project if self.removes_clean_worktrees()? => return Ok(None),
            _ if self.location.zone == Zone::Project && self.location.rest.is_empty() => {
                // `git worktree remove` and `move`.
                if self.is_by_git()? {
                    return Ok(None);
                }
                Builtin::ask("project-root", "it is the whole project")
            }
            Holds::AgentState => ALL_AGENT_STATE,
            Holds::Protected if self.location.zone == Zone::AgentState && self.location.rest.is_empty() => {
                ALL_AGENT_STATE
            }
            Holds::Project => Builtin::ask("project-root", "it holds a whole working tree"),
            Holds::Protected => Builtin::ask("holds-protected", "it holds keys, start-up files or agent-trace's own"),
        }))
    }

    fn is_ssh_at_its_own_files(&self) -> Result<bool, Need> {
        let Touch { op, kind, path, .. } = self.touch;
        let is_its_own = kind == Kind::Socket
            || last_name(path).starts_with(b"known_hosts")
            || op == Op::Create && kind == Kind::Folder && self.location.rest.is_empty();
        Ok(self.location.zone == Zone::Ssh && is_its_own && self.is_by_one_of(Secret::SshKey.owners())?)
    }

    fn is_by_one_of(&self, programs: &[&str]) -> Result<bool, Need> {
        let is_owner = |program: &&str| *program != "git" && self.facts.is_owner(self.actor, program);
        Ok(programs.iter().any(is_owner) || programs.contains(&"git") && self.is_by_git()?)
    }
}
