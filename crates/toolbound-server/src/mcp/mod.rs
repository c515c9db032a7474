//! The MCP methods, which are the same on both transports.

mod asked;
mod elicitation;
mod tool_list;
mod translate;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use hyper::http::request::Parts;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CancelTaskParams, CreateTaskResult,
    CustomRequest, CustomResult, ErrorCode, GetTaskParams, GetTaskResult, InitializeRequestParams,
    InitializeResult, ListToolsResult, MetaObject, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig, SubscriptionFilter,
    UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use toolbound_runtime::internal::fixed::server::PROGRESS_INTERVAL;
use toolbound_runtime::internal::{
    Answer, Arguments, Cause, JOB_CANCEL, JOB_STATUS, JobInfo, Key, MemoryClaim, quote,
};
use toolbound_runtime::{Cancel, Status};

use crate::client::Client;
use crate::exchange::Exchange;
use crate::quota::{Claim, Full};
pub(crate) use tool_list::ToolListCache;

const INSTRUCTIONS: &str = "Each tool runs one program that the operator has vetted. Long output \
    is cut in the middle: read_output searches or pages what was cut, and run_script can call \
    tools and print only what matters. For long work set _async, then call job_status with wait.";

/// A result's output is in its answer twice, as text and in the object.
const COPIES_OF_OUTPUT: usize = 2;

type Context = RequestContext<RoleServer>;

/// A call that the client's token does not allow. HTTP has a status for each.
#[derive(Clone, Copy)]
pub(crate) enum Denial {
    Unauthorized,
    OutOfScope,
}

/// Serves one client: for the life of the process on stdio, for one request on HTTP.
pub(crate) struct Handler {
    client: Client,
    tool_list: Arc<ToolListCache>,
    denial: OnceLock<Denial>,
    announces_changes: AtomicBool,
}

impl Handler {
    pub(crate) fn new(client: Client, tool_list: Arc<ToolListCache>) -> Arc<Self> {
        Arc::new(Self {
            client,
            tool_list,
            denial: OnceLock::new(),
            announces_changes: AtomicBool::new(false),
        })
    }

    pub(crate) fn denial(&self) -> Option<Denial> {
        self.denial.get().copied()
    }

    /// The runtime's answer to a call, unless the protocol wants an error in its place.
    async fn call(
        &self,
        tool: String,
        arguments: Arguments,
        context: &Context,
    ) -> Result<Answer, ErrorData> {
        let Client { state, caller, .. } = &self.client;
        let exchange = exchange_of(context)?;
        let is_job_cancel = tool == JOB_CANCEL;
        let (_place, memory) = match self.admit(exchange, is_job_cancel) {
            Ok(admitted) => admitted,
            Err(Full(limit)) => {
                drop(arguments);
                return self.turn_away(tool, limit).await;
            }
        };
        let mut _place_to_cancel = None;
        if is_job_cancel {
            _place_to_cancel = tokio::select! {
                biased;
                place = state.job_cancels.acquire() => Some(place),
                () = context.ct.cancelled() => return Err(withdrawn()),
            };
        }

        let cancel = Cancel::new();
        if context.ct.is_cancelled() || exchange.cancelled.is_cancelled() {
            cancel.cancel();
        }
        let (sender, answer) = oneshot::channel();
        let client = self.client.clone();
        // The result is counted on the worker's thread, since many can end while the reactor is busy.
        let reply = move |answer: Answer| {
            let claim = client.overdraw_memory(COPIES_OF_OUTPUT * answer.result.output().len());
            drop(sender.send((answer, claim)));
        };
        state.dispatcher.submit_with_memory(
            caller
                .clone()
                .able_to_ask_user(elicitation::can_ask(context)),
            tool,
            arguments,
            Arc::<Claim>::clone(&memory),
            &cancel,
            reply,
        );

        // This never ends, so a cancelled call keeps its place until the runtime has answered.
        let forward_cancel = async {
            tokio::select! {
                () = exchange.cancellation(&context.ct) => {}
                () = report_progress(context, exchange, &memory) => {}
            }
            cancel.cancel();
            std::future::pending().await
        };
        let answer = tokio::select! {
            biased;
            answer = answer => answer,
            never = forward_cancel => never,
        };
        let lost = |_| ErrorData::internal_error("the call was lost; try again", None);
        let (answer, claim) = answer.map_err(lost)?;
        exchange.keep_for_result(claim);
        self.check_for_protocol_error(answer)
    }

    /// A call's place among those in flight, which `job_cancel` does not need, and its memory.
    fn admit(
        &self,
        exchange: &Exchange,
        is_job_cancel: bool,
    ) -> Result<(Option<Claim>, Arc<Claim>), Full> {
        let mut place = None;
        if !is_job_cancel {
            place = Some(self.client.claim(&self.client.state.calls, 1)?);
        }
        Ok((place, exchange.memory()?))
    }

    async fn turn_away(&self, tool: String, limit: Key) -> Result<Answer, ErrorData> {
        let Client { state, caller, .. } = self.client.clone();
        let record = move || state.dispatcher.turn_away(&caller, &tool, limit).into();
        self.client.state.token_threads.run(record).await
    }

    /// MCP reports an unknown tool, and a token that does not allow the call, as errors.
    fn check_for_protocol_error(&self, answer: Answer) -> Result<Answer, ErrorData> {
        let denial = match answer.cause {
            Some(Cause::NotFound) => {
                return Err(translate::error(ErrorCode::INVALID_PARAMS, &answer.result));
            }
            Some(Cause::Unauthorized) => Denial::Unauthorized,
            Some(Cause::OutOfScope) => Denial::OutOfScope,
            _ => return Ok(answer),
        };
        self.denial.get_or_init(|| denial);
        Err(translate::error(ErrorCode::INVALID_REQUEST, &answer.result))
    }

    /// A host follows a task by itself, and shows the model only its end. So a job is no task if it
    /// cannot end until the model has acted on its id.
    fn respond(&self, mut answer: Answer, context: &Context) -> CallToolResponse {
        if let Some(job) = answer.job.take()
            && job.is_new
            && !job.is_interactive
            && !job.awaits_approval
            && takes_tasks(context)
        {
            let task = translate::task(job, &answer, self.client.state.limits()).task;
            let created = CreateTaskResult::new(task).with_meta(translate::signature());
            return CallToolResponse::Task(created);
        }
        CallToolResponse::Complete(translate::result(&answer).with_meta(signature_for(context)))
    }

    /// Tasks are jobs, so the same tools serve them, with the same checks and records.
    async fn ask_about_task(
        &self,
        tool: &str,
        task_id: String,
        context: &Context,
    ) -> Result<(JobInfo, Answer), ErrorData> {
        let arguments = Arguments::from_iter([("job_id".to_owned(), task_id.into())]);
        let mut answer = self.call(tool.to_owned(), arguments, context).await?;
        match (answer.job.take(), answer.result.status()) {
            (Some(job), _) => Ok((job, answer)),
            (None, Status::Refused) => {
                Err(translate::error(ErrorCode::INVALID_PARAMS, &answer.result))
            }
            (None, _) => Err(translate::error(ErrorCode::INTERNAL_ERROR, &answer.result)),
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed();
        // The workspace comes first, since some hosts show only the start of the instructions.
        let workspace = self.client.state.dispatcher.workspace().display();
        ServerConfig::new(capabilities.enable_tasks().build())
            .with_server_info(translate::this_server())
            .with_instructions(format!("The workspace is {workspace}. {INSTRUCTIONS}"))
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let mut agreed = self.negotiate_initialize(&request)?;
        // The handshake revisions have another form of tasks, which is not offered.
        agreed.capabilities.extensions = None;
        request.protocol_version = agreed.protocol_version.clone();
        context.peer.set_peer_info(request);
        Ok(agreed)
    }

    /// After a handshake, changes are sent unasked. Only stdio gets here.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let peer = context.peer.clone();
        // Nothing counts the notice's `_meta`, so it must not be kept.
        drop(context);
        if !self.announces_changes.swap(true, Ordering::Relaxed)
            && let Ok(mut list) = self.client.subscribe()
        {
            while list.changed().await && peer.notify_tool_list_changed().await.is_ok() {}
        }
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let request = context.request_context();
        exchange_of(request)?.memory().map_err(no_room)?;
        let mut list = self.client.subscribe().map_err(|Full(limit)| {
            let message =
                format!("too many clients are listening (`{limit}`); poll tools/list instead");
            ErrorData::internal_error(message, None)
        })?;
        while request.ct.run_until_cancelled(list.changed()).await == Some(true) {
            // The sink refuses a notice that the client did not ask for.
            drop(context.sink().notify_tool_list_changed().await);
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params(
                "the list has one page; leave out `cursor`",
                None,
            ));
        }
        let exchange = exchange_of(&context)?;
        exchange.memory().map_err(no_room)?;
        let client = self.client.clone();
        let tool_list = Arc::clone(&self.tool_list);
        let list = move || tool_list.list_for(&client);
        let listing = self.client.state.listing_threads.run(list);
        let Some(listed) = context.ct.run_until_cancelled(listing).await else {
            return Err(withdrawn());
        };
        let tools = listed??;
        exchange.tools.get_or_init(|| tools);
        let list = ListToolsResult::with_all_items(Vec::new());
        // The list must not be cached: it depends on the token, and an edit takes effect at once.
        let mut list = list.with_cache_scope(CacheScope::Private).with_ttl_ms(0);
        list.meta = signature_for(&context);
        Ok(list)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        if elicitation::can_ask(&context) {
            return self.call_and_ask(request, &context).await;
        }
        let arguments = request.arguments.unwrap_or_default();
        let answer = self
            .call(request.name.into_owned(), arguments, &context)
            .await?;
        Ok(self.respond(answer, &context))
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: Context,
    ) -> Result<GetTaskResult, ErrorData> {
        let (mut job, answer) = self
            .ask_about_task(JOB_STATUS, request.task_id, &context)
            .await?;
        if !elicitation::can_ask(&context) {
            job.questions.clear();
        }
        let mut found =
            GetTaskResult::new(translate::task(job, &answer, self.client.state.limits()));
        found.meta = Some(translate::signature());
        Ok(found)
    }

    /// The extension ignores responses to questions that are not open, as the runtime does.
    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        self.ask_about_task(JOB_STATUS, request.task_id, &context)
            .await?;
        self.take_replies(request.input_responses);
        Ok(())
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        self.ask_about_task(JOB_CANCEL, request.task_id, &context)
            .await
            .map(drop)
    }

    /// A known method comes here too, when its parameters do not parse.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: Context,
    ) -> Result<CustomResult, ErrorData> {
        let method = quote(&request.method);
        let needs = match request.method.as_str() {
            "initialize" if !is_stateless(&context) => {
                "`protocolVersion`, `capabilities` and `clientInfo`"
            }
            "subscriptions/listen" => "`notifications`",
            "tasks/get" | "tasks/cancel" => "`taskId` as text",
            "tasks/update" => "`taskId` and `inputResponses`",
            "server/discover" | "tools/list" => "only what the specification lists",
            _ => {
                let message = format!(
                    "{method} is not a method of this server in this revision; start with tools/list"
                );
                return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None));
            }
        };
        Err(ErrorData::invalid_params(
            format!("the `params` of {method} are malformed; give {needs}"),
            None,
        ))
    }
}

/// Never returns. Nobody knows how much of a call is left, so the progress is its seconds so far.
async fn report_progress(context: &Context, exchange: &Exchange, memory: &Claim) {
    let token = match context.meta.get_progress_token() {
        Some(token) if !exchange.is_batched => token,
        _ => return std::future::pending().await,
    };
    let began = Instant::now();
    loop {
        sleep(PROGRESS_INTERVAL).await;
        // Each notice repeats the token, which can be as large as a request.
        if memory.overdrawn_limit().is_some() {
            continue;
        }
        let seconds = began.elapsed().as_secs();
        let progress = ProgressNotificationParam::new(token.clone(), seconds as f64);
        drop(
            context
                .peer
                .notify_progress(progress.with_message(format!("{seconds}s so far")))
                .await,
        );
    }
}

fn is_stateless(context: &Context) -> bool {
    context
        .meta
        .protocol_version()
        .is_some_and(|version| !version.has_initialize())
}

fn signature_for(context: &Context) -> Option<MetaObject> {
    if is_stateless(context) {
        Some(translate::signature())
    } else {
        None
    }
}

fn takes_tasks(context: &Context) -> bool {
    is_stateless(context)
        && context
            .meta
            .client_capabilities()
            .is_some_and(|can| can.supports_tasks())
}

fn exchange_of(context: &Context) -> Result<&Exchange, ErrorData> {
    let from_http = || context.extensions.get::<Parts>()?.extensions.get();
    match context.extensions.get::<Arc<Exchange>>().or_else(from_http) {
        Some(exchange) => Ok(exchange),
        None => Err(ErrorData::internal_error(
            "the request was lost; try again",
            None,
        )),
    }
}

fn no_room(Full(limit): Full) -> ErrorData {
    let message = format!(
        "there is no room for the request now (`{limit}`); read your earlier answers, or try again in a few seconds"
    );
    ErrorData::internal_error(message, None)
}

/// The answer to a request that its client has given up on, which nobody reads.
fn withdrawn() -> ErrorData {
    ErrorData::internal_error("the request was cancelled", None)
}
