//! The tasks that a project keeps in JSON, TOML, YAML or `tox.ini`.

use std::collections::BTreeMap;
use std::path::Path;

use countersign_core::files::Files;
use countersign_core::rule::NamePattern;
use countersign_core::text::is_among;
use serde_json::{Map, Value};

use super::{LONGEST_FILE, Task};

/// The runners, the names of their file, and where in it the tasks are.
const KINDS: [(&str, &str, &str); 9] = [
    ("npm pnpm yarn bun node turbo nx lerna run-s run-p npm-run-all", "package.json", "/scripts"),
    ("composer", "composer.json", "/scripts"),
    ("deno", "deno.json", "/tasks"),
    ("task go-task", "Taskfile.yml Taskfile.yaml taskfile.yml taskfile.yaml", "/tasks"),
    ("mise", "mise.toml .mise.toml", "/tasks"),
    ("poe", "pyproject.toml", "/tool/poe/tasks"),
    ("pdm", "pyproject.toml", "/tool/pdm/scripts"),
    ("pipenv", "Pipfile", "/scripts"),
    ("tox", "tox.ini", ""),
];

/// In a task that is more than a line, the keys that hold its lines, and those that name other tasks.
const LINE_KEYS: &str = "cmd cmds run shell command defer";
const NEED_KEYS: &str = "deps depends depends_post dependencies task sequence composite ref";

#[derive(Default)]
pub struct Manifest {
    tasks: Map<String, Value>,
    /// A Taskfile's.
    variables: Map<String, Value>,
}

/// The scripts of the nearest `package.json`.
pub fn package_scripts(folder: &Path, files: &dyn Files) -> Map<String, Value> {
    Manifest::of("npm", folder, files).unwrap_or_default().tasks
}

impl Manifest {
    pub fn of(runner: &str, folder: &Path, files: &dyn Files) -> Option<Self> {
        let (_, names, pointer) = KINDS.iter().find(|(runners, ..)| is_among(runners, runner))?;
        let first_in = |folder: &Path| names.split(' ').find_map(|name| files.text(&folder.join(name), LONGEST_FILE));
        let text = folder.ancestors().find_map(first_in)?;
        let text = text.trim_start_matches('\u{feff}');
        let mut content: Value = match names.rsplit('.').next() {
            Some("json") => serde_json::from_str(text).ok()?,
            Some("yaml") => serde_saphyr::from_str(text).ok()?,
            Some("ini") => tox_environments(text),
            _ => toml::from_str(text).ok()?,
        };
        let mut table = |pointer| content.pointer_mut(pointer).and_then(Value::as_object_mut).map(std::mem::take);
        Some(Self { tasks: table(pointer)?, variables: table("/vars").unwrap_or_default() })
    }

    /// `name` may have a `*`, as it can for `run-s`.
    pub fn task(&self, name: &str) -> Task {
        let wanted = NamePattern(if name.is_empty() { "default".into() } else { name.to_owned() });
        let is_wanted = |own: &str| {
            ["", "pre", "post"].iter().any(|stage| own.strip_prefix(stage).is_some_and(|own| wanted.matches(own)))
        };
        let mut task = Task::default();
        for (_, definition) in self.tasks.iter().filter(|(own, _)| is_wanted(own)) {
            self.gather(definition, false, &mut task);
        }
        task
    }

    fn gather(&self, definition: &Value, is_need: bool, task: &mut Task) {
        match definition {
            Value::String(name) if is_need && !name.contains(' ') => task.needs.push(name.clone()),
            Value::String(line) => {
                // Composer writes `@test` for another script, and concurrently `npm:test`.
                let words = line.split_whitespace().map(|word| word.trim_matches(['"', '\'', '\\']));
                let named = words
                    .filter_map(|word| ["@", "npm:", "pnpm:", "yarn:"].iter().find_map(|mark| word.strip_prefix(mark)));
                task.needs.extend(named.map(str::to_owned));
                task.lines.push(self.filled_in(line.trim_start_matches('@')));
            }
            Value::Array(steps) => steps.iter().for_each(|step| self.gather(step, is_need, task)),
            Value::Object(fields) => {
                for (key, value) in
                    fields.iter().filter(|(key, _)| is_among(LINE_KEYS, key) || is_among(NEED_KEYS, key))
                {
                    self.gather(value, is_among(NEED_KEYS, key), task);
                }
            }
            _ => {}
        }
    }

    /// With each `{{.NAME}}` as its value, or else as a variable of the shell.
    fn filled_in(&self, line: &str) -> String {
        let mut pieces = line.split("{{");
        let start = pieces.next().unwrap_or("").to_owned();
        pieces.fold(start, |line, piece| {
            let (inside, after) = piece.split_once("}}").unwrap_or(("", piece));
            let name =
                Some(inside.trim().trim_start_matches('.')).filter(|name| crate::word::is_name(name)).unwrap_or("_");
            match self
                .variables
                .get(name)
                .and_then(Value::as_str)
                .filter(|value| value.len() < 256 && !value.contains("{{"))
            {
                Some(value) => format!("{line}{value}{after}"),
                None => format!("{line}${{{name}}}{after}"),
            }
        })
    }
}

/// The commands of each environment, as tasks. `default` has those of `[testenv]`, which the others inherit.
fn tox_environments(text: &str) -> Value {
    let (mut tasks, mut section, mut key) = (BTreeMap::<&str, Vec<&str>>::new(), "", "");
    for line in text.lines() {
        let mut value = line;
        if let Some(name) = line.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            (section, key) = (name, "");
        } else if !line.starts_with([' ', '\t'])
            && let Some(setting) = line.split_once('=')
        {
            (key, value) = setting;
        }
        // These fill tox's own environment, as its `deps` do.
        let is_a_command =
            key.starts_with("commands") && !value.contains("pip install") && !value.contains("poetry install");
        if let Some(name) = section.strip_prefix("testenv").filter(|_| is_a_command) {
            tasks.entry(name.strip_prefix(':').unwrap_or("default")).or_default().push(value.trim());
        }
    }
    serde_json::json!(tasks)
}
