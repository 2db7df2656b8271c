//! The parts of a call: the separate things that it would do, each of which needs its own `allow`.

use serde::{Deserialize, Serialize};

use crate::call::McpTool;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// A program that the shell would start.
    Command(Command),
    Read(FilePath),
    Write(FilePath),
    /// An argument that may name this file. It needs no `allow`, but stricter rules bind it.
    Mention(FilePath),
    /// A URL in normal form.
    Fetch(String),
    Mcp(McpTool),
    Tool(String),
    /// Something that is only known at run time, and why. Only an `allow` for the whole line covers it.
    Unknown(String),
    /// Something that touches Countersign itself, and what. It asks each time, whatever the rules allow.
    Guarded(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Command {
    /// Leading `NAME=value` words.
    pub assignments: Vec<Word>,
    /// The program, then its arguments.
    pub words: Vec<Word>,
    pub standing: Standing,
}

/// How much a command needs in order to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    NeedsAllow,
    /// It only looks, or only starts a command that is judged on its own. Stricter rules still bind it.
    Harmless,
    /// It may or may not run, as far as can be told. Stricter rules bind it.
    Suspected,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    /// The word as the program will get it.
    Known(String),
    /// Its source text. It may become any number of words.
    RunTime(String),
}

impl Word {
    pub fn known(&self) -> Option<&str> {
        match self {
            Word::Known(text) => Some(text),
            Word::RunTime(_) => None,
        }
    }
}

/// An absolute path with `/` between its steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FilePath {
    /// The file that would be touched, with links followed. An `allow` must match this.
    pub real: String,
    /// Other names of the same file. A stricter rule may match any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
}

impl FilePath {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.real).chain(&self.aliases).map(String::as_str)
    }
}

/// `path` relative to `folder`, if it is that folder or inside it.
pub fn inside<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
