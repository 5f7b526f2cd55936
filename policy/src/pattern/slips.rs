//! Patterns that are valid, but most likely do not match what their author meant.

use super::syntax;

/// Describes the first slip in `pattern`. Escaping a character says that it is meant.
pub(crate) fn find_slip(pattern: &str, is_path: bool) -> Option<String> {
    let slip = if pattern.contains(['\n', '\r']) {
        "has a line break, which is matched as text; give each pattern on its own"
    } else {
        is_path.then(|| slip_in_path(pattern.strip_prefix('!').unwrap_or(pattern)))??
    };
    Some(format!("`{}` {slip}", crate::shown(pattern)))
}

fn slip_in_path(pattern: &str) -> Option<&'static str> {
    const SPACE: &str = "has a space that is matched as part of a name; remove it, or write `\\ `";
    if pattern.starts_with([' ', '\t']) || pattern.ends_with('\t') {
        return Some(SPACE);
    }
    let offers_choice = || syntax::tokens(pattern).is_ok_and(|tokens| syntax::has_alternatives(&tokens));
    let (mut depth, mut before_braces, mut has_choice, mut follows_space) = (0_usize, "", false, false);
    let mut letters = pattern.char_indices();
    while let Some((at, letter)) = letters.next() {
        let after = &pattern[at + letter.len_utf8()..];
        match letter {
            '\\' => _ = letters.next(),
            '[' => _ = letters.find(|&(_, letter)| letter == ']'),
            ',' if depth == 0 => return Some("is one name with a comma; write `{a,b}` for a list, or `\\,`"),
            ',' | '}' if follows_space && depth > 0 => return Some(SPACE),
            '}' if depth == 0 => return Some("has a `}` that closes nothing; write `\\}` for a plain one"),
            '}' => depth -= 1,
            '{' | ',' => {
                if depth == 0 {
                    before_braces = &pattern[..at];
                }
                depth += usize::from(letter == '{');
                has_choice |= letter == ',';
                if after.starts_with(' ') {
                    return Some(SPACE);
                }
                let is_dots = matches!(after.split(['/', ',', '}']).next(), Some("." | ".."));
                if before_braces.is_empty() && (is_dots || after.starts_with('/') || after.starts_with("~/"))
                    || before_braces.ends_with('/') && is_dots
                {
                    return Some("has `./`, `../`, `~/` or `/` inside braces, where it matches nothing; move it out");
                }
            }
            _ => {}
        }
        follows_space = letter == ' ';
    }
    if depth > 0 {
        return Some("has a `{` that is never closed; write `\\{` for a plain one");
    }
    (has_choice && !offers_choice()).then_some("has `{{`, which makes all of its braces plain text")
}
