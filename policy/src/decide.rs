//! The policy, and the order in which its parts speak: Guard, flags, `--only`, the files by rank, the defaults.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::builtin::Builtin;
use crate::defaults::{PlacedTouch, SECRET};
use crate::facts::{Anyone, Strict};
use crate::known::{Protocol, Server};
use crate::paths::is_within;
use crate::places::{Location, Places, Zone};
use crate::projects::{ProjectFolders, Projects};
use crate::servers::{self, DatabasePorts};
use crate::touch::{self, How, Touch};
use crate::{
    Action, Actor, Config, Decision, Facts, Host, Keep, Layout, Need, Op, PathPatterns, Place, Profile, Rule, Secrets,
    Side, SignalTarget, Subject, Thresholds, Verdict, commands, readers,
};

const OUT_OF_SCOPE: Builtin = Builtin::ask("only", "it is outside the task's scope, which `--only` gives");

#[derive(Debug)]
pub struct Policy {
    places: Places,
    /// Replaces `places`, once the projects from launch have been dropped.
    without_projects: OnceLock<Places>,
    /// The flags' rules, then each file's, from the highest rank down.
    tiers: Vec<Vec<Rule>>,
    only: PathPatterns,
    profile: Profile,
    thresholds: Thresholds,
    projects: Projects,
    pub(crate) home: PathBuf,
    restricts_reads: bool,
    reads_databases: bool,
    /// From the highest rank down.
    database_ports: Vec<DatabasePorts>,
    /// An answer can turn it on in the middle of a run.
    masks_secrets: AtomicBool,
}

/// What decided.
#[derive(Clone, Copy)]
pub(crate) enum MatchedRule<'p> {
    Builtin(Builtin),
    Rule(&'p Rule),
}

impl MatchedRule<'_> {
    pub(crate) fn verdict(self) -> Verdict {
        match self {
            Self::Builtin(builtin) => builtin.verdict,
            Self::Rule(rule) => rule.verdict,
        }
    }

    /// Only Guard denies without a rule.
    fn is_absolute(self) -> bool {
        matches!(self, Self::Builtin(Builtin { verdict: Verdict::Deny, .. }))
    }

    fn strictness(self) -> (Verdict, bool, bool, bool) {
        // A file that is masked under one of its names is masked, whatever allows another.
        let masks = matches!(self, Self::Builtin(builtin) if builtin.name == readers::MASKED);
        (self.verdict(), self.is_absolute(), masks, matches!(self, Self::Rule(_)))
    }

    fn into_decision(self, blocked: (Op, Side), place: Place, to_place: Option<Place>, keep: Keep) -> Decision {
        let (rule, reason) = match self {
            Self::Builtin(builtin) => (Cow::Borrowed(builtin.name), builtin.reason.map(str::to_owned)),
            Self::Rule(rule) => {
                let reason = rule.reason.clone().unwrap_or_else(|| format!("a rule says `{}`", rule.verdict));
                (Cow::Owned(rule.label.clone()), Some(reason))
            }
        };
        let (verdict, absolute, _, explicit) = self.strictness();
        let blocked = (verdict != Verdict::Allow).then_some(blocked);
        Decision { verdict, rule, reason, blocked, explicit, absolute, place, to_place, keep }
    }
}

impl Policy {
    /// `files` go from the highest rank down.
    pub fn new(layout: &Layout, flags: Config, mut only: PathPatterns, files: Vec<Config>, host: &dyn Host) -> Self {
        let sources: Vec<Config> = std::iter::once(flags).chain(files).collect();
        let profile = sources.iter().find_map(|source| source.profile).unwrap_or_default();
        let thresholds = Thresholds::from_sources(&sources, profile);
        let secrets = sources.iter().find_map(|source| source.secrets);
        let reads_databases = !sources.iter().any(|source| source.skips_databases);
        let database_ports = sources.iter().filter_map(|source| source.database_ports.clone()).collect();
        let mut tiers: Vec<Vec<Rule>> = sources.into_iter().map(|source| source.rules).collect();
        let resolve = |path: &Path| host.resolve(path).path;
        only.follow_links(&resolve);
        tiers.iter_mut().flatten().for_each(|rule| rule.paths.follow_links(&resolve));
        let restricts_reads = tiers.iter().flatten().any(restricts_reading);
        Self {
            places: Places::new(layout, host),
            without_projects: OnceLock::new(),
            tiers,
            only,
            profile,
            thresholds,
            projects: Projects::new(&layout.project_roots),
            home: resolve(&layout.home),
            restricts_reads,
            reads_databases,
            database_ports,
            masks_secrets: (secrets == Some(Secrets::Mask)).into(),
        }
    }

    /// A refusal that does not ask (`Verdict::Deny`) is given at once, whatever facts are missing.
    pub fn decide(&self, action: &Action, actor: &dyn Actor, facts: &dyn Facts) -> Result<Decision, Need> {
        match *action {
            Action::Exec { program, argv, .. } => Ok(self.decide_exec(program, argv, actor, facts)),
            Action::Connect { address } => {
                let port = address.strip_prefix(b"127.0.0.1").or_else(|| address.strip_prefix(b"[::1]"));
                let alias = port.map(|port| [b"localhost", port].concat());
                let names = [address, alias.as_deref().unwrap_or(address)];
                Ok(self.decide_by_name(Op::Connect, &names, Builtin::allow("connect"), actor, facts))
            }
            Action::Query { harm, object, database } => {
                let default = servers::default_for(harm, object, database, self.profile);
                Ok(self.decide_by_name(Op::Query, &[database.unwrap_or("*").as_bytes()], default, actor, facts))
            }
            Action::Listen { all_interfaces } => Ok(self.decide_listen(all_interfaces, actor, facts)),
            Action::Signal(targets) => Ok(self.decide_signal(targets, actor, facts)),
            _ => self.decide_on_files(action, actor, facts).or_else(|need| {
                let strict = self.decide_on_files(action, actor, &Strict { known: Some(facts) });
                strict.ok().filter(|decision| decision.verdict == Verdict::Deny).ok_or(need)
            }),
        }
    }

    /// For a moved subject, the more protected of its two places.
    pub fn place(&self, subject: &Subject, facts: &dyn Facts) -> Result<Place, Need> {
        let mut place = None;
        // Changing the owner is the one op that no place makes an exception for.
        touch::for_each(&Action::Chown(*subject), |touch| {
            keep_most_protected(&mut place, &self.locate(touch, &Anyone, facts)?);
            Ok(())
        })?;
        Ok(place.unwrap_or(Place::Elsewhere))
    }

    /// The outermost cache or folder with a regenerable name that `path` lies in, or else `path` itself.
    pub fn disposable_root<'a>(&self, path: &'a Path) -> &'a Path {
        self.find(path).disposable_root()
    }

    pub fn is_in_store(&self, path: &Path) -> bool {
        self.find(path).zone == Zone::Store
    }

    /// False only if the user has allowed reading `/`, and nothing restricts it.
    pub fn traps_reads(&self) -> bool {
        let frees = |rule: &Rule| {
            rule.ops.contains(&Op::Read) && !rule.confined && rule.is_for_everyone() && rule.paths.matches_everything()
        };
        self.restricts_reads || !self.tiers.iter().flatten().any(frees)
    }

    /// False if no file with this last name is restricted, leaving aside [`Self::secret_files`] and
    /// [`Self::key_folders`].
    pub fn read_needs_look(&self, name: &[u8]) -> bool {
        // Any pattern may name a folder, so with a rule on reads the last name tells nothing.
        self.restricts_reads
            || name.ends_with(b".kept")
            || self.may_be_secret(name)
            // The disk may ignore case.
            || (name.iter().any(u8::is_ascii_uppercase) && self.read_needs_look(&name.to_ascii_lowercase()))
    }

    /// Whether some secret has this last name.
    pub fn may_be_secret(&self, name: &[u8]) -> bool {
        self.places.may_be_secret(name)
    }

    /// The keys and credentials that were found at launch.
    pub fn secret_files(&self) -> &[PathBuf] {
        &self.places.secret_files
    }

    /// The folders in which a key can have any name, whether or not they exist.
    pub fn key_folders(&self) -> &[PathBuf] {
        &self.places.key_folders
    }

    pub fn masks_secrets(&self) -> bool {
        self.masks_secrets.load(Ordering::Relaxed)
    }

    pub fn start_masking(&self) {
        self.masks_secrets.store(true, Ordering::Relaxed);
    }

    /// Whether `decision` is the default question about one of the project's env files, and masking is still off.
    pub fn could_mask(&self, path: &Path, decision: &Decision) -> bool {
        !self.masks_secrets() && decision.rule == SECRET.name && readers::is_project_env_file(&self.find(path))
    }

    /// Whether connections to databases go through the relay.
    pub fn reads_databases(&self) -> bool {
        self.reads_databases
    }

    /// The kind of database that is expected at a TCP port. A policy cannot take a usual port away.
    pub fn protocol_at(&self, port: u16) -> Option<Protocol> {
        let added = || self.database_ports.iter().find_map(|ports| ports.protocol_at(port));
        Server::at_port(port).and_then(|server| server.protocol).or_else(added)
    }

    pub fn thresholds(&self) -> &Thresholds {
        &self.thresholds
    }

    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// Each project's top level, then its other worktrees.
    pub fn project_roots(&self) -> Arc<[PathBuf]> {
        self.projects.roots()
    }

    /// Makes a repository a project from now on.
    pub fn add_project(&self, project: &ProjectFolders) {
        self.projects.add(project);
    }

    /// Makes the projects of `layout`, which the policy was built from, folders like any other. Their rules stay.
    pub fn drop_launch_projects(&self, layout: &Layout, host: &dyn Host) {
        let bare = Layout { project_roots: Vec::new(), git_folders: Vec::new(), ..layout.clone() };
        self.without_projects.get_or_init(|| Places::new(&bare, host));
        self.projects.remove_roots(&layout.project_roots);
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.tiers.iter().flatten()
    }

    pub(crate) fn is_flag(&self, label: &str) -> bool {
        self.tiers.iter().take(1).flatten().any(|rule| rule.label == label)
    }

    pub(crate) fn locate<'a>(
        &self,
        touch: Touch<'a>,
        actor: &'a dyn Actor,
        facts: &'a dyn Facts,
    ) -> Result<PlacedTouch<'a>, Need> {
        PlacedTouch::new(touch, self.find(touch.path), actor, facts)
    }

    fn find<'a>(&self, path: &'a Path) -> Location<'a> {
        self.projects.relocate(self.without_projects.get().unwrap_or(&self.places).find(path))
    }

    fn decide_on_files(&self, action: &Action, actor: &dyn Actor, facts: &dyn Facts) -> Result<Decision, Need> {
        let mut strictest: Option<(MatchedRule, (Op, Side))> = None;
        let (mut place, mut to_place, mut keep) = (None, None, Keep::No);
        touch::for_each(action, |touch| {
            let placed = self.locate(touch, actor, facts)?;
            let matched = self.judge(&placed)?;
            if strictest.is_none_or(|(so_far, _)| matched.strictness() > so_far.strictness()) {
                strictest = Some((matched, (touch.op, touch.side)));
            }
            keep_most_protected(if touch.side == Side::To { &mut to_place } else { &mut place }, &placed);
            keep = keep.max(placed.keep());
            Ok(())
        })?;
        let (matched, blocked) = strictest.unwrap_or((MatchedRule::Builtin(OUT_OF_SCOPE), (Op::Write, Side::Subject)));
        Ok(matched.into_decision(blocked, place.unwrap_or(Place::Elsewhere), to_place, keep))
    }

    pub(crate) fn judge(&self, placed: &PlacedTouch) -> Result<MatchedRule<'_>, Need> {
        if let Some(refusal) = placed.absolute() {
            return Ok(MatchedRule::Builtin(refusal));
        }
        let matched = match self.find_rule(placed.actor, placed.facts, |rule| covers(rule, placed)) {
            Some((0, flag)) => return Ok(MatchedRule::Rule(flag)),
            Some((_, rule)) => MatchedRule::Rule(rule),
            None => MatchedRule::Builtin(match placed.default()? {
                SECRET if self.masks_secrets() => {
                    readers::allowance(placed, &|path| self.find(path))?.unwrap_or(SECRET)
                }
                default => default,
            }),
        };
        let out_of_scope = matched.verdict() == Verdict::Allow && self.is_out_of_scope(placed)?;
        Ok(if out_of_scope { MatchedRule::Builtin(OUT_OF_SCOPE) } else { matched })
    }

    /// The strictest match in the highest tier that has one, and that tier's index.
    fn find_rule(
        &self,
        actor: &dyn Actor,
        facts: &dyn Facts,
        covers: impl Fn(&Rule) -> bool,
    ) -> Option<(usize, &Rule)> {
        self.tiers.iter().enumerate().find_map(|(index, tier)| {
            let matching = tier.iter().rev().filter(|rule| covers(rule) && rule.is_for(actor, facts));
            matching.max_by_key(|rule| rule.verdict).map(|rule| (index, rule))
        })
    }

    fn is_out_of_scope(&self, placed: &PlacedTouch) -> Result<bool, Need> {
        let touch = placed.touch;
        if self.only.is_empty() || touch.is_own || touch.op == Op::Read || touch.leads_to.is_some() {
            return Ok(false);
        }
        Ok(!placed.is_git_lock()
            && placed.location.is_in_project()
            && !placed.location.is_added
            && matches!(placed.place(), Place::Project | Place::Git | Place::Secret)
            && !self.only.matches(touch.path, touch.is_folder())
            && !placed.is_by_git()?)
    }

    fn decide_exec(&self, program: &Path, argv: &[OsString], actor: &dyn Actor, facts: &dyn Facts) -> Decision {
        let allowed = MatchedRule::Builtin(Builtin::allow("exec"));
        let matched = match self.find_rule(actor, facts, |rule| rule.covers_command(Op::Exec, argv)) {
            // A script and its interpreter are one command, and one question.
            Some((_, rule)) if rule.verdict == Verdict::Ask && commands::continues(argv, actor) => allowed,
            Some((_, rule)) => MatchedRule::Rule(rule),
            None => commands::judge(program, argv, actor, self.profile).map_or(allowed, MatchedRule::Builtin),
        };
        matched.into_decision((Op::Exec, Side::Subject), Place::Elsewhere, None, Keep::No)
    }

    fn decide_signal(&self, targets: &[SignalTarget], actor: &dyn Actor, facts: &dyn Facts) -> Decision {
        const OUTSIDE: Builtin = Builtin::ask("signal", "it would end or stop a process outside the run");
        let judge = |target: &SignalTarget| {
            let builtin = if target.is_left_running { Builtin::allow("left-running") } else { OUTSIDE };
            let rule = self.find_rule(actor, facts, |rule| rule.covers_command(Op::Signal, &target.argv));
            rule.map_or(MatchedRule::Builtin(builtin), |(_, rule)| MatchedRule::Rule(rule))
        };
        let strictest = targets.iter().map(judge).max_by_key(|matched| matched.strictness());
        let matched = strictest.unwrap_or(MatchedRule::Builtin(OUTSIDE));
        matched.into_decision((Op::Signal, Side::Subject), Place::Elsewhere, None, Keep::No)
    }

    fn decide_by_name(
        &self,
        op: Op,
        names: &[&[u8]],
        default: Builtin,
        actor: &dyn Actor,
        facts: &dyn Facts,
    ) -> Decision {
        let rule = self.find_rule(actor, facts, |rule| names.iter().any(|name| rule.covers_name(op, name)));
        let matched = rule.map_or(MatchedRule::Builtin(default), |(_, rule)| MatchedRule::Rule(rule));
        matched.into_decision((op, Side::Subject), Place::Elsewhere, None, Keep::No)
    }

    fn decide_listen(&self, all_interfaces: bool, actor: &dyn Actor, facts: &dyn Facts) -> Decision {
        let builtin = match (all_interfaces, self.profile) {
            (true, Profile::Careful) => Builtin::ask("listen-all", "other machines could connect to it"),
            (true, Profile::Default) => Builtin::allow("listen-all"),
            (false, _) => Builtin::allow("listen"),
        };
        let rule = self.find_rule(actor, facts, |rule| rule.covers_listen(all_interfaces));
        let matched = rule.map_or(MatchedRule::Builtin(builtin), |(_, rule)| MatchedRule::Rule(rule));
        matched.into_decision((Op::Listen, Side::Subject), Place::Elsewhere, None, Keep::No)
    }
}

fn restricts_reading(rule: &Rule) -> bool {
    rule.verdict != Verdict::Allow && rule.ops.contains(&Op::Read)
}

fn covers(rule: &Rule, placed: &PlacedTouch) -> bool {
    let touch = placed.touch;
    let is_in_another = || placed.location.is_added || rule.other_projects.iter().any(|it| is_within(touch.path, it));
    if rule.confined && (!placed.location.is_in_project() || is_in_another()) {
        return false;
    }
    let matches = |path| rule.paths.matches(path, touch.is_folder());
    let is_free_link = touch.op == Op::Link && (placed.is_scratch() || placed.is_by_git() == Ok(true));
    let names_op =
        rule.ops.contains(&touch.op) || touch.amounts_to().is_some_and(|op| rule.ops.contains(&op)) && !is_free_link;
    if names_op && matches(touch.path) {
        return true;
    }
    // A new name must be no way out from under a restriction.
    let How::Becomes(new_name) = touch.how else { return false };
    rule.verdict != Verdict::Allow
        && (restricts_reading(rule) && matches(touch.path) && !matches(new_name)
            || (names_op || restricts_reading(rule)) && touch.is_folder() && rule.paths.is_rooted_in(touch.path))
}

/// Keeps the more protected of `place` and the touch's. A symlink on the way counts only if it marks a secret.
fn keep_most_protected(place: &mut Option<Place>, placed: &PlacedTouch) {
    let protection = |place| match place {
        Place::Guard => 8,
        Place::Secret => 7,
        Place::StartUp => 6,
        Place::Git => 5,
        Place::Project | Place::Elsewhere => 4,
        Place::AgentState => 3,
        Place::Regenerable => 2,
        Place::Temp => 1,
        Place::Cache | Place::Device => 0,
    };
    let counts = placed.touch.leads_to.is_none() || placed.place() == Place::Secret;
    if counts && place.is_none_or(|so_far| protection(placed.place()) > protection(so_far)) {
        *place = Some(placed.place());
    }
}
