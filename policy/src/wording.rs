//! Putting text from files and flags into messages.

/// Control codes, and the marks that reorder or break a line.
pub fn steers_display(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line of bounded length, character for character.
pub(crate) fn shown(text: &str) -> String {
    const WIDTH: usize = 200;
    let harmless = |c| match c {
        '\t' => ' ',
        c if steers_display(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().take(WIDTH).map(harmless).chain(text.chars().nth(WIDTH).map(|_| '…')).collect()
}

/// "did you mean …" if one of `known` is close to `typed`, else the list of them.
pub(crate) fn suggest(typed: &str, known: &[&str]) -> String {
    let typed = shown(typed).to_lowercase();
    let synonym = match typed.as_str() {
        "block" | "refuse" | "reject" | "forbid" => "deny",
        "permit" | "accept" => "allow",
        "prompt" | "confirm" => "ask",
        "remove" | "rm" | "unlink" | "rmdir" => "delete",
        "modify" | "edit" | "truncate" | "overwrite" => "write",
        "move" | "mv" => "rename",
        "run" | "execute" => "exec",
        "mkdir" => "create",
        "action" | "decision" | "effect" => "verdict",
        "operations" => "ops",
        "patterns" | "pattern" => "paths",
        other => other,
    };
    let nearest = known.iter().map(|word| (strsim::damerau_levenshtein(synonym, word), word)).min();
    match nearest {
        Some((distance, word)) if distance <= word.len().div_ceil(3) => format!("did you mean `{word}`?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}
