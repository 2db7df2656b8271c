//! Entries that name a tool.

use countersign_core::rule::{Anchor, Effect, McpPattern, NamePattern, PathPattern, Subject};

use super::translation::Carried;

pub fn mcp(server: NamePattern, tool: NamePattern) -> Subject {
    Subject::Mcp(McpPattern::new(server, tool))
}

/// What a file tool's bare name is about. Agents keep an allowed one inside the project.
pub fn every_file(effect: Effect) -> PathPattern {
    PathPattern { anchor: if effect == Effect::Allow { Anchor::Project } else { Anchor::Root }, glob: "**".into() }
}

/// A server and a tool that an agent has joined with `separator`, after replacing their punctuation with `_`.
pub fn joined(joined: &str, separator: &str, effect: Effect) -> Result<Carried, String> {
    let splits = (1..joined.len()).filter(|at| joined.as_bytes()[*at..].starts_with(separator.as_bytes()));
    let mut readings: Vec<_> = splits.map(|at| (&joined[..at], &joined[at + separator.len()..])).collect();
    if readings.is_empty() {
        // A wildcard may stand for the separator too.
        readings.extend(joined.match_indices('*').map(|(at, _)| (&joined[..=at], &joined[at..])));
        readings.push((joined, "*"));
    }
    let stricter =
        |(server, name): &(&str, &str)| mcp(NamePattern(server.replace('_', "*")), NamePattern((*name).into()));
    match (effect, &readings[..]) {
        (Effect::Allow, [(server, name)]) if !server.contains('*') && (*name == "*" || !name.contains('*')) => {
            Ok(Carried::one(mcp(NamePattern::literal(server), NamePattern((*name).into()))))
        }
        (Effect::Allow, _) => Err("the name could mean more than one server or tool".into()),
        _ => Ok(Carried::all(readings.iter().map(stricter).collect())),
    }
}
