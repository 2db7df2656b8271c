//! Waiting for the approver's decision.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use countersign_core::id::CallId;
use countersign_core::keys::Untrusted;
use countersign_core::message::{Authority, Event, Outcome, Request, UnfitDecision};
use countersign_core::phone::PhoneDecision;
use countersign_core::signed::Signed;
use countersign_core::verdict::Ruling;
use countersign_home::files::{self, FileContext};
use countersign_home::now;

use crate::earlier::USED;
use crate::held::HeldCall;
use crate::link::{LinkStream, News};
use crate::{Refusal, Sandbox, journal, phone_rules};

const WAITING: &str = "waiting";

/// How often a call is asked at once, when the rule that allowed it was revoked on the way.
const QUICK_ATTEMPTS: u32 = 3;
const MOST_ATTEMPTS: u32 = 8;
/// After those, for a device that has yet to hear of the revocation from another.
const CATCHING_UP: Duration = Duration::from_secs(10);

/// How long a rule's `allow` waits to hear whether the person had already answered.
const LAST_WORD: Duration = Duration::from_secs(5);

/// How often the clock is read, so that a machine waking from sleep refuses promptly.
const TICK: Duration = Duration::from_millis(250);

/// A locked file that holds the record to send if this process dies, and the open line to the link.
pub struct WaitingFile {
    path: PathBuf,
    _lock: File,
    _line: Option<LinkStream>,
}

impl WaitingFile {
    fn begin(sandbox: &Sandbox, request: &Request) -> Result<Self, Refusal> {
        let path = sandbox.path_in(WAITING, request.id)?;
        note_asked(sandbox, request.id)?;
        let unlisted = path.with_extension("new");
        let if_it_dies = countersign_core::to_json(&Event::Call(Box::new(request.record(Outcome::Cancelled))));
        let create = || {
            let mut file = files::private().create_new(true).open(&unlisted)?;
            file.lock()?;
            file.write_all(if_it_dies.as_bytes())?;
            fs::rename(&unlisted, &path).map(|()| file)
        };
        let lock = create().inspect_err(|_| drop(fs::remove_file(&unlisted))).doing("write", &path)?;
        Ok(Self { path, _lock: lock, _line: None })
    }

    /// Call this once the real outcome is in the journal. Hanging up makes the link send it.
    pub fn finish(self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn asked_mark(request: impl std::fmt::Display) -> String {
    format!("{request}.asked")
}

fn note_asked(sandbox: &Sandbox, request: impl std::fmt::Display) -> Result<(), Refusal> {
    let mark = sandbox.path_in(USED, asked_mark(request))?;
    Ok(files::private().create(true).open(&mark).map(drop).doing("write", &mark)?)
}

/// Whether a gate of this very home made the request, and not one of a twin with the same key.
pub fn was_asked_here(sandbox: &Sandbox, request: CallId) -> bool {
    let id = request.to_string();
    [(USED, asked_mark(request)), (USED, id.clone()), (WAITING, id)]
        .iter()
        .any(|(folder, name)| sandbox.path(folder).join(name).exists())
}

pub fn is_any_waiting(sandbox: &Sandbox) -> bool {
    files::listing(&sandbox.path(WAITING)).iter().any(|path| path.extension().is_none())
}

/// Records as cancelled every request whose gate has died.
pub fn sweep_abandoned(sandbox: &Sandbox) {
    for path in files::listing(&sandbox.path(WAITING)).into_iter().filter(|path| path.extension().is_none()) {
        if File::open(&path).is_ok_and(|file| !files::is_locked(&file))
            && path.file_name().is_some_and(|request| note_asked(sandbox, request.display()).is_ok())
            && let Ok(events) = journal::read(&path)
            && events.iter().all(|event| journal::append(sandbox, event).is_ok())
        {
            let _ = fs::remove_file(&path);
        }
    }
}

pub struct Answered {
    pub by: Authority,
    /// `None` if a rule arrived first.
    pub decision: Option<Signed>,
    /// The command that the person allows instead.
    pub edited: Option<String>,
}

/// `is_sent` says that the approver has seen the request before, so that it must stay as it is.
pub fn for_answer(
    held: &mut HeldCall,
    mut is_sent: bool,
    (started, timeout): (Instant, Duration),
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Answered, Refusal> {
    if held.sandbox.is_local
        && let Err(error) = held.sandbox.home.ensure_approver()
    {
        return by_rule_or(held, error.into());
    }
    let mut attempt = 0;
    loop {
        attempt += 1;
        let (waiting, mut line) = (WaitingFile::begin(&held.sandbox, &held.request)?, None);
        let is_allowed_by_rule = matches!(held.judged.judgement.ruling, Ruling::Allow(_));
        let wait = Wait {
            rule_decides_at: is_allowed_by_rule.then(|| Instant::now() + LAST_WORD),
            held,
            started,
            timeout,
            attempt,
            is_sent,
            is_on_this_line: false,
            is_delivered: false,
            ask_again: None,
            trouble: None,
            discarded: None,
        };
        if let Some(result) = wait.run(&mut line, is_cancelled).transpose() {
            held.waiting = Some(WaitingFile { _line: line, ..waiting });
            return result;
        }
        (held.request.id, is_sent) = (CallId::random(&mut rand::rng()), false);
    }
}

/// For when the approver has given no answer.
fn by_rule_or(held: &mut HeldCall, refusal: Refusal) -> Result<Answered, Refusal> {
    match held.judge_again()? {
        Ruling::Allow(by) => Ok(Answered { by, decision: None, edited: None }),
        Ruling::Deny(by) => Err(Refusal::Denied(by)),
        Ruling::Ask { .. } => Err(refusal),
    }
}

struct Wait<'a> {
    held: &'a mut HeldCall,
    started: Instant,
    timeout: Duration,
    attempt: u32,
    is_sent: bool,
    is_on_this_line: bool,
    is_delivered: bool,
    ask_again: Option<Instant>,
    /// Set while a rule allows the call, but the person may have answered first.
    rule_decides_at: Option<Instant>,
    trouble: Option<String>,
    discarded: Option<String>,
}

impl Wait<'_> {
    /// `None` if the approver allowed it by rules or facts that are out of date, so the call must be asked anew.
    fn run(
        mut self,
        slot: &mut Option<LinkStream>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Answered>, Refusal> {
        match self.listen(slot, is_cancelled) {
            Err(refusal @ (Refusal::Denied(_) | Refusal::Cancelled)) => Err(refusal),
            Err(refusal) if self.rule_decides_at.is_some() => by_rule_or(self.held, refusal).map(Some),
            result => result,
        }
    }

    fn listen(
        &mut self,
        slot: &mut Option<LinkStream>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Answered>, Refusal> {
        loop {
            if is_cancelled() {
                return Err(Refusal::Cancelled);
            }
            // Whichever clock says that less is left: one stops in sleep, and the other can be set back.
            let left = self.timeout.saturating_sub(self.started.elapsed()).min(self.held.request.expires.since(now()));
            let left = self.rule_decides_at.map_or(left, |at| left.min(at.saturating_duration_since(Instant::now())));
            if left.is_zero() {
                return Err(self.out_of_time());
            }
            if self.ask_again.is_some_and(|from| Instant::now() >= from) {
                return Ok(None);
            }
            let Some(line) = slot else {
                (*slot, self.is_on_this_line) = (LinkStream::open(&self.held.sandbox, left)?, false);
                continue;
            };
            match line.next(left.min(TICK)) {
                // A stop on this computer comes by the copy of the rules alone.
                Ok(None) if self.held.sandbox.is_local && !self.held.judged.is_current(&self.held.sandbox)? => {
                    if let Some(by) = self.heed_rules()? {
                        return Ok(Some(Answered { by, decision: None, edited: None }));
                    }
                }
                Ok(None | Some(News::HistorySent)) => {}
                // The link died. A new one gets the same request, which the approver will recognise.
                Err(_) => *slot = None,
                Ok(Some(News::Down { cause, is_final: true })) => return Err(Refusal::Unreachable(cause)),
                Ok(Some(News::Down { cause, is_final: false })) => self.trouble = Some(cause),
                Ok(Some(News::Failed { cause })) => return Err(Refusal::Failed(cause)),
                Ok(Some(News::Discarded { cause })) => self.discarded = Some(cause),
                Ok(Some(News::Delivered)) => self.is_delivered = true,
                Ok(Some(News::Decision(signed))) => match self.use_up(&signed)? {
                    Some(answered) => return Ok(Some(answered)),
                    None => self.ask_again_soon()?,
                },
                Ok(Some(News::Rules)) => {
                    self.trouble = None;
                    if !self.is_sent {
                        self.held.sandbox.current_identity()?;
                    }
                    if let Some(by) = self.heed_rules()? {
                        return Ok(Some(Answered { by, decision: None, edited: None }));
                    }
                    if !self.is_on_this_line && self.send(line, left).is_err() {
                        *slot = None;
                    }
                }
            }
        }
    }

    fn heed_rules(&mut self) -> Result<Option<Authority>, Refusal> {
        let ruling = self.held.judge_again()?;
        // A rule that this request's answer made comes just ahead of the answer, which has the reason.
        if self.held.judged.judgement.follows_from_answer_to(self.held.request.id) {
            return Ok(None);
        }
        match ruling {
            // The approver settles it by the same rule, unless it has an answer to repeat.
            Ruling::Allow(_) if self.is_sent => {
                self.rule_decides_at.get_or_insert(Instant::now() + LAST_WORD);
                Ok(None)
            }
            Ruling::Allow(by) => Ok(Some(by)),
            Ruling::Deny(by) => Err(Refusal::Denied(by)),
            Ruling::Ask { .. } => {
                self.rule_decides_at = None;
                Ok(None)
            }
        }
    }

    /// A request goes out only once the rules are current, since they say what the approver must be told.
    fn send(&mut self, line: &mut LinkStream, timeout: Duration) -> std::io::Result<()> {
        let HeldCall { sandbox, request, judged, .. } = self.held;
        if !self.is_sent {
            sandbox.add_context(&mut request.origin);
            request.parts = judged.judgement.parts();
            request.sight.pins = judged.pins.clone();
            request.sight.has_unread_rules = judged.has_unread_rules();
            request.sight.answers_roll_call = true;
            tracing::info!(request = %request.id, kind = request.call.action.kind(), "asking");
        }
        (self.is_sent, self.is_on_this_line) = (true, true);
        line.submit(request, timeout)
    }

    /// While it waits to ask again, another device may still answer.
    fn ask_again_soon(&mut self) -> Result<(), Refusal> {
        let has_other_devices = self.held.judged.header().is_some_and(|header| header.devices.len() > 1);
        let pause = match (self.attempt < QUICK_ATTEMPTS, has_other_devices) {
            (true, _) => Duration::ZERO,
            (false, true) => CATCHING_UP,
            // A home that was put back from an older copy catches up with this sandbox by itself.
            (false, false) if self.attempt < MOST_ATTEMPTS => Duration::from_secs(1),
            (false, false) => {
                let why = "the approver's rules are older than this sandbox's; run `countersign doctor` on the user's computer";
                return Err(Refusal::Failed(why.into()));
            }
        };
        self.ask_again.get_or_insert(Instant::now() + pause);
        Ok(())
    }

    fn out_of_time(&mut self) -> Refusal {
        // The person may have answered already, so a connection that is slow for one spell must not end the request.
        if self.is_sent && self.held.request.expires.since(now()) > TICK {
            return Refusal::StillWaiting;
        }
        match (self.trouble.take(), self.is_delivered) {
            (Some(cause), _) => Refusal::Unreachable(cause),
            (None, false) => Refusal::Unreachable("the request did not reach the relay in time".into()),
            (None, true) => Refusal::Unanswered { waited: self.timeout, discarded: self.discarded.take() },
        }
    }

    fn use_up(&mut self, signed: &Signed) -> Result<Option<Answered>, Refusal> {
        let unfit = |why: UnfitDecision| Refusal::Failed(format!("an answer arrived, but {why}"));
        let ruling = self.held.judge_again()?;
        let HeldCall { sandbox, request, judged, .. } = &*self.held;
        let header = judged.header().ok_or_else(|| unfit(Untrusted::UnknownSigner.into()))?;
        let PhoneDecision { decision, remembered } =
            header.decision(signed, &request.binding(sandbox.id()), now()).map_err(unfit)?;
        if header.devices.len() + header.phones.len() > 1 {
            journal::append(sandbox, &Event::Used(signed.clone()))?;
        }
        let by = match decision.outcome {
            Outcome::Allowed(by) => by,
            Outcome::Denied(by) => return Err(Refusal::Denied(by)),
            Outcome::Failed { cause } => return Err(Refusal::Failed(cause)),
            other => return Err(Refusal::Failed(format!("the approver reports the request as {}", other.word()))),
        };
        let knew_less = !decision.rules.includes(&header.version) || judged.judgement.parts() != request.parts;
        match ruling {
            Ruling::Deny(by) => return Err(Refusal::Denied(by)),
            Ruling::Ask { .. } if knew_less && !matches!(by, Authority::Person { .. }) => return Ok(None),
            // What the approver has yet to hear of may deny the call, and this gate cannot look.
            Ruling::Ask { .. } if knew_less && judged.lacks_its_rules() => return Ok(None),
            Ruling::Ask { .. } | Ruling::Allow(_) => {}
        }
        if !files::mark_once(&sandbox.path_in(USED, request.id)?)? {
            return Err(unfit(UnfitDecision::Replayed));
        }
        if let Some(remembered) = &remembered {
            phone_rules::keep(self.held, signed, remembered)?;
        }
        Ok(Some(Answered { by, decision: Some(signed.clone()), edited: decision.edited }))
    }
}
