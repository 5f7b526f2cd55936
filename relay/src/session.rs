//! What an SQL connection has done so far: which database it is in, and what it has made.
//!
//! The thread that reads requests tells it what is sent, and the thread that reads replies tells it how each request
//! ended. A `CREATE` counts only once it has succeeded, since it fails where the table was there before the run.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use policy::sql::{self, Dialect, Effect, Harm, Object, Statement};
use rustc_hash::FxHashMap;

use crate::judge::{Destruction, Judge, Target};
use crate::made::{FullName, Made};
use crate::pipe::Pipe;
use crate::scope::{Names, Scope};

/// How long a destructive statement waits for the replies to earlier ones, which may show that it is harmless.
const REPLY_TIME: Duration = Duration::from_secs(5);

/// The statements of one piece of text that have an effect.
pub type Statements = Arc<[Statement]>;

pub struct Session<'a> {
    pub judge: &'a dyn Judge,
    dialect: Dialect,
    made: &'a Made,
    state: Mutex<State>,
    replied: Condvar,
}

#[derive(Default)]
struct State {
    /// As the replies so far have confirmed it.
    scope: Scope,
    /// The request that is being put together, which in PostgreSQL's extended protocol lasts until a `Sync`.
    current: Request,
    /// Sent and not yet answered, oldest first.
    sent: VecDeque<Request>,
    /// By the name that `PREPARE` gave. Only those with an effect.
    prepared: FxHashMap<String, Vec<Statement>>,
    /// By the number that MySQL gave. Only those with an effect.
    numbered: FxHashMap<u32, Statements>,
    /// Old things that the open transaction has dropped or renamed, and that a rollback would bring back.
    displaced: Vec<FullName>,
    hides_notices: bool,
    /// No more replies are read, so none is waited for.
    replies_ended: bool,
}

#[derive(Default)]
pub struct Request {
    /// The scope once it has succeeded, if that differs.
    scope: Option<Scope>,
    /// Each with whether it was only to be made if missing.
    creates: Vec<(FullName, bool)>,
    /// It may have done a part of its work before it failed.
    is_compound: bool,
    /// The protocol's own note on it.
    pub tag: u8,
    /// The statement that it prepares, for the reply to give a number to.
    prepares: Option<Statements>,
}

/// How a request ended.
#[derive(Clone, Copy, Default)]
pub struct Reply {
    pub failed: bool,
    /// The server remarked on something, as it does when `IF NOT EXISTS` finds the thing there.
    pub has_notice: bool,
    pub in_transaction: bool,
    /// The open transaction can only be rolled back.
    pub is_aborted: bool,
    /// The number that it gave to a prepared statement.
    pub number: Option<u32>,
}

impl Request {
    fn has_effect(&self) -> bool {
        self.scope.is_some() || !self.creates.is_empty() || self.prepares.is_some()
    }
}

impl<'a> Session<'a> {
    pub fn new(dialect: Dialect, made: &'a Made, judge: &'a dyn Judge) -> Self {
        Self { judge, dialect, made, state: Mutex::default(), replied: Condvar::new() }
    }

    /// `None` for text with no effect, as most has.
    pub fn read(&self, text: &[u8]) -> Option<Statements> {
        Some(sql::statements(&String::from_utf8_lossy(text), self.dialect)).filter(|it| !it.is_empty()).map(Arc::from)
    }

    /// A new login, after which nothing of the session is left.
    pub fn log_in(&self, database: Option<String>, search_path: String, hides_notices: bool) {
        let mut state = self.state();
        state.scope = Scope::new(database, search_path);
        state.hides_notices = hides_notices;
    }

    /// Whether `statements` may be sent. If so, they become part of the current request.
    /// `is_compound`: the text may hold other statements too.
    pub fn admit(&self, statements: &[Statement], is_compound: bool, pipe: &mut Pipe<'_>) -> io::Result<bool> {
        // A reply that is still to come may change what these statements mean, so the server must have the requests.
        pipe.flush()?;
        let mut state = self.settled();
        let mut draft = Draft {
            session: self,
            scope: state.current.scope.clone().unwrap_or_else(|| state.scope.clone()),
            creates: state.current.creates.clone(),
            changes_scope: state.current.scope.is_some(),
            destructions: Vec::new(),
        };
        // What is still unanswered may have changed the database.
        if state.sent.iter().any(|sent| sent.scope.as_ref().is_some_and(|its| its.database != draft.scope.database)) {
            draft.scope.database = None;
        }
        statements.iter().for_each(|statement| draft.apply(statement, &mut state, true));
        drop(state);
        if !draft.destructions.iter().all(|destruction| self.judge.allows(destruction)) {
            return Ok(false);
        }
        let current = &mut self.state().current;
        (current.scope, current.creates) = (draft.changes_scope.then_some(draft.scope), draft.creates);
        current.is_compound |= is_compound;
        Ok(true)
    }

    /// The current request prepares these statements.
    pub fn prepare(&self, statements: Statements) {
        self.state().current.prepares = Some(statements);
    }

    /// The statements that the server prepared under `number`, if they have an effect.
    pub fn numbered(&self, number: u32, pipe: &mut Pipe<'_>) -> io::Result<Option<Statements>> {
        if self.state().sent.iter().any(|sent| sent.prepares.is_some()) {
            pipe.flush()?;
        }
        Ok(self.settled().numbered.get(&number).cloned())
    }

    pub fn close_numbered(&self, number: u32) {
        self.state().numbered.remove(&number);
    }

    /// The current request is complete, and will get one reply. Call it before the request is passed on.
    pub fn send(&self, tag: u8) {
        let mut state = self.state();
        let request = Request { tag, ..std::mem::take(&mut state.current) };
        if !state.replies_ended || request.has_effect() {
            state.sent.push_back(request);
        }
    }

    /// The tag of the request that is answered next.
    pub fn next_tag(&self) -> Option<u8> {
        self.state().sent.front().map(|request| request.tag)
    }

    /// The oldest request has been answered. Call it before the reply is passed on.
    pub fn answered(&self, reply: Reply) {
        let mut guard = self.state();
        let state = &mut *guard;
        let Some(request) = state.sent.pop_front() else { return };
        let is_awaited = state.awaits(&request);
        if reply.failed {
            state.roll_back(self.made);
            let may_have_moved = request.scope.is_some_and(|its| its.database != state.scope.database);
            state.scope.database.take_if(|_| may_have_moved && request.is_compound);
        } else {
            let is_unsure = reply.has_notice || state.hides_notices;
            let made = request.creates.into_iter().filter(|(_, if_missing)| !(*if_missing && is_unsure));
            made.for_each(|(name, _)| self.made.insert(name));
            state.numbered.extend(reply.number.zip(request.prepares));
            if let Some(scope) = request.scope {
                state.scope = scope;
            }
            if !reply.in_transaction && state.sent.is_empty() {
                state.displaced.clear();
            }
        }
        if reply.failed && !reply.in_transaction || reply.is_aborted {
            state.scope.abort();
        }
        if !reply.in_transaction {
            state.scope.commit();
        }
        drop(guard);
        if is_awaited {
            self.replied.notify_one();
        }
    }

    /// The replies have ended, or can no longer be followed.
    pub fn stop_expecting_replies(&self) {
        self.state().replies_ended = true;
        self.replied.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state once every request that may change it has been answered, or the time for that has run out.
    fn settled(&self) -> MutexGuard<'_, State> {
        let is_open = |state: &mut State| !state.replies_ended && state.sent.iter().any(|sent| state.awaits(sent));
        self.replied.wait_timeout_while(self.state(), REPLY_TIME, is_open).unwrap_or_else(PoisonError::into_inner).0
    }
}

impl State {
    /// Any request may end or abort the open transaction.
    fn awaits(&self, request: &Request) -> bool {
        request.has_effect() || self.scope.has_uncommitted()
    }

    fn roll_back(&mut self, made: &Made) {
        self.displaced.iter().for_each(|name| made.disown(name));
    }
}

/// The current request, as it would be with some more statements.
struct Draft<'a> {
    session: &'a Session<'a>,
    scope: Scope,
    creates: Vec<(FullName, bool)>,
    changes_scope: bool,
    destructions: Vec<Destruction>,
}

impl Draft<'_> {
    /// What only takes ownership away is applied to `state` at once: if it is refused or fails, that costs a question.
    fn apply(&mut self, statement: &Statement, state: &mut State, may_execute: bool) {
        let mut targets = Vec::new();
        for effect in &statement.effects {
            match effect {
                Effect::Destroys(harm, object) => targets.push(self.destroy(*harm, object, state)),
                Effect::Creates { object: Object::Table { name, .. }, temporary: true, until_commit, .. } => {
                    self.names_mut().temporary.insert(name.clone(), *until_commit);
                }
                Effect::Creates { object, if_missing, .. } => {
                    self.creates.extend(self.full_name(object).map(|name| (name, *if_missing)));
                }
                Effect::Renames { from, to } => self.rename(from, to, state),
                Effect::UsesDatabase(name) => {
                    let scope = self.scope_mut();
                    scope.names.temporary.retain(|_, _| scope.database.as_ref() == Some(name));
                    scope.database = Some(name.clone());
                }
                Effect::SetsSearchPath(path) => self.names_mut().search_path.clone_from(path),
                Effect::HidesNotices => state.hides_notices = true,
                Effect::Prepares { name, statements }
                    if statements.is_empty() && self.session.dialect == Dialect::MySql =>
                {
                    state.prepared.remove(&name.to_lowercase());
                }
                Effect::Prepares { statements, .. } if statements.is_empty() => {}
                Effect::Prepares { name, statements } => {
                    drop(state.prepared.insert(name.to_lowercase(), statements.clone()))
                }
                Effect::Executes(name) => {
                    let prepared = state.prepared.get(&name.to_lowercase()).filter(|_| may_execute).cloned();
                    prepared.iter().flatten().for_each(|statement| self.apply(statement, state, false));
                }
                Effect::Commits => self.in_transaction(Scope::commit),
                Effect::SetsSavepoint(name) => self.in_transaction(|scope| scope.set_savepoint(name)),
                Effect::ReleasesSavepoint(name) => self.in_transaction(|scope| scope.release_savepoint(name)),
                Effect::RollsBack(savepoint) => {
                    self.in_transaction(|scope| scope.roll_back(savepoint.as_deref()));
                    state.roll_back(self.session.made);
                    self.creates.retain(|(name, _)| !state.displaced.contains(name));
                }
                Effect::ResetsSession => self.names_mut().temporary.clear(),
            }
        }
        if !targets.is_empty() {
            self.destructions.push(Destruction { statement: statement.masked.clone(), targets });
        }
    }

    fn scope_mut(&mut self) -> &mut Scope {
        self.changes_scope = true;
        &mut self.scope
    }

    fn names_mut(&mut self) -> &mut Names {
        if self.session.dialect == Dialect::Postgres {
            self.scope.begin();
        }
        &mut self.scope_mut().names
    }

    /// Leaves the request without an effect, and so not waited for, if there is nothing to change.
    fn in_transaction(&mut self, change: impl FnOnce(&mut Scope)) {
        if self.scope.has_uncommitted() {
            change(self.scope_mut());
        }
    }

    fn destroy(&mut self, harm: Harm, object: &Object, state: &mut State) -> Target {
        let (name, is_own) = (self.full_name(object), self.is_own(object));
        let database = name.as_ref().and_then(|name| name.first()).or(self.scope.database.as_ref()).cloned();
        if harm == Harm::Drop && self.forget_temporary(object).is_none() && !is_own {
            state.displaced.extend(name);
        }
        Target { harm, object: object.clone(), database, is_own }
    }

    fn rename(&mut self, from: &Object, to: &Object, state: &mut State) {
        let (is_own, Some(new_name)) = (self.is_own(from), self.full_name(to)) else { return };
        match (to, self.forget_temporary(from)) {
            (Object::Table { name, .. }, Some(until_commit)) => {
                self.names_mut().temporary.insert(name.clone(), until_commit);
            }
            _ if is_own => self.creates.push((new_name, false)),
            _ => {
                self.creates.retain(|(made, _)| !made.starts_with(&new_name) && !new_name.starts_with(made));
                self.session.made.disown(&new_name);
                state.displaced.extend(self.full_name(from));
            }
        }
    }

    /// A temporary table hides any other of its name.
    fn temporary_name<'o>(&self, object: &'o Object) -> Option<&'o String> {
        let Object::Table { qualifier, name } = object else { return None };
        (qualifier.as_ref().is_none_or(|it| it == "pg_temp") && self.scope.names.temporary.contains_key(name))
            .then_some(name)
    }

    /// If it is a temporary table, whether a commit would have dropped it.
    fn forget_temporary(&mut self, object: &Object) -> Option<bool> {
        self.temporary_name(object).and_then(|name| self.names_mut().temporary.remove(name))
    }

    /// What this request creates counts already: if that fails, the server skips the rest.
    fn is_own(&self, object: &Object) -> bool {
        let within = || Some(vec![self.scope.database.clone()?]).filter(|_| *object == Object::Unknown);
        let is_made = |name: FullName| {
            self.session.made.covers(&name)
                || self.creates.iter().any(|(made, if_missing)| !if_missing && name.starts_with(made))
        };
        self.temporary_name(object).is_some() || self.full_name(object).or_else(within).is_some_and(is_made)
    }

    fn full_name(&self, object: &Object) -> Option<FullName> {
        let here = || self.scope.database.clone();
        Some(match (object, self.session.dialect) {
            (Object::Unknown, _) => return None,
            (Object::Database(name), _) => vec![name.clone()],
            (Object::Schema(name), _) => vec![here()?, name.clone()],
            (Object::Table { qualifier, name }, Dialect::MySql) => {
                vec![qualifier.clone().or_else(here)?, String::new(), name.clone()]
            }
            (Object::Table { qualifier, name }, Dialect::Postgres) => {
                let search_path = &self.scope.names.search_path;
                let by_path = if search_path.is_empty() { "public" } else { search_path };
                vec![here()?, qualifier.as_deref().unwrap_or(by_path).to_owned(), name.clone()]
            }
        })
    }
}
