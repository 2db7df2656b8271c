//! An MCP server's entry in an agent's settings: its digest, and what a person is shown of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::arguments::Arguments;
use crate::call::{Action, Call};
use crate::id::Digest;

/// Keys whose values are tables of variables or headers. Only the names in those are shown.
const HOLDING_SECRETS: [&str; 5] = ["env", "environment", "headers", "http_headers", "oauth"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerEntry {
    pub name: String,
    /// As it is written, with its placeholders.
    pub entry: Arguments,
}

impl ServerEntry {
    pub fn digest(&self) -> Digest {
        self.entry.digest()
    }

    /// Starting it.
    pub fn call(&self) -> Call {
        Call { action: Action::Server { name: self.name.clone(), digest: self.digest() }, args: self.shown() }
    }

    pub fn shown(&self) -> Arguments {
        let mut fields: BTreeMap<String, Value> = serde_json::from_str(self.entry.as_str()).unwrap_or_default();
        let (is_hidden, mut hidden) = (|key: &str| HOLDING_SECRETS.contains(&key), Vec::new());
        for (_, table) in fields.iter_mut().filter(|(key, _)| is_hidden(key)) {
            let names = table.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
            hidden.push(std::mem::replace(table, names));
        }
        // Without it, a change to one of those values could hide behind a harmless one that shows.
        if hidden.iter().any(|table| table.as_object().is_some_and(|table| !table.is_empty())) {
            fields.insert("hidden values' digest".into(), Digest::of_json(&hidden).to_string()[..16].into());
        }
        let read = self.variables_read();
        if !read.is_empty() {
            fields.insert("reads your variables".into(), read.into_iter().collect());
        }
        let shown = Arguments::parse(&crate::to_json(&fields)).unwrap_or_default();
        crate::content::screen(&shown, &[]).ok().flatten().map_or(shown, |screened| screened.shown)
    }

    /// The names in its `$NAME`, `${NAME}`, `${env:NAME}` and `{env:NAME}` placeholders.
    fn variables_read(&self) -> BTreeSet<&str> {
        let json = self.entry.as_str();
        let starts = json.split('$').skip(1).map(|rest| rest.strip_prefix('{').unwrap_or(rest));
        let starts = starts.filter(|rest| !rest.starts_with("env:")).chain(json.split("{env:").skip(1));
        let names = starts.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
        names.filter(|name| !name.is_empty()).collect()
    }
}
