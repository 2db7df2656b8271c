//! The view model of a request that wants the person's words: a question, a plan, or the next instruction.

use std::sync::Arc;
use std::time::Duration;

use countersign_core::call::Action;
use countersign_core::message::{Choice, MAX_REASON_CHARACTERS, Request};
use countersign_core::text::{first_line, one_line};
use countersign_core::turn::Question;
use countersign_core::verdict::Judgement;
use serde::Serialize;

use crate::{Answer, Inbox, Now, Rejected, Waiting};

const OPTION_CHARACTERS: usize = 32;
const TITLE_CHARACTERS: usize = 20;
/// Someone who has not answered in the terminal by then may have walked away from it.
const LEFT_TO_THE_TERMINAL: Duration = Duration::from_secs(30);

/// The options of one question. All of it is safe to show.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Chooser {
    pub title: String,
    pub is_multiple: bool,
    pub options: Vec<String>,
}

/// Why a request is listed, and not yet announced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hush {
    Paused,
    /// The person is at the terminal that shows it too. It ends at this uptime.
    Watched(Duration),
}

impl Hush {
    pub fn of(request: &Request, judgement: &Judgement, now: Now) -> Option<Self> {
        match judgement.hold() {
            Some(_) => Some(Hush::Paused),
            None => request.sight.is_watched.then_some(Hush::Watched(now.uptime + LEFT_TO_THE_TERMINAL)),
        }
    }

    pub fn ends(self) -> Option<Duration> {
        if let Hush::Watched(end) = self { Some(end) } else { None }
    }
}

impl Inbox {
    pub(crate) fn end_hushes(&mut self, now: Now) {
        for waiting in &mut self.waiting {
            if waiting.hush.and_then(Hush::ends).is_some_and(|end| end <= now.uptime) {
                Arc::make_mut(waiting).hush = None;
            }
        }
    }
}

fn title(question: &Question, index: usize) -> String {
    match first_line(&question.header, TITLE_CHARACTERS) {
        header if header.is_empty() => format!("Question {}", index + 1),
        header => header,
    }
}

impl Waiting {
    /// It is to be listed, but for now it neither opens the dialog nor notifies.
    pub fn is_hushed(&self) -> bool {
        self.hush.is_some()
    }

    pub fn wants_words(&self) -> bool {
        self.request.call.action.wants_words()
    }

    /// For the button that gives `choice`.
    pub fn label(&self, choice: Choice) -> &'static str {
        self.request.call.action.label_of(choice)
    }

    /// What Enter does with typed text. It never approves a call or a plan.
    pub fn on_enter(&self) -> Choice {
        match self.request.call.action {
            Action::Question { .. } | Action::Reply { .. } => Choice::Once,
            _ => Choice::Deny,
        }
    }

    /// For the text field.
    pub(crate) fn words_prompt(&self) -> Option<&'static str> {
        match &self.request.call.action {
            Action::Question { questions } if questions.len() > 1 => {
                Some("Your own answer, to any question with no option chosen")
            }
            Action::Question { .. } => Some("Or answer in your own words"),
            Action::Plan { .. } if self.takes_note() => Some("What to change, or a note with your approval"),
            Action::Plan { .. } => Some("Tell the agent what to change (sent with Keep planning)"),
            Action::Reply { .. } => Some("The agent's next instruction"),
            _ => None,
        }
    }

    /// In the place of what would be remembered.
    pub(crate) fn words_hint(&self) -> Option<&'static str> {
        match self.request.call.action {
            Action::Question { .. } => Some("Answer here or in its terminal. The first answer counts."),
            Action::Plan { .. } => Some("Answer here or in its terminal. Each call in the plan is still checked."),
            Action::Reply { .. } => Some("With no reply, its turn simply ends."),
            _ => None,
        }
    }

    fn questions(&self) -> &[Question] {
        if let Action::Question { questions } = &self.request.call.action { questions } else { &[] }
    }

    /// One for each question.
    pub fn choosers(&self) -> Vec<Chooser> {
        let chooser = |(index, question): (usize, &Question)| Chooser {
            title: title(question, index),
            is_multiple: question.is_multiple,
            options: question.options.iter().map(|option| one_line(&option.label, OPTION_CHARACTERS)).collect(),
        };
        self.questions().iter().enumerate().map(chooser).collect()
    }

    /// [`Answer::answers`], from the options that are picked in each of the [`choosers`](Self::choosers).
    pub fn answers_for(&self, picks: &[Vec<usize>]) -> Vec<String> {
        let answer = |(question, picked): (&Question, &Vec<usize>)| {
            let labels = picked.iter().filter_map(|index| Some(question.options.get(*index)?.label.as_str()));
            labels.collect::<Vec<_>>().join(", ")
        };
        self.questions().iter().zip(picks).map(answer).collect()
    }

    /// Leaves in the reason all that the agent is to be told.
    pub(crate) fn settle_reason(&self, answer: &mut Answer) -> Result<(), Rejected> {
        answer.reason = answer.reason.take().map(|reason| reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        self.put_in_words(answer)?;
        if answer.reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARACTERS) {
            let why = format!("the reason is longer than {MAX_REASON_CHARACTERS} characters; shorten it");
            return Err(Rejected::BadInput(why));
        }
        Ok(())
    }

    /// The answers to questions become one line for each.
    fn put_in_words(&self, answer: &mut Answer) -> Result<(), Rejected> {
        let (questions, bad) = (self.questions(), |why: String| Err(Rejected::BadInput(why)));
        if answer.answers.len() > questions.len() {
            let (given, asked) = (answer.answers.len(), questions.len());
            return bad(format!("there are more answers ({given}) than questions ({asked}); give one for each"));
        }
        match (&self.request.call.action, answer.choice) {
            (Action::Reply { .. }, Choice::Once) if answer.reason.is_none() => {
                return bad("type the agent's next instruction first".into());
            }
            (Action::Question { .. }, Choice::Once) => {}
            _ => return Ok(()),
        }
        let unbroken = |text: &str| text.trim().replace(['\n', '\r'], " ");
        let mut lines: Vec<_> = answer.answers.iter().map(|text| unbroken(text)).collect();
        lines.resize(questions.len(), String::new());
        match (lines.iter().position(String::is_empty), answer.reason.as_deref().map(unbroken)) {
            (Some(open), None) => {
                return bad(format!("choose an option for “{}”, or type an answer", title(&questions[open], open)));
            }
            (Some(_), Some(typed)) => {
                for line in lines.iter_mut().filter(|line| line.is_empty()) {
                    line.clone_from(&typed);
                }
            }
            // Nothing that was typed is dropped.
            (None, Some(typed)) => {
                if let Some(last) = lines.last_mut() {
                    *last = format!("{last}, {typed}");
                }
            }
            (None, None) => {}
        }
        answer.reason = Some(lines.join("\n"));
        Ok(())
    }
}
