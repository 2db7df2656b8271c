//! The one decision path.

use std::path::{Path, PathBuf};
use std::time::Duration;

use countersign_core::call::{Call, Origin};
use countersign_core::id::{CallId, RuleId};
use countersign_core::keys::PublicKeys;
use countersign_core::message::{Authority, Event, Outcome, Record, Request};
use countersign_core::policy::Unattended;
use countersign_core::rule::{Effect, Rule};
use countersign_core::rule_set::RuleSet;
use countersign_core::verdict::{Case, Verdict};
use countersign_core::version::Version;
use countersign_home::{RuleCopyError, RuleFile, now};

use crate::link::Contact;
use crate::{Refusal, Sandbox, journal, link, parts, paths, project, sessions, wait};

pub const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 60);

/// What a front knows about who makes a call.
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
            user_home: dirs::home_dir().map(|home| paths::text(&real(&home))),
        }
    }
}

/// Leave to run one call. It owns the call that was approved, and only [`decide`] can make one.
#[must_use]
pub struct Approval {
    call: Call,
    by: Authority,
}

impl Approval {
    pub fn by(&self) -> &Authority {
        &self.by
    }

    pub fn into_call(self) -> Call {
        self.call
    }
}

/// Judges `call`, and if need be waits for a person. `patience` is only called then, and says for how long.
pub fn decide(
    sandbox: &Sandbox,
    asker: &Asker,
    call: Call,
    patience: impl FnOnce() -> Duration,
) -> Result<Approval, Refusal> {
    let mut request = request(sandbox, asker, call)?;
    if !sandbox.is_local && !Contact::of(sandbox).is_live {
        link::fetch_rules(sandbox);
    }
    let standing = Standing::at_first(sandbox, &mut request)?;
    let (result, waiting) = match standing.settled {
        Some(result) => (result, None),
        None => {
            request.expires = now() + patience();
            wait::for_answer(sandbox, &mut request)
        }
    };
    let outcome = result.as_ref().map_or_else(Refusal::outcome, |by| Outcome::Allowed(by.clone()));
    let record = Record { trials: standing.trials, ..request.record(outcome) };
    let recorded = journal::append(sandbox, &Event::Call(Box::new(record)));
    if let Some(waiting) = waiting.filter(|_| recorded.is_ok()) {
        waiting.finish();
    }
    // The record is safe on disk, and the next link to start will send it.
    let _ = link::ensure_running(sandbox);
    let by = result?;
    recorded.map(|()| Approval { call: request.call, by })
}

pub(crate) fn request(sandbox: &Sandbox, asker: &Asker, call: Call) -> Result<Request, Refusal> {
    let session = asker.session.as_deref().map(|id| sessions::current(sandbox, asker.agent, id)).transpose()?;
    let origin = Origin { session, ..asker.origin() };
    let parts = parts::of(&call, &origin, &sandbox.home)?;
    Ok(Request { id: CallId::random(&mut rand::rng()), call, parts, origin, made: now(), expires: now() })
}

/// What the sandbox's copy of the rules says about a call at this moment.
#[derive(Default)]
pub(crate) struct Standing {
    /// `None` if the call needs a person.
    pub settled: Option<Result<Authority, Refusal>>,
    /// The rule that settles it was made by the answer to this very request.
    pub by_own_answer: bool,
    pub trials: Vec<(RuleId, Effect)>,
    pub devices: Vec<PublicKeys>,
    pub version: Version,
}

impl Standing {
    /// Also completes the request's parts, with what the rules say about links.
    pub fn at_first(sandbox: &Sandbox, request: &mut Request) -> Result<Self, Refusal> {
        let Some(set) = Self::open(sandbox)? else { return Ok(Self::default()) };
        parts::add_aliases(&mut request.parts, &set.header.bound_folders, &request.origin);
        Ok(Self::by(&set, sandbox, request))
    }

    pub fn of(sandbox: &Sandbox, request: &Request) -> Result<Self, Refusal> {
        Ok(Self::open(sandbox)?.map_or_else(Self::default, |set| Self::by(&set, sandbox, request)))
    }

    fn open(sandbox: &Sandbox) -> Result<Option<RuleSet<RuleFile>>, Refusal> {
        match sandbox.rules().open() {
            Err(RuleCopyError::File(error)) => Err(error.into()),
            // A damaged copy allows nothing. The approver judges the call by the real rules.
            other => Ok(other.unwrap_or_default()),
        }
    }

    fn by(set: &RuleSet<RuleFile>, sandbox: &Sandbox, request: &Request) -> Self {
        let header = &set.header;
        let in_contact = || Contact::of(sandbox).is_within(Duration::from_secs(header.offline_seconds));
        let is_fresh = now() < header.expires && (sandbox.is_local || in_contact());
        let case = Case {
            call: &request.call,
            parts: &request.parts,
            origin: &request.origin,
            invite: Some(sandbox.token.invite),
            session: request.origin.session_key(sandbox.id),
            now: now(),
            honour_allow: is_fresh,
            use_defaults: header.defaults,
        };
        let (devices, version) = (header.devices.clone(), header.version.clone());
        let Ok(rules) = set.rules_under(&case.keys()) else { return Self { devices, version, ..Self::default() } };
        let judgement = case.judge(&rules);
        let by = || judgement.rule.map_or(Authority::Defaults, Authority::from);
        let settled = match (judgement.verdict, header.unattended.filter(|_| is_fresh)) {
            (Verdict::Harmless | Verdict::Allow, _) => Some(Ok(by())),
            (Verdict::Deny, _) => Some(Err(Refusal::Denied(by()))),
            (Verdict::Ask, Some(Unattended::Allow)) if !judgement.is_in_doubt() => Some(Ok(Authority::Unattended)),
            (_, Some(_)) => Some(Err(Refusal::Denied(Authority::Unattended))),
            (_, None) => None,
        };
        let made_for_this = |rule: Option<&Rule>| rule.is_some_and(|rule| rule.made_for == Some(request.id));
        Self {
            settled,
            by_own_answer: judgement.parts.iter().any(|finding| made_for_this(finding.rule)),
            trials: judgement.trials.iter().map(|rule| (rule.id, rule.effect)).collect(),
            devices,
            version,
        }
    }
}
