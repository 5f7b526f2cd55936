//! The manual's list of calls is the table.

use tracer::SYSCALLS;

#[test]
fn the_manual_lists_every_call() {
    let mut table = String::from("| Calls | Treatment |\n|---|---|\n");
    for group in SYSCALLS.chunk_by(|one, next| one.summary() == next.summary()) {
        let names: Vec<_> = group.iter().map(|row| format!("`{}`", row.name)).collect();
        table += &format!("| {} | {} |\n", names.join(" "), group[0].summary());
    }
    assert!(
        include_str!("../../docs/backends.md").contains(&(table.clone() + "\n")),
        "docs/backends.md should have:\n{table}"
    );
}
