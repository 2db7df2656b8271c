//! A client on standard input and output.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use countersign_gate::Refusal;
use countersign_home::stdio::{input, output};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::proxy::Proxy;
use crate::relaying;
use crate::session::Session;
use crate::sink::{Outgoing, Sink};
use crate::wire::message;
use crate::wire::payload::{Collector, Payload, on_one_line};

/// How long requests that are under way get to finish, once the client has closed the gate's input.
const LINGER: Duration = Duration::from_secs(10);

pub async fn serve(gate: Arc<Proxy>) -> Result<u8, Refusal> {
    let failed = |error: io::Error| Refusal::Failed(format!("cannot talk to the client: {error}"));
    let (session, (sink, outgoing)) = (Session::new(&gate, true, false), Sink::stream());
    session.board.set_standing(sink.clone());
    let writer = tokio::spawn(write(outgoing, output().map_err(failed)?));
    let mut input = BufReader::with_capacity(64 << 10, input().map_err(failed)?);
    let (mut lines, mut exited) = (Collector::new(&gate.home.path().into()), session.exited.subscribe());
    let reading = async {
        while let Some(line) = lines.line(&mut input).await? {
            relaying::accept(&session, message::read(&line, &HeaderMap::new()), sink.clone()).await;
            // The message goes on its way before the read that finds no other.
            tokio::task::yield_now().await;
        }
        let closed = Instant::now();
        drop(session.turn().await);
        while (session.board.is_busy() || gate.holds.is_busy(&session)) && closed.elapsed() < LINGER {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(0)
    };
    let result = tokio::select! {
        biased;
        read = reading => read.map_err(failed),
        code = exited.wait_for(Option::is_some) => Ok(code.map_or(1, |code| code.unwrap_or(1))),
        () = sink.closed() => Ok(0),
    };
    session.close().await;
    session.board.set_standing(Sink::default());
    drop(sink);
    let _ = tokio::time::timeout(LINGER, writer).await;
    result
}

async fn write(
    mut outgoing: mpsc::Receiver<Outgoing>,
    mut output: Box<dyn AsyncWrite + Unpin + Send>,
) -> io::Result<()> {
    while let Some(Outgoing { event, .. }) = outgoing.recv().await {
        match event.data {
            Some(Payload::Small(bytes)) => output.write_all(&[&on_one_line(bytes)[..], b"\n"].concat()).await?,
            Some(long) => {
                for chunk in long.chunks() {
                    output.write_all(&on_one_line(chunk?)).await?;
                }
                output.write_all(b"\n").await?;
            }
            None => {}
        }
        output.flush().await?;
    }
    Ok(())
}
