//! What a call is about, and what its own words do not tell. None of it is yet safe to show.

use std::collections::BTreeSet;

use countersign_core::call::{Access, Action};
use countersign_core::message::Request;
use countersign_core::part::Part;
use countersign_core::spelling::Spelling;
use countersign_core::text::{grouped, unbroken};

use super::paths;

/// A label in Countersign's words, and its text.
pub type Fact = (&'static str, String);

/// The command, file, address or tool, and what kind of thing that is.
pub fn of(request: &Request) -> Fact {
    let path = |path: &String| unbroken(&paths::spelt(path, &request.origin));
    match &request.call.action {
        Action::Shell { command, .. } => ("Command", command.clone()),
        Action::Read { path: file } | Action::Write { path: file } => ("File", path(file)),
        Action::Fetch { url } => ("URL", url.clone()),
        Action::Several { access: Access::Fetch, subjects } => {
            ("URLs", subjects.iter().map(|url| unbroken(url)).collect::<Vec<_>>().join("\n"))
        }
        Action::Several { subjects, .. } => ("Files", subjects.iter().map(path).collect::<Vec<_>>().join("\n")),
        Action::Mcp(mcp) => ("Tool", mcp.tool.clone()),
        Action::Tool { name } => ("Tool", name.clone()),
        Action::Server { name, .. } => ("Server", name.clone()),
        Action::Question { .. } => ("Question", request.call.action.subject().to_owned()),
        Action::Plan { plan } => ("Plan", plan.clone()),
        Action::Reply { message } => ("Message", message.clone()),
        Action::Admin { change } => ("Change", change.clone()),
    }
}

/// The folder that a command runs in, where a path really leads, and which server a tool is of.
pub fn whereabouts(request: &Request) -> Vec<Fact> {
    let origin = &request.origin;
    match &request.call.action {
        Action::Shell { .. } if origin.directory != origin.project.root => {
            vec![("In", paths::short(&origin.directory, origin))]
        }
        Action::Read { path } | Action::Write { path } => {
            Vec::from_iter(leads_elsewhere(request, std::slice::from_ref(path)))
        }
        Action::Several { subjects, .. } => Vec::from_iter(leads_elsewhere(request, subjects)),
        Action::Mcp(mcp) => {
            let place = request.sight.definition.as_ref().and_then(|definition| definition.shown.string("server"));
            let address = place.filter(|place| place.starts_with("http")).map(|url| ("At", url));
            [("Server", mcp.server.clone())].into_iter().chain(address).collect()
        }
        _ => Vec::new(),
    }
}

fn leads_elsewhere(request: &Request, named: &[String]) -> Option<Fact> {
    let origin = &request.origin;
    let spelt: BTreeSet<_> = named.iter().map(|path| Spelling::NATIVE.portable(&paths::spelt(path, origin))).collect();
    let real = request.parts.iter().filter_map(Part::file).map(|file| paths::short(&file.real, origin));
    let elsewhere = real.filter(|real| !spelt.contains(&Spelling::NATIVE.portable(real)));
    let lines: Vec<_> = elsewhere.map(|real| unbroken(&real)).collect();
    (!lines.is_empty()).then(|| (if named.len() == 1 { "Which is" } else { "Leading to" }, lines.join("\n")))
}

/// For a write of a whole file.
pub fn replaced(request: &Request) -> Option<Fact> {
    let before = request.sight.before_edit.as_ref().filter(|before| before.exists == Some(true))?;
    let words = match before.text.as_ref().map(|text| text.lines().count()) {
        Some(1) => "the existing file, of 1 line".into(),
        Some(lines) => format!("the existing file, of {} lines", grouped(lines)),
        None => "the existing file, which is secret, large or not text, and so is not compared".into(),
    };
    Some(("Replaces", words))
}
