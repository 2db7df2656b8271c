//! The console for a person: one request at a time, answered with a letter and Enter.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use countersign_approver::{Approver, Snapshot};
use countersign_core::id::CallId;
use countersign_core::message::Choice;
use countersign_core::text::unbroken;
use countersign_home::{now, stdio};
use countersign_inbox::amending::{EDIT, EDIT_RUNS_ONCE, suits_an_edit};
use countersign_inbox::dialog::{ARMING_DELAY, key_of};
use countersign_inbox::queue::{Position, Queue};
use countersign_inbox::view::{Row, RowKind};
use countersign_inbox::{Answer, Memory, Waiting};

use super::Screen;
use super::answering::typed_answer;
use crate::output::line;

const PLAIN: &str = "0";
const BOLD: &str = "1";
const DIM: &str = "2";
const REVERSED: &str = "7";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

const HELP: &str = "\
  d [reason]       Deny, and tell the agent what to do instead
  never [reason]   Deny, and remember that
  o, s, a          Allow once, for the session, or always
  m NOTE           A message for the model, to go with any of those; o NOTE does both at once
  e COMMAND        Edit: show this in place of the agent's command, for o to allow; e alone takes it back
  b, r, l          Change the breadth, reach or life of what is remembered
  w WORDS          Change the words that are remembered for an unknown program
  v                View all of the call
  n                Go to the next request
  Ctrl-D           Quit; waiting requests are kept";

struct Shown {
    waiting: Arc<Waiting>,
    since: Instant,
    memory: Memory,
    edited: Option<String>,
    note: String,
    /// To the request's first questions.
    answers: Vec<String>,
}

pub struct Terminal {
    queue: Queue,
    shown: Option<Shown>,
    /// The oldest request that does not come forward by itself.
    hushed: Option<CallId>,
    trouble: Option<String>,
    last_alert: u64,
    last_notice: u64,
    has_colour: bool,
}

impl Terminal {
    pub fn start() -> io::Result<Self> {
        line("Countersign is ready. Requests appear here; Ctrl-D quits.")?;
        let has_colour = stdio::shows_colour() && std::env::var_os("NO_COLOR").is_none();
        Ok(Self {
            queue: Queue::default(),
            shown: None,
            hushed: None,
            trouble: None,
            last_alert: 0,
            last_notice: 0,
            has_colour,
        })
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
        line(format!("\n{bell}{}  {}", self.styled(BOLD, &view.headline), self.styled(DIM, &place)))?;
        let task = waiting.request.origin.task_link().map(|(url, _)| format!("\n{} {url}", self.styled(DIM, "Task")));
        line(format!("{}{}\n", waiting.asker_line(), task.unwrap_or_default()))?;
        if !view.risks.is_empty() {
            let risks: Vec<_> = view.risks.iter().map(|risk| risk.label()).collect();
            line(format!("  {}\n", self.styled(RED, &risks.join(" · "))))?;
        }
        self.draw(&view.rows)?;
        if view.shortened {
            line(self.styled(DIM, "\n  v shows all of it"))?;
        }
        self.shown = Some(Shown {
            waiting,
            since: Instant::now(),
            memory: Memory::default(),
            edited: None,
            note: String::new(),
            answers: Vec::new(),
        });
        self.prompt(true)
    }

    /// The bar down the side marks every line that is the agent's text.
    fn draw(&self, rows: &[Row]) -> io::Result<()> {
        let width = rows.iter().map(|row| row.label.chars().count()).max().unwrap_or(0);
        for row in rows {
            let (bar, style) = match row.kind {
                RowKind::Divider => ("├──", PLAIN),
                RowKind::Subject | RowKind::Heading => ("│", BOLD),
                RowKind::Fact | RowKind::Quote | RowKind::Prose | RowKind::Argument => ("│", PLAIN),
                RowKind::Same => ("│", DIM),
                RowKind::Added => ("│", GREEN),
                RowKind::Removed => ("│", RED),
                RowKind::Aside => (" ", DIM),
                RowKind::Gap => (" ", YELLOW),
            };
            let (label, bar) = (self.styled(DIM, &format!("{:>width$}", row.label)), self.styled(DIM, bar));
            let mut text = String::new();
            for span in &row.spans {
                let style = if span.is_marked { format!("{style};{REVERSED}") } else { style.to_owned() };
                let lines: Vec<_> = span.text.split('\n').map(|line| self.styled(&style, line)).collect();
                text.push_str(&lines.join(&format!("\n  {:width$} {bar} ", "")));
            }
            line(format!("  {label} {bar} {text}"))?;
        }
        Ok(())
    }

    fn prompt(&self, with_memory: bool) -> io::Result<()> {
        let Some(Shown { waiting, memory, edited, answers, .. }) = &self.shown else { return Ok(()) };
        if let Some(chooser) = waiting.choosers().get(answers.len()) {
            let numbers = if chooser.is_multiple { "the numbers of your options" } else { "an option's number" };
            line(format!("\n{}: type {numbers}, or o and your own answer", chooser.title))?;
        } else if waiting.on_enter() == Choice::Once {
            line("\nType o and the agent's next instruction")?;
        }
        if let Some(command) = edited {
            line(format!(
                "\n  Edited to {}\n{}",
                self.styled(BOLD, &unbroken(command)),
                self.styled(DIM, EDIT_RUNS_ONCE)
            ))?;
        } else if with_memory {
            line(format!("\n{}", self.styled(DIM, &waiting.remembers(memory, false))))?;
        }
        let key = |choice: &Choice| {
            format!("{} {}", self.styled(BOLD, &key_of(*choice).to_lowercase().to_string()), waiting.label(*choice))
        };
        let offered = waiting.choices().iter().filter(|choice| edited.is_none() || suits_an_edit(**choice));
        let edit = waiting.editable_command().map(|_| format!("{} {EDIT}", self.styled(BOLD, "e")));
        let keys: Vec<_> = offered.map(key).chain(edit).collect();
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
        let label = shown.waiting.label(choice);
        let denial = answer.remember_denial.then(|| format!(" {}", shown.waiting.denial_remembers(&answer.memory)));
        match approver.answer(shown.waiting.request.id, answer).await {
            Ok(()) => {
                self.shown = None;
                line(format!("Answered: {label}.{}", denial.unwrap_or_default()))
            }
            Err(error) => line(format!("Not answered: {error}.")).and_then(|()| self.prompt(false)),
        }
    }
}

impl Screen for Terminal {
    fn show(&mut self, snapshot: Snapshot) -> io::Result<()> {
        for alert in snapshot.alerts_after(&mut self.last_alert) {
            line(self.styled(YELLOW, &format!("{}: {}", alert.headline(), alert.message)))?;
        }
        for notice in snapshot.notices.after(&mut self.last_notice).iter().filter(|notice| !notice.is_quiet) {
            line(self.styled(DIM, &format!("{}: {}", notice.headline(), notice.body().replace('\n', " · "))))?;
        }
        let trouble = snapshot.trouble.or(snapshot.notice);
        if trouble != self.trouble {
            line(self.styled(YELLOW, &format!("Status: {}", trouble.as_deref().unwrap_or("connected"))))?;
            self.trouble = trouble;
        }
        self.hushed = snapshot.waiting.iter().find(|one| one.is_hushed()).map(|one| one.request.id);
        for held in self.queue.update(snapshot.waiting).iter().filter(|one| one.is_hushed()) {
            line(self.styled(DIM, &format!("Held back: {} · {} (n shows it)", held.summary(), held.asker_line())))?;
        }
        self.follow_queue()
    }

    async fn read(&mut self, typed: &str, approver: &Approver) -> io::Result<()> {
        let Some(Shown { waiting, memory, edited, note, answers, .. }) = &mut self.shown else {
            return match self.hushed {
                Some(id) if typed == "n" => {
                    self.queue.bring_forward(id);
                    self.follow_queue()
                }
                Some(_) => line("No request is on show. Type n for one that is held back."),
                None => line("No request is waiting."),
            };
        };
        let (word, rest) = typed.split_once(' ').unwrap_or((typed, ""));
        let (questions, is_own) = (waiting.choosers().len(), word == "o" && !rest.is_empty());
        if questions > 0 && (is_own || typed.starts_with(|c: char| c.is_ascii_digit())) {
            match if is_own { Ok(rest.to_owned()) } else { typed_answer(waiting, answers.len(), typed) } {
                Ok(answer) => answers.push(answer),
                Err(why) => line(why)?,
            }
            if answers.len() < questions {
                return self.prompt(false);
            }
            let answers = std::mem::take(answers);
            return self.answer(Answer { answers, ..Choice::Once.into() }, approver).await;
        }
        let answer = |choice| Answer {
            memory: memory.clone(),
            reason: Some(if rest.is_empty() { note.clone() } else { rest.to_owned() }),
            edited: edited.clone(),
            ..Answer::from(choice)
        };
        let answer = match (word.to_lowercase().as_str(), rest) {
            ("d" | "deny", _) => answer(Choice::Deny),
            ("never", _) => Answer { remember_denial: true, ..answer(Choice::Deny) },
            ("o" | "m", _) if !rest.is_empty() && !waiting.takes_note() && waiting.on_enter() == Choice::Deny => {
                line("This agent would not hear a note. Answer without one.")?;
                return self.prompt(false);
            }
            // Any other word may begin a sentence, such as "always use pnpm", which must allow nothing.
            ("o", _) | ("once", "") => answer(Choice::Once),
            ("s" | "session", "") => answer(Choice::Session),
            ("a" | "always", "") => answer(Choice::Always),
            ("m", _) => {
                *note = rest.to_owned();
                return self.prompt(false);
            }
            ("e" | "edit", _) => {
                if waiting.editable_command().is_none() {
                    line("This call cannot be edited. Deny it, and tell the agent what to do instead.")?;
                } else if rest.is_empty() && edited.is_none() {
                    line("Write the command that is to run after the e.")?;
                }
                *edited = (waiting.editable_command().is_some() && !rest.is_empty()).then(|| rest.to_owned());
                return self.prompt(true);
            }
            ("b", "") => {
                memory.breadth = Some(waiting.breadths(memory, false).following());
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
            ("v", "") => {
                let rows = waiting.pages().concat();
                return self.draw(&rows).and_then(|()| self.prompt(false));
            }
            ("n", "") => {
                self.queue.step(true);
                self.shown = None;
                return self.follow_queue();
            }
            ("", _) => return self.prompt(false),
            _ => {
                line(HELP)?;
                if waiting.can_remember() {
                    line(format!("{} {}", waiting.denial_remembers(memory), waiting.remembers_further(memory, false)))?;
                }
                return self.prompt(false);
            }
        };
        self.answer(answer, approver).await
    }
}
