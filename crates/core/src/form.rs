//! What a command's words mean, as far as its program is known.

use serde::{Deserialize, Serialize};

use crate::activity::{Activity, names_any};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Form {
    /// Each kind of thing that it does. With none, it is an unknown program.
    pub activities: Vec<Activity>,
    /// The program and its subcommand or script, by their usual names.
    pub verb: Vec<String>,
    /// How many of the command's words reach to the end of the verb. 0 if no rule on the verb is to be proposed.
    pub verb_end: usize,
    /// The words that make it worse than its verb. An `allow` for less than the whole command must name each.
    pub beyond: Vec<String>,
    /// The host, repository, account or folder that it works on, if that is not the project's.
    pub place: Option<String>,
    /// What it runs comes from its input, so its words do not say what it does.
    pub runs_input: bool,
    /// The line gives it no such input. An agent may type that later, where no gate sees it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub awaits_input: bool,
    /// Every name of each subcommand.
    pub subcommands: Vec<Vec<String>>,
    /// Every spelling of each option that is given or implied.
    pub options: Vec<String>,
    /// Operands and options' values, without messages and search patterns.
    pub values: Vec<String>,
    /// The `NAME=value` words before it, harmless ones too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// Each word is accounted for by the above.
    pub is_understood: bool,
}

impl Form {
    /// The worst.
    pub fn activity(&self) -> Activity {
        self.activities.iter().copied().max().unwrap_or(Activity::Unknown)
    }

    /// Whether it does who knows what at another host or in production.
    pub(crate) fn may_change_elsewhere(&self) -> bool {
        let is_elsewhere = |place: &str| {
            names_any("prod production live staging", place)
                || (place.contains(['.', ':', '@']) && place != "127.0.0.1")
        };
        self.activity() >= Activity::Unknown && self.place.iter().flat_map(|all| all.split(", ")).any(is_elsewhere)
    }

    pub(crate) fn does(&self, activity: Activity) -> bool {
        self.activity() == activity || (activity > Activity::Everyday && self.activities.contains(&activity))
    }

    pub(crate) fn does_only(&self, activity: Activity) -> bool {
        activity.takes_in(self.activity()) && self.activities.iter().all(|other| activity.takes_in(*other))
    }
}
