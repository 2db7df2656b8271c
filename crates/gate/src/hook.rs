//! The hook front. An agent runs its tool if a hook crashes or overruns, so every path here ends in an answer, in time.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use countersign_core::arguments::{Arguments, BadArguments, MAX_INPUT_BYTES};
use countersign_core::call::{Action, Call, Origin};
use countersign_core::id::Digest;
use countersign_core::message::Authority;
use countersign_home::{Home, files, text_file};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::FileType;

use crate::agents::{Agent, HookEvent, Reply};
use crate::decide::{Hearing, Submission};
use crate::{Asker, DEFAULT_WAIT, Refusal, Sandbox, handover, later, link, sessions, voucher};

/// Marks calls that the person has just allowed, so that the agent's own prompt need not ask again.
pub(crate) const JUST_APPROVED: &str = "just-approved";

/// Every agent takes this exit code as a refusal.
const REFUSED: i32 = 2;
const WATCH_EVERY: Duration = Duration::from_millis(100);

static HAS_REPLIED: AtomicBool = AtomicBool::new(false);

/// Reads one event from standard input, answers it on standard output, and ends the process.
pub fn run(agent: &'static Agent, home: Option<PathBuf>, asked_wait: Option<Duration>) -> ! {
    let started = Instant::now();
    std::panic::set_hook(Box::new(move |panic| {
        reply(agent, &Reply::Refuse(Refusal::Failed(format!("it crashed ({panic})"))));
        process::exit(REFUSED);
    }));
    let parent = rustix::process::getppid();
    if let Err(error) = later::spawn(WATCH_EVERY, move || watch(agent, parent, started, asked_wait)) {
        panic!("its watchdog would not start: {error}");
    }

    let answer = read_event(agent).and_then(|event| {
        let patience = || time_limits(agent, asked_wait).wait.saturating_sub(started.elapsed());
        answer(event, &Home::locate(home)?, patience)
    });
    reply(agent, &answer.unwrap_or_else(Reply::Refuse));
    process::exit(0)
}

fn read_event(agent: &Agent) -> Result<HookEvent, Refusal> {
    let mut bytes = Vec::new();
    let read = io::stdin().lock().take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Refusal::BadInput(format!("the hook's input cannot be read ({error})")))?;
    if bytes.len() > MAX_INPUT_BYTES {
        // An agent that cannot finish writing may count the hook as broken, and go ahead.
        let _ = io::copy(&mut io::stdin().lock().take(1 << 30), &mut io::sink());
        return Err(BadArguments::TooLarge.into());
    }
    let (text, _) = text_file::decode(&bytes).map_err(|_| Refusal::BadInput("the hook's input is not UTF-8".into()))?;
    (agent.parse)(&text)
}

fn answer(event: HookEvent, home: &Home, patience: impl FnOnce() -> Duration) -> Result<Reply, Refusal> {
    let sandbox = || Sandbox::open(home);
    // Only a call needs an answer. For the rest a failure is no reason to disturb the agent: its next call reports it.
    Ok(match event {
        HookEvent::Call(asker, call) => hold(&sandbox()?, &asker, call, patience)?,
        HookEvent::AgentWouldAsk(asker, call) => {
            match sandbox().and_then(|sandbox| was_approved(&sandbox, &asker, call)) {
                Ok(true) => Reply::SkipPrompt,
                _ => Reply::NoOpinion,
            }
        }
        HookEvent::SessionStart => {
            let _ = Sandbox::given_token()
                .map(|token| token.map(|_| sandbox().map(|sandbox| link::ensure_running(&sandbox))));
            Reply::NoOpinion
        }
        HookEvent::SessionEnd { agent, session } => {
            let _ = sandbox().and_then(|sandbox| sessions::end(&sandbox, agent, &session));
            Reply::NoOpinion
        }
        HookEvent::Other => Reply::NoOpinion,
    })
}

fn hold(
    sandbox: &Sandbox,
    asker: &Asker,
    mut call: Call,
    patience: impl FnOnce() -> Duration,
) -> Result<Reply, Refusal> {
    let origin = asker.origin_in(sandbox)?;
    let has_gate = consult_gate(sandbox, &origin, &mut call);
    let approval = voucher::hear_for_hook(sandbox, Submission::new(origin, call), patience)?;
    if has_gate {
        handover::leave_ticket(sandbox, &approval);
    }
    Ok(match approval.by() {
        Authority::Rule { .. } => Reply::Allow,
        Authority::Person { .. } => {
            let mark = approval_mark(sandbox, asker, &approval.request.call.action, approval.arguments());
            let _ = mark.map(|mark| files::private().create(true).open(mark));
            Reply::Allow
        }
        _ => Reply::NoOpinion,
    })
}

fn consult_gate(sandbox: &Sandbox, origin: &Origin, call: &mut Call) -> bool {
    let Action::Mcp(tool) = &mut call.action else { return false };
    handover::consult_gate(sandbox, &origin.project.id, tool)
}

fn approval_mark(sandbox: &Sandbox, asker: &Asker, action: &Action, args: &Arguments) -> Result<PathBuf, Refusal> {
    sandbox.path_in(JUST_APPROVED, Digest::of_json(&(asker.agent, &asker.session, action, args.digest())))
}

fn was_approved(sandbox: &Sandbox, asker: &Asker, mut call: Call) -> Result<bool, Refusal> {
    let origin = asker.origin_in(sandbox)?;
    consult_gate(sandbox, &origin, &mut call);
    if std::fs::remove_file(approval_mark(sandbox, asker, &call.action, &call.args)?).is_ok() {
        return Ok(true);
    }
    let hearing = Hearing::open_offline(sandbox, Submission::new(origin, call))?;
    Ok(matches!(hearing.standing.settled, Some(Ok(Authority::Rule { .. }))))
}

/// Writes the first reply that is offered, and no other.
fn reply(agent: &Agent, reply: &Reply) {
    if HAS_REPLIED.swap(true, Ordering::SeqCst) {
        return;
    }
    let mut out = io::stdout().lock();
    if out.write_all((agent.render)(reply).as_bytes()).and_then(|()| out.flush()).is_err() {
        process::exit(REFUSED);
    }
}

struct TimeLimits {
    /// For the person's answer.
    wait: Duration,
    /// For the process as a whole, whatever it is stuck on.
    last_moment: Duration,
}

fn time_limits(agent: &Agent, asked_wait: Option<Duration>) -> TimeLimits {
    let wait = asked_wait.unwrap_or(DEFAULT_WAIT);
    let limit = match ((agent.installed_limit)(), asked_wait) {
        (Some(limit), _) => limit,
        (None, Some(wait)) => wait + crate::install::MARGIN,
        (None, None) => agent.default_limit,
    };
    let margin = (limit / 5).min(Duration::from_secs(5));
    let wait = wait.min(limit - margin);
    TimeLimits { wait, last_moment: (limit - margin / 2).min(wait + Duration::from_secs(5)) }
}

/// Refuses if the main thread has not by the last moment, and gives the call up if the agent has.
fn watch(agent: &Agent, parent: Option<rustix::process::Pid>, started: Instant, asked_wait: Option<Duration>) {
    let last_moment = time_limits(agent, asked_wait).last_moment;
    let out = io::stdout();
    let kind = rustix::fs::fstat(&out).map(|stat| FileType::from_raw_mode(stat.st_mode));
    let agent_reads_output = matches!(kind, Ok(FileType::Fifo | FileType::Socket));
    while started.elapsed() < last_moment {
        let mut polled = [PollFd::new(&out, PollFlags::empty())];
        let has_hung_up = rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok_and(|ready| ready > 0);
        // An agent that cancels may signal only the shell that started this process.
        if agent_reads_output && (has_hung_up || rustix::process::getppid() != parent) {
            HAS_REPLIED.store(true, Ordering::SeqCst);
            process::exit(REFUSED);
        }
        std::thread::sleep(WATCH_EVERY);
    }
    reply(agent, &Reply::Refuse(Refusal::Failed("it could not finish before the agent's time limit".into())));
    process::exit(REFUSED);
}
