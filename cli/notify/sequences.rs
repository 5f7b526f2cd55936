//! The escape sequences with which terminals raise a desktop notification.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    Osc9,
    Osc99,
    Osc777,
}

/// Each terminal by the start of its `TERM`, `TERM_PROGRAM` or `LC_TERMINAL`. tmux replaces the first two, so there a
/// variable of the terminal's own has to do.
const TERMINALS: [(&str, Option<&str>, Dialect); 6] = [
    ("xterm-kitty", Some("KITTY_WINDOW_ID"), Dialect::Osc99),
    ("xterm-ghostty", Some("GHOSTTY_RESOURCES_DIR"), Dialect::Osc777),
    ("ghostty", None, Dialect::Osc777),
    ("wezterm", Some("WEZTERM_PANE"), Dialect::Osc777),
    ("foot", None, Dialect::Osc777),
    ("iterm", None, Dialect::Osc9),
];

/// A terminal that can notify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequences {
    dialect: Dialect,
    /// tmux passes the sequence on only with `allow-passthrough`.
    pub through_tmux: bool,
}

impl Sequences {
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let through_tmux = variable("TMUX").is_some();
        // GNU screen passes none of them on.
        if variable("STY").is_some() {
            return None;
        }
        let names: Vec<_> = ["TERM", "TERM_PROGRAM", "LC_TERMINAL"].into_iter().filter_map(&variable).collect();
        let (.., dialect) = TERMINALS.into_iter().find(|(start, own, _)| {
            names.iter().any(|name| name.to_lowercase().starts_with(start))
                || through_tmux && own.and_then(&variable).is_some()
        })?;
        Some(Self { dialect, through_tmux })
    }

    /// Neither text may hold a control code.
    pub fn notification(self, title: &str, body: &str) -> String {
        let sequence = match self.dialect {
            Dialect::Osc9 => format!("\x1b]9;{title}: {body}\x1b\\"),
            Dialect::Osc99 => format!("\x1b]99;;{title}: {body}\x1b\\"),
            // A semicolon would end the field.
            Dialect::Osc777 => format!("\x1b]777;notify;{title};{}\x1b\\", body.replace(';', ",")),
        };
        match self.through_tmux {
            true => format!("\x1bPtmux;{}\x1b\\", sequence.replace('\x1b', "\x1b\x1b")),
            false => sequence,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_terminal_gets_its_own_sequence() {
        for (environment, expected) in [
            ("TERM=xterm-kitty", Some("\x1b]99;;T: a;b\x1b\\")),
            ("TERM=foot-direct", Some("\x1b]777;notify;T;a,b\x1b\\")),
            ("TERM=xterm TERM_PROGRAM=WezTerm", Some("\x1b]777;notify;T;a,b\x1b\\")),
            ("TERM=xterm LC_TERMINAL=iTerm2", Some("\x1b]9;T: a;b\x1b\\")),
            ("TERM=tmux TMUX=s KITTY_WINDOW_ID=1", Some("\x1bPtmux;\x1b\x1b]99;;T: a;b\x1b\x1b\\\x1b\\")),
            ("TERM=xterm TERM_PROGRAM=vscode KITTY_WINDOW_ID=1", None),
            ("TERM=screen STY=1 LC_TERMINAL=iTerm2", None),
            ("TERM=linux", None),
        ] {
            let variable = |name: &str| {
                environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            let sequence = Sequences::detect(variable).map(|sequences| sequences.notification("T", "a;b"));
            assert_eq!(sequence.as_deref(), expected, "{environment}");
        }
    }
}
