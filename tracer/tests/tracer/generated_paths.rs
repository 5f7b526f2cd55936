//! Path resolution against the kernel's own answer, on generated trees, seen directly and from inside bwrap.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use agent_trace_tracer::{Glance, HeldCall, Reach, Request, ResolveError, Stat, Target};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::scene::{Scene, path_of, python, scenes};

/// Makes one marked call for each query, and prints what the kernel reached: an errno, or an inode and its name.
const ORACLE: &str = r#"
os.chdir(sys.argv[1])
os.dup2(os.open("top", os.O_PATH), 7)
for how, path in zip(sys.argv[2::2], map(os.fsencode, sys.argv[3::2])):
    folder = 7 if "d" in how else -100
    flags = os.O_NOFOLLOW if "n" in how else 0
    if "c" in how or "r" in how:
        flags |= os.O_RDWR | os.O_APPEND | (os.O_CREAT if "c" in how else 0)
        request = (ctypes.c_uint64 * 3)(flags, 0o600 if "c" in how else 0, 0x10 if "r" in how else 0)
        file = libc.syscall(437, folder, path, request, ctypes.c_size_t(24))
    else:
        libc.fchownat(folder, path, -1, -1, 0x100 if flags else 0)
        file = libc.openat(folder, path, os.O_PATH | flags)
    if file < 0:
        print(ctypes.get_errno())
    else:
        print(os.fstat(file).st_ino, os.readlink(b"/proc/self/fd/%d" % file).hex())
        os.close(file)
"#;

const NAMES: [&[u8]; 4] = [b"a", b"b", b"c (deleted)", b"\xff \n"];
const MOST_ENTRIES: usize = 12;
const MOST_LINK_STEPS: usize = 3;
const MOST_QUERY_STEPS: usize = 5;
/// The tree lies so deep that no chain of `..` can lead out of the scene.
const PADDING: usize = MOST_ENTRIES * MOST_LINK_STEPS + MOST_QUERY_STEPS;

#[derive(Clone)]
struct Route {
    /// `@` stands for the tree's absolute path.
    start: &'static str,
    steps: Vec<&'static [u8]>,
    trailing_slash: bool,
}

impl Route {
    fn spell(&self, tree: &Path) -> OsString {
        let mut path = self.start.replace('@', tree.to_str().unwrap()).into_bytes();
        path.extend(self.steps.join(&b'/'));
        path.extend(self.trailing_slash.then_some(b'/'));
        OsString::from_vec(path)
    }
}

impl std::fmt::Debug for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.spell(Path::new("@")).fmt(formatter)
    }
}

#[derive(Clone, Debug)]
enum Entry {
    Folder,
    File,
    Symlink(Route),
}

fn route(most_steps: usize) -> impl Strategy<Value = Route> {
    let start = prop_oneof![
        5 => Just(""),
        2 => Just("@/"),
        2 => select(&["/proc/self/cwd/", "/dev/fd/7/", "/proc/thread-self/root@//", "/proc/self/../self/fd/7/"][..]),
    ];
    let step = prop_oneof![3 => select(&NAMES[..]), 1 => select(vec![&b".."[..], b".", b"top"])];
    let steps = prop_oneof![prop::collection::vec(step.clone(), 1..=2), prop::collection::vec(step, 1..=most_steps)];
    (start, steps, prop::bool::weighted(0.1)).prop_map(|(start, steps, trailing_slash)| Route {
        start,
        steps,
        trailing_slash,
    })
}

fn tree() -> impl Strategy<Value = Vec<(prop::sample::Index, &'static [u8], Entry)>> {
    let entry = prop_oneof![2 => Just(Entry::Folder), 1 => Just(Entry::File), 2 => route(MOST_LINK_STEPS).prop_map(Entry::Symlink)];
    prop::collection::vec((any::<prop::sample::Index>(), select(&NAMES[..]), entry), 6..=MOST_ENTRIES)
}

/// `d`: from descriptor 7. `n`: not following. `c`: create. `r`: with `RESOLVE_IN_ROOT`.
fn queries() -> impl Strategy<Value = Vec<(&'static str, Route)>> {
    let how = select(&["", "", "d", "n", "dn", "c", "dc", "cn", "r", "drc"][..]);
    prop::collection::vec((how, route(MOST_QUERY_STEPS)), 1..300)
}

struct Seen {
    name: Vec<u8>,
    glance: Glance,
    target: Result<Target, ResolveError>,
    /// What `Target::at` led to.
    reached: Option<Stat>,
}

fn look(call: &HeldCall) -> Option<Seen> {
    let is_marked = matches!(call.request(), Request::Chown { .. } | Request::Open { append: true, .. });
    let path = path_of(call).filter(|_| is_marked)?;
    let target = call.resolve(path);
    let reached = target.as_ref().ok().and_then(|target| Stat::at(target.at().0, target.at().1).unwrap());
    let last_name = std::cell::RefCell::new(Vec::new());
    let glance = call.glance(path, |name| {
        last_name.replace(name.to_vec());
        true
    });
    Some(Seen { name: last_name.into_inner(), glance, target, reached })
}

fn compare(seen: &Seen, kernel: &str, host_name: impl Fn(PathBuf) -> PathBuf) -> Result<(), TestCaseError> {
    let Some((inode, name)) = kernel.split_once(' ') else {
        let errno: i32 = kernel.parse().unwrap();
        match &seen.target {
            // A create with a trailing slash fails before the last component is looked up.
            Err(ResolveError::Doomed { errno: ours, .. }) => prop_assert!(*ours == errno || errno == libc::EISDIR),
            Ok(Target { stat: None, .. }) => prop_assert!(matches!(errno, libc::ENOENT | libc::EISDIR)),
            Ok(Target { stat: Some(stat), .. }) => prop_assert!(stat.is_folder() && errno == libc::EISDIR),
            Err(error) => prop_assert!(false, "{error}"),
        }
        prop_assert!(seen.glance != Glance::Missing || errno == libc::ENOENT);
        return Ok(());
    };
    let bytes = (0..name.len()).step_by(2).map(|at| u8::from_str_radix(&name[at..at + 2], 16).unwrap());
    let (inode, name) = (inode.parse::<u64>().unwrap(), host_name(OsString::from_vec(bytes.collect()).into()));
    let target = seen.target.as_ref().map_err(|error| TestCaseError::fail(error.to_string()))?;
    prop_assert_eq!((target.path.as_os_str(), target.reach), (name.as_os_str(), Reach::Host));
    prop_assert!(target.stat.is_none_or(|stat| stat.ino == inode));
    prop_assert_eq!(seen.reached.map(|stat| stat.ino), target.stat.map(|stat| stat.ino));
    match seen.glance {
        Glance::Named { ino, .. } => prop_assert_eq!((ino, &*seen.name), (inode, name.file_name().unwrap().as_bytes())),
        Glance::Missing => prop_assert!(target.stat.is_none()),
        Glance::Unsure => {}
    }
    Ok(())
}

fn check(
    scene: &Scene,
    sandboxed: bool,
    entries: &[(prop::sample::Index, &[u8], Entry)],
    queries: &[(&str, Route)],
) -> Result<(), TestCaseError> {
    let callers_root = if sandboxed { Path::new("/mnt") } else { &scene.root };
    let inner: PathBuf = std::iter::repeat_n("p", PADDING).collect();
    let mut folders = vec![scene.path(&inner), scene.path(&inner).join("top")];
    std::fs::create_dir_all(&folders[1]).unwrap();
    for (folder, name, entry) in entries {
        let path = folder.get(&folders).join(OsStr::from_bytes(name));
        match entry {
            _ if path.symlink_metadata().is_ok() => {}
            Entry::Folder => std::fs::create_dir(&path).map(|()| folders.push(path)).unwrap(),
            Entry::File => std::fs::write(path, "").unwrap(),
            Entry::Symlink(route) => std::os::unix::fs::symlink(route.spell(&callers_root.join(&inner)), path).unwrap(),
        }
    }
    let mut argv = Vec::new();
    if sandboxed {
        argv.extend(
            "bwrap --ro-bind / / --dev /dev --unshare-pid --proc /proc --bind . /mnt".split(' ').map(OsString::from),
        );
    }
    argv.extend(python(ORACLE));
    argv.push(callers_root.join(&inner).into());
    argv.extend(queries.iter().flat_map(|(how, route)| [how.into(), route.spell(&callers_root.join(&inner))]));

    let (seen, output) = scene.observe(argv, look);
    prop_assert_eq!((seen.len(), output.lines().count()), (queries.len(), queries.len()), "{}", output);
    for ((seen, kernel), query) in seen.iter().zip(output.lines()).zip(queries) {
        let host_name = |name: PathBuf| scene.root.join(name.strip_prefix(callers_root).unwrap());
        compare(seen, kernel, host_name).map_err(|error| {
            TestCaseError::fail(format!("{error}\n{query:?}\nkernel: {kernel}\n{:?}\n{:?}", seen.glance, seen.target))
        })?;
    }
    Ok(())
}

/// `PROPTEST_CASES` asks for a longer run.
fn config() -> Config {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { 5 };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn resolution_agrees_with_the_kernel(entries in tree(), queries in queries()) {
        scenes().try_for_each(|scene| check(&scene, false, &entries, &queries))?;
    }

    #[test]
    fn resolution_agrees_with_the_kernel_inside_a_sandbox(entries in tree(), queries in queries()) {
        scenes().try_for_each(|scene| check(&scene, true, &entries, &queries))?;
    }
}
