//! Reads plain PowerShell commands and pipelines.
//!
//! The line may be given to cmd instead, so it is accepted only if what either would do with it is certain.

use countersign_core::part::Part;
use countersign_core::text::is_among;

use crate::Surroundings;
use crate::bash::{self, Analysis, Folders};
use crate::powershell_words::{self as words, Command};
use crate::programs::{Program, Role, Usage};
use crate::word::ShellWord;

/// cmd takes no longer line.
const MAX_LINE_BYTES: usize = 8191;

const ALIASES: [(&str, &str); 26] = [
    ("get-childitem", "ls dir gci"),
    ("get-content", "cat type gc"),
    ("get-item", "gi"),
    ("get-location", "pwd gl"),
    ("get-command", "gcm"),
    ("get-process", "gps"),
    ("set-location", "cd chdir sl"),
    ("select-string", "sls"),
    ("select-object", "select"),
    ("sort-object", "sort"),
    ("group-object", "group"),
    ("measure-object", "measure"),
    ("format-table", "ft"),
    ("format-list", "fl"),
    ("write-output", "echo"),
    ("start-sleep", "sleep"),
    ("tee-object", "tee"),
    ("add-content", "ac"),
    ("new-item", "ni md mkdir"),
    ("copy-item", "cp copy cpi"),
    ("move-item", "mv move mi"),
    ("remove-item", "rm del erase rd rmdir ri"),
    ("resolve-path", "rvpa"),
    ("invoke-expression", "iex"),
    ("invoke-webrequest", "iwr"),
    ("invoke-restmethod", "irm"),
];
const VERBS: &str = "get set add new copy move remove select sort group measure where foreach format out write test \
                     resolve split join start stop tee invoke register convertto convertfrom";

/// These work on what is piped in, and take no file's name from it.
const FILTERS: &str = "select-object sort-object group-object measure-object get-unique where-object format-table \
                       format-list format-wide out-string out-null out-host convertto-json convertfrom-json \
                       write-output write-host";
/// Given files down a pipeline, `select-string` opens them. These give it text.
const GIVE_TEXT: &str = "get-content select-string write-output";
/// Every operand of these has the same role, so a list is as good as several words.
const TAKE_LISTS: &str = "get-content get-childitem get-item test-path remove-item";
/// Under any of their names, more words make these show no file and change nothing.
const IGNORE_MORE_WORDS: &str = "get-childitem get-location set-location write-output start-sleep";

/// To cmd these are commands of its own that open files, with `/` before a switch and no option that takes a value.
const CMDS_OWN: &str = "type del erase rd rmdir md mkdir copy move";
/// Described programs whose names mean something else to PowerShell, to cmd or on Windows.
const FALSE_FRIENDS: &str = ". find sort where set start date time timeout more tree fc comp compare expand print sc man \
                             help history mount ps kill clear pushd popd rename replace convert write r h for if break \
                             exit return continue trap shift cd";
/// The same unless `.exe` follows.
const SHADOWED: &str = "curl wget diff";

/// `None` for a line that is not plain.
pub fn parts(line: &str, here: &Surroundings<'_>) -> Option<Vec<Part>> {
    if line.len() > MAX_LINE_BYTES {
        return None;
    }
    let commands = words::commands(line)?;
    let (mut analysis, mut at) = (Analysis::new(line, here), Folders::of_call(here));
    // The cmdlet that began the pipeline, if one did.
    let mut source = None;
    for (index, command) in commands.iter().enumerate() {
        let name = command.words[0].text.to_lowercase();
        let cmdlet = cmdlet_named(&name);
        if !command.is_piped {
            source.clone_from(&cmdlet);
        }
        let read = |command: &Command| match &cmdlet {
            Some(cmdlet) => cmdlet_words(cmdlet, &name, command, source.as_deref()),
            None => program_words(&name, command),
        };
        if is_in_folder(&name, &at, here) {
            return None;
        }
        analysis.is_piped = command.is_piped;
        let after = analysis.command(Vec::new(), &read(command)?, &[], &at).either();
        let matters_in_cmd = cmdlet.as_ref().is_none_or(|full| *full != name && !is_among(IGNORE_MORE_WORDS, full));
        if matters_in_cmd && let Some(joined) = words::as_cmd_reads(&commands[index..]) {
            analysis.command(Vec::new(), &read(&joined)?, &[], &at);
        }
        for spelling in other_spellings(command, cmdlet.as_deref()) {
            // A cmdlet's files are known by now, and under its aliases other programs are described.
            match cmdlet {
                Some(_) => drop(analysis.suspect_one(&spelling)),
                None => drop(analysis.suspect_command(&spelling, &at)),
            }
        }
        at = after;
    }
    Some(analysis.parts)
}

fn cmdlet_named(name: &str) -> Option<String> {
    if let Some((cmdlet, _)) = ALIASES.iter().find(|(_, aliases)| is_among(aliases, name)) {
        return Some((*cmdlet).to_owned());
    }
    name.split_once('-').is_some_and(|(verb, _)| is_among(VERBS, verb)).then(|| name.to_owned())
}

/// cmd looks for a program in the current folder first.
fn is_in_folder(name: &str, at: &Folders, here: &Surroundings<'_>) -> bool {
    let Folders::Among(folders) = at else { return true };
    let files = ["", ".com", ".exe", ".bat", ".cmd"].map(|ending| format!("{name}{ending}"));
    let mut runnable = files.iter().filter(|file| file.contains('.') && !file.contains(['/', '\\']));
    runnable.any(|file| folders.iter().any(|folder| here.files.kind(&folder.join(file)).is_some()))
}

/// For stricter rules, which may name a cmdlet as it was typed or by any alias, and a file with either slash.
fn other_spellings(command: &Command, cmdlet: Option<&str>) -> Vec<Vec<ShellWord>> {
    let rest = || command.words[1..].iter().map(|word| word.text.as_str());
    if cmdlet.is_none() && !rest().any(|text| text.contains('\\')) {
        return Vec::new();
    }
    let names = aliases_of(cmdlet).chain([command.words[0].text.as_str()]);
    names.map(|name| [name].into_iter().chain(rest()).map(|text| literal(&text.replace('\\', "/"))).collect()).collect()
}

fn aliases_of<'a>(cmdlet: Option<&str>) -> impl Iterator<Item = &'a str> {
    ALIASES.iter().filter(move |(full, _)| Some(*full) == cmdlet).flat_map(|(_, all)| all.split(' '))
}

/// For stricter rules: the commands that can be seen in a line that is not plain, one to a line, under each of their names.
pub fn visible_commands(line: &str) -> String {
    let line = bash::with_quoted_text_joined(&line.replace('\\', "/"));
    let mut all = Vec::new();
    for piece in line.split([';', '|', '&', '\n', '(', ')', '{', '}']).map(str::trim) {
        let assigned = piece.strip_prefix('$').and_then(|rest| rest.split_once('='));
        let mut pieces = assigned.map_or(piece, |(_, value)| value.trim()).split('>');
        let command = pieces.next().unwrap_or("");
        let (name, rest) = command.split_once(' ').unwrap_or((command, ""));
        let cmdlet = cmdlet_named(&name.to_lowercase());
        all.push(piece.to_owned());
        all.extend(pieces.filter_map(|target| target.split_whitespace().next()).map(|file| format!("out-file {file}")));
        let names = aliases_of(cmdlet.as_deref()).chain(cmdlet.as_deref()).chain([name]);
        all.extend(names.map(|name| format!("{name} {rest}")));
    }
    all.join("\n")
}

fn cmdlet_words(cmdlet: &str, typed_as: &str, command: &Command, source: Option<&str>) -> Option<Vec<ShellWord>> {
    let is_filter = is_among(FILTERS, cmdlet);
    let takes_the_pipe = match cmdlet {
        "select-string" => source.is_none_or(|source| is_among(GIVE_TEXT, source)),
        // One of a process's properties leads to the environment.
        "select-object" | "convertto-json" => source != Some("get-process"),
        _ => is_filter || is_among("out-file tee-object", cmdlet),
    };
    if (command.is_piped && !takes_the_pipe) || (command.has_list && !is_filter && !is_among(TAKE_LISTS, cmdlet)) {
        return None;
    }
    let mut words = vec![ShellWord::literal(cmdlet)];
    for word in &command.words[1..] {
        let text = match word.text.strip_prefix('-') {
            // In quotes it is a value, whatever it looks like.
            Some(_) if word.quote.is_some() => return None,
            Some(name) => parameter(name)?,
            None => word.text.replace('\\', "/"),
        };
        let is_more_to_cmd = match typed_as {
            "sort" => !text.starts_with('-'),
            "dir" => word.text.starts_with('/'),
            _ if !is_among(CMDS_OWN, typed_as) => false,
            _ if text.starts_with('-') => !is_among("-recurse -force", &text),
            _ => word.text.contains(['=', '+']) || (word.text.contains('/') && typed_as != "type"),
        };
        if is_more_to_cmd {
            return None;
        }
        words.push(literal(&text));
    }
    let usage = usage_of(&words)?;
    if !usage.form.is_understood || !usage.arguments.iter().all(|(role, word)| is_certain(*role, &word.text)) {
        return None;
    }
    if cmdlet == "set-location" {
        return Some(vec![ShellWord::literal("cd"), usage.with_role(Role::Folder).next()?.clone()]);
    }
    Some(words)
}

/// In full and in lower case. Any other that is cut short is not described, and so not understood.
fn parameter(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphabetic()) {
        return None;
    }
    let whole = ["recurse", "force"].into_iter().find(|whole| whole.starts_with(&name) && name != "f");
    Some(format!("-{}", whole.unwrap_or(&name)))
}

/// Whether a cmdlet's argument is no file, or the very file that it spells.
fn is_certain(role: Role, text: &str) -> bool {
    if is_text(role) || role == Role::Url {
        return true;
    }
    // Any other colon may name a provider, such as the environment or the registry, or a file's stream.
    let has_drive =
        cfg!(windows) && matches!(text.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    let path = if has_drive { &text[2..] } else { text };
    // A wildcard matches hidden files too, in any case, and quotes do not stop it.
    let last_step = path.rsplit('/').next().filter(|_| role == Role::Name).unwrap_or("");
    !path.contains(':') && !leaves_the_drive(text) && !has_wildcard(&path[..path.len() - last_step.len()])
}

fn program_words(name: &str, command: &Command) -> Option<Vec<ShellWord>> {
    let is_path = name.contains(['/', '\\']);
    let bare = name.strip_suffix(".exe").or(name.strip_suffix(".cmd")).unwrap_or(name);
    if command.has_list || is_among(FALSE_FRIENDS, bare) || is_among(SHADOWED, name) {
        return None;
    }
    // A batch file, as npm is, has cmd read its arguments again. A backslash before a quote joins two words.
    let is_misread = |word: &words::Word| {
        word.text.contains('|')
            || (word.text.ends_with('\\') && word.text.contains(' '))
            || leaves_the_drive(&word.text)
    };
    if command.words.iter().any(is_misread) || has_wildcard(name) || (name.contains(':') && !cfg!(windows)) {
        return None;
    }
    let program = if is_path { command.words[0].text.replace('\\', "/") } else { bare.to_owned() };
    let arguments = command.words[1..].iter().map(|word| literal(&word.text));
    let words: Vec<_> = std::iter::once(literal(&program)).chain(arguments).collect();
    // On Windows each program expands wildcards in its own way.
    let has_none = !words.iter().any(|word| has_wildcard(&word.text));
    if is_path {
        return has_none.then_some(words);
    }
    // A name that is not described may be one of PowerShell's many other aliases.
    let usage = usage_of(&words)?;
    let are_texts = usage.arguments.iter().all(|(role, word)| is_text(*role) || !has_wildcard(&word.text));
    (has_none || (are_texts && usage.launches.is_empty())).then_some(words)
}

fn usage_of(words: &[ShellWord]) -> Option<Usage> {
    Some(Program::named(&words[0].text)?.usage(words, &|_| false, &|_, _| Role::Task))
}

fn literal(text: &str) -> ShellWord {
    let starts_at_home = text == "~" || text.starts_with("~/") || text.starts_with("~\\");
    ShellWord { starts_at_home, ..ShellWord::literal(text) }
}

fn is_text(role: Role) -> bool {
    matches!(role, Role::Word | Role::Text | Role::Pattern | Role::Include | Role::Exclude)
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// A network share; or, on Windows, a switch or a path from a root that Git Bash would take for another.
fn leaves_the_drive(text: &str) -> bool {
    let slashed = text.replace('\\', "/");
    slashed.starts_with("//") || slashed.contains("=//") || (cfg!(windows) && text.starts_with('/'))
}
