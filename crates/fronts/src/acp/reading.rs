//! What Countersign takes one of the agent's requests to mean.

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, Dialect, Origin};
use countersign_core::files::{native, path_text};
use countersign_core::part::Part;
use countersign_core::text::one_line;
use countersign_gate::Question;
use countersign_home::disk::physical;

/// A change to a file, as the person is shown it.
#[derive(Clone)]
pub struct Edit {
    pub path: String,
    /// `None` if `new` can only be the whole file.
    pub old: Option<String>,
    pub new: String,
}

#[derive(Clone)]
pub struct Reading {
    pub call: Call,
    /// Where a command runs, if not in the conversation's folder.
    pub folder: Option<String>,
    /// Another tool that the call's name could mean.
    pub other_meaning: Option<Part>,
    pub edits: Vec<Edit>,
    /// Why this may not be all that the call does. Stricter rules still bind it.
    pub doubt: Option<&'static str>,
}

impl Reading {
    pub fn new(action: Action, args: Arguments) -> Self {
        let edit = |path: &String| match args.string("content") {
            Some(new) => Some(Edit { path: path.clone(), old: None, new }),
            None => Some(Edit {
                path: path.clone(),
                old: Some(args.string("old_string")?),
                new: args.string("new_string")?,
            }),
        };
        let edits = if let Action::Write { path } = &action { Vec::from_iter(edit(path)) } else { Vec::new() };
        Self { call: Call { action, args }, folder: None, other_meaning: None, edits, doubt: None }
    }

    /// For a request that can only be shown as it came.
    pub fn unknown(title: &str, args: Arguments) -> Self {
        let name = Some(one_line(title, 200)).filter(|name| !name.is_empty()).unwrap_or("an unnamed tool".into());
        Self::new(Action::Tool { name }, args).doubted("the agent does not say exactly what this does")
    }

    pub fn shell(command: String, folder: Option<String>, args: Arguments) -> Self {
        Self { folder, ..Self::new(Action::Shell { command, dialect: Dialect::NATIVE }, args) }
    }

    pub fn doubted(self, why: &'static str) -> Self {
        Self { doubt: Some(why), ..self }
    }

    pub fn question(&self, mut origin: Origin) -> Question<'static> {
        if let Some(folder) = &self.folder {
            origin.directory = path_text(&physical(&native(&origin.directory).join(folder)));
        }
        let further_part = self.other_meaning.clone().or(self.doubt.map(|why| Part::Unknown(why.into())));
        Question { further_part, ..Question::new(origin, self.call.clone()) }
    }
}

/// One word for the shell, whatever is in it.
pub fn quoted(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@%+,".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// A program and its arguments as a shell line. A shell that is only told to run one line is that line.
pub fn line_of(words: &[String]) -> String {
    let is_shell =
        |program: &str| ["sh", "bash", "/bin/sh", "/bin/bash", "/usr/bin/sh", "/usr/bin/bash"].contains(&program);
    match words {
        [program, flag, line] if is_shell(program) && ["-c", "-lc"].contains(&flag.as_str()) => line.clone(),
        _ => words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
    }
}
