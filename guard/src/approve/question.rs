//! Measures a step that needs a yes, and words its question.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use policy::{Keep, Op, RuleText, known};
use record::Text;
use record::text::{command_line, count, printable};
use tracer::Process;

use super::reach::reach;
use crate::call::{Judged, NOT_KEPT};
use crate::command::{command_of, program_name, recordable};
use crate::context::Context;
use crate::operation::OperationKind;
use crate::questions::Question;
use crate::scope::QuestionScope;
use crate::survey::{Impact, Survey};

const MOST_ANCESTORS: usize = 8;
const LONGEST_COMMAND: usize = 4000;

/// A question that has yet to be measured, with the call that raised it.
pub struct Draft {
    number: u64,
    scope: Arc<QuestionScope>,
    kind: OperationKind,
    path: PathBuf,
    to: Option<PathBuf>,
    keep: Keep,
    offers_masking: bool,
    by_git: bool,
    /// The run made the file at `path`.
    is_own: bool,
    process: Arc<Process>,
}

pub struct Measured {
    pub number: u64,
    pub question: Box<Question>,
    /// The rule that "always" saves, and the command lines that it is limited to.
    pub saves: Option<(RuleText, Option<String>)>,
}

impl Draft {
    pub(super) fn new(number: u64, scope: Arc<QuestionScope>, judged: &Judged<'_>) -> Self {
        let operation = &judged.operation;
        Self {
            number,
            kind: if scope.op == Op::Delete { OperationKind::Delete } else { operation.kind.clone() },
            scope,
            path: operation.file.path.clone(),
            to: operation.to.as_ref().map(|to| to.path.clone()),
            keep: judged.decision.keep,
            offers_masking: false,
            by_git: judged.line.git,
            is_own: judged.line.own,
            process: Arc::clone(&judged.process),
        }
    }

    pub(super) fn offering_masking(self, offers_masking: bool) -> Self {
        Self { offers_masking, ..self }
    }

    /// Walks trees and runs git, so it is for a worker.
    pub fn measure(self, context: &Context) -> Measured {
        let saves = self.scope.allow_rule.clone().map(|rule| (rule, self.saved_for()));
        Measured { number: self.number, question: self.question(context).into(), saves }
    }

    fn question(&self, context: &Context) -> Question {
        let command = command_of(&self.process);
        let mut chain: Vec<Vec<Text>> = Vec::new();
        if let OperationKind::Exec { argv, .. } = &self.kind {
            chain.push(recordable(argv));
        }
        let first = if chain.is_empty() { command } else { &self.process };
        chain.extend(first.lineage().take(4 * MOST_ANCESTORS).map(|above| recordable(&above.argv)));
        chain.dedup();
        let mut chain = chain.into_iter();
        let argv = chain.next().unwrap_or_default();
        let impact = self.impact(context);
        let preview = match &self.kind {
            OperationKind::Exec { argv, cwd } => Some((context.lookups.command_preview(argv, cwd), cwd)),
            _ => None,
        };
        let repository = self.scope.repository.as_ref().map(|it| context.policy.path_pattern(&it.top));
        let saves = self.scope.allow_rule.as_ref().map(|rule| match (&repository, self.saved_for()) {
            (Some(top), _) => format!("[[project]] {top}"),
            (None, Some(commands)) => format!("{} for {}", rule.flag(), printable(commands)),
            (None, None) => rule.flag(),
        });
        Question {
            op: self.scope.op,
            headline: self.headline(&argv),
            reason: format!("{} (rule {})", self.scope.reason, printable(&*self.scope.rule)),
            root: self.scope.paths.root.as_path().into(),
            argv,
            ancestry: chain.take(MOST_ANCESTORS).collect(),
            files: impact.all.files,
            bytes: impact.all.bytes,
            at_least: impact.at_least,
            oldest: impact.oldest.and_then(|(seconds, _)| Timestamp::from_second(seconds).ok()),
            unrestorable_files: impact.unrestorable.files,
            unrestorable_bytes: impact.unrestorable.bytes,
            undo: self.undo_cover(&impact),
            sample: impact.sample.into_iter().map(Text::from).collect(),
            on_request: preview.as_ref().and_then(|(preview, cwd)| Some((preview.on_request.clone()?, (*cwd).clone()))),
            preview: preview.map(|(preview, _)| preview.lines).unwrap_or_default(),
            saves,
            command: agents_command(&self.process),
            reach: reach(&self.scope, repository.as_deref(), self.by_git),
            repository: self.scope.repository.as_ref().map(|repository| repository.top.as_path().into()),
            offers_masking: self.offers_masking,
        }
    }

    fn impact(&self, context: &Context) -> Impact {
        let survey = Survey::new(context, &self.process);
        let measure = |root: &Path, recursive, mirror| survey.tally(root, recursive, mirror).for_question(context);
        match (&self.scope.paths.impact, &self.scope.paths.trees) {
            _ if !self.scope.op.is_on_files() => Impact::default(),
            (Some(known), _) => Impact::clone(known),
            (None, Some(trees)) => {
                trees.roots.iter().map(|root| measure(root, trees.recursive, trees.mirror.as_deref())).sum()
            }
            (None, None) => measure(&self.scope.paths.root, true, None),
        }
    }

    fn headline(&self, argv: &[Text]) -> String {
        let scope = &self.scope.paths;
        let is_this_call = |root: &Path| root == self.path || Some(root) == self.to.as_deref();
        let what = match &scope.trees {
            Some(trees) if trees.mirror.is_some() => format!("what the source lacks in {}", printable(&scope.root)),
            Some(trees) if trees.roots.len() > 1 => {
                format!("{} entries in {}", trees.roots.len(), printable(&scope.root))
            }
            None if !is_this_call(&scope.root) => format!("any of the files in {}", printable(&scope.root)),
            _ => printable(&scope.root),
        };
        let to = self.to.as_ref().map(printable).unwrap_or_default();
        if let Some(repository) = self.scope.repository.as_ref().filter(|_| self.by_git) {
            return format!("Change the repository {}", printable(&repository.top));
        }
        match &self.kind {
            OperationKind::Rename { .. } if self.scope.edits => format!("Edit {what}"),
            OperationKind::Rename { .. }
                if self.is_own && self.to.as_ref().is_some_and(|to| *to == scope.root && !to.exists()) =>
            {
                format!("Create {what}")
            }
            OperationKind::Read => format!("Read {what}"),
            OperationKind::Create(_) => format!("Create {what}"),
            OperationKind::Write { truncates: true, .. } | OperationKind::Resize => format!("Overwrite {what}"),
            OperationKind::Write { .. } | OperationKind::Xattr => format!("Change {what}"),
            OperationKind::Times => format!("Set the time of {what}"),
            OperationKind::Delete => format!("Delete {what}"),
            OperationKind::Rename { .. } if is_this_call(&scope.root) => {
                format!("Move {} to {to}", printable(&self.path))
            }
            OperationKind::Rename { .. } => format!("Move or replace {what}"),
            OperationKind::Link if is_this_call(&scope.root) => format!("Link {} as {to}", printable(&self.path)),
            OperationKind::Link => format!("Link {what}"),
            OperationKind::Chmod { to, .. } => format!("Set mode {to:03o} on {what}"),
            OperationKind::Chown => format!("Change the owner of {what}"),
            OperationKind::Exec { .. } => format!("Run {}", command_line(argv, 200)),
            OperationKind::Signal { name, .. } => format!("Send {name} to {what}"),
            OperationKind::Listen { .. } => format!("Listen on {what}"),
        }
    }

    fn undo_cover(&self, impact: &Impact) -> String {
        match self.scope.op {
            _ if self.scope.rule == NOT_KEPT => "undo will not cover it".into(),
            Op::Read => "a read cannot be taken back".into(),
            Op::Listen | Op::Connect => "it changes no file".into(),
            Op::Query | Op::Signal => "undo cannot take it back".into(),
            Op::Exec => "undo covers the files that it changes here, not a remote or a server".into(),
            Op::Write if self.keep != Keep::Always => "undo will not cover it".into(),
            Op::Delete if impact.disposable_files > 0 => {
                format!(
                    "undo covers it; {} only while there is room",
                    count(impact.disposable_files, "regenerable file")
                )
            }
            _ => "undo covers it".into(),
        }
    }

    /// A secret is opened to the task that asked, such as `npm test`, not to every program.
    fn saved_for(&self) -> Option<String> {
        let is_task = |above: &&Process| known::is_task_runner(program_name(above));
        let command = self.process.lineage().find(is_task).unwrap_or(&self.process);
        (self.kind == OperationKind::Read).then(|| policy::task_pattern(&command.argv))
    }
}

/// The script of the shell that the agent started for this.
pub fn agents_command(process: &Process) -> Option<String> {
    let is_agent = |process: &Process| {
        let script = policy::launched(&process.argv).and_then(|line| Path::new(line.first()?).file_name());
        known::agent(script.map_or_else(|| program_name(process), OsStrExt::as_bytes)).is_some()
    };
    let lineage: Vec<&Process> = process.lineage().take(4 * MOST_ANCESTORS).collect();
    lineage.iter().enumerate().find_map(|(at, shell)| {
        let argv = policy::mask_tokens(&shell.argv);
        let plain = || policy::inline_script(&argv).filter(|_| lineage.get(at + 1).is_some_and(|it| is_agent(it)));
        let command = policy::framed_command(&argv).or_else(|| plain().map(str::to_owned))?;
        Some(printable(command.chars().take(LONGEST_COMMAND).collect::<String>()))
    })
}
