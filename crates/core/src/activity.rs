//! What kind of thing each part of a call is. It decides what runs unasked, and what an answer is remembered for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::call::Origin;
use crate::part::Part;
use crate::places::Place;
use crate::text::is_among;

/// From the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    Looks,
    Everyday,
    ReadsElsewhere,
    Unknown,
    InlineCode,
    Installs,
    ChangesRemote,
    Dangerous,
}

impl Activity {
    pub const ALL: [Activity; 8] = [
        Activity::Looks,
        Activity::Everyday,
        Activity::ReadsElsewhere,
        Activity::Unknown,
        Activity::InlineCode,
        Activity::Installs,
        Activity::ChangesRemote,
        Activity::Dangerous,
    ];

    /// As rule files spell it.
    pub fn name(self) -> &'static str {
        match self {
            Activity::Looks => "looks",
            Activity::Everyday => "everyday",
            Activity::ReadsElsewhere => "reads-elsewhere",
            Activity::Unknown => "unknown",
            Activity::InlineCode => "inline-code",
            Activity::Installs => "installs",
            Activity::ChangesRemote => "changes-remote",
            Activity::Dangerous => "dangerous",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|activity| activity.name() == name)
    }

    /// Whether an `allow` for this activity covers `other`. Work in the project comes with each of the wider ones.
    pub(crate) fn takes_in(self, other: Activity) -> bool {
        other == self || other <= self.min(Activity::Everyday)
    }

    pub(crate) fn is_trusted_with_a_conversation(self) -> bool {
        self <= Activity::InlineCode
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Activity::Looks => "looking at the project",
            Activity::Everyday => "everyday work",
            Activity::ReadsElsewhere => "reading elsewhere",
            Activity::Unknown => "running unknown programs",
            Activity::InlineCode => "running inline code",
            Activity::Installs => "installing",
            Activity::ChangesRemote => "changing a remote",
            Activity::Dangerous => "dangerous work",
        })
    }
}

impl Part {
    /// `None` for most tools, and for whatever only a rule of its own can cover.
    pub fn activity(&self, origin: &Origin) -> Option<Activity> {
        Some(match self {
            Part::Command(command) => command.form.activity(),
            Part::Read(file) if file.is_secret(origin) => Activity::Dangerous,
            Part::Read(file) => match file.place(origin) {
                Place::Project | Place::AgentsNotes | Place::AgentsLibrary => Activity::Looks,
                Place::Scratch => Activity::Everyday,
                Place::Elsewhere => Activity::ReadsElsewhere,
            },
            Part::Write(file) => match file.place(origin) {
                Place::AgentsNotes => Activity::Looks,
                _ if file.is_secret(origin) || file.runs_later(origin) => Activity::Dangerous,
                Place::Project | Place::Scratch => Activity::Everyday,
                Place::AgentsLibrary | Place::Elsewhere => Activity::Dangerous,
            },
            Part::Fetch(url) if url::Url::parse(url).is_ok_and(|url| is_this_machine(&url)) => Activity::Everyday,
            Part::Fetch(_) => Activity::ReadsElsewhere,
            Part::Tool(name) if crate::own_tools::runs_code(name) => Activity::InlineCode,
            _ => return None,
        })
    }
}

pub fn is_this_machine(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(url::Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub const DELETING_WORDS: &str = "delete remove rm rmi destroy drop purge prune erase truncate wipe terminate";
pub const PAYING_WORDS: &str = "pay payment payout purchase buy charge refund transfer withdraw checkout";

/// Whether a name such as `deleteRecord` or `delete-bucket` has one of `words` in it.
pub fn names_any(words: &str, name: &str) -> bool {
    let mut spaced = String::new();
    for c in name.chars().take(200) {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| !word.is_empty() && is_among(words, word))
}
