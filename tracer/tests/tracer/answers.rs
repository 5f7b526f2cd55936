//! The ways of answering a held call.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use agent_trace_tracer::{CommandEvent, HeldCall, Request, ResolveError};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::scene::{eventually, names, path_of, python, scenes, sh, signal};

#[test]
fn each_answer_reaches_the_caller() {
    let script = "
for name in b'allow', b'refuse', b'drop', b'pretend':
    ctypes.set_errno(0)
    print(libc.mkdir(name, 0o700), ctypes.get_errno(), os.path.exists(name))";
    for scene in scenes() {
        let outcome = scene.trace(python(script), |call| match path_of(&call).unwrap().name() {
            b"refuse" => call.refuse(libc::EROFS),
            b"drop" => drop(call),
            b"pretend" => call.pretend(),
            _ => call.allow(),
        });
        assert_eq!(outcome.ok(), "0 0 True\n-1 30 False\n-1 13 False\n0 0 False\n");
    }
}

#[test]
fn a_resize_through_a_descriptor_can_be_refused() {
    for scene in scenes() {
        scene.write("file", "content");
        let outcome = scene.trace(python("print(libc.ftruncate(os.open('file', os.O_WRONLY), 3))"), |call| {
            if !matches!(call.request(), Request::Truncate { path, length: 3 } if path.is_descriptor()) {
                call.allow();
            }
        });
        assert_eq!((outcome.ok().as_str(), scene.path("file").metadata().unwrap().len()), ("-1\n", 7));
    }
}

#[test]
fn a_pretended_open_yields_the_given_file_with_the_callers_flags() {
    let script = "
file = libc.open(b'ghost', os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_APPEND, 0o600)
os.write(file, b' and more')
again = os.open('ghost', os.O_RDONLY | os.O_NOFOLLOW)
print(os.read(again, 99), libc.write(again, b'x', 1), os.get_inheritable(file), os.get_inheritable(again))";
    for scene in scenes() {
        let mut ghost = File::from(memfd_create("ghost", MemfdFlags::CLOEXEC).unwrap());
        ghost.write_all(b"content").unwrap();
        let answer =
            move |call: HeldCall| if names(&call, "ghost") { call.pretend_open(ghost.as_fd()) } else { call.allow() };
        assert_eq!(scene.trace(python(script), answer).ok(), "b'content and more' -1 True False\n");
        assert!(!scene.path("ghost").exists());
    }
}

#[test]
fn others_run_while_a_call_is_held() {
    for scene in scenes() {
        let (held, released) = (Mutex::new(Vec::new()), scene.path("second"));
        let outcome = scene.trace(sh("mkdir first & mkdir second; wait"), move |call| {
            if !names(&call, "first") {
                return call.allow();
            }
            let released = released.clone();
            let wait = move || {
                if eventually(|| released.exists()) {
                    call.allow()
                }
            };
            held.lock().unwrap().push(std::thread::spawn(wait));
        });
        outcome.ok();
        assert!(scene.path("first").exists());
    }
}

#[test]
fn no_answer_from_another_thread_is_lost() {
    let script = "
import _thread
def work(name, done):
    for _ in range(5):
        os.mkdir(name)
        os.rmdir(name)
    done.release()
locks = [_thread.allocate_lock() for _ in range(256)]
for number, lock in enumerate(locks):
    lock.acquire()
    _thread.start_new_thread(work, (str(number), lock))
for lock in locks:
    lock.acquire()";
    for scene in scenes() {
        let (sender, calls) = channel::<HeldCall>();
        let answerer = std::thread::spawn(move || {
            let removers = calls.into_iter().filter_map(|call| {
                let remover = matches!(call.request(), Request::Rmdir { .. }).then(|| call.process().unwrap().id);
                call.allow();
                remover
            });
            removers.collect::<Vec<_>>()
        });
        scene.trace(python(script), move |call| sender.send(call).unwrap()).ok();
        let removers = answerer.join().unwrap();
        assert_eq!(removers, [removers[0]; 256 * 5]);
    }
}

#[test]
fn a_caller_killed_while_held_is_known_to_be_gone() {
    for scene in scenes() {
        let (sender, calls) = channel::<HeldCall>();
        let outcome = scene.trace(sh("exec mkdir never"), move |call| {
            if !names(&call, "never") {
                return call.allow();
            }
            assert!(call.is_waiting() && !call.receipt().has_returned());
            signal(call.thread(), nix::sys::signal::SIGKILL);
            sender.send(call).unwrap();
        });
        assert_eq!(outcome.events, [CommandEvent::Killed(libc::SIGKILL)]);
        let call = calls.recv().unwrap();
        assert!(!call.is_waiting() && call.receipt().has_returned());
        assert!(matches!(call.resolve(path_of(&call).unwrap()), Err(ResolveError::Gone)));
        call.allow();
        assert!(!scene.path("never").exists());
    }
}

#[test]
fn a_receipt_waits_for_the_call_to_return() {
    for scene in scenes() {
        let (sender, receipts) = channel::<agent_trace_tracer::Receipt>();
        let fifo = scene.path("fifo");
        // The open blocks until this thread opens the other end, and the read until it closes that.
        let watcher = std::thread::spawn(move || {
            let receipt = receipts.recv().unwrap();
            let early = (0..200).any(|_| receipt.has_returned());
            let _writer = File::options().write(true).open(fifo).unwrap();
            (early, eventually(|| receipt.has_returned()))
        });
        let outcome = scene.trace(sh("mkfifo fifo; read line < fifo || true"), move |call| {
            let receipt = (names(&call, "fifo") && call.syscall().starts_with("open")).then(|| call.receipt());
            call.allow();
            receipt.into_iter().for_each(|receipt| sender.send(receipt).unwrap());
        });
        outcome.ok();
        assert_eq!(watcher.join().unwrap(), (false, true));
    }
}

#[test]
fn a_handler_that_is_stuck_holds_up_only_its_own_caller() {
    let scene = scenes().next().unwrap();
    let (stuck, second) = (scene.path("stuck"), scene.path("second"));
    let script = "mkdir first & until [ -e stuck ]; do sleep 0.01; done; mkdir second; wait $!";
    let outcome = scene.trace(sh(script), move |call| {
        if names(&call, "first") {
            File::create(&stuck).unwrap();
            assert!(eventually(|| second.exists()));
        }
        call.allow();
    });
    outcome.ok();
    assert!(scene.path("first").exists());
}
