//! What comes between an allow and the kernel: the copy, then the record.

use policy::{Keep, Verdict};
use record::{Call, Entry, KeptHow, Mode, Outcome, State, Unkept};

use super::engine::{Case, Engine, Reply, is_unremarkable};
use super::intent::{Deed, Spot};
use super::keeping::{Harm, NotKept};
use super::origins::is_disposable;
use super::outcomes::{self, Flight};
use super::questions::Concern;
use super::waiting::Wait;

impl Engine {
    /// Keeps, records and releases a call that may go ahead.
    pub fn carry_out(&mut self, case: &Case<'_>, mut line: Box<Call>) -> Result<Reply, Wait> {
        let pretended =
            self.shadow.as_mut().filter(|shadow| !shadow.lets_through(case)).map(|shadow| shadow.pretend(case));
        let is_real = pretended.is_none() && case.intent.deed.changes_disk();
        if is_real && let Some(refusal) = self.keep(case, &mut line)? {
            return Ok(refusal);
        }
        if case.intent.deed == Deed::Read && is_unremarkable(case) {
            return Ok(pretended.unwrap_or(Reply::Allow));
        }
        if is_real && !is_disposable(case.ruled.decision.place) {
            line.folder_times
                .extend(case.intent.changed_names().filter_map(|spot| self.recorder.first_folder_time(&spot.path)));
        }
        let mut line = self.recorder.call(line, Some(case.process));
        if let Err(error) = self.recorder.flush()
            && is_real
            && case.ruled.decision.keep == Keep::Always
            && self.start.mode == Mode::Enforce
        {
            self.recorder.push(&Entry::Outcome(Outcome { seq: line.seq, done: false, after: None }));
            (line.rule, line.wanted) = ("not-recorded".into(), Verdict::Deny);
            line.reason = Some(format!("the journal cannot be written: {error}"));
            return Ok(self.refuse(line, Some(case.process)));
        }
        self.tell_release(case, &line);
        if is_real {
            self.take_off(case, *line);
        }
        Ok(pretended.unwrap_or(Reply::Allow))
    }

    /// Keeps what the call destroys. Returns a refusal if that fails and nobody says to go ahead.
    fn keep(&mut self, case: &Case<'_>, line: &mut Box<Call>) -> Result<Option<Reply>, Wait> {
        let intent = case.intent;
        let (spot, state, harm) = match (&intent.deed, &intent.to) {
            (Deed::Rename { exchange: false }, Some(to)) => (to, &mut line.replaced, Harm::Unlinks),
            (Deed::Delete, _) => (&intent.spot, &mut line.before, Harm::Unlinks),
            (Deed::Write { appends: true, truncates: false, .. }, _) => (&intent.spot, &mut line.before, Harm::Appends),
            (Deed::Write { .. } | Deed::Resize, _) => (&intent.spot, &mut line.before, Harm::Overwrites),
            (Deed::Chmod { .. } | Deed::Chown | Deed::Xattr | Deed::Times, _) => {
                if let Some(before) = &mut line.before {
                    before.xattrs = record::read_own_xattrs(intent.spot.at().0, intent.spot.at().1).ok();
                }
                return Ok(None);
            }
            _ => return Ok(None),
        };
        let (Some(stat), Some(state)) = (&spot.stat, state) else { return Ok(None) };
        let cause = match self.keeping.keep(spot, stat, state, harm, &case.ruled) {
            Ok(()) => return Ok(None),
            Err(NotKept::Wait(wait)) => return Err(wait),
            Err(NotKept::Failed(cause)) => cause,
        };
        state.unkept = Some(Unkept::Failed(cause.clone()));
        if self.start.mode == Mode::Observe || outcomes::is_bound_to_fail(spot, harm) {
            return Ok(None);
        }
        let settled = self.answer_to(case, &Concern::NotKept(cause), None)?;
        self.annotate(line, &settled);
        Ok((!settled.answer.yes).then(|| self.refuse(line.clone(), Some(case.process))))
    }

    fn take_off(&mut self, case: &Case<'_>, line: Call) {
        let decision = &case.ruled.decision;
        let side = |spot: &Spot, place| outcomes::Side { path: spot.path.clone(), stat: spot.stat, place };
        case.intent.spots().filter_map(|spot| spot.stat.as_ref()).for_each(|stat| self.writers.touch(stat));
        let linked = |mut state: State| Some((state.kept.take().filter(|kept| kept.how == KeptHow::Link)?, state));
        let flight = Flight {
            seq: line.seq,
            thread: case.call.thread(),
            receipt: case.call.receipt(),
            deed: case.intent.deed.clone(),
            from: side(&case.intent.spot, decision.place),
            to: case.intent.to.as_ref().map(|to| side(to, decision.to_place.unwrap_or(decision.place))),
            link: line.before.into_iter().chain(line.replaced).find_map(linked),
            is_overdue: false,
        };
        if let Some(to) = &flight.to {
            let mut origins = self.judge.origins_mut();
            origins.may_gain_a_name(&flight.from.end());
            if flight.deed == (Deed::Rename { exchange: true }) {
                origins.may_gain_a_name(&to.end());
            }
        }
        self.flights.push(flight);
    }
}
