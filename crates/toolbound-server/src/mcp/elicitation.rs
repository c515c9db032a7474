//! Putting a call's question to the person at the host.
//!
//! By the time there is a question, the runtime has made the call a job, so no wait here holds a
//! worker or spends the tool's time. What differs between the eras is how the reply comes back. After
//! a handshake, the server sends a request of its own and keeps the call open. In the stateless
//! revision, it answers the call with the question, and the client repeats the call with the reply.
//! Either way the reply goes to the runtime, and the call is then answered as `job_status` would be.

use std::hash::{DefaultHasher, Hash, Hasher};

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, InputRequests, InputRequiredResult, InputResponses,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use toolbound_runtime::internal::{Answer, Arguments, ClientQuestion, ClientReply, JOB_STATUS};

use super::asked::Asked;
use super::{Context, Handler, exchange_of, is_stateless, translate, withdrawn};
use crate::exchange::Outlet;
use crate::form;

pub(super) fn can_ask(context: &Context) -> bool {
    if is_stateless(context) {
        let capabilities = context.meta.client_capabilities();
        capabilities.is_some_and(|capabilities| form::can_be_shown(&capabilities))
    } else {
        exchange_of(context).is_ok_and(|exchange| exchange.outlet.get().is_some())
    }
}

pub(super) fn input_requests(questions: &[ClientQuestion]) -> InputRequests {
    let mut requests = InputRequests::new();
    for question in questions {
        if let Ok(request) = serde_json::from_value(form::request_for(question)) {
            requests.insert(question.ticket.clone(), request);
        }
    }
    requests
}

/// What a call is to be answered with, once its job's questions have had their replies.
///
/// It travels to a stateless client and back as `requestState`, unsealed. It grants nothing: a reply
/// counts only under its question's ticket, and `job_status` shows only the caller's own job.
struct Following {
    job_id: String,
    /// Whether the call made the job, and so is its client's only way to learn of it.
    is_new: bool,
    is_awaited: bool,
}

impl Following {
    fn to_state(&self, call_digest: u64) -> String {
        json!([
            self.job_id,
            self.is_new,
            self.is_awaited,
            call_digest.to_string()
        ])
        .to_string()
    }

    /// `None` for a state that belongs to another call. Such a call is a new one, and is asked about.
    fn from_state(state: &str, call_digest: u64) -> Option<Self> {
        let (job_id, is_new, is_awaited, digest): (String, bool, bool, String) =
            serde_json::from_str(state).ok()?;
        (digest == call_digest.to_string()).then_some(Self {
            job_id,
            is_new,
            is_awaited,
        })
    }
}

impl Handler {
    /// Makes a call for a client that can ask its user.
    pub(super) async fn call_and_ask(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let deadline = Instant::now() + self.client.state.limits().sync_budget();
        let (tool, arguments) = (request.name, request.arguments.unwrap_or_default());
        let mut hasher = DefaultHasher::new();
        (&tool, &arguments).hash(&mut hasher);
        let call_digest = hasher.finish();
        // A call of `job_status` is made again after each reply, with its `offset` and its `wait`.
        let status_arguments = (tool == JOB_STATUS).then(|| arguments.clone());

        let state = request.request_state.as_deref();
        let mut following = state.and_then(|state| Following::from_state(state, call_digest));
        let mut answer = match &following {
            None => self.call(tool.into_owned(), arguments, context).await?,
            Some(job) => {
                let replies = self.take_replies(request.input_responses.unwrap_or_default());
                self.follow(job, &replies, &status_arguments, deadline, context)
                    .await?
            }
        };

        // Each round needs a new question, and that needs a reply to an earlier one.
        while let Some(info) = &mut answer.job {
            info.questions.retain(|question| question.is_new);
            if info.questions.is_empty() {
                break;
            }
            let job = following.get_or_insert_with(|| Following {
                job_id: info.id.clone(),
                is_new: info.is_new,
                is_awaited: info.is_awaited,
            });
            let exchange = exchange_of(context)?;
            let (false, Some(outlet)) = (is_stateless(context), exchange.outlet.get()) else {
                let requests = input_requests(&info.questions);
                let asking =
                    InputRequiredResult::new(Some(requests), Some(job.to_state(call_digest)));
                return Ok(asking.with_meta(translate::signature()).into());
            };
            let replies = self
                .ask_now(job, &info.questions, outlet, deadline, context)
                .await?;
            answer = self
                .follow(job, &replies, &status_arguments, deadline, context)
                .await?;
        }
        if let (Some(job), Some(info)) = (&following, &mut answer.job) {
            info.is_new = job.is_new && !answer.result.status().is_final();
        }
        Ok(self.respond(answer, context))
    }

    /// Passes replies on to the runtime, and returns them.
    pub(super) fn take_replies(&self, responses: InputResponses) -> Vec<ClientReply> {
        let mut replies = Vec::new();
        for (ticket, result) in responses {
            let reply = form::reply_in(&result);
            self.client.take_reply(&ticket, reply);
            replies.push(reply);
        }
        if replies.is_empty() {
            replies.push(ClientReply::Unanswered);
        }
        replies
    }

    /// Sends the questions as requests, and returns the replies that come by `deadline`. A later one
    /// still counts.
    async fn ask_now(
        &self,
        job: &Following,
        questions: &[ClientQuestion],
        outlet: &Outlet,
        deadline: Instant,
        context: &Context,
    ) -> Result<Vec<ClientReply>, ErrorData> {
        let exchange = exchange_of(context)?;
        let ask = |question| Asked::send(question, outlet, &self.client);
        let mut waiting = Vec::from_iter(questions.iter().map(ask));
        waiting.reverse();
        let mut replies = Vec::new();
        let mut is_cancelled = false;
        while let Some(asked) = waiting.last_mut() {
            // A cancel comes first, so that a yes which follows it on the wire finds nothing to run.
            let reply = tokio::select! {
                biased;
                () = exchange.cancellation(&context.ct) => {
                    is_cancelled = true;
                    break;
                }
                reply = asked.reply() => reply,
                () = sleep_until(deadline) => break,
            };
            replies.extend(reply);
            waiting.pop();
        }
        if is_cancelled {
            self.abandon(job);
            return Err(withdrawn());
        }
        for mut asked in waiting {
            tokio::spawn(async move { asked.reply().await });
        }
        Ok(replies)
    }

    /// The job as it stands once the call has waited for as long as `replies` call for.
    async fn follow(
        &self,
        job: &Following,
        replies: &[ClientReply],
        status_arguments: &Option<Arguments>,
        deadline: Instant,
        context: &Context,
    ) -> Result<Answer, ErrorData> {
        let mut arguments = status_arguments.clone().unwrap_or_default();
        let asks_to_wait = ["wait", "until"]
            .iter()
            .any(|key| arguments.contains_key(*key));
        // A no ends the job at once, so its ending is always worth waiting for.
        let waits = replies.contains(&ClientReply::No)
            || ((job.is_awaited || asks_to_wait) && !replies.contains(&ClientReply::Unanswered));
        let mut seconds = 0.0;
        if waits {
            let left = deadline.saturating_duration_since(Instant::now());
            let asked = arguments.get("wait").and_then(Value::as_f64);
            seconds = left.as_secs_f64().min(asked.unwrap_or(f64::MAX));
        }
        arguments.insert("job_id".to_owned(), job.job_id.clone().into());
        arguments.insert("wait".to_owned(), seconds.into());
        let answer = self.call(JOB_STATUS.to_owned(), arguments, context).await;
        if context.ct.is_cancelled() || exchange_of(context)?.cancelled.is_cancelled() {
            self.abandon(job);
        }
        answer
    }

    fn abandon(&self, job: &Following) {
        if job.is_new {
            let dispatcher = &self.client.state.dispatcher;
            dispatcher.abandon_job(&self.client.caller, &job.job_id);
        }
    }
}
