//! Takes each trapped call from a back end, and either answers it or hands it to the handler.

use std::ffi::OsString;
use std::sync::Arc;

use crate::backend::{Answer, Trap};
use crate::context::Context;
use crate::decode::{Decoded, decode};
use crate::held::HeldCall;
use crate::request::Request;
use crate::table::{Syscall, Treatment};
use crate::targets::outsiders;
use crate::users;

/// The call, if it is for the handler. Any other is answered here.
pub(crate) fn admit(context: &Arc<Context>, trap: Trap) -> Option<HeldCall> {
    let serial = context.arrivals.note(trap.thread);
    context.processes.notice(trap.thread, &context.resolver);
    let answer = match Syscall::find(trap.abi, trap.number).map(|row| (row, row.treatment)) {
        Some((row, Treatment::Hold(operation, form))) => match decode(&trap, operation, form, context.trap_reads) {
            Decoded::Hold { mut request, open_flags } => {
                if let Request::Exec { argv, .. } = &mut request {
                    leave_out(&context.unreported, argv);
                }
                return Some(HeldCall::new(Arc::clone(context), trap, serial, row, request, open_flags));
            }
            Decoded::Release => Answer::Allow,
            Decoded::Fail(errno) => Answer::Fail(errno),
        },
        Some((row, Treatment::Shield(aim, argument))) => {
            let signal = trap.args[argument] as i32;
            let answer = context.shield.answer(&trap, aim, signal);
            let targets = if matches!(answer, Answer::Allow) { outsiders(&trap, aim, signal) } else { Vec::new() };
            if !targets.is_empty() {
                let request = Request::Signal { signal, targets };
                return Some(HeldCall::new(Arc::clone(context), trap, serial, row, request, 0));
            }
            answer
        }
        Some((_, Treatment::NoteMounts)) => {
            context.resolver.expect_other_views();
            Answer::Allow
        }
        Some((_, treatment @ (Treatment::NoteHandler | Treatment::YieldToDebugger))) => match &context.signals {
            Some(signals) => {
                if treatment == Treatment::NoteHandler {
                    signals.on_sigaction(trap)
                } else {
                    signals.on_ptrace(trap)
                }
                return None;
            }
            None => Answer::Allow,
        },
        Some((_, Treatment::FollowIds(count))) if users::note_call(trap.thread, &trap.args[..count]) => {
            match &context.signals {
                Some(signals) => {
                    signals.on_id_change(trap);
                    return None;
                }
                None => Answer::AllowIdChange,
            }
        }
        _ => Answer::Allow,
    };
    context.channel.answer(&trap, answer);
    None
}

fn leave_out(words: &[OsString], argv: &mut Vec<OsString>) {
    if !words.is_empty()
        && let Some(start) = argv.windows(words.len()).position(|found| found == words)
    {
        argv.drain(start..start + words.len());
    }
}
