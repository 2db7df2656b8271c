//! The line between the window's process and the tray app: one JSON object a line, on a socket that has no address.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use countersign_home::locked::Locked;
use countersign_home::socket::line;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinSet;

use crate::{Backend, Fault};

type Outcome = Result<Value, Fault>;

#[derive(Serialize, Deserialize)]
enum ToWindow {
    Reply(u64, Outcome),
    ComeForward,
}

/// Answers the window's calls until it closes. What is unfinished then is dropped, except changes.
pub async fn serve(desk: Backend, stream: impl AsyncRead + AsyncWrite, wanted: &Notify) {
    let (desk, (reader, mut writer)) = (Arc::new(desk), tokio::io::split(stream));
    let (mut lines, mut running) = (BufReader::new(reader).lines(), JoinSet::new());
    loop {
        let message = tokio::select! {
            line = lines.next_line() => {
                let call = line.ok().flatten().and_then(|line| serde_json::from_str::<(u64, Value)>(&line).ok());
                let (Some((number, call)), desk) = (call, desk.clone()) else { break };
                running.spawn(async move { ToWindow::Reply(number, desk.attend(call).await) });
                continue;
            }
            Some(Ok(reply)) = running.join_next() => reply,
            () = wanted.notified() => ToWindow::ComeForward,
        };
        if writer.write_all(&line(&message)).await.is_err() {
            break;
        }
    }
    desk.host.watch(false);
}

/// The window's end.
pub struct Client {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    replies: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    count: AtomicU64,
}

pub struct Outgoing(mpsc::UnboundedReceiver<Vec<u8>>);

impl Client {
    pub fn new() -> (Self, Outgoing) {
        let (outgoing, receiver) = mpsc::unbounded_channel();
        (Self { outgoing, replies: Mutex::default(), count: AtomicU64::new(0) }, Outgoing(receiver))
    }

    pub async fn call(&self, call: Value) -> Outcome {
        let (number, (replied, reply)) = (self.count.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.replies.locked().insert(number, replied);
        let _ = self.outgoing.send(line(&(number, call)));
        reply.await.unwrap_or_else(|_| Err(Fault::failed("Countersign has stopped; start it again")))
    }

    /// Returns when the tray app is gone.
    pub async fn run(&self, stream: impl AsyncRead + AsyncWrite, mut outgoing: Outgoing, come_forward: impl Fn()) {
        let (reader, mut writer) = tokio::io::split(stream);
        let write = async {
            while let Some(line) = outgoing.0.recv().await
                && writer.write_all(&line).await.is_ok()
            {}
        };
        let read = async {
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                match serde_json::from_str(&line) {
                    Ok(ToWindow::Reply(number, outcome)) => {
                        drop(self.replies.locked().remove(&number).map(|replied| replied.send(outcome)))
                    }
                    Ok(ToWindow::ComeForward) => come_forward(),
                    Err(_) => return,
                }
            }
        };
        tokio::select! {
            () = write => {}
            () = read => {}
        }
    }
}
