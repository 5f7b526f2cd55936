//! Reads the effects of each statement off its tokens.

use super::tokens::{self, Token, masked};
use super::{Dialect, Effect, Harm, Object, Statement};

/// Of statements within statements.
const MOST_NESTING: u8 = 8;
/// What can follow `DROP` in an `ALTER TABLE` and loses no rows.
const NOT_A_COLUMN: &str = "constraint index key primary foreign check default not identity expression period system";

#[derive(Clone, Copy)]
pub(super) struct Reader {
    dialect: Dialect,
    nesting: u8,
}

/// The tokens that are yet to be read.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [Token]);

impl<'a> Cursor<'a> {
    /// Steps over `words`, which are separated by spaces, if they all come next.
    fn eat(&mut self, words: &str) -> bool {
        let mut rest = self.0.iter();
        let is_there = words.split(' ').all(|word| rest.next().is_some_and(|token| token.is(word)));
        if is_there {
            self.0 = rest.as_slice();
        }
        is_there
    }

    /// Steps over any number of `words`, in any order. Returns whether there was one.
    fn skip(&mut self, words: &str) -> bool {
        let count = self.0.iter().take_while(|token| token.is_any(words)).count();
        self.0 = &self.0[count..];
        count > 0
    }

    /// The index of each token outside brackets.
    fn outer(self) -> impl Iterator<Item = usize> + use<'a> {
        let depths = self.0.iter().scan(0, |depth, token| Some(std::mem::replace(depth, *depth + token.nesting())));
        depths.enumerate().filter(|(_, depth)| *depth == 0).map(|(at, _)| at)
    }

    /// What comes before the first of `words` outside brackets, and what comes after it.
    fn split_at(self, words: &str) -> (Self, Option<Self>) {
        match self.outer().find(|&at| self.0[at].is_any(words)) {
            Some(at) => (Self(&self.0[..at]), Some(Self(&self.0[at + 1..]))),
            None => (self, None),
        }
    }

    /// The parts between any of `words` outside brackets.
    fn parts(self, words: &'static str) -> impl Iterator<Item = Self> + use<'a> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let (part, after) = rest?.split_at(words);
            rest = after;
            Some(part)
        })
    }

    /// What is inside each outermost pair of brackets.
    fn bracketed(self) -> impl Iterator<Item = Self> + use<'a> {
        let ends = self.outer().skip(1).chain([self.0.len()]);
        let pairs = self.outer().zip(ends).filter(move |&(start, _)| self.0[start].is("("));
        pairs.filter_map(move |(start, end)| self.0.get(start + 1..end - 1).map(Self))
    }

    fn mentions(self, word: &str) -> bool {
        self.0.iter().any(|token| matches!(token, Token::Word(it) | Token::String(it) if it.eq_ignore_ascii_case(word)))
    }
}

impl Reader {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, nesting: 0 }
    }

    pub fn statements(self, text: &str) -> Vec<Statement> {
        let (mut statements, mut open_blocks) = (Vec::new(), 0);
        tokens::split(text, self.dialect, |tokens| {
            // The statements in the body of a routine or a trigger do not run now.
            if open_blocks > 0 || defines_routine(Cursor(tokens)) {
                open_blocks = (open_blocks + block_balance(tokens)).max(0);
            } else {
                statements.extend(self.statement(Cursor(tokens)));
            }
        });
        statements
    }

    fn statement(self, cursor: Cursor<'_>) -> Option<Statement> {
        let effects = self.effects(cursor);
        (!effects.is_empty()).then(|| Statement { masked: masked(cursor.0, self.dialect), effects })
    }

    fn inner(self) -> Option<Self> {
        (self.nesting < MOST_NESTING).then(|| Self { nesting: self.nesting + 1, ..self })
    }

    fn inner_effects(self, cursor: Cursor<'_>) -> Vec<Effect> {
        self.inner().map(|inner| inner.effects(cursor)).unwrap_or_default()
    }

    /// The statements in the string that comes next.
    fn in_string(self, cursor: Cursor<'_>) -> Vec<Statement> {
        match (cursor.0.first(), self.inner()) {
            (Some(Token::String(text)), Some(inner)) => inner.statements(text),
            _ => Vec::new(),
        }
    }

    fn effects(self, whole: Cursor<'_>) -> Vec<Effect> {
        let Some((Token::Word(verb), rest)) = whole.0.split_first() else { return Vec::new() };
        let (mut rest, is_postgres) = (Cursor(rest), self.dialect == Dialect::Postgres);
        match verb.to_ascii_lowercase().as_str() {
            "drop" => self.drop(rest),
            "truncate" => {
                rest.skip("table");
                self.tables(rest).map(|table| Effect::Destroys(Harm::Truncate, table)).collect()
            }
            "delete" => self.without_where(Harm::DeleteAll, rest.split_at("from").1.unwrap_or(rest), "using"),
            "update" => self.without_where(Harm::UpdateAll, rest, "set"),
            "merge" => self.merge(rest),
            "with" => self.with(rest),
            "copy" => rest.bracketed().take(1).flat_map(|query| self.inner_effects(query)).collect(),
            "explain" | "analyze" => self.explain(whole),
            "do" if is_postgres => self.block(rest),
            "create" => self.create(rest),
            "select" if is_postgres => self.select_into(rest).into_iter().collect(),
            "alter" => self.alter(rest),
            "rename" if rest.skip("table tables") => {
                let rename = |pair: Cursor<'_>| {
                    let (from, to) = pair.split_at("to");
                    Some(Effect::Renames { from: self.table(from), to: self.table(to?) })
                };
                rest.parts(",").filter_map(rename).collect()
            }
            "use" => self.name(&mut rest).map(Effect::UsesDatabase).into_iter().collect(),
            "set" if rest.eat("statement") => {
                let (variables, statement) = rest.split_at("for");
                settings(variables)
                    .into_iter()
                    .chain(statement.into_iter().flat_map(|it| self.inner_effects(it)))
                    .collect()
            }
            "set" | "reset" => settings(rest),
            "prepare" => self.prepare(rest).into_iter().collect(),
            "execute" if rest.eat("immediate") => self.in_string(rest).into_iter().flat_map(|it| it.effects).collect(),
            "execute" => self.name(&mut rest).map(Effect::Executes).into_iter().collect(),
            "rollback" | "abort" => vec![Effect::RollsBack(rest.split_at("to").1.and_then(|to| self.savepoint(to)))],
            "commit" | "end" if is_postgres => vec![Effect::Commits],
            "savepoint" if is_postgres => self.savepoint(rest).map(Effect::SetsSavepoint).into_iter().collect(),
            "release" if is_postgres => self.savepoint(rest).map(Effect::ReleasesSavepoint).into_iter().collect(),
            "discard" if rest.skip("all temp temporary") => vec![Effect::ResetsSession],
            _ => Vec::new(),
        }
    }

    fn name(self, cursor: &mut Cursor<'_>) -> Option<String> {
        let name = match cursor.0.split_off_first()? {
            Token::Word(name) if self.dialect == Dialect::Postgres => name.to_ascii_lowercase(),
            Token::Word(name) | Token::QuotedName(name) => name.clone(),
            _ => return None,
        };
        Some(name)
    }

    /// Its name comes last, with or without the word `SAVEPOINT`.
    fn savepoint(self, cursor: Cursor<'_>) -> Option<String> {
        self.name(&mut Cursor(std::slice::from_ref(cursor.0.last()?)))
    }

    fn table(self, mut cursor: Cursor<'_>) -> Object {
        cursor.skip("only low_priority quick ignore");
        let (mut qualifier, mut name) = (None, self.name(&mut cursor));
        while cursor.eat(".") {
            (qualifier, name) = (name, self.name(&mut cursor));
        }
        name.map_or(Object::Unknown, |name| Object::Table { qualifier, name })
    }

    fn tables(self, cursor: Cursor<'_>) -> impl Iterator<Item = Object> {
        cursor.parts(",").map(move |part| self.table(part))
    }

    /// Steps over `TABLE`, `SCHEMA` or `DATABASE`, and returns how to read a name of that kind.
    fn kind(self, cursor: &mut Cursor<'_>) -> Option<fn(Self, Cursor<'_>) -> Object> {
        if cursor.eat("table") || cursor.eat("tables") {
            Some(Self::table)
        } else if self.dialect == Dialect::Postgres && cursor.eat("schema") {
            Some(|reader, mut cursor| reader.name(&mut cursor).map_or(Object::Unknown, Object::Schema))
        } else if cursor.eat("database") || cursor.eat("schema") {
            Some(|reader, mut cursor| reader.name(&mut cursor).map_or(Object::Unknown, Object::Database))
        } else {
            None
        }
    }

    fn drop(self, mut cursor: Cursor<'_>) -> Vec<Effect> {
        if cursor.eat("owned") {
            return vec![Effect::Destroys(Harm::Drop, Object::Unknown)];
        }
        let Some(read) = self.kind(&mut cursor) else { return Vec::new() };
        cursor.eat("if exists");
        cursor.parts(",").map(|part| Effect::Destroys(Harm::Drop, read(self, part))).collect()
    }

    /// `cursor` is at the tables, and `end` is a word that may follow them.
    fn without_where(self, harm: Harm, cursor: Cursor<'_>, end: &str) -> Vec<Effect> {
        let (before, condition) = cursor.split_at("where");
        if condition.is_some_and(|condition| !is_always_true(condition.split_at("returning order").0)) {
            return Vec::new();
        }
        let tables = before.split_at(end).0.split_at("returning order").0;
        tables.parts(", join").map(|table| Effect::Destroys(harm, self.table(table))).collect()
    }

    /// A `MERGE` whose join is always true matches every row.
    fn merge(self, mut cursor: Cursor<'_>) -> Vec<Effect> {
        cursor.eat("into");
        let Some(join) = cursor.split_at("on").1.filter(|join| is_always_true(join.split_at("when").0)) else {
            return Vec::new();
        };
        let harm = |mut clause: Cursor<'_>| {
            let deletes = clause.eat("matched then delete").then_some(Harm::DeleteAll);
            deletes.or(clause.eat("matched then update").then_some(Harm::UpdateAll))
        };
        join.parts("when").filter_map(harm).map(|harm| Effect::Destroys(harm, self.table(cursor))).collect()
    }

    fn with(self, cursor: Cursor<'_>) -> Vec<Effect> {
        let verbs = "select insert update delete merge";
        let start = cursor.outer().find(|&at| cursor.0[at].is_any(verbs)).unwrap_or(cursor.0.len());
        let (queries, main) = cursor.0.split_at(start);
        Cursor(queries).bracketed().chain([Cursor(main)]).flat_map(|query| self.inner_effects(query)).collect()
    }

    /// With `ANALYZE`, the statement is run.
    fn explain(self, cursor: Cursor<'_>) -> Vec<Effect> {
        let verbs = "select insert update delete merge with execute create";
        let Some(start) = cursor.outer().find(|&at| cursor.0[at].is_any(verbs)) else { return Vec::new() };
        let is_off = |token: &Token| token.is_any("false off") || *token == Token::Number("0".into());
        let analyzes = (0..start).any(|at| cursor.0[at].is_any("analyze analyse") && !is_off(&cursor.0[at + 1]));
        if analyzes { self.inner_effects(Cursor(&cursor.0[start..])) } else { Vec::new() }
    }

    /// What a `DO` block may destroy. Any of it may be skipped, so what it creates is not counted on.
    fn block(self, cursor: Cursor<'_>) -> Vec<Effect> {
        let body = cursor.0.iter().find_map(|token| if let Token::String(body) = token { Some(body) } else { None });
        let (Some(body), Some(inner)) = (body, self.inner()) else { return Vec::new() };
        let mut effects = Vec::new();
        tokens::split(body, self.dialect, |tokens| {
            let mut cursor = Cursor(tokens);
            let controls = "begin if elsif else for foreach while loop exception when case";
            while cursor.0.first().is_some_and(|token| token.is_any(controls)) {
                cursor = cursor.split_at("begin then else loop").1.unwrap_or(Cursor(&[]));
            }
            if cursor.eat("execute") {
                cursor.eat("format (");
                // The name is often joined on afterwards.
                let dynamic = inner.in_string(cursor).into_iter().flat_map(|statement| statement.effects);
                let may_gain_where = |harm| matches!(harm, Harm::DeleteAll | Harm::UpdateAll) && has_where(cursor);
                effects.extend(dynamic.filter(|it| !matches!(it, Effect::Destroys(harm, _) if may_gain_where(*harm))));
            } else {
                effects.extend(inner.effects(cursor));
            }
        });
        effects.retain(|effect| matches!(effect, Effect::Destroys(..) | Effect::Renames { .. }));
        effects
    }

    fn create(self, mut cursor: Cursor<'_>) -> Vec<Effect> {
        let replaces = cursor.eat("or replace");
        cursor.skip("global local unlogged");
        let temporary = cursor.skip("temp temporary");
        let Some(read) = self.kind(&mut cursor) else { return Vec::new() };
        let if_missing = cursor.eat("if not exists");
        let object = read(self, cursor);
        let dropped = (replaces && !temporary).then(|| Effect::Destroys(Harm::Drop, object.clone()));
        let until_commit = temporary && cursor.outer().any(|at| Cursor(&cursor.0[at..]).eat("on commit drop"));
        dropped.into_iter().chain([Effect::Creates { object, temporary, until_commit, if_missing }]).collect()
    }

    fn select_into(self, cursor: Cursor<'_>) -> Option<Effect> {
        let mut target = cursor.split_at("into").1?;
        let temporary = target.skip("temp temporary");
        target.skip("unlogged table");
        Some(Effect::Creates { object: self.table(target), temporary, until_commit: false, if_missing: false })
    }

    fn alter(self, mut cursor: Cursor<'_>) -> Vec<Effect> {
        cursor.skip("online ignore");
        let Some(read) = self.kind(&mut cursor) else { return Vec::new() };
        cursor.eat("if exists");
        cursor.skip("only");
        let object = read(self, cursor);
        while self.name(&mut cursor).is_some() && cursor.eat(".") {}
        let change = |mut action: Cursor<'_>| {
            if action.eat("drop partition") || action.eat("truncate partition") {
                Some(Effect::Destroys(Harm::Truncate, object.clone()))
            } else if action.eat("drop") {
                (!action.skip(NOT_A_COLUMN)).then(|| Effect::Destroys(Harm::DropColumn, object.clone()))
            } else if action.eat("rename") && (action.skip("to as") || action.split_at("to").1.is_none()) {
                Some(Effect::Renames { from: object.clone(), to: self.beside(&object, read(self, action)) })
            } else if let (true, Object::Table { name, .. }) = (action.eat("set schema"), &object) {
                let to = Object::Table { qualifier: self.name(&mut action), name: name.clone() };
                Some(Effect::Renames { from: object.clone(), to })
            } else {
                None
            }
        };
        cursor.parts(",").filter_map(change).collect()
    }

    /// In PostgreSQL a renamed table stays in its schema.
    fn beside(self, old: &Object, new: Object) -> Object {
        match (old, new) {
            (Object::Table { qualifier, .. }, Object::Table { name, .. }) if self.dialect == Dialect::Postgres => {
                Object::Table { qualifier: qualifier.clone(), name }
            }
            (_, new) => new,
        }
    }

    fn prepare(self, mut cursor: Cursor<'_>) -> Option<Effect> {
        let name = self.name(&mut cursor)?;
        let statements = match self.dialect {
            Dialect::Postgres => self.inner()?.statement(cursor.split_at("as").1?).into_iter().collect(),
            Dialect::MySql => self.in_string(cursor.split_at("from").1?),
        };
        Some(Effect::Prepares { name, statements })
    }
}

fn settings(cursor: Cursor<'_>) -> Vec<Effect> {
    let value = || cursor.split_at("to =").1.map(|value| format!("{:?}", value.0)).unwrap_or_default();
    let search_path = cursor.mentions("search_path").then(|| Effect::SetsSearchPath(value()));
    let names_notices = |token: &Token| {
        matches!(token, Token::Word(word) if word.trim_start_matches('@').eq_ignore_ascii_case("sql_notes"))
            || token.is("client_min_messages")
    };
    search_path.into_iter().chain(cursor.0.iter().any(names_notices).then_some(Effect::HidesNotices)).collect()
}

/// `WHERE TRUE` or `WHERE 1 = 1`, which is how some libraries write "every row".
fn is_always_true(condition: Cursor<'_>) -> bool {
    match condition.0.iter().filter(|token| token.nesting() == 0).take(4).collect::<Vec<_>>()[..] {
        [only] => only.is("true") || *only == Token::Number("1".into()),
        [left @ Token::Number(_), sign, right] => sign.is("=") && left == right,
        _ => false,
    }
}

/// Whether any string of a statement that is built from several holds a `WHERE`.
fn has_where(cursor: Cursor<'_>) -> bool {
    cursor.0.iter().any(|token| matches!(token, Token::String(text) if text.to_ascii_lowercase().contains("where")))
}

fn defines_routine(mut cursor: Cursor<'_>) -> bool {
    let is_kind = |token: &&Token| token.is_any("function procedure trigger event table database schema view index");
    cursor.skip("create")
        && cursor.0.iter().find(is_kind).is_some_and(|it| it.is_any("function procedure trigger event"))
}

/// How many more blocks the tokens open than they close. `END IF` and its like close what is not counted.
fn block_balance(tokens: &[Token]) -> isize {
    let step = |(at, token): (usize, &Token)| match token {
        _ if token.is("end") => {
            -isize::from(!tokens.get(at + 1).is_some_and(|next| next.is_any("if loop while repeat for")))
        }
        _ => isize::from(token.is("begin") || (token.is("case") && !(at > 0 && tokens[at - 1].is("end")))),
    };
    tokens.iter().enumerate().map(step).sum()
}
