//! `countersign notify`.

use clap::Subcommand;
use countersign_approver::control::{self, Command};
use countersign_approver::notify::{Listed, Notifier, When};
use countersign_core::text::visible;
use countersign_home::Home;

use crate::failure::Failure;
use crate::values::by_name;
use crate::{changes, output};

#[derive(Subcommand)]
pub enum NotifyCommand {
    /// Run a command for each request, with the event as JSON on its standard input
    Set {
        /// A command of this name is replaced
        name: String,
        /// As a request begins to wait, as it is settled, or both
        #[arg(long, value_name = "before|after|both", default_value = "both", value_parser = by_name::<When>)]
        when: When,
        /// A program and its arguments; no shell reads them
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
    /// List the commands, and what last went wrong with each
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Stop running a command
    Remove { name: String },
}

pub fn run(home: &Home, command: NotifyCommand) -> Result<(), Failure> {
    match command {
        NotifyCommand::Set { name, when, mut command } => {
            command[0] = locate(&command[0])?;
            changes::send(home, &Command::SetNotifier(Notifier { name, when, command }))
        }
        NotifyCommand::Remove { name } => changes::send(home, &Command::RemoveNotifier(name)),
        NotifyCommand::List { json } => list(home, json),
    }
}

/// The approver has another folder and another PATH, and what the person allows must be what runs.
fn locate(program: &str) -> Result<String, Failure> {
    let found = countersign_home::process::find(program.as_ref()).and_then(|path| std::path::absolute(path).ok());
    found.and_then(|path| path.into_os_string().into_string().ok()).ok_or_else(|| {
        Failure::bad_input(format!(
            "“{program}” is not a program that can be run; give its path, and its arguments apart"
        ))
    })
}

fn list(home: &Home, json: bool) -> Result<(), Failure> {
    let done = control::send(home, &Command::ListNotifiers, || {})?;
    done.remarks.iter().for_each(|remark| output::remark(visible(remark)));
    for listed in serde_json::from_str::<Vec<Listed>>(&done.output).map_err(Failure::failed)? {
        let Listed { notifier, last_failure } = &listed;
        let failure = last_failure.as_ref().map(|failure| format!("  (last failure: {failure})")).unwrap_or_default();
        match json {
            true => output::json(&listed),
            false => {
                output::line(visible(&format!("{}  {}: {}{failure}", notifier.name, notifier.when, notifier.line())))
            }
        }?;
    }
    Ok(())
}
