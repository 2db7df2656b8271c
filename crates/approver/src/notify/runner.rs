//! Runs one command for one event after another, in order, each for a limited time.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use countersign_home::now;
use countersign_home::process::Group;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};

use super::Notifier;
use crate::history::local_time;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Both events for each request of a large burst.
const MOST_QUEUED: usize = 2_048;

pub struct Runner {
    pub notifier: Notifier,
    events: mpsc::Sender<Arc<str>>,
    failure: watch::Sender<Option<String>>,
}

fn note(failure: &watch::Sender<Option<String>>, why: &str) {
    failure.send_replace(Some(format!("{}: {why}", local_time(now()))));
}

impl Runner {
    pub fn start(notifier: Notifier) -> Self {
        let ((events, mut queued), failure) = (mpsc::channel::<Arc<str>>(MOST_QUEUED), watch::Sender::new(None));
        let (command, failed) = (notifier.command.clone(), failure.clone());
        tokio::spawn(async move {
            // A command that has been removed does not get the events that were queued for it.
            while let Some(event) = queued.recv().await.filter(|_| !queued.is_closed()) {
                if let Err(why) = run(&command, &event).await {
                    note(&failed, &why);
                }
            }
        });
        Self { notifier, events, failure }
    }

    pub fn offer(&self, event: &Arc<str>) {
        if self.events.try_send(event.clone()).is_err() {
            note(&self.failure, "it fell 2,048 events behind, and missed some");
        }
    }

    pub fn last_failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }
}

async fn run(words: &[String], event: &str) -> Result<(), String> {
    let (program, args) = words.split_first().ok_or("it has no program")?;
    let mut command = Command::new(program);
    command.args(args).current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("COUNTERSIGN_")) {
        command.env_remove(name);
    }
    // A group of its own, so that the limit also ends what it has started.
    let (mut child, group) =
        Group::spawn(command.kill_on_drop(true)).map_err(|error| format!("it would not start ({error})"))?;
    let input = child.stdin.take();
    let finished = async {
        if let Some(mut input) = input {
            // It need not read the event.
            let _ = input.write_all(event.as_bytes()).await;
        }
        let status = child.wait().await;
        while group.is_running() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        status
    };
    match tokio::time::timeout(TIME_LIMIT, finished).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("it ended with {status}")),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => {
            group.kill();
            Err("it was stopped after 10 seconds".into())
        }
    }
}
