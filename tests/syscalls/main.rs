//! Every row of the syscall table as a raw call under the real binary, and the ways round a filter.
#![allow(clippy::unwrap_used)]

mod containers;
mod hard_cases;
mod held;
mod manual;
mod raw;
mod signals;
mod unheld;

#[test]
fn every_row_has_a_case() {
    let mut tested: Vec<_> = held::names().chain(unheld::names()).collect();
    let mut rows: Vec<_> = tracer::SYSCALLS.iter().map(|row| row.name).collect();
    tested.sort_unstable();
    tested.dedup();
    rows.sort_unstable();
    assert_eq!(tested, rows);
}
