//! The system calls that the tracer acts on. This one table drives the filter, the decoder and the manual.

/// The calling convention of a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    X86_64,
    Aarch64,
    I386,
}

impl Abi {
    /// The conventions that a process on this machine can use and that the table describes, the native one first.
    pub const HERE: &[Abi] = if cfg!(target_arch = "x86_64") { &[Abi::X86_64, Abi::I386] } else { &[Abi::Aarch64] };

    /// The kernel's `AUDIT_ARCH_*` value.
    pub(crate) const fn audit_arch(self) -> u32 {
        match self {
            Abi::X86_64 => 0xc000_003e,
            Abi::Aarch64 => 0xc000_00b7,
            Abi::I386 => 0x4000_0003,
        }
    }

    pub(crate) fn from_audit_arch(arch: u32) -> Option<Abi> {
        Abi::HERE.iter().copied().find(|abi| abi.audit_arch() == arch)
    }

    pub(crate) fn pointer_size(self) -> usize {
        if self == Abi::I386 { 4 } else { 8 }
    }
}

/// How a call names the file that it acts on. Its other arguments follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Path,
    /// A path whose last symlink is not followed.
    LinkPath,
    /// A folder's descriptor and a path.
    At,
    /// The same, with `AT_*` flags in the argument of this index.
    AtFlags(usize),
    Descriptor,
}

/// A call that is decoded into a [`Request`](crate::Request).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Open,
    Creat,
    OpenHow,
    Truncate,
    /// The length comes in two 32-bit halves.
    Truncate64,
    Unlink,
    UnlinkOrRmdir,
    Rmdir,
    Rename,
    RenameWithFlags,
    Link,
    Symlink,
    Mkdir,
    Mknod,
    Chmod,
    /// Takes 16-bit ids on i386.
    Chown16,
    Chown,
    SetXattr,
    SetXattrArgs,
    RemoveXattr,
    Times,
    Exec,
    Bind,
    Listen,
    Connect,
    /// i386's multiplexer, for `bind`, `connect` and `listen`.
    Socketcall,
    Sync,
    /// Syncs only if the argument of this index has one of these flags.
    SyncWith(usize, &'static [i32]),
    /// Only the requests that delete a subvolume.
    Ioctl,
}

/// What the first argument of a signalling call names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    ProcessOrGroup,
    Process,
    Thread,
    Pidfd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Hold(Operation, Form),
    /// Kept from shielded processes, and held if it would harm another outside the run. The signal is in the argument of this index.
    Shield(Aim, usize),
    /// Released, but from then on a caller may see other mounts or another root than the supervisor.
    NoteMounts,
    /// Released, once a process whose handler can interrupt calls has been seized.
    NoteHandler,
    /// Released, once the thread that it attaches to is no longer seized.
    YieldToDebugger,
    /// Released, and the caller is kept open to inspection. This many arguments are ids.
    FollowIds(usize),
    /// The filter answers with this error.
    Fail(i32),
    StayDumpable,
    NoListener,
    NoUntracedChild,
    NoOpaqueClone,
}

/// One row of the table.
#[derive(Debug)]
pub struct Syscall {
    pub name: &'static str,
    numbers: [u32; 3],
    pub(crate) treatment: Treatment,
}

impl Syscall {
    pub fn number(&self, abi: Abi) -> Option<u32> {
        Some(self.numbers[abi as usize]).filter(|&number| number != NONE)
    }

    /// Whether the call is decoded for the [`Handler`](crate::Handler), as those on files are.
    pub fn is_held(&self) -> bool {
        matches!(self.treatment, Hold(..))
    }

    /// What becomes of the call, in the manual's words.
    pub fn summary(&self) -> &'static str {
        match self.treatment {
            Hold(Open | Creat | OpenHow, _) => "held: open",
            Hold(Truncate | Truncate64, _) => "held: truncate",
            Hold(Unlink | UnlinkOrRmdir | Rmdir, _) => "held: delete",
            Hold(Rename | RenameWithFlags, _) => "held: rename",
            Hold(Link, _) => "held: hard link",
            Hold(Symlink | Mkdir | Mknod, _) => "held: create",
            Hold(Chmod, _) => "held: mode",
            Hold(Chown | Chown16, _) => "held: owner",
            Hold(SetXattr | SetXattrArgs | RemoveXattr, _) => "held: ACL or extended attribute",
            Hold(Times, _) => "held: times",
            Hold(Exec, _) => "held: exec",
            Hold(Bind | Listen | Connect | Socketcall, _) => "held: connect, listen, or bind a Unix socket to a path",
            Hold(Sync, _) => "held until the store is synced",
            Hold(SyncWith(..), _) => "the same, if a flag asks for a sync",
            Hold(Ioctl, _) => "deleting a btrfs subvolume is refused, since its files cannot be kept",
            Shield(..) => {
                "kept from the supervisor and the front; held if it would end or stop a process outside the run"
            }
            NoteMounts => "released; paths are then checked against the caller's mounts",
            NoteHandler => "notify only: a handler without `SA_RESTART` has the process's signals traced",
            YieldToDebugger => "notify only: that tracing ends for a thread that a debugger attaches to",
            FollowIds(_) => "root without `CAP_SYS_PTRACE` only: released, and the caller is made dumpable again",
            Fail(libc::ENOSYS) => "fails with `ENOSYS`",
            Fail(_) => "fails with `EPERM`",
            StayDumpable => "`PR_SET_DUMPABLE 0` succeeds and does nothing",
            NoListener => "a new listener fails with `EBUSY`",
            NoUntracedChild => "plain stops only: `CLONE_UNTRACED` fails with `EPERM`",
            NoOpaqueClone => "plain stops only: fails with `ENOSYS`",
        }
    }

    pub fn named(name: &str) -> Option<&'static Syscall> {
        SYSCALLS.iter().find(|row| row.name == name)
    }

    pub(crate) fn find(abi: Abi, number: u32) -> Option<&'static Syscall> {
        SYSCALLS.iter().find(|row| row.number(abi) == Some(number))
    }
}

use Form::{At, AtFlags, Descriptor, LinkPath, Path};
use Operation::*;
use Treatment::*;

const NONE: u32 = u32::MAX;

const fn row(name: &'static str, numbers: [u32; 3], treatment: Treatment) -> Syscall {
    Syscall { name, numbers, treatment }
}

/// Numbers are for x86-64, aarch64 and i386. The commonest call comes first.
#[rustfmt::skip]
pub static SYSCALLS: &[Syscall] = &[
    row("openat",            [ 257,   56,  295], Hold(Open, At)),
    row("open",              [   2, NONE,    5], Hold(Open, Path)),
    row("creat",             [  85, NONE,    8], Hold(Creat, Path)),
    row("openat2",           [ 437,  437,  437], Hold(OpenHow, At)),
    row("truncate",          [  76,   45,   92], Hold(Truncate, Path)),
    row("ftruncate",         [  77,   46,   93], Hold(Truncate, Descriptor)),
    row("truncate64",        [NONE, NONE,  193], Hold(Truncate64, Path)),
    row("ftruncate64",       [NONE, NONE,  194], Hold(Truncate64, Descriptor)),
    row("unlink",            [  87, NONE,   10], Hold(Unlink, Path)),
    row("unlinkat",          [ 263,   35,  301], Hold(UnlinkOrRmdir, At)),
    row("rmdir",             [  84, NONE,   40], Hold(Rmdir, Path)),
    row("rename",            [  82, NONE,   38], Hold(Rename, Path)),
    row("renameat",          [ 264,   38,  302], Hold(Rename, At)),
    row("renameat2",         [ 316,  276,  353], Hold(RenameWithFlags, At)),
    row("link",              [  86, NONE,    9], Hold(Link, LinkPath)),
    row("linkat",            [ 265,   37,  303], Hold(Link, AtFlags(4))),
    row("symlink",           [  88, NONE,   83], Hold(Symlink, Path)),
    row("symlinkat",         [ 266,   36,  304], Hold(Symlink, At)),
    row("mkdir",             [  83, NONE,   39], Hold(Mkdir, Path)),
    row("mkdirat",           [ 258,   34,  296], Hold(Mkdir, At)),
    row("mknod",             [ 133, NONE,   14], Hold(Mknod, Path)),
    row("mknodat",           [ 259,   33,  297], Hold(Mknod, At)),
    row("chmod",             [  90, NONE,   15], Hold(Chmod, Path)),
    row("fchmod",            [  91,   52,   94], Hold(Chmod, Descriptor)),
    row("fchmodat",          [ 268,   53,  306], Hold(Chmod, At)),
    row("fchmodat2",         [ 452,  452,  452], Hold(Chmod, AtFlags(3))),
    row("chown",             [  92, NONE,  182], Hold(Chown16, Path)),
    row("lchown",            [  94, NONE,   16], Hold(Chown16, LinkPath)),
    row("fchown",            [  93,   55,   95], Hold(Chown16, Descriptor)),
    row("chown32",           [NONE, NONE,  212], Hold(Chown, Path)),
    row("lchown32",          [NONE, NONE,  198], Hold(Chown, LinkPath)),
    row("fchown32",          [NONE, NONE,  207], Hold(Chown, Descriptor)),
    row("fchownat",          [ 260,   54,  298], Hold(Chown, AtFlags(4))),
    row("setxattr",          [ 188,    5,  226], Hold(SetXattr, Path)),
    row("lsetxattr",         [ 189,    6,  227], Hold(SetXattr, LinkPath)),
    row("fsetxattr",         [ 190,    7,  228], Hold(SetXattr, Descriptor)),
    row("setxattrat",        [ 463,  463,  463], Hold(SetXattrArgs, AtFlags(2))),
    row("removexattr",       [ 197,   14,  235], Hold(RemoveXattr, Path)),
    row("lremovexattr",      [ 198,   15,  236], Hold(RemoveXattr, LinkPath)),
    row("fremovexattr",      [ 199,   16,  237], Hold(RemoveXattr, Descriptor)),
    row("removexattrat",     [ 466,  466,  466], Hold(RemoveXattr, AtFlags(2))),
    row("utime",             [ 132, NONE,   30], Hold(Times, Path)),
    row("utimes",            [ 235, NONE,  271], Hold(Times, Path)),
    row("futimesat",         [ 261, NONE,  299], Hold(Times, At)),
    row("utimensat",         [ 280,   88,  320], Hold(Times, AtFlags(3))),
    row("utimensat_time64",  [NONE, NONE,  412], Hold(Times, AtFlags(3))),
    row("execve",            [  59,  221,   11], Hold(Exec, Path)),
    row("execveat",          [ 322,  281,  358], Hold(Exec, AtFlags(4))),
    row("bind",              [  49,  200,  361], Hold(Bind, Descriptor)),
    row("listen",            [  50,  201,  363], Hold(Listen, Descriptor)),
    row("connect",           [  42,  203,  362], Hold(Connect, Descriptor)),
    row("socketcall",        [NONE, NONE,  102], Hold(Socketcall, Descriptor)),
    row("fsync",             [  74,   82,  118], Hold(Sync, Descriptor)),
    row("fdatasync",         [  75,   83,  148], Hold(Sync, Descriptor)),
    row("sync",              [ 162,   81,   36], Hold(Sync, Descriptor)),
    row("syncfs",            [ 306,  267,  344], Hold(Sync, Descriptor)),
    row("sync_file_range",   [ 277,   84,  314], Hold(Sync, Descriptor)),
    row("msync",             [  26,  227,  144], Hold(SyncWith(2, &[libc::MS_SYNC]), Descriptor)),
    row("pwritev2",          [ 328,  287,  379], Hold(SyncWith(5, &[libc::RWF_DSYNC, libc::RWF_SYNC]), Descriptor)),
    row("ioctl",             [  16,   29,   54], Hold(Ioctl, Descriptor)),
    row("kill",              [  62,  129,   37], Shield(Aim::ProcessOrGroup, 1)),
    row("tkill",             [ 200,  130,  238], Shield(Aim::Thread, 1)),
    row("tgkill",            [ 234,  131,  270], Shield(Aim::Process, 2)),
    row("rt_sigqueueinfo",   [ 129,  138,  178], Shield(Aim::Process, 1)),
    row("rt_tgsigqueueinfo", [ 297,  240,  335], Shield(Aim::Process, 2)),
    row("pidfd_send_signal", [ 424,  424,  424], Shield(Aim::Pidfd, 1)),
    row("mount",             [ 165,   40,   21], NoteMounts),
    row("umount",            [NONE, NONE,   22], NoteMounts),
    row("umount2",           [ 166,   39,   52], NoteMounts),
    row("move_mount",        [ 429,  429,  429], NoteMounts),
    row("fsmount",           [ 432,  432,  432], NoteMounts),
    row("open_tree",         [ 428,  428,  428], NoteMounts),
    row("open_tree_attr",    [ 467,  467,  467], NoteMounts),
    row("chroot",            [ 161,   51,   61], NoteMounts),
    row("pivot_root",        [ 155,   41,  217], NoteMounts),
    row("setns",             [ 308,  268,  346], NoteMounts),
    row("rt_sigaction",      [  13,  134,  174], NoteHandler),
    row("ptrace",            [ 101,  117,   26], YieldToDebugger),
    row("setuid",            [ 105,  146, NONE], FollowIds(1)),
    row("setgid",            [ 106,  144, NONE], FollowIds(1)),
    row("setreuid",          [ 113,  145, NONE], FollowIds(2)),
    row("setregid",          [ 114,  143, NONE], FollowIds(2)),
    row("setresuid",         [ 117,  147, NONE], FollowIds(3)),
    row("setresgid",         [ 119,  149, NONE], FollowIds(3)),
    row("setfsuid",          [ 122,  151, NONE], FollowIds(1)),
    row("setfsgid",          [ 123,  152, NONE], FollowIds(1)),
    row("io_uring_setup",    [ 425,  425,  425], Fail(libc::ENOSYS)),
    row("open_by_handle_at", [ 304,  265,  342], Fail(libc::EPERM)),
    row("prctl",             [ 157,  167,  172], StayDumpable),
    row("seccomp",           [ 317,  277,  354], NoListener),
    row("clone",             [  56,  220,  120], NoUntracedChild),
    row("clone3",            [ 435,  435,  435], NoOpaqueClone),
];

/// Opens with one of these flags reach no file's content. `O_TMPFILE` includes `O_DIRECTORY`.
pub(crate) const HARMLESS_OPEN_FLAGS: i32 = libc::O_PATH | libc::O_DIRECTORY;
/// Opens with one of these flags can change a file.
pub(crate) const CHANGING_OPEN_FLAGS: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

/// These neither end nor stop a process.
pub(crate) const HARMLESS_SIGNALS: [i32; 5] = [0, libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// `BTRFS_IOC_SNAP_DESTROY` and `BTRFS_IOC_SNAP_DESTROY_V2`.
pub(crate) const DELETE_SUBVOLUME: [i32; 2] = [0x5000_940f, 0x5000_943f];

pub(crate) const SOCKETCALL_BIND: u64 = 2;
pub(crate) const SOCKETCALL_CONNECT: u64 = 3;
pub(crate) const SOCKETCALL_LISTEN: u64 = 4;
