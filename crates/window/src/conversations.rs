//! Each agent at work, its story, and pausing or stopping it.

use countersign_approver::control::Command;
use countersign_approver::conversations::{Passage, PassageKind};
use countersign_inbox::conversations::{ConversationView, Hold, State};
use serde::Serialize;
use ts_rs::TS;

use crate::{Backend, Fault};

#[derive(Serialize, TS)]
pub struct ConversationRow {
    key: String,
    name: String,
    agent: String,
    place: String,
    #[ts(type = r#""working" | "waiting" | "finished" | "failed" | "idle""#)]
    state: State,
    state_words: String,
    #[ts(type = r#""paused" | "stopped" | null"#)]
    hold: Option<Hold>,
    began: i64,
    since: i64,
    request: Option<String>,
    trusted: Vec<String>,
    is_unseen: bool,
}

#[derive(Serialize, TS)]
pub struct StoryLine {
    at: i64,
    #[ts(type = r#""prompt" | "allowed" | "denied" | "undecided" | "ending" | "gap""#)]
    kind: PassageKind,
    title: String,
    text: String,
    explanation: Option<String>,
}

fn row(one: ConversationView) -> ConversationRow {
    ConversationRow {
        key: one.key.to_string(),
        name: one.name,
        agent: one.agent,
        place: one.place,
        state: one.state,
        state_words: one.state_words,
        hold: one.hold,
        began: one.began.0,
        since: one.since.0,
        request: one.request.map(|id| id.to_string()),
        trusted: one.trusted,
        is_unseen: one.is_unseen,
    }
}

impl Backend {
    pub(crate) async fn conversations(&self) -> Result<Vec<ConversationRow>, Fault> {
        Ok(self.approver.conversations().await.into_iter().map(row).collect())
    }

    pub(crate) async fn story(&self, key: String) -> Result<Vec<StoryLine>, Fault> {
        let conversation = self.approver.conversation(&key).await?;
        let line =
            |Passage { at, kind, title, text, explanation, .. }| StoryLine { at: at.0, kind, title, text, explanation };
        Ok(self.reader().await?.story(&conversation).await?.into_iter().map(line).collect())
    }

    pub(crate) async fn wants_conversations(&self) -> Result<bool, Fault> {
        Ok(self.host.wants_conversations())
    }

    pub(crate) async fn see_finished(&self) -> Result<(), Fault> {
        Ok(self.approver.see_finished().await?)
    }

    pub(crate) async fn pause_conversation(&self, key: String) -> Result<Option<String>, Fault> {
        self.hold_conversation(key, Hold::Paused).await
    }

    pub(crate) async fn stop_conversation(&self, key: String) -> Result<Option<String>, Fault> {
        self.hold_conversation(key, Hold::Stopped).await
    }

    /// Returns what keeps it from being in force everywhere.
    async fn hold_conversation(&self, key: String, hold: Hold) -> Result<Option<String>, Fault> {
        Ok(self.carry_out(Command::HoldConversation(key, hold)).await?.remarks.pop())
    }

    pub(crate) async fn resume_conversation(&self, key: String) -> Result<(), Fault> {
        self.carry_out(Command::ResumeConversation(key)).await.map(drop)
    }
}
