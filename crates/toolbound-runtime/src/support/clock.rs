//! The time, in the forms that records give it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;

pub(crate) fn unix_millis(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(since) => since.as_millis().try_into().unwrap_or(i64::MAX),
        Err(_) => 0,
    }
}

pub(crate) fn now_millis() -> i64 {
    unix_millis(SystemTime::now())
}

/// RFC 3339 in UTC, with milliseconds. A time past the year 9999 is shown as the end of that year.
pub(crate) fn timestamp(unix_millis: i64) -> String {
    let time = Timestamp::from_millisecond(unix_millis.max(0)).unwrap_or(Timestamp::MAX);
    format!("{time:.3}")
}

/// The time `age` ago, as records give it. Such texts sort as their times do.
pub fn timestamp_before(age: Duration) -> String {
    timestamp(now_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)))
}
