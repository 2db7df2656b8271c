//! What an answer can remember: how broad the rule is, how far it reaches and how long it lasts.

mod editing;
mod parts;

use serde::{Deserialize, Serialize};

use crate::activity::{Activity, DELETING_WORDS, PAYING_WORDS, names_any};
use crate::call::{Action, McpTool};
use crate::files::Unseen;
use crate::id::{Digest, Nonce, RuleId};
use crate::part::Part;
use crate::rule::{Effect, ExactLine, McpPattern, NamePattern, Rule, RuleIndex, Subject};
use crate::verdict::{Case, Finding, Judgement, Terms, Verdict, judge};
use crate::{own_tools, secrets, text};

/// A longer line or value is remembered by its digest, or not at all.
const LONGEST_TEXT: usize = 1_000;
/// More than this would not be read before they are accepted.
pub(crate) const MOST_RULES: usize = 8;
/// A tool with one of these in its name may delete or pay too, as one that runs any SQL can.
const OTHER_GRAVE_WORDS: &str = "payments payouts charges refunds transfers order money sell cancel trash reset flushdb \
                                 flushall revoke uninstall sql";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breadth {
    /// This command line, file, URL or set of arguments.
    Exact,
    Subcommand,
    /// Everyday work in the project.
    Routine,
    Folder,
    Project,
    Host,
    Tool,
    Server,
    /// Trusting this conversation for a while.
    Conversation,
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
    TwentyMinutes,
    Hour,
    Today,
    #[default]
    Forever,
}

impl Life {
    pub const ALL: [Life; 4] = [Life::TwentyMinutes, Life::Hour, Life::Today, Life::Forever];
    /// How long a conversation can be trusted.
    pub const OF_TRUST: [Life; 2] = [Life::TwentyMinutes, Life::Hour];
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
            (Breadth::Exact, Some(Subject::AgentTool(name))) if name.0.starts_with("Skill(") => "this skill",
            (Breadth::Exact, _) => "this exact call",
            (Breadth::Subcommand, Some(Subject::Read(_))) => "this folder",
            (Breadth::Subcommand, _) => "this subcommand",
            (Breadth::Routine, _) => "everyday work",
            (Breadth::Folder, _) => "this folder",
            (Breadth::Project, _) => "all edits in the project",
            (Breadth::Host, _) => "this host",
            (Breadth::Tool, _) => "this tool",
            (Breadth::Server, _) => "the whole server",
            (Breadth::Conversation, _) => "trust this conversation",
        }
    }

    /// What the rules cover, in words.
    pub fn words(&self) -> String {
        self.subjects.iter().map(Subject::to_string).collect::<Vec<_>>().join(", and ")
    }

    /// Whether a denial can be remembered this way. Nobody who refuses one call means to refuse all work.
    pub fn suits_a_denial(&self) -> bool {
        !matches!(self.breadth, Breadth::Routine | Breadth::Conversation)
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
    if case.call.action.wants_words() {
        return Vec::new();
    }
    let open: Vec<_> = judgement.open_parts().collect();
    let offer = |breadth, subject, reach| Offer { breadth, subjects: vec![subject], reach };
    let by_parts = |breadths: &[Breadth], reach| for_each_part(&open, breadths, reach, case);
    let awaits_input = |part: &&Part| matches!(part, Part::Command(command) if command.form.awaits_input);
    let mut offers = match &case.call.action {
        // A lasting rule for this line would be one for all that is ever typed at its prompt.
        Action::Shell { .. } if open.iter().any(awaits_input) => Vec::new(),
        Action::Shell { command, .. } => {
            let by_parts = by_parts(&[Breadth::Routine, Breadth::Subcommand, Breadth::Exact], Reach::Project);
            let mut offers = only_effective(by_parts, case, terms, judgement);
            if offers.last().is_none_or(|narrowest| narrowest.breadth != Breadth::Exact) {
                offers.push(offer(Breadth::Exact, whole_line(command, salt), Reach::Project));
            }
            offers
        }
        Action::Mcp(tool) => tool_offers(tool, case),
        Action::Server { name, digest } => {
            vec![offer(Breadth::Exact, Subject::Server { name: name.clone(), digest: Some(*digest) }, Reach::Project)]
        }
        Action::Tool { name } => {
            let named =
                |breadth, name: &str, reach| offer(breadth, Subject::AgentTool(NamePattern::literal(name)), reach);
            match own_tools::name_of_use(name, &case.call.args) {
                Some(one) => {
                    vec![named(Breadth::Exact, &one, Reach::Project), named(Breadth::Tool, name, Reach::Project)]
                }
                None if own_tools::runs_code(name) => return Vec::new(),
                None => vec![named(Breadth::Tool, name, Reach::Everywhere)],
            }
        }
        action => match action.kind() {
            "read" => by_parts(&[Breadth::Routine, Breadth::Folder, Breadth::Exact], Reach::Project),
            "write" => by_parts(&[Breadth::Routine, Breadth::Project, Breadth::Folder, Breadth::Exact], Reach::Project),
            _ => by_parts(&[Breadth::Routine, Breadth::Host, Breadth::Folder, Breadth::Exact], Reach::Everywhere),
        },
    };
    offers.extend(case.session.map(|_| offer(Breadth::Conversation, Subject::Trust, Reach::Project)));
    only_effective(offers, case, terms, judgement)
}

/// Each part is remembered by itself, so that it is also covered in another line. `breadths` go from wide to narrow.
fn for_each_part(open: &[&Part], breadths: &[Breadth], reach: Reach, case: &Case<'_>) -> Vec<Offer> {
    let offer =
        |breadth: &Breadth| {
            let mut subjects = Vec::new();
            for part in open {
                let subject = parts::subject(part, *breadth, case).filter(|_| subjects.len() <= MOST_RULES)?;
                subjects.extend((!subjects.contains(&subject)).then_some(subject));
            }
            let is_everyday = subjects.contains(&Subject::Activity(Activity::Everyday));
            let reach = if is_everyday { Reach::Project } else { reach };
            (is_everyday == (*breadth == Breadth::Routine) && (1..=MOST_RULES).contains(&subjects.len()))
                .then_some(Offer { breadth: *breadth, subjects, reach })
        };
    // Of two that come to the same, the narrower name is the true one.
    let mut offers: Vec<_> = breadths.iter().rev().filter_map(offer).collect();
    offers.dedup_by(|wider, narrower| wider.subjects == narrower.subjects);
    offers.reverse();
    offers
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
        // Only the whole line settles the doubt whether a stricter rule will match when it runs.
        let is_whole_line = matches!(offer.subjects[..], [Subject::Line(_)]);
        let is_in_doubt = |before: &Finding| before.verdict == Verdict::Ask && before.rule.is_some() && !is_whole_line;
        parts.all(|(now, before)| now.verdict.min(before.verdict) < Verdict::Ask && !is_in_doubt(before))
    });
    offers
}

fn whole_line(line: &str, salt: Nonce) -> Subject {
    let masked = secrets::masked(line);
    if masked.is_none() && line.len() <= LONGEST_TEXT {
        return Subject::Line(ExactLine::plain(line));
    }
    Subject::Line(ExactLine::hidden(line, &text::abridge(masked.as_deref().unwrap_or(line), LONGEST_TEXT / 4), salt))
}

fn deletes_or_pays(tool: &str) -> bool {
    // The first word may be the server's name.
    let start = || tool.split(['_', '-']).take(2);
    let only_reads = start().any(|word| names_any("get list search retrieve fetch", word))
        && !start().any(|word| names_any("sql reset cancel trash revoke", word))
        && !names_any("and or then", tool);
    let may_act =
        tool.to_lowercase().contains("delete") || names_any(PAYING_WORDS, tool) || names_any(OTHER_GRAVE_WORDS, tool);
    names_any(DELETING_WORDS, tool) || (may_act && !only_reads)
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
    let is_grave = deletes_or_pays(&call.tool);
    // The first offer is the one that is proposed.
    if is_grave && exact.is_none() {
        return Vec::new();
    }
    // Codex's own server for running code.
    let reach =
        if call.from_repository || is_grave || call.server == "node_repl" { Reach::Project } else { Reach::Everywhere };
    let mut patterns = [(Breadth::Tool, Some(tool)), (Breadth::Exact, exact), (Breadth::Server, Some(server))];
    if is_grave {
        patterns.swap(0, 1);
    }
    let offer =
        |(breadth, pattern): (_, Option<_>)| Some(Offer { breadth, subjects: vec![Subject::Mcp(pattern?)], reach });
    patterns.into_iter().filter_map(offer).collect()
}
