//! The variables and options that an agent is started with. They say where its settings are, and can switch hooks off.
//!
//! They are this process's own, but for as long as another's are looked at with [`Start::assumed`].

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use countersign_home::processes::{self, Process};

/// Each moves the settings of some agent.
const FOLDER_VARIABLES: [&str; 7] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "QWEN_HOME",
    "HERMES_HOME",
    "COPILOT_HOME",
    "XDG_CONFIG_HOME",
];

thread_local! {
    static ASSUMED: RefCell<Option<Start>> = const { RefCell::new(None) };
}

#[derive(Clone, Default)]
pub struct Start {
    variables: BTreeMap<String, OsString>,
    options: Options,
}

impl Start {
    pub fn of(process: &Process) -> Self {
        Self { variables: process.variables.clone(), options: Options(process.words.clone()) }
    }

    pub fn with_folders(folders: &BTreeMap<String, PathBuf>) -> Self {
        Self { variables: folders.iter().map(|(name, path)| (name.clone(), path.into())).collect(), ..Self::default() }
    }

    /// That of the agent whose hook this process is.
    pub fn of_hooks_agent() -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        Self { variables: variables.collect(), options: Options::of_hooks_agent() }
    }

    pub fn assumed<T>(self, work: impl FnOnce() -> T) -> T {
        let before = ASSUMED.replace(Some(self));
        let result = work();
        ASSUMED.set(before);
        result
    }
}

/// A command line.
#[derive(Clone, Default)]
pub struct Options(Vec<String>);

impl Options {
    /// None, unless a start is assumed.
    pub fn assumed() -> Self {
        ASSUMED.with_borrow(|start| start.as_ref().map(|start| start.options.clone()).unwrap_or_default())
    }

    pub fn of_hooks_agent() -> Self {
        Self(processes::starter().map(|agent| agent.words.clone()).unwrap_or_default())
    }

    pub fn has(&self, option: &str) -> bool {
        self.0.iter().any(|word| word.split('=').next() == Some(option))
    }

    /// The words after each use of `option`, up to the next option.
    pub fn values(&self, option: &str) -> Vec<&str> {
        let (mut values, mut is_its) = (Vec::new(), false);
        for word in &self.0 {
            if word.starts_with('-') {
                let (name, value) =
                    word.split_once('=').map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
                is_its = name == option;
                values.extend(value.filter(|_| is_its));
            } else if is_its {
                values.push(word);
            }
        }
        values
    }
}

pub fn variable(name: &str) -> Option<PathBuf> {
    let value = ASSUMED.with_borrow(|start| match start {
        Some(start) => start.variables.get(name).cloned(),
        None => std::env::var_os(name),
    });
    value.filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Whether a variable is set to what agents take for yes.
pub fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| is_yes(&value.to_string_lossy()))
}

pub fn is_yes(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str())
}

pub fn folders() -> BTreeMap<String, PathBuf> {
    FOLDER_VARIABLES
        .iter()
        .filter_map(|name| Some((name.to_string(), std::path::absolute(variable(name)?).ok()?)))
        .collect()
}
