//! What the names in a statement stand for, and how the end of a PostgreSQL transaction changes that.

use rustc_hash::FxHashMap;

/// Beyond this many, the oldest is taken for the start of the transaction.
const MOST_SAVEPOINTS: usize = 100;

#[derive(Clone, Default)]
pub struct Scope {
    pub database: Option<String>,
    pub names: Names,
    /// Only once the open transaction has changed `names`, so that other transactions cost nothing.
    transaction: Option<Transaction>,
}

#[derive(Clone, Default)]
pub struct Names {
    /// Empty for the server's default.
    pub search_path: String,
    /// Each temporary table, with whether a commit drops it.
    pub temporary: FxHashMap<String, bool>,
}

#[derive(Clone)]
struct Transaction {
    at_start: Names,
    /// Those since the first change, oldest first. Any other is as good as the start.
    savepoints: Vec<(String, Names)>,
    /// A statement has failed, so a commit would roll back.
    is_aborted: bool,
}

impl Scope {
    pub fn new(database: Option<String>, search_path: String) -> Self {
        Self { database, names: Names { search_path, ..Names::default() }, transaction: None }
    }

    pub fn has_uncommitted(&self) -> bool {
        self.transaction.is_some()
    }

    /// Call it before a change to `names` that a rollback would take back.
    pub fn begin(&mut self) {
        let start = || Transaction { at_start: self.names.clone(), savepoints: Vec::new(), is_aborted: false };
        self.transaction.get_or_insert_with(start);
    }

    pub fn abort(&mut self) {
        self.transaction.iter_mut().for_each(|open| open.is_aborted = true);
    }

    pub fn commit(&mut self) {
        match self.transaction.take() {
            Some(open) if open.is_aborted => self.names = open.at_start,
            Some(_) => self.names.temporary.retain(|_, until_commit| !*until_commit),
            None => {}
        }
    }

    pub fn roll_back(&mut self, savepoint: Option<&str>) {
        let Some(mut open) = self.transaction.take() else { return };
        open.savepoints.truncate(savepoint.and_then(|name| open.find(name)).map_or(0, |at| at + 1));
        match open.savepoints.last() {
            Some((_, names)) => {
                self.names = names.clone();
                self.transaction = Some(Transaction { is_aborted: false, ..open });
            }
            None => self.names = open.at_start,
        }
    }

    pub fn set_savepoint(&mut self, name: &str) {
        let Some(open) = &mut self.transaction else { return };
        if open.savepoints.len() == MOST_SAVEPOINTS {
            open.savepoints.remove(0);
        }
        open.savepoints.push((name.to_owned(), self.names.clone()));
    }

    pub fn release_savepoint(&mut self, name: &str) {
        let Some(open) = &mut self.transaction else { return };
        open.savepoints.truncate(open.find(name).unwrap_or(0));
    }
}

impl Transaction {
    fn find(&self, savepoint: &str) -> Option<usize> {
        self.savepoints.iter().rposition(|(name, _)| name == savepoint)
    }
}
