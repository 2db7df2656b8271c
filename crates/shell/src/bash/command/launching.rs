//! Follows a launcher or a shell into what it starts.

use std::rc::Rc;

use countersign_core::text::is_among;

use super::Context;
use crate::bash::{Analysis, Flow, Folders, find, variables};
use crate::programs::{Launch, Usage};
use crate::word::ShellWord;

const MOST_ACTIONS: usize = 8;
const MOST_PIPED_WORDS: usize = 24;

/// The commands that `find` and the like run for each file, each with whether it runs in that file's folder.
pub fn actions(words: &[ShellWord], usage: &Usage) -> Vec<(Vec<ShellWord>, bool)> {
    let (mut actions, mut tests, mut done) = (Vec::new(), Vec::new(), 0);
    for launch in &usage.launches {
        let Launch::Action(range) = launch else { continue };
        let option = words[range.start - 1].text.as_str();
        tests.extend_from_slice(&words[done..range.start - 1]);
        let is_followed = option == "-exec" && actions.len() < MOST_ACTIONS;
        let files = is_followed.then(|| find::by_find(&tests, usage, true)).flatten().map(Rc::new);
        // To the next action, this one is a test that says nothing of names.
        tests.push(ShellWord::literal("-readable"));
        done = range.end + 1;
        let filled_in = |word: &ShellWord| ShellWord {
            is_run_time: word.is_run_time || word.text.contains("{}"),
            found: files.clone().filter(|_| word.text == "{}"),
            ..word.clone()
        };
        actions.push((words[range.clone()].iter().map(filled_in).collect(), option.ends_with("dir")));
    }
    actions
}

impl Analysis<'_> {
    pub(super) fn shell_script(&mut self, shell: &str, script: &ShellWord, has_variables: bool, at: &Folders) {
        // Other shells read these differently.
        let has_bashism =
            ["&>", "$'", "[[", "((", "|&", "<<<", "<("].iter().any(|bashism| script.text.contains(bashism));
        if script.known().is_none() || (has_bashism && !is_among("bash zsh", shell)) {
            self.unreadable();
            self.suspect_printed(at);
        }
        if has_variables {
            self.unknown("it sets a variable for a nested shell");
        }
        self.nested_script(&script.text, at);
    }

    pub(super) fn launched(
        &mut self,
        launcher: &str,
        words: &[ShellWord],
        mut start: usize,
        mut context: Context<'_>,
        at: &Folders,
    ) -> Flow {
        // `env` takes any word with an equals sign for an assignment, quoted or not.
        let takes_assignments = is_among("env sudo time cross-env", launcher);
        while let Some(word) = words.get(start).filter(|word| word.text.contains('=') && takes_assignments) {
            if word.may_split || word.has_any_start {
                self.unknown("the program is only known when it runs");
            }
            context.assignments.push(ShellWord { source: word.text.clone(), ..word.clone() });
            start += 1;
        }
        if start == words.len() {
            self.unknown("it sets variables and shows the environment");
            return Flow::stays(at);
        }
        let (own, mut command) = (&words[..start], words[start..].to_vec());
        context.launched_by.extend_from_slice(own);
        if launcher == "xargs" {
            let marker = own.iter().enumerate().rev().find_map(|(index, word)| {
                let cluster = word.text.strip_prefix('-').filter(|cluster| !cluster.starts_with('-'));
                match cluster
                    .and_then(|cluster| cluster.split_once(['I', 'J', 'i']))
                    .map(|(_, rest)| rest)
                    .or(word.text.strip_prefix("--replace"))?
                {
                    "" if word.text.ends_with(['I', 'J']) => own.get(index + 1).map(|next| next.text.as_str()),
                    "" => Some("{}"),
                    attached => Some(attached.trim_start_matches('=')),
                }
            });
            let files = context.piped_names.take().map(|found| Rc::new(self.as_git_lists(&found, at).unwrap_or(found)));
            // Given no names it still runs once, and a search then goes through the whole folder.
            if files.is_some() && marker.is_none() {
                let was_piped = std::mem::replace(&mut self.is_piped, false);
                self.program(&command, context.clone(), at);
                self.is_piped = was_piped;
            }
            for word in command.iter_mut().filter(|word| marker.is_some_and(|marker| word.text.contains(marker))) {
                let found = files.clone().filter(|_| marker == Some(&word.text));
                *word = ShellWord { found, ..ShellWord::run_time(&word.source) };
            }
            command.push(ShellWord { found: files, ..ShellWord::run_time("…") });
            // What the line has spelt out may be those words.
            if let Some(text) = self.printed.last().filter(|_| self.is_piped) {
                let given = text.split_whitespace().take(MOST_PIPED_WORDS).map(ShellWord::literal);
                let whole = Vec::from_iter(words[start..].iter().cloned().chain(given));
                self.suspect_command(&whole, at);
            }
        }
        self.program(&command, context, at)
    }

    /// The variables that the line has set are not passed on to it.
    pub(in crate::bash) fn nested_script(&mut self, script: &str, at: &Folders) -> Folders {
        self.has_input_redirect |= script.contains('<');
        let outer = self.variables.clone();
        self.variables.values_mut().for_each(|value| *value = variables::Value::Any);
        let after = self.nested(Folders::Anywhere, |analysis| analysis.script(script, at));
        self.variables = outer;
        after
    }
}
