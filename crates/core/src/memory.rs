//! What an answer can remember: how broad the rule is, how far it reaches and how long it lasts.

use serde::{Deserialize, Serialize};

use crate::call::Action;
use crate::message::Request;
use crate::part::Part;
use crate::rule::{ExactLine, McpPattern, NamePattern, PathPattern, SitePattern, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breadth {
    /// This command line, file, URL or set of arguments.
    Exact,
    Tool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Project,
    Invite,
    Everywhere,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    Hour,
    Today,
    #[default]
    Forever,
}

/// One way to remember an answer.
#[derive(Clone, Debug)]
pub struct Offer {
    pub breadth: Breadth,
    pub subjects: Vec<Subject>,
    pub reach: Reach,
}

/// The ways to remember an answer to `request`, the proposed one first.
pub fn offers(request: &Request) -> Vec<Offer> {
    let offer = |breadth, subject, reach| vec![Offer { breadth, subjects: vec![subject], reach }];
    let file = |path: &crate::part::FilePath| PathPattern::literal(&path.real, &request.origin);
    match (&request.call.action, request.parts.first()) {
        (Action::Shell { command, .. }, _) => {
            offer(Breadth::Exact, Subject::Line(ExactLine::plain(command)), Reach::Project)
        }
        (_, Some(Part::Read(path))) => offer(Breadth::Exact, Subject::Read(file(path)), Reach::Project),
        (_, Some(Part::Write(path))) => offer(Breadth::Exact, Subject::Write(file(path)), Reach::Project),
        (_, Some(Part::Fetch(url))) => {
            offer(Breadth::Exact, Subject::Fetch(SitePattern::Exact(url.clone())), Reach::Everywhere)
        }
        (_, Some(Part::Tool(name))) => {
            offer(Breadth::Tool, Subject::AgentTool(NamePattern::literal(name)), Reach::Everywhere)
        }
        (_, Some(Part::Mcp(mcp))) => {
            let pattern = McpPattern::new(NamePattern::literal(&mcp.server), NamePattern::literal(&mcp.tool));
            let reach = if mcp.from_repository { Reach::Project } else { Reach::Everywhere };
            offer(Breadth::Tool, Subject::Mcp(McpPattern { from_repository: mcp.from_repository, ..pattern }), reach)
        }
        _ => Vec::new(),
    }
}

impl Offer {
    /// One repository's server is not another's of the same name, so its rule cannot reach further.
    pub fn is_bound_to_project(&self) -> bool {
        self.subjects.iter().any(|subject| matches!(subject, Subject::Mcp(mcp) if mcp.from_repository))
    }

    pub fn reach_for(&self, chosen: Option<Reach>) -> Reach {
        if self.is_bound_to_project() { Reach::Project } else { chosen.unwrap_or(self.reach) }
    }

    /// What the rules cover, in words.
    pub fn words(&self) -> String {
        self.subjects.iter().map(Subject::to_string).collect::<Vec<_>>().join(", and ")
    }
}

impl Reach {
    pub const ALL: [Reach; 3] = [Reach::Project, Reach::Invite, Reach::Everywhere];
}

impl Life {
    pub const ALL: [Life; 3] = [Life::Hour, Life::Today, Life::Forever];
}

impl Offer {
    pub fn label(&self) -> &'static str {
        match self.breadth {
            Breadth::Exact => "exactly this",
            Breadth::Tool => "this tool",
        }
    }
}
