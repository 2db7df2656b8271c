//! Code that a command carries in its words or its input.

use std::path::PathBuf;

use countersign_core::activity::Activity;
use countersign_core::form::Form;
use countersign_core::part::Part;
use countersign_core::rule::program_name;
use countersign_core::text::is_among;

use super::Context;
use crate::bash::{Analysis, Folders, suspects, variables};
use crate::programs::{Launch, Role, Usage, is_plain_awk, is_plain_sed, jq_activity};
use crate::scripts;
use crate::word::ShellWord;

impl Analysis<'_> {
    /// For what a command runs that is in its words or its input, and is not judged by itself.
    pub(super) fn judge_code(&mut self, usage: &mut Usage, words: &[ShellWord], context: &Context<'_>, at: &Folders) {
        for (role, word) in usage.arguments.clone() {
            if role == Role::JqFilter {
                usage.raise(word.known().map_or(Activity::InlineCode, jq_activity), std::slice::from_ref(&word.text));
            }
            let is_plain = match role {
                Role::SedScript => word.known().is_some_and(is_plain_sed),
                Role::AwkScript => word.known().is_some_and(is_plain_awk),
                role => role != Role::Code,
            };
            if !is_plain {
                // The option that takes the code names it too, as in a rule for `python -c`.
                let before = words.windows(2).find(|pair| pair[1].text == word.text && role == Role::Code);
                let option = before.map(|pair| &pair[0].text).filter(|text| text.starts_with('-'));
                usage.raise(Activity::InlineCode, &[option.unwrap_or(&word.text).clone()]);
            }
        }
        let carried = usage
            .launches
            .iter()
            .find_map(|launch| if let Launch::Carried(start) = launch { Some(&words[*start..]) } else { None });
        let given: Vec<_> = usage.with_role(Role::Carried).cloned().collect();
        // As in `docker exec -i web sh`, the input is handed on.
        let far_form = carried.or(Some(&given[..])).filter(|words| !words.is_empty()).map(suspects::form_of);
        let is_shell = is_a_shell(&usage.form);
        if usage.form.runs_input && is_shell {
            self.unknown("it is a shell that runs its input");
            context.input.iter().for_each(|script| drop(self.nested_script(script, at)));
        }
        if far_form.as_ref().is_some_and(|form| form.runs_input) {
            usage.run_input();
        }
        usage.form.awaits_input = usage.form.runs_input && !self.is_piped && !self.has_input_redirect;
        let has_far_shell = far_form
            .map_or(usage.could_have(Role::Carried) || usage.could_have(Role::Command), |form| is_a_shell(&form));
        if usage.form.runs_input && has_far_shell {
            self.printed.extend_from_slice(context.input);
        }
        let is_made_here = |source: &ShellWord| {
            let is_written = |path: &PathBuf| {
                let real = self.surroundings.file(path).real;
                self.parts.iter().any(|part| matches!(part, Part::Write(file) if file.real == real))
            };
            self.paths_of(source, at).is_none_or(|paths| paths.iter().any(is_written))
        };
        let may_run_printed = !self.printed.is_empty()
            && (((is_shell || has_far_shell) && usage.form.runs_input)
                || ((is_shell || usage.form.verb[0].contains('/')) && usage.with_role(Role::Source).any(is_made_here)));
        if may_run_printed {
            self.suspect_printed(at);
        }
        if usage.has("shows-environment") && usage.launches.is_empty() {
            let names: Vec<_> = usage.arguments.iter().map(|(_, word)| word).collect();
            let is_telling = |name: &&ShellWord| {
                name.known().is_none_or(variables::looks_secret) || !crate::word::is_name(&name.text)
            };
            let shows_secrets = names.is_empty() || names.iter().any(is_telling) || usage.form.verb[0] != "printenv";
            usage.raise(
                if shows_secrets { Activity::Dangerous } else { Activity::Everyday },
                &["(the environment)".into()][..usize::from(shows_secrets)],
            );
        }
        // Past an option that is not known, any word may begin the command.
        let unsure = (!usage.form.is_understood
            && usage.form.activities.contains(&Activity::Unknown)
            && usage.could_have(Role::Command))
        .then(|| &words[1..]);
        let far_commands = carried.into_iter().chain([&given[..]]).filter(|words| !words.is_empty());
        for words in far_commands {
            let forms = self.suspect(words, at);
            judge_carried(usage, words, &forms);
        }
        if let Some((activity, words)) = unsure.and_then(|words| suspects::worst(&self.suspect(words, at))) {
            usage.raise(activity, &words);
        }
    }
}

/// For a command that runs where its files cannot be seen. `forms` are the described programs among its `words`.
fn judge_carried(usage: &mut Usage, words: &[ShellWord], forms: &[Form]) {
    // A rule for `kubectl` is not one for whatever `kubectl exec` is given.
    usage.form.beyond.extend(usage.form.verb[1..].last().cloned());
    if let Some((activity, words)) = suspects::worst(forms) {
        usage.raise(activity, &words);
    }
    if forms.iter().any(|form| form.verb == ["rm"] && form.options.iter().any(|option| option == "-r")) {
        usage.raise(Activity::Dangerous, &["rm".into()]);
    }
    let texts = Vec::from_iter(words.iter().flat_map(|word| word.text.split_whitespace()));
    let is_secret = |text: &&str| text.rsplit('/').next() == Some(".env") || text.starts_with("/run/secrets/");
    let mut commands = texts.split(|text| is_among("| ; && -c", text));
    if commands.any(|command| matches!(command, ["env" | "printenv"])) || texts.iter().any(is_secret) {
        usage.raise(Activity::Dangerous, &["(the environment)".into()]);
    }
    let is_script = |word: &&ShellWord| word.text.starts_with("./") || scripts::is_script_file(&word.text);
    for script in words.iter().filter(is_script).filter(|word| !word.text.contains(' ')) {
        if let Some(activity @ Activity::Dangerous) = scripts::by_name(&program_name(&script.text)) {
            usage.raise(activity, std::slice::from_ref(&script.text));
        }
    }
}

fn is_a_shell(form: &Form) -> bool {
    form.verb
        .first()
        .is_some_and(|program| is_among("bash sh dash zsh ksh ash mksh fish csh tcsh source . at batch", program))
}
