//! Takes the bodies of here-documents out of a command line. That is how agents write whole files.

const LEFT_OUT: &str = "…";

/// Quotes are not followed, since the script may itself be quoted inside another. In doubt, more is left out.
pub fn without_bodies(text: &str) -> String {
    let (mut kept, mut lines) = (String::new(), text.split_inclusive('\n'));
    while let Some(line) = lines.next() {
        let operators = line.match_indices("<<").map(|(at, _)| at);
        let operators: Vec<_> = operators.filter(|&at| !line[at..].starts_with("<<<")).collect();
        // A headline or a rule shows a script on one line, with its line breaks escaped.
        if let Some(end) = operators.first().and_then(|&at| Some(at + line[at..].find(r"\n")?)) {
            return kept + &line[..end] + LEFT_OUT;
        }
        kept += line;
        for at in operators.into_iter().filter(|_| line.ends_with('\n')) {
            let (operand, indent) = match line[at + 2..].strip_prefix('-') {
                Some(operand) => (operand, &['\t'][..]),
                None => (&line[at + 2..], &[][..]),
            };
            let word = operand.trim_start().split(|it: char| it.is_whitespace() || ";&|<>)".contains(it)).next();
            let delimiter = word.unwrap_or_default().replace(['\'', '"', '\\'], "");
            let is_end = |line: &&str| {
                !delimiter.is_empty() && line.trim_start_matches(indent).trim_end_matches('\n') == delimiter
            };
            kept += LEFT_OUT;
            kept.extend(lines.find(is_end).into_iter().flat_map(|end| ["\n", end]));
        }
    }
    kept
}
