//! Waiting for a person's answer.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use countersign_core::arguments::Arguments;
use countersign_core::id::CallId;
use countersign_core::keys::Untrusted;
use countersign_core::message::{Authority, Decision, Event, Outcome, Request, UnfitDecision};
use countersign_core::signed::Signed;
use countersign_home::files::{self, FileContext};
use countersign_home::now;

use crate::link::{Line, News};
use crate::rulebook::Rulebook;
use crate::standing::Standing;
use crate::{Refusal, Sandbox, journal};

const WAITING: &str = "waiting";
pub const USED: &str = "used";

/// How often a call is asked at once, when the rule that allowed it was revoked on the way.
const QUICK_ATTEMPTS: u32 = 3;
/// After those, for a device that has yet to hear of the revocation from another.
const CATCHING_UP: Duration = Duration::from_secs(10);

/// How often the clock is read, so that a machine waking from sleep refuses promptly.
const TICK: Duration = Duration::from_millis(250);

/// A locked file that holds the record to send if this process dies, and the open line to the link.
pub struct Waiting {
    path: PathBuf,
    _lock: File,
    line: Option<Line>,
}

impl Waiting {
    fn begin(sandbox: &Sandbox, request: &Request) -> Result<Self, Refusal> {
        let path = sandbox.path_in(WAITING, request.id)?;
        let unlisted = path.with_extension("new");
        let if_it_dies = countersign_core::to_json(&Event::Call(Box::new(request.record(Outcome::Cancelled))));
        let create = || {
            let mut file = files::private().create_new(true).open(&unlisted)?;
            file.lock()?;
            file.write_all(if_it_dies.as_bytes())?;
            fs::rename(&unlisted, &path).map(|()| file)
        };
        let lock = create().inspect_err(|_| drop(fs::remove_file(&unlisted))).doing("write", &path)?;
        Ok(Self { path, _lock: lock, line: None })
    }

    /// Call this once the real outcome is in the journal. Hanging up makes the link send it.
    pub fn finish(self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Records as cancelled every request whose gate has died.
pub fn sweep_abandoned(sandbox: &Sandbox) {
    for path in files::listing(&sandbox.path(WAITING)).into_iter().filter(|path| path.extension().is_none()) {
        if File::open(&path).is_ok_and(|file| !files::is_locked(&file))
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
}

pub fn for_answer(
    sandbox: &Sandbox,
    request: &mut Request,
    unscreened: Option<&Arguments>,
    patience: Duration,
    is_cancelled: &dyn Fn() -> bool,
) -> (Result<Answered, Refusal>, Option<Waiting>) {
    let started = Instant::now();
    if sandbox.is_local
        && let Err(error) = sandbox.home.ensure_approver()
    {
        return (Err(error.into()), None);
    }
    let mut attempt = 0;
    loop {
        attempt += 1;
        let mut waiting = match Waiting::begin(sandbox, request) {
            Ok(waiting) => waiting,
            Err(refusal) => return (Err(refusal), None),
        };
        let wait = Wait {
            sandbox,
            request,
            unscreened,
            started,
            patience,
            attempt,
            ask_again: None,
            trouble: None,
            delivered: false,
            discarded: None,
        };
        match wait.run(&mut waiting.line, is_cancelled).transpose() {
            Some(result) => return (result, Some(waiting)),
            None => request.id = CallId::random(&mut rand::rng()),
        }
    }
}

struct Wait<'a> {
    sandbox: &'a Sandbox,
    request: &'a Request,
    unscreened: Option<&'a Arguments>,
    started: Instant,
    patience: Duration,
    attempt: u32,
    ask_again: Option<Instant>,
    trouble: Option<String>,
    delivered: bool,
    discarded: Option<String>,
}

impl Wait<'_> {
    /// `None` if the answer came from a rule that has since been revoked, so the call must be asked anew.
    fn run(mut self, slot: &mut Option<Line>, is_cancelled: &dyn Fn() -> bool) -> Result<Option<Answered>, Refusal> {
        loop {
            if is_cancelled() {
                return Err(Refusal::Cancelled);
            }
            // Whichever clock says that less is left: one stops in sleep, and the other can be set back.
            let left = self.patience.saturating_sub(self.started.elapsed()).min(self.request.expires.since(now()));
            if left.is_zero() {
                return Err(self.out_of_time());
            }
            if self.ask_again.is_some_and(|from| Instant::now() >= from) {
                return Ok(None);
            }
            let Some(line) = slot else {
                *slot = Line::open(self.sandbox, left)?.and_then(|line| line.submit(self.request, left));
                continue;
            };
            match line.next(left.min(TICK)) {
                Ok(None) => {}
                // The link died. A new one gets the same request, which the approver will recognise.
                Err(_) => *slot = None,
                Ok(Some(News::Down { cause, is_final: true })) => return Err(Refusal::Unreachable(cause)),
                Ok(Some(News::Down { cause, is_final: false })) => self.trouble = Some(cause),
                Ok(Some(News::Failed { cause })) => return Err(Refusal::Failed(cause)),
                Ok(Some(News::Discarded { cause })) => self.discarded = Some(cause),
                Ok(Some(News::Delivered)) => self.delivered = true,
                Ok(Some(News::Decision(signed))) => match self.use_up(&signed)? {
                    Some(answered) => return Ok(Some(answered)),
                    None => self.meet_old_rules()?,
                },
                Ok(Some(News::Rules)) => {
                    self.trouble = None;
                    let standing = Standing::of(self.sandbox, self.request, self.unscreened)?;
                    // A rule that this request's answer made comes just ahead of the answer, which has the reason.
                    if let Some(result) = standing.settled.filter(|_| !standing.by_own_answer) {
                        return result.map(|by| Some(Answered { by, decision: None }));
                    }
                }
            }
        }
    }

    /// While it waits to ask again, another device may still answer.
    fn meet_old_rules(&mut self) -> Result<(), Refusal> {
        let has_other_devices = Rulebook::of(self.sandbox)?.is_some_and(|rules| rules.header().devices.len() > 1);
        let pause = match (self.attempt < QUICK_ATTEMPTS, has_other_devices) {
            (true, _) => Duration::ZERO,
            (false, true) => CATCHING_UP,
            (false, false) => {
                let why = "the approver's rules are older than this sandbox's; give it a new invite";
                return Err(Refusal::Failed(why.into()));
            }
        };
        self.ask_again.get_or_insert(Instant::now() + pause);
        Ok(())
    }

    fn out_of_time(self) -> Refusal {
        match (self.trouble, self.delivered) {
            (Some(cause), _) => Refusal::Unreachable(cause),
            (None, false) => Refusal::Unreachable("the request did not reach the relay in time".into()),
            (None, true) => Refusal::Unanswered { waited: self.patience, discarded: self.discarded },
        }
    }

    fn use_up(&self, signed: &Signed) -> Result<Option<Answered>, Refusal> {
        let unfit = |why: UnfitDecision| Refusal::Failed(format!("an answer arrived, but {why}"));
        let standing = Standing::of(self.sandbox, self.request, self.unscreened)?;
        let binding = self.request.binding(self.sandbox.id);
        let header = standing.header().ok_or_else(|| unfit(Untrusted::UnknownSigner.into()))?;
        let decision = Decision::check(signed, &binding, &header.devices, now()).map_err(unfit)?;
        if header.devices.len() > 1 {
            journal::append(self.sandbox, &Event::Used(signed.clone()))?;
        }
        let by = match decision.outcome {
            Outcome::Allowed(by) => by,
            Outcome::Denied(by) => return Err(Refusal::Denied(by)),
            Outcome::Failed { cause } => return Err(Refusal::Failed(cause)),
            other => return Err(Refusal::Failed(format!("the approver reports the request as {}", other.word()))),
        };
        let by_old_rules = !matches!(by, Authority::Person { .. }) && !decision.rules.includes(&header.version);
        match standing.settled {
            Some(Err(refusal)) => return Err(refusal),
            None if by_old_rules => return Ok(None),
            _ => {}
        }
        if !files::mark_once(&self.sandbox.path_in(USED, self.request.id)?)? {
            return Err(unfit(UnfitDecision::Replayed));
        }
        Ok(Some(Answered { by, decision: Some(signed.clone()) }))
    }
}
