//! The hook front. An agent runs its tool if a hook crashes or overruns, so every path here ends in an answer, in time.

mod amending;
mod hold;
mod lasting_shell;
mod limits;
mod prompt;
mod question;
mod turn;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use countersign_agents::dialects::{Agent, HookEvent, Payload, Reply};
use countersign_agents::environment::Start;
use countersign_agents::install::{self, Scope, managed};
use countersign_agents::servers::Folders;
use countersign_agents::{variables, watch};
use countersign_core::arguments::{BadArguments, MAX_INPUT_BYTES};
use countersign_core::message::{Authority, Check};
use countersign_gate::{Refusal, Sandbox};
use countersign_home::stdio::{self, Reader};
use countersign_home::{Home, cloud, text_file};

use self::hold::Hold;
use self::lasting_shell::LastingShell;

/// Nearly every agent takes this exit code as a refusal.
const REFUSED: i32 = 2;
const WATCH_EVERY: Duration = Duration::from_millis(100);
/// The person's prompt may be waiting for the hook, which gives up after this whatever it is stuck on.
const PROMPT_LIMIT: Duration = Duration::from_secs(1);

static HAS_REPLIED: AtomicBool = AtomicBool::new(false);
/// The agent that sent the event, which need not be the one whose settings name the hook.
static SENDER: OnceLock<&'static Agent> = OnceLock::new();
/// The event's name, if it is one at which a failure must leave the agent alone: its own prompt, or a call's or a turn's end.
static PROMPT_EVENT: OnceLock<String> = OnceLock::new();
/// The event is the person's prompt, to which a refusal would be added, or which it would stop.
static IS_PERSONS_PROMPT: AtomicBool = AtomicBool::new(false);
/// The end of a turn is still to be reported, even if the agent has exited with it.
static IS_REPORTING: AtomicBool = AtomicBool::new(false);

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
        if IS_PERSONS_PROMPT.load(Ordering::SeqCst) {
            process::exit(0);
        }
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
    match refusal {
        Refusal::Denied(Authority::Check { check: Check::Conversation, .. }) if PROMPT_EVENT.get().is_none() => {
            Reply::Halt(refusal.to_string())
        }
        _ if PROMPT_EVENT.get().is_none() => Reply::Refuse(refusal.to_string()),
        Refusal::Denied(_) | Refusal::Unanswered { .. } | Refusal::StillWaiting => {
            Reply::RefusePrompt(refusal.to_string())
        }
        // The prompt stays in the terminal.
        _ => Reply::NoOpinion,
    }
}

fn bad_input(why: impl ToString) -> Refusal {
    Refusal::BadInput(why.to_string())
}

fn read_input(bytes: &mut Vec<u8>) -> Result<(), Refusal> {
    let read = io::stdin().lock().take(MAX_INPUT_BYTES as u64 + 1).read_to_end(bytes);
    read.map_err(|error| Refusal::BadInput(format!("the hook's input cannot be read ({error})")))?;
    if bytes.len() > MAX_INPUT_BYTES {
        // An agent that cannot finish writing may count the hook as broken, and go ahead.
        let _ = io::copy(&mut io::stdin().lock().take(1 << 30), &mut io::sink());
        return Err(BadArguments::TooLarge.into());
    }
    Ok(())
}

impl Run {
    /// `None` where this hook has nobody to serve.
    fn home(&self, named: Option<PathBuf>) -> Result<Option<Home>, Refusal> {
        if self.scope == Scope::Managed && named.is_none() {
            return Ok(managed::served_home(self.agent)?);
        }
        let home = Home::locate(named);
        let is_set_up = home.as_ref().map_or(countersign_home::has_given_token(), Sandbox::has_token);
        Ok((self.scope != Scope::Project || is_set_up).then_some(home).transpose()?)
    }

    fn answer(&self, home: Option<PathBuf>) -> Result<Reply, Refusal> {
        let mut bytes = Vec::new();
        let read = read_input(&mut bytes);
        self.answer_input(home, read.map(|()| &bytes[..])).or_else(|refusal| {
            let text = String::from_utf8_lossy(&bytes);
            let is_too_late = Payload::start_of(&text, self.agent.name).comes_afterwards();
            if is_too_late { Ok(Reply::NoOpinion) } else { Err(refusal) }
        })
    }

    fn answer_input(&self, home: Option<PathBuf>, input: Result<&[u8], Refusal>) -> Result<Reply, Refusal> {
        let Some(home) = self.home(home)? else { return Ok(Reply::NoOpinion) };
        let (text, _) =
            text_file::decode(input?).map_err(|why| bad_input(format!("the hook's input cannot be read: {why}")))?;
        let mut payload = Payload::read(&text, self.agent.name).map_err(bad_input)?;
        if payload.comes_afterwards() {
            PROMPT_EVENT.get_or_init(|| payload.event());
        }
        let sender = *SENDER.get_or_init(|| self.agent.sender_of(&payload));
        payload.agent = sender.name;
        let has_own_hook = || {
            let folders = Folders::around(&payload.asker().directory);
            Start::of_hooks_agent().assumed(|| install::obstacles(sender, Scope::Own, &folders)).is_empty()
        };
        if self.scope == Scope::Project && !cloud::ignores_own_hooks() && has_own_hook() {
            return Ok(Reply::NoOpinion);
        }
        home.start_log();
        if sender.transcripts.is_some() {
            payload.conversation_ids().for_each(|id| watch::note_heard(&home, sender.name, &id));
        }
        self.answer_event(&home, sender, &payload)
    }

    fn answer_event(&self, home: &Home, agent: &'static Agent, payload: &Payload<'_>) -> Result<Reply, Refusal> {
        let sandbox = || {
            variables::check_first_token(home).map_err(|error| Refusal::Failed(error.to_string()))?;
            Sandbox::open(home, countersign_agents::guard(home))
        };
        // Only a call needs an answer. For the rest a failure is no reason to disturb the agent: its next call reports it.
        let if_set_up = || Sandbox::has_token(home).then(sandbox).and_then(Result::ok);
        let entry = format!("{} {:?} {}", self.agent.name, self.scope, payload.event());
        match agent.event_in(payload).map_err(bad_input)? {
            HookEvent::CallAhead(_) if !sandbox()?.is_remote() => {}
            HookEvent::Call(seen) | HookEvent::CallAhead(seen) => {
                return Hold { run: self, agent, payload, entry, sandbox: &sandbox()? }.call(&seen);
            }
            HookEvent::FirstStep(seen) => {
                return Hold { run: self, agent, payload, entry: entry + " first step", sandbox: &sandbox()? }
                    .call(&seen);
            }
            HookEvent::Prompt(prompt) => {
                PROMPT_EVENT.get_or_init(|| payload.event());
                return Hold { run: self, agent, payload, entry, sandbox: &sandbox()? }.prompt(&prompt);
            }
            HookEvent::WantsWords(seen, action) => {
                PROMPT_EVENT.get_or_init(|| payload.event());
                return Hold { run: self, agent, payload, entry, sandbox: &sandbox()? }
                    .question_or_plan(&seen, &action);
            }
            HookEvent::Ended(end) => {
                PROMPT_EVENT.get_or_init(|| payload.event());
                IS_REPORTING.store(true, Ordering::SeqCst);
                if let Some(sandbox) = &if_set_up() {
                    let reported = || IS_REPORTING.store(false, Ordering::SeqCst);
                    return Hold { run: self, agent, payload, entry, sandbox }.end_of_turn(&end, reported);
                }
            }
            HookEvent::WaitsInTerminal(about) => {
                if let Some(sandbox) = &if_set_up() {
                    let _ = Hold { run: self, agent, payload, entry, sandbox }.waits_in_terminal(about);
                }
            }
            HookEvent::Ran(seen, has_succeeded) => {
                prompt::close(home, &seen);
                if seen.follows_the_shell
                    && has_succeeded
                    && let Some(sandbox) = if_set_up()
                {
                    let _ = sandbox
                        .origin_of(&seen.asker)
                        .and_then(|origin| LastingShell::of(&sandbox, &origin).note_success(&seen));
                }
                if let Some(note) = amending::take_note(home, &seen) {
                    return Ok(Reply::Tell { event: payload.event(), note });
                }
            }
            HookEvent::Prompted(text) => {
                IS_PERSONS_PROMPT.store(true, Ordering::SeqCst);
                let note =
                    |sandbox: Arc<Sandbox>| sandbox.note_prompt(sandbox.origin_of(&payload.asker())?, &text, &entry);
                if let Some(Err(Refusal::Failed(cause))) = if_set_up().map(note) {
                    tracing::warn!("a prompt is not kept: {cause}");
                }
            }
            HookEvent::SessionStart(directory) => {
                if let Some(sandbox) = if_set_up().filter(|sandbox| sandbox.is_remote()) {
                    sandbox.wake_link();
                }
                let _ = install::follow_project(agent, home, &directory);
            }
            HookEvent::SessionEnd(session) => {
                let _ = if_set_up().map(|sandbox| sandbox.end_session(agent.name, &session));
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
        let is_written = out.write_all(render(reply).as_bytes()).and_then(|()| out.flush()).is_ok();
        match reply {
            Reply::Refuse(reason) | Reply::RefusePrompt(reason) | Reply::Halt(reason)
                if !is_written || stdio::is_output_lost() =>
            {
                let _ = writeln!(io::stderr(), "{reason}");
                process::exit(REFUSED)
            }
            _ if !is_written => process::exit(REFUSED),
            _ => true,
        }
    }

    /// Refuses if the main thread has not by the last moment, and gives the call up if the agent has.
    fn watch(self, reader: &Reader) {
        let last_moment = self.limits().last_moment;
        while self.started.elapsed() < last_moment {
            if IS_PERSONS_PROMPT.load(Ordering::SeqCst) {
                std::thread::sleep(PROMPT_LIMIT);
                process::exit(0);
            }
            if reader.has_left() && !IS_REPORTING.load(Ordering::SeqCst) {
                HAS_REPLIED.store(true, Ordering::SeqCst);
                process::exit(REFUSED);
            }
            std::thread::sleep(WATCH_EVERY);
        }
        self.reply(&refusing(Refusal::Failed("it could not finish before the agent's time limit".into())));
        process::exit(REFUSED);
    }
}
