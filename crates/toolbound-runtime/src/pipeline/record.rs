//! The last step: every ending, a refusal included, goes to the audit log.

use crate::model::{Answer, CallResult, Status};
use crate::tools::{Context, Origin, asked};

pub(super) fn record(context: &mut Context<'_>, mut answer: Answer) -> Answer {
    let duration = context.since.elapsed();
    let result = &answer.result;
    if matches!(context.origin, Origin::Client(_))
        && result.status == Status::Exited
        && !result.is_ok()
    {
        answer.exit_is_error = context
            .services
            .policy
            .settings
            .latest_sound()
            .exit_is_error;
    }
    if let Some(job) = &answer.job {
        // The call asked about a job. It is logged as completed whatever that job's status is,
        // since the job has records of its own.
        let mut question = CallResult::new(Status::Completed).with_duration(duration);
        question.job_id = Some(job.id.clone());
        context.services.record(&context.entry, &mut question);
        answer.result.notes.extend(question.notes);
        return answer;
    }
    if answer.result.status == Status::Refused {
        asked::note(context);
    }
    answer.result = answer.result.with_duration(duration);
    if let Origin::Job(job) = &context.origin {
        job.complete(&mut answer.result);
    }
    context.services.record(&context.entry, &mut answer.result);
    answer
}
