//! Follows a launcher or a shell into what it starts.

use countersign_core::text::is_among;

use super::Context;
use crate::bash::{Analysis, Flow, Folders, variables};
use crate::word::ShellWord;

impl Analysis<'_> {
    pub(super) fn shell_script(&mut self, shell: &str, script: &ShellWord, has_variables: bool, at: &Folders) {
        // Other shells read these differently.
        let has_bashism =
            ["&>", "$'", "[[", "((", "|&", "<<<", "<("].iter().any(|bashism| script.text.contains(bashism));
        if script.known().is_none() || (has_bashism && !is_among("bash zsh", shell)) {
            self.unreadable();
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
            for word in command.iter_mut().filter(|word| marker.is_some_and(|marker| word.text.contains(marker))) {
                *word = ShellWord::run_time(&word.source);
            }
            command.push(ShellWord::run_time("…"));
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
