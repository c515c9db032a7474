//! `read_output`: paging and searching what was cut from a result.

mod pieces;
mod read;
mod room;

use limits_core::internal::quote;

use super::params::Params;
use super::provisional::ProvisionalRecord;
use super::schema::Schema;
use super::{Audience, Context, Kind, Stop};
use crate::model::{Answer, CallResult, Cause, Description, Refusal};
use crate::policy::Policy;
use pieces::Pieces;
use read::Query;
pub(super) use read::compile;
pub(super) use room::Room;

pub(super) struct ReadOutput;

pub(super) struct Plan {
    output_id: String,
    query: Query,
}

impl Kind for ReadOutput {
    type Plan = Plan;

    fn describe(&self, _: &Policy, _: Audience) -> Result<Description, Refusal> {
        let pattern_help = "Text or a regular expression to find; (?i) ignores case.";
        let schema = Schema::default()
            .required("output_id", "string", "From the truncated result.")
            .optional("pattern", "string", pattern_help)
            .optional("offset", "integer", "Characters to skip.")
            .optional("limit", "integer", "Characters to return, at most.");
        Ok(schema.describe_read_only(
            "Reads the stored output of a truncated result. With `pattern`, shows the matching lines with \
             their numbers and context; without, the text from `offset`. If more follows, the result has \
             `next_offset`.",
        ))
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Plan, Refusal> {
        let params = Params::of(context, &["output_id", "offset", "limit", "pattern"])?;
        let output_id = params.text("output_id")?.to_owned();
        let most = context.limits.max_output() as u64;
        let limit = params.count("limit", 1)?.unwrap_or(most).min(most);
        let offset = params.count("offset", 0)?.unwrap_or(0);
        let pattern = params.optional_text("pattern")?;
        let query = Query {
            offset,
            limit: limit as usize,
            pattern: pattern.filter(|text| !text.is_empty()).map(str::to_owned),
        };
        Ok(Plan { output_id, query })
    }

    fn run(plan: Plan, context: &mut Context<'_>) -> Result<Answer, Stop> {
        let store = &context.services.stores.output;
        let stored = store
            .open(&plan.output_id, context.call.caller.name())
            .map_err(read::unreadable)?
            .ok_or_else(|| {
                Cause::UnknownOutput.because(format!(
                    "you have no stored output {}; it may have expired, so run the tool again",
                    quote(&plan.output_id)
                ))
            })?;
        let provisional = ProvisionalRecord::new(context);
        let must_stop = || {
            provisional.write_if_due(context);
            context.must_stop()
        };
        let result = read::read(stored, &plan.query, &context.limits, must_stop)?;
        Ok(result.into())
    }
}

/// A page of the stored output of `result`: its offset, its text, and where the next one begins.
pub(super) fn stored_page(
    result: &CallResult,
    offset: u64,
    room: Room,
    context: &Context<'_>,
) -> Option<(u64, String, Option<u64>)> {
    let store = &context.services.stores.output;
    let stored = store.open(result.output_id()?, context.call.caller.name());
    let mut pieces = Pieces::new(stored.map_err(read::unreadable).ok()??);
    pieces.skip_to(offset).map_err(read::unreadable).ok()?;
    let offset = pieces.offset;
    let page = read::page(&mut pieces, room);
    let (text, next_offset) = page.map_err(read::unreadable).ok()?;
    Some((offset, text, next_offset))
}
