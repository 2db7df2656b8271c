//! The front for PostHog Code's cloud tasks. It follows one run's events, and answers the ACP permission requests
//! among them.

mod api;
mod events;
mod ledger;
mod request;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use countersign_core::call::Origin;
use countersign_gate::{Refusal, Sandbox};
use countersign_home::Home;
use countersign_mcp::upstream::http::Events;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use self::api::{Api, Trouble};
use self::events::{News, Reader, Requested};
use self::ledger::Ledger;
use crate::acp::log;

/// PostHog sends a keep-alive several times in this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// A stream begins with the run's past, in which a request is followed by its answer. The past is over at the first
/// pause of this length, or after the longest that it may take.
const PAUSE_AFTER_THE_PAST: Duration = Duration::from_millis(500);
const LONGEST_PAST: Duration = Duration::from_secs(15);

/// What the requests of one run share.
struct Run {
    api: Api,
    sandbox: Arc<Sandbox>,
    ledger: Ledger,
    origin: Origin,
    timeout: Duration,
}

struct Open {
    tool_call: Option<String>,
    is_withdrawn: Arc<AtomicBool>,
}

struct Follower {
    run: Arc<Run>,
    reader: Reader,
    last_event: Option<String>,
    seen: HashSet<String>,
    /// Read from the past, and not known to be answered.
    backlog: Vec<Requested>,
    open: HashMap<String, Open>,
    answering: JoinSet<Result<String, Refusal>>,
}

/// Follows the run at `address` until it ends. A request waits for `timeout`, and is then rejected.
pub fn run(home: &Home, address: &str, timeout: Duration) -> Result<(), Refusal> {
    countersign_home::socket::allow_many_connections();
    let (api, sandbox) = (Api::new(address)?, Sandbox::open(home, countersign_agents::guard(home))?);
    let ledger = Ledger::open(&sandbox, api.address())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Refusal::Failed(error.to_string()))?;
    let result = runtime.block_on(async {
        let origin = request::origin(&api, persist(async || api.repository().await).await?);
        let run = Arc::new(Run { api, sandbox, ledger, origin, timeout });
        let (reader, last_event, seen, backlog, open, answering) = Default::default();
        let mut follower = Follower { run: run.clone(), reader, last_event, seen, backlog, open, answering };
        let result = follower.follow().await;
        follower.open.values().for_each(Open::withdraw);
        result.inspect(|()| run.end())
    });
    // Withdrawn requests get a moment to be recorded.
    runtime.shutdown_timeout(Duration::from_secs(2));
    result
}

/// Pauses that grow, between tries.
struct Backoff(Duration);

impl Backoff {
    fn new() -> Self {
        Self(Duration::from_millis(200))
    }

    async fn pause(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 2).min(Duration::from_secs(15));
    }
}

/// Tries until it works, or never can.
async fn persist<T>(mut attempt: impl AsyncFnMut() -> Result<T, Trouble>) -> Result<T, Refusal> {
    let mut backoff = Backoff::new();
    loop {
        match attempt().await {
            Ok(done) => return Ok(done),
            Err(Trouble::Lasting(cause)) => return Err(Refusal::Failed(cause)),
            Err(Trouble::Passing(cause)) => log(format_args!("{cause}; trying again")),
        }
        backoff.pause().await;
    }
}

impl Open {
    fn withdraw(&self) {
        self.is_withdrawn.store(true, Ordering::Relaxed);
    }
}

impl Follower {
    async fn follow(&mut self) -> Result<(), Refusal> {
        let (run, mut backoff) = (self.run.clone(), Backoff::new());
        while !persist(async || run.api.has_ended().await).await? {
            let resumed_after = self.last_event.clone();
            let stream = persist(async || run.api.stream(resumed_after.as_deref()).await).await?;
            if resumed_after.is_none() {
                log("attached to the run; its permission requests come to Countersign until it ends");
            }
            if self.read(Events::new(stream, &run.sandbox.home().path().into())).await? {
                break;
            }
            if self.last_event != resumed_after {
                backoff = Backoff::new();
            }
            backoff.pause().await;
        }
        Ok(())
    }

    /// Until the stream drops. Returns whether it has said that the run is over.
    async fn read(&mut self, mut stream: Events) -> Result<bool, Refusal> {
        let mut past_ends = Some(Instant::now() + LONGEST_PAST);
        loop {
            let wait = past_ends.map_or(LONGEST_SILENCE, |_| PAUSE_AFTER_THE_PAST);
            let event = tokio::select! {
                Some(Ok(answered)) = self.answering.join_next() => {
                    self.open.remove(&answered?);
                    continue;
                }
                event = timeout(wait, stream.next()) => event,
            };
            match event {
                Ok(Some(event)) => {
                    self.last_event = event.field("id").map(str::to_owned).or(self.last_event.take());
                    match self.reader.news_in(&event) {
                        Some(News::Ended) => return Ok(true),
                        Some(News::Requested(requested)) if self.seen.insert(requested.id.clone()) => {
                            self.backlog.push(*requested)
                        }
                        Some(News::Answered(id)) => {
                            self.withdraw(|request, _| request == id);
                            self.seen.insert(id);
                        }
                        Some(News::Finished(id)) => self.withdraw(|_, tool_call| tool_call == Some(&id)),
                        _ => {}
                    }
                    past_ends = past_ends.filter(|end| Instant::now() < *end);
                }
                Err(_) if past_ends.is_some() => past_ends = None,
                Ok(None) | Err(_) => {
                    self.raise_backlog();
                    return Ok(false);
                }
            }
            if past_ends.is_none() {
                self.raise_backlog();
            }
        }
    }

    /// For requests that were settled elsewhere. `is_meant` gets the id of each, and that of its tool call.
    fn withdraw(&mut self, is_meant: impl Fn(&str, Option<&String>) -> bool) {
        self.backlog.retain(|requested| !is_meant(&requested.id, requested.call.id.as_ref()));
        self.open
            .iter()
            .filter(|(id, open)| is_meant(id, open.tool_call.as_ref()))
            .for_each(|(_, open)| open.withdraw());
    }

    fn raise_backlog(&mut self) {
        for requested in self.backlog.drain(..) {
            let open = Open { tool_call: requested.call.id.clone(), is_withdrawn: Arc::default() };
            let (run, is_withdrawn) = (self.run.clone(), open.is_withdrawn.clone());
            self.open.insert(requested.id.clone(), open);
            self.answering.spawn(request::answer(run, requested, is_withdrawn));
        }
    }
}
