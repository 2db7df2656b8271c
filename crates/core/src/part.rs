//! The parts of a call: the separate things that it would do, each of which needs its own `allow`.

use serde::{Deserialize, Serialize};

use crate::agent_check::AgentCheck;
use crate::call::McpTool;
use crate::form::Form;
use crate::id::Digest;
use crate::search::Search;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// A program that the shell would start.
    Command(Box<Command>),
    Read(FilePath),
    Write(FilePath),
    /// An argument that may name this file, to be read. Only stricter `read` rules apply.
    Looks(FilePath),
    /// The same where it may be written too. Stricter `read` and `write` rules apply.
    Touches(FilePath),
    /// Reading all of a folder. Each protected file that it would print from becomes a part of its own.
    Search(Box<Search>),
    /// A URL in normal form that a command names. Only stricter `fetch` rules apply.
    Reaches(String),
    /// A URL in normal form.
    Fetch(String),
    Mcp(McpTool),
    Tool(String),
    /// The tool that runs a command, where an agent has several. Only a stricter rule for that very name applies.
    ShellTool(String),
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
    AgentCheck(AgentCheck),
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
        match self {
            Part::Command(command) => command.standing == Standing::Suspected,
            Part::AgentCheck(check) => !matches!(check, AgentCheck::SafetyPrompt(_)),
            _ => matches!(
                self,
                Part::Looks(_) | Part::Touches(_) | Part::Search(_) | Part::Reaches(_) | Part::ShellTool(_)
            ),
        }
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
            Part::Search(search) => format!("searches {}", search.folder.real),
            Part::Fetch(url) | Part::Reaches(url) => format!("fetches {url}"),
            Part::Mcp(mcp) => format!("uses {} on {}", mcp.tool, mcp.server),
            Part::Tool(name) | Part::ShellTool(name) => format!("uses {name}"),
            Part::Server { name, .. } => format!("starts the server {name}"),
            Part::Secret { places, .. } => places.join("; "),
            Part::HeldUpstream => "the server itself wants this tool approved".into(),
            Part::AgentCheck(check) => check.to_string(),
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
    #[serde(default)]
    pub form: Form,
}

impl Command {
    /// All that stricter rules need to know of a command that may or may not run.
    pub fn suspected(words: Vec<Word>, form: Form) -> Part {
        let (assignments, launched_by, is_elsewhere, names_unknown_files) = Default::default();
        let standing = Standing::Suspected;
        Part::Command(Box::new(Self {
            assignments,
            launched_by,
            words,
            standing,
            is_elsewhere,
            names_unknown_files,
            form,
        }))
    }

    /// Each spelling that an `allow` may name, with the fewest words that it must have in order to mean this program.
    pub(crate) fn spellings<'a>(&'a self) -> Vec<(Vec<Option<&'a str>>, usize)> {
        let known = |words: &'a [Word]| words.iter().map(Word::known);
        let mut all = vec![(Vec::from_iter(known(&self.words)), 1)];
        if !self.launched_by.is_empty() {
            all.push((known(&self.launched_by).chain(known(&self.words)).collect(), self.launched_by.len() + 1));
        }
        // Without the options before its subcommand, as in `git -C . status`.
        if let Some(rest) = self.words.get(self.form.verb_end..).filter(|_| self.form.verb_end > 0) {
            all.push((self.form.verb.iter().map(|word| Some(word.as_str())).chain(known(rest)).collect(), 1));
        }
        all.dedup();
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FilePath {
    /// The file that would be touched, with links followed. An `allow` must match this.
    pub real: String,
    /// Other names of the same file. A stricter rule may match any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// For a file in another of the project's worktrees, the same file in this one. The project's rules match that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<String>,
    /// Its name through a link at the top of the disk, as `/tmp` is on macOS. Only an administrator can make such a
    /// link, so an `allow` may match this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual: Option<String>,
    /// For a file that is read elsewhere, the repository or folder that one answer may cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// For a folder that is changed as a whole, the folders whose files say what changes in it: itself, or what is put there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contents_of: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argument: Option<Argument>,
}

/// The word by which a command names a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Argument {
    /// The command's place among the call's parts.
    pub command: usize,
    /// `None` if the word does not spell this very file, as with a glob.
    pub word: Option<String>,
}

impl FilePath {
    pub fn new(real: String) -> Self {
        Self { real, ..Self::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.real).chain(&self.aliases).chain(&self.twin).chain(&self.usual).map(String::as_str)
    }

    pub fn in_this_worktree(&self) -> &str {
        self.twin.as_ref().unwrap_or(&self.real)
    }
}

/// `path` relative to `folder`, if it is that folder or inside it.
pub fn inside<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
