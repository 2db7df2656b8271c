//! What becomes of each call: it is refused, runs here, is released to the upstream, or is kept for the caller.

use std::collections::HashMap;
use std::time::Duration;

use countersign_core::id::Nonce;
use countersign_core::message::{Authority, Choice};
use countersign_gate::{ApprovedCall, Refusal};
use countersign_home::now;
use futures_util::future::join_all;
use tokio::task::block_in_place;

use super::Runner;
use super::asking::Asking;
use super::calls::{self, Ending, Wanted};
use super::fault::Fault;
use super::object::Object;
use super::reply::Reply;
use super::request::Request;
use super::resume::{Resumption, approval_id};
use super::store::{Held, Pause, Progress, Thread};

/// How long a running tool is waited for once the caller has gone, so that its next try can have the result.
const LAST_CHANCE: Duration = Duration::from_secs(10 * 60);

const CUT_SHORT: &str = "This call did not run, because the response that made it was cut short.";
const TOO_MANY: &str = "This call did not run, because the request's max_tool_calls is reached. Answer without it.";
const NOT_KEPT: &str =
    "This call did not run: it holds a secret, and so could not be kept waiting. Make it on its own.";
const INTERRUPTED: &str =
    "This call was started, but its result was lost, and it is not run again. Find out whether it took effect.";

pub enum Next {
    /// With the answers for the model.
    Continue(Vec<Object>),
    Return,
}

pub struct Settler {
    pub asking: Asking,
    conversation: Option<String>,
    /// The person has allowed something for this session, so later requests must find it.
    keeps_session: bool,
    calls_left: usize,
    /// What the upstream may run, and has yet to report.
    released: Vec<Wanted>,
    /// From the upstream's id for a call to that of the approval request which the caller was given.
    offered: HashMap<String, String>,
}

impl Settler {
    pub fn new(mut asking: Asking, request: &Request, thread: Thread) -> Self {
        let (keeps_session, conversation) = (thread.session.is_some(), request.conversation.clone());
        asking.session =
            request.session.clone().or(conversation.clone()).or(thread.session).or(request.first_listing());
        let calls_left = request.body.get("max_tool_calls").unwrap_or(usize::MAX);
        Self { asking, conversation, keeps_session, calls_left, released: Vec::new(), offered: HashMap::new() }
    }

    pub fn offered_as(&self, id: &str) -> Option<&String> {
        self.offered.get(id)
    }

    /// False for a call that the upstream says it made, and that was not released to it.
    pub fn accounts_for(&mut self, item: &Object) -> bool {
        if item.kind() != calls::CALL {
            return true;
        }
        let released = self.released.iter().position(|wanted| wanted.is_shown_by(item));
        let reports_denial = item.raw("output").is_none() && item.raw("approval_request_id").is_some();
        released.map(|index| self.released.remove(index)).is_some() || reports_denial
    }

    /// Deals with the calls of one response. If it `awaits_caller`, the model cannot go on in this turn.
    pub async fn settle(
        &mut self,
        mut wanted: Vec<Wanted>,
        response: &Object,
        awaits_caller: bool,
        reply: &mut Reply,
    ) -> Result<Next, Fault> {
        let id = response.text("id").unwrap_or_default();
        if wanted.is_empty() {
            return self.remember(&id, None, reply).map(|()| Next::Return);
        }
        let listing = reply.output.iter().find(|item| item.kind() == calls::LISTING).and_then(|item| item.text("id"));
        self.asking.session.get_or_insert(listing.unwrap_or(id.clone()));

        let is_cut_short = response.text("status").is_some_and(|status| status != "completed");
        let dropped = wanted.split_off(if is_cut_short { 0 } else { self.calls_left.min(wanted.len()) });
        self.calls_left -= wanted.len();
        let names: Vec<_> = wanted.iter().map(|wanted| self.asking.left_to_caller(wanted)).collect();
        let must_pause = awaits_caller || is_cut_short || names.iter().any(Option::is_some);
        // The upstream runs a call only as the model goes on, so its approval waits until then too.
        let is_deferred = must_pause && self.asking.runner == Runner::Upstream;

        let (mut held, mut at_once, mut ended) = (Vec::new(), Vec::new(), Vec::new());
        for (wanted, name) in wanted.into_iter().zip(&names) {
            match self.asking.server(&wanted.label).ok().filter(|_| is_deferred || name.is_some()) {
                Some(_) if self.asking.holds_a_secret(&wanted) => ended.push((wanted, NOT_KEPT)),
                Some(server) => {
                    held.push(Held {
                        wanted,
                        server: server.address,
                        is_offered: name.is_some(),
                        progress: Progress::Waiting,
                    });
                }
                None => at_once.push(wanted),
            }
        }
        ended.extend(dropped.into_iter().map(|wanted| (wanted, if is_cut_short { CUT_SHORT } else { TOO_MANY })));

        let mut answers = Vec::new();
        let consulted = join_all(at_once.iter().map(|wanted| self.asking.consult(wanted, None))).await;
        for (wanted, consulted) in at_once.iter().zip(consulted) {
            let verdict = self.asking.conclude(wanted, None, consulted).await;
            let ending = self.carry_out(wanted, verdict).await;
            answers.push(self.tell(wanted, &ending, reply).await);
        }
        for (wanted, why) in ended {
            answers.push(self.tell(&wanted, &Ending::Error(why.into()), reply).await);
        }
        if !must_pause {
            return Ok(Next::Continue(answers));
        }
        let pause = Pause {
            runner: self.asking.runner,
            caller: self.asking.caller.zip(names.into_iter().flatten().next()),
            response: id,
            conversation: self.conversation.clone(),
            expires: now() + self.asking.gate.timeout,
            owed: answers.iter().map(countersign_core::to_json).collect(),
            held,
            is_resumed: false,
        };
        self.pause(&pause, reply).await.map(|()| Next::Return)
    }

    /// Stored first, sent second.
    async fn pause(&self, pause: &Pause, reply: &mut Reply) -> Result<(), Fault> {
        let id = Nonce::random(&mut rand::rng());
        block_in_place(|| self.asking.gate.store.keep_pause(id, pause))?;
        self.remember(&pause.response, Some(id), reply)?;
        for (index, held) in pause.held.iter().enumerate().filter(|(_, held)| held.is_offered) {
            reply.add(held.wanted.approval_request(&approval_id(id, index))).await;
        }
        Ok(())
    }

    /// Keeps what a request needs that continues this turn, under each id that it may name.
    fn remember(&self, last: &str, pause: Option<Nonce>, reply: &Reply) -> Result<(), Fault> {
        let store = &self.asking.gate.store;
        let thread =
            Thread { last_response: None, session: self.asking.session.clone().filter(|_| self.keeps_session), pause };
        block_in_place(|| {
            store.keep_thread(self.conversation.as_deref().unwrap_or(last), &thread)?;
            match reply.first_id.as_deref().filter(|first| *first != last) {
                Some(first) => {
                    Ok(store.keep_thread(first, &Thread { last_response: Some(last.to_owned()), ..thread })?)
                }
                None => Ok(()),
            }
        })
    }

    /// Ends each call of a pause, at most once, and returns the items that tell the model so.
    pub async fn resume(&mut self, resumption: &mut Resumption, reply: &mut Reply) -> Result<Vec<Object>, Fault> {
        let Resumption { claim, says, is_chained, .. } = resumption;
        self.asking.session.get_or_insert(claim.pause.response.clone());
        let held = claim.pause.held.clone();
        let consult =
            |(index, held): (usize, &Held)| (index, held.wanted.clone(), matches!(held.progress, Progress::Waiting));
        let asking = &self.asking;
        let consulted = join_all(held.iter().enumerate().map(consult).map(|(index, wanted, is_waiting)| {
            let say = says.get(&index);
            async move { if is_waiting { asking.consult(&wanted, say).await } else { None } }
        }))
        .await;

        let mut items: Vec<_> = match is_chained {
            true => claim.pause.owed.iter().filter_map(|answer| serde_json::from_str(answer).ok()).collect(),
            false => held.iter().map(|held| held.wanted.item()).collect(),
        };
        for (index, (held, consulted)) in held.into_iter().zip(consulted).enumerate() {
            let ending = match held.progress {
                Progress::Ended(ending) => ending,
                Progress::Started => Ending::Error(INTERRUPTED.into()),
                Progress::Waiting => match self.asking.conclude(&held.wanted, says.get(&index), consulted).await {
                    // The caller has gone, and may answer again.
                    Err(Refusal::Cancelled) => continue,
                    verdict => {
                        if verdict.is_ok() {
                            claim.pause.held[index].progress = Progress::Started;
                            claim.save()?;
                        }
                        let ending = self.carry_out(&held.wanted, verdict).await;
                        if !matches!(ending, Ending::Released) {
                            claim.pause.held[index].progress = Progress::Ended(ending.clone());
                            claim.save()?;
                        }
                        ending
                    }
                },
            };
            self.offered.extend(held.is_offered.then(|| (held.wanted.id.clone(), approval_id(claim.id, index))));
            items.push(self.tell(&held.wanted, &ending, reply).await);
        }
        Ok(items)
    }

    async fn carry_out(&mut self, wanted: &Wanted, verdict: Result<ApprovedCall, Refusal>) -> Ending {
        let approved = match verdict {
            Ok(approved) => approved,
            Err(refusal) => return Ending::Error(refusal.to_string()),
        };
        self.keeps_session |= matches!(approved.by(), Authority::Person { choice: Choice::Session, .. });
        if self.asking.runner == Runner::Upstream {
            self.released.push(wanted.clone());
            return Ending::Released;
        }
        let server = self.asking.server(&wanted.label).ok();
        let Some((client, tool)) = server.and_then(|server| server.client.as_ref().zip(server.tool(&wanted.name)))
        else {
            return Ending::Error("The server no longer offers this tool.".into());
        };
        let given_up = async {
            self.asking.line.hung_up().await;
            tokio::time::sleep(LAST_CHANCE).await;
        };
        tokio::select! {
            response = client.call(tool, approved) => response.map_or_else(Ending::Error, |json| Ending::of_response(&json)),
            () = given_up => Ending::Error(INTERRUPTED.into()),
        }
    }

    /// Tells the caller, unless the upstream will, and returns the answer for the model.
    async fn tell(&self, wanted: &Wanted, ending: &Ending, reply: &mut Reply) -> Object {
        if self.asking.runner == Runner::Gate {
            reply.add(wanted.report(ending, self.offered_as(&wanted.id).map(String::as_str))).await;
        }
        wanted.answer(self.asking.runner, ending)
    }
}
