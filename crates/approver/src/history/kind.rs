//! The kinds of outcome that history tells apart.

use countersign_core::message::{Authority, Check, Outcome, Record};
use countersign_core::preflight::Mode;
use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($kind:ident $name:literal $label:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Kind {
            $(#[serde(rename = $name)] $kind,)*
        }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            /// As it is written in JSON and on the command line.
            pub fn name(self) -> &'static str {
                match self { $(Kind::$kind => $name,)* }
            }

            pub fn label(self) -> &'static str {
                match self { $(Kind::$kind => $label,)* }
            }
        }
    };
}

kinds! {
    AllowedByPerson "allowed_by_person" "Allowed by you",
    AllowedByRule "allowed_by_rule" "Allowed by a rule",
    AllowedByDefault "allowed_by_default" "Harmless by default",
    AllowedUnattended "allowed_unattended" "Allowed unattended",
    AllowedByCaller "allowed_by_caller" "Allowed by its caller",
    LeftToAgent "left_to_agent" "Left to the agent",
    DryRun "dry_run" "Allowed in a dry run",
    DeniedByPerson "denied_by_person" "Denied by you",
    DeniedByRule "denied_by_rule" "Denied by a rule",
    DeniedUnattended "denied_unattended" "Denied unattended",
    DeniedByCaller "denied_by_caller" "Denied by its caller",
    ContentCheck "content_check" "Refused by the content check",
    Preflight "preflight" "Refused by the preflight",
    ServerTrust "server_trust" "Server not trusted",
    Upstream "upstream" "Refused by the server",
    Guard "guard" "An edit refused by the guard",
    Stopped "stopped" "Refused while stopped",
    Unanswered "unanswered" "Unanswered",
    Cancelled "cancelled" "Cancelled",
    Unreachable "unreachable" "You were unreachable",
    Failed "failed" "Failed",
    Gap "gap" "Gap",
}

impl Kind {
    pub(crate) const RAN: [Kind; 7] = [
        Kind::AllowedByPerson,
        Kind::AllowedByRule,
        Kind::AllowedByDefault,
        Kind::AllowedUnattended,
        Kind::AllowedByCaller,
        Kind::LeftToAgent,
        Kind::DryRun,
    ];

    pub fn of(record: &Record) -> Self {
        let is_dry_run = record.preflight.as_ref().is_some_and(|seen| seen.mode == Mode::DryRun && seen.would_refuse());
        match &record.outcome {
            Outcome::Allowed(_) if is_dry_run => Kind::DryRun,
            Outcome::Allowed(Authority::Person { .. }) => Kind::AllowedByPerson,
            Outcome::Allowed(Authority::Rule { .. }) => Kind::AllowedByRule,
            Outcome::Allowed(Authority::Defaults | Authority::Check { .. }) => Kind::AllowedByDefault,
            Outcome::Allowed(Authority::Unattended) => Kind::AllowedUnattended,
            Outcome::Allowed(Authority::Caller { .. }) => Kind::AllowedByCaller,
            Outcome::Allowed(Authority::Agent) => Kind::LeftToAgent,
            Outcome::Denied(Authority::Person { .. }) => Kind::DeniedByPerson,
            Outcome::Denied(Authority::Rule { .. }) => Kind::DeniedByRule,
            Outcome::Denied(Authority::Defaults | Authority::Unattended | Authority::Agent) => Kind::DeniedUnattended,
            Outcome::Denied(Authority::Caller { .. }) => Kind::DeniedByCaller,
            Outcome::Denied(Authority::Check { check, .. }) => match check {
                Check::ServerTrust => Kind::ServerTrust,
                Check::Content => Kind::ContentCheck,
                Check::Preflight => Kind::Preflight,
                Check::Upstream => Kind::Upstream,
                Check::Guard => Kind::Guard,
                Check::Stop | Check::Conversation => Kind::Stopped,
            },
            Outcome::Unanswered => Kind::Unanswered,
            Outcome::Cancelled => Kind::Cancelled,
            Outcome::Unreachable { .. } => Kind::Unreachable,
            Outcome::Failed { .. } => Kind::Failed,
        }
    }
}
