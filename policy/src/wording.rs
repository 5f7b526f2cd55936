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
