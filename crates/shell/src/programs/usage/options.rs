//! Reads one option, with its values.

use countersign_core::activity::Activity;
use countersign_core::text::is_among;

use super::{Given, Launch, Reader};
use crate::programs::{Described, Role};
use crate::word::ShellWord;

impl Reader<'_> {
    pub(super) fn option(&mut self, word: &ShellWord) {
        let (name, value) =
            word.text.split_once('=').map_or((&word.text[..], None), |(name, value)| (name, Some(value)));
        if let Some(option) = self.described(name) {
            return self.give(option, word, value);
        }
        if name.starts_with("--") || self.has("single-dash") {
            return self.unlisted(name, word);
        }
        for (at, letter) in word.text.char_indices().skip(1) {
            let rest = &word.text[at + letter.len_utf8()..];
            match self.described(&format!("-{letter}")) {
                Some(option) if option.values.is_empty() => self.give(option, word, None),
                Some(option) => return self.give(option, word, Some(rest).filter(|rest| !rest.is_empty())),
                None if letter.is_ascii_alphanumeric() && self.is_open() => {
                    self.note_unlisted(word);
                    self.usage.form.options.push(format!("-{letter}"))
                }
                None => return self.unlisted(name, word),
            }
        }
        self.usage.form.options.push(name.to_owned());
    }

    /// Letters with no dash, as in `tar czf`. Each that takes a value takes the next word.
    pub(super) fn bundle(&mut self, word: &ShellWord) {
        for letter in word.text.chars() {
            match self.described(&format!("-{letter}")) {
                Some(option) => self.give(option, word, None),
                None => self.strays.push(word.text.clone()),
            }
        }
    }

    fn note_unlisted(&mut self, word: &ShellWord) {
        self.usage.has_unlisted = true;
        let (at, is_before_subcommand) = (self.next - 1, !self.longer.is_empty() && self.operands.is_empty());
        let has_value_and_more = self.words.len() > at + 2 && !self.words[at + 1].text.starts_with('-');
        if is_before_subcommand
            && has_value_and_more
            && !word.text.contains('=')
            && self.usage.may_take_values.last() != Some(&at)
        {
            self.usage.may_take_values.push(at);
        }
    }

    fn unlisted(&mut self, name: &str, word: &ShellWord) {
        self.note_unlisted(word);
        // The next letter tells a shortened option from one such as `--coverage` beside `--coverageDirectory`.
        let continues = |whole: &str| {
            whole.strip_prefix(name).is_some_and(|rest| rest.starts_with(|c: char| c.is_lowercase() || c == '-'))
        };
        let is_start_of = |option: &Described| name.len() > 2 && option.spellings.split(',').any(continues);
        let cut_short = self.options().filter(is_start_of);
        let worst = cut_short.filter_map(|option| option.worst()).max().filter(|_| name.starts_with("--"));
        if name.contains(['$', '`']) && word.is_run_time {
            self.wild.push(word.source.clone());
        } else if let Some(worst) = worst {
            self.usage.traits.push((worst.max(Activity::Unknown).name(), vec![word.text.clone()]));
            self.usage.form.is_understood = false;
        } else if !self.is_open() {
            self.strays.push(word.text.clone());
        }
        self.usage.form.options.extend([name.to_owned(), format!("{name}…")]);
        if word.text.contains(['=', '/']) {
            self.usage.arguments.push((Role::Path, word.clone()));
        }
    }

    fn give(&mut self, option: Described, word: &ShellWord, attached: Option<&str>) {
        // A flag that is turned off is not given, and a condition on its absence holds.
        if option.values.is_empty()
            && option.traits.is_empty()
            && attached.is_some_and(|value| !is_among("true 1", value))
        {
            return;
        }
        let mut spellings: Vec<_> = option.spellings.split(',').map(str::to_owned).collect();
        if self.has("single-dash") {
            let bare: Vec<_> = spellings.iter().map(|spelling| spelling.trim_start_matches('-').to_owned()).collect();
            spellings = bare.iter().flat_map(|bare| [format!("-{bare}"), format!("--{bare}")]).collect();
        }
        let (typed, is_leading) = (vec![word.text.clone()], self.usage.form.subcommands.is_empty());
        let mut given = Given { spellings, values: Vec::new(), typed, is_leading, traits: option.traits };
        let mut attached = attached.map(|text| word.tail(text));
        for role in option.roles() {
            let value = match (attached.take(), self.words.get(self.next)) {
                (Some(_), _) if matches!(role, Role::Command | Role::Action) => {
                    self.strays.push(word.text.clone());
                    break;
                }
                (Some(value), _) => value,
                (None, Some(_)) if role == Role::Action => {
                    self.action();
                    break;
                }
                (None, Some(_)) if matches!(role, Role::Command | Role::Carried) => {
                    self.hand_over(role, self.next);
                    break;
                }
                (None, Some(value)) if !option.values.starts_with('?') => {
                    self.next += 1;
                    // As in `xargs -P $(nproc)`, where anything but a number is an error.
                    let is_a_count = option.is_spelt("--max-procs") && !value.may_split;
                    self.wild.extend((self.may_shift(value) && !is_a_count).then(|| value.source.clone()));
                    given.typed.push(value.text.clone());
                    // To BSD's tools, all that follows an operand is another.
                    if role == Role::Word
                        && !self.operands.is_empty()
                        && !self.program.is_a_tool()
                        && self.roles_line().contains("read")
                    {
                        self.usage.arguments.push((Role::Path, value.clone()));
                    }
                    value.clone()
                }
                (None, _) => break,
            };
            given.values.push(value.clone());
            self.usage.arguments.push((role, value));
        }
        given.values.extend(attached);
        // A number such as `-5` is its own value.
        if given.values.is_empty() && option.is_spelt("-#") {
            given.values.push(word.tail(word.text.trim_start_matches('-')));
        }
        self.given.push(given);
    }

    fn action(&mut self) {
        let (start, words) = (self.next, self.words);
        let ends = |at: &usize| words[*at].text == ";" || (words[*at].text == "+" && words[at - 1].text == "{}");
        let end = (start..words.len()).find(ends).unwrap_or(words.len());
        self.usage.launches.push(Launch::Action(start..end));
        // A word that is not known yet could end the action, and the rest be options.
        self.wild.extend(words[start..end].iter().filter(|word| word.is_run_time).map(|word| word.source.clone()));
        self.next = end + 1;
    }
}
