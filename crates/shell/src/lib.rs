//! Splits a call into its parts: each program that it would start, and each file, URL or tool that it would use.
//!
//! It knows the shells' grammars and what programs do. It sees the disk only through [`Files`].

mod bash;
mod git;
mod guard;
mod powershell;
mod powershell_words;
mod programs;
mod scripts;
mod tool_search;
mod word;

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use countersign_core::call::{Access, Action, Call, Dialect, McpTool, Naming, Origin};
use countersign_core::files::{Files, Kind, is_remote, lexical, native, path_text};
use countersign_core::part::{FilePath, Part, inside};
use countersign_core::places::Place;
use countersign_core::rule::normal_url;
use countersign_core::spelling::Spelling;
use countersign_core::text::is_among;

use self::guard::Guarded;
pub use self::guard::{AgentFiles, Guard, HookFiles};
pub use self::programs::mistake_in;

/// Several times what the longest line that is parsed has in real use. It keeps a request within a relay's limit.
const MAX_PARTS: usize = 250_000;

/// Paths that mean something else in each process.
const PER_PROCESS: [&str; 6] =
    ["/proc/self", "/proc/thread-self", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

#[derive(Debug, thiserror::Error)]
pub enum BadCall {
    #[error("a gate cannot ask for a change to Countersign")]
    Admin,
    #[error("the command names more than 250,000 programs and files; split it up")]
    TooManyParts,
}

pub fn parts(call: &Call, origin: &Origin, files: &dyn Files, guard: &Guard) -> Result<Vec<Part>, BadCall> {
    let here = Surroundings::new(origin, files, guard);
    let mut parts = match &call.action {
        Action::Shell { command, dialect: Dialect::Bash } => bash::parts(command, &here),
        Action::Shell { command, dialect: Dialect::Other } => powershell::parts(command, &here).unwrap_or_else(|| {
            let mut analysis = bash::Analysis::new(command, &here);
            analysis.unknown("in this shell, a line that is not plain is only compared as a whole");
            analysis.suspect_text(&powershell::visible_commands(command), &bash::Folders::of_call(&here));
            let ours = command.split_whitespace().find_map(|word| here.guard_suspect(word));
            analysis.parts.into_iter().chain(ours).collect()
        }),
        Action::Read { path } => here.access(Access::Read, path),
        Action::Write { path } => here.access(Access::Write, path),
        Action::Fetch { url } => here.access(Access::Fetch, url),
        Action::Several { access, subjects } => {
            subjects.iter().flat_map(|subject| here.access(*access, subject)).take(MAX_PARTS + 1).collect()
        }
        Action::Mcp(tool) => readings(tool).into_iter().map(Part::Mcp).collect(),
        Action::Tool { name } => vec![Part::Tool(name.clone())],
        Action::Server { name, digest } => vec![Part::Server { name: name.clone(), digest: *digest }],
        Action::Admin { .. } => return Err(BadCall::Admin),
        Action::Question { .. } | Action::Plan { .. } | Action::Reply { .. } => Vec::new(),
    };
    parts.extend(tool_search::parts(call, &parts, &here));
    for part in &mut parts {
        if let Part::Search(search) = part {
            search.worktrees = here.worktrees_in(&search.folder.real);
        }
    }
    if parts.len() > MAX_PARTS {
        return Err(BadCall::TooManyParts);
    }
    Ok(parts)
}

/// Where a shell that outlasts its commands may be after `line`. `None` if that is only known at run time.
pub fn folders_after(
    line: &str,
    has_succeeded: bool,
    origin: &Origin,
    files: &dyn Files,
    guard: &Guard,
) -> Option<Vec<PathBuf>> {
    let here = Surroundings::new(origin, files, guard);
    bash::folders_after(line, has_succeeded, &here)
}

/// A line with no such part leaves the shell where it is.
pub fn may_change_folder(part: &Part) -> bool {
    match part {
        Part::Command(command) => command.words[0].known().is_none_or(|name| is_among("cd pushd popd chdir", name)),
        other => matches!(other, Part::Unknown(_)),
    }
}

/// Whether a program's first operand says what it does.
pub fn has_subcommands(program: &str) -> bool {
    programs::Program::named(program).is_some_and(|program| program.has_subcommands())
}

/// Each server and tool that the name could mean, so that a stricter rule on any of them binds the call.
fn readings(tool: &McpTool) -> Vec<McpTool> {
    /// No agent offers its model a longer name.
    const LONGEST_NAME: usize = 256;
    let mut readings = vec![tool.clone()];
    if tool.naming == Naming::Ambiguous {
        let joined = format!("{}__{}", tool.server, tool.tool);
        let splits = (0..joined.len().min(LONGEST_NAME)).filter(|at| joined.as_bytes()[*at..].starts_with(b"__"));
        readings.extend(splits.map(|at| McpTool {
            server: joined[..at].into(),
            tool: joined[at + 2..].into(),
            ..*tool
        }));
        readings.dedup();
    }
    readings
}

/// The machine as a call sees it.
pub(crate) struct Surroundings<'a> {
    pub origin: &'a Origin,
    pub files: &'a dyn Files,
    guard: &'a Guard,
    guarded: Guarded,
    worktrees: OnceCell<Vec<String>>,
    /// Those that the line makes.
    pub new_worktrees: RefCell<Vec<String>>,
}

impl<'a> Surroundings<'a> {
    fn new(origin: &'a Origin, files: &'a dyn Files, guard: &'a Guard) -> Self {
        let (guarded, worktrees, new_worktrees) = Default::default();
        Self { origin, files, guard, guarded, worktrees, new_worktrees }
    }

    fn access(&self, access: Access, subject: &str) -> Vec<Part> {
        match access {
            Access::Read => self.named_file(subject, Part::Read),
            Access::Write => self.named_file(subject, Part::Write),
            Access::Fetch => match normal_url(subject) {
                Some(url) => vec![Part::Fetch(url.into())],
                None => vec![Part::Unknown("it is not an http or https URL".into())],
            },
        }
    }

    fn named_file(&self, name: &str, kind: fn(FilePath) -> Part) -> Vec<Part> {
        let mut parts = self.file_parts(&self.absolute(name), kind);
        // Some agents on Windows take `/c/work` as Git Bash does, and some as a folder on the current drive.
        if cfg!(windows)
            && name.starts_with('/')
            && let Some(other) = Spelling::NATIVE.in_bash(name)
        {
            parts.extend(self.file_parts(other.as_ref(), kind));
        }
        parts
    }

    pub fn absolute(&self, path: &str) -> PathBuf {
        match (path.strip_prefix('~'), &self.origin.user_home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
                native(&format!("{home}{rest}")).into()
            }
            _ => native(&self.origin.directory).join(native(path)),
        }
    }

    /// The file that `path` names. With `..` after a link there are two, depending on who applies the `..`.
    pub fn file_parts(&self, path: &Path, kind: fn(FilePath) -> Part) -> Vec<Part> {
        let spelt = lexical(path);
        let mut real = vec![self.physical(path)];
        if spelt != path {
            real.push(self.physical(&spelt));
            real.dedup();
        }
        let mut parts = Vec::new();
        let is_remote = real.iter().any(|real| is_remote(real));
        for real in real {
            let (alias, real) = ((real != spelt).then(|| path_text(&spelt)), path_text(&real));
            let aliases = Vec::from_iter(alias.filter(|alias| *alias != real));
            let usual = self.usual_name(&real, aliases.first());
            let mut part = kind(FilePath { aliases, twin: self.twin(&real), usual, ..FilePath::new(real) });
            if let Part::Read(file) = &mut part
                && file.place(self.origin) == Place::Elsewhere
            {
                file.folder = self.folder_around(native(&file.real));
            }
            parts.extend(self.guard_file(&part));
            parts.push(part);
        }
        // A folder whose name is not UTF-8 is known by another name, under which its links cannot be seen.
        let is_misspelt = self.origin.directory.contains(char::REPLACEMENT_CHARACTER)
            && self.files.kind(native(&self.origin.directory)).is_none();
        if is_remote
            || is_misspelt
            || PER_PROCESS.iter().any(|folder| spelt.starts_with(folder))
            || path_text(path).contains('\0')
        {
            parts.push(Part::Unknown("the file is only known when it is opened".into()));
        }
        parts
    }

    /// The file that the kernel would open.
    pub fn file(&self, path: &Path) -> FilePath {
        let real = path_text(&self.physical(path));
        FilePath { twin: self.twin(&real), ..FilePath::new(real) }
    }

    fn usual_name(&self, real: &str, spelt: Option<&String>) -> Option<String> {
        // The links at the top of a Mac's disk lead into `/private`.
        let names = spelt.map(String::as_str).into_iter().chain(real.strip_prefix("/private"));
        names.filter(|_| cfg!(unix)).find_map(|name| {
            let top = format!("/{}", name.strip_prefix('/')?.split('/').next()?);
            let target = path_text(&self.physical(Path::new(&top)));
            let rest = inside(&target, real).filter(|_| target != top)?;
            Some(format!("{top}/{rest}").trim_end_matches('/').to_owned())
        })
    }

    fn worktrees(&self) -> &[String] {
        self.worktrees.get_or_init(|| git::worktrees(&self.origin.project.root, self.files))
    }

    /// The project's other worktrees below `folder`.
    fn worktrees_in(&self, folder: &str) -> Vec<String> {
        let is_below = |top: &&String| inside(folder, top).is_some_and(|way| !way.is_empty());
        self.worktrees().iter().filter(|top| **top != self.origin.project.root).filter(is_below).cloned().collect()
    }

    fn twin(&self, real: &str) -> Option<String> {
        let (root, worktrees) = (&self.origin.project.root, self.worktrees());
        let holds_home = |top: &&String| self.origin.user_home.as_ref().is_some_and(|home| inside(top, home).is_some());
        let new_worktrees = self.new_worktrees.borrow();
        let holding = worktrees
            .iter()
            .chain(&*new_worktrees)
            .filter(|top| !holds_home(top))
            .chain([root])
            .filter_map(|top| Some((top, inside(top, real)?)));
        let (top, rest) = holding.max_by_key(|(top, _)| top.len())?;
        (top != root).then(|| format!("{root}/{rest}").trim_end_matches('/').to_owned())
    }

    /// The repository that `path` is in, or itself if it is a folder.
    fn folder_around(&self, path: &Path) -> Option<String> {
        let is_below_home =
            |top: &String| self.origin.user_home.as_ref().is_none_or(|home| inside(top, home).is_none());
        let is_folder = self.files.kind(path).map_or(path.extension().is_none(), |kind| kind == Kind::Folder);
        git::checkout_around(path, self.files)
            .map(path_text)
            .filter(is_below_home)
            .or_else(|| is_folder.then(|| path_text(path)))
    }

    /// Where `path` leads. On a disk that cannot be seen, a file is known only by its name.
    pub fn physical(&self, path: &Path) -> PathBuf {
        // The call's folder has had its links followed already.
        let directory = native(&self.origin.directory);
        let real = match path.strip_prefix(directory) {
            Ok(rest) => self.files.follow(directory, rest),
            Err(_) => self.files.real_path(path),
        };
        real.unwrap_or_else(|_| lexical(path))
    }
}
