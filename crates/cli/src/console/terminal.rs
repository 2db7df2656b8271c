//! The console for a person: one request at a time, answered with a letter and Enter.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use countersign_approver::{Approver, Snapshot};
use countersign_core::message::Choice;
use countersign_home::{now, stdio};
use countersign_inbox::dialog::ARMING_DELAY;
use countersign_inbox::queue::{Position, Queue};
use countersign_inbox::view::{DiffLine, Field, LineKind};
use countersign_inbox::{Answer, Memory, Waiting};

use super::Screen;
use crate::output::line;

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

const HELP: &str = "\
  d [reason]       Deny, and tell the agent what to do instead
  never [reason]   Deny, and remember that
  o, s, a          Allow once, for the session, or always
  b, r, l          Change the breadth, reach or life of what is remembered
  w WORDS          Change the words that are remembered for an unknown program
  v                View all of the call
  n                Go to the next request
  Ctrl-D           Quit; waiting requests are kept";

struct Shown {
    waiting: Arc<Waiting>,
    since: Instant,
    memory: Memory,
}

pub struct Terminal {
    queue: Queue,
    shown: Option<Shown>,
    trouble: Option<String>,
    last_alert: u64,
    has_colour: bool,
}

impl Terminal {
    pub fn start() -> io::Result<Self> {
        line("Countersign is ready. Requests appear here; Ctrl-D quits.")?;
        let has_colour = stdio::shows_colour() && std::env::var_os("NO_COLOR").is_none();
        Ok(Self { queue: Queue::default(), shown: None, trouble: None, last_alert: 0, has_colour })
    }

    fn styled(&self, style: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }

    /// Draws the queue's current request, if it is not the one on screen.
    fn follow_queue(&mut self) -> io::Result<()> {
        let position = self.queue.position();
        match (&self.shown, &position) {
            (Some(shown), Some(position)) if Arc::ptr_eq(&shown.waiting, &position.waiting) => return Ok(()),
            (Some(_), _) => {
                line("\nThat request has closed: it was cancelled, ran out of time or was settled elsewhere.")?
            }
            (None, _) => {}
        }
        // What was typed for the last request must not answer this one.
        stdio::discard_typed_input();
        self.shown = None;
        let Some(Position { waiting, number, total }) = position else { return Ok(()) };
        let view = waiting.call_view();
        let bell = if self.has_colour { "\x07" } else { "" };
        let place = format!("{number} of {total} · {}", waiting.time_left(now()));
        line(format!("\n{bell}{}  {}", self.styled(BOLD, view.question), self.styled(DIM, &place)))?;
        let asker: Vec<_> =
            waiting.asker().iter().map(|(label, value)| format!("{} {value}", self.styled(DIM, label))).collect();
        let task = waiting.request.origin.task_link().map(|(url, _)| format!("\n{} {url}", self.styled(DIM, "Task")));
        line(format!("{}{}\n", asker.join("   "), task.unwrap_or_default()))?;
        let fields = || view.subject.iter().chain(&view.arguments);
        let width = fields().map(|field| field.name.chars().count()).max().unwrap_or(0);
        if !view.risks.is_empty() {
            let risks: Vec<_> = view.risks.iter().map(|risk| risk.label()).collect();
            line(format!("  {}\n", self.styled(RED, &risks.join(" · "))))?;
        }
        view.subject.iter().try_for_each(|field| self.draw_field(field, width))?;
        let row = |name: &str, style, text: &str| {
            line(format!("  {name:>width$} {} {}", self.styled(DIM, "│"), self.styled(style, text)))
        };
        for part in &view.parts {
            if part.needs_answer { row("asks", BOLD, &part.text) } else { row("allowed", DIM, &part.text) }?;
        }
        for DiffLine { kind, text } in &view.diff {
            let style = match kind {
                LineKind::Added => GREEN,
                LineKind::Removed => RED,
                LineKind::Gap => YELLOW,
                LineKind::Heading => BOLD,
                LineKind::Same => DIM,
            };
            row(kind.mark(), style, text)?;
        }
        view.arguments.iter().try_for_each(|field| self.draw_field(field, width))?;
        self.shown = Some(Shown { waiting, since: Instant::now(), memory: Memory::default() });
        self.prompt(true)
    }

    /// The bar down the side marks every line that is the agent's text.
    fn draw_field(&self, field: &Field, width: usize) -> io::Result<()> {
        let bar = self.styled(DIM, "│");
        let indented = |text: &str| text.replace('\n', &format!("\n  {:width$} {bar} ", ""));
        line(format!("  {} {bar} {}", self.styled(DIM, &format!("{:>width$}", field.name)), indented(&field.head)))?;
        let Some((note, tail)) = &field.gap else { return Ok(()) };
        line(format!("  {:width$}   {}", "", self.styled(YELLOW, &format!("{note} (v shows all)"))))?;
        line(format!("  {:width$} {bar} {}", "", indented(tail)))
    }

    fn prompt(&self, with_memory: bool) -> io::Result<()> {
        let Some(Shown { waiting, memory, .. }) = &self.shown else { return Ok(()) };
        if with_memory {
            line(format!("\n{}", self.styled(DIM, &waiting.remembers(memory, false))))?;
        }
        let key = |choice: &Choice| format!("{} {}", self.styled(BOLD, key_of(*choice)), choice.label());
        let keys: Vec<_> = waiting.choices().iter().map(key).collect();
        write!(io::stdout(), "{} · {} more\n> ", keys.join(" · "), self.styled(BOLD, "?"))?;
        io::stdout().flush()
    }

    async fn answer(&mut self, answer: Answer, approver: &Approver) -> io::Result<()> {
        let Some(shown) = &self.shown else { return Ok(()) };
        let choice = answer.choice;
        if choice != Choice::Deny && shown.since.elapsed() < ARMING_DELAY {
            line("That came just as this request appeared, so it was ignored. Read it, then answer.")?;
            return self.prompt(false);
        }
        let denial = answer.remember_denial.then(|| format!(" {}", shown.waiting.denial_remembers(&answer.memory)));
        match approver.answer(shown.waiting.request.id, answer).await {
            Ok(()) => {
                self.shown = None;
                line(format!("Answered: {}.{}", choice.label(), denial.unwrap_or_default()))
            }
            Err(error) => line(format!("Not answered: {error}.")).and_then(|()| self.prompt(false)),
        }
    }
}

fn key_of(choice: Choice) -> &'static str {
    match choice {
        Choice::Deny => "d",
        Choice::Once => "o",
        Choice::Session => "s",
        Choice::Always => "a",
    }
}

fn following<T: Copy + PartialEq>(options: &[T], current: Option<T>) -> Option<T> {
    let index = options.iter().position(|option| Some(*option) == current).unwrap_or(0);
    options.get((index + 1) % options.len().max(1)).copied()
}

impl Screen for Terminal {
    fn show(&mut self, snapshot: Snapshot) -> io::Result<()> {
        for alert in snapshot.alerts_after(&mut self.last_alert) {
            line(self.styled(YELLOW, &format!("{}: {}", alert.headline(), alert.message)))?;
        }
        let trouble = snapshot.trouble.or(snapshot.notice);
        if trouble != self.trouble {
            line(self.styled(YELLOW, &format!("Status: {}", trouble.as_deref().unwrap_or("connected"))))?;
            self.trouble = trouble;
        }
        self.queue.update(snapshot.waiting);
        self.follow_queue()
    }

    async fn read(&mut self, typed: &str, approver: &Approver) -> io::Result<()> {
        let Some(Shown { waiting, memory, .. }) = &mut self.shown else { return line("No request is waiting.") };
        let (word, rest) = typed.split_once(' ').unwrap_or((typed, ""));
        let answer = |choice| Answer { memory: memory.clone(), reason: Some(rest.to_owned()), ..Answer::from(choice) };
        let answer = match (word.to_lowercase().as_str(), rest) {
            ("d" | "deny", _) => answer(Choice::Deny),
            ("never", _) => Answer { remember_denial: true, ..answer(Choice::Deny) },
            ("o" | "once", "") => answer(Choice::Once),
            ("s" | "session", "") => answer(Choice::Session),
            ("a" | "always", "") => answer(Choice::Always),
            ("b", "") => {
                let breadths: Vec<_> = waiting.offers.iter().map(|offer| offer.breadth).collect();
                memory.breadth = following(&breadths, memory.breadth);
                memory.words = None;
                return self.prompt(true);
            }
            ("r", "") => {
                memory.reach = Some(waiting.reaches(memory).following());
                return self.prompt(true);
            }
            ("l", "") => {
                memory.life = waiting.lives(memory).following();
                return self.prompt(true);
            }
            ("w", _) => {
                memory.words = (!rest.is_empty()).then(|| rest.to_owned());
                return self.prompt(true);
            }
            ("v", "") => return line(waiting.whole().concat()).and_then(|()| self.prompt(false)),
            ("n", "") => {
                self.queue.step(true);
                self.shown = None;
                return self.follow_queue();
            }
            ("", _) => return self.prompt(false),
            _ => {
                line(HELP)?;
                if waiting.can_remember() {
                    line(waiting.denial_remembers(memory))?;
                }
                return self.prompt(false);
            }
        };
        self.answer(answer, approver).await
    }
}
