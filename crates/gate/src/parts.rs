//! Splits a call into the parts that rules are matched against, looking at the real file system.

use std::path::{Path, PathBuf};

use countersign_core::call::{Action, Call, McpTool, Naming, Origin};
use countersign_core::part::{FilePath, Part};
use countersign_core::rule::normal_url;

use crate::{Refusal, paths};

pub fn of(call: &Call, origin: &Origin) -> Result<Vec<Part>, Refusal> {
    Ok(match &call.action {
        Action::Shell { .. } => vec![Part::Unknown("the command line is compared as a whole".into())],
        Action::Read { path } => files(&absolute(path, origin)).into_iter().map(Part::Read).collect(),
        Action::Write { path } => files(&absolute(path, origin)).into_iter().map(Part::Write).collect(),
        Action::Fetch { url } => match normal_url(url) {
            Some(url) => vec![Part::Fetch(url.into())],
            None => vec![Part::Unknown("it is not an http or https URL".into())],
        },
        Action::Mcp(tool) => readings(tool).into_iter().map(Part::Mcp).collect(),
        Action::Tool { name } => vec![Part::Tool(name.clone())],
        Action::Admin { .. } => return Err(Refusal::BadInput("a gate cannot ask for a change to Countersign".into())),
    })
}

/// Each server and tool that the name could mean, so that a stricter rule on any of them binds the call.
fn readings(tool: &McpTool) -> Vec<McpTool> {
    /// No agent offers its model a longer name.
    const LONGEST_NAME: usize = 256;
    let mut readings = vec![tool.clone()];
    if tool.naming == Naming::Ambiguous {
        let joined = format!("{}__{}", tool.server, tool.tool);
        let splits = (0..joined.len().min(LONGEST_NAME)).filter(|at| joined.as_bytes()[*at..].starts_with(b"__"));
        readings.extend(splits.map(|at| McpTool {
            server: joined[..at].into(),
            tool: joined[at + 2..].into(),
            ..*tool
        }));
        readings.dedup();
    }
    readings
}

fn absolute(path: &str, origin: &Origin) -> PathBuf {
    match (path.strip_prefix('~'), &origin.user_home) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}").into(),
        _ => Path::new(&origin.directory).join(path),
    }
}

/// The file that `path` names. With `..` after a link there are two, depending on who applies the `..`.
fn files(path: &Path) -> Vec<FilePath> {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let spelt = paths::lexical(path);
    let mut real = vec![paths::physical(path)];
    if spelt != path {
        real.push(paths::physical(&spelt));
        real.dedup();
    }
    let file =
        |real: PathBuf| FilePath { aliases: Vec::from_iter((real != spelt).then(|| text(&spelt))), real: text(&real) };
    real.into_iter().map(file).collect()
}
