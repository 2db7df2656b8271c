//! Waiting requests, and answering them. Nothing can be allowed until it has been on show for the arming delay.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use countersign_approver::control::Command;
use countersign_approver::{Error, Missed};
use countersign_core::id::{CallId, Digest};
use countersign_core::memory::{Breadth, Life, Reach};
use countersign_core::message::Choice;
use countersign_home::locked::Locked;
use countersign_inbox::amending::{EDIT_PROMPT, EDIT_RUNS_ONCE, suits_an_edit};
use countersign_inbox::dialog::{ANSWERS, ARMING_DELAY, agent_name, key_of, project_name};
use countersign_inbox::remembering::{Menu, WORDS_PROMPT};
use countersign_inbox::view::Room;
use countersign_inbox::{Answer, Memory, Waiting};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::call::{Named, ShownCall, ShownRow, named, shown_rows};
use crate::fault::parsed;
use crate::{Backend, Code, Fault};

/// For each request, the version that the page drew, and when it first did.
pub(crate) type Shown = HashMap<CallId, (String, Instant)>;

#[derive(Serialize, TS)]
pub struct Inbox {
    groups: Vec<Group>,
    missed: Vec<RequestRow>,
}

/// The requests of one sandbox in one project, oldest first.
#[derive(Serialize, TS)]
struct Group {
    sandbox: String,
    project: String,
    /// The start of the sandbox's key, if another group has the same names.
    key: Option<String>,
    requests: Vec<RequestRow>,
}

#[derive(Serialize, TS)]
struct RequestRow {
    id: String,
    version: String,
    summary: String,
    agent: String,
    conversation: Option<String>,
    deadline: i64,
    state: State,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "snake_case")]
enum State {
    Waiting,
    /// A change to Countersign, which is only ever answered alone.
    Admin,
    Missed,
    AllowedOnRetry,
}

#[derive(Serialize, TS)]
pub struct RequestDetail {
    id: String,
    version: String,
    call: ShownCall,
    asker: String,
    /// All four, so that each has its place.
    answers: Vec<AnswerButton>,
    can_remember: bool,
    words_prompt: &'static str,
    reason_prompt: &'static str,
    edit: Option<Editable>,
    /// For each of its questions.
    options: Vec<OptionRow>,
    /// Enter in the text field sends it.
    sends_on_enter: bool,
}

#[derive(Serialize, TS)]
struct OptionRow {
    title: String,
    is_multiple: bool,
    options: Vec<String>,
}

#[derive(Serialize, TS)]
struct Editable {
    command: String,
    prompt: &'static str,
    /// What allowing an edit does.
    words: &'static str,
}

#[derive(Serialize, TS)]
struct AnswerButton {
    #[ts(type = "string")]
    choice: Choice,
    label: &'static str,
    key: char,
    is_offered: bool,
    /// It can be given while a denial is to be remembered.
    suits_a_denial: bool,
    suits_an_edit: bool,
}

#[derive(Serialize, TS)]
pub struct CallPage {
    rows: Vec<ShownRow>,
    /// How many pages the whole call has.
    pages: usize,
}

#[derive(Serialize, TS)]
pub struct Remembered {
    /// Exactly what the buttons that remember would remember.
    words: String,
    small_print: String,
    breadths: Chooser,
    reaches: Chooser,
    lives: Chooser,
    /// What is proposed for an unknown program, which the person may change.
    editable_words: Option<String>,
}

#[derive(Serialize, TS)]
struct Chooser {
    options: Vec<Named>,
    chosen: usize,
}

impl<T: Copy + PartialEq + Serialize> From<Menu<T>> for Chooser {
    fn from(menu: Menu<T>) -> Self {
        let chosen = menu.position();
        Self { options: menu.options.into_iter().map(|(option, words)| named(option, words)).collect(), chosen }
    }
}

#[derive(Deserialize, TS)]
pub struct Remembering {
    #[ts(type = "string | null")]
    breadth: Option<Breadth>,
    #[ts(type = "string | null")]
    reach: Option<Reach>,
    #[ts(type = "string | null")]
    life: Option<Life>,
    words: Option<String>,
}

impl From<Remembering> for Memory {
    fn from(Remembering { breadth, reach, life, words }: Remembering) -> Self {
        Memory { breadth, reach, life: life.unwrap_or_default(), words }
    }
}

#[derive(Deserialize, TS)]
pub struct Reply {
    #[ts(type = "string")]
    choice: Choice,
    reason: String,
    #[serde(default)]
    edited: Option<String>,
    /// For each question, the options that are chosen.
    #[serde(default)]
    picks: Vec<Vec<usize>>,
    remember_denial: bool,
    memory: Remembering,
}

/// A request's call never changes, but what it offers does when the rules do.
pub(crate) fn version(waiting: &Waiting) -> String {
    let offers: Vec<_> = waiting.offers.iter().map(|offer| offer.words()).collect();
    let shown = (waiting.request.id, waiting.choices(), offers, &waiting.notes, waiting.open_parts());
    format!("{:.16}", Digest::of_json(&shown))
}

fn row(waiting: &Waiting, state: State) -> RequestRow {
    RequestRow {
        id: waiting.request.id.to_string(),
        version: version(waiting),
        summary: waiting.summary(),
        agent: agent_name(&waiting.request.origin),
        conversation: waiting.conversation(),
        deadline: waiting.deadline.0,
        state,
    }
}

impl Backend {
    fn waiting(&self, id: &str) -> Result<Arc<Waiting>, Fault> {
        let (id, snapshots) = (parsed::<CallId>(id)?, self.approver.snapshots());
        let found = snapshots.borrow().waiting.iter().find(|waiting| waiting.request.id == id).cloned();
        Ok(found.ok_or(Error::NotWaiting)?)
    }

    async fn waiting_or_missed(&self, id: &str) -> Result<Arc<Waiting>, Fault> {
        if let Ok(waiting) = self.waiting(id) {
            return Ok(waiting);
        }
        let (id, missed) = (parsed::<CallId>(id)?, self.approver.missed().await?);
        let found = missed.into_iter().find(|missed| missed.waiting.request.id == id).ok_or(Error::NotWaiting)?;
        Ok(Arc::new(found.waiting))
    }

    pub(crate) async fn inbox(&self) -> Result<Inbox, Fault> {
        let missed = self.approver.missed().await?;
        let all = self.approver.snapshots().borrow().waiting.clone();
        let (mut groups, mut places) = (Vec::<Group>::new(), BTreeMap::new());
        for waiting in &all {
            let project = &waiting.request.origin.project.id.0;
            let place = *places.entry((waiting.sandbox(), project)).or_insert(groups.len());
            if place == groups.len() {
                let sandbox = waiting.invite_name.clone().unwrap_or_else(|| "Countersign itself".into());
                groups.push(Group {
                    sandbox,
                    project: project_name(&waiting.request.origin),
                    key: None,
                    requests: Vec::new(),
                });
            }
            groups[place]
                .requests
                .push(row(waiting, if waiting.sandbox().is_some() { State::Waiting } else { State::Admin }));
        }
        // Sandboxes of one invite, in one project, would look the same.
        for (&(sandbox, _), &place) in &places {
            let is_alike =
                |other: &&Group| (&other.sandbox, &other.project) == (&groups[place].sandbox, &groups[place].project);
            groups[place].key =
                sandbox.filter(|_| groups.iter().filter(is_alike).nth(1).is_some()).map(|key| format!("{key:.4}"));
        }
        let missed_row = |missed: &Missed| {
            row(&missed.waiting, if missed.is_allowed_on_retry { State::AllowedOnRetry } else { State::Missed })
        };
        Ok(Inbox { groups, missed: missed.iter().map(missed_row).collect() })
    }

    pub(crate) async fn watch(&self, on: bool) -> Result<(), Fault> {
        self.host.watch(on && !self.is_driven);
        Ok(())
    }

    pub(crate) async fn request(&self, id: String) -> Result<RequestDetail, Fault> {
        let waiting = self.waiting_or_missed(&id).await?;
        let button = |choice: Choice| AnswerButton {
            choice,
            label: waiting.label(choice),
            key: key_of(choice),
            is_offered: waiting.takes(choice, false),
            suits_a_denial: waiting.takes(choice, true),
            suits_an_edit: suits_an_edit(choice),
        };
        Ok(RequestDetail {
            id,
            version: version(&waiting),
            call: ShownCall::new(waiting.call_view_in(Room::WINDOW)),
            asker: waiting.asker_line(),
            answers: ANSWERS.map(button).into(),
            can_remember: waiting.can_remember(),
            words_prompt: WORDS_PROMPT,
            reason_prompt: waiting.reason_prompt(),
            options: Vec::from_iter(waiting.choosers().into_iter().map(|one| OptionRow {
                title: one.title,
                is_multiple: one.is_multiple,
                options: one.options,
            })),
            sends_on_enter: waiting.on_enter() == Choice::Once,
            edit: waiting.editable_command().map(|command| Editable {
                command: command.to_owned(),
                prompt: EDIT_PROMPT,
                words: EDIT_RUNS_ONCE,
            }),
        })
    }

    pub(crate) async fn request_page(&self, id: String, page: usize) -> Result<CallPage, Fault> {
        let all = self.waiting_or_missed(&id).await?.pages();
        let pages = all.len();
        let rows = all.into_iter().nth(page).ok_or_else(|| Fault::bad_input("there is no such page"))?;
        Ok(CallPage { rows: shown_rows(rows), pages })
    }

    pub(crate) async fn remembers(&self, id: String, memory: Remembering, denial: bool) -> Result<Remembered, Fault> {
        let (waiting, memory) = (self.waiting(&id)?, Memory::from(memory));
        let breadths = waiting.breadths(&memory, denial);
        Ok(Remembered {
            words: waiting.remembers(&memory, denial),
            reaches: waiting.reaches(&memory).into(),
            lives: waiting.lives(&memory).into(),
            small_print: waiting.remembers_further(&memory, denial),
            editable_words: waiting.editable_words(&Memory { breadth: Some(breadths.chosen), ..memory }),
            breadths: breadths.into(),
        })
    }

    pub(crate) async fn shown(&self, id: String, version: String) -> Result<(), Fault> {
        let (id, mut shown) = (parsed(&id)?, self.shown.locked());
        if shown.get(&id).is_none_or(|(earlier, _)| *earlier != version) {
            shown.insert(id, (version, Instant::now()));
        }
        Ok(())
    }

    /// If one of the requests cannot be allowed, none is. Of several, those that are settled already are passed over.
    pub(crate) async fn answer(&self, ids: Vec<String>, reply: Reply) -> Result<(), Fault> {
        let all: Vec<_> = match &ids[..] {
            [id] => vec![self.waiting(id)?],
            _ => ids.iter().filter_map(|id| self.waiting(id).ok()).collect(),
        };
        if reply.choice != Choice::Deny {
            if ids.len() > 1
                && (reply.choice != Choice::Once
                    || reply.edited.is_some()
                    || all.iter().any(|one| one.sandbox().is_none() || one.wants_words()))
            {
                return Err(Fault::bad_input("answer these one at a time"));
            }
            all.iter().try_for_each(|waiting| self.may_allow(waiting))?;
        }
        let Reply { choice, reason, edited, picks, remember_denial, memory } = reply;
        let answers = all.first().map(|waiting| waiting.answers_for(&picks)).unwrap_or_default();
        let answer = Answer { choice, reason: Some(reason), edited, answers, remember_denial, memory: memory.into() };
        for waiting in all {
            match self.approver.answer(waiting.request.id, answer.clone()).await {
                Err(Error::NotWaiting) if ids.len() > 1 => {}
                answered => answered?,
            }
            self.shown.locked().remove(&waiting.request.id);
        }
        Ok(())
    }

    fn check_shown(&self, waiting: &Waiting) -> Result<(), Fault> {
        let is_armed =
            |(drawn, since): &(String, Instant)| *drawn == version(waiting) && since.elapsed() >= ARMING_DELAY;
        if !self.shown.locked().get(&waiting.request.id).is_some_and(is_armed) {
            return Err(Fault::new(Code::NotShown, "this request is new or has changed; read it, then answer again"));
        }
        Ok(())
    }

    fn may_allow(&self, waiting: &Waiting) -> Result<(), Fault> {
        self.check_shown(waiting)?;
        if self.is_driven {
            self.host.review(waiting.request.id);
            return Err(Fault::new(
                Code::NeedsDialog,
                "another program can drive this window, so answer in the dialog",
            ));
        }
        Ok(())
    }

    pub(crate) async fn allow_on_retry(&self, id: String) -> Result<(), Fault> {
        let missed = self.waiting_or_missed(&id).await?;
        self.check_shown(&missed)?;
        match self.is_driven {
            true => self.carry_out(Command::AllowOnRetry(missed.request.id)).await.map(drop),
            false => Ok(self.approver.allow_on_retry(missed.request.id).await?),
        }
    }

    pub(crate) async fn dismiss_missed(&self, id: String) -> Result<(), Fault> {
        Ok(self.approver.dismiss_missed(parsed(&id)?).await?)
    }
}
