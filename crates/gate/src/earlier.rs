//! Earlier approvals: how a call that passes several checkpoints on its way is asked about once.
//!
//! A checkpoint that lets a call through leaves an entry for each one that is still to see it. An entry allows nothing
//! by itself. Its taker checks the person's signed decision in it, or else judges the call again, and a mark on disk
//! keeps any checkpoint from using one approval twice.
//!
//! That check needs the whole request, which may hold secrets. So an entry is sealed to a key that is made from the call
//! itself, and only a taker that already has the same call can read it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use countersign_core::id::{CallId, Digest};
use countersign_core::keys::{Keys, Seed};
use countersign_core::message::{Authority, Decision, LONGEST_WAIT, Outcome, Request};
use countersign_core::same_call::CallIdentity;
use countersign_core::signed::Signed;
use countersign_core::time::Timestamp;
use countersign_home::files::{self, FileContext, FileError, Lock};
use countersign_home::now;
use serde::{Deserialize, Serialize};

use crate::rulebook::Rulebook;
use crate::{Refusal, Sandbox};

const ENTRIES: &str = "earlier-1";
/// An empty file for each decision that has been used, and for each checkpoint that an approval has passed.
pub const USED: &str = "used";
const UNSEALED: &str = "json";
const LONGEST_LIFE: Duration = Duration::from_secs(3600);
const KEEP_MARKS: Duration = LONGEST_WAIT.saturating_add(Duration::from_secs(24 * 3600));

pub type StepOf<'a> = &'a (dyn Fn(&Request, &Request) -> bool + Sync);

/// A place that a call passes on its way to being run.
#[derive(Clone)]
pub struct Checkpoint {
    name: &'static str,
    address: Digest,
    /// How long an entry waits for it.
    life: Duration,
    takers: Takers,
    is_sealed: bool,
}

#[derive(Clone)]
enum Takers {
    One,
    /// Each sees the whole call, at about the same time. The first asks, and the others follow.
    Peers(String),
    /// Each sees one step of the call.
    Steps(String),
    /// The call comes back to it, as often as an entry is left.
    Again,
}

impl Checkpoint {
    /// Only entries that were left for the same name and `scope`, such as a conversation, reach it.
    pub fn new(name: &'static str, scope: &impl Serialize, life: Duration) -> Self {
        Self {
            name,
            address: Digest::of_json(&(name, scope)),
            life: life.min(LONGEST_LIFE),
            takers: Takers::One,
            is_sealed: true,
        }
    }

    /// For takers that do not see the same call, and must read each entry to tell whether theirs is a step of it.
    pub fn unsealed(self) -> Self {
        Self { is_sealed: false, ..self }
    }

    pub fn as_peer(self, peer: String) -> Self {
        Self { takers: Takers::Peers(peer), ..self }
    }

    pub fn as_step(self, step: String) -> Self {
        Self { takers: Takers::Steps(step), ..self }
    }

    pub fn repeating(self) -> Self {
        Self { takers: Takers::Again, ..self }
    }

    pub(crate) fn peer(&self) -> Option<&str> {
        if let Takers::Peers(peer) = &self.takers { Some(peer) } else { None }
    }

    pub(crate) fn has_peers(&self) -> bool {
        matches!(self.takers, Takers::Peers(_))
    }

    /// Where it keeps the requests that outlast its wait.
    pub(crate) fn for_open_requests(&self) -> Self {
        Self { address: Digest::of_json(&(self.address, "open")), takers: Takers::Again, ..*self }
    }
}

#[derive(Serialize, Deserialize)]
struct Entry<R> {
    request: R,
    state: State,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// With the person's decision, unless a rule allowed it.
    Allowed(Option<Signed>),
    /// The entry's request is what the person made of this one, by this decision.
    Edited(Box<Request>, Signed),
    Refused(Refusal),
    /// The person has yet to answer.
    Open,
}

pub struct EarlierApproval {
    pub request: Request,
    /// `None` if the rules are to judge the call again.
    pub answer: Option<Result<Authority, Refusal>>,
    pub decision: Option<Signed>,
    /// The decision is for this command, which has yet to take the place of the request's.
    pub edited: Option<String>,
    /// What the decision answered, if the request has the edited command already.
    pub asked: Option<Box<Request>>,
}

/// An entry's file is named `UNTIL-CALL-REQUEST`, with `.json` if it is not sealed.
struct Filed {
    path: PathBuf,
    until: Timestamp,
    call: Digest,
    request: CallId,
}

impl Filed {
    fn at(path: PathBuf) -> Option<Self> {
        let mut fields = path.file_stem()?.to_str()?.split('-');
        let until = Timestamp(fields.next()?.parse().ok()?);
        Some(Self { until, call: fields.next()?.parse().ok()?, request: fields.next()?.parse().ok()?, path })
    }

    fn is_sealed(&self) -> bool {
        self.path.extension().is_none()
    }

    fn read(&self, call: &CallIdentity) -> Option<Entry<Request>> {
        let bytes = fs::read(&self.path).ok()?;
        serde_json::from_slice(&if self.is_sealed() { keys_of(call).unseal(&bytes).ok()? } else { bytes }).ok()
    }
}

fn keys_of(call: &CallIdentity) -> Keys {
    Keys::new(&Seed(call.digest.0.into()))
}

/// What a call is filed under. Its keys cannot be made from that.
fn name_of(call: &CallIdentity) -> Digest {
    Digest::of(call.digest.0)
}

/// Oldest first. Those that have run out are removed.
fn entries_in(folder: &Path) -> Vec<Filed> {
    let all = files::listing(folder).into_iter().filter_map(Filed::at);
    let (mut live, ended): (Vec<_>, Vec<_>) = all.partition(|filed| now() < filed.until);
    for filed in ended {
        let _ = fs::remove_file(filed.path);
    }
    live.sort_by_key(|filed| filed.until);
    live
}

impl Checkpoint {
    fn folder(&self, sandbox: &Sandbox) -> PathBuf {
        sandbox.path(&format!("{ENTRIES}/{}", self.address))
    }

    /// Peers each let a call through by rule, with no word between them. Only one may leave an entry, or the spare would
    /// keep a later call out of history.
    pub(crate) fn leave_once_among(
        &self,
        peers: &Checkpoint,
        sandbox: &Sandbox,
        request: &Request,
    ) -> Result<(), FileError> {
        let (folder, call) = (self.folder(sandbox), CallIdentity::of(request));
        files::create_folder(&folder)?;
        let _one_at_a_time = files::lock(&folder.join("leaving"), Lock::Exclusive)?;
        let is_from_a_peer = |filed: Filed| {
            let is_ours = peers.mark(sandbox, filed.request).is_some_and(|mark| mark.exists());
            let conversation = |entry: Entry<Request>| (entry.request.origin.agent, entry.request.origin.session);
            let ours = (request.origin.agent.clone(), request.origin.session.clone());
            filed.call == name_of(&call) && !is_ours && filed.read(&call).map(conversation) == Some(ours)
        };
        if entries_in(&folder).into_iter().any(is_from_a_peer) {
            return Ok(());
        }
        self.leave(sandbox, request, State::Allowed(None))
    }

    pub(crate) fn leave(&self, sandbox: &Sandbox, request: &Request, state: State) -> Result<(), FileError> {
        let until = if matches!(state, State::Open) { request.expires } else { now() + self.life };
        let (folder, call) = (self.folder(sandbox), CallIdentity::of(request));
        files::create_folder(&folder)?;
        let mut path = folder.join(format!("{}-{}-{}", until.0, name_of(&call), request.id));
        let mut entry = countersign_core::to_json(&Entry { request, state }).into_bytes();
        if self.is_sealed {
            let sealed = keys_of(&call).public().seal.seal(&entry, &mut rand::rng());
            entry = sealed.map_err(io::Error::other).doing("write", &path)?;
        } else {
            path.set_extension(UNSEALED);
        }
        let written = files::private().create(true).open(&path).and_then(|mut file| file.write_all(&entry));
        written.doing("write", &path)
    }

    pub(crate) fn withdraw(&self, sandbox: &Sandbox, request: &Request) {
        for filed in entries_in(&self.folder(sandbox)) {
            if filed.call == name_of(&CallIdentity::of(request)) {
                let _ = fs::remove_file(filed.path);
            }
        }
    }

    pub(crate) fn has_entry_for(&self, sandbox: &Sandbox, request: &Request) -> bool {
        entries_in(&self.folder(sandbox)).iter().any(|filed| filed.call == name_of(&CallIdentity::of(request)))
    }

    /// Uses up an entry for the same call, or for one that `is_step_of` accepts. The person's answers come first.
    pub(crate) fn take(
        &self,
        sandbox: &Sandbox,
        request: &Request,
        is_step_of: Option<StepOf<'_>>,
    ) -> Option<EarlierApproval> {
        let filed = Some(entries_in(&self.folder(sandbox))).filter(|filed| !filed.is_empty())?;
        let call = CallIdentity::of(request);
        let fitting = |filed: Filed| {
            let may_fit = is_step_of.is_some() || filed.call == name_of(&call);
            if !may_fit || self.mark(sandbox, filed.request).is_some_and(|mark| mark.exists()) {
                return None;
            }
            let entry = filed.read(&call)?;
            let fits = match is_step_of {
                Some(is_step_of) => is_step_of(request, &entry.request),
                None => call.is_same_as(&CallIdentity::of(&entry.request)),
            };
            fits.then_some((filed.path, entry))
        };
        let mut entries: Vec<_> = filed.into_iter().filter_map(fitting).collect();
        entries.sort_by_key(|(_, entry)| !matches!(entry.state, State::Allowed(Some(_)) | State::Edited(..)));
        entries.into_iter().find_map(|(path, entry)| self.use_up(sandbox, &path, entry))
    }

    fn use_up(&self, sandbox: &Sandbox, path: &Path, entry: Entry<Request>) -> Option<EarlierApproval> {
        let Entry { request, state } = entry;
        if matches!(self.takers, Takers::One | Takers::Again) {
            fs::remove_file(path).ok()?;
        }
        let plain = EarlierApproval { request, answer: None, decision: None, edited: None, asked: None };
        let earlier = match state {
            State::Allowed(Some(signed)) => {
                let (by, edited) = persons_yes(sandbox, &plain.request, &signed)?;
                EarlierApproval { answer: Some(Ok(by)), decision: Some(signed), edited, ..plain }
            }
            State::Edited(asked, signed) => {
                let (by, edited) = persons_yes(sandbox, &asked, &signed)?;
                let (call, parts) = (asked.call.with_command(&edited?)?, plain.request.parts.clone());
                if plain.request != (Request { call, parts, ..(*asked).clone() }) {
                    return None;
                }
                EarlierApproval { answer: Some(Ok(by)), decision: Some(signed), asked: Some(asked), ..plain }
            }
            State::Refused(refusal) => EarlierApproval { answer: Some(Err(refusal)), ..plain },
            State::Allowed(None) | State::Open => plain,
        };
        self.mark_passed(sandbox, earlier.request.id, earlier.decision.is_some()).ok()?.then_some(earlier)
    }

    fn mark(&self, sandbox: &Sandbox, request: CallId) -> Option<PathBuf> {
        let taker = match &self.takers {
            Takers::One => "",
            Takers::Peers(taker) | Takers::Steps(taker) => taker,
            Takers::Again => return None,
        };
        Some(sandbox.path(&format!("{USED}/{}", Digest::of_json(&(request, self.name, taker)))))
    }

    /// Returns whether the approval had not passed here before.
    pub(crate) fn mark_passed(&self, sandbox: &Sandbox, request: CallId, must_last: bool) -> Result<bool, FileError> {
        let Some(mark) = self.mark(sandbox, request) else { return Ok(true) };
        files::create_folder(&sandbox.path(USED))?;
        if must_last {
            return files::mark_once(&mark);
        }
        match files::private().create_new(true).open(&mark) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true).doing("write", &mark),
        }
    }

    /// Waits while a peer asks about the same call. `None` if one still does at `deadline`.
    pub(crate) fn take_turn(
        &self,
        sandbox: &Sandbox,
        request: &Request,
        deadline: Instant,
    ) -> Result<Option<PeerLock>, Refusal> {
        let peer = self.peer().unwrap_or_default().as_bytes();
        let folder = self.folder(sandbox);
        files::create_folder(&folder)?;
        let path = folder.join(format!("{}.turn", name_of(&CallIdentity::of(request))));
        let asking = path.with_extension("asking");
        loop {
            if let Some(lock) = files::try_lock(&path, Lock::Exclusive, Duration::from_millis(50))? {
                fs::write(&asking, peer).doing("write", &asking)?;
                return Ok(Some(PeerLock { checkpoint: self.clone(), lock: Some((lock, asking)) }));
            }
            // This same peer is asking, so that is another call which is just like this one.
            if fs::read(&asking).is_ok_and(|other| other == peer) {
                return Ok(Some(PeerLock { checkpoint: self.clone(), lock: None }));
            }
            if Instant::now() > deadline {
                return Ok(None);
            }
        }
    }
}

/// With any edit. The decision may have run out since it was used, by as long as an entry can wait.
fn persons_yes(sandbox: &Sandbox, request: &Request, signed: &Signed) -> Option<(Authority, Option<String>)> {
    let rulebook = Rulebook::of(sandbox).ok()??;
    let answer = rulebook.header().decision(signed, &request.binding(sandbox.id()), now() - LONGEST_LIFE);
    match answer.ok()?.decision {
        Decision { outcome: Outcome::Allowed(by @ Authority::Person { .. }), edited, .. } => Some((by, edited)),
        _ => None,
    }
}

/// The right to ask about a call, among peers.
pub struct PeerLock {
    pub checkpoint: Checkpoint,
    lock: Option<(File, PathBuf)>,
}

impl PeerLock {
    /// Under an id of its own, since a request that stays open is refused again at each try.
    pub fn leave_refusal(&self, sandbox: &Sandbox, request: &Request, refusal: &Refusal) {
        let request = Request { id: CallId::random(&mut rand::rng()), ..request.clone() };
        let marked = self.checkpoint.mark_passed(sandbox, request.id, false);
        if let Err(error) =
            marked.and_then(|_| self.checkpoint.leave(sandbox, &request, State::Refused(refusal.clone())))
        {
            tracing::warn!("the person may be asked again: {error}");
        }
    }
}

impl Drop for PeerLock {
    fn drop(&mut self) {
        if let Some((_, asking)) = &self.lock {
            let _ = fs::remove_file(asking);
        }
    }
}

impl Sandbox {
    /// Withdraws what was left for `checkpoint`: the entries of one request, or all.
    pub fn forget_earlier(&self, checkpoint: &Checkpoint, only: Option<CallId>) {
        for filed in entries_in(&checkpoint.folder(self)) {
            if only.is_none_or(|request| request == filed.request) {
                let _ = fs::remove_file(filed.path);
            }
        }
    }
}

pub fn forget_all(sandbox_folder: &Path) {
    let _ = fs::remove_dir_all(sandbox_folder.join(ENTRIES));
}

/// Removes the entries that have run out, and returns whether any that is left can be read without its call.
pub fn sweep_entries(sandbox: &Sandbox) -> bool {
    let left: Vec<_> = files::listing(&sandbox.path(ENTRIES)).iter().flat_map(|folder| entries_in(folder)).collect();
    left.iter().any(|filed| !filed.is_sealed())
}

/// Removes the entries, folders and marks that nothing can use any more.
pub fn sweep(sandbox: &Sandbox) {
    let is_old = |path: &PathBuf| files::age(path).is_some_and(|age| age > KEEP_MARKS);
    for folder in files::listing(&sandbox.path(ENTRIES)) {
        if entries_in(&folder).is_empty() && is_old(&folder) {
            let _ = fs::remove_dir_all(folder);
        }
    }
    for mark in files::listing(&sandbox.path(USED)).into_iter().filter(is_old) {
        let _ = fs::remove_file(mark);
    }
}
