use tracer::PathArg;

use super::*;
use crate::testing::{OVERWRITE, World};

fn path(name: &str) -> PathArg {
    PathArg::from_cwd(name.as_bytes())
}

fn open(name: &str, exclusive: bool) -> Request {
    let (read, write, create, truncate, append) = (false, true, true, true, false);
    Request::Open { path: path(name), read, write, create, exclusive, truncate, append, mode: 0o666 }
}

fn rename(from: &str, to: &str) -> Request {
    Request::Rename { from: path(from), to: path(to), exchange: false, no_replace: false }
}

/// The operation's kind, or the errno with which it is bound to fail.
fn resolved(world: &World, resolver: &Resolver, request: Request) -> Result<OperationKind, i32> {
    let mut call = world.command("sh");
    call.request = request;
    resolver.resolve(&call).0.map(|operation| operation.kind).map_err(|why| match why {
        Unresolved::Futile(errno) => errno,
        Unresolved::FullFolder(_) => libc::ENOTEMPTY,
        _ => -1,
    })
}

#[test]
fn what_a_request_does_depends_on_what_is_on_the_disk() {
    let (world, resolver) = (World::new(), Resolver::new(Mode::Enforce, Vec::new()));
    world.write("file", "1");
    world.write("full/x", "1");
    for (request, expected) in [
        (open("new", false), Ok(OperationKind::Create(policy::Kind::File))),
        (open("file", false), Ok(OVERWRITE)),
        (open("file", true), Err(libc::EEXIST)),
        (open("full", false), Err(libc::EISDIR)),
        (Request::Unlink { path: path("file") }, Ok(OperationKind::Delete)),
        (Request::Unlink { path: path("new") }, Err(libc::ENOENT)),
        (Request::Rmdir { path: path("full") }, Err(libc::ENOTEMPTY)),
        (rename("file", "new"), Ok(OperationKind::Rename { exchange: false })),
        (rename("file", "file"), Err(0)),
        (rename("full", "full/inner"), Err(libc::EINVAL)),
    ] {
        assert_eq!(resolved(&world, &resolver, request.clone()), expected, "{request:?}");
    }
}

#[test]
fn a_futile_call_depends_on_what_its_paths_led_to() {
    let (world, resolver) = (World::new(), Resolver::new(Mode::Enforce, Vec::new()));
    world.write("full/x", "1");
    world.write("other", "1");
    let is_changed = |request, kind, paths| {
        let (mut call, operation) = (world.command("sh"), world.operation(kind, paths));
        call.request = request;
        let paths = || operation.paths().map(|file| (file.path.as_path(), file.stat.as_ref()));
        resolver.resolve(&call).1.iter().any(|lookup| lookup.is_changed_by(&operation.kind, paths()))
    };
    let rmdir = || Request::Rmdir { path: path("full") };
    assert!(is_changed(rename("other", "full"), OperationKind::Rename { exchange: true }, "new full"));
    assert!(is_changed(Request::Unlink { path: path("new") }, OperationKind::Link, "other new"));
    assert!(is_changed(rmdir(), OperationKind::Delete, "full/x"));
    assert!(!is_changed(rmdir(), OperationKind::Delete, "other"));
    assert!(!is_changed(Request::Mkdir { path: path("full"), mode: 0 }, OperationKind::Delete, "full/x"));
}

#[test]
fn an_unreadable_change_is_refused_and_an_unreadable_read_is_not() {
    let call = World::new().command("sh");
    let stop = |mode, changes| Resolver::new(mode, Vec::new()).unreadable(&call, changes, "why".into());
    assert!(matches!(stop(Mode::Enforce, true), Stop::Refuse(line) if line.call.op == Op::Delete));
    assert!(matches!(stop(Mode::Observe, true), Stop::Unchecked(_)));
    assert!(matches!(stop(Mode::Enforce, false), Stop::Skip(Skip::UnknownRead)));
}

#[test]
fn a_dry_run_resolves_in_the_tree_that_it_has_pretended() {
    let (world, resolver) = (World::with(Mode::DryRun, &[]), Resolver::new(Mode::DryRun, Vec::new()));
    let (file, mv) = (world.write("a", "1"), world.command("mv"));
    let reply = resolver.pretend(&world.judge(&mv, OperationKind::Rename { exchange: false }, "a b"), &world.context);
    assert!(matches!(reply, Some(Reply::Substitute(Substitute::Success))) && file.exists());
    assert_eq!(resolved(&world, &resolver, Request::Unlink { path: path("a") }), Err(libc::ENOENT));
    assert_eq!(resolved(&world, &resolver, Request::Unlink { path: path("b") }), Ok(OperationKind::Delete));
}

#[test]
fn a_futile_call_that_could_destroy_is_failed_here_unless_its_error_is_in_doubt() {
    let (world, resolver) = (World::new(), Resolver::new(Mode::Enforce, Vec::new()));
    world.write("folder/x", "1");
    world.write("file", "1");
    for (request, expected) in [
        (rename("file", "folder"), true),
        (Request::Unlink { path: path("missing") }, true),
        (rename("folder", "/proc/version"), false),
        (Request::Mkdir { path: path("folder"), mode: 0o777 }, false),
    ] {
        let mut call = world.command("sh");
        call.request = request;
        let (Err(Unresolved::Futile(errno)), lookups) = resolver.resolve(&call) else { panic!("it is not futile") };
        assert_eq!(is_failed_here(&call.request, errno, &lookups), expected, "{:?}", call.request);
    }
}
