//! The values of `--since` and `--until`. A date stands for the whole day, and `14:30` for the whole minute.

use jiff::{Span, Timestamp, ToSpan, Zoned, civil};

const EXPECTED: &str = "expected a time such as 2026-03-01T14:30:00Z, 2026-03-01 or 14:30, or an age such as 10m";

pub fn start(text: &str) -> Result<Timestamp, &'static str> {
    bounds(text, &Zoned::now()).map(|(first, _)| first).ok_or(EXPECTED)
}

pub fn end(text: &str) -> Result<Timestamp, &'static str> {
    bounds(text, &Zoned::now()).map(|(_, last)| last).ok_or(EXPECTED)
}

/// The first and the last instant.
fn bounds(text: &str, now: &Zoned) -> Option<(Timestamp, Timestamp)> {
    let zone = now.time_zone();
    let exact = text.parse().ok().map(|time: Timestamp| time.to_zoned(zone.clone()));
    let dated = exact.or_else(|| text.parse::<civil::DateTime>().ok()?.to_zoned(zone.clone()).ok());
    // A bare number would pass for an hour of the day, when an age without its unit is more likely.
    let time_of_day = text.parse::<civil::Time>().ok().filter(|_| text.contains(':'));
    let (first, clock) = match (dated, time_of_day) {
        (Some(first), _) => (first, text.split_once(['T', 't', ' ']).map_or("", |(_, clock)| clock)),
        (None, Some(time)) => (now.date().to_datetime(time).to_zoned(zone.clone()).ok()?, text),
        (None, None) => {
            let then = now.checked_sub(text.parse::<Span>().ok()?.abs()).ok()?.timestamp();
            return Some((then, then));
        }
    };
    let next = first.checked_add(last_unit(clock));
    let last = next.and_then(|next| next.timestamp().checked_sub(1.nanosecond())).unwrap_or(Timestamp::MAX);
    Some((first.timestamp(), last))
}

/// What the last digit of a time of day counts, or a day if there is none.
fn last_unit(clock: &str) -> Span {
    let before_offset = clock.split(['Z', 'z', '+', '-', '[']).next().unwrap_or_default();
    match before_offset.bytes().filter(u8::is_ascii_digit).count() {
        0 => 1.day(),
        1..=2 => 1.hour(),
        3..=4 => 1.minute(),
        digits => 10_i64.pow(15_usize.saturating_sub(digits) as u32).nanoseconds(),
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn a_time_covers_all_of_its_last_unit() -> Result<(), jiff::Error> {
        let now = civil::date(2026, 3, 1).at(12, 0, 0, 0).to_zoned(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3")?)?;
        for (text, first, last) in [
            ("2026-03-29", "2026-03-28T23:00:00Z", "2026-03-29T21:59:59.999999999Z"),
            ("14:30", "2026-03-01T13:30:00Z", "2026-03-01T13:30:59.999999999Z"),
            ("14:30:05.123", "2026-03-01T13:30:05.123Z", "2026-03-01T13:30:05.123999999Z"),
            ("2026-03-02 14:30", "2026-03-02T13:30:00Z", "2026-03-02T13:30:59.999999999Z"),
            ("2026-03-02T14:30:05-01:00", "2026-03-02T15:30:05Z", "2026-03-02T15:30:05.999999999Z"),
            ("2h", "2026-03-01T09:00:00Z", "2026-03-01T09:00:00Z"),
        ] {
            assert_eq!(bounds(text, &now), Some((first.parse()?, last.parse()?)), "{text}");
        }
        assert_eq!(bounds("14", &now), None);
        Ok(())
    }
}
