//! Takes back the refs that the run moved, one by one, and leaves all others as they are.
//!
//! git reads the refs from the files as they were at first, as the run left them, and as they are now. It then sets
//! them in a copy, and the files that this changes replace the real ones, on record like any other change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use git::layout::{self, PACKED_REFS, Role, TABLE_LIST};
use git::{Refs, Scratch, Target};
use record::State;
use rustix::fs::CWD;

use super::dangling::{self, Change};
use super::folder::{GitFolder, Question};
use super::tags;
use crate::disk::{Disk, FolderEntry};
use crate::original::Original;
use crate::reason::Reason;
use crate::replay::{Content, GitFile};
use crate::select::GroupId;
use crate::steps::RefFile;

type Updates = Vec<(PathBuf, Option<Target>)>;

pub(super) fn set_refs(
    question: &Question,
    disk: &mut Disk,
    group: GroupId,
) -> Result<(Scratch, Change, Vec<RefFile>), Reason> {
    let seen = ref_files(&question.folder.path)?;
    let scratch = question.present()?;
    let present = scratch.refs()?;
    let (first, left) =
        (recorded_refs(question, &scratch, |it| &it.first)?, recorded_refs(question, &scratch, |it| &it.last)?);
    let mut updates = updates(question, scratch.is_reftable(), [&first, &left, &present])?;
    let gone = scratch.missing(updates.iter().filter_map(|(_, target)| target.as_ref()?.object()))?;
    updates.retain(|(name, target)| match target {
        Some(Target::Object(id)) if gone.contains(id) => !layout::is_incidental(name),
        Some(Target::Symbolic(_)) => !layout::is_incidental(name),
        _ => true,
    });
    let mut wanted = present.clone();
    for (name, target) in updates.iter().cloned() {
        match target {
            Some(target) => wanted.insert(name, target),
            None => wanted.remove(&name),
        };
    }
    let change = Change { present, wanted };
    dangling::check_objects(question, &scratch, &change)?;
    if updates.is_empty() {
        return Ok((scratch, change, Vec::new()));
    }
    scratch.update(&updates)?;
    let files = changed_files(question.folder, &scratch, seen, disk, group)?;
    Ok((scratch, change, files))
}

/// What takes each ref from where the run left it back to where it was. An error if someone else has moved one.
fn updates(question: &Question, is_reftable: bool, [first, left, present]: [&Refs; 3]) -> Result<Updates, Reason> {
    let (folder, files) = (&question.folder.path, &question.selection.replayed.git_files);
    let mut updates = Vec::new();
    for name in first.keys().chain(left.keys()).chain(present.keys()).collect::<BTreeSet<_>>() {
        // A loose ref that no call saw is on no record, and overrides the packed one. git locks each that it changes.
        let mut lock = folder.join(name).into_os_string();
        lock.push(".lock");
        let is_locked = files.get(lock.as_ref()).is_some_and(|lock| lock.is_changed);
        let is_known = is_reftable || files.get(&folder.join(name)).is_some();
        let [first, left, present] = [first, left, present].map(|refs| refs.get(name));
        let is_fetched = |id| tags::is_fetched(first.or(left).is_none().then_some(question.git), folder, name, id);
        let is_moved = first != left && (is_known || is_locked);
        if present == first || !(is_known || is_moved) {
            continue;
        }
        if present == left {
            updates.push((name.clone(), first.cloned()));
        } else if !layout::is_incidental(name) && !present.and_then(Target::object).is_some_and(is_fetched) {
            return Err(Reason::RefChanged(name.clone()));
        }
    }
    Ok(updates)
}

/// The refs in the `version` of the files that the journal has.
fn recorded_refs(question: &Question, present: &Scratch, version: fn(&GitFile) -> &Content) -> Result<Refs, Reason> {
    let (replayed, folder) = (question.selection.replayed, question.folder);
    let main = Path::new(if present.is_reftable() { TABLE_LIST } else { PACKED_REFS });
    let unknown = || Reason::RefsRepacked(main.to_owned());
    let mut files: BTreeMap<_, _> = replayed.git_files.under(&folder.path).collect();
    // A remote's refs are not kept as the run leaves them.
    files.retain(|name, file| {
        Role::of(name).stores_refs() && (!layout::is_incidental(name) || matches!(file.last, Content::Absent))
    });
    if let Some((name, _)) = files.iter().find(|(name, file)| file.is_foreign && !layout::is_incidental(name)) {
        return Err(Reason::RefChanged(name.to_path_buf()));
    }
    // A run that moved no ref, as a fetch with no news, has kept none of their files.
    let came_and_went = |file: &&GitFile| matches!((&file.first, &file.last), (Content::Absent, Content::Absent));
    match (folder.is_in_place, files.contains_key(main)) {
        (true, true) => {}
        (true, false) if files.values().all(|it| !it.is_changed || came_and_went(it)) => return Ok(present.refs()?),
        _ => return Err(unknown()),
    }
    let scratch = question.scratch()?;
    let put = |name: &Path| match version(files.get(name).ok_or_else(unknown)?) {
        Content::Absent => Ok(()),
        content => Ok::<_, Reason>(scratch.put(name, content.open(&replayed.runs[0]).ok_or_else(unknown)?)?),
    };
    if present.is_reftable() {
        put(main)?;
        layout::text_of(&scratch.path(main)).lines().try_for_each(|table| put(&main.with_file_name(table)))?;
    } else {
        files.keys().filter(|name| name.extension() != Some("lock".as_ref())).try_for_each(|name| put(name))?;
    }
    // Someone has converted the repository from one format to the other.
    if scratch.is_reftable() != present.is_reftable() {
        return Err(unknown());
    }
    Ok(scratch.refs()?)
}

fn ref_files(git_folder: &Path) -> io::Result<BTreeMap<PathBuf, State>> {
    let mut files = BTreeMap::new();
    for (name, _) in layout::state_files(git_folder).into_iter().filter(|(_, role)| role.stores_refs()) {
        files.extend(State::read(CWD, &git_folder.join(&name))?.map(|state| (name, state)));
    }
    Ok(files)
}

/// How the files in `scratch` differ from those `seen` in the real folder. New ones come first and removals last, so
/// that git can read the refs after each.
fn changed_files(
    folder: &GitFolder,
    scratch: &Scratch,
    mut seen: BTreeMap<PathBuf, State>,
    disk: &mut Disk,
    group: GroupId,
) -> io::Result<Vec<RefFile>> {
    let top = folder.on_disk.ok_or(io::ErrorKind::NotFound)?;
    let like = State::read(CWD, &folder.path.join("HEAD"))?.ok_or(io::ErrorKind::NotFound)?;
    let mut changes = Vec::new();
    for (name, state) in ref_files(&scratch.path(""))? {
        let (path, seen) = (scratch.path(&name), seen.remove(&name));
        if seen.is_none() || fs::read(&path)? != fs::read(folder.path.join(&name))? {
            let state = State { mode: like.mode, uid: like.uid, gid: like.gid, ..state };
            changes.push((
                name,
                seen,
                Some(Original { state, content: Some(File::open(path)?), was_written_since: false, link: None }),
            ));
        }
    }
    changes.sort_by_key(|(_, seen, _)| seen.is_some());
    changes.extend(seen.into_iter().map(|(name, seen)| (name, Some(seen), None)));
    let files = changes.into_iter().map(|(name, seen, content)| {
        let above = name.parent().into_iter().flatten();
        let parent = above.fold(top, |folder, name| disk.folders.add(FolderEntry { folder, name: name.into() }));
        let at = FolderEntry { folder: parent, name: name.file_name().unwrap_or_default().into() };
        RefFile { group, path: folder.path.join(name), at, seen, content }
    });
    Ok(files.collect())
}
