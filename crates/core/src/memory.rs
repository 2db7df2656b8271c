//! What an answer can remember: how broad the rule is, how far it reaches and how long it lasts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::call::{Access, Action, McpTool};
use crate::files::Unseen;
use crate::id::{Digest, Nonce, RuleId};
use crate::part::{Command, FilePath, Part, Standing, Word};
use crate::rule::{
    Anchor, CommandPattern, Effect, ExactLine, McpPattern, NamePattern, PathPattern, Rule, RuleIndex, SitePattern,
    Subject, has_subcommands, normal_url, program_name,
};
use crate::verdict::{Case, Judgement, Terms, Verdict, judge};
use crate::{secrets, text};

/// A longer line or value is remembered by its digest, or not at all.
const LONGEST_TEXT: usize = 1_000;
const MOST_RULES: usize = 6;

/// Everyday commands, by family. Further arguments change only what is built, checked or committed.
const ROUTINE: [&[&str]; 9] = [
    &["cargo build", "cargo check", "cargo clippy", "cargo doc", "cargo fmt", "cargo test"],
    &["go build", "go test", "go vet"],
    &["npm test", "npm run build", "npm run lint"],
    &["pnpm test", "pnpm run build", "pnpm run lint"],
    &["yarn test", "yarn run build", "yarn run lint"],
    &["pytest", "ruff check", "ruff format", "mypy"],
    &["tsc", "eslint"],
    &["git add", "git commit"],
    &["mkdir"],
];

const TOOL_FOLDERS: [&str; 3] = [".venv/bin/", "venv/bin/", "node_modules/.bin/"];

/// With further arguments, these run whatever they are told to.
const RUNS_ANYTHING: &str = "bash sh dash zsh ksh ash fish pwsh powershell cmd python pypy node nodejs deno bun ruby perl php lua \
                             tclsh java osascript rscript awk gawk mawk sed find xargs env sudo doas su ssh eval exec source . \
                             command builtin time timeout nice nohup setsid stdbuf flock busybox watch npx pnpx bunx uvx \
                             run exec x dlx shell config rebase bisect submodule filter-branch difftool compose install i add \
                             tar rsync zip vim vi nvim emacs less gdb sqlite3 psql tmux screen tool container tsx ts-node r julia sshpass ionice taskset";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breadth {
    /// This command line, file, URL or set of arguments.
    Exact,
    Subcommand,
    /// The everyday commands of the same toolchain.
    Routine,
    Folder,
    Project,
    Host,
    Tool,
    Server,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Project,
    Invite,
    Everywhere,
}

impl Reach {
    pub const ALL: [Reach; 3] = [Reach::Project, Reach::Invite, Reach::Everywhere];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    Hour,
    Today,
    #[default]
    Forever,
}

impl Life {
    pub const ALL: [Life; 3] = [Life::Hour, Life::Today, Life::Forever];
}

/// One way to remember an answer.
#[derive(Clone, Debug)]
pub struct Offer {
    pub breadth: Breadth,
    pub subjects: Vec<Subject>,
    pub reach: Reach,
}

impl Offer {
    pub fn label(&self) -> &'static str {
        match (self.breadth, self.subjects.first()) {
            (Breadth::Exact, Some(Subject::Read(_) | Subject::Write(_))) if self.subjects.len() > 1 => "these files",
            (Breadth::Exact, Some(Subject::Read(_) | Subject::Write(_))) => "this file",
            (Breadth::Exact, Some(Subject::Server { .. })) => "this entry",
            (Breadth::Exact, _) => "this exact call",
            (Breadth::Subcommand, _) => "this subcommand",
            (Breadth::Routine, _) => "its everyday commands",
            (Breadth::Folder, _) => "this folder",
            (Breadth::Project, _) => "all edits in the project",
            (Breadth::Host, _) => "this host",
            (Breadth::Tool, _) => "this tool",
            (Breadth::Server, _) => "the whole server",
        }
    }

    /// What the rules cover, in words.
    pub fn words(&self) -> String {
        let prefix = |subject: &Subject| match subject {
            Subject::Command(command) if !command.exact => Some(format!("“{}”", text::one_line(&command.source(), 80))),
            _ => None,
        };
        match self.subjects.iter().map(prefix).collect::<Option<Vec<_>>>() {
            Some(commands) => format!("running {} with any arguments", commands.join(", ")),
            None => self.subjects.iter().map(Subject::to_string).collect::<Vec<_>>().join(", and "),
        }
    }

    /// One repository's server is not another's of the same name, so its rule cannot reach further.
    pub fn is_bound_to_project(&self) -> bool {
        let is_repositorys = |subject: &Subject| {
            matches!(subject, Subject::Server { .. } | Subject::Mcp(McpPattern { from_repository: true, .. }))
        };
        self.subjects.iter().any(is_repositorys)
    }

    /// Keeps an answer for the whole server from covering tools that it gains or changes later. Returns whether the
    /// offer still stands, which it does not with no tool known.
    pub fn limit_to(&mut self, listed: &[Digest]) -> bool {
        let (Breadth::Server, [Subject::Mcp(mcp)]) = (self.breadth, &mut self.subjects[..]) else { return true };
        mcp.definitions = listed.to_vec();
        !listed.is_empty()
    }

    pub fn reach_for(&self, chosen: Option<Reach>) -> Reach {
        if self.is_bound_to_project() { Reach::Project } else { chosen.unwrap_or(self.reach) }
    }
}

/// The ways to remember an answer, the proposed one first. Each would let this very call through next time.
pub fn offers(case: &Case<'_>, terms: &Terms<'_>, judgement: &Judgement, salt: Nonce) -> Vec<Offer> {
    let parts: Vec<_> = judgement.open_parts().collect();
    let offer = |breadth, subjects, reach| Offer { breadth, subjects, reach };
    let offers = match (&case.call.action, parts.first()) {
        (Action::Shell { command, .. }, _) => {
            let exact = offer(Breadth::Exact, vec![exact_command(command, case, salt)], Reach::Project);
            let is_in_doubt =
                judgement.findings.iter().any(|finding| finding.verdict == Verdict::Ask && finding.rule.is_some());
            let Some(prefixes) = prefixes(&parts).filter(|_| !is_in_doubt) else {
                return only_effective(vec![exact], case, terms, judgement);
            };
            let subjects = |commands: &[String]| {
                commands.iter().filter_map(|words| CommandPattern::parse(words, false)).map(Subject::Command).collect()
            };
            let subcommand = offer(Breadth::Subcommand, subjects(&prefixes), Reach::Project);
            if prefixes.iter().all(|words| is_routine(words)) {
                let related: BTreeSet<_> = prefixes.iter().flat_map(|words| family_of(words)).collect();
                let related = Vec::from_iter(related);
                let routine = (related.len() > prefixes.len())
                    .then(|| offer(Breadth::Routine, subjects(&related), Reach::Project));
                [subcommand, exact].into_iter().chain(routine).collect()
            } else {
                vec![exact, subcommand]
            }
        }
        (Action::Read { .. } | Action::Several { access: Access::Read, .. }, _) => {
            file_offers(&parts, case, Subject::Read)
        }
        (Action::Write { .. } | Action::Several { access: Access::Write, .. }, _) => {
            file_offers(&parts, case, Subject::Write)
        }
        (_, Some(Part::Fetch(url))) => site_offers(url),
        (Action::Mcp(tool), _) => tool_offers(tool, case),
        (Action::Server { name, digest }, _) => {
            vec![offer(
                Breadth::Exact,
                vec![Subject::Server { name: name.clone(), digest: Some(*digest) }],
                Reach::Project,
            )]
        }
        (_, Some(Part::Tool(name))) => {
            vec![offer(Breadth::Tool, vec![Subject::AgentTool(NamePattern::literal(name))], Reach::Everywhere)]
        }
        _ => Vec::new(),
    };
    only_effective(offers, case, terms, judgement)
}

fn only_effective(mut offers: Vec<Offer>, case: &Case<'_>, terms: &Terms<'_>, judgement: &Judgement) -> Vec<Offer> {
    let terms = Terms { bound_folders: &[], ..*terms };
    offers.retain(|offer| {
        let rules: RuleIndex =
            offer.subjects.iter().map(|subject| Rule::new(RuleId([0; 8]), Effect::Allow, subject.clone())).collect();
        let judged = judge(case, &terms, &rules, &Unseen);
        // The answer itself lifts a server's own hold, for as long as the rule lasts.
        let mut parts =
            judged.findings.iter().zip(&judgement.findings).filter(|(now, _)| now.part != Part::HeldUpstream);
        parts.all(|(now, before)| now.verdict.min(before.verdict) < Verdict::Ask)
    });
    offers
}

/// A line that is one plain command is remembered as that command, so that it is also allowed in a pipeline.
fn exact_command(line: &str, case: &Case<'_>, salt: Nonce) -> Subject {
    let masked = secrets::masked(line);
    if masked.is_some() || line.len() > LONGEST_TEXT {
        return Subject::Line(ExactLine::hidden(
            line,
            &text::abridge(masked.as_deref().unwrap_or(line), LONGEST_TEXT / 4),
            salt,
        ));
    }
    let needed: Vec<_> = case.parts.iter().filter(|part| !part.needs_no_allow()).collect();
    match (CommandPattern::parse(line, true), &needed[..]) {
        (Some(pattern), [Part::Command(only)])
            if !only.is_elsewhere && only.assignments.len() == pattern.assignments.len() =>
        {
            Subject::Command(pattern)
        }
        _ => Subject::Line(ExactLine::plain(line)),
    }
}

fn is_routine(words: &str) -> bool {
    !family_of(words).is_empty()
}

/// The everyday commands that go with `words`, from the same folder of the project's tools.
fn family_of(words: &str) -> Vec<String> {
    let (folder, words) =
        TOOL_FOLDERS.iter().find_map(|folder| Some((*folder, words.strip_prefix(folder)?))).unwrap_or(("", words));
    let family = ROUTINE.iter().filter(|family| family.contains(&words)).flat_map(|family| family.iter());
    family.map(|words| format!("{folder}{words}")).collect()
}

/// The first words of each open command. `None` if rules on those cannot cover the line.
fn prefixes(parts: &[&Part]) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for part in parts {
        let Part::Command(command @ Command { is_elsewhere: false, standing: Standing::NeedsAllow, .. }) = part else {
            return None;
        };
        let words = prefix(command).filter(|_| command.assignments.is_empty() && all.len() < MOST_RULES)?;
        let source = CommandPattern { assignments: Vec::new(), words, exact: false }.source();
        if !all.contains(&source) {
            all.push(source);
        }
    }
    Some(all)
}

/// The program and its subcommand, unless further arguments could make that run anything.
fn prefix(command: &Command) -> Option<Vec<String>> {
    let words: Vec<_> = command.words.iter().take(3).map_while(Word::known).collect();
    let name = program_name(words.first()?);
    let runs_anything = |word: &str| RUNS_ANYTHING.split_whitespace().any(|one| one == word);
    let is_subcommand = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && word.len() < 32
            && word.chars().all(|c| c.is_ascii_lowercase() || "-:_".contains(c))
    };
    let length = match (name.as_str(), &words[1..]) {
        ("git", ["add"] | ["add", _]) => 2,
        ("npm" | "pnpm" | "yarn", ["run", script]) if is_subcommand(script) => 3,
        ("gh" | "aws" | "gcloud" | "az", [group, verb])
            if is_subcommand(group) && is_subcommand(verb) && !runs_anything(verb) =>
        {
            3
        }
        (name, _)
            if runs_anything(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
                || runs_anything(name) =>
        {
            return None;
        }
        (name, [second, ..]) if has_subcommands(name) => {
            (is_subcommand(second) && !runs_anything(second)).then_some(2)?
        }
        (name, _) if has_subcommands(name) => return None,
        (name, [second, ..]) if is_subcommand(second) && !is_routine(name) => 2,
        // Too little is known of any other program to offer all of it.
        (name, _) if is_routine(name) || words[0].starts_with("./") => 1,
        _ => return None,
    };
    let words: Vec<_> = words[..length].iter().map(|word| (*word).to_owned()).collect();
    secrets::masked(&words.join(" ")).is_none().then_some(words)
}

fn file_offers(parts: &[&Part], case: &Case<'_>, kind: fn(PathPattern) -> Subject) -> Vec<Offer> {
    let files: Vec<&FilePath> = parts.iter().filter_map(|part| part.file()).collect();
    let literal = |path: &str| PathPattern::literal(path, case.origin);
    let offer = |breadth, patterns: Vec<PathPattern>| Offer {
        breadth,
        subjects: patterns.into_iter().map(kind).collect(),
        reach: Reach::Project,
    };
    let mut offers = vec![offer(Breadth::Exact, files.iter().map(|file| literal(&file.real)).collect())];
    let mut folders: Vec<_> =
        files.iter().map(|file| literal(file.real.rsplit_once('/').map_or("/", |(folder, _)| folder))).collect();
    folders.dedup();
    if let [folder] = &folders[..]
        && !folder.glob.is_empty()
    {
        offers.push(offer(Breadth::Folder, vec![folder.clone().and_below()]));
    }
    if folders.iter().all(|folder| folder.anchor == Anchor::Project)
        && case.call.action.kind() == "write"
        && crate::defaults::applies_in(case.origin)
    {
        offers.push(offer(Breadth::Project, vec![PathPattern { anchor: Anchor::Project, glob: "**".into() }]));
    }
    offers
}

fn site_offers(url: &str) -> Vec<Offer> {
    let Some(parsed) = normal_url(url) else { return Vec::new() };
    let folder = parsed.join(".").map(String::from).ok().filter(|_| parsed.path().matches('/').count() > 1);
    let patterns = [
        (Breadth::Exact, Some(SitePattern::Exact(url.into()))),
        (Breadth::Folder, folder.map(SitePattern::Prefix)),
        (Breadth::Host, parsed.host_str().map(|host| SitePattern::Host(host.into()))),
    ];
    let is_storable = |pattern: &SitePattern| {
        pattern.to_string().len() <= LONGEST_TEXT && secrets::masked(&pattern.to_string()).is_none()
    };
    let offer = |(breadth, pattern): (_, Option<_>)| {
        Some(Offer { breadth, subjects: vec![Subject::Fetch(pattern.filter(is_storable)?)], reach: Reach::Everywhere })
    };
    patterns.into_iter().filter_map(offer).collect()
}

fn tool_offers(call: &McpTool, case: &Case<'_>) -> Vec<Offer> {
    let named = McpPattern::new(NamePattern::literal(&call.server), NamePattern::literal(&call.tool));
    let tool =
        McpPattern { from_repository: call.from_repository, definitions: Vec::from_iter(call.definition), ..named };
    let args = case.call.args.as_str();
    let is_storable = args.len() <= LONGEST_TEXT && secrets::masked(args).is_none();
    // The empty pointer is the arguments as a whole.
    let exact = is_storable.then(|| McpPattern { args: [(String::new(), args.to_owned())].into(), ..tool.clone() });
    let server = McpPattern { tool: NamePattern::any(), ..tool.clone() };
    let reach = if call.from_repository { Reach::Project } else { Reach::Everywhere };
    let offer =
        |(breadth, pattern): (_, Option<_>)| Some(Offer { breadth, subjects: vec![Subject::Mcp(pattern?)], reach });
    [(Breadth::Tool, Some(tool)), (Breadth::Exact, exact), (Breadth::Server, Some(server))]
        .into_iter()
        .filter_map(offer)
        .collect()
}
