//! `countersign rules`.

mod check;
mod suggest;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Subcommand};
use countersign_agents::{import, project_of};
use countersign_approver::Reader;
use countersign_approver::control::Command;
use countersign_approver::history::{local_time, utc_time};
use countersign_core::activity::Activity;
use countersign_core::call::ProjectId;
use countersign_core::id::{Digest, InviteId, RuleId};
use countersign_core::policy::Policy;
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::rule_file::{self, MAX_FILE_BYTES, Names, Written};
use countersign_core::spelling::Spelling;
use countersign_core::text::one_line;
use countersign_home::{Home, now, text_file};
use serde::Serialize;

use crate::call_args::read_at_most;
use crate::failure::Failure;
use crate::values::{by_name, duration};
use crate::{block_on, changes, invites, output};

#[derive(Subcommand)]
pub enum RulesCommand {
    /// List the rules in force
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
        /// Also list what is allowed for a session
        #[arg(long)]
        sessions: bool,
    },
    /// Add one rule
    Add(Box<NewRule>),
    /// Revoke a rule, in every sandbox
    Remove {
        /// As `rules list` shows it
        id: String,
    },
    /// Add the rules in a TOML file, or in the settings of Claude Code, Codex, Gemini CLI, OpenCode or Qwen Code
    Import {
        /// - for standard input
        file: PathBuf,
        /// Print the rules as TOML, and add nothing
        #[arg(long)]
        print: bool,
        /// Add them all on trial
        #[arg(long)]
        trial: bool,
    },
    /// Print the rules as TOML
    Export,
    /// Print the verdict on a call, and the rule behind each part of it
    Check(Box<check::Check>),
    /// Propose rules for what you keep allowing, as TOML
    Suggest {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
}

const SUBJECTS: [&str; 6] = ["shell", "read", "write", "fetch", "server", "agent_tool"];

/// The options are the keys of a rule file.
#[derive(Args)]
#[command(group(ArgGroup::new("one_subject").args(SUBJECTS)))]
#[command(group(ArgGroup::new("subject").required(true).multiple(true).args(SUBJECTS).arg("activity")))]
pub struct NewRule {
    /// allow, ask-session, ask-each or deny
    #[arg(value_parser = by_name::<Effect>)]
    effect: Effect,
    /// A program and its first arguments; unless the rule allows, * matches any text
    #[arg(long, value_name = "WORDS")]
    shell: Option<String>,
    /// A kind of work; with --shell, that command's forms of this kind
    #[arg(long, value_name = "KIND", value_parser = activities())]
    activity: Option<Activity>,
    /// With --shell, the host, repository, account or folder that it acts on
    #[arg(long, value_name = "NAME")]
    place: Option<String>,
    /// Files that may be read
    #[arg(long, value_name = "GLOB")]
    read: Option<String>,
    /// Files that may be written
    #[arg(long, value_name = "GLOB")]
    write: Option<String>,
    /// A host, *.host or URL prefix
    #[arg(long, value_name = "SITE")]
    fetch: Option<String>,
    /// An MCP server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Its tool; * matches any text
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// One of the agent's other tools
    #[arg(long, value_name = "NAME")]
    agent_tool: Option<String>,
    /// No further arguments, or only this very URL
    #[arg(long)]
    exact: bool,
    /// A tool to leave out; may be repeated
    #[arg(long, value_name = "NAME")]
    except: Vec<String>,
    /// A condition, such as /repo=acme/site; may be repeated
    #[arg(long, value_name = "POINTER=VALUE")]
    arg: Vec<String>,
    /// Only in this project: a folder, or a remote
    #[arg(long)]
    project: Option<String>,
    /// Only for this invite: its name or id
    #[arg(long)]
    invite: Option<String>,
    /// How long it lasts, such as 8h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    expires: Option<Duration>,
    /// Only record what it would have done
    #[arg(long)]
    trial: bool,
    /// With deny, what the agent is told
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

fn activities() -> impl TypedValueParser<Value = Activity> {
    let words = |activity| match activity {
        Activity::Looks => "Only looking at the project",
        Activity::Everyday => "Edits, builds, tests and local git; it lets the agent run code that it wrote",
        Activity::ReadsElsewhere => "Reading another folder, host or service",
        Activity::Unknown => "Running a program that Countersign does not know",
        Activity::InlineCode => "Running code that is in the command, as with python -c",
        Activity::Installs => "Installing packages",
        Activity::ChangesRemote => "Changing a remote, as with git push",
        Activity::Dangerous => "Destroying work, reading secrets, running as root and the like; never allowed whole",
    };
    PossibleValuesParser::new(Activity::ALL.map(|activity| PossibleValue::new(activity.name()).help(words(activity))))
        .try_map(|name| Activity::named(&name).ok_or("there is no such activity"))
}

pub fn run(home: &Home, command: RulesCommand) -> Result<(), Failure> {
    match command {
        RulesCommand::List { json, sessions } => list(&policy(home)?, json, sessions),
        RulesCommand::Add(new) => {
            let rule = new
                .written()?
                .into_rule(RuleId([0; 8]), &Here(policy(home).ok().as_ref()))
                .map_err(Failure::bad_input)?;
            changes::send(home, &Command::AddRules { rules: vec![rule], is_import: false })
        }
        RulesCommand::Remove { id } => {
            let unknown = |_| Failure::failed(format!("there is no rule “{id}”; `countersign rules list` shows them"));
            changes::send(home, &Command::RemoveRule(id.parse().map_err(unknown)?))
        }
        RulesCommand::Import { file, print, trial } => {
            let mut rules = read_any(&file, &Here(policy(home).ok().as_ref()))?;
            rules.iter_mut().for_each(|rule| rule.trial |= trial);
            if print { print_toml(&rules) } else { changes::send(home, &Command::AddRules { rules, is_import: true }) }
        }
        RulesCommand::Export => print_toml(policy(home)?.rules().filter(|rule| is_listed(rule, false))),
        RulesCommand::Check(check) => check::run(home, &check),
        RulesCommand::Suggest { json } => block_on(suggest::run(home, json)),
    }
}

pub fn policy(home: &Home) -> Result<Policy, Failure> {
    block_on(async { Ok(Reader::open(home).await?.policy) })
}

fn print_toml<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> Result<(), Failure> {
    Ok(output::line(rule_file::export(rules).trim_end())?)
}

fn read_text(path: &Path) -> Result<String, Failure> {
    let unreadable = |why: &dyn std::fmt::Display| Failure::bad_input(format!("cannot read {}: {why}", path.display()));
    let bytes = read_at_most(path, MAX_FILE_BYTES).map_err(|error| unreadable(&error))?;
    let bytes = bytes.ok_or_else(|| unreadable(&"it is larger than 8 MiB; split it"))?;
    Ok(text_file::decode(&bytes).map_err(|error| unreadable(&error))?.0.into_owned())
}

/// Our own format, or an agent's. What cannot be carried over is listed.
fn read_any(path: &Path, names: &Here<'_>) -> Result<Vec<Rule>, Failure> {
    let text = read_text(path)?;
    let refused = |error| Failure::bad_input(format!("{}, {error}; nothing in the file was used", path.display()));
    let Some(translation) = import::translate(path, &text).map_err(refused)? else {
        return rule_file::parse(&text, names).map_err(refused);
    };
    translation.remarks().for_each(output::remark);
    Ok(translation.rules)
}

/// The names on this machine. Without a policy, an invite's name stands for one that matches no sandbox.
struct Here<'a>(Option<&'a Policy>);

impl Names for Here<'_> {
    fn project(&self, name: &str) -> ProjectId {
        let folder = match (name.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(Spelling::NATIVE.native(name)),
        };
        match name.starts_with(['/', '~', '.']) || folder.is_absolute() {
            true if folder.is_dir() => project_of(folder),
            true => ProjectId(Spelling::NATIVE.portable(name).trim_end_matches('/').to_owned()),
            false => ProjectId::of_remote(name),
        }
    }

    fn invite(&self, name: &str) -> Result<InviteId, String> {
        match (name.parse(), self.0) {
            (Ok(id), _) => Ok(id),
            (_, Some(policy)) => invites::find(policy, name),
            (_, None) => Ok(InviteId(std::array::from_fn(|index| Digest::of(name).0[index]))),
        }
    }
}

impl NewRule {
    fn written(self) -> Result<Written, Failure> {
        let condition = |text: &String| {
            let (pointer, value) = text
                .split_once('=')
                .ok_or_else(|| Failure::bad_input("--arg takes POINTER=VALUE, such as /repo=acme/site"))?;
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(value).is_ok();
            Ok((pointer.to_owned(), if is_json { value.to_owned() } else { countersign_core::to_json(&value) }))
        };
        Ok(Written {
            args_json: Some(self.arg.iter().map(condition).collect::<Result<_, Failure>>()?)
                .filter(|_| !self.arg.is_empty()),
            effect: Some(self.effect),
            shell: self.shell,
            activity: self.activity,
            place: self.place,
            read: self.read,
            write: self.write,
            fetch: self.fetch,
            server: self.server,
            tool: self.tool,
            agent_tool: self.agent_tool,
            exact: self.exact.then_some(true),
            except: Some(self.except).filter(|except| !except.is_empty()),
            project: self.project,
            invite: self.invite,
            expires: self.expires.map(|lasts| utc_time(now() + lasts).into()),
            trial: Some(self.trial),
            note: self.note,
            ..Written::default()
        })
    }
}

fn is_listed(rule: &Rule, sessions: bool) -> bool {
    !rule.scope.has_expired(now()) && (sessions || rule.scope.session.is_none())
}

/// A rule with the keys of a rule file.
#[derive(Serialize)]
struct RuleJson {
    #[serde(flatten)]
    keys: toml::Table,
    description: String,
}

impl RuleJson {
    fn of(rule: &Rule) -> Self {
        Self { keys: toml::Table::try_from(Written::of(rule)).unwrap_or_default(), description: rule.to_string() }
    }
}

fn list(policy: &Policy, json: bool, sessions: bool) -> Result<(), Failure> {
    #[derive(Serialize)]
    struct Listed {
        id: RuleId,
        #[serde(flatten)]
        rule: RuleJson,
        session: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        trust: bool,
        created: String,
    }
    // What trusts, pauses or stops a whole conversation is too wide to leave out.
    let is_trust = |rule: &Rule| rule.subject == Subject::Trust;
    let is_wide = |rule: &Rule| is_trust(rule) || rule.subject == Subject::Conversation;
    let rules: Vec<_> = policy.rules.iter().filter(|(rule, _)| is_listed(rule, sessions || is_wide(rule))).collect();
    if rules.is_empty() && !json {
        output::remark("No rules yet. Answering a request with Always allow makes one.");
    }
    for (rule, created) in rules {
        let until = rule.scope.expires.map(|expires| format!(", until {}", local_time(expires))).unwrap_or_default();
        let trusts = match &rule.note {
            Some(whose) if is_trust(rule) => format!(" (trusts {})", one_line(whose, 60)),
            _ => String::new(),
        };
        match json {
            true => output::json(&Listed {
                id: rule.id,
                rule: RuleJson::of(rule),
                session: rule.scope.session.is_some(),
                trust: is_trust(rule),
                created: utc_time(*created),
            }),
            false => output::line(format!("{}  {rule}{until}{trusts}", rule.id)),
        }?;
    }
    Ok(())
}
