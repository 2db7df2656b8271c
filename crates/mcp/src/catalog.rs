//! The server's tools as the gate last saw them, and listings with the denied ones left out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::http::HeaderName;
use countersign_core::arguments::{Arguments, canonical};
use countersign_core::call::{Action, Call};
use countersign_core::content::Known;
use countersign_core::definition::Definition;
use countersign_core::id::Digest;
use countersign_home::locked::Locked;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Server;
use super::proxy::Proxy;
use super::session::{Session, Turn};
use super::sink::Sink;
use super::wire::message::{LIST, Message, Passing};
use super::wire::payload::Payload;
use super::wire::{headers, reply};

pub const LONGEST_LISTING: usize = 32 << 20;
pub const MOST_PAGES: usize = 1_000;
const LISTING_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);

pub struct Tool {
    pub definition: Definition,
    /// The arguments that travel as headers too.
    pub marked: Vec<(String, HeaderName)>,
}

#[derive(Default)]
pub struct Catalog {
    pub tools: BTreeMap<String, Arc<Tool>>,
    /// The server has said that its tools have changed since.
    pub is_stale: bool,
    /// What the client was last not shown.
    pub hidden: BTreeSet<String>,
}

impl Catalog {
    pub fn digests(&self) -> Vec<Digest> {
        self.tools.values().filter(|_| !self.is_stale).map(|tool| tool.definition.digest).collect()
    }
}

impl Tool {
    /// `json` is `null` for a tool that the server does not list.
    pub fn new(json: &str, server: &Server) -> Self {
        let tool = canonical(json).unwrap_or_else(|_| countersign_core::to_json(&json));
        let whole = format!(r#"{{"server":{},"tool":{tool}}}"#, Value::from(server.place.as_str()));
        let schema = reply::raw_at(json.as_bytes(), &["inputSchema"]).filter(|_| json.contains("x-mcp-header"));
        let schema: Value = schema.and_then(|schema| serde_json::from_str(schema.get()).ok()).unwrap_or_default();
        let definition = Definition { digest: Digest::of(&whole), shown: shown(&whole, &server.credentials.known()) };
        Self { definition, marked: headers::marked_in(&schema, "") }
    }

    /// A client may use either of two tools with one name, so an answer is bound to both.
    fn beside(mut self, namesake: &Tool) -> Self {
        let digests = [namesake.definition.digest, self.definition.digest];
        if digests[0] != digests[1] {
            let shown = Arguments::from_strings([("tool", "listed twice, with two definitions")]).unwrap_or_default();
            self.definition = Definition { digest: Digest::of_json(&digests), shown };
        }
        self
    }
}

/// Cut down as history would, with no secret in it.
fn shown(whole: &str, known: &[Known]) -> Arguments {
    let args = Arguments::parse(whole).unwrap_or_default();
    let screened = countersign_core::content::screen(&args, known).map(|found| found.map_or(args, |found| found.shown));
    Call { action: Action::Tool { name: String::new() }, args: screened.unwrap_or_default() }.abridged().args
}

/// Each tool of one page, with its name if it has one.
fn tools_in(listing: &[u8]) -> Option<Vec<(Option<String>, &str)>> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let tools: Vec<&RawValue> = serde_json::from_str(reply::raw_at(listing, &["result", "tools"])?.get()).ok()?;
    Some(
        tools
            .iter()
            .map(|tool| (serde_json::from_str(tool.get()).ok().map(|Named { name }| name), tool.get()))
            .collect(),
    )
}

fn next_cursor(listing: &[u8]) -> Option<String> {
    serde_json::from_str(reply::raw_at(listing, &["result", "nextCursor"])?.get()).ok()
}

impl Proxy {
    /// The tool, unless the server may have changed it.
    pub fn tool(&self, session: &Session, name: &str) -> Option<Arc<Tool>> {
        let mut catalog = self.catalog.locked();
        catalog.is_stale |= session.board.have_tools_changed();
        catalog.tools.get(name).filter(|_| !catalog.is_stale).cloned()
    }

    /// Takes in one page, and returns the names in it that are denied.
    fn learn(&self, server: &Server, tools: &[(Option<String>, &str)], is_first_page: bool) -> BTreeSet<String> {
        let mut page = BTreeMap::<String, Arc<Tool>>::new();
        for (name, tool) in tools.iter().filter_map(|(name, json)| Some((name.as_ref()?, Tool::new(json, server)))) {
            let on_earlier_page = || self.catalog.locked().tools.get(name).filter(|_| !is_first_page).cloned();
            let tool = match page.remove(name).or_else(on_earlier_page) {
                Some(namesake) => tool.beside(&namesake),
                None => tool,
            };
            page.insert(name.clone(), Arc::new(tool));
        }
        let denied = self.denied_among(&page);
        let mut catalog = self.catalog.locked();
        if is_first_page {
            *catalog = Catalog::default();
        }
        catalog.tools.extend(page);
        catalog.hidden.extend(denied.clone());
        let names = catalog.tools.keys().cloned().collect();
        drop(catalog);
        self.announce(names);
        denied
    }

    /// A page for the client. If nothing in it is denied, it stays byte for byte as it was.
    pub fn filter_listing(&self, session: &Session, server: &Server, request: &Message, listing: &mut Payload) {
        let Some(bytes) = listing.whole(LONGEST_LISTING) else {
            let why = "Countersign reads a list of tools of up to 32 MiB; have the server send it in pages.";
            *listing = reply::error(request.id.as_ref(), reply::INTERNAL, why).into();
            return;
        };
        let Some(tools) = tools_in(&bytes) else { return };
        let is_first_page = request.params()["cursor"].is_null();
        if is_first_page {
            session.board.have_tools_changed();
        }
        let denied = self.learn(server, &tools, is_first_page);
        if denied.is_empty() {
            return;
        }
        let kept = tools.iter().filter(|(name, _)| name.as_ref().is_none_or(|name| !denied.contains(name)));
        let kept = format!("[{}]", kept.map(|(_, json)| *json).collect::<Vec<_>>().join(","));
        if let Some(filtered) = reply::spliced(&bytes, &["result", "tools"], &kept) {
            *listing = filtered;
            reply::amend(listing, &["result", "cacheScope"], |scope| *scope = "private".into());
        }
    }

    /// Lists the tools for the gate itself, since a call may come before any listing.
    pub async fn look_up(&self, session: &Arc<Session>, server: &Arc<Server>, call: &Message, name: &str) -> Arc<Tool> {
        let mut meta = call.params()["_meta"].take();
        meta.as_object_mut().map(|meta| meta.remove("progressToken"));
        let listing = async {
            let _one_at_a_time = self.listing.lock().await;
            let (mut params, is_known) = (json!({}), self.tool(session, name).is_some());
            if call.is_stateless() {
                params["_meta"] = meta;
            }
            for page in (0..MOST_PAGES).filter(|_| !is_known) {
                let request = Passing::own(LIST, &params, call);
                let reply = session.exchange(server, &request, Sink::default(), Turn::default(), 0.0).await?;
                let bytes = reply.event.data?.whole(LONGEST_LISTING)?;
                self.learn(server, &tools_in(&bytes)?, page == 0);
                params["cursor"] = next_cursor(&bytes)?.into();
            }
            Some(())
        };
        let _ = tokio::time::timeout(LISTING_TIMEOUT, listing).await;
        self.tool(session, name).unwrap_or_else(|| Arc::new(Tool::new("null", server)))
    }
}
