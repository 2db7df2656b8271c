//! A call, and who makes it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::arguments::Arguments;
use crate::context::Context;
use crate::id::{Digest, KeyId};
use crate::turn::Question;
use crate::{masking, text};

/// One thing that an agent wants to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub action: Action,
    /// Everything that the agent passed, including what `action` repeats.
    pub args: Arguments,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Shell {
        command: String,
        dialect: Dialect,
    },
    Read {
        path: String,
    },
    Write {
        path: String,
    },
    Fetch {
        url: String,
    },
    /// Two or more files or URLs at once, such as those of a patch.
    Several {
        access: Access,
        subjects: Vec<String>,
    },
    Mcp(McpTool),
    /// One of the agent's other tools.
    Tool {
        name: String,
    },
    /// Starting an MCP server. The digest is of its entry in the agent's settings.
    Server {
        name: String,
        digest: Digest,
    },
    /// The agent wants these answered.
    Question {
        questions: Vec<Question>,
    },
    /// The agent wants this approved before it begins.
    Plan {
        plan: String,
    },
    /// Its turn has ended with this message, and it waits for the next instruction.
    Reply {
        message: String,
    },
    /// A change to Countersign itself. Only an approver raises these.
    Admin {
        change: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Write,
    Fetch,
}

impl Access {
    pub fn to_one(self, subject: String) -> Action {
        match self {
            Access::Read => Action::Read { path: subject },
            Access::Write => Action::Write { path: subject },
            Access::Fetch => Action::Fetch { url: subject },
        }
    }

    /// `None` if there are no subjects.
    pub fn to(self, mut subjects: Vec<String>) -> Option<Action> {
        let mut seen = std::collections::BTreeSet::new();
        subjects.retain(|subject| seen.insert(subject.clone()));
        match subjects.len() {
            0 | 1 => subjects.pop().map(|subject| self.to_one(subject)),
            _ => Some(Action::Several { access: self, subjects }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Bash,
    /// PowerShell or cmd. A line that is not plain in both is compared only as a whole.
    Other,
}

impl Dialect {
    /// That of an agent which uses whatever shell the platform has.
    pub const NATIVE: Dialect = if cfg!(windows) { Dialect::Other } else { Dialect::Bash };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct McpTool {
    pub server: String,
    pub tool: String,
    /// The repository declares this server, not the person.
    pub from_repository: bool,
    pub naming: Naming,
    /// Of the tool's definition and where its server is. Only an MCP gate can see those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Digest>,
}

impl McpTool {
    /// A tool of one of the person's own servers.
    pub fn new(server: impl Into<String>, tool: impl Into<String>, naming: Naming) -> Self {
        Self { server: server.into(), tool: tool.into(), from_repository: false, naming, definition: None }
    }
}

/// How much of an MCP tool's true name the gate knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    Exact,
    /// The server's name is exact; the agent may have replaced punctuation in the tool's.
    ToolRewritten,
    /// The same, and it may have put a `_` for a `-` or the other way round.
    ToolFlattened,
    /// Only a joined name arrived, and it fits more than one server or tool.
    Ambiguous,
}

impl Action {
    pub fn server_and_tool(&self) -> (Option<&str>, Option<&str>) {
        match self {
            Action::Mcp(mcp) => (Some(&mcp.server), Some(&mcp.tool)),
            Action::Tool { name } => (None, Some(name)),
            Action::Server { name, .. } => (Some(name), None),
            _ => (None, None),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Action::Shell { .. } => "shell",
            Action::Read { .. } => "read",
            Action::Write { .. } => "write",
            Action::Fetch { .. } => "fetch",
            Action::Several { access, .. } => access.to_one(String::new()).kind(),
            Action::Mcp(_) => "mcp",
            Action::Tool { .. } => "tool",
            Action::Server { .. } => "server",
            Action::Question { .. } => "question",
            Action::Plan { .. } => "plan",
            Action::Reply { .. } => "reply",
            Action::Admin { .. } => "admin",
        }
    }

    /// The command, path, URL or tool that the call is about.
    pub fn subject(&self) -> &str {
        match self {
            Action::Shell { command: subject, .. }
            | Action::Read { path: subject }
            | Action::Write { path: subject }
            | Action::Fetch { url: subject }
            | Action::Mcp(McpTool { tool: subject, .. })
            | Action::Tool { name: subject }
            | Action::Server { name: subject, .. }
            | Action::Plan { plan: subject }
            | Action::Reply { message: subject }
            | Action::Admin { change: subject } => subject,
            Action::Question { questions } => questions.first().map_or("", |question| &question.text),
            Action::Several { subjects, .. } => subjects.first().map_or("", String::as_str),
        }
    }

    pub(crate) fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Action::Mcp(McpTool { server, tool, .. }) => vec![server, tool],
            Action::Several { subjects, .. } => subjects.iter_mut().collect(),
            Action::Shell { command: subject, .. }
            | Action::Read { path: subject }
            | Action::Write { path: subject }
            | Action::Fetch { url: subject }
            | Action::Tool { name: subject }
            | Action::Server { name: subject, .. }
            | Action::Plan { plan: subject }
            | Action::Reply { message: subject }
            | Action::Admin { change: subject } => vec![subject],
            Action::Question { questions } => questions.iter_mut().flat_map(Question::texts_mut).collect(),
        }
    }

    /// One short line that is safe to show anywhere.
    pub fn summary(&self) -> String {
        let subject = text::one_line(self.subject(), 72);
        match self {
            Action::Shell { .. } => format!("Run {subject}"),
            Action::Read { .. } => format!("Read {subject}"),
            Action::Write { .. } => format!("Write {subject}"),
            Action::Fetch { .. } => format!("Fetch {subject}"),
            Action::Several { access, subjects } => {
                format!("{} and {} more", access.to_one(subject).summary(), subjects.len().saturating_sub(1))
            }
            Action::Mcp(mcp) => format!("Use {subject} on {}", text::one_line(&mcp.server, 40)),
            Action::Tool { .. } => format!("Use {subject}"),
            Action::Server { .. } => format!("Start the server {subject}"),
            Action::Question { .. } => format!("Question: {}", text::first_line(self.subject(), 72)),
            Action::Plan { plan } => format!("Plan: {}", text::first_line(plan, 72)),
            Action::Reply { message } if message.is_empty() => "Finished".into(),
            Action::Reply { message } => format!("Finished: {}", text::first_line(message, 72)),
            Action::Admin { change } => text::one_line(change.lines().next().unwrap_or(""), 160),
        }
    }
}

/// What an agent's own search tool looks for, and in which files, in the same terms for every agent.
///
/// A list of these is one of a read's arguments, so that history keeps it and every release can still open the call.
#[derive(Debug, Serialize, Deserialize)]
pub struct SearchTerms {
    /// With none, they hold for every folder that the call reads.
    pub folder: Option<String>,
    /// With none, any line may be printed.
    pub pattern: Option<String>,
    /// As ripgrep takes them: one that begins with `!` leaves files out.
    pub globs: Vec<String>,
    /// It reads what git ignores.
    pub reads_ignored: bool,
}

impl SearchTerms {
    pub const FIELD: &str = "_search";
}

impl Call {
    /// Terms that cannot be read, as after [`abridged`](Self::abridged), are the widest.
    pub fn search_terms(&self) -> Vec<SearchTerms> {
        let widest = SearchTerms { folder: None, pattern: None, globs: Vec::new(), reads_ignored: true };
        let Some(json) = self.args.fields().remove(SearchTerms::FIELD) else { return Vec::new() };
        serde_json::from_str(json.get()).unwrap_or_else(|_| vec![widest])
    }

    /// The call as history keeps it: whole if it is small, else the head and tail of each long value.
    pub fn abridged(&self) -> Call {
        const WHOLE_BYTES: usize = 32 << 10;
        const VALUE_CHARACTERS: usize = 2_000;
        const FIELDS: usize = 32;

        let mut action = self.action.clone();
        for long in action.texts_mut().into_iter().filter(|text| text.len() > WHOLE_BYTES) {
            *long = masking::abridged(long, VALUE_CHARACTERS);
        }
        if self.args.as_str().len() <= WHOLE_BYTES {
            return Call { action, args: self.args.clone() };
        }
        let fields = self.args.fields();
        let shorten = |(name, value): (&String, &&serde_json::value::RawValue)| {
            let value = match value.get() {
                json if json.len() <= VALUE_CHARACTERS => json.to_owned(),
                json => {
                    let long = serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
                    serde_json::Value::from(masking::abridged(&long, VALUE_CHARACTERS)).to_string()
                }
            };
            format!("{}:{value}", serde_json::Value::from(masking::abridged(name, VALUE_CHARACTERS)))
        };
        let mut kept: Vec<_> = fields.iter().take(FIELDS).map(shorten).collect();
        if fields.len() > FIELDS {
            kept.push(format!("\"[… fields not kept …]\":{}", fields.len() - FIELDS));
        }
        Call { action, args: Arguments::parse(&format!("{{{}}}", kept.join(","))).unwrap_or_default() }
    }
}

/// What a sandbox says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub agent: String,
    pub session: Option<Session>,
    pub project: Project,
    /// The folder that the call is made in.
    pub directory: String,
    /// What `~` means there.
    pub user_home: Option<String>,
    /// The page of the cloud task that the sandbox runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The call would run on another machine than its gate, which therefore knows files only by their names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub files_unseen: bool,
    /// A call that a rule allows goes without its conversation's name and prompt.
    #[serde(default, skip_serializing_if = "Context::is_empty")]
    pub context: Context,
}

/// One conversation of one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// How many conversations have ended under this id. An agent may reuse an id after clearing one.
    pub generation: u64,
}

/// A session, bound to its sandbox and agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionKey(Digest);

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl SessionKey {
    pub fn new(sandbox: KeyId, agent: &str, session: &Session) -> Self {
        Self(Digest::of_json(&(sandbox, agent, session)))
    }
}

impl Origin {
    /// For a request that comes from no project.
    pub fn of(agent: &str) -> Self {
        Self {
            agent: agent.into(),
            session: None,
            project: Project { id: ProjectId(String::new()), root: String::new(), branch: None },
            directory: String::new(),
            user_home: None,
            task: None,
            files_unseen: false,
            context: Context::default(),
        }
    }

    /// The task's address and its host, if that is a plain https URL.
    pub fn task_link(&self) -> Option<(String, String)> {
        let url = url::Url::parse(self.task.as_deref().filter(|task| task.len() <= 2_000)?).ok()?;
        let is_plain = url.scheme() == "https" && url.username().is_empty() && url.password().is_none();
        Some((url.to_string(), url.host_str().filter(|_| is_plain)?.to_owned()))
    }

    pub fn session_key(&self, sandbox: KeyId) -> Option<SessionKey> {
        self.session.as_ref().map(|session| SessionKey::new(sandbox, &self.agent, session))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    /// The top folder of this checkout.
    pub root: String,
    pub branch: Option<String>,
}

/// A repository's remote as `host/path`, or the folder of a project that has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectId(pub String);

impl ProjectId {
    /// The same id for every spelling of a remote, with no credentials in it.
    pub fn of_remote(remote: &str) -> Self {
        let with_scheme = match remote.split_once(':') {
            Some((host, path)) if !path.starts_with("//") && !host.contains('/') => format!("ssh://{host}/{path}"),
            _ => remote.to_owned(),
        };
        let place = match url::Url::parse(&with_scheme) {
            Ok(url) => {
                format!("{}/{}", url.host_str().unwrap_or("").to_lowercase(), url.path().trim_start_matches('/'))
            }
            Err(_) => remote.rsplit('@').next().unwrap_or(remote).to_owned(),
        };
        let place = place.trim_end_matches('/');
        Self(place.strip_suffix(".git").unwrap_or(place).to_owned())
    }
}

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_is_one_project() {
        for remote in [
            "git@example.com:acme/site.git",
            "ssh://git@Example.com:22/acme/site",
            "https://token:FAKE-pw@example.com/acme/site.git/",
            "example.com/acme/site",
        ] {
            assert_eq!(ProjectId::of_remote(remote).0, "example.com/acme/site", "{remote}");
        }
    }
}
