//! Commands that may run, inside words or text that cannot be followed. Stricter rules bind them.

use countersign_core::activity::Activity;
use countersign_core::form::Form;
use countersign_core::part::{Command, Part};
use countersign_core::rule::program_name;

use super::{Analysis, Folders};
use crate::programs::{Program, Role};
use crate::word::ShellWord;

/// How far into another program's arguments commands are looked for.
const MAX_SUSPECTS: usize = 24;

impl Analysis<'_> {
    /// Each of `words` may begin a command, or be a command line. Returns what the described ones among those do.
    pub(super) fn suspect(&mut self, words: &[ShellWord], at: &Folders) -> Vec<Form> {
        let mut forms = Vec::new();
        for start in 0..words.len().min(MAX_SUSPECTS) {
            let tail = &words[start..words.len().min(start + MAX_SUSPECTS)];
            forms.push(self.suspect_one(tail));
            if tail[0].text.contains(' ') {
                forms.extend(self.suspect_within(|analysis| drop(analysis.nested_script(&tail[0].text, at))));
            }
        }
        forms.retain(|form| !form.activities.is_empty());
        forms
    }

    pub(super) fn suspect_one(&mut self, words: &[ShellWord]) -> Form {
        let form = form_of(words);
        self.add(Command::suspected(words.iter().map(ShellWord::to_word).collect(), form.clone()));
        self.add_all(self.surroundings.guard_suspect(&words[0].text));
        form
    }

    /// Keeps only what stricter rules need of the parts that `work` finds.
    fn suspect_within(&mut self, work: impl FnOnce(&mut Self)) -> Vec<Form> {
        let outer = (std::mem::take(&mut self.parts), std::mem::take(&mut self.seen), self.moved.clone());
        work(self);
        let found = std::mem::replace(&mut self.parts, outer.0);
        (self.seen, self.moved) = (outer.1, outer.2);
        let mut forms = Vec::new();
        for mut part in found {
            part.file_mut().into_iter().for_each(|file| file.argument = None);
            self.add(match part {
                Part::Command(command) => {
                    forms.push(command.form.clone());
                    Command::suspected(command.words, command.form)
                }
                Part::Read(file) | Part::Looks(file) => Part::Looks(file),
                Part::Write(file) | Part::Touches(file) => Part::Touches(file),
                Part::Guarded(_) | Part::Reaches(_) => part,
                _ => continue,
            });
        }
        forms
    }

    /// For text that the grammar has not read. Its cost grows with the text's length alone, so no limit loses a `deny`.
    pub(crate) fn suspect_text(&mut self, text: &str, at: &Folders) {
        let text = text.replace("\\\n", "").replace(['"', '\'', '\\'], "");
        let pieces: std::collections::BTreeSet<_> =
            text.split([';', '|', '&', '\n', '(', ')', '`', '{', '}']).map(str::trim).collect();
        for piece in pieces {
            let is_before_command =
                |word: &&str| word.contains('=') || ["if", "then", "else", "do", "while", "!"].contains(word);
            let words =
                piece.split([' ', '\t', '<', '>']).filter(|word| !word.is_empty()).skip_while(is_before_command);
            let spelt = |word: &str| ShellWord { starts_at_home: word.starts_with("~/"), ..ShellWord::literal(word) };
            let words: Vec<_> = words.filter(|word| word.len() < 256).take(MAX_SUSPECTS).map(spelt).collect();
            match words.first().map(|first| Program::named(&program_name(&first.text))) {
                Some(Some(_)) => {
                    drop(self.suspect_within(|analysis| drop(analysis.command(Vec::new(), &words, &[], at))))
                }
                Some(None) => drop(self.suspect_one(&words)),
                None => {}
            }
        }
    }
}

/// By the words alone, with no look at the disk.
pub fn form_of(words: &[ShellWord]) -> Form {
    let program = Program::named(&program_name(&words[0].text));
    program.map(|program| program.usage(words, &|_| false, &|_, _| Role::Task).form).unwrap_or_default()
}

/// The worst that one of `forms` is known to do, if that is worse than any program might, with its verb.
pub fn worst(forms: &[Form]) -> Option<(Activity, Vec<String>)> {
    let worst = forms.iter().filter(|form| form.activity() >= Activity::Installs).max_by_key(|form| form.activity())?;
    Some((worst.activity(), [&worst.verb[..], &worst.beyond[..]].concat()))
}
