//! Commands that may run, inside words or text that cannot be followed. Stricter rules bind them.

use countersign_core::activity::Activity;
use countersign_core::form::Form;
use countersign_core::part::{Command, Part};
use countersign_core::rule::program_name;
use countersign_core::text::is_among;

use super::{Analysis, Folders};
use crate::programs::{Program, Role, Usage};
use crate::word::ShellWord;

/// How far into another program's arguments commands are looked for.
const MAX_SUSPECTS: usize = 24;
/// So near its start, a described program among an unknown one's arguments is taken to be run.
const LIKELY_STARTS: usize = 4;

const RUNS_TEXT: &str = "sh bash zsh eval ssh cmd wsl powershell pwsh iex invoke-expression start-process";

impl Analysis<'_> {
    /// For a line that bash's grammar rejects. zsh may run it.
    pub(super) fn suspect_as_zsh(&mut self, text: &str, at: &Folders) {
        let operators = [(">>|", ">>"), ("&>|", "&>"), (">&|", "&>"), (">>&", "&>>"), ("<>", ">")];
        let plain = operators.iter().fold(text.to_owned(), |text, (zsh, bash)| text.replace(zsh, bash));
        if plain != text {
            return drop(self.script(&plain, at));
        }
        self.suspect_text(&with_quoted_text_joined(text.split("<<").next().unwrap_or("")), at);
    }

    /// For a program that is not described, and so may be a launcher. Returns what it is likely to start.
    pub(super) fn suspect_launched(&mut self, words: &[ShellWord], at: &Folders) -> Vec<Form> {
        let mut likely = Vec::new();
        for (start, word) in words.iter().enumerate().take(MAX_SUSPECTS) {
            let is_described = Program::named(&program_name(&word.text)).is_some();
            match start.checked_sub(1).map(|before| words[before].text.as_str()) {
                // It may be a described program under another name or case.
                None if is_described => drop(self.suspect_one(words)),
                Some("--") if !word.text.starts_with('-') => {
                    likely.push(self.suspect_one(&words[start..]));
                    likely.extend(self.suspect_command(&words[start..], at));
                    break;
                }
                Some("-c" | "--command" | "--run") if word.text.contains(' ') => {
                    self.suspect_within(|analysis| drop(analysis.nested_script(&word.text, at)));
                }
                Some(_) if is_described => {
                    let form = self.suspect_one(&words[start..]);
                    likely.extend((start < LIKELY_STARTS).then_some(form));
                    if is_among("bash sh zsh dash", &word.text) {
                        self.suspect_command(&words[start..], at);
                    }
                }
                _ => {}
            }
        }
        likely
    }

    /// `words` may be a command, which may launch others.
    pub(crate) fn suspect_command(&mut self, words: &[ShellWord], at: &Folders) -> Vec<Form> {
        self.suspect_within(|analysis| {
            analysis.nested((), |analysis| drop(analysis.command(Vec::new(), words, &[], at)))
        })
    }

    /// Keeps the text that a command is to print, as far as the line spells it out.
    pub(super) fn note_printed(&mut self, program: &str, words: &[ShellWord], input: &[String]) {
        if is_among("cat tee", program) {
            self.printed.extend_from_slice(input);
        } else if is_among("echo printf", program) {
            let texts = words[1..].iter().map(|word| word.text.as_str());
            let mut texts = texts.skip_while(|text| is_among("-n -e -E -ne -en --", text)).peekable();
            let format = texts.next_if(|first| program == "printf" && first.contains('%'));
            let between = if format.is_some_and(|format| format.matches('%').count() == 1 && format.contains("\\n")) {
                "\n"
            } else {
                " "
            };
            let (start, rest) =
                (format.and_then(|format| format.split('%').next()), Vec::from_iter(texts).join(between));
            self.printed.push(format!("{}{rest}", start.unwrap_or("")).replace("\\n", "\n"));
        }
    }

    /// For a shell that runs text which is not known. That may be what the line has printed.
    pub(super) fn suspect_printed(&mut self, at: &Folders) {
        for text in std::mem::take(&mut self.printed) {
            self.suspect_within(|analysis| drop(analysis.nested_script(&text, at)));
        }
    }

    /// Each of `words` may begin a command, or be a command line. Returns what the described ones among those do.
    pub(super) fn suspect(&mut self, words: &[ShellWord], at: &Folders) -> Vec<Form> {
        let (mut forms, patterns) = (Vec::new(), patterns_among(words));
        for start in (0..words.len().min(MAX_SUSPECTS)).filter(|at| *at == 0 || !patterns.contains(&words[*at].text)) {
            let tail = &words[start..words.len().min(start + MAX_SUSPECTS)];
            forms.push(self.suspect_one(tail));
            if tail[0].text.contains(' ') {
                forms.extend(self.suspect_within(|analysis| drop(analysis.nested_script(&tail[0].text, at))));
            }
        }
        forms.retain(|form| !form.activities.is_empty());
        forms
    }

    /// An option that is not described may take the next word, so that the subcommand is the one after.
    pub(super) fn suspect_other_readings(&mut self, words: &[ShellWord], usage: &Usage) -> Vec<Form> {
        let (mut pending, mut forms) = (usage.with_values_attached(words), Vec::new());
        for _ in 0..MAX_SUSPECTS {
            let Some(other) = pending.pop() else { return forms };
            let reading = usage_of(&other);
            pending.extend(reading.with_values_attached(&other));
            if reading.form.subcommands != usage.form.subcommands {
                forms.push(self.suspect_as(&other, reading));
            }
        }
        if !pending.is_empty() {
            self.unknown("too many options that are not known come before its subcommand");
        }
        forms
    }

    pub(crate) fn suspect_one(&mut self, words: &[ShellWord]) -> Form {
        let usage = usage_of(words);
        self.suspect_other_readings(words, &usage);
        self.suspect_as(words, usage)
    }

    fn suspect_as(&mut self, words: &[ShellWord], usage: Usage) -> Form {
        for other in usage.respellings(words) {
            self.add(Command::suspected(other.iter().map(ShellWord::to_word).collect(), form_of(&other)));
        }
        let form = usage.form;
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

/// What `words` search for, if they are a search. `ssh` joins them again, so a pattern with a `;` may start a command.
fn patterns_among(words: &[ShellWord]) -> Vec<String> {
    let is_one_command =
        !words.is_empty() && !words.iter().any(|word| word.text.contains([';', '|', '&', '$', '`', '\n', '<', '>']));
    let usage = is_one_command.then(|| usage_of(words)).filter(|usage| usage.form.is_understood);
    usage.iter().flat_map(|usage| usage.with_role(Role::Pattern)).map(|word| word.text.clone()).collect()
}

/// With each quoted text as one word, since it may be a message or a pattern. Not if a shell may be given one to run.
pub fn with_quoted_text_joined(line: &str) -> String {
    let is_a_shell = |word: &str| is_among(RUNS_TEXT, &program_name(word));
    if line.contains("$(") || line.split(|c: char| c.is_whitespace() || ";|&({".contains(c)).any(is_a_shell) {
        return line.to_owned();
    }
    let mut quote = None;
    let joined = |c: char| {
        match quote {
            Some(open) if c == open => quote = None,
            Some(_) if c.is_whitespace() || ";|&(){}<>`".contains(c) => return '_',
            None if c == '\'' || c == '"' => quote = Some(c),
            _ => {}
        }
        c
    };
    line.chars().map(joined).collect()
}

/// By the words alone, with no look at the disk.
pub fn form_of(words: &[ShellWord]) -> Form {
    usage_of(words).form
}

fn usage_of(words: &[ShellWord]) -> Usage {
    let program = Program::named(&program_name(&words[0].text));
    program.map(|program| program.usage(words, &|_| false, &|_, _| Role::Task)).unwrap_or_default()
}

/// The worst that one of `forms` is known to do, if that is worse than any program might, with its verb.
pub fn worst(forms: &[Form]) -> Option<(Activity, Vec<String>)> {
    let worst = forms.iter().filter(|form| form.activity() >= Activity::Installs).max_by_key(|form| form.activity())?;
    Some((worst.activity(), [&worst.verb[..], &worst.beyond[..]].concat()))
}
