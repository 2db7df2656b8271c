//! The tasks of a makefile or a justfile, with their variables filled in.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;

use countersign_core::files::Files;

use super::{LONGEST_FILE, Task};
use crate::word::is_name;

const MOST_INCLUDES: usize = 32;
/// How many variables one line may come to, each inside the other or not.
const MOST_EXPANSIONS: usize = 256;
/// A small file can stand for any amount of text.
const MOST_EXPANDED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Recipes {
    is_just: bool,
    variables: HashMap<String, String>,
    rules: Vec<Rule>,
    /// The values that run a command as soon as the file is read.
    eager: Vec<String>,
    expanded_bytes: Cell<usize>,
}

struct Rule {
    targets: String,
    needs: String,
    lines: Vec<String>,
}

impl Recipes {
    pub fn of(runner: &str, given: &[&str], folder: &Path, files: &dyn Files) -> Option<Self> {
        let names = match runner {
            "make" | "gmake" => "GNUmakefile makefile Makefile",
            "just" => "justfile Justfile .justfile",
            _ => return None,
        };
        let mut recipes = Self { is_just: runner == "just", ..Self::default() };
        let first_in = |folder: &Path| names.split(' ').find_map(|name| files.text(&folder.join(name), LONGEST_FILE));
        let mut texts =
            Vec::from_iter(folder.ancestors().take(if recipes.is_just { usize::MAX } else { 1 }).find_map(first_in));
        let mut done = 0;
        while done < texts.len().min(MOST_INCLUDES) {
            for included in recipes.read(&std::mem::take(&mut texts[done])) {
                let (within, glob) = included.rsplit_once('/').unwrap_or((".", &included));
                let names = files.entries(&folder.join(within)).into_iter().flatten().map(|(name, _)| name);
                let matching = names.filter(|name| fast_glob::glob_match(glob, name.as_encoded_bytes()));
                texts.extend(matching.filter_map(|name| files.text(&folder.join(within).join(name), LONGEST_FILE)));
            }
            done += 1;
        }
        let given = given.iter().filter_map(|word| word.split_once('='));
        recipes.variables.extend(given.map(|(name, value)| (name.to_owned(), value.to_owned())));
        for rule in 0..recipes.rules.len() {
            recipes.rules[rule].targets = recipes.expanded(&recipes.rules[rule].targets, "");
        }
        Some(recipes)
    }

    /// Returns the files that it includes.
    fn read(&mut self, text: &str) -> Vec<String> {
        let (text, mut included) = (text.replace("\r\n", "\n").replace("\\\n", " "), Vec::new());
        let mut lines = text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        while let Some(line) = lines.next() {
            let (first, rest) = line.trim().split_once([' ', '\t']).unwrap_or((line.trim(), ""));
            if line.starts_with('\t') || (self.is_just && line.starts_with(' ')) {
                self.rules.last_mut().into_iter().for_each(|rule| rule.lines.push(line.to_owned()));
            } else if ["include", "-include", "sinclude", "import", "import?"].contains(&first) {
                included.extend(
                    self.expanded(rest, "").split_whitespace().map(|name| name.trim_matches(['"', '\'']).to_owned()),
                );
            } else if first == "define" {
                let body: Vec<_> = lines.by_ref().take_while(|line| line.trim() != "endef").collect();
                self.variables.insert(rest.trim_end_matches([' ', ':', '=']).to_owned(), body.join("\n"));
            } else if let Some((alias, name)) = rest.split_once(":=").filter(|_| self.is_just && first == "alias") {
                self.rules.push(Rule { targets: alias.to_owned(), needs: name.to_owned(), lines: Vec::new() });
            } else if self.assign(line) {
                continue;
            } else if let Some((head, rest)) = line.split_once(':').filter(|_| !line.starts_with('[')) {
                let (needs, inline) = rest.split_once(';').unwrap_or((rest, ""));
                // A justfile has the recipe's parameters after its name.
                let targets =
                    if self.is_just { first.trim_start_matches('@').split(':').next().unwrap_or("") } else { head };
                let needs = needs.split('#').next().unwrap_or("").to_owned();
                self.rules.push(Rule { targets: targets.to_owned(), needs, lines: vec![inline.to_owned()] });
            } else if line.starts_with(' ') {
                self.rules.last_mut().into_iter().for_each(|rule| rule.lines.push(line.to_owned()));
            }
        }
        included
    }

    /// Returns whether `line` sets a variable.
    fn assign(&mut self, line: &str) -> bool {
        let Some((head, value)) = line.split_once(if self.is_just { ":=" } else { "=" }) else { return false };
        let name = head.trim().trim_start_matches("export ").trim_start_matches("override ");
        let name = name.trim_end_matches([':', '?', '+', '!']).trim();
        if name.is_empty() || name.contains([' ', ':']) {
            return false;
        }
        let value = value.split(" #").next().unwrap_or("").trim();
        let value = match value.strip_prefix(['"', '\'']).and_then(|inside| inside.strip_suffix(['"', '\''])) {
            Some(inside) if self.is_just => inside.to_owned(),
            // Any other is a sum that only just can work out, but for a command's output.
            _ if self.is_just && !value.starts_with('`') => format!("${{{}}}", name.replace('-', "_")),
            _ if head.ends_with('!') => format!("$(shell {value})"),
            _ => value.to_owned(),
        };
        if (head.ends_with([':', '!']) && value.contains("$(shell ")) || (self.is_just && value.starts_with('`')) {
            self.eager.push(format!(": {value}"));
        }
        let known = self.variables.entry(name.to_owned()).or_default();
        match head.chars().next_back() {
            Some('+') => known.extend([" ", &value]),
            Some('?') if !known.is_empty() => {}
            _ => *known = value,
        }
        true
    }

    fn rules_for(&self, name: &str) -> impl Iterator<Item = &Rule> {
        let is_for = move |target: &str| match target.split_once('%') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => target == name,
        };
        self.rules.iter().filter(move |rule| rule.targets.split_whitespace().any(is_for))
    }

    /// Whether some text was left out, for there being too much.
    pub fn is_cut_short(&self) -> bool {
        self.expanded_bytes.get() > MOST_EXPANDED_BYTES
    }

    pub fn has(&self, name: &str) -> bool {
        self.rules_for(name).next().is_some()
    }

    /// With no name, the one that runs when none is given.
    pub fn task(&self, name: &str) -> Task {
        let targets = self.rules.iter().filter_map(|rule| rule.targets.split_whitespace().next());
        let first = || targets.clone().find(|target| !target.starts_with('.') && !target.contains('%'));
        let default = || self.variables.get(".DEFAULT_GOAL").map(String::as_str).or_else(first).unwrap_or("");
        let name = if name.is_empty() { default() } else { name };
        let mut task =
            Task { needs: Vec::new(), lines: self.eager.iter().map(|line| self.expanded(line, name)).collect() };
        for rule in self.rules_for(name) {
            let needs = self.expanded(&rule.needs, name);
            task.needs.extend(needs.split([' ', '\t', '(', ')']).filter(|need| !need.is_empty()).map(str::to_owned));
            for line in &rule.lines {
                let line = self.expanded(line, name);
                task.lines
                    .extend(line.lines().map(|line| line.trim_start_matches([' ', '\t', '@', '-', '+']).to_owned()));
            }
        }
        task
    }

    /// As the shell gets it. A variable that is not known stays one of the shell's.
    fn expanded(&self, text: &str, target: &str) -> String {
        let (mut out, mut budget) = (String::new(), MOST_EXPANSIONS);
        self.expand(text, target, &mut budget, &mut out);
        out
    }

    fn expand(&self, mut text: &str, target: &str, budget: &mut usize, out: &mut String) {
        self.expanded_bytes.set(self.expanded_bytes.get() + text.len());
        if self.is_cut_short() {
            return;
        }
        while let Some((before, rest)) = text.split_once(if self.is_just { "{{" } else { "$" }) {
            out.push_str(before);
            let (inside, after) =
                if self.is_just { rest.split_once("}}").unwrap_or((rest, "")) } else { reference(rest) };
            let name =
                inside.strip_prefix("call ").map_or(inside, |call| call.split(',').next().unwrap_or(call)).trim();
            *budget = budget.saturating_sub(1);
            match (self.variables.get(name), name.strip_prefix("shell ")) {
                _ if *budget == 0 => out.push_str("${_}"),
                (Some(value), _) => self.expand(value, target, budget, out),
                (None, Some(command)) => {
                    out.push_str("$(");
                    self.expand(command, target, budget, out);
                    out.push(')');
                }
                (None, None) => out.push_str(&match name {
                    "$" => "$".into(),
                    "@" if target.len() < 256 => target.into(),
                    "RM" => "rm -f".into(),
                    "CURDIR" | "justfile_directory()" => ".".into(),
                    "home_directory()" => "${HOME}".into(),
                    _ => format!("${{{}}}", if is_name(name) { name } else { "_" }),
                }),
            }
            text = after;
        }
        out.push_str(text);
    }
}

/// What a makefile's `$` refers to, and the text after that.
fn reference(rest: &str) -> (&str, &str) {
    if !rest.starts_with(['(', '{']) {
        return rest.split_at(rest.chars().next().map_or(0, char::len_utf8));
    }
    let mut depth = 0;
    let end = rest.find(|c| {
        depth += i32::from(matches!(c, '(' | '{')) - i32::from(matches!(c, ')' | '}'));
        depth == 0
    });
    end.map_or(("", &rest[1..]), |end| (&rest[1..end], &rest[end + 1..]))
}
