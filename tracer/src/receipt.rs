//! Tells whether a released call has finished, which neither back end reports.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::backend::Trap;
use crate::proc;

const SLOTS: usize = 1024;
/// Thread ids fit in 22 bits.
const THREAD_BITS: u32 = 22;

/// The latest call of each thread, in fixed space. Two threads may share a slot, which only loses evidence.
pub(crate) struct Arrivals {
    count: AtomicU64,
    latest: [AtomicU64; SLOTS],
}

impl Arrivals {
    pub fn new() -> Arrivals {
        Arrivals { count: AtomicU64::new(1), latest: [const { AtomicU64::new(0) }; SLOTS] }
    }

    /// Returns the call's serial number.
    pub fn note(&self, thread: i32) -> u64 {
        let serial = self.count.fetch_add(1, Relaxed);
        self.latest[thread as usize % SLOTS].store(serial << THREAD_BITS | thread as u64, Relaxed);
        serial
    }

    fn has_later(&self, thread: i32, serial: u64) -> bool {
        let latest = self.latest[thread as usize % SLOTS].load(Relaxed);
        latest % (1 << THREAD_BITS) == thread as u64 && latest >> THREAD_BITS > serial
    }
}

/// Outlives a held call.
#[derive(Clone)]
pub struct Receipt {
    pub(crate) arrivals: Arc<Arrivals>,
    pub(crate) trap: Trap,
    pub(crate) serial: u64,
}

impl Receipt {
    /// True only on evidence that the thread has left the call: it made another, it waits elsewhere, or it has gone.
    pub fn has_returned(&self) -> bool {
        self.arrivals.has_later(self.trap.thread, self.serial)
            || match self.current_call() {
                Ok(state) => self.is_elsewhere(&String::from_utf8_lossy(&state)),
                Err(error) => matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) || self.is_zombie(),
            }
    }

    /// The processor time that the thread has used, in clock ticks.
    pub fn processor_ticks(&self) -> Option<u64> {
        proc::thread_stat(self.trap.thread).ok().map(|stat| stat.utime + stat.stime)
    }

    fn current_call(&self) -> std::io::Result<Vec<u8>> {
        let _ids = crate::users::borrow_ids(self.trap.thread);
        proc::read(self.trap.thread, "syscall")
    }

    /// `state` is `running`, or a call's number (-1 for none) and its arguments in hexadecimal.
    fn is_elsewhere(&self, state: &str) -> bool {
        let mut words = state.split_whitespace();
        let Some(number) = words.next().and_then(|word| word.parse::<i64>().ok()) else { return false };
        let arguments = words.filter_map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok());
        number != i64::from(self.trap.number)
            || arguments.zip(self.trap.args).any(|(now, then)| now as u32 != then as u32)
    }

    /// A zombie's files in `/proc` belong to root.
    fn is_zombie(&self) -> bool {
        proc::stat(self.trap.thread).is_ok_and(|stat| matches!(stat.state, 'Z' | 'X'))
    }
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Receipt) -> bool {
        self.serial == other.serial
    }
}

impl std::fmt::Debug for Receipt {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Receipt for call {} by thread {}", self.serial, self.trap.thread)
    }
}
