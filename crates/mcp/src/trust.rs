//! Whether the server may run at all. The person's own always may; a repository's only as it was approved.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use countersign_agents::servers::{Declared, Lookup};
use countersign_core::call::Origin;
use countersign_core::id::Digest;
use countersign_core::message::Authority;
use countersign_core::verdict::Ruling;
use countersign_gate::{Approval, Asked, Question, Refusal, link};
use countersign_home::Home;
use countersign_home::files::Stamp;
use countersign_home::locked::Locked;
use tokio::sync::watch;

use super::proxy::Proxy;
use super::{Server, Target};

#[derive(Clone)]
pub enum State {
    Trusted(Arc<Server>),
    /// The person is being asked.
    Asking,
    /// With why, as the end of a sentence about the server.
    Untrusted(String),
}

pub struct Trust {
    state: watch::Sender<State>,
    repository: Option<Mutex<Watched>>,
}

struct Watched {
    lookup: Lookup,
    /// Of the repository's files and of the rules, when they were last looked at.
    stamps: Option<(Vec<Option<Stamp>>, Option<Stamp>)>,
    /// The entry that the state is about.
    digest: Option<Digest>,
    is_trusted_by_rule: bool,
    /// Withdraws the open request.
    withdrawn: Arc<AtomicBool>,
}

impl Trust {
    pub fn new(home: &Home, name: &str, target: Target, origin: &Origin) -> Result<Self, Refusal> {
        Ok(match target {
            Target::Own(launch) => {
                let server = Server::new(home, name, launch, &origin.project.root, false)?;
                Self { state: watch::Sender::new(State::Trusted(Arc::new(server))), repository: None }
            }
            Target::Repository(lookup) => {
                let watched = Watched {
                    lookup,
                    stamps: None,
                    digest: None,
                    is_trusted_by_rule: false,
                    withdrawn: Arc::default(),
                };
                Self { state: watch::Sender::new(State::Asking), repository: Some(Mutex::new(watched)) }
            }
        })
    }

    pub fn is_repositorys(&self) -> bool {
        self.repository.is_some()
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn trusts(&self, server: &Arc<Server>) -> bool {
        matches!(&*self.state.borrow(), State::Trusted(trusted) if Arc::ptr_eq(trusted, server))
    }

    /// Returns once the person is no longer being asked.
    pub async fn settled(&self) {
        let _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Asking)).await;
    }

    /// Looks at the entry and the rules again, if either has changed.
    pub fn review(&self, gate: &Arc<Proxy>) {
        let Some(mut watched) = self.repository.as_ref().map(Locked::locked) else { return };
        let stamps = Some((watched.lookup.stamps(), gate.rules_stamp()));
        if watched.stamps == stamps {
            return;
        }
        watched.stamps = stamps;
        let question = |declared: &Declared| Question::new(gate.origin(None), declared.server.call());
        let judged = watched.lookup.find().and_then(|declared| {
            let sandbox = gate.sandbox().map_err(|refusal| words(&refusal))?;
            link::refresh_rules(sandbox);
            Ok((sandbox, sandbox.preview(question(&declared)).map_err(|refusal| words(&refusal))?, declared))
        });
        let (sandbox, judgement, declared) = match judged {
            Ok(judged) => judged,
            Err(why) => {
                watched.begin_anew(None);
                return self.set(gate, State::Untrusted(format!("cannot be started: {why}")));
            }
        };
        let stands = match (self.state(), &judgement.ruling) {
            // A running server is kept through a stop, since it gets no calls.
            (state, _) if judgement.is_stopped() => matches!(state, State::Trusted(_)),
            (State::Asking, _) | (State::Trusted(_), Ruling::Allow(_)) => true,
            (State::Untrusted(_), Ruling::Ask { .. } | Ruling::Deny(_)) => true,
            (State::Trusted(_), Ruling::Ask { .. }) => !watched.is_trusted_by_rule,
            (State::Trusted(_), Ruling::Deny(_)) | (State::Untrusted(_), Ruling::Allow(_)) => false,
        };
        if stands && watched.digest == Some(declared.server.digest()) {
            watched.is_trusted_by_rule |= matches!(judgement.ruling, Ruling::Allow(_));
            return;
        }
        // With no digest it is asked about anew when the person resumes.
        let withdrawn = watched.begin_anew((!judgement.is_stopped()).then(|| declared.server.digest()));
        drop(watched);
        let pending = match sandbox.ask(question(&declared)) {
            Asked::Allowed(approval) => return self.conclude(gate, Ok(approval), &declared),
            Asked::Refused(refusal) => return self.conclude(gate, Err(refusal), &declared),
            Asked::Pending(pending) => pending,
        };
        self.set(gate, State::Asking);
        let gate = gate.clone();
        tokio::spawn(async move {
            let is_withdrawn = move || withdrawn.load(Ordering::Relaxed);
            match pending.answer(gate.timeout, is_withdrawn.clone()).await {
                Ok(approval) if is_withdrawn() => drop(approval.refuse(Refusal::Cancelled)),
                Err(_) if is_withdrawn() => {}
                answer => gate.trust.conclude(&gate, answer, &declared),
            }
        });
    }

    fn conclude(&self, gate: &Arc<Proxy>, answer: Result<Approval, Refusal>, declared: &Declared) {
        let server = answer.and_then(Approval::spend).and_then(|approved| {
            if let Some(watched) = &self.repository {
                watched.locked().is_trusted_by_rule |= matches!(approved.by(), Authority::Rule { .. });
            }
            let root = &approved.request().origin.project.root;
            let launch = declared.launch(Some(root)).map_err(Refusal::Failed)?;
            Server::new(&gate.home, &gate.name, launch, root, true)
        });
        let untrusted = |refusal| State::Untrusted(format!("is not approved ({})", words(&refusal)));
        self.set(gate, server.map(Arc::new).map_or_else(untrusted, State::Trusted));
    }

    fn set(&self, gate: &Proxy, state: State) {
        let is_trusted = matches!(state, State::Trusted(_));
        let was_trusted = matches!(self.state.send_replace(state), State::Trusted(_));
        if was_trusted {
            *gate.catalog.locked() = Default::default();
            gate.live_sessions().iter().for_each(|session| session.disconnect());
        }
        if was_trusted || is_trusted {
            gate.tell_tools_changed();
        }
    }
}

impl Watched {
    fn begin_anew(&mut self, digest: Option<Digest>) -> Arc<AtomicBool> {
        std::mem::take(&mut self.withdrawn).store(true, Ordering::Relaxed);
        (self.digest, self.is_trusted_by_rule) = (digest, false);
        self.withdrawn.clone()
    }
}

fn words(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Denied(Authority::Unattended) => "nobody is watching this sandbox".into(),
        Refusal::Denied(by) if *by == Authority::stop() => "the user has stopped everything".into(),
        Refusal::Denied(_) => "the user rejected it".into(),
        Refusal::Unanswered { .. } | Refusal::StillWaiting | Refusal::Cancelled => "the user has not answered".into(),
        Refusal::Unreachable(cause) | Refusal::BadInput(cause) | Refusal::Failed(cause) => cause.clone(),
    }
}

impl State {
    /// For the model. `None` if the server is trusted.
    pub fn explanation(&self, name: &str) -> Option<String> {
        let why = match self {
            State::Trusted(_) => return None,
            State::Asking => "is waiting for the user's approval",
            State::Untrusted(why) => why,
        };
        let name = countersign_core::text::one_line(name, 60);
        Some(format!("the repository's server “{name}” {why}; `countersign servers approve` approves it"))
    }
}
