//! The one definition of "the same call", for every yes that outlives the request that it was given to.

use std::collections::BTreeSet;

use crate::call::{Action, Naming, SearchTerms};
use crate::id::Digest;
use crate::message::Request;
use crate::part::{FilePath, Part};
use crate::rule::flattened;

/// In these an agent's own tools say what a call is for. The model words them anew each time, and nothing reads them.
pub const LABELS: [&str; 2] = ["description", "justification"];

/// What a call would do, and where. It leaves out who asks, which is for the holder of the yes to compare.
#[derive(Clone, Debug)]
pub struct CallIdentity {
    /// Equal for the same call, and for a few others, so it serves to file calls under.
    pub digest: Digest,
    /// What not every front can see of an MCP tool.
    exact_name: Option<String>,
    definition: Option<Digest>,
}

impl CallIdentity {
    pub fn of(Request { call, parts, origin, .. }: &Request) -> Self {
        let project = &origin.project.id;
        let Action::Mcp(tool) = &call.action else {
            let mut arguments = call.args.fields();
            // To any other tool such a field may be real input.
            if matches!(call.action.kind(), "shell" | "read" | "write" | "fetch") {
                arguments.retain(|name, _| !LABELS.contains(&name.as_str()) && name != SearchTerms::FIELD);
            }
            // The call's own text tells of the other files, and versions differ on which of its words are files.
            let spelt: BTreeSet<_> =
                call.action.subject().split(|c: char| c.is_whitespace() || "/'\"=@:;&|<>()".contains(c)).collect();
            let is_by_link_or_glob = |file: &&FilePath| {
                let is_spelt = file.real.rsplit('/').next().is_some_and(|name| spelt.contains(name));
                !file.aliases.is_empty() || !(is_spelt || file.real == origin.directory)
            };
            let files: BTreeSet<_> =
                parts.iter().filter_map(Part::file).filter(is_by_link_or_glob).map(|file| &file.real).collect();
            let digest = Digest::of_json(&(project, &origin.directory, &call.action, arguments, files));
            return Self { digest, exact_name: None, definition: None };
        };
        // Two fronts may know of different secrets, and so hide different parts of the same arguments.
        let unhidden = parts.iter().find_map(|part| match part {
            Part::Secret { arguments, .. } => Some(*arguments),
            _ => None,
        });
        let arguments = unhidden.unwrap_or_else(|| call.args.digest());
        Self {
            digest: Digest::of_json(&(project, &tool.server, tool.from_repository, flattened(&tool.tool), arguments)),
            exact_name: (tool.naming == Naming::Exact).then(|| tool.tool.clone()),
            definition: tool.definition,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
            one.is_none() || other.is_none() || one == other
        }
        self.digest == other.digest
            && agree(&self.exact_name, &other.exact_name)
            && agree(&self.definition, &other.definition)
    }
}
