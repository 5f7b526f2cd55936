//! Run ids: ten base-32 digits that count microseconds, so that they sort by time.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;

/// Without `i`, `l`, `o` and `u`, which are easily misread.
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const LENGTH: usize = 10;
/// The start of 2025. Ten digits last 35 years from then.
const EPOCH_MICROS: i64 = 1_735_689_600_000_000;

/// An id for a run that starts now.
pub fn new_run_id() -> String {
    static LAST: AtomicI64 = AtomicI64::new(i64::MIN);
    let now = Timestamp::now().as_microsecond() - EPOCH_MICROS;
    let next = |last: i64| now.max(last + 1);
    let (Ok(previous) | Err(previous)) =
        LAST.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| Some(next(last)));
    let micros = next(previous);
    (0..LENGTH).rev().map(|place| char::from(DIGITS[(micros >> (5 * place)) as usize & 31])).collect()
}

/// When the run with this id started.
pub(crate) fn time_of(id: &str) -> Timestamp {
    let digits = id.bytes().take(LENGTH).filter_map(|byte| DIGITS.iter().position(|&digit| digit == byte));
    let micros = digits.fold(0, |micros, digit| micros << 5 | digit as i64);
    Timestamp::from_microsecond(EPOCH_MICROS + micros).unwrap_or_default()
}

/// Only folders with such a name are ever read as runs, or removed.
pub(crate) fn is_run_id(name: &str) -> bool {
    name.len() == LENGTH && name.bytes().all(|byte| DIGITS.contains(&byte))
}
