//! `toolbound_input`: talking to an interactive job.

use limits_core::internal::fixed::runtime::USUAL_INPUT_WAIT;
use limits_core::internal::{format_size, key, quote};
use toolbound_exec::internal::{Message, SendError};

use super::query::{Ending, Query};
use super::view::View;
use super::{JOB_ID_HELP, UNTIL_HELP, parse_until, parse_wait, refuse_if_elsewhere};
use crate::model::{Answer, Cause, Description, Refusal};
use crate::policy::Policy;
use crate::store::jobs::LiveJob;
use crate::tools::params::Params;
use crate::tools::schema::Schema;
use crate::tools::{Audience, Context, Kind, Placement, Resource, Stop, Terms};

pub(in crate::tools) const TOOLBOUND_INPUT: &str = "toolbound_input";

pub(in crate::tools) struct SendInput;

pub(in crate::tools) struct Plan {
    query: Query,
    eof: bool,
    interrupt: bool,
    is_first_pass: bool,
}

impl Kind for SendInput {
    type Plan = Plan;

    fn describe(&self, policy: &Policy, _: Audience) -> Result<Description, Refusal> {
        let wait_help = format!(
            "Seconds to wait for output: {} by default, or {} with `until`.",
            USUAL_INPUT_WAIT.as_secs(),
            policy.limits.sync_budget().as_secs()
        );
        let text_help = "Sent exactly, so end a line with a newline.";
        let schema = Schema::default()
            .required("job_id", "string", JOB_ID_HELP)
            .optional("text", "string", text_help)
            .optional("eof", "boolean", "End the input after the text, as Ctrl-D.")
            .optional("interrupt", "boolean", "Send Ctrl-C before the text.")
            .optional("wait", "number", &wait_help)
            .optional("until", "string", UNTIL_HELP);
        Ok(schema.describe(
            "Sends input to an interactive job, and gives the output that is new since your last call. \
             With nothing to send, it only reads. Set `until` to the next prompt to be answered as soon as it comes.",
        ))
    }

    fn terms(&self, _: &Policy) -> Terms {
        Terms::in_lane(Placement::OutsideLanes)
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Plan, Refusal> {
        let names = ["job_id", "text", "eof", "interrupt", "wait", "until"];
        let params = Params::of(context, &names)?;
        let job_id = params.text("job_id")?;
        let text = params.optional_text("text")?.unwrap_or_default();
        let (eof, interrupt) = (params.flag("eof")?, params.flag("interrupt")?);
        let until = parse_until(&params, context)?;
        let wait = parse_wait(&params, until.is_some(), USUAL_INPUT_WAIT)?;

        // The text may be a password, so the audit log has only its size.
        let mut sent = vec![format!("text=[{} bytes]", text.len())];
        sent.extend(interrupt.then(|| "interrupt".to_owned()));
        sent.extend(eof.then(|| "eof".to_owned()));
        let tokens = &context.services.stores.tokens;
        context
            .entry
            .set_argv(sent.into_iter(), tokens, &context.limits);

        let is_first_pass = context.finished_wait.is_none();
        let ending = Ending::News(until);
        Ok(Plan {
            query: Query::new(job_id, wait, ending, View::NotYetGiven, context)?,
            eof,
            interrupt,
            is_first_pass,
        })
    }

    fn resource(plan: &Plan) -> Resource {
        plan.query.resource()
    }

    fn run(plan: Plan, context: &mut Context<'_>) -> Result<Answer, Stop> {
        let text = context.call.arguments.get("text");
        let message = Message {
            interrupt: plan.interrupt,
            text: text.and_then(|text| text.as_str()).unwrap_or("").as_bytes(),
            end_of_input: plan.eof,
        };
        let mut was_sent = !plan.is_first_pass;
        if let Some(live) = plan.query.job_to_act_on() {
            was_sent = send(message, live, context)?;
        }
        let is_here = !plan.query.is_answered_elsewhere();
        let answer = plan.query.answer(context);
        let remedy = match context.services.stores.cluster {
            Some(_) => {
                "nothing was sent, since that server cannot be reached or the job has not started; use job_status"
            }
            None => "send its input there",
        };
        let mut answer = refuse_if_elsewhere(answer, remedy)?;
        if !was_sent && !message.text.is_empty() {
            let note = "the job had already ended, so the text was not sent";
            answer.result.notes.push(note.to_owned());
        } else if is_here && answer.result.awaiting.is_some() && !message.text.is_empty() {
            let note = "the text is kept, and is sent if the job is approved";
            answer.result.notes.push(note.to_owned());
        }
        Ok(answer)
    }
}

/// Returns false if the job has ended.
fn send(message: Message<'_>, live: &LiveJob, context: &Context<'_>) -> Result<bool, Refusal> {
    let tool = live.tool();
    let Some(input) = &live.controls.input else {
        return Err(Refusal::invalid_arguments(format!(
            "this job takes no input, since {} is not an interactive tool; use job_status",
            quote(&tool)
        )));
    };
    if live.ended.is_set() {
        return Ok(false);
    }
    if context.cancel.is_cancelled() {
        return Err(Refusal::cancelled_before_start());
    }
    // New input is new work, which the operator may have forbidden since the job began.
    if !message.text.is_empty() {
        let policy = context.services.policy.current()?;
        policy.allowlist.row(&tool, |_| false).map_err(|refusal| {
            Cause::Blocked.because(format!("the job takes no more input: {}", refusal.message))
        })?;
    }
    let most = context.limits.max_unread_input();
    let size = format_size(most as u64);
    let refusal = match input.queue.send(message) {
        Ok(()) => return Ok(true),
        Err(SendError::Closed) => {
            let message = "this job's input has been ended with `eof`; start a new job";
            return Err(Refusal::invalid_arguments(message));
        }
        Err(SendError::Full) if message.text.len() >= most => Refusal::invalid_arguments(format!(
            "`text` must be under {size}, so none of it was sent; send it in parts"
        )),
        Err(SendError::Full) => Cause::Busy.because(format!(
            "the job would have over {size} of unread input, so none of this was sent; wait, or set `interrupt`"
        )),
    };
    Err(refusal.by_limit(key::max_unread_input))
}
