use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use policy::Kind;
use rustix::fs::XattrFlags;

use crate::*;

fn begin() -> (Site, Run, Journal, BackupWriter) {
    let site = Site::new();
    let (journal, backups) = site.begin(at_most(1 << 30));
    let run = site.store.run(journal.id()).unwrap();
    (site, run, journal, backups)
}

fn content(run: &Run, state: &State) -> Vec<u8> {
    let mut content = Vec::new();
    run.open_kept(state).unwrap().read_to_end(&mut content).unwrap();
    content
}

fn copied(backups: &BackupWriter, path: &Path) -> State {
    let state = State::read(CWD, path).unwrap().unwrap();
    State { kept: Some(backups.copy(CWD, path, &state).unwrap()), ..state }
}

fn stored(run: &Run, state: &State) -> PathBuf {
    run.folder().join(&state.kept.as_ref().unwrap().file)
}

#[test]
fn a_link_is_the_same_inode_and_a_later_write_is_noticed() {
    let (site, run, _journal, backups) = begin();
    let state = site.delete(&backups, 5, Retention::Precious).unwrap();
    assert_eq!(stored(&run, &state).metadata().unwrap().ino(), state.id.1);
    assert_eq!(content(&run, &state), [7; 5]);
    fs::write(stored(&run, &state), "longer now").unwrap();
    assert!(matches!(run.open_kept(&state), Err(KeptFault::Changed)));
    fs::remove_file(stored(&run, &state)).unwrap();
    assert!(matches!(run.open_kept(&state), Err(KeptFault::Missing)));
}

#[test]
fn a_copy_is_private_and_damage_to_it_is_noticed() {
    let (site, run, _journal, backups) = begin();
    let data: Vec<u8> = (0..600_000u32).map(|index| (index % 251) as u8).collect();
    let (path, _) = site.file("a", &data);
    let state = copied(&backups, &path);
    fs::write(&path, "new").unwrap();
    assert!(content(&run, &state) == data);
    assert_eq!(stored(&run, &state).metadata().unwrap().mode() & 0o777, 0o600);
    fs::write(stored(&run, &state), &data[1..]).unwrap();
    assert!(matches!(run.open_kept(&state), Err(KeptFault::Damaged)));
}

#[test]
fn holes_stay_holes_and_count_as_zeros() {
    let (site, run, _journal, backups) = begin();
    let (path, _) = site.file("sparse", b"");
    let file = File::options().write(true).open(&path).unwrap();
    file.write_all_at(b"middle", 3_000_001).unwrap();
    file.set_len(5_000_003).unwrap();
    let (state, data) = (copied(&backups, &path), fs::read(&path).unwrap());
    assert!(content(&run, &state) == data);
    assert!(state.kept.unwrap().crc32.is_none_or(|crc| crc == crc32fast::hash(&data)));

    // Far over the size limit, but for its holes.
    file.set_len(1 << 40).unwrap();
    let state = copied(&backups, &path);
    let copy = run.open_kept(&state).unwrap().metadata().unwrap();
    assert!(copy.len() == 1 << 40 && copy.blocks() < 1000);
    backups.link(CWD, &path, &state, Retention::Precious).unwrap();
}

#[test]
fn an_own_file_without_read_permission_is_kept_and_stays_so() {
    let (site, run, _journal, backups) = begin();
    for mode in [0o000, 0o200] {
        let (path, state) = site.file(&format!("{mode}"), b"closed");
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let linked = State { kept: Some(backups.link(CWD, &path, &state, Retention::Precious).unwrap()), ..state };
        assert_eq!([content(&run, &copied(&backups, &path)), content(&run, &linked)], [b"closed"; 2]);
        assert_eq!(path.metadata().unwrap().mode() & 0o777, mode);
    }
}

#[test]
fn a_detached_link_no_longer_follows_its_inode() {
    let site = Site::new();
    // Room for the link or its copy, not for both.
    let (journal, backups) = site.begin(at_most(4096));
    let run = site.store.run(journal.id()).unwrap();
    let (path, state) = site.file("a", b"old");
    rustix::fs::setxattr(&path, "user.k", b"\x01\xff", XattrFlags::empty()).unwrap();
    let state = State { kept: Some(backups.link(CWD, &path, &state, Retention::Precious).unwrap()), ..state };
    backups.detach(&state.kept.as_ref().unwrap().file).unwrap();
    fs::write(&path, "newer").unwrap();
    assert_eq!(content(&run, &state), b"old");
    assert_eq!(stored(&run, &state).metadata().unwrap().mode() & 0o777, state.mode);
    assert!(read_xattrs(CWD, &stored(&run, &state)).unwrap().contains(&("user.k".into(), "01ff".into())));
    assert_eq!(fs::read_dir(run.folder().join("kept")).unwrap().count(), 1);
}

#[test]
fn a_refused_copy_leaves_nothing_and_a_discard_gives_room_back() {
    let site = Site::new();
    let (journal, backups) = site.begin(at_most(10_000));
    let first = site.delete(&backups, 8000, Retention::Precious).unwrap();
    let (path, state) = site.file("a", &[1; 8000]);
    let refusal = backups.copy(CWD, &path, &state).unwrap_err();
    assert!(matches!(&refusal, BackupError::NoRoom(why) if why.contains("10.0 kB")), "{refusal}");
    backups.discard(first.kept.as_ref().unwrap());
    assert_eq!(fs::read_dir(journal.folder().join("kept")).unwrap().count(), 0);
    backups.copy(CWD, &path, &state).unwrap();
}

#[test]
fn another_file_system_asks_for_a_copy() {
    let (_site, run, _journal, backups) = begin();
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    fs::write(&file, "far").unwrap();
    let state = copied(&backups, file.path());
    assert!(matches!(backups.link(CWD, file.path(), &state, Retention::Precious), Err(BackupError::CannotLink(_))));
    assert_eq!(content(&run, &state), b"far");
}

#[test]
fn a_low_disk_stops_disposable_links_only() {
    let site = Site::new();
    let (_journal, backups) = site.begin(Limits { min_free_bytes: u64::MAX, ..Limits::default() });
    assert!(matches!(site.delete(&backups, 9, Retention::Disposable), Err(BackupError::NoRoom(_))));
    site.delete(&backups, 9, Retention::Precious).unwrap();
}

#[test]
fn neither_a_symlink_nor_a_journal_leads_out_of_the_store() {
    let (site, run, _journal, backups) = begin();
    let mut state = site.delete(&backups, 5, Retention::Precious).unwrap();
    let (outside, _) = site.file("outside.kept", &[7; 5]);
    fs::remove_file(stored(&run, &state)).unwrap();
    symlink(&outside, stored(&run, &state)).unwrap();
    assert!(matches!(run.open_kept(&state), Err(KeptFault::Unreadable(_))));
    for file in ["kept/../../../../outside.kept", outside.to_str().unwrap()] {
        state.kept.as_mut().unwrap().file = file.into();
        assert!(matches!(run.open_kept(&state), Err(KeptFault::Damaged)));
        backups.discard(state.kept.as_ref().unwrap());
        assert!(outside.exists());
    }
}

#[test]
fn a_state_describes_a_symlink_itself() {
    let site = Site::new();
    symlink("nowhere", site.folder.path().join("link")).unwrap();
    let folder = File::open(site.folder.path()).unwrap();
    let read = |name: &str| State::read(folder.as_fd(), name.as_ref()).unwrap();
    assert_eq!(read("link").map(|state| (state.kind, state.target)), Some((Kind::Symlink, Some("nowhere".into()))));
    assert_eq!(read("nowhere"), None);
    read_xattrs(folder.as_fd(), "link".as_ref()).unwrap();
}

const PLAIN: LinkOrCopy = LinkOrCopy { anchor: true, disposable: false, link_if_copy_fails: false };

/// A small file with a second name.
fn hard_linked(site: &Site) -> (PathBuf, State) {
    let (path, state) = site.file("a", b"text");
    fs::hard_link(&path, site.folder.path().join("b")).unwrap();
    (path, State { links: 2, ..state })
}

#[test]
fn a_name_is_kept_by_a_link_unless_the_file_is_small_and_can_still_be_written() {
    let (site, _run, _journal, backups) = begin();
    let choice = |path: &Path, state: &State, how| {
        let kept = backups.link_or_copy(CWD, path, state, how).unwrap().unwrap();
        (kept.how == KeptHow::Link, kept.anchor.is_some(), kept.is_disposable())
    };
    let (path, state) = site.file("alone", b"text");
    assert_eq!(choice(&path, &state, PLAIN), (true, false, false));
    let open = State { open: true, ..state };
    assert_eq!(choice(&path, &open, PLAIN), (false, false, false));
    let (path, state) = hard_linked(&site);
    assert_eq!(choice(&path, &state, PLAIN), (false, true, false));
    assert_eq!(choice(&path, &state, LinkOrCopy { anchor: false, ..PLAIN }), (false, false, false));
    assert_eq!(choice(&path, &state, LinkOrCopy { disposable: true, ..PLAIN }), (true, true, true));
    assert_eq!(choice(&path, &State { size: SMALL_FILE + 1, ..state }, PLAIN), (true, true, false));
}

#[test]
fn a_link_stands_in_for_a_failed_copy_only_on_request_and_never_for_a_postponed_one() {
    let (site, _run, _journal, backups) = begin();
    let (path, state) = hard_linked(&site);
    let attempt = |link_if_copy_fails, error: fn() -> NotBackedUp<()>| {
        let how = LinkOrCopy { link_if_copy_fails, ..PLAIN };
        backups.link_or_copy_with(CWD, &path, &mut state.clone(), how, |_| Err(error()))
    };
    let failure = || NotBackedUp::Failed(BackupError::Failed("no".into()));
    assert!(matches!(attempt(true, failure), Ok(Some(Kept { how: KeptHow::Link, .. }))));
    assert!(matches!(attempt(false, failure), Err(NotBackedUp::Failed(_))));
    assert!(matches!(attempt(true, || NotBackedUp::Later(())), Err(NotBackedUp::Later(()))));
}
