//! The console for programs: one JSON object a line, each way.

use std::collections::BTreeSet;
use std::io;

use countersign_approver::history::utc_time;
use countersign_approver::{Approver, Snapshot};
use countersign_core::alert::Alert;
use countersign_core::amendment::Takes;
use countersign_core::call::Action;
use countersign_core::id::CallId;
use countersign_core::memory::{Breadth, Life, Reach};
use countersign_core::message::Choice;
use countersign_core::turn::{Ending, Finished, Question};
use countersign_inbox::conversations::Notice;
use countersign_inbox::view::{CallView, Note, PartLine, Risk};
use countersign_inbox::{Answer, Memory, Waiting};
use serde::{Deserialize, Serialize};

use super::Screen;
use super::answering::GivenAnswers;
use crate::output::{self, CallJson};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event<'a> {
    Ready,
    Request {
        id: CallId,
        #[serde(flatten)]
        call: Box<CallJson<'a>>,
        choices: &'a [Choice],
        invite: Option<&'a str>,
        expires: String,
        offers: Vec<OfferJson>,
        notes: &'a [Note],
        task: Option<String>,
        risks: Vec<Risk>,
        parts: Vec<PartLine>,
        /// Whether an answer may have `edited`, and whether the `reason` of an allow reaches the model.
        takes: Takes,
        #[serde(skip_serializing_if = "Option::is_none")]
        questions: Option<&'a [Question]>,
    },
    Closed {
        id: CallId,
    },
    Finished {
        id: CallId,
        at: String,
        ending: Ending,
        message: &'a str,
        agent: &'a str,
        session: Option<&'a str>,
        project: &'a str,
        branch: Option<&'a str>,
        conversation: Option<&'a str>,
        /// As `countersign conversations` takes it.
        conversation_id: &'a str,
        prompt: Option<&'a str>,
        is_watched: bool,
        awaits_reply: bool,
    },
    Alert(&'a Alert),
    /// A line could not be acted on. A request that it named still waits, unless it was already settled.
    Error {
        id: Option<&'a str>,
        message: String,
    },
}

#[derive(Serialize)]
struct OfferJson {
    breadth: Breadth,
    reach: Reach,
    covers: String,
    /// What an answer's `words` would replace.
    #[serde(skip_serializing_if = "Option::is_none")]
    words: Option<String>,
}

/// A misspelt key is refused, since ignoring it could make a rule wider than was meant.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AnswerJson {
    id: String,
    answer: Choice,
    reason: Option<String>,
    edited: Option<String>,
    answers: Option<GivenAnswers>,
    #[serde(default)]
    remember: bool,
    breadth: Option<Breadth>,
    reach: Option<Reach>,
    #[serde(default)]
    life: Life,
    words: Option<String>,
}

pub struct Json {
    open: BTreeSet<CallId>,
    trouble: Option<String>,
    last_alert: u64,
    last_notice: u64,
}

impl Json {
    pub fn start() -> io::Result<Self> {
        output::json(&Event::Ready).map(|()| Self {
            open: BTreeSet::new(),
            trouble: None,
            last_alert: 0,
            last_notice: 0,
        })
    }
}

fn request(waiting: &Waiting) -> Event<'_> {
    let CallView { risks, parts, .. } = waiting.call_view();
    let offers = waiting.offers.iter().filter(|_| waiting.can_remember());
    Event::Request {
        id: waiting.request.id,
        call: Box::new(CallJson::new(&waiting.request.call, &waiting.request.origin)),
        choices: waiting.choices(),
        notes: &waiting.notes,
        task: waiting.request.origin.task_link().map(|(url, _)| url),
        risks,
        parts,
        takes: Takes { edit: waiting.editable_command().is_some(), note: waiting.takes_note() },
        questions: match &waiting.request.call.action {
            Action::Question { questions } => Some(questions),
            _ => None,
        },
        invite: waiting.invite_name.as_deref(),
        expires: utc_time(waiting.deadline),
        offers: offers
            .map(|offer| OfferJson {
                breadth: offer.breadth,
                reach: offer.reach,
                covers: offer.words(),
                words: offer.editable_words(&waiting.request.parts),
            })
            .collect(),
    }
}

fn finished(Notice { finished, conversation, .. }: &Notice) -> Event<'_> {
    let Finished { id, at, origin, ending, message, is_watched, awaits_reply, is_seen: _ } = finished;
    Event::Finished {
        id: *id,
        at: utc_time(*at),
        ending: *ending,
        message,
        agent: &origin.agent,
        session: origin.session.as_ref().map(|session| session.id.as_str()),
        project: &origin.project.id.0,
        branch: origin.project.branch.as_deref(),
        conversation: origin.context.conversation.as_deref(),
        conversation_id: &conversation.id,
        prompt: origin.context.prompt.as_deref(),
        is_watched: *is_watched,
        awaits_reply: *awaits_reply,
    }
}

impl Screen for Json {
    fn show(&mut self, snapshot: Snapshot) -> io::Result<()> {
        for alert in snapshot.alerts_after(&mut self.last_alert) {
            output::json(&Event::Alert(alert))?;
        }
        for notice in snapshot.notices.after(&mut self.last_notice) {
            output::json(&finished(&notice))?;
        }
        let open: BTreeSet<_> = snapshot.waiting.iter().map(|waiting| waiting.request.id).collect();
        self.open.difference(&open).try_for_each(|&id| output::json(&Event::Closed { id }))?;
        let mut new = snapshot.waiting.iter().filter(|waiting| !self.open.contains(&waiting.request.id));
        new.try_for_each(|waiting| output::json(&request(waiting)))?;
        let trouble = snapshot.trouble.or(snapshot.notice);
        if let Some(news) = &trouble
            && trouble != self.trouble
        {
            output::remark(news);
        }
        (self.open, self.trouble) = (open, trouble);
        Ok(())
    }

    async fn read(&mut self, line: &str, approver: &Approver) -> io::Result<()> {
        if line.is_empty() {
            return Ok(());
        }
        let AnswerJson { id, answer, reason, edited, answers, remember, breadth, reach, life, words } =
            match serde_json::from_str(line) {
                Ok(answer) => answer,
                Err(error) => {
                    return output::json(&Event::Error {
                        id: None,
                        message: format!("that is not an answer: {error}"),
                    });
                }
            };
        let memory = Memory { breadth, reach, life, words };
        let waiting =
            approver.snapshots().borrow().waiting.iter().find(|one| one.request.id.to_string() == id).cloned();
        let answers = match answers.map(|given| given.in_order(waiting.as_deref())).transpose() {
            Ok(answers) => answers.unwrap_or_default(),
            Err(why) => return output::json(&Event::Error { id: Some(&id), message: why.into() }),
        };
        let answer = Answer { choice: answer, reason, edited, answers, remember_denial: remember, memory };
        let result = match id.parse() {
            Ok(id) => approver.answer(id, answer).await,
            Err(_) => Err(countersign_approver::Error::NotWaiting),
        };
        result.or_else(|error| output::json(&Event::Error { id: Some(&id), message: error.to_string() }))
    }
}
