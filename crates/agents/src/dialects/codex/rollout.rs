//! What Codex's record of a conversation tells, and its hooks are not told.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use countersign_home::files;
use serde_json::Value;

use crate::dialects::Payload;
use crate::watch::Transcripts;

pub const FOLDER: &str = "sessions";

fn lines(file: &Path) -> impl Iterator<Item = String> + use<> {
    File::open(file).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
}

fn content(line: &str) -> Option<Value> {
    serde_json::from_str::<Value>(line).ok().map(|mut line| line["payload"].take())
}

/// The settings of the turn that makes a call; `null` if they cannot be found.
pub fn turn(payload: &Payload<'_>) -> Value {
    let Some((file, id)) = payload.text(&["transcript_path"]).zip(payload.text(&["turn_id"])) else {
        return Value::Null;
    };
    let is_context =
        |line: &String| line.split(r#""payload""#).next().is_some_and(|head| head.contains(r#""type":"turn_context""#));
    let contexts = lines(file.as_ref()).filter(is_context).filter_map(|line| content(&line));
    contexts.filter(|context| context["turn_id"] == id).last().unwrap_or_default()
}

/// Of the release that began the newest conversation: its first two numbers.
pub fn last_version() -> Option<(u32, u32)> {
    // By year, month, day and time.
    let newest =
        (0..4).try_fold(super::folder().join(FOLDER), |folder, _| files::listing(&folder).into_iter().max())?;
    let about = content(&lines(&newest).next()?)?;
    let mut numbers = about["cli_version"].as_str()?.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Not of a subagent, whose calls come under its parent's.
pub fn id(file: &Path, text: &str) -> Option<String> {
    content(text.lines().next()?).filter(|about| about["source"].is_string())?;
    Transcripts::id_in_name(file, text)
}
