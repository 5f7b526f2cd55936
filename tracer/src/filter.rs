//! Compiles the syscall table into a seccomp filter.
//!
//! A short prologue picks the ABI, and a binary search the row. The kernel runs the filter for every call number when it
//! is installed, so a plain list would slow each launch. seccompiler compiles a row's tests of the arguments. It knows
//! one architecture and no notify action, so its architecture check is cut off and its "match" is rewritten.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

use crate::backend::{Method, Trap};
use crate::shield::Shield;
use crate::table::{
    Abi, Aim, CHANGING_OPEN_FLAGS, DELETE_SUBVOLUME, Form, HARMLESS_OPEN_FLAGS, HARMLESS_SIGNALS, Operation,
    SOCKETCALL_BIND, SOCKETCALL_CONNECT, SOCKETCALL_LISTEN, SYSCALLS, Syscall, Treatment,
};

const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const X32_NUMBERS: std::ops::Range<u32> = 0x4000_0000..0x8000_0000;
/// Instructions in seccompiler's own architecture check.
const ARCH_CHECK_LENGTH: usize = 3;
const ROWS_IN_A_LIST: usize = 12;

/// A test of the low 32 bits of an argument.
type Test = (usize, SeccompCmpOp, i32);
/// The filter acts if all tests of any one alternative hold; with no alternatives, always.
type Alternatives = Vec<Vec<Test>>;

pub(crate) struct Spec<'a> {
    pub method: Method,
    pub trap_reads: bool,
    pub shield: &'a Shield,
}

impl Spec<'_> {
    pub fn compile(&self) -> Result<Vec<sock_filter>, BackendError> {
        let mut program = Vec::new();
        for &abi in Abi::HERE {
            let body = self.compile_abi(abi)?;
            program.extend([load(ARCH_OFFSET), branch(BPF_JEQ, abi.audit_arch(), 1, 0), skip(body.len())]);
            program.extend(body);
        }
        program.push(give(errno(libc::ENOSYS)));
        Ok(program)
    }

    pub fn trapped_calls(&self) -> TrappedCalls {
        let notifying = |row: &'static Syscall| match self.reaction(row.treatment)? {
            (libc::SECCOMP_RET_USER_NOTIF, alternatives) => Some((row, alternatives)),
            _ => None,
        };
        TrappedCalls(SYSCALLS.iter().filter_map(notifying).collect())
    }

    fn compile_abi(&self, abi: Abi) -> Result<Vec<sock_filter>, BackendError> {
        let mut rows = Vec::new();
        for row in SYSCALLS {
            if let (Some(number), Some((action, alternatives))) = (row.number(abi), self.reaction(row.treatment)) {
                rows.push((number, reaction_code(number, action, alternatives)?));
            }
        }
        rows.sort_unstable_by_key(|(number, _)| *number);
        let mut body = vec![load(NUMBER_OFFSET)];
        if abi == Abi::X86_64 {
            body.extend([
                branch(BPF_JGE, X32_NUMBERS.end, 2, 0),
                branch(BPF_JGE, X32_NUMBERS.start, 0, 1),
                give(errno(libc::ENOSYS)),
            ]);
        }
        body.extend(search(&rows));
        Ok(body)
    }

    /// The filter's action for a row, and when it applies.
    fn reaction(&self, treatment: Treatment) -> Option<(u32, Alternatives)> {
        let plain_stops = self.method == Method::PlainStops;
        match treatment {
            Treatment::Hold(Operation::Open, form) => self.trap(self.opens(if form == Form::At { 2 } else { 1 })),
            Treatment::Hold(Operation::Socketcall, _) => self.trap(
                [SOCKETCALL_BIND, SOCKETCALL_CONNECT, SOCKETCALL_LISTEN]
                    .map(|call| vec![equals(0, call as i32)])
                    .into(),
            ),
            Treatment::Hold(Operation::SyncWith(argument, flags), _) => {
                self.trap(flags.iter().map(|&flag| vec![has_bit(argument, flag)]).collect())
            }
            Treatment::Hold(Operation::Ioctl, _) => {
                self.trap(DELETE_SUBVOLUME.map(|request| vec![equals(1, request)]).into())
            }
            Treatment::FollowIds(_) if crate::users::lacks_ptrace_capability() => self.trap(vec![]),
            Treatment::Hold(..) | Treatment::NoteMounts => self.trap(vec![]),
            Treatment::Shield(aim, signal) => self.trap(self.signals(aim, signal)),
            Treatment::NoteHandler if self.method == Method::Notify => self.trap(vec![sets_action()]),
            Treatment::YieldToDebugger if self.method == Method::Notify => {
                let attaching = [libc::PTRACE_TRACEME, libc::PTRACE_ATTACH, libc::PTRACE_SEIZE];
                self.trap(attaching.map(|request| vec![equals(0, request as i32)]).into())
            }
            Treatment::Fail(error) => Some((errno(error), vec![])),
            Treatment::StayDumpable => Some((errno(0), vec![vec![equals(0, libc::PR_SET_DUMPABLE), equals(1, 0)]])),
            Treatment::NoListener => {
                let listener = has_bit(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32);
                Some((errno(libc::EBUSY), vec![vec![equals(0, libc::SECCOMP_SET_MODE_FILTER as i32), listener]]))
            }
            // With a trapping filter, an untraced child's calls fail. With plain stops they would run unseen.
            Treatment::NoUntracedChild if plain_stops => {
                Some((errno(libc::EPERM), vec![vec![has_bit(0, libc::CLONE_UNTRACED)]]))
            }
            Treatment::NoOpaqueClone if plain_stops => Some((errno(libc::ENOSYS), vec![])),
            Treatment::NoteHandler
            | Treatment::YieldToDebugger
            | Treatment::FollowIds(_)
            | Treatment::NoUntracedChild
            | Treatment::NoOpaqueClone => None,
        }
    }

    fn trap(&self, when: Alternatives) -> Option<(u32, Alternatives)> {
        match self.method {
            Method::Notify => Some((libc::SECCOMP_RET_USER_NOTIF, when)),
            Method::FilteredStops => Some((libc::SECCOMP_RET_TRACE, when)),
            Method::PlainStops => None,
        }
    }

    fn opens(&self, flags: usize) -> Alternatives {
        let with = |bit: i32| vec![(flags, SeccompCmpOp::MaskedEq((HARMLESS_OPEN_FLAGS | bit) as u64), bit)];
        if self.trap_reads { vec![with(0)] } else { CHANGING_OPEN_FLAGS.map(with).into() }
    }

    /// Only signals that may harm, or may reach a shielded process, are trapped, as each trapped call costs a round trip.
    fn signals(&self, aim: Aim, signal: usize) -> Alternatives {
        let real_signal = || (signal, SeccompCmpOp::Ne, 0);
        let harmful = || HARMLESS_SIGNALS.map(|harmless| (signal, SeccompCmpOp::Ne, harmless)).to_vec();
        let aimed_at =
            |ids: &[i32]| ids.iter().map(|&id| vec![equals(0, id), real_signal()]).chain([harmful()]).collect();
        match aim {
            Aim::ProcessOrGroup => aimed_at(&self.shield.kill_arguments()),
            Aim::Process => aimed_at(self.shield.pids()),
            Aim::Thread | Aim::Pidfd => vec![vec![real_signal()]],
        }
    }
}

/// The calls that the filter hands to the listener.
pub(crate) struct TrappedCalls(Vec<(&'static Syscall, Alternatives)>);

impl TrappedCalls {
    pub fn contains(&self, call: &Trap) -> bool {
        let holds = |(argument, comparison, value): &Test| {
            let (found, value) = (call.args[*argument] as u32, *value as u32);
            match comparison {
                SeccompCmpOp::Eq => found == value,
                SeccompCmpOp::Ne => found != value,
                SeccompCmpOp::Ge => found >= value,
                SeccompCmpOp::Gt => found > value,
                SeccompCmpOp::Le => found <= value,
                SeccompCmpOp::Lt => found < value,
                SeccompCmpOp::MaskedEq(mask) => (found ^ value) & *mask as u32 == 0,
            }
        };
        self.0.iter().any(|(row, alternatives)| {
            row.number(call.abi) == Some(call.number)
                && (alternatives.is_empty() || alternatives.iter().any(|tests| tests.iter().all(holds)))
        })
    }
}

/// An `rt_sigaction` with a new action, for a signal that can arrive while a call waits. Left out are those that a
/// thread brings on itself, those that cannot be caught, and the C library's two, which restart calls.
fn sets_action() -> Vec<Test> {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGPIPE, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP, SIGXFSZ};
    let left_out =
        [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS, SIGPIPE, SIGXFSZ, SIGKILL, SIGSTOP, 32, 33];
    left_out.into_iter().map(|signal| (0, SeccompCmpOp::Ne, signal)).chain([(1, SeccompCmpOp::Ne, 0)]).collect()
}

/// The smallest filter, for asking the kernel whether a listener can be had.
pub(crate) fn allow_everything() -> [sock_filter; 1] {
    [give(libc::SECCOMP_RET_ALLOW)]
}

/// Runs the code of the row whose number has been loaded, and allows any other call. `rows` are sorted.
fn search(rows: &[(u32, Vec<sock_filter>)]) -> Vec<sock_filter> {
    let (lower, upper) = rows.split_at(rows.len() / 2);
    if let Some((middle, _)) = upper.first().filter(|_| rows.len() > ROWS_IN_A_LIST) {
        let lower = search(lower);
        return [vec![branch(BPF_JGE, *middle, 0, 1), skip(lower.len())], lower, search(upper)].concat();
    }
    let test = |(number, code): &(u32, Vec<sock_filter>)| match u8::try_from(code.len()) {
        Ok(length) => [&[branch(BPF_JEQ, *number, 0, length)][..], code].concat(),
        Err(_) => [&[branch(BPF_JEQ, *number, 1, 0), skip(code.len())][..], code].concat(),
    };
    rows.iter().flat_map(test).chain([give(libc::SECCOMP_RET_ALLOW)]).collect()
}

/// Returns `action` if one of the alternatives holds, and else allows the call.
fn reaction_code(number: u32, action: u32, alternatives: Alternatives) -> Result<Vec<sock_filter>, BackendError> {
    if alternatives.is_empty() {
        return Ok(vec![give(action)]);
    }
    let rules = BTreeMap::from([(number.into(), alternatives.into_iter().map(rule).collect::<Result<_, _>>()?)]);
    // The architecture only shapes the check that is cut off.
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trap, TargetArch::x86_64)?;
    let rewrite = |step: &seccompiler::sock_filter| match (u32::from(step.code), step.k) {
        (BPF_RET, libc::SECCOMP_RET_TRAP) => give(action),
        _ => sock_filter { code: step.code, jt: step.jt, jf: step.jf, k: step.k },
    };
    Ok(BpfProgram::try_from(filter)?.iter().skip(ARCH_CHECK_LENGTH).map(rewrite).collect())
}

fn rule(tests: Vec<Test>) -> Result<SeccompRule, BackendError> {
    let condition = |(argument, comparison, value): Test| {
        SeccompCondition::new(argument as u8, SeccompCmpArgLen::Dword, comparison, u64::from(value as u32))
    };
    SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?)
}

fn equals(argument: usize, value: i32) -> Test {
    (argument, SeccompCmpOp::Eq, value)
}

fn has_bit(argument: usize, bit: i32) -> Test {
    (argument, SeccompCmpOp::MaskedEq(bit as u64), bit)
}

fn errno(error: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | error as u32
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn branch(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison) as u16, jt: if_true, jf: if_false, k: value }
}

fn skip(instructions: usize) -> sock_filter {
    branch(BPF_JA, instructions as u32, 0, 0)
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}
