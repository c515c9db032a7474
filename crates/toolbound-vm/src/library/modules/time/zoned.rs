//! An instant in a time zone: what a script's datetime stands for.

use jiff::civil::{DateTime, date};
use jiff::tz::{Offset, TimeZone, TimeZoneOffsetInfo};
use jiff::{SignedDuration, Timestamp};

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// This stands in for `jiff`'s own type, whose range ends a day before `9999-12-31T23:59:59Z`.
/// Databases and certificates write that date to mean "never".
pub(super) struct ZonedTime {
    pub(super) epoch_ms: i64,
    pub(super) zone: TimeZone,
    /// What clocks in the zone show.
    pub(super) wall: DateTime,
}

impl ZonedTime {
    /// Fails if the year is beyond 9999, in UTC or in `zone`.
    pub(super) fn new(epoch_ms: i64, zone: TimeZone) -> Result<Self, jiff::Error> {
        let utc = EPOCH.checked_add(SignedDuration::from_millis(epoch_ms))?;
        let offset = zone.to_offset(nearest_timestamp(epoch_ms));
        let wall = utc.checked_add(SignedDuration::from_secs(offset.seconds().into()))?;
        Ok(Self {
            epoch_ms,
            zone,
            wall,
        })
    }

    /// The instant at which a clock with this `offset` shows `wall`, as it is seen from `zone`.
    pub(super) fn at_offset(
        wall: DateTime,
        offset: Offset,
        zone: TimeZone,
    ) -> Result<Self, jiff::Error> {
        let wall_ms = wall.duration_since(EPOCH).as_millis() as i64;
        Self::new(wall_ms - 1000 * i64::from(offset.seconds()), zone)
    }

    /// The zone's offset, abbreviation and summer time at this instant.
    pub(super) fn offset_info(&self) -> TimeZoneOffsetInfo<'_> {
        self.zone.to_offset_info(nearest_timestamp(self.epoch_ms))
    }

    pub(super) fn zone_name(&self) -> &str {
        zone_name(&self.zone)
    }
}

pub(super) fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("UTC")
}

/// Good enough for finding an offset: no zone changes its offset on the last day of a year.
fn nearest_timestamp(epoch_ms: i64) -> Timestamp {
    let end = if epoch_ms < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    };
    Timestamp::from_millisecond(epoch_ms).unwrap_or(end)
}
