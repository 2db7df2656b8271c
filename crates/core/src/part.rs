//! The parts of a call: the separate things that it would do, each of which needs its own `allow`.

use serde::{Deserialize, Serialize};

use crate::call::McpTool;
use crate::id::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// A program that the shell would start.
    Command(Command),
    Read(FilePath),
    Write(FilePath),
    /// An argument, of a command that only looks, that may name this file. Only stricter `read` rules apply.
    Looks(FilePath),
    /// The same for any other command. Stricter `read` and `write` rules apply.
    Touches(FilePath),
    /// A URL in normal form.
    Fetch(String),
    Mcp(McpTool),
    Tool(String),
    /// Starting a server that the repository declares.
    Server {
        name: String,
        digest: Digest,
    },
    /// What the content check found. The call that is shown has it hidden; the digest is of the real arguments.
    Secret {
        places: Vec<String>,
        arguments: Digest,
    },
    /// The server keeps an approval of its own for this tool, which only a person's answer lifts.
    HeldUpstream,
    /// Something that is only known at run time, and why. Only an `allow` for the whole line covers it.
    Unknown(String),
    /// Something that touches Countersign itself, and what. It asks each time, whatever the rules allow.
    Guarded(String),
}

impl Part {
    pub fn file(&self) -> Option<&FilePath> {
        match self {
            Part::Read(file) | Part::Write(file) | Part::Looks(file) | Part::Touches(file) => Some(file),
            _ => None,
        }
    }

    pub fn file_mut(&mut self) -> Option<&mut FilePath> {
        match self {
            Part::Read(file) | Part::Write(file) | Part::Looks(file) | Part::Touches(file) => Some(file),
            _ => None,
        }
    }

    /// Whether it stops a call only if a stricter rule names it.
    pub fn needs_no_allow(&self) -> bool {
        matches!(self, Part::Looks(_) | Part::Touches(_) | Part::Command(Command { standing: Standing::Suspected, .. }))
    }
}

/// In words that are safe to show.
impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = match self {
            Part::Command(command) => {
                let words = command
                    .assignments
                    .iter()
                    .chain(&command.words)
                    .map(|(Word::Known(text) | Word::RunTime(text))| text.as_str());
                format!("runs {}", words.collect::<Vec<_>>().join(" "))
            }
            Part::Read(file) => format!("reads {}", file.real),
            Part::Write(file) => format!("writes {}", file.real),
            Part::Looks(file) | Part::Touches(file) => format!("names {}", file.real),
            Part::Fetch(url) => format!("fetches {url}"),
            Part::Mcp(mcp) => format!("uses {} on {}", mcp.tool, mcp.server),
            Part::Tool(name) => format!("uses {name}"),
            Part::Server { name, .. } => format!("starts the server {name}"),
            Part::Secret { places, .. } => places.join("; "),
            Part::HeldUpstream => "the server itself wants this tool approved".into(),
            Part::Unknown(why) | Part::Guarded(why) => why.clone(),
        };
        f.write_str(&crate::text::one_line(&words, 120))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Command {
    /// Leading `NAME=value` words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assignments: Vec<Word>,
    /// The words of the programs that launch it, such as `sudo`. Each is also a command of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launched_by: Vec<Word>,
    /// The program, then its arguments.
    pub words: Vec<Word>,
    pub standing: Standing,
    /// It may run in a folder outside the project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_elsewhere: bool,
    /// Some argument may name a file, and which one is only known at run time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_unknown_files: bool,
}

impl Command {
    pub fn suspected(words: Vec<Word>) -> Self {
        let (assignments, launched_by) = Default::default();
        Self {
            assignments,
            launched_by,
            words,
            standing: Standing::Suspected,
            is_elsewhere: false,
            names_unknown_files: false,
        }
    }

    /// Each spelling that an `allow` may name, with the fewest words that it must have in order to mean this program.
    pub(crate) fn spellings(&self) -> Vec<(Vec<&Word>, usize)> {
        let mut all = vec![(Vec::from_iter(&self.words), 1)];
        if !self.launched_by.is_empty() {
            all.push((self.launched_by.iter().chain(&self.words).collect(), self.launched_by.len() + 1));
        }
        if let [Word::Known(git), Word::Known(option), rest @ ..] = &self.words[..]
            && git == "git"
            && option == "--no-pager"
        {
            all.push((self.words[..1].iter().chain(rest).collect(), 1));
        }
        all
    }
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
