//! What an agent's own tools do, in the terms that rules use.

use std::path::Path;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Access, Action, Call, Dialect, SearchTerms};
use serde_json::Value;

use super::searches::{Grep, with_terms};

const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

/// Each names the argument that it acts on. Where several are given, with spaces between, it may be any.
pub enum Tool {
    /// It runs `command`, in the folder that this argument may name.
    Shell(&'static str),
    /// The same, from an agent that runs Bash on Windows too.
    Bash(&'static str),
    /// The same in a dialect that is not parsed.
    OtherShell,
    Read(&'static str),
    /// It lists these folders, or the current one.
    List(&'static str),
    /// The same, with a `pattern` that can lead out of them.
    Glob(&'static str),
    Grep(Grep),
    /// It prints every file that these globs match.
    ReadMatching(&'static str),
    Write(&'static str),
    /// A patch with `*** Update File:` headings. It may also name a file in `path`.
    Patch(&'static str),
    Fetch(&'static str),
    /// Text with URLs in it.
    FetchMentioned(&'static str),
}

/// With the folder that a command runs in. `None` if the arguments are not as expected.
pub fn translate(tool: &Tool, args: &Arguments) -> Option<(Call, Option<String>)> {
    let fields = args.fields();
    // One text or a list of them. No texts at all if the argument is absent.
    let texts = |keys: &str| {
        let each = keys.split(' ').filter_map(|key| fields.get(key)).map(|raw| {
            match serde_json::from_str(raw.get()).ok()? {
                Value::Null => Some(Vec::new()),
                Value::String(text) => Some(vec![text]),
                list => serde_json::from_value::<Vec<String>>(list).ok(),
            }
        });
        each.collect::<Option<Vec<_>>>().map(|lists| lists.concat())
    };
    let folders = |keys| texts(keys).map(|folders| if folders.is_empty() { vec![".".into()] } else { folders });
    let shell = |dialect| Some(Action::Shell { command: args.string("command")?, dialect });
    let call = |action| Call { action, args: args.clone() };
    let search =
        |paths, terms: Vec<_>| Some((Call { action: Access::Read.to(paths)?, args: with_terms(args, &terms)? }, None));
    let action = match tool {
        Tool::Shell(folder) | Tool::Bash(folder) => {
            let dialect = if matches!(tool, Tool::Bash(_)) { Dialect::Bash } else { Dialect::NATIVE };
            let folder = texts(folder).filter(|all| all.iter().all(|one| *one == all[0]))?.pop();
            return Some((call(shell(dialect)?), folder));
        }
        Tool::OtherShell => shell(Dialect::Other),
        Tool::Read(keys) => Access::Read.to(texts(keys)?),
        Tool::List(keys) => Access::Read.to(folders(keys)?),
        Tool::Glob(keys) => {
            let pattern = args.string("pattern")?;
            Access::Read.to(folders(keys)?.iter().map(|folder| glob_start(folder, &pattern)).collect())
        }
        Tool::Grep(grep) => return search(folders(grep.folders)?, vec![grep.terms(args, texts(grep.globs)?)]),
        Tool::ReadMatching(keys) => {
            let globs: Vec<_> = texts(keys)?.iter().map(|glob| glob.replace('\\', "/")).collect();
            // Its globs can say more than ours.
            if globs.iter().any(|glob| {
                glob.starts_with('!') || ["@(", "+(", "!(", "*(", "?("].iter().any(|mark| glob.contains(mark))
            }) {
                return None;
            }
            let terms_of = |glob: &String| SearchTerms {
                folder: Some(glob_start(".", glob)),
                pattern: None,
                globs: vec![glob.clone()],
                reads_ignored: true,
            };
            let terms: Vec<_> = globs.iter().filter(|glob| glob.contains(GLOB_MARKS)).map(terms_of).collect();
            // A file may have brackets in its name.
            let files = globs.into_iter().filter(|glob| !glob.contains('*'));
            return search(terms.iter().filter_map(|terms| terms.folder.clone()).chain(files).collect(), terms);
        }
        Tool::Write(keys) => Access::Write.to(texts(keys)?),
        Tool::Patch(keys) => Access::Write.to([texts("path")?, patched_files(&texts(keys)?.join("\n"))?].concat()),
        Tool::Fetch(keys) => Access::Fetch.to(texts(keys)?),
        Tool::FetchMentioned(keys) => {
            let text = texts(keys)?.join(" ");
            Access::Fetch.to(text.split_whitespace().filter(|word| word.contains("://")).map(str::to_owned).collect())
        }
    };
    Some((call(action?), None))
}

/// The folder that a glob lists.
fn glob_start(folder: &str, pattern: &str) -> String {
    let pattern = if cfg!(windows) { &pattern.replace('\\', "/") } else { pattern };
    let (fixed, varying) = pattern.split_at(pattern.find(GLOB_MARKS).unwrap_or(pattern.len()));
    if varying.contains("..") || (fixed.is_empty() && (varying.contains("{/") || varying.contains(",/"))) {
        return "/".into();
    }
    Path::new(folder).join(fixed.rfind('/').map_or("", |slash| &fixed[..=slash])).to_string_lossy().into_owned()
}

/// Reads headings as loosely as any agent does. `None` if there is one that is not known.
fn patched_files(patch: &str) -> Option<Vec<String>> {
    let mut files = Vec::new();
    for line in patch.split(['\n', '\r']) {
        let Some(heading) = line.trim().strip_prefix("***") else { continue };
        let (kind, file) = heading.split_once(':').unwrap_or((heading, ""));
        match kind.split_whitespace().collect::<String>().to_lowercase().as_str() {
            "addfile" | "updatefile" | "deletefile" | "moveto" => files.push(file.trim().to_owned()),
            "movefile" => files.extend(file.split("->").map(|file| file.trim().to_owned())),
            "beginpatch" | "endpatch" | "endoffile" => {}
            // With a space before it, it is a line of the file.
            _ if line.starts_with(' ') => {}
            _ => return None,
        }
    }
    Some(files)
}
