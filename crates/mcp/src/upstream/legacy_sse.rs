//! A server of 2024-11-05's HTTP transport: one stream of events, which names the address to post messages to.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_gate::Refusal;
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use url::Url;

use super::Channel;
use super::http::Events;
use crate::Server;
use crate::switchboard::Switchboard;
use crate::wire::headers::{self, EVENTS, JSON};
use crate::wire::payload::Payload;
use crate::wire::reply::{self, Envelope};

const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(15);
/// Posts go one by one, to keep their order. But some servers answer one only when its tool has run.
const HEAD_START: Duration = Duration::from_secs(1);

pub async fn open(server: Arc<Server>, url: &Url, board: Arc<Switchboard>) -> Result<Channel, Refusal> {
    let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENTS))]);
    let response = server.request(Method::GET, url, headers, Bytes::new()).await?;
    if !response.status().is_success() || !headers::is_event_stream(response.headers()) {
        return Err(Refusal::Failed(server.explain(response.status())));
    }
    let mut events = Events::new(response, &server.spool);
    let endpoint = tokio::time::timeout(ENDPOINT_TIMEOUT, endpoint(&mut events, url)).await.ok().flatten();
    let endpoint = endpoint.filter(|endpoint| endpoint.origin() == url.origin());
    let endpoint = endpoint.ok_or_else(|| Refusal::Failed("the server named no endpoint on its own origin".into()))?;

    let ((messages, mut queued), (stop, stopped)) = (mpsc::channel(16), oneshot::channel());
    let task = tokio::spawn(async move {
        let write = async {
            let mut posts = JoinSet::new();
            while let Some(message) = queued.recv().await {
                let (server, endpoint, board) = (server.clone(), endpoint.clone(), board.clone());
                let (posted, is_posted) = oneshot::channel::<()>();
                posts.spawn(async move {
                    post(&server, &endpoint, message, &board).await;
                    drop(posted);
                });
                let _ = tokio::time::timeout(HEAD_START, is_posted).await;
                while posts.try_join_next().is_some() {}
            }
        };
        let read = async {
            while let Some(event) = events.next().await {
                board.route(event, None, None).await;
            }
        };
        tokio::select! {
            () = write => {}
            () = read => {}
            _ = stopped => {}
        }
        board.fail_all("The connection to the MCP server was lost before it answered.");
    });
    Ok(Channel { messages, stop, task })
}

async fn endpoint(events: &mut Events, url: &Url) -> Option<Url> {
    loop {
        let event = events.next().await?;
        if event.field("event") == Some("endpoint") {
            return url.join(str::from_utf8(event.data?.small()?).ok()?).ok();
        }
    }
}

async fn post(server: &Server, endpoint: &Url, message: Bytes, board: &Switchboard) {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
    let why = match server.request(Method::POST, endpoint, headers, message.clone()).await {
        Ok(response) if response.status().is_success() => return,
        Ok(response) => Refusal::Failed(server.explain(response.status())),
        Err(refusal) => refusal,
    };
    let request = Payload::Small(message).parse::<Envelope>().filter(|envelope| envelope.method.is_some());
    if let Some(id) = request.and_then(|request| request.id()) {
        board.route(reply::error(Some(&id), reply::INTERNAL, &crate::fault_words(&why)).into(), None, None).await;
    }
}
