//! One request of the caller's: upstream responses, and the answers to their calls, until the model is done.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use countersign_core::text::one_line;
use futures_util::future::{join_all, try_join_all};
use tokio::task::block_in_place;

use super::asking::Asking;
use super::calls::{self, Wanted};
use super::fault::Fault;
use super::object::Object;
use super::reply::Reply;
use super::request::Request;
use super::resume::{self, Resumption};
use super::settle::{Next, Settler};
use super::store::Thread;
use super::upstream::Arrival;
use super::{Runner, Service, reasoning, servers, tools};

const MOST_ROUNDS: usize = 100;
/// Without it, a model that reasons cannot go on from items that the upstream has not stored.
const REASONING: &str = "reasoning.encrypted_content";

struct Turn {
    request: Request,
    settler: Settler,
    resumption: Option<Resumption>,
    /// What the upstream is sent next.
    body: Object,
    /// The label and tool behind each function that stands for one.
    functions: BTreeMap<String, (String, String)>,
    /// If the caller sent its request again, some call could be made a second time.
    has_acted: bool,
}

/// One upstream response.
struct Round {
    response: Object,
    output: Vec<Object>,
}

pub async fn serve(gate: Arc<Service>, request: Request, thread: Thread, mut reply: Reply) {
    let mut turn = match block_in_place(|| Turn::new(gate, request, thread, &reply)) {
        Ok(turn) => turn,
        Err(fault) => return reply.fail(fault).await,
    };
    let result = turn.run(&mut reply).await;
    // The caller may come back at once, and must not find its pause still claimed.
    turn.resumption = None;
    match result {
        Ok(last) => reply.finish(last).await,
        Err(fault) => reply.fail(if turn.has_acted { fault.never_retried() } else { fault }).await,
    }
    let servers = std::mem::take(&mut turn.settler.asking.servers);
    drop((turn, reply));
    join_all(servers.iter().flat_map(|server| &server.client).map(|client| client.close())).await;
}

impl Turn {
    fn new(gate: Arc<Service>, request: Request, thread: Thread, reply: &Reply) -> Result<Self, Fault> {
        let servers = servers::named_in(&request.tools, &gate.store.bare_home()?)?;
        let resumption = resume::find(&gate.store, &request, &thread, &servers)?;
        let as_before = resumption.as_ref().map(|resumption| resumption.claim.pause.runner);
        let by_history = if request.input.iter().any(calls::is_own) { Runner::Gate } else { Runner::Upstream };
        let runner = as_before.or(gate.runner).unwrap_or(by_history);
        let settler = Settler::new(Asking::new(gate, &request, runner, servers, reply.line.clone()), &request, thread);
        Ok(Self { request, settler, resumption, body: Object::default(), functions: BTreeMap::new(), has_acted: false })
    }

    fn runner(&self) -> Runner {
        self.settler.asking.runner
    }

    /// Returns the upstream's last response.
    async fn run(&mut self, reply: &mut Reply) -> Result<Object, Fault> {
        self.settler.asking.admit_servers().await?;
        let is_undecided = self.settler.asking.gate.runner.is_none() && self.resumption.is_none();
        let mut round = match self.begin(reply).await {
            Err(fault) if is_undecided && self.runner() == Runner::Upstream && fault.turns_down_mcp() => {
                self.settler.asking.runner = Runner::Gate;
                self.begin(reply).await?
            }
            begun => begun?,
        };
        let has_failed = round.response.text("status").as_deref() == Some("failed");
        if let Some(Resumption { mut claim, .. }) = self.resumption.take().filter(|_| !has_failed) {
            claim.pause.is_resumed = true;
            claim.save()?;
        }
        for _ in 1..MOST_ROUNDS {
            let wanted = round.output.iter().filter_map(|item| self.wanted(item)).collect::<Result<Vec<_>, _>>()?;
            self.has_acted |= !wanted.is_empty();
            let shown: Vec<_> = round.output.iter().filter_map(|item| self.shown(item.clone())).collect();
            let awaits_caller = shown.iter().any(|item| calls::is_for_the_caller(item, &shown));
            match self.settler.settle(wanted, &round.response, awaits_caller, reply).await? {
                Next::Return => return Ok(round.response),
                Next::Continue(answers) => self.follow_up(round, answers),
            }
            // An upstream that fails may have run the tools that it was just allowed to.
            let is_safe_to_repeat: fn(StatusCode) -> bool = match self.runner() {
                Runner::Upstream => |status| status == StatusCode::TOO_MANY_REQUESTS,
                Runner::Gate => |status| status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error(),
            };
            round = self.ask_upstream(reply, is_safe_to_repeat).await?;
        }
        Err(Fault::bad_upstream("is still calling tools after 100 responses; set `max_tool_calls`"))
    }

    async fn begin(&mut self, reply: &mut Reply) -> Result<Round, Fault> {
        self.body = self.request.body.clone();
        match self.runner() {
            Runner::Upstream => self.body.set("tools", &tools::always_asking(&self.request.tools)),
            Runner::Gate => self.offer_functions(reply).await?,
        }
        let mut include: Vec<String> = self.body.read("include", "a list of strings")?.unwrap_or_default();
        if self.body.get("store") == Some(false) && !include.iter().any(|name| name == REASONING) {
            include.push(REASONING.into());
            self.body.set("include", &include);
        }
        let (mut place, mut answers) = (0, Vec::new());
        if let Some(resumption) = &mut self.resumption {
            self.has_acted = self.settler.asking.runner == Runner::Upstream;
            (place, answers) = (resumption.place, self.settler.resume(resumption, reply).await?);
            tools::free_the_choice(&mut self.body);
        }
        if self.body.text("input").is_none() || !answers.is_empty() {
            let (store, input) =
                (&self.settler.asking.gate.store, self.request.input_for(self.runner(), place, &answers));
            self.body.set("input", &block_in_place(|| reasoning::without_orphans(store, input)));
        }
        self.ask_upstream(reply, |_| false).await
    }

    async fn offer_functions(&mut self, reply: &mut Reply) -> Result<(), Fault> {
        let asking = &mut self.settler.asking;
        try_join_all(asking.servers.iter_mut().map(|server| server.list())).await?;
        let offered = block_in_place(|| asking.offered())?;
        let mut all: Vec<_> = self.request.tools.iter().filter(|tool| !tools::is_server(tool)).cloned().collect();
        let own_names: Vec<_> = all.iter().filter_map(|tool| tool.text("name")).collect();
        for server in &asking.servers {
            let label = &server.label;
            let named = |name: &String| (tools::function_name(label, name), (label.clone(), name.clone()));
            self.functions.extend(server.listed.iter().map(|tool| named(&tool.name)));
            let told: Vec<_> = server.listed.iter().filter(|tool| offered.contains(&(label, &tool.name))).collect();
            all.extend(told.iter().map(|tool| tools::function(label, tool)));
            if self.request.anchor().is_none() && self.resumption.is_none() && !self.request.has_listing_of(label) {
                reply.add(calls::listing(label, &told.into_iter().map(tools::listed).collect::<Vec<_>>())).await;
            }
        }
        if let Some(name) = own_names.iter().find(|name| self.functions.contains_key(*name)) {
            return Err(Fault::bad_request(format!("“{name}” stands for an MCP tool; give the function another name")));
        }
        self.body.set("tools", &all);
        if let Some(choice) = self.body.get("tool_choice") {
            self.body.set("tool_choice", &tools::choice_of_functions(choice, &offered));
        }
        Ok(())
    }

    fn follow_up(&mut self, round: Round, answers: Vec<Object>) {
        let is_stored = [&self.body, &round.response].iter().all(|one| one.get("store") != Some(false));
        // Many an upstream that only calls functions keeps nothing, whatever it says.
        let stored_id = round.response.text("id").filter(|_| is_stored && self.runner() == Runner::Upstream);
        let input = match (&self.request.conversation, stored_id) {
            (Some(_), _) => answers,
            (None, Some(id)) => {
                self.body.set("previous_response_id", &id);
                answers
            }
            (None, None) => {
                [self.body.get("input").unwrap_or_else(|| self.request.input.clone()), round.output, answers].concat()
            }
        };
        self.body.set("input", &input);
        tools::free_the_choice(&mut self.body);
    }

    async fn ask_upstream(
        &mut self,
        reply: &mut Reply,
        is_safe_to_repeat: fn(StatusCode) -> bool,
    ) -> Result<Round, Fault> {
        let line = reply.line.clone();
        let round = tokio::select! {
            biased;
            () = line.hung_up() => return Err(Fault::hung_up()),
            round = self.read(reply, is_safe_to_repeat) => round?,
        };
        let shown = round.output.iter().filter_map(|item| self.shown(item.clone())).collect();
        if let Some(call) = round.output.iter().find(|item| !self.settler.accounts_for(item)) {
            let name = one_line(&call.text("name").unwrap_or_default(), 60);
            let why = format!("ran “{name}” without approval, so it cannot be trusted to ask; use --run-tools gate");
            return Err(Fault::bad_upstream(why).never_retried());
        }
        block_in_place(|| reasoning::note_followers(&self.settler.asking.gate.store, &round.output))?;
        reply.take(&round.response, shown).await;
        Ok(round)
    }

    async fn read(&self, reply: &mut Reply, is_safe_to_repeat: fn(StatusCode) -> bool) -> Result<Round, Fault> {
        let upstream = &self.settler.asking.gate.upstream;
        let (headers, arrival) = upstream.create(&self.request.address, &self.body, is_safe_to_repeat).await?;
        reply.headers = headers;
        let mut streamed = Vec::new();
        let response = match arrival {
            Arrival::Whole(response) => Some(response),
            Arrival::Stream(mut stream) => loop {
                let event = stream.next().await?;
                match event.kind().as_str() {
                    "response.completed" | "response.failed" | "response.incomplete" => break event.get("response"),
                    "response.output_item.done" => streamed.extend(event.get::<Object>("item")),
                    _ => {}
                }
                reply.relay(event, |item| self.shown(item)).await;
            },
        };
        let unreadable = || Fault::bad_upstream("sent something that is not a response");
        let response: Object = response.filter(|response| response.text("id").is_some()).ok_or_else(unreadable)?;
        let listed: Vec<_> = response.read("output", "a list").map_err(|_| unreadable())?.unwrap_or_default();
        // Some upstreams do not repeat at the end of a stream what they have sent in it.
        Ok(Round { output: if listed.is_empty() { streamed } else { listed }, response })
    }

    fn tool_behind(&self, item: &Object) -> Option<&(String, String)> {
        self.functions.get(&item.text("name").filter(|_| item.kind() == calls::FUNCTION_CALL)?)
    }

    fn wanted(&self, item: &Object) -> Option<Result<Wanted, Fault>> {
        let (id, tool) = match self.runner() {
            Runner::Gate => (item.text("call_id"), Some(self.tool_behind(item)?.clone())),
            Runner::Upstream if item.kind() != calls::APPROVAL_REQUEST => return None,
            Runner::Upstream => (item.text("id"), item.text("server_label").zip(item.text("name"))),
        };
        let wanted = id.zip(tool).map(|(id, (label, name))| Wanted::new(item, id, label, name));
        Some(wanted.ok_or_else(|| Fault::bad_upstream("asked for a call with no id, server or name")))
    }

    /// An item of the upstream's as the caller sees it. What the gate answers is not the caller's to answer.
    fn shown(&self, item: Object) -> Option<Object> {
        match item.kind().as_str() {
            calls::APPROVAL_REQUEST | calls::APPROVAL_RESPONSE => None,
            calls::CALL => {
                let offered_as = item.text("approval_request_id").and_then(|id| self.settler.offered_as(&id));
                Some(item.with("approval_request_id", &offered_as))
            }
            _ => self.tool_behind(&item).is_none().then_some(item),
        }
    }
}
