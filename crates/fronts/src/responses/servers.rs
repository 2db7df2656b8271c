//! The MCP servers that a request names. A label is only the caller's word, so an `allow` is bound to the address.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use countersign_core::arguments::Arguments;
use countersign_core::content::Known;
use countersign_core::definition::Definition;
use countersign_core::id::Digest;
use countersign_core::text::one_line;
use countersign_home::Home;
use countersign_mcp::client::{Client, Listed};
use serde::Deserialize;

use super::fault::Fault;
use super::object::Object;
use super::tools;

const MOST_SERVERS: usize = 64;
const LONGEST_LABEL: usize = 1_024;
const LISTING_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Server {
    pub label: String,
    /// Of all of its address, which may hold a secret.
    pub address: Digest,
    /// Its address with no secret in it.
    pub place: String,
    /// `None` for a connector or a tunnel, which only the upstream can reach.
    pub client: Option<Client>,
    pub secrets: Vec<Known>,
    /// Empty unless the gate runs the tools.
    pub listed: Vec<Listed>,
    filter: Filter,
}

#[derive(Default, Deserialize)]
struct Filter {
    tool_names: Option<Vec<String>>,
    read_only: Option<bool>,
}

/// `home` must hold no logins: a caller may name any URL, and is not lent the person's tokens for it.
pub fn named_in(entries: &[Object], home: &Home) -> Result<Vec<Server>, Fault> {
    let mut servers = Vec::<Server>::new();
    for entry in entries.iter().filter(|entry| tools::is_server(entry)) {
        let server = Server::read(entry, home)?;
        if servers.len() == MOST_SERVERS || servers.iter().any(|other| other.label == server.label) {
            return Err(Fault::bad_request("a request names at most 64 MCP servers, each with a label of its own"));
        }
        servers.push(server);
    }
    Ok(servers)
}

impl Server {
    fn read(entry: &Object, home: &Home) -> Result<Self, Fault> {
        let label = entry.text("server_label").filter(|label| (1..=LONGEST_LABEL).contains(&label.len()));
        let label =
            label.ok_or_else(|| Fault::bad_request("an MCP tool needs a `server_label` of 1 to 1,024 bytes"))?;
        let ways: Vec<_> =
            ["server_url", "connector_id", "tunnel_id"].into_iter().filter(|way| entry.raw(way).is_some()).collect();
        let [way] = ways[..] else {
            return Err(Fault::bad_request("an MCP tool needs one of `server_url`, `connector_id` and `tunnel_id`"));
        };
        let address: String = entry.read(way, "a string")?.unwrap_or_default();
        let mut headers: BTreeMap<String, String> = entry.read("headers", "an object of strings")?.unwrap_or_default();
        if let Some(token) = entry.read::<String>("authorization", "a string")? {
            headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
            headers.insert("authorization".into(), format!("Bearer {}", token.trim_start_matches("Bearer ")));
        }
        let secrets = headers.iter().filter_map(|(name, value)| secret_in(name, value)).collect();
        let client =
            (way == "server_url").then(|| Client::new(home, &label, address.clone(), headers.into_iter().collect()));
        let client = client.transpose()?;
        let filter = match entry.get("allowed_tools") {
            Some(names) => Filter { tool_names: Some(names), read_only: None },
            None => entry.read("allowed_tools", "a list of names, or a filter")?.unwrap_or_default(),
        };
        Ok(Self {
            place: client.as_ref().map_or_else(|| format!("{way} {address}"), |client| client.place().to_owned()),
            address: Digest::of_json(&(way, address)),
            label,
            client,
            secrets,
            listed: Vec::new(),
            filter,
        })
    }

    /// Fetches the tools that the caller's `allowed_tools` admit.
    pub async fn list(&mut self) -> Result<(), Fault> {
        let label = one_line(&self.label, 60);
        let no_url = || Fault::bad_request(format!("the gate runs the MCP tools, so “{label}” needs a `server_url`"));
        let listing = tokio::time::timeout(LISTING_TIMEOUT, self.client.as_ref().ok_or_else(no_url)?.list()).await;
        let listed = listing.unwrap_or_else(|_| Err("It did not answer in 60 seconds.".into())).map_err(|why| {
            let why = format!("the tools of “{label}” cannot be listed. {why}");
            Fault::new(StatusCode::FAILED_DEPENDENCY, "mcp_list_tools_failed", why)
        })?;
        let Filter { tool_names, read_only } = &self.filter;
        let is_admitted = |tool: &Listed| {
            tool_names.as_ref().is_none_or(|names| names.contains(&tool.name))
                && read_only.is_none_or(|wanted| wanted == tools::is_read_only(tool))
        };
        let by_name: BTreeMap<_, _> =
            listed.into_iter().filter(is_admitted).map(|tool| (tool.name.clone(), tool)).collect();
        self.listed = by_name.into_values().collect();
        Ok(())
    }

    pub fn tool(&self, name: &str) -> Option<&Listed> {
        self.listed.iter().find(|tool| tool.name == name)
    }

    /// Where the upstream runs the tools the gate sees no definitions, and this is only of the server's place.
    pub fn definition(&self, name: &str) -> Definition {
        self.tool(name).map(|tool| tool.definition().clone()).unwrap_or_else(|| {
            let whole = format!(r#"{{"server":{},"tool":null}}"#, countersign_core::to_json(&self.place));
            Definition { digest: Digest::of(&whole), shown: Arguments::parse(&whole).unwrap_or_default() }
        })
    }
}

fn secret_in(name: &str, value: &str) -> Option<Known> {
    match name.eq_ignore_ascii_case("authorization") {
        true => Known::new("the server's credential".into(), value.rsplit(' ').next()?),
        false => Known::variable(&name.replace('-', "_"), value),
    }
}
