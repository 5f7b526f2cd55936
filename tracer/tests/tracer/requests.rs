//! Which calls reach the handler, and how their arguments read.

use agent_trace_tracer::{HeldCall, Launch, Request};

use crate::scene::{names, python, scenes};

#[test]
fn opens_that_reach_no_content_are_not_held() {
    let script = "
os.chdir(os.environ['HOME'])
for flags in os.O_PATH | os.O_WRONLY, os.O_DIRECTORY, os.O_TMPFILE | os.O_WRONLY, os.O_RDONLY, os.O_TRUNC, os.O_RDWR:
    libc.open(b'file', flags, 0)
    libc.syscall(437, -100, b'file', (ctypes.c_uint64 * 3)(flags, 0, 0), ctypes.c_size_t(24))";
    for scene in scenes() {
        for trap_reads in [true, false] {
            let (sender, seen) = std::sync::mpsc::channel();
            let outcome = scene.launch(Launch { argv: python(script), trap_reads, ..Launch::default() }, move |call| {
                if let (Request::Open { write, truncate, .. }, true) = (call.request(), names(&call, "file")) {
                    sender.send((*write, *truncate)).unwrap();
                }
                call.allow();
            });
            outcome.ok();
            let held = [[(false, false); 2], [(false, true); 2], [(true, false); 2]];
            assert_eq!(seen.try_iter().collect::<Vec<_>>(), held[usize::from(!trap_reads)..].concat());
        }
    }
}

#[test]
fn bad_arguments_fail_as_they_would_untraced() {
    let script = "
import mmap
pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
edge = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
libc.mprotect(ctypes.c_void_p(edge), mmap.PAGESIZE, 0)
pages[mmap.PAGESIZE - 5:mmap.PAGESIZE] = b'edge\\0'
print(libc.mkdir(ctypes.c_void_p(edge - 5), 0o700))
pages[mmap.PAGESIZE - 1] = 1
for path in ctypes.c_void_p(edge - 5), None, b'', b'x/' * 2048:
    print(libc.mkdir(path, 0o700), ctypes.get_errno())";
    for scene in scenes() {
        let made = |call: &HeldCall| matches!(call.request(), Request::Mkdir { .. }).then(|| names(call, "edge"));
        assert_eq!(scene.observe(python(script), made), (vec![true], "0\n-1 14\n-1 14\n-1 2\n-1 36\n".into()));
    }
}

#[test]
fn an_acl_reads_as_a_mode() {
    let script = "
import struct
def acl(*entries):
    return struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *entry) for entry in entries)
def put(name, value):
    libc.setxattr(b'.', name, value, len(value), 0)
put(b'system.posix_acl_access', acl((1, 7, -1), (4, 5, -1), (32, 2, -1)))
put(b'system.posix_acl_default', acl((1, 6, -1), (2, 7, 12), (4, 0, -1), (16, 7, -1), (32, 0, -1)))
libc.removexattr(b'.', b'system.posix_acl_default')
put(b'user.note', b'')";
    for scene in scenes() {
        let acl = |call: &HeldCall| match *call.request() {
            Request::Acl { default, grants, extended, .. } => Some((default, grants, extended)),
            _ => None,
        };
        let expected = [(false, Some(0o752), false), (true, Some(0o670), true), (true, None, false)];
        assert_eq!(scene.observe(python(script), acl).0, expected);
    }
}

#[test]
fn a_listen_has_its_address() {
    let script = "
import _socket
for family, address in (_socket.AF_INET, ('127.0.0.1', 0)), (_socket.AF_UNIX, 'socket'):
    server = _socket.socket(family)
    server.bind(address)
    server.listen()
    print('%s:%d' % server.getsockname() if family == _socket.AF_INET else 'none')
libc.listen(1, 1)";
    for scene in scenes() {
        let address = |call: &HeldCall| match call.request() {
            Request::Listen { address } => Some(address.map_or("none\n".into(), |address| format!("{address}\n"))),
            _ => None,
        };
        let (addresses, output) = scene.observe(python(script), address);
        assert_eq!(addresses.concat(), output);
    }
}

#[test]
fn a_long_command_line_is_read_whole() {
    let script = "os.execv('/bin/true', ['marked', '', 'x' * 100_000] + [str(n) for n in range(20_000)])";
    for scene in scenes() {
        let argv = |call: &HeldCall| match call.request() {
            Request::Exec { argv, .. } if argv[0] == "marked" => Some(argv.clone()),
            _ => None,
        };
        let argv = scene.observe(python(script), argv).0.remove(0);
        assert_eq!((argv.len(), argv[1].len(), argv[2].len()), (20_003, 0, 100_000));
        assert_eq!(argv[20_002], "19999");
    }
}
