//! Times as objects spell them.

use std::cell::RefCell;

use jiff::Timestamp;

use super::{Str, Value};

/// `2026-01-02T03:04:05Z`. Times in this form sort as text.
pub fn format(time: Timestamp) -> Str {
    thread_local! {
        static LAST: RefCell<Option<(i64, Str)>> = const { RefCell::new(None) };
    }
    LAST.with_borrow_mut(|last| match last {
        Some((second, text)) if *second == time.as_second() => text.clone(),
        _ => last.insert((time.as_second(), format!("{time:.0}").into())).1.clone(),
    })
}

/// `2026-01-02T03:04:05.000006Z`, for Leases and Events.
pub fn format_micro(time: Timestamp) -> Str {
    Str::unique(&format!("{time:.6}"))
}

pub fn parse(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// A length of time in its two largest units, as `get` shows ages: `45s`, `3m10s`, `5h`, `2d4h`.
pub fn age(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    let pair = |large: i64, large_unit: char, small: i64, small_unit: char| match seconds % large / small {
        0 => format!("{}{large_unit}", seconds / large),
        rest => format!("{}{large_unit}{rest}{small_unit}", seconds / large),
    };
    match seconds {
        ..0 => "0s".into(),
        _ if seconds < 2 * MINUTE => format!("{seconds}s"),
        _ if seconds < 10 * MINUTE => pair(MINUTE, 'm', 1, 's'),
        _ if seconds < 3 * HOUR => format!("{}m", seconds / MINUTE),
        _ if seconds < 8 * HOUR => pair(HOUR, 'h', MINUTE, 'm'),
        _ if seconds < 2 * DAY => format!("{}h", seconds / HOUR),
        _ if seconds < 8 * DAY => pair(DAY, 'd', HOUR, 'h'),
        _ if seconds < 2 * YEAR => format!("{}d", seconds / DAY),
        _ => pair(YEAR, 'y', DAY, 'd'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_drop_or_pad_their_fraction() {
        let time: Timestamp = "2026-01-02T03:04:05.9Z".parse().unwrap();
        assert_eq!(format(time), "2026-01-02T03:04:05Z");
        assert_eq!(format_micro(time), "2026-01-02T03:04:05.900000Z");
    }

    #[test]
    fn ages_lose_detail_as_they_grow() {
        assert_eq!([-1, 119, 190, 600, 18_000, 187_200].map(age), ["0s", "119s", "3m10s", "10m", "5h", "2d4h"]);
    }
}
