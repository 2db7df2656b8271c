//! Rules: a stored effect for a class of calls.

mod command;
mod index;
mod name;
mod path;
mod site;
mod spellings;
mod words;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::command::{CommandPattern, ExactLine, program_name};
pub use self::index::{Key, RuleIndex};
pub use self::name::{NamePattern, flattened, rewritten};
pub use self::path::{Anchor, PathPattern};
pub use self::site::{SitePattern, normal_url};
use crate::activity::Activity;
use crate::arguments::Arguments;
use crate::call::{McpTool, Naming, ProjectId, SessionKey};
use crate::definition::Definition;
use crate::id::{CallId, Digest, InviteId, RuleId};
use crate::own_tools;
use crate::part::{FilePath, Part};
use crate::places::Place;
use crate::time::Timestamp;
use crate::verdict::Case;

/// In order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Allow,
    AskSession,
    AskEach,
    Deny,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Effect::Allow => "allow",
            Effect::AskSession => "ask-session",
            Effect::AskEach => "ask-each",
            Effect::Deny => "deny",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub id: RuleId,
    pub effect: Effect,
    pub subject: Subject,
    #[serde(default, skip_serializing_if = "Scope::is_everywhere")]
    pub scope: Scope,
    /// History records what it would have done; it decides nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trial: bool,
    /// On a `deny`, the agent is told this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The request whose answer made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_for: Option<CallId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// The ids that it had before it was edited, enforced or brought back. History knows it by those too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub formerly: Vec<RuleId>,
    /// The tool or server as it was when allowed, to show what has changed since. Gates are not sent this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<Arguments>,
}

/// What can be told of a rule that a newer Countersign wrote.
#[derive(Deserialize)]
pub(crate) struct UnreadRule {
    pub id: RuleId,
    effect: String,
}

impl UnreadRule {
    pub fn may_forbid(&self) -> bool {
        self.effect != "allow"
    }
}

/// Where and until when a rule holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invite: Option<InviteId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

impl Scope {
    fn is_everywhere(&self) -> bool {
        *self == Scope::default()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether the case's project and invite are within it.
    pub fn reaches(&self, case: &Case<'_>) -> bool {
        self.project.as_ref().is_none_or(|project| *project == case.origin.project.id)
            && self.invite.is_none_or(|invite| Some(invite) == case.invite)
    }

    pub fn holds(&self, case: &Case<'_>) -> bool {
        self.reaches(case)
            && self.session.is_none_or(|session| Some(session) == case.session)
            && !self.has_expired(case.now)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One whole command line, with everything in it.
    Line(ExactLine),
    Command(CommandPattern),
    /// Every command, file and URL of one kind.
    Activity(Activity),
    /// All but remote changes, installs and the dangerous. It is only allowed for one conversation, and not for long.
    Trust,
    /// Everything. It is only for one conversation, which `ask-each` pauses and `deny` stops.
    Conversation,
    Read(PathPattern),
    Write(PathPattern),
    Fetch(SitePattern),
    Mcp(McpPattern),
    AgentTool(NamePattern),
    /// Starting a repository's server. An `allow` is for the entry with this digest, and a stricter rule for the name.
    Server {
        name: String,
        digest: Option<Digest>,
    },
}

impl Subject {
    /// For a stricter rule, which holds whatever a tool or server is changed into.
    pub fn by_name(&self) -> Self {
        match self.clone() {
            Subject::Mcp(mcp) => Subject::Mcp(McpPattern { definitions: Vec::new(), ..mcp }),
            Subject::Server { name, .. } => Subject::Server { name, digest: None },
            other => other,
        }
    }

    /// Whether an `allow` for it covers `part`.
    pub(crate) fn allows(&self, part: &Part, case: &Case<'_>) -> bool {
        !part.needs_no_allow() && self.matches(part, case, Reading::Narrow)
    }

    fn matches(&self, part: &Part, case: &Case<'_>, reading: Reading) -> bool {
        let is_narrow = reading == Reading::Narrow;
        match (self, part) {
            (Subject::Command(pattern), Part::Command(command)) if is_narrow => pattern.allows(command),
            (Subject::Command(pattern), Part::Command(command)) => pattern.could_be(command),
            (Subject::Command(pattern), Part::Read(file) | Part::Write(file)) => {
                is_narrow && covers_argument(pattern, file, part, case)
            }
            (Subject::Activity(activity), _) if is_narrow => {
                *activity != Activity::Dangerous && is_within(part, case, |done| activity.takes_in(done))
            }
            (Subject::Activity(activity), Part::Command(command)) => command.form.does(*activity),
            (Subject::Activity(activity), _) => part.activity(case.origin) == Some(*activity),
            (Subject::Trust, Part::Command(command)) if command.form.may_change_elsewhere() => false,
            (Subject::Trust, _) => is_narrow && is_within(part, case, Activity::is_trusted_with_a_conversation),
            (Subject::Conversation, _) => !is_narrow,
            (Subject::Read(pattern), Part::Read(file)) => {
                pattern.matches(file, case.origin, reading) && (!is_narrow || pattern.may_read(file, case.origin))
            }
            (Subject::Write(pattern), Part::Write(file)) => {
                pattern.matches(file, case.origin, reading) && (!is_narrow || pattern.may_write(file, case.origin))
            }
            (Subject::Read(pattern), Part::Looks(file) | Part::Touches(file))
            | (Subject::Write(pattern), Part::Touches(file)) => pattern.matches(file, case.origin, reading),
            (Subject::Fetch(pattern), Part::Fetch(url) | Part::Reaches(url)) => pattern.matches(url, reading),
            (Subject::Mcp(pattern), Part::Mcp(tool)) => pattern.matches(tool, &case.call.args, reading),
            (Subject::AgentTool(pattern), Part::Tool(name)) => {
                let named_use = || own_tools::name_of_use(name, &case.call.args);
                pattern.matches(name) || (pattern.0.contains('(') && named_use().is_some_and(|it| pattern.matches(&it)))
            }
            (Subject::AgentTool(pattern), Part::ShellTool(name)) => pattern.as_literal().as_ref() == Some(name),
            (Subject::Server { name, digest }, Part::Server { name: called, digest: found }) => {
                name == called && (!is_narrow || *digest == Some(*found))
            }
            _ => false,
        }
    }
}

/// Whether all that `part` does is among some activities. Work in another folder is not the project's everyday work.
fn is_within(part: &Part, case: &Case<'_>, is_among: impl Fn(Activity) -> bool) -> bool {
    let is_all_among = match part {
        Part::Command(command) => {
            let is_work_elsewhere = command.is_elsewhere && command.form.place.is_some();
            !is_work_elsewhere && command.form.activities.iter().all(|done| is_among(*done))
        }
        _ => true,
    };
    // On a disk that cannot be seen, any name may be a link, and any script may deploy.
    is_all_among && !case.origin.files_unseen && part.activity(case.origin).is_some_and(is_among)
}

/// An `allow` for a command covers the ordinary files of the project that it is given, and any that the rule spells.
fn covers_argument(pattern: &CommandPattern, file: &FilePath, part: &Part, case: &Case<'_>) -> bool {
    let Some(argument) = &file.argument else { return false };
    let is_ordinary =
        file.place(case.origin) == Place::Project && part.activity(case.origin) <= Some(Activity::Everyday);
    (is_ordinary || argument.word.as_ref().is_some_and(|word| pattern.words.contains(word)))
        && matches!(case.parts.get(argument.command), Some(Part::Command(command)) if pattern.allows(command))
}

/// An `allow` matches narrowly and a stricter rule broadly: when in doubt, only the stricter one matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    Narrow,
    Broad,
}

impl Rule {
    pub fn new(id: RuleId, effect: Effect, subject: Subject) -> Self {
        Self {
            id,
            effect,
            subject,
            scope: Scope::default(),
            trial: false,
            note: None,
            made_for: None,
            imported: false,
            formerly: Vec::new(),
            shown: None,
        }
    }

    /// The present one first.
    pub fn ids(&self) -> impl Iterator<Item = RuleId> {
        std::iter::once(self.id).chain(self.formerly.iter().copied())
    }

    /// Whether the two would do the same to every call.
    pub fn is_same_as(&self, other: &Rule) -> bool {
        (self.effect, &self.subject, &self.scope, self.trial)
            == (other.effect, &other.subject, &other.scope, other.trial)
    }

    /// The files that it is stricter about.
    pub fn bound_paths(&self) -> Option<&PathPattern> {
        match &self.subject {
            Subject::Read(paths) | Subject::Write(paths) if self.effect != Effect::Allow && !self.trial => Some(paths),
            _ => None,
        }
    }

    pub(crate) fn matches(&self, part: &Part, case: &Case<'_>) -> bool {
        match self.effect {
            Effect::Allow => self.subject.allows(part, case),
            _ => self.subject.matches(part, case, Reading::Broad),
        }
    }

    /// Whether it allows `tool` by its name alone, and so is to be bound to the first definition that is seen.
    pub fn awaits_pin(&self, tool: &McpTool) -> bool {
        self.effect == Effect::Allow
            && matches!(&self.subject, Subject::Mcp(mcp) if mcp.definitions.is_empty() && mcp.names_only(tool))
    }

    /// The first pin stands.
    pub fn pin(&mut self, definition: &Definition) {
        if let Subject::Mcp(mcp) = &mut self.subject
            && self.effect == Effect::Allow
            && mcp.definitions.is_empty()
            && mcp.tool.as_literal().is_some()
        {
            mcp.definitions = vec![definition.digest];
            self.shown = Some(definition.shown.clone());
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpPattern {
    pub server: NamePattern,
    pub tool: NamePattern,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<NamePattern>,
    /// JSON pointers, and the canonical JSON that each must hold.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, String>,
    /// An `allow` is for the person's own server of that name or for a repository's, never both.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_repository: bool,
    /// The definitions that an `allow` was given for. With none, or in a gate that sees none, it matches by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<Digest>,
}

impl McpPattern {
    pub fn new(server: NamePattern, tool: NamePattern) -> Self {
        Self {
            server,
            tool,
            except: Vec::new(),
            args: BTreeMap::new(),
            from_repository: false,
            definitions: Vec::new(),
        }
    }

    /// Whether it names this one tool, with no wildcard.
    pub fn names_only(&self, tool: &McpTool) -> bool {
        let is = |pattern: &NamePattern, name: &str| pattern.as_literal().is_some_and(|literal| literal == name);
        self.from_repository == tool.from_repository && is(&self.server, &tool.server) && is(&self.tool, &tool.tool)
    }

    fn matches(&self, call: &McpTool, args: &Arguments, reading: Reading) -> bool {
        let may_be = |pattern: &NamePattern, name: &str, naming: Naming| match naming {
            _ if pattern.matches(name) => true,
            Naming::Exact => false,
            Naming::ToolRewritten => pattern.spelt(rewritten).matches(name),
            Naming::ToolFlattened | Naming::Ambiguous => pattern.spelt(flattened).matches(&flattened(name)),
        };
        let server_naming = if call.naming == Naming::Ambiguous { call.naming } else { Naming::Exact };
        let named = match reading {
            Reading::Narrow => {
                call.naming != Naming::Ambiguous
                    && self.from_repository == call.from_repository
                    && (self.definitions.is_empty()
                        || call.definition.is_none_or(|seen| self.definitions.contains(&seen)))
                    && self.server.matches(&call.server)
                    && self.tool.matches(&call.tool)
                    && !self.except.iter().any(|except| may_be(except, &call.tool, call.naming))
            }
            Reading::Broad => {
                may_be(&self.server, &call.server, server_naming)
                    && may_be(&self.tool, &call.tool, call.naming)
                    && !self.except.iter().any(|except| except.matches(&call.tool))
            }
        };
        named
            && self.args.iter().all(|(pointer, wanted)| {
                let found = args.pointer(pointer);
                found.is_some_and(|found| found == wanted || (reading == Reading::Broad && alike(found, wanted)))
            })
    }
}

/// Whether a lenient server could take two JSON values for the same: `5`, `5.0` and `"5"`, or `"Prod"` and `"prod"`.
fn alike(left: &str, right: &str) -> bool {
    let (left, right) = (left.trim_matches('"').trim(), right.trim_matches('"').trim());
    left.eq_ignore_ascii_case(right) || left.parse::<f64>().is_ok_and(|left| right.parse() == Ok(left))
}
