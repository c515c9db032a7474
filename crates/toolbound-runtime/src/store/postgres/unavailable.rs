//! Stands in for the database in a build without the feature `postgres`.

use super::Backends;
use crate::policy::Policy;

pub(super) fn backends(_: &str, _: &Policy) -> Result<Backends, String> {
    Err(
        "this program has no PostgreSQL; turn on the feature `postgres` of toolbound-runtime"
            .to_owned(),
    )
}
