//! A remote server for a front that has no MCP client behind it, and so lists and calls the tools itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use countersign_agents::servers::{Launch, Transport};
use countersign_core::definition::Definition;
use countersign_core::preflight::{Observation, Preflight};
use countersign_gate::{ApprovedCall, Refusal};
use countersign_home::Home;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::catalog::{LONGEST_LISTING, MOST_PAGES, Tool};
use super::sink::Sink;
use super::switchboard::Switchboard;
use super::upstream::streamable::Remote;
use super::upstream::{Channel, legacy_sse};
use super::wire::message::{self, CALL, Delivery, INITIALIZE, INITIALIZED, Id, Incoming, LIST, Message, Passing};
use super::wire::payload::Payload;
use super::wire::{headers, reply};
use super::{Server, fault_words, preflight};

const WITH_HANDSHAKE: &str = "2025-11-25";
const WITHOUT_HANDSHAKE: &str = "2026-07-28";

pub struct Client {
    server: Arc<Server>,
    connection: tokio::sync::Mutex<Option<Connection>>,
}

pub struct Listed {
    pub name: String,
    /// As the server wrote it.
    pub json: Box<RawValue>,
    tool: Tool,
}

struct Connection {
    link: Link,
    board: Arc<Switchboard>,
    is_stateless: bool,
}

enum Link {
    Remote(Arc<Remote>),
    Legacy(Channel),
}

enum Setback {
    /// The server has no such session or endpoint, and so did nothing.
    NotTaken,
    Failed(String),
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Setback::Failed(fault_words(&refusal))
    }
}

impl Setback {
    fn words(self) -> String {
        match self {
            Setback::NotTaken => "The MCP server has no endpoint there, or keeps losing the session.".into(),
            Setback::Failed(words) => words,
        }
    }
}

impl Listed {
    pub fn definition(&self) -> &Definition {
        &self.tool.definition
    }
}

impl Client {
    /// The URL and headers are another program's word, so no placeholder in them is filled in. Nothing is dialled yet.
    pub fn new(home: &Home, name: &str, url: String, headers: Vec<(String, String)>) -> Result<Self, Refusal> {
        let server = Server::new(home, name, Launch::Url { url, transport: Transport::Either, headers }, "", true)?;
        Ok(Self { server: Arc::new(server), connection: Default::default() })
    }

    pub fn place(&self) -> &str {
        &self.server.place
    }

    pub async fn preflight(&self, setting: &Preflight) -> Option<Observation> {
        Some(preflight::check(&self.server, self.server.url()?, setting).await)
    }

    pub async fn list(&self) -> Result<Vec<Listed>, String> {
        let (mut listed, mut params, mut length) = (Vec::new(), json!({}), 0);
        for _ in 0..MOST_PAGES {
            let page = self.request(|connection| Some(connection.own(LIST, params.clone()))).await?;
            length += page.len();
            let tools = reply::raw_at(&page, &["result", "tools"]).filter(|_| length <= LONGEST_LISTING);
            let tools = tools.and_then(|tools| serde_json::from_str::<Vec<Box<RawValue>>>(tools.get()).ok());
            for json in tools.ok_or("The MCP server sent no list of tools, or one of more than 32 MiB.")? {
                let name = text_at(json.get().as_bytes(), &["name"]);
                listed.extend(name.map(|name| Listed { name, tool: Tool::new(json.get(), &self.server), json }));
            }
            match text_at(&page, &["result", "nextCursor"]) {
                Some(cursor) => params["cursor"] = cursor.into(),
                None => return Ok(listed),
            }
        }
        Err("The MCP server's list of tools has more than 1,000 pages.".into())
    }

    /// Runs the approved call once, and returns the server's whole response.
    pub async fn call(&self, listed: &Listed, approved: ApprovedCall) -> Result<Bytes, String> {
        let (name, args) = (Value::from(listed.name.as_str()), approved.arguments());
        self.request(|connection| {
            let meta = if connection.is_stateless { format!(r#","_meta":{}"#, meta()) } else { String::new() };
            let params = format!(r#"{{"name":{name},"arguments":{}{meta}}}"#, args.as_str());
            let json = format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{CALL}","params":{params}}}"#, Id::own());
            let read = message::read(&Payload::from(json), &HeaderMap::new());
            let Delivery::One(Incoming::Call(call)) = read else { return None };
            Some(call.released_by(&approved)?.with_headers(headers::parameters(&listed.tool.marked, args)))
        })
        .await
    }

    pub async fn close(&self) {
        match self.connection.lock().await.take().map(|connection| connection.link) {
            Some(Link::Remote(remote)) => remote.close().await,
            Some(Link::Legacy(channel)) => channel.close().await,
            None => {}
        }
    }

    /// A session may well end while a call waits for a person. Only a request that was not taken is sent again.
    async fn request(&self, message: impl Fn(&Connection) -> Option<Passing>) -> Result<Bytes, String> {
        let mut slot = self.connection.lock().await;
        for _ in 0..2 {
            let connection = match slot.take() {
                Some(connection) => connection,
                None => self.connect().await.map_err(Setback::words)?,
            };
            let message = message(&connection).ok_or("The call cannot be put as an MCP message.")?;
            match slot.insert(connection).send(&message).await {
                Err(Setback::NotTaken) => *slot = None,
                sent => return sent.map_err(Setback::words),
            }
        }
        Err(Setback::NotTaken.words())
    }

    async fn connect(&self) -> Result<Connection, Setback> {
        let url = self.server.url().ok_or(Setback::NotTaken)?;
        if !self.server.is_legacy.load(Ordering::Relaxed) {
            let board = Arc::<Switchboard>::default();
            let link = Link::Remote(Remote::new(self.server.clone(), url.clone(), board.clone(), false));
            let mut connection = Connection { link, board, is_stateless: false };
            let Err(setback) = connection.greet().await else { return Ok(connection) };
            connection.is_stateless = true;
            match (connection.send(&connection.own("server/discover", json!({}))).await, setback) {
                (Ok(_), _) => return Ok(connection),
                (Err(_), Setback::NotTaken) => {}
                (Err(_), failed) => return Err(failed),
            }
        }
        let board = Arc::<Switchboard>::default();
        let link = Link::Legacy(legacy_sse::open(self.server.clone(), url, board.clone()).await?);
        self.server.is_legacy.store(true, Ordering::Relaxed);
        let connection = Connection { link, board, is_stateless: false };
        connection.greet().await.map(|()| connection)
    }
}

impl Connection {
    fn own(&self, method: &'static str, mut params: Value) -> Passing {
        let mut like = Message::default();
        if self.is_stateless {
            (like.version, params["_meta"]) = (Some(WITHOUT_HANDSHAKE.into()), meta());
        }
        Passing::own(method, &params, &like)
    }

    async fn greet(&self) -> Result<(), Setback> {
        let params = json!({ "protocolVersion": WITH_HANDSHAKE, "capabilities": {}, "clientInfo": client_info() });
        let greeting = self.send(&self.own(INITIALIZE, params)).await?;
        if let (Link::Remote(remote), Some(version)) = (&self.link, text_at(&greeting, &["result", "protocolVersion"]))
        {
            remote.agree_on(&version);
        }
        self.send(&self.own(INITIALIZED, json!({}))).await.map(drop)
    }

    /// A notification's response is empty.
    async fn send(&self, message: &Passing) -> Result<Bytes, Setback> {
        let (nowhere, is_legacy) = (Sink::default(), matches!(self.link, Link::Legacy(_)));
        let replied = message.id.as_ref().and_then(|id| self.board.expect(id, message, &nowhere, is_legacy, 0.0));
        match &self.link {
            Link::Legacy(channel) => {
                channel.messages.send(message.bytes.clone()).await.map_err(|_| Setback::NotTaken)?
            }
            Link::Remote(remote) => {
                let (had_session, is_greeting) = (remote.has_session(), message.method == INITIALIZE);
                let response = remote.post(message).await?;
                match response.status() {
                    StatusCode::NOT_FOUND if had_session || is_greeting => return Err(Setback::NotTaken),
                    StatusCode::METHOD_NOT_ALLOWED if is_greeting => return Err(Setback::NotTaken),
                    StatusCode::UNAUTHORIZED => {
                        return Err(Setback::Failed("The MCP server answered 401; check its `authorization`.".into()));
                    }
                    _ => drop(tokio::spawn(remote.clone().relay(response, message.id.clone(), nowhere))),
                }
            }
        }
        let Some(replied) = replied else { return Ok(Bytes::new()) };
        let reply = replied.await.map_err(|_| Setback::Failed("The MCP server did not answer.".into()))?;
        if let Some((_, words)) = reply.error() {
            return Err(Setback::Failed(words));
        }
        let whole = reply.event.data.and_then(|data| data.whole(LONGEST_LISTING));
        whole.ok_or_else(|| Setback::Failed("The MCP server's answer is longer than 32 MiB.".into()))
    }
}

fn text_at(json: &[u8], path: &[&str]) -> Option<String> {
    serde_json::from_str(reply::raw_at(json, path)?.get()).ok()
}

fn client_info() -> Value {
    json!({ "name": "countersign", "version": env!("CARGO_PKG_VERSION") })
}

fn meta() -> Value {
    json!({
        message::VERSION_KEY: WITHOUT_HANDSHAKE,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": client_info(),
    })
}
