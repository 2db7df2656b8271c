//! Variables: which are harmless to set or show, and what is known of the values that a line gives them.

use std::collections::BTreeMap;

use countersign_core::activity::{Activity, is_this_machine, names_any};
use countersign_core::files::path_text;
use countersign_core::part::{Part, inside};
use countersign_core::text::is_among;

use super::{Analysis, Folders, LOOP_BUDGET};
use crate::git;
use crate::word::ShellWord;

/// They change only how a program reports.
const REPORTING: &str = "CI NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE TERM COLUMNS LINES LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE \
                         TZ DEBUG RUST_BACKTRACE RUST_LOG CARGO_TERM_COLOR PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE \
                         GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE \
                         GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE GH_PROMPT_DISABLED";

/// Names, pieces of names, and starts of names by which a shell or a program finds code, settings or a service.
const STEERING_NAMES: &str = "IFS ENV PS4 CC CXX LD AR GO MAKE RUSTC RUSTDOC CARGO PYTHON NODE VISUAL BROWSER LESS GLOBIGNORE \
                              HISTCHARS NULLCMD READNULLCMD TMPDIR ZDOTDIR PWD OLDPWD HUSKY SKIP POSIXLY_CORRECT PIPESTATUS";
const STEERING_PIECES: &str = "preload wrapper home shell editor pager askpass cmd command exec executable bin binary runner linker \
                               plugin plugins proxy registry index mirror profile context prefix toolchain rc ssl tls cert";
const STEERING_ENDINGS: &str = "PATH OPT OPTS OPTIONS FLAGS CONFIG STARTUP PROXY LIB ROOT FILES INSPECT BREAKPOINT";
const STEERING_STARTS: &str = "LD_ DYLD_ BASH ZSH GIT_ GH_ GITHUB_ AWS_ AZURE_ CLOUDSDK_ GOOGLE_ DOCKER_ KUBE TF_ XDG_ NPM_CONFIG \
                               YARN_ PIP_ BUNDLE_ PERL LESS SSH_ PG MYSQL_ COUNTERSIGN_ CARGO_BUILD CARGO_TARGET_ CARGO_ALIAS";

/// Their addresses usually hold a password.
const SIGNED_IN_SERVICES: &str = "database db redis mongo mongodb postgres postgresql pg mysql sql amqp rabbitmq broker smtp \
                                  elasticsearch cloudinary";

const SECRET_PIECES: &str = "key keys apikey token secret secrets password passwd pass pgpassword credential credentials auth pat \
                             dsn cookie private webhook passphrase jwt creds mongouri";

/// The environment's variables that say only where the shell is.
const PLAIN: &str = "HOME PWD OLDPWD USER LOGNAME SHELL PATH LANG TERM TMPDIR HOSTNAME OSTYPE RANDOM UID CI";

/// Commands that print one word that is no option.
const ONE_WORD: &str = "git branch --show-current,git rev-parse --abbrev-ref HEAD,nproc,sysctl -n hw.ncpu,\
                        sysctl -n hw.logicalcpu,getconf _NPROCESSORS_ONLN,whoami,id -u,id -g,uname -s,uname -m";

const MOST_VARIABLES: usize = 64;
const LONGEST_VALUE: usize = 4_096;

#[derive(Clone, PartialEq)]
pub enum Value {
    Known(String),
    /// A whole number.
    Number,
    /// One word, and no option.
    Tame,
    /// The id of a process that the shell has started in the background.
    Job,
    Any,
}

impl Value {
    pub fn is_number(&self) -> bool {
        match self {
            Value::Known(text) => !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()),
            other => *other == Value::Number,
        }
    }
}

/// Those that the line has set.
pub type Variables = BTreeMap<String, Value>;

fn steers(name: &str) -> bool {
    let upper = name.to_uppercase();
    // Of the names in lower case, zsh ties a few to those in upper case.
    let is_private = name == name.to_lowercase()
        && !["path", "_proxy", "histchars", "pipestatus"].iter().any(|end| name.ends_with(end))
        && !name.starts_with("npm_");
    !is_private
        && (is_among(STEERING_NAMES, &upper)
            || names_any(STEERING_PIECES, name)
            || STEERING_ENDINGS
                .split_whitespace()
                .any(|end| upper.ends_with(end) && upper != "ROOT" && upper != "FILES")
            || STEERING_STARTS.split_whitespace().any(|start| upper.starts_with(start)))
}

pub fn looks_secret(name: &str) -> bool {
    let has = |pieces| names_any(pieces, name);
    has(SECRET_PIECES)
        || name.to_uppercase().ends_with("_PWD")
        || (has("url uri conn") && has(SIGNED_IN_SERVICES))
        || (has("connection conn") && has("string strings str"))
}

/// Whether `NAME=value` leaves a command what it was. With `runs_code`, the command runs the project's code anyway.
pub fn is_harmless(assignment: &ShellWord, runs_code: bool) -> bool {
    let Some((name, value)) = assignment.known().and_then(|text| text.split_once('=')) else { return false };
    let is_made_of = |marks: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    let is_local_path =
        is_made_of("_-./:") && !value.contains("..") && !value.split(':').any(|path| path.starts_with('/'));
    let is_scratch = is_made_of("_-./") && value.starts_with("/tmp/") && !value.contains("..");
    let is_local_url = url::Url::parse(&value.replacen(value.split("://").next().unwrap_or(""), "http", 1))
        .is_ok_and(|url| is_this_machine(&url));
    match name {
        _ if is_among(REPORTING, name) => true,
        _ if name.ends_with("PAGER") || name.ends_with("EDITOR") => matches!(value, "" | "cat" | "true" | ":"),
        "PYTHONPATH" | "NODE_PATH" => runs_code && is_local_path,
        "IFS" | "RUSTC_WRAPPER" => value.is_empty(),
        "BROWSER" => value == "none",
        "HOST" => is_among("localhost 127.0.0.1", value),
        "CARGO_BUILD_JOBS" => is_made_of(""),
        "NODE_OPTIONS" => value.split(' ').all(|option| {
            option.starts_with("--max-old-space-size=") || is_among("--no-warnings --experimental-vm-modules", option)
        }),
        "RUSTFLAGS" | "RUSTDOCFLAGS" => matches!(value, "-D warnings" | "-Dwarnings" | "-A warnings" | "-Awarnings"),
        "CARGO_TARGET_DIR" | "TMPDIR" => runs_code && (is_local_path || is_scratch),
        _ if steers(name) || names_any("prod production live staging", value) && name != "NODE_ENV" => false,
        _ => {
            matches!(value, "" | "0" | "1" | "true" | "false")
                || (is_made_of("_-,") && !names_any("host url", name))
                || (runs_code && (is_scratch || is_local_url || is_made_of("_-.,") && !names_any("host url", name)))
        }
    }
}

/// The same for one that `make` or the like is given, which may also be a path in the project.
pub fn is_harmless_for_a_task(assignment: &ShellWord) -> bool {
    let value = assignment.text.split_once('=').map_or("", |(_, value)| value);
    let is_below = !value.starts_with('/') && !value.split('/').any(|step| step == "..");
    is_harmless(assignment, true)
        || (is_below && is_harmless(&ShellWord { text: assignment.text.replace('/', "."), ..assignment.clone() }, true))
}

impl Analysis<'_> {
    /// A variable that stays set. If the environment has it already, programs see the new value.
    pub(super) fn set(&mut self, name: &str, value: Value) {
        if steers(name) && !is_among(REPORTING, name) {
            self.unknown("it sets a variable that can change what later commands do");
        }
        // The variables are copied at every branch, so a line with very many is not followed.
        if self.variables.len() >= MOST_VARIABLES {
            self.unknown("it sets too many variables to follow");
            self.variables.clear();
        }
        // The shell sets `_` again after each command.
        let is_kept = name != "_" && !matches!(&value, Value::Known(text) if text.len() > LONGEST_VALUE);
        self.variables.insert(name.to_owned(), if is_kept { value } else { Value::Any });
    }

    pub(super) fn assign(&mut self, assignment: &ShellWord) {
        let Some(name) = assignment.assigned_name() else { return };
        let text = assignment.text.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
        let value = match (text, &self.surroundings.origin.user_home) {
            (Some("$!"), _) if assignment.is_run_time => Value::Job,
            (Some("$?" | "${PIPESTATUS[0]}"), _) if assignment.is_run_time => Value::Number,
            (Some(text), _) if !assignment.is_run_time && !text.contains('~') => {
                // The variable may be run as a command.
                self.printed.extend(text.contains(' ').then(|| text.to_owned()));
                Value::Known(text.into())
            }
            (Some(text), Some(home))
                if !assignment.is_run_time
                    && assignment.source == assignment.text
                    && text.rfind('~') == Some(0)
                    && text.starts_with("~/") =>
            {
                Value::Known(text.replacen('~', home, 1))
            }
            (Some(text), _)
                if text.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')')).is_some_and(prints_one_word) =>
            {
                Value::Tame
            }
            (Some(text), _)
                if text
                    .strip_prefix("$((")
                    .and_then(|rest| rest.strip_suffix("))"))
                    .is_some_and(|sum| self.is_plain_sum(sum)) =>
            {
                Value::Number
            }
            _ => Value::Any,
        };
        self.set(name, value);
    }

    /// A list of folders with those of the project as relative paths, and without what the environment had in it.
    pub(super) fn relative_to_the_project(&self, assignment: &ShellWord) -> ShellWord {
        let Some((name @ ("PYTHONPATH" | "NODE_PATH"), value)) = assignment.text.split_once('=') else {
            return assignment.clone();
        };
        let is_inherited = |folder: &&str| folder.strip_prefix('$') == Some(name) && !self.variables.contains_key(name);
        let relative = |folder| inside(&self.surroundings.origin.project.root, folder).unwrap_or(folder);
        let folders = Vec::from_iter(value.split(':').filter(|folder| !is_inherited(folder)).map(relative));
        // Its text can be judged as it stands: a path that still has a `$` in it is never harmless.
        let is_run_time = assignment.is_run_time && !value.contains('$');
        ShellWord { is_run_time, ..ShellWord::literal(&format!("{name}={}", folders.join(":"))) }
    }

    /// Whether `word` is `$!`, or a variable that was set to it.
    pub(super) fn is_a_job(&self, word: &ShellWord) -> bool {
        let name = word.text.strip_prefix('$').filter(|_| word.is_run_time && !word.has_any_start);
        let name = name.map(|name| name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name));
        name.is_some_and(|name| name == "!" || self.variables.get(name) == Some(&Value::Job))
    }

    /// What has been set since `before` may not have been, or only in a subshell.
    pub(super) fn doubt_changes(&mut self, before: &Variables) {
        for (name, value) in &mut self.variables {
            if before.get(name) != Some(value) {
                *value = if value.is_number() && before.get(name).is_some_and(Value::is_number) {
                    Value::Number
                } else {
                    Value::Any
                };
            }
        }
    }

    /// Whether `$((sum))` has only numbers in it. The shell would run any other variable's text as code.
    pub(super) fn is_plain_sum(&self, sum: &str) -> bool {
        let is_number = |term: &str| {
            term.bytes().all(|byte| byte.is_ascii_digit())
                || self.variables.get(term.trim_start_matches('$')).is_some_and(Value::is_number)
        };
        !sum.contains("++") && !sum.contains("--") && sum.split(|c| "+-*/% ".contains(c)).all(is_number)
    }

    pub(super) fn variable(&mut self, name: &str, word: &mut ShellWord, at: &Folders) -> Value {
        if let Some(value) = self.variables.get(name) {
            return value.clone();
        }
        if looks_secret(name) {
            self.unknown("it uses a variable that may hold a secret");
        }
        word.reads_environment |= name.len() > 1 && !is_among(PLAIN, name);
        match name {
            "PWD" => self.output_of("pwd", at),
            "TMPDIR" => std::env::var(name).map_or(Value::Any, Value::Known),
            "HOME" => self.surroundings.origin.user_home.clone().map_or(Value::Any, Value::Known),
            "?" | "#" => Value::Number,
            "$" | "!" | "RANDOM" | "USER" | "UID" => Value::Tame,
            _ => Value::Any,
        }
    }

    /// Whether the line is where it began, and has at most looked, added and committed. A loop may go on to do more.
    fn is_on_its_first_branch(&self, at: &Folders) -> bool {
        let keeps_branch = |part: &Part| match part {
            Part::Command(command) => {
                let verb = command.form.verb.join(" ");
                command.form.activity() == Activity::Looks || verb == "git add" || verb == "git commit"
            }
            other => matches!(other, Part::Read(_) | Part::Looks(_) | Part::Search(_)),
        };
        *at == Folders::of_call(self.surroundings)
            && self.loop_budget == LOOP_BUDGET
            && self.parts.len() < 64
            && self.parts.iter().all(keeps_branch)
    }

    /// What `$(command)` comes to.
    pub(super) fn output_of(&self, command: &str, at: &Folders) -> Value {
        let folder = if let Folders::Among(folders) = at
            && let [only] = &folders[..]
            && cfg!(unix)
        {
            Some(only)
        } else {
            None
        };
        let known = match command {
            "pwd" => folder.map(|folder| path_text(folder)),
            "git rev-parse --show-toplevel" => {
                folder.and_then(|folder| git::checkout_around(folder, self.surroundings.files)).map(path_text)
            }
            "git branch --show-current" | "git rev-parse --abbrev-ref HEAD" if self.is_on_its_first_branch(at) => {
                self.surroundings.origin.project.branch.clone()
            }
            "mktemp" | "mktemp -d" => Some("/tmp/tmp.XXXXXXXXXX".into()),
            _ => command
                .strip_prefix("mktemp ")
                .map(|rest| rest.trim_start_matches("-d "))
                .filter(|template| template.starts_with("/tmp/") && is_plain(template) && !template.contains(' '))
                .map(str::to_owned),
        };
        known.map_or(if prints_one_word(command) { Value::Tame } else { Value::Any }, Value::Known)
    }
}

fn is_plain(command: &str) -> bool {
    command.chars().all(|c| c.is_ascii_alphanumeric() || " _-./+%".contains(c))
}

fn prints_one_word(command: &str) -> bool {
    let command = command.strip_suffix(" 2>/dev/null").unwrap_or(command);
    let is_digits = |field: &str| {
        field.starts_with(|c| "YmdHMSFs".contains(c)) && !field.trim_end_matches('.').contains(['/', '.'])
    };
    is_plain(command)
        && match command.split(' ').collect::<Vec<_>>()[..] {
            ["git", "merge-base", _, ..] => true,
            ["git", "rev-parse", revision] | ["git", "rev-parse", "--short", revision] => {
                // It prints any other word back, which may be a file's name.
                is_among("HEAD main master", revision.trim_start_matches("origin/"))
            }
            ["date", format] => format.strip_prefix("+%").is_some_and(|fields| fields.split('%').all(is_digits)),
            _ => ONE_WORD.split(',').any(|known| known == command),
        }
}
