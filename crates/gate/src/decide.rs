//! The one decision path.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Origin};
use countersign_core::content::{self, Known};
use countersign_core::definition::Sight;
use countersign_core::id::CallId;
use countersign_core::message::{Authority, Check, Event, Outcome, Record, Request};
use countersign_core::part::Part;
use countersign_core::preflight::Observation;
use countersign_core::signed::Signed;
use countersign_home::now;

use crate::sandbox::MOMENT;
use crate::standing::Standing;
use crate::wait::{self, Answered, Waiting};
use crate::{Refusal, Sandbox, journal, link, parts, paths, project, sessions};

pub const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 60);

/// What a front knows about who makes a call.
#[derive(Clone)]
pub struct Asker {
    pub agent: &'static str,
    pub session: Option<String>,
    pub directory: PathBuf,
    /// The project's top folder, for one that is not a git repository.
    pub workspace: Option<PathBuf>,
}

impl Asker {
    /// Without the session, which only a sandbox can vouch for.
    pub fn origin(&self) -> Origin {
        let real = |path: &Path| paths::physical(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        let directory = real(&self.directory);
        Origin {
            agent: self.agent.to_owned(),
            session: None,
            project: project::find(&directory, self.workspace.as_deref().map(real).as_deref()),
            directory: paths::text(&directory),
            task: crate::cloud::task_url(),
            user_home: dirs::home_dir().map(|home| paths::text(&real(&home))),
        }
    }

    pub(crate) fn origin_in(&self, sandbox: &Sandbox) -> Result<Origin, Refusal> {
        let session = self.session.as_deref().map(|id| sessions::current(sandbox, self.agent, id)).transpose()?;
        Ok(Origin { session, ..self.origin() })
    }
}

/// Leave to run one call. It owns the call that was approved, and only a [`Hearing`] can make one.
#[must_use]
pub struct Approval {
    pub(crate) request: Request,
    /// The real arguments, if the request has secrets hidden.
    unscreened: Option<Arguments>,
    by: Authority,
    pub(crate) decision: Option<Signed>,
}

impl Approval {
    pub fn by(&self) -> &Authority {
        &self.by
    }

    pub fn arguments(&self) -> &Arguments {
        self.unscreened.as_ref().unwrap_or(&self.request.call.args)
    }
}

/// Judges `call`, and if need be waits for a person. `patience` is only called then, and says for how long.
pub fn decide(
    sandbox: &Sandbox,
    asker: &Asker,
    call: Call,
    patience: impl FnOnce() -> Duration,
) -> Result<Approval, Refusal> {
    hear(sandbox, Submission::new(asker.origin_in(sandbox)?, call), patience)
}

pub(crate) fn hear(
    sandbox: &Sandbox,
    submission: Submission<'_>,
    patience: impl FnOnce() -> Duration,
) -> Result<Approval, Refusal> {
    let mut hearing = Hearing::open(sandbox, submission)?;
    if hearing.needs_a_person() {
        hearing.wait(sandbox, patience(), &|| false);
    }
    hearing.close_and_report(sandbox)
}

/// A call, with all that its front knows of it.
pub(crate) struct Submission<'a> {
    pub origin: Origin,
    pub call: Call,
    pub sight: Sight,
    /// For the content check. `None` stands for the secrets in this process's environment.
    pub secrets: Option<&'a [Known]>,
    pub further_part: Option<Part>,
}

impl Submission<'_> {
    pub fn new(origin: Origin, call: Call) -> Self {
        Self { origin, call, sight: Sight::default(), secrets: None, further_part: None }
    }
}

pub(crate) fn secrets_in_environment() -> Vec<Known> {
    std::env::vars_os().filter_map(|(name, value)| Known::variable(name.to_str()?, value.to_str()?)).collect()
}

/// One call on its way through the decision path: opened, perhaps put to a person, and closed.
pub(crate) struct Hearing {
    pub request: Request,
    unscreened: Option<Arguments>,
    pub standing: Standing,
    decision: Option<Signed>,
    waiting: Option<Waiting>,
    preflight: Option<Observation>,
    /// History has this call already, unless something new becomes of it.
    is_recorded: bool,
    judged: Instant,
}

impl Hearing {
    pub fn open(sandbox: &Sandbox, submission: Submission<'_>) -> Result<Self, Refusal> {
        link::refresh_rules(sandbox);
        Self::open_offline(sandbox, submission)
    }

    /// By the copy of the rules as it is. Nothing is recorded unless the hearing is closed.
    pub fn open_offline(sandbox: &Sandbox, submission: Submission<'_>) -> Result<Self, Refusal> {
        let Submission { origin, mut call, sight, secrets, further_part } = submission;
        let mut parts = parts::of(&call, &origin, &sandbox.home)?;
        parts.extend(further_part);
        let screened = match (&call.action, secrets) {
            (Action::Mcp(_), Some(secrets)) => content::screen(&call.args, secrets)?,
            (Action::Mcp(_), None) => content::screen(&call.args, &secrets_in_environment())?,
            _ => None,
        };
        let unscreened = screened.map(|screened| {
            parts.push(Part::Secret { places: screened.places, arguments: call.args.digest() });
            std::mem::replace(&mut call.args, screened.shown)
        });
        let (id, made) = (CallId::random(&mut rand::rng()), now());
        let mut request = Request { id, call, parts, origin, sight, made, expires: made };
        let judged = Instant::now();
        let standing = Standing::at_first(sandbox, &mut request, unscreened.as_ref())?;
        Ok(Self {
            request,
            unscreened,
            standing,
            decision: None,
            waiting: None,
            preflight: None,
            is_recorded: false,
            judged,
        })
    }

    pub fn needs_a_person(&self) -> bool {
        self.standing.settled.is_none()
    }

    pub fn is_allowed(&self) -> bool {
        matches!(self.standing.settled, Some(Ok(_)))
    }

    /// Takes over from an earlier hearing of the same call, and from the person's answer in it. A `deny` still wins.
    pub fn follow(&mut self, answer: Option<&Authority>) {
        if let Some(answer) = answer.filter(|_| !matches!(self.standing.settled, Some(Err(_)))) {
            self.standing.settled = Some(Ok(answer.clone()));
        }
        self.is_recorded = self.is_allowed();
    }

    /// Blocks until the person has answered, `patience` has run out, or `is_cancelled`.
    pub fn wait(&mut self, sandbox: &Sandbox, patience: Duration, is_cancelled: &dyn Fn() -> bool) {
        self.request.expires = now() + patience;
        self.attend(sandbox, patience, is_cancelled);
    }

    /// The same for a request whose expiry is set, and which may outlast `patience`.
    pub fn attend(&mut self, sandbox: &Sandbox, patience: Duration, is_cancelled: &dyn Fn() -> bool) {
        let unscreened = self.unscreened.as_ref();
        let (result, waiting) = wait::for_answer(sandbox, &mut self.request, unscreened, patience, is_cancelled);
        self.waiting = waiting;
        self.standing.settled = Some(result.map(|Answered { by, decision }| {
            self.decision = decision;
            by
        }));
    }

    /// Records nothing, so that the request stays in the inbox for a later hearing to attend.
    pub fn adjourn(self) {
        self.waiting.into_iter().for_each(Waiting::finish);
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        self.standing.settled = Some(Err(refusal));
    }

    pub fn observe(&mut self, seen: Observation) {
        if seen.refuses() {
            self.refuse(Refusal::by_check(Check::Preflight, &seen));
        }
        self.preflight = Some(seen);
    }

    pub fn close_and_report(self, sandbox: &Sandbox) -> Result<Approval, Refusal> {
        let result = self.close(sandbox);
        // The record is safe on disk, and the next link to start will send it.
        let _ = link::ensure_running(sandbox);
        result
    }

    /// Records the outcome. The caller sees to it that a link is running, to send that on.
    pub fn close(self, sandbox: &Sandbox) -> Result<Approval, Refusal> {
        let Self { request, unscreened, mut standing, decision, waiting, preflight, is_recorded, judged } = self;
        // A preflight or a slow server may have kept the call since it was allowed.
        let is_just_judged = waiting.is_none() && judged.elapsed() < MOMENT;
        let result = standing.settled.take().unwrap_or(Err(Refusal::Cancelled));
        let result = result
            .and_then(|by| standing.check_again(sandbox, &request, unscreened.as_ref(), is_just_judged).map(|()| by));
        let mut recorded = Ok(());
        if !is_recorded || result.is_err() || preflight.is_some() {
            let outcome = result.as_ref().map_or_else(Refusal::outcome, |by| Outcome::Allowed(by.clone()));
            let record =
                Record { rules: standing.rules, trials: standing.trials, preflight, ..request.record(outcome) };
            recorded = journal::append(sandbox, &Event::Call(Box::new(record)));
        }
        if let Some(waiting) = waiting.filter(|_| recorded.is_ok()) {
            waiting.finish();
        }
        let by = result?;
        recorded.map(|()| Approval { request, unscreened, by, decision })
    }
}
