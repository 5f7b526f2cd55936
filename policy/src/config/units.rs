//! Sizes and lengths of time, as a person writes them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::shown;

/// A number of bytes, or text with a unit.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number that is not negative, or text such as \"500 MB\" or \"14d\"")]
pub(super) enum Amount {
    Plain(u64),
    WithUnit(String),
}

pub(super) const DAY: u64 = 24 * 60 * 60;

/// Reads a size such as `500MB` or `2 GiB`, as a policy file would give it.
pub fn parse_size(text: &str) -> Result<u64, String> {
    Amount::WithUnit(text.into()).bytes()
}

impl Amount {
    pub(super) fn bytes(&self) -> Result<u64, String> {
        let factor = |unit: &str| {
            let (prefix, base) = match unit.strip_suffix("ib") {
                Some(prefix) => (prefix, 1024_u64),
                None => (unit.strip_suffix('b').unwrap_or(unit), 1000),
            };
            let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
            base.checked_pow(u32::try_from(power).ok()?)
        };
        self.scaled(factor, "a size", "\"500 MB\" or \"2 GiB\"")
    }

    pub(super) fn seconds(&self) -> Result<u64, String> {
        let factor = |unit: &str| match unit {
            "s" | "sec" | "second" | "seconds" => Some(1),
            "m" | "min" | "minute" | "minutes" => Some(60),
            "h" | "hour" | "hours" => Some(60 * 60),
            "d" | "day" | "days" => Some(DAY),
            "w" | "week" | "weeks" => Some(7 * DAY),
            _ => None,
        };
        self.scaled(factor, "a length of time", "\"30s\", \"60m\" or \"14d\"")
    }

    fn scaled(&self, factor: impl Fn(&str) -> Option<u64>, what: &str, examples: &str) -> Result<u64, String> {
        let text = match self {
            Self::Plain(number) => number.to_string(),
            Self::WithUnit(text) => text.trim().to_lowercase(),
        };
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let factor = if text == "0" { Some(0) } else { factor(unit.trim()) };
        let scaled = factor.zip(number.parse::<f64>().ok()).map(|(factor, number)| (number * factor as f64).round());
        match scaled {
            Some(scaled) if scaled < u64::MAX as f64 => Ok(scaled as u64),
            Some(_) => Err(format!("`{}` is too large", shown(&text))),
            None => Err(format!("`{}` is not {what}; write a number and a unit, such as {examples}", shown(&text))),
        }
    }
}
