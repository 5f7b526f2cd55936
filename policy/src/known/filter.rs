//! Rules out most names that a long list of patterns does not match, without going through the list.

const SLOTS: usize = 512;

/// The first two bytes of each pattern that ends in `*`, and the last two of every other.
pub(crate) struct NameFilter {
    starts: [bool; SLOTS],
    ends: [bool; SLOTS],
}

impl NameFilter {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Self {
        let mut filter = Self { starts: [false; SLOTS], ends: [false; SLOTS] };
        for pattern in patterns {
            match *pattern.as_bytes() {
                [a, b, .., b'*'] if a != b'*' => filter.starts[slot(a, b)] = true,
                [.., a, b] if a != b'*' && b != b'*' => filter.ends[slot(a, b)] = true,
                _ => filter.ends = [true; SLOTS],
            }
        }
        filter
    }

    pub fn may_match(&self, name: &[u8]) -> bool {
        let (Some(&[a, b]), Some(&[y, z])) = (name.first_chunk(), name.last_chunk()) else { return true };
        self.starts[slot(a, b)] || self.ends[slot(y, z)]
    }
}

fn slot(first: u8, second: u8) -> usize {
    (usize::from(first) * 37 + usize::from(second)) % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::known::matches;

    #[test]
    fn it_passes_every_name_that_a_pattern_matches_and_few_others() {
        let names = ["", "a", "ab", "abc", "b", "ba", "cab", "cabc"];
        for pattern in ["", "*", "a", "a*", "*a", "*a*", "ab", "ab*", "*ab", "*ab*", "abc"] {
            let filter = NameFilter::new([pattern].into_iter());
            let mut matching = names.iter().map(|name| name.as_bytes()).filter(|name| matches(pattern, name));
            assert!(matching.all(|name| filter.may_match(name)), "{pattern}");
        }
        assert!(!NameFilter::new(["id_*", "*.pem", ".npmrc"].into_iter()).may_match(b"index.js"));
    }
}
