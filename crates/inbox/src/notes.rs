//! Tells the person why a call asks that they might expect to run.

use countersign_core::agent_check::AgentCheck;
use countersign_core::arguments::Arguments;
use countersign_core::call::Action;
use countersign_core::definition::differences;
use countersign_core::message::Request;
use countersign_core::part::Part;
use countersign_core::rule::{Effect, Rule, Subject};
use countersign_core::verdict::Judgement;

use crate::Received;
use crate::view::{Note, NoteKind};

/// `rules` are those in force for the request, oldest first.
pub fn on<'a>(received: &Received, judgement: &Judgement, rules: impl Iterator<Item = &'a Rule>) -> Vec<Note> {
    let Received { request, unread, .. } = received;
    let of_part = |part: &Part| match part {
        Part::Secret { places, .. } => Some(Note { kind: NoteKind::Secret, text: places.join("\n") }),
        Part::HeldUpstream => {
            let text =
                "The server also wants this tool approved. Your answer lifts that: once, for the session or for good.";
            Some(Note { kind: NoteKind::Upstream, text: text.into() })
        }
        _ => None,
    };
    let changed = change(request, rules).map(|text| Note { kind: NoteKind::Changed, text });
    let unknown = (!unread.is_empty()).then(|| Note {
        kind: NoteKind::Unknown,
        text: format!("This version cannot read all of the request; upgrade Countersign.\n{}", unread.join("\n")),
    });
    let agent = AgentCheck::told(&request.parts).map(|text| Note { kind: NoteKind::Agent, text });
    let paused =
        judgement.hold().map(|_| Note { kind: NoteKind::Agent, text: "You have paused this conversation".into() });
    paused
        .into_iter()
        .chain(agent)
        .chain(changed)
        .chain(judgement.open_parts().filter_map(of_part))
        .chain(unknown)
        .collect()
}

/// What a rule made for `request` keeps of its tool or server.
pub fn shown(request: &Request) -> Option<&Arguments> {
    match request.call.action {
        Action::Server { .. } => Some(&request.call.args),
        _ => request.sight.definition.as_ref().map(|definition| &definition.shown),
    }
}

fn change<'a>(request: &Request, rules: impl Iterator<Item = &'a Rule>) -> Option<String> {
    let now = shown(request)?;
    let (mut earlier, mut is_covered) = (None, false);
    for rule in rules.filter(|rule| rule.effect == Effect::Allow) {
        let is_same = match (&rule.subject, &request.call.action) {
            (Subject::Server { name, digest }, Action::Server { name: called, digest: found }) if name == called => {
                *digest == Some(*found)
            }
            (Subject::Mcp(mcp), Action::Mcp(tool))
                if !mcp.definitions.is_empty()
                    && mcp.from_repository == tool.from_repository
                    && mcp.server.matches(&tool.server)
                    && mcp.tool.matches(&tool.tool) =>
            {
                mcp.definitions.contains(&tool.definition?)
            }
            _ => continue,
        };
        is_covered |= is_same;
        earlier = rule.shown.as_ref().map(Some).or(earlier).or(Some(None));
    }
    Some(match earlier.filter(|_| !is_covered)?.map(|before| differences(before, now)) {
        None => "It is new, or has changed, since you allowed it.".into(),
        Some(lines) if lines.is_empty() => "A value that is not shown, such as a variable's or a header's.".into(),
        Some(lines) => lines.join("\n"),
    })
}
