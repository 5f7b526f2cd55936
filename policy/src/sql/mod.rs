//! What SQL text would destroy, make or rename.
//!
//! It reads tokens, not a grammar, so that a statement is recognised even where it uses syntax that no parser knows.

mod effects;
mod tokens;

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    /// MariaDB too.
    MySql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Harm {
    /// A table, a schema or a database.
    Drop,
    Truncate,
    /// A `DELETE` with no `WHERE`.
    DeleteAll,
    /// An `UPDATE` with no `WHERE`.
    UpdateAll,
    DropColumn,
    /// Redis's `FLUSHALL` or `FLUSHDB`.
    Flush,
}

/// A name as the server reads it: PostgreSQL folds one that is not quoted to lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    /// In MySQL the qualifier is a database, and in PostgreSQL a schema.
    Table {
        qualifier: Option<String>,
        name: String,
    },
    Schema(String),
    Database(String),
    /// The text does not say which.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Destroys(Harm, Object),
    /// With `if_missing`, success does not show that it was made.
    Creates {
        object: Object,
        temporary: bool,
        /// `ON COMMIT DROP`.
        until_commit: bool,
        if_missing: bool,
    },
    Renames {
        from: Object,
        to: Object,
    },
    /// MySQL's `USE`.
    UsesDatabase(String),
    /// PostgreSQL's `search_path`, in any form that is the same for the same value.
    SetsSearchPath(String),
    /// The server may no longer say when `IF NOT EXISTS` found the thing there.
    HidesNotices,
    Prepares {
        name: String,
        statements: Vec<Statement>,
    },
    Executes(String),
    /// To a savepoint, or else the whole transaction.
    RollsBack(Option<String>),
    /// PostgreSQL's only, as are savepoints: in MySQL a transaction does not bear on what a name stands for.
    Commits,
    SetsSavepoint(String),
    ReleasesSavepoint(String),
    /// Temporary tables and prepared statements are gone.
    ResetsSession,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// Its start, without comments, and with `?` for each literal. It may hold control codes, in a quoted name.
    pub masked: String,
    pub effects: Vec<Effect>,
}

/// Text with none of these has no effect, and is not worth tokenizing.
static KEYWORDS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let words = "drop truncate delete update create into rename use search_path client_min_messages sql_notes prepare \
        execute rollback abort discard alter commit end savepoint release";
    AhoCorasick::builder().ascii_case_insensitive(true).build(words.split_whitespace()).ok()
});

/// The statements of `text` that have an effect, in order. What follows a lexical error is left out.
pub fn statements(text: &str, dialect: Dialect) -> Vec<Statement> {
    if KEYWORDS.as_ref().is_some_and(|keywords| !keywords.is_match(text)) {
        return Vec::new();
    }
    effects::Reader::new(dialect).statements(text)
}
