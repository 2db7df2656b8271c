//! `countersign conversations`.

use clap::Subcommand;
use countersign_approver::control::{self, Command};
use countersign_approver::conversations::{Passage, PassageKind};
use countersign_approver::history::{local_time, utc_time};
use countersign_core::text::first_line;
use countersign_core::time::in_words;
use countersign_home::{Home, now};
use countersign_inbox::conversations::{ConversationView, Hold};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::failure::Failure;
use crate::{changes, output};

#[derive(Subcommand)]
pub enum ConversationsCommand {
    /// List them, first those that wait for you
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Tell one's story: each prompt, each call, who decided, and how each turn ended
    Show {
        id: String,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Have its calls wait, until `resume`
    Pause { id: String },
    /// Refuse its calls, until `resume`
    Stop { id: String },
    /// Let its calls run again
    Resume { id: String },
}

pub fn run(home: &Home, command: ConversationsCommand) -> Result<(), Failure> {
    match command {
        ConversationsCommand::List { json } => {
            list(&fetch::<ConversationView>(home, &Command::ListConversations)?, json)
        }
        ConversationsCommand::Show { id, json } => show(&fetch::<Passage>(home, &Command::ShowConversation(id))?, json),
        ConversationsCommand::Pause { id } => changes::send(home, &Command::HoldConversation(id, Hold::Paused)),
        ConversationsCommand::Stop { id } => changes::send(home, &Command::HoldConversation(id, Hold::Stopped)),
        ConversationsCommand::Resume { id } => changes::send(home, &Command::ResumeConversation(id)),
    }
}

fn fetch<T: DeserializeOwned>(home: &Home, command: &Command) -> Result<Vec<T>, Failure> {
    serde_json::from_str(&control::send(home, command, || {})?.output).map_err(Failure::failed)
}

fn list(all: &[ConversationView], json: bool) -> Result<(), Failure> {
    if all.is_empty() && !json {
        output::remark("No conversations yet. One is listed from its first prompt or call.");
    }
    for one in all {
        if json {
            output::json(&json!({
                "id": one.id, "conversation": one.name, "agent": one.agent, "place": one.place, "state": one.state,
                "hold": one.hold, "began": utc_time(one.began), "since": utc_time(one.since), "prompt": one.prompt,
                "message": one.message, "request": one.request, "trusted": one.trusted,
            }))?;
            continue;
        }
        output::line(format!("{}  {}", one.id, one.line()))?;
        let said = one.message.as_deref().map(|message| format!(": {}", first_line(message, 100))).unwrap_or_default();
        let time = if one.hold.is_some() { String::new() } else { format!(" ({})", in_words(now().since(one.since))) };
        output::line(format!("          {}{time}{said}", one.state_words))?;
        for trusted in &one.trusted {
            output::line(format!("          Trusted with {trusted}"))?;
        }
    }
    Ok(())
}

fn show(story: &[Passage], json: bool) -> Result<(), Failure> {
    for Passage { at, kind, title, text, explanation, call } in story {
        if json {
            output::json(&json!({
                "at": utc_time(*at), "kind": kind, "title": title, "text": text, "explanation": explanation, "id": call,
            }))?;
            continue;
        }
        if *kind == PassageKind::Prompt {
            output::line("")?;
        }
        match explanation {
            Some(explanation) => output::line(format!("{}  {text}\n{:21}  {explanation}", local_time(*at), ""))?,
            None => {
                output::line(format!("{}  {title}", local_time(*at)))?;
                // The bar marks every line that is not Countersign's own.
                text.lines().try_for_each(|line| output::line(format!("{:21}│ {line}", "")))?;
            }
        }
    }
    Ok(())
}
