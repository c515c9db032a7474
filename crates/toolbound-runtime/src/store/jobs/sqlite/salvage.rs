//! Reading the rows of a damaged table.
//!
//! A scan stops at the first bad page. This starts another just past the last row that it read,
//! and then a little further on each time, until one lands beyond the damage.

use limits_core::internal::fixed::runtime::SALVAGE_TRIES_PER_STEP;
use rusqlite::{Connection, Row};

use super::rows::SELECT_JOBS;

/// Gives `visit` what `read` makes of each readable row whose `sequence` is over `after`, in order.
/// Only an error of `visit` is returned.
pub(super) fn each_readable<T>(
    connection: &Connection,
    mut after: i64,
    read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    mut visit: impl FnMut(T) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let query = format!("{SELECT_JOBS} WHERE sequence > ?1 ORDER BY sequence");
    let Ok(mut scan) = connection.prepare(&query) else {
        return Ok(());
    };
    let mut failures = 0;
    loop {
        let mut rows = scan.query([after])?;
        loop {
            let row = match rows.next() {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(()),
                Err(_) => break,
            };
            // A damaged page can give rows out of order, and following them might never end.
            match row.get("sequence") {
                Ok(sequence) if sequence > after => after = sequence,
                _ => break,
            }
            failures = 0;
            if let Ok(item) = read(row) {
                visit(item)?;
            }
        }
        // The step doubles, so that the search ends even if no page is left to land on.
        let step = 2_i64.checked_pow(failures / SALVAGE_TRIES_PER_STEP);
        match step.and_then(|step| after.checked_add(step)) {
            Some(next) => after = next,
            None => return Ok(()),
        }
        failures += 1;
    }
}
