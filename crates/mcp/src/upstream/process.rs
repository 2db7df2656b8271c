//! A server that the gate starts, and talks to over its standard input and output.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use countersign_core::text::one_line;
use countersign_gate::Refusal;
use countersign_home::TOKEN_VARIABLE;
use countersign_home::process::{Group, runnable};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::{mpsc, oneshot};

use super::Channel;
use crate::switchboard::Switchboard;
use crate::wire::payload::{Collector, on_one_line};
use crate::{Server, front};

/// After its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// `exited` is told the exit code, if the server ends by itself.
pub fn start(
    server: &Server,
    command: &countersign_agents::servers::Program,
    environment: Vec<(String, String)>,
    board: Arc<Switchboard>,
    exited: impl FnOnce(u8) + Send + 'static,
) -> Result<Channel, Refusal> {
    let mut process = Command::new(runnable(&command.program));
    process.args(&command.args).env_remove(TOKEN_VARIABLE).env_remove(front::SECRET_VARIABLE).envs(environment);
    if let Some(directory) = &command.directory {
        process.current_dir(directory);
    }
    // A group of its own, so that stopping a launcher such as npx stops the server too.
    let spawned = Group::spawn(process.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true));
    let (mut child, group) = spawned.map_err(|error| {
        Refusal::Failed(format!("cannot start the server's program {}: {error}", one_line(&command.program, 200)))
    })?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let ((messages, queued), (stop, stopped)) = (mpsc::channel(16), oneshot::channel());
    let (writer, mut lines) = (tokio::spawn(write(queued, input)), Collector::new(&server.spool));
    let task = tokio::spawn(async move {
        let mut output = BufReader::with_capacity(64 << 10, output);
        let mut reading = std::pin::pin!(async {
            while let Some(line) = lines.line(&mut output).await? {
                board.route(line.into(), None, None).await;
            }
            std::io::Result::Ok(())
        });
        let by_itself = tokio::select! {
            biased;
            read = &mut reading => Some(read),
            _ = stopped => tokio::time::timeout(GRACE, reading).await.ok().and(None),
        };
        writer.abort();
        let code = end(&mut child, &group, if by_itself.is_some() { GRACE } else { GRACE / 8 }).await;
        board.fail_all(&match &by_itself {
            Some(Err(error)) => format!("The MCP server was stopped, since its output could not be read: {error}."),
            Some(Ok(())) => format!("The MCP server ended (exit code {code}) before it answered."),
            None => "Countersign stopped the MCP server before it answered.".into(),
        });
        if by_itself.is_some() {
            exited(code);
        }
    });
    Ok(Channel { messages, stop, task })
}

async fn write(mut queued: mpsc::Receiver<Bytes>, mut input: ChildStdin) -> std::io::Result<()> {
    while let Some(message) = queued.recv().await {
        input.write_all(&[&on_one_line(message)[..], b"\n"].concat()).await?;
    }
    Ok(())
}

async fn end(child: &mut Child, group: &Group, timeout: Duration) -> u8 {
    if tokio::time::timeout(timeout, child.wait()).await.is_err() {
        group.ask_to_end();
        if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
            group.kill();
        }
    }
    child.wait().await.ok().and_then(|status| u8::try_from(status.code()?).ok()).unwrap_or(1)
}
