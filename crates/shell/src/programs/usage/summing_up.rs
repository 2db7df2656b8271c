//! What a command comes to, once all of its words have been read.

use countersign_core::activity::Activity;
use countersign_core::text::is_among;

use super::{Reader, Usage};
use crate::programs::{Role, activity_in};

impl Reader<'_> {
    /// Whether it only asks how a subcommand is used.
    fn asks_for_help(&self) -> bool {
        let (verb, last) = (&self.usage.form.verb, &self.words[self.words.len() - 1]);
        let is_all_verb = verb.len() == self.form().words().len() + 1 && self.words.len() == verb.len() + 1;
        last.text == "--help" && is_all_verb && is_among(self.program.sections[0].traits(), "helps")
    }

    pub(super) fn finish(mut self) -> Usage {
        if self.asks_for_help() {
            self.usage.form.verb.push("--help".into());
            self.usage.form.verb_end += 1;
            self.usage.settle(Activity::Everyday);
            return self.usage;
        }
        let is_complete = self.form().words().len() == self.usage.form.subcommands.len();
        let base = activity_in(self.form().traits()).unwrap_or(Activity::Unknown);
        self.usage.roles = self.roles_line();
        let takes_more = self.is_open() || self.usage.could_have(Role::Task) || base == Activity::Unknown;
        self.usage.first_operand = self.usage.arguments.len();
        self.usage.after_dashes = self.dashes_at.map(|count| self.usage.first_operand + count.min(self.operands.len()));
        for (at, role) in self.operands.iter().zip(self.roles()) {
            let word = &self.words[*at];
            self.strays.extend((role.is_none() && !takes_more).then(|| word.text.clone()));
            self.usage.arguments.push((role.unwrap_or(Role::Path), word.clone()));
        }
        let could_be = self.options().filter_map(|option| option.worst());
        let by_condition = self.chain.iter().flat_map(|section| section.lines()).filter(|line| line.keyword == "when");
        let can_be_given = |name: &str| !name.starts_with('-') || name == "--" || self.described(name).is_some();
        let by_condition =
            by_condition.filter(|line| line.subject.split([' ', '=', '!']).next().is_none_or(can_be_given));
        // Where the subcommand is not known yet, it could be any.
        let by_form = self.program.sections[1..].iter().filter(|_| self.chain.len() == 1).map(|form| form.traits());
        let worst = (!self.wild.is_empty())
            .then(|| could_be.chain(by_condition.map(|line| line.traits).chain(by_form).filter_map(activity_in)).max());

        let by_options = self.given.iter().map(|given| (given.traits, given.typed[..1].to_vec()));
        let brought: Vec<_> = by_options.chain(self.holding()).chain(std::mem::take(&mut self.usage.traits)).collect();
        let is_brought =
            |name| is_among(self.form().traits(), name) || brought.iter().any(|(traits, _)| is_among(traits, name));
        let has_own_code = !self.usage.launches.is_empty()
            || self.usage.arguments.iter().any(|(role, _)| matches!(role, Role::Source | Role::Script | Role::Code));
        let runs_input = is_brought("interactive") || (is_brought("runs-input") && !has_own_code);
        let mut usage = self.usage;
        usage.settle(base);
        // A rule on the program's name would be one for every verb that is not described.
        if base == Activity::ChangesRemote
            && self.chain.len() == 1
            && self.program.has_subcommands()
            && !usage.could_have(Role::Url)
        {
            usage.form.verb_end = 0;
        }
        if runs_input {
            usage.run_input();
        }
        for (traits, words) in &brought {
            activity_in(traits).into_iter().for_each(|activity| usage.raise(activity, words));
        }
        // A word that is not known yet only may mean an option, and a stricter rule then asks.
        let is_certain =
            |words: &[String]| !self.words.iter().any(|word| word.is_run_time && words.contains(&word.text));
        let meaning = brought.iter().filter(|(traits, words)| traits.contains("means=") && is_certain(words));
        for meant in meaning.flat_map(|(traits, _)| traits.split(' ').filter_map(|word| word.strip_prefix("means="))) {
            let described =
                self.chain.iter().flat_map(|section| section.options(true)).filter(|option| option.is_spelt(meant));
            let spellings = described.flat_map(|option| option.spellings.split(','));
            usage.form.options.extend(spellings.chain([meant]).map(str::to_owned));
        }
        usage.form.options.extend(self.given.iter().flat_map(|given| given.spellings.clone()));
        usage.given = self.given.into_iter().map(|given| (given.spellings, given.values)).collect();
        usage.traits = self.chain.iter().map(|section| (section.traits(), Vec::new())).chain(brought).collect();
        if !self.strays.is_empty() || !is_complete {
            usage.raise(Activity::Unknown, &self.strays);
        }
        if let Some(Some(worst)) = worst {
            usage.raise(worst.max(Activity::Unknown), &self.wild);
        }
        let is_message = |role: &Role| matches!(role, Role::Text | Role::Pattern | Role::JqFilter);
        let telling = || usage.arguments.iter().filter(|(role, _)| !is_message(role)).map(|(_, word)| word);
        usage.form.is_understood &=
            self.strays.is_empty() && self.wild.is_empty() && telling().all(|word| !word.is_run_time);
        let other_names = usage.traits.iter().filter_map(|(traits, _)| traits.split_once("also="));
        let other_names = other_names.flat_map(|(_, names)| names.split(',')).map(str::to_owned);
        usage.form.values = telling().map(|word| word.text.clone()).chain(other_names).collect();
        usage
    }
}
