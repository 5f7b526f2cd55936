//! The process tree, as `/proc` shows it now.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{proc, sys};

/// The live processes below `of`, parents first.
pub fn descendants(of: i32) -> Vec<i32> {
    // Where the kernel does not list children, every process's parent has to be read.
    let scanned = (!Path::new("/proc/thread-self/children").exists()).then(children_by_parent);
    let mut found = vec![of];
    let mut seen = FxHashSet::from_iter([of]);
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = match &scanned {
            Some(children) => children.get(&parent).cloned().unwrap_or_default(),
            None => listed_children(parent),
        };
        found.extend(children.into_iter().filter(|&child| seen.insert(child)));
        next += 1;
    }
    // A process whose first thread has exited shows as a zombie while the others run.
    let is_live = |pid| proc::stat(pid).is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1);
    found.into_iter().skip(1).filter(|&pid| is_live(pid)).collect()
}

/// Kills everything below `of`, bar the calling process. If `of` is a subreaper, not even a fork in progress escapes.
pub fn kill_descendants(of: i32) {
    let mut signalled = FxHashSet::from_iter([proc::own_pid()]);
    // A listing can miss a process that moves to a new parent just then, so one empty round is not enough.
    let mut empty_rounds = 0;
    while empty_rounds < 2 {
        let fresh: Vec<i32> = descendants(of).into_iter().filter(|&pid| signalled.insert(pid)).collect();
        empty_rounds = if fresh.is_empty() { empty_rounds + 1 } else { 0 };
        for pid in fresh {
            // It may have exited by itself.
            let _ = sys::signal::send(pid, libc::SIGKILL);
        }
    }
}

/// Whether `ancestor` is above `pid`. No process descends from itself.
pub fn descends_from(pid: i32, ancestor: i32) -> bool {
    let parent_of = |pid| proc::stat(pid).ok().map(|stat| stat.ppid);
    let mut chain = vec![pid];
    let mut gone = FxHashSet::default();
    while let Some(&highest) = chain.last() {
        match parent_of(highest) {
            Some(parent) if parent == ancestor => return true,
            Some(parent) if parent == 0 || chain.contains(&parent) => return false,
            Some(parent) => chain.push(parent),
            // It has just exited, so its child has a new parent. If it comes up again, it is merely hidden.
            None if gone.insert(highest) => drop(chain.pop()),
            None => return false,
        }
    }
    false
}

fn listed_children(pid: i32) -> Vec<i32> {
    let lists = proc::numbered_entries(&format!("/proc/{pid}/task"))
        .filter_map(|thread| String::from_utf8(proc::read(pid, &format!("task/{thread}/children")).ok()?).ok());
    lists.collect::<String>().split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn children_by_parent() -> FxHashMap<i32, Vec<i32>> {
    let mut children: FxHashMap<i32, Vec<i32>> = FxHashMap::default();
    for stat in proc::numbered_entries("/proc").filter_map(|pid| proc::stat(pid).ok()) {
        children.entry(stat.ppid).or_default().push(stat.pid);
    }
    children
}
