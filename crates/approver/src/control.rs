//! How a command reaches the approver that runs in its home: one JSON line each way, over a local socket.
//!
//! Any process of the same user can connect, an agent too. So nothing here answers a request, and whatever would
//! widen anything only raises an admin request.

use std::io::{BufRead, Write};
use std::sync::mpsc;
use std::time::Duration;

use countersign_core::call::ProjectId;
use countersign_core::id::{CallId, InviteId, KeyId, RuleId, SealKey};
use countersign_core::policy::{Setting, Unattended};
use countersign_core::rule::Rule;
use countersign_core::server::ServerEntry;
use countersign_home::{Home, NoApprover, socket};
use countersign_inbox::conversations::Hold;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::admin::{AdminCommand, Source};
use crate::notify::Notifier;
use crate::{Approver, Error};

const MAX_COMMAND_BYTES: u64 = 32 << 20;
/// How long the approver may take to show that it is alive, and then to finish or to ask the person.
const TIMEOUTS: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(300));
const URGENT_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(20));

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Connect {
        address: Option<String>,
        secret: Option<String>,
        /// `None` leaves the one that is kept.
        network: Option<countersign_wire::network::Network>,
    },
    Tunnel {
        address: String,
        port: u16,
    },
    /// What the tray would show as wrong, as a remark.
    ShowTrouble,
    AddRules {
        rules: Vec<Rule>,
        is_import: bool,
    },
    RemoveRule(RuleId),
    ReplaceRules {
        remove: Vec<RuleId>,
        add: Vec<Rule>,
    },
    /// Whole entries, so that the approver itself works out both what is shown and what is approved.
    ApproveServers {
        project: ProjectId,
        servers: Vec<ServerEntry>,
    },
    RejectServers {
        project: ProjectId,
        names: Vec<String>,
    },
    Set(Setting),
    Stop,
    Resume,
    AllowOnRetry(CallId),
    ListConversations,
    /// These three name a conversation by the start of its key.
    ShowConversation(String),
    HoldConversation(String, Hold),
    ResumeConversation(String),
    Invite {
        name: String,
        lasts: Option<Duration>,
        unattended: Option<Unattended>,
    },
    RenameInvite(InviteId, String),
    MarkInvite(InviteId, Option<Unattended>),
    RevokeInvite(InviteId),
    SetNotifier(Notifier),
    RemoveNotifier(String),
    ListNotifiers,
    MakeCode,
    /// `app` is where the phone's app is served from, if not from the usual place.
    MakePhoneCode {
        app: Option<String>,
    },
    RenameDevice(KeyId, String),
    RevokeDevice(KeyId),
    BackUp(SealKey),
    /// Only asks. The command itself edits the settings files.
    Uninstall {
        agents: Vec<String>,
    },
    ShowWindow,
    ShowOldest,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    /// The approver is alive, and has the command. Another reply follows.
    Taken,
    /// An admin request is waiting. Another reply follows.
    Asking,
    Done(Done),
    BadInput(String),
    Failed(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    /// For standard output.
    pub output: String,
    /// For standard error.
    pub remarks: Vec<String>,
}

/// Has the approver carry out `command`. `asking` is called if that takes a person's answer.
pub fn send(home: &Home, command: &Command, asking: impl Fn()) -> Result<Done, Error> {
    exchange(home, command, Home::ensure_approver, asking)
}

/// The same, without starting the desktop app.
pub fn send_if_running(home: &Home, command: &Command) -> Result<Done, Error> {
    let is_running = |home: &Home| match home.approver_is_running() {
        true => Ok(()),
        false => Err(NoApprover::Stopped(home.command("countersign-desktop"))),
    };
    exchange(home, command, is_running, || {})
}

fn exchange(
    home: &Home,
    command: &Command,
    find: fn(&Home) -> Result<(), NoApprover>,
    asking: impl Fn(),
) -> Result<Done, Error> {
    // Even connecting blocks, once enough callers wait on a frozen approver.
    let ((replies, heard), home, line) = (mpsc::channel(), home.clone(), socket::line(command));
    std::thread::spawn(move || {
        let ended = match find(&home) {
            Ok(()) => converse(&home, &line, |reply| drop(replies.send(Ok(reply)))),
            Err(error) => error.into(),
        };
        let _ = replies.send(Err(ended));
    });
    let (mut timeout, to_finish) = match command {
        Command::Stop | Command::ShowTrouble => URGENT_TIMEOUTS,
        _ => TIMEOUTS,
    };

    loop {
        match heard.recv_timeout(timeout).map_err(|_| Error::Frozen)?? {
            Reply::Taken => timeout = to_finish,
            Reply::Asking => {
                timeout = Duration::MAX;
                asking();
            }
            Reply::Done(done) => return Ok(done),
            Reply::BadInput(why) => return Err(Error::BadInput(why)),
            Reply::Failed(why) => return Err(Error::Failed(why)),
        }
    }
}

/// Returns why no further reply comes.
fn converse(home: &Home, command: &[u8], hear: impl Fn(Reply)) -> Error {
    if let Ok(mut stream) = socket::connect(&home.control_socket())
        && stream.write_all(command).is_ok()
    {
        let lines = std::io::BufReader::new(stream).lines().map_while(Result::ok);
        lines.map_while(|line| serde_json::from_str(&line).ok()).for_each(hear);
    }
    Error::Failed("the approver stopped before it had answered; start it and try again".into())
}

pub(crate) async fn serve(mut listener: socket::Listener, approver: Approver) {
    loop {
        match listener.accept().await {
            Ok(stream) => drop(tokio::spawn(attend(stream, approver.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn attend(mut stream: socket::Peer, approver: Approver) {
    let mut line = Vec::new();
    // Gates connect and say nothing, to see whether the approver is running.
    if !BufReader::new((&mut stream).take(MAX_COMMAND_BYTES))
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|read| read > 0)
    {
        return;
    }
    let result = match countersign_core::json::exactly(&String::from_utf8_lossy(&line)) {
        Ok(command) => {
            let _ = stream.write_all(&socket::line(&Reply::Taken)).await;
            AdminCommand { approver: &approver, source: Source::Socket(&mut stream) }.run(command).await
        }
        Err(_) => Err(Error::Failed("the running approver does not know this command; upgrade and restart it".into())),
    };
    let reply = match result {
        Ok(done) => Reply::Done(done),
        Err(Error::BadInput(why)) => Reply::BadInput(why),
        Err(error) => Reply::Failed(error.to_string()),
    };
    let _ = stream.write_all(&socket::line(&reply)).await;
}
