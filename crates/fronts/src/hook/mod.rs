//! The hook front. An agent runs its tool if a hook crashes or overruns, so every path here ends in an answer, in time.

mod hold;
mod limits;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use countersign_agents::dialects::{Agent, HookEvent, Payload, Reply};
use countersign_agents::install::{self, Scope};
use countersign_agents::servers::Folders;
use countersign_core::arguments::{BadArguments, MAX_INPUT_BYTES};
use countersign_gate::{Refusal, Sandbox};
use countersign_home::stdio::Reader;
use countersign_home::{Home, cloud, text_file};

/// Nearly every agent takes this exit code as a refusal.
const REFUSED: i32 = 2;
const WATCH_EVERY: Duration = Duration::from_millis(100);

static HAS_REPLIED: AtomicBool = AtomicBool::new(false);
/// The agent that sent the event, which need not be the one whose settings name the hook.
static SENDER: OnceLock<&'static Agent> = OnceLock::new();

/// One run of the hook, as an agent's settings ask for it.
#[derive(Clone, Copy)]
pub struct Run {
    pub agent: &'static Agent,
    pub scope: Scope,
    /// How long to wait for the person.
    pub wait: Option<Duration>,
    pub started: Instant,
}

/// Reads one event from standard input, answers it on standard output, and ends the process.
pub fn run(run: Run, home: Option<PathBuf>) -> ! {
    std::panic::set_hook(Box::new(move |panic| {
        run.reply(&refusing(Refusal::Failed(format!("it crashed ({panic})"))));
        process::exit(REFUSED);
    }));
    let reader = Reader::find();
    if let Err(error) = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(WATCH_EVERY);
        run.watch(&reader);
    }) {
        panic!("its watchdog would not start: {error}");
    }
    // If the watchdog came first its refusal may not be written yet, and silence with exit code 0 lets the call run.
    let was_first = run.reply(&run.answer(home).unwrap_or_else(refusing));
    process::exit(if was_first { 0 } else { REFUSED })
}

fn refusing(refusal: Refusal) -> Reply {
    Reply::Refuse(refusal.to_string())
}

fn bad_input(why: impl ToString) -> Refusal {
    Refusal::BadInput(why.to_string())
}

fn read_input() -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = io::stdin().lock().take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| Refusal::BadInput(format!("the hook's input cannot be read ({error})")))?;
    if bytes.len() > MAX_INPUT_BYTES {
        // An agent that cannot finish writing may count the hook as broken, and go ahead.
        let _ = io::copy(&mut io::stdin().lock().take(1 << 30), &mut io::sink());
        return Err(BadArguments::TooLarge.into());
    }
    Ok(bytes)
}

impl Run {
    fn answer(&self, home: Option<PathBuf>) -> Result<Reply, Refusal> {
        let (input, home) = (read_input(), Home::locate(home));
        if self.scope == Scope::Project
            && !home.as_ref().map_or(countersign_home::has_given_token(), Sandbox::has_token)
        {
            return Ok(Reply::NoOpinion);
        }
        let (bytes, home) = (input?, home?);
        let (text, _) =
            text_file::decode(&bytes).map_err(|why| bad_input(format!("the hook's input cannot be read: {why}")))?;
        let mut payload = Payload::read(&text, self.agent.name).map_err(bad_input)?;
        let sender = *SENDER.get_or_init(|| self.agent.sender_of(&payload));
        payload.agent = sender.name;
        let has_own_hook =
            || install::obstacles(sender, Scope::Own, &Folders::around(&payload.asker().directory)).is_empty();
        if self.scope == Scope::Project && !cloud::ignores_own_hooks() && has_own_hook() {
            return Ok(Reply::NoOpinion);
        }
        home.start_log();
        let sandbox = || Sandbox::open(&home, countersign_agents::guard(&home));
        // Only a call needs an answer. For the rest a failure is no reason to disturb the agent: its next call reports it.
        let entry = format!("{} {:?} {}", self.agent.name, self.scope, payload.event());
        match sender.event_in(&payload).map_err(bad_input)? {
            HookEvent::CallAhead(_) if !sandbox()?.is_remote() => {}
            HookEvent::Call(seen) | HookEvent::CallAhead(seen) => {
                return hold::hold(self, sender, entry, &sandbox()?, *seen);
            }
            HookEvent::FirstStep(seen) => {
                return hold::hold(self, sender, format!("{entry} first step"), &sandbox()?, *seen);
            }
            HookEvent::AgentWouldAsk(seen) => {
                if let Ok(reply) = sandbox().and_then(|sandbox| hold::skip_prompt(sender, &sandbox, *seen)) {
                    return Ok(reply);
                }
            }
            HookEvent::SessionStart(directory) => {
                if Sandbox::has_token(&home)
                    && let Ok(sandbox) = sandbox()
                    && sandbox.is_remote()
                {
                    sandbox.wake_link();
                }
                let _ = install::follow_project(sender, &home, &directory);
            }
            HookEvent::SessionEnd(session) => {
                if Sandbox::has_token(&home) {
                    let _ = sandbox().and_then(|sandbox| sandbox.end_session(sender.name, &session));
                }
            }
            HookEvent::Other => {}
        }
        Ok(Reply::NoOpinion)
    }

    /// Writes the first reply that is offered, and no other. Returns whether this is that one.
    fn reply(&self, reply: &Reply) -> bool {
        if HAS_REPLIED.swap(true, Ordering::SeqCst) {
            return false;
        }
        let (mut out, render) = (io::stdout().lock(), SENDER.get().unwrap_or(&self.agent).render);
        if out.write_all(render(reply).as_bytes()).and_then(|()| out.flush()).is_err() {
            process::exit(REFUSED);
        }
        true
    }

    /// Refuses if the main thread has not by the last moment, and gives the call up if the agent has.
    fn watch(self, reader: &Reader) {
        let last_moment = self.limits().last_moment;
        while self.started.elapsed() < last_moment {
            if reader.has_left() {
                HAS_REPLIED.store(true, Ordering::SeqCst);
                process::exit(REFUSED);
            }
            std::thread::sleep(WATCH_EVERY);
        }
        self.reply(&refusing(Refusal::Failed("it could not finish before the agent's time limit".into())));
        process::exit(REFUSED);
    }
}
