//! The policy, and the order in which its parts speak: Guard, flags, `--only`, the files by rank, the defaults.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::defaults::{Builtin, Case};
use crate::facts::{Anyone, Strict};
use crate::places::Places;
use crate::touch::{self, How, Touch};
use crate::{
    Action, Actor, Config, Decision, Facts, Host, Keep, Layout, Need, Op, PathPatterns, Place, Profile, Rule, Side,
    Subject, Thresholds, Verdict, commands,
};

const OUT_OF_SCOPE: Builtin = Builtin::ask("only", "it is outside the task's scope, which `--only` gives");

#[derive(Debug)]
pub struct Policy {
    places: Places,
    /// The flags' rules, then each file's, from the highest rank down.
    tiers: Vec<Vec<Rule>>,
    only: PathPatterns,
    profile: Profile,
    thresholds: Thresholds,
    project_roots: Vec<PathBuf>,
    pub(crate) home: PathBuf,
    restricts_reads: bool,
}

/// What decided.
#[derive(Clone, Copy)]
pub(crate) enum Ruling<'p> {
    Builtin(Builtin),
    Rule(&'p Rule),
}

impl Ruling<'_> {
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

    fn weight(self) -> (Verdict, bool, bool) {
        (self.verdict(), self.is_absolute(), matches!(self, Self::Rule(_)))
    }

    fn into_decision(self, blocked: (Op, Side), place: Place, to_place: Option<Place>, keep: Keep) -> Decision {
        let (rule, reason) = match self {
            Self::Builtin(builtin) => (Cow::Borrowed(builtin.name), builtin.reason.map(str::to_owned)),
            Self::Rule(rule) => {
                let reason = rule.reason.clone().unwrap_or_else(|| format!("a rule says `{}`", rule.verdict));
                (Cow::Owned(rule.label.clone()), Some(reason))
            }
        };
        let (verdict, absolute, explicit) = self.weight();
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
        let mut tiers: Vec<Vec<Rule>> = sources.into_iter().map(|source| source.rules).collect();
        let resolve = |path: &Path| host.resolve(path).path;
        only.follow_links(&resolve);
        tiers.iter_mut().flatten().for_each(|rule| rule.paths.follow_links(&resolve));
        let restricts_reads = tiers.iter().flatten().any(restricts_reading);
        Self {
            places: Places::new(layout, host),
            tiers,
            only,
            profile,
            thresholds,
            project_roots: layout.project_roots.clone(),
            home: resolve(&layout.home),
            restricts_reads,
        }
    }

    /// A refusal that does not ask (`Verdict::Deny`) is given at once, whatever facts are missing.
    pub fn decide(&self, action: &Action, actor: &dyn Actor, facts: &dyn Facts) -> Result<Decision, Need> {
        match *action {
            Action::Exec { program, argv, .. } => Ok(self.decide_exec(program, argv, actor, facts)),
            Action::Listen { all_interfaces } => Ok(self.decide_listen(all_interfaces, actor, facts)),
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
            raise(&mut place, &self.case(touch, &Anyone, facts)?);
            Ok(())
        })?;
        Ok(place.unwrap_or(Place::Elsewhere))
    }

    /// False only if the user has allowed reading `/`, and nothing restricts it.
    pub fn traps_reads(&self) -> bool {
        let frees = |rule: &Rule| {
            rule.ops.contains(&Op::Read) && !rule.confined && rule.is_for_everyone() && rule.paths.matches_everything()
        };
        self.restricts_reads || !self.tiers.iter().flatten().any(frees)
    }

    /// False if no file with this last name is restricted, leaving aside [`Self::secret_files`].
    pub fn read_needs_look(&self, name: &[u8]) -> bool {
        // Any pattern may name a folder, so with a rule on reads the last name tells nothing.
        self.restricts_reads || name.ends_with(b".kept") || self.places.may_be_secret(name)
    }

    /// The keys and credentials that were found at launch. Some may be folders.
    pub fn secret_files(&self) -> &[PathBuf] {
        &self.places.secret_files
    }

    pub fn thresholds(&self) -> &Thresholds {
        &self.thresholds
    }

    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// The project's top level, then its other worktrees.
    pub fn project_roots(&self) -> &[PathBuf] {
        &self.project_roots
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.tiers.iter().flatten()
    }

    pub(crate) fn is_flag(&self, label: &str) -> bool {
        self.tiers.iter().take(1).flatten().any(|rule| rule.label == label)
    }

    pub(crate) fn case<'a>(
        &self,
        touch: Touch<'a>,
        actor: &'a dyn Actor,
        facts: &'a dyn Facts,
    ) -> Result<Case<'a>, Need> {
        Case::new(touch, self.places.find(touch.path), actor, facts)
    }

    fn decide_on_files(&self, action: &Action, actor: &dyn Actor, facts: &dyn Facts) -> Result<Decision, Need> {
        let mut strictest: Option<(Ruling, (Op, Side))> = None;
        let (mut place, mut to_place, mut keep) = (None, None, Keep::No);
        touch::for_each(action, |touch| {
            let case = self.case(touch, actor, facts)?;
            let ruling = self.judge(&case)?;
            if strictest.is_none_or(|(so_far, _)| ruling.weight() > so_far.weight()) {
                strictest = Some((ruling, (touch.op, touch.side)));
            }
            raise(if touch.side == Side::To { &mut to_place } else { &mut place }, &case);
            keep = keep.max(case.keep());
            Ok(())
        })?;
        let (ruling, blocked) = strictest.unwrap_or((Ruling::Builtin(OUT_OF_SCOPE), (Op::Write, Side::Subject)));
        Ok(ruling.into_decision(blocked, place.unwrap_or(Place::Elsewhere), to_place, keep))
    }

    pub(crate) fn judge(&self, case: &Case) -> Result<Ruling<'_>, Need> {
        if let Some(refusal) = case.absolute() {
            return Ok(Ruling::Builtin(refusal));
        }
        let ruling = match self.find_rule(case.actor, case.facts, |rule| covers(rule, case)) {
            Some((0, flag)) => return Ok(Ruling::Rule(flag)),
            Some((_, rule)) => Ruling::Rule(rule),
            None => Ruling::Builtin(case.default()?),
        };
        let out_of_scope = ruling.verdict() == Verdict::Allow && self.is_out_of_scope(case)?;
        Ok(if out_of_scope { Ruling::Builtin(OUT_OF_SCOPE) } else { ruling })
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

    fn is_out_of_scope(&self, case: &Case) -> Result<bool, Need> {
        let touch = case.touch;
        if self.only.is_empty() || touch.is_own || touch.op == Op::Read || touch.leads_to.is_some() {
            return Ok(false);
        }
        Ok(!case.is_git_lock()
            && case.site.is_in_project()
            && matches!(case.place(), Place::Project | Place::Git | Place::Secret)
            && !self.only.matches(touch.path, touch.is_folder())
            && !case.is_by_git()?)
    }

    fn decide_exec(&self, program: &Path, argv: &[OsString], actor: &dyn Actor, facts: &dyn Facts) -> Decision {
        let allowed = Ruling::Builtin(Builtin::allow("exec"));
        let ruling = match self.find_rule(actor, facts, |rule| rule.covers_command(argv)) {
            // A script and its interpreter are one command, and one question.
            Some((_, rule)) if rule.verdict == Verdict::Ask && commands::continues(argv, actor) => allowed,
            Some((_, rule)) => Ruling::Rule(rule),
            None => commands::judge(program, argv, actor, self.profile).map_or(allowed, Ruling::Builtin),
        };
        ruling.into_decision((Op::Exec, Side::Subject), Place::Elsewhere, None, Keep::No)
    }

    fn decide_listen(&self, all_interfaces: bool, actor: &dyn Actor, facts: &dyn Facts) -> Decision {
        let builtin = match (all_interfaces, self.profile) {
            (true, Profile::Careful) => Builtin::ask("listen-all", "other machines could connect to it"),
            (true, Profile::Default) => Builtin::allow("listen-all"),
            (false, _) => Builtin::allow("listen"),
        };
        let rule = self.find_rule(actor, facts, |rule| rule.covers_listen(all_interfaces));
        let ruling = rule.map_or(Ruling::Builtin(builtin), |(_, rule)| Ruling::Rule(rule));
        ruling.into_decision((Op::Listen, Side::Subject), Place::Elsewhere, None, Keep::No)
    }
}

fn restricts_reading(rule: &Rule) -> bool {
    rule.verdict != Verdict::Allow && rule.ops.contains(&Op::Read)
}

fn covers(rule: &Rule, case: &Case) -> bool {
    let touch = case.touch;
    if rule.confined && !case.site.is_in_project() {
        return false;
    }
    let matches = |path| rule.paths.matches(path, touch.is_folder());
    let is_free_link = touch.op == Op::Link && (case.is_scratch() || case.is_by_git() == Ok(true));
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

/// Makes `place` the more protected of itself and the case's. A symlink on the way counts only if it marks a secret.
fn raise(place: &mut Option<Place>, case: &Case) {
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
    let counts = case.touch.leads_to.is_none() || case.place() == Place::Secret;
    if counts && place.is_none_or(|so_far| protection(case.place()) > protection(so_far)) {
        *place = Some(case.place());
    }
}
