//! `countersign invites`, and `unpin`, which lets a home take another person's.

use clap::Subcommand;
use countersign_approver::control::Command;
use countersign_approver::history::utc_time;
use countersign_core::id::InviteId;
use countersign_core::policy::{Policy, Route, Unattended};
use countersign_home::{Home, now};
use serde_json::json;

use crate::failure::Failure;
use crate::values::by_name;
use crate::{changes, output, rules};

#[derive(Subcommand)]
pub enum InvitesCommand {
    /// List the invites
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Change what an invite's requests are labelled with
    Rename { invite: String, name: String },
    /// Say what happens to calls that no rule covers, when nobody is watching
    Unattended {
        invite: String,
        /// refuse, allow, or off to ask again
        mode: String,
    },
    /// End an invite, in every sandbox that holds its token
    Revoke { invite: String },
}

/// An invite by its id, or by its name if only one live invite has it.
pub fn find(policy: &Policy, name: &str) -> Result<InviteId, String> {
    let live = policy.invites.values().filter(|invite| policy.is_live(invite, now()));
    match live.filter(|invite| invite.name == name || invite.id.to_string() == name).collect::<Vec<_>>()[..] {
        [invite] => Ok(invite.id),
        [] => Err(format!("there is no live invite “{name}”; `countersign invites list` shows them")),
        _ => Err(format!("several invites are named “{name}”; give the id that `countersign invites list` shows")),
    }
}

pub fn run(home: &Home, command: InvitesCommand) -> Result<(), Failure> {
    let policy = rules::policy(home)?;
    let id = |name: &str| find(&policy, name).map_err(Failure::failed);
    let command = match command {
        InvitesCommand::List { json } => return list(&policy, json),
        InvitesCommand::Rename { invite, name } => Command::RenameInvite(id(&invite)?, name),
        InvitesCommand::Unattended { invite, mode } => {
            let mode = (mode != "off").then(|| by_name::<Unattended>(&mode)).transpose().map_err(Failure::bad_input)?;
            Command::MarkInvite(id(&invite)?, mode)
        }
        InvitesCommand::Revoke { invite } => Command::RevokeInvite(id(&invite)?),
    };
    changes::send(home, &command)
}

fn list(policy: &Policy, json: bool) -> Result<(), Failure> {
    for invite in policy.invites.values().filter(|invite| !invite.is_for_joining) {
        let state = match policy.is_live(invite, now()) {
            true => "live",
            false if invite.expires.is_some_and(|expires| expires <= now()) => "expired",
            false => "revoked",
        };
        let (id, name, expires) = (invite.id, &invite.name, invite.expires.map(utc_time));
        let relay = if let Route::Url(url) = &invite.route { Some(url) } else { None };
        let unattended = match invite.unattended {
            Some(Unattended::Allow) => "  unattended: allows what no rule covers",
            Some(Unattended::Refuse) => "  unattended: refuses what no rule covers",
            None => "",
        };
        match json {
            true => output::json(
                &json!({ "id": id, "name": name, "state": state, "relay": relay, "expires": expires, "unattended": invite.unattended }),
            ),
            false => output::line(format!(
                "{id}  {state:<7}  {name}  ({}){unattended}",
                relay.map_or("local", String::as_str)
            )),
        }?;
    }
    Ok(())
}

pub fn unpin(home: &Home) -> Result<(), Failure> {
    if home.owner().map_err(Failure::failed)?.is_some() {
        return Err(Failure::failed(format!(
            "{} has an approver of its own, and trusts only that person; for someone else's token use another --home",
            home.path().display()
        )));
    }
    home.unpin().map_err(Failure::failed)?;
    Ok(output::line("This home now trusts whoever made the next token that it sees.")?)
}
