//! The shipped defaults: what is harmless enough not to ask about.
//!
//! They give way to every stricter rule, and a hook gives no opinion on what they cover.

use crate::arguments::Arguments;
use crate::call::Origin;
use crate::part::{FilePath, inside};
use crate::text::is_among;

/// An agent's tools for its own notes and plans. What a subagent does is held call by call.
const BOOKKEEPING_TOOLS: &str = "TodoWrite TodoRead TaskCreate TaskUpdate TaskGet TaskList TaskOutput TaskStop BashOutput \
                                 KillShell ToolSearch AskUserQuestion EnterPlanMode ExitPlanMode Agent Task ListAgents \
                                 ReportFindings StructuredOutput update_plan request_user_input write_todos \
                                 update_topic ask_user enter_plan_mode exit_plan_mode list_background_processes \
                                 read_background_output todo_write ask_user_question tool_search list_agents todo clarify \
                                 skills_list report_intent update_todo read_bash list_bash stop_bash todowrite todoread \
                                 question";

/// Files in a project that are not read without asking, and all that is below them.
const SECRET_FILES: &str = ".env .env.* *.env .envrc *.pem *.key *.p12 *.pfx *.jks *.keystore *.tfstate *.tfstate.* *.tfvars \
                            id_rsa* id_dsa* id_ecdsa* id_ed25519* .npmrc .netrc .pypirc .pgpass .htpasswd .git-credentials \
                            .ssh .aws .gnupg .kube .secrets secrets secrets.{json,yml,yaml,toml} credentials \
                            credentials.{json,yml,yaml,toml} service-account*.json";
const SAMPLE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".pub"];

/// Programs that only look, each with the options that would make it do more.
const LOOKING_PROGRAMS: &[(&str, &str)] = &[
    ("basename cat cd cmp cut dirname echo false head id ls nl paste pwd readlink realpath seq sleep stat", ""),
    ("tac tail tr true type uname wait which whoami test [ [[ :", ""),
    ("du wc md5sum sha256sum", "--files0-from -c --check"),
    ("diff", "-r --recursive -N --new-file -P --unidirectional-new-file -l --paginate"),
    ("file", "-C --compile -f --files-from -z -Z"),
    ("printf", "-v"),
    ("sort", "-o --output -T --temporary-directory --compress-program --files0-from"),
    ("tree", "-o -R -l"),
    ("grep egrep", "-R --dereference-recursive"),
    ("rg", "--pre --hostname-bin -z --search-zip -L --follow -u --unrestricted --no-ignore --hidden -."),
    ("find", "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls -files0-from -L -follow"),
];

const LOOKING_GIT: &str =
    "status log diff show blame shortlog rev-parse rev-list ls-files ls-tree describe merge-base grep";
const GIT_OPTIONS_THAT_ACT: &str =
    "--output --ext-diff --textconv --no-index --open-files-in-pager -O --help --untracked";
const LISTING_OPTIONS: &str = "-a -r -v -vv -l --all --list --remotes --verbose --show-current";

pub fn is_bookkeeping(tool: &str, args: &Arguments) -> bool {
    // A subagent on another machine would not pass this gate.
    is_among(BOOKKEEPING_TOOLS, tool) && args.string("isolation").is_none_or(|place| place == "worktree")
}

/// Not where the "project" is the home folder, or a folder above it.
pub fn applies_in(origin: &Origin) -> bool {
    let root = &origin.project.root;
    root != "/" && origin.user_home.as_ref().is_none_or(|home| inside(root, home).is_none())
}

pub fn may_read(file: &FilePath, origin: &Origin) -> bool {
    let root = &origin.project.root;
    applies_in(origin)
        && inside(root, &file.real).is_some()
        && !file.names().filter_map(|name| inside(root, name)).any(is_secret_file)
}

fn is_secret_file(relative: &str) -> bool {
    let relative = relative.to_lowercase();
    let is_secret = |step: &str| {
        !SAMPLE_ENDINGS.iter().any(|ending| step.ends_with(ending))
            && SECRET_FILES.split_whitespace().any(|pattern| fast_glob::glob_match(pattern, step))
    };
    // A remote's URL can hold a token.
    (relative.contains(".git/") && relative.ends_with("/config")) || relative.split('/').any(is_secret)
}

/// Whether a command changes nothing, whatever files it is given. `words` begins with the program.
pub fn only_looks(words: &[&str]) -> bool {
    match words {
        ["git", "--no-pager", rest @ ..] | ["git", rest @ ..] => match rest {
            [subcommand, rest @ ..] if is_among(LOOKING_GIT, subcommand) => lacks(rest, GIT_OPTIONS_THAT_ACT),
            ["branch" | "tag", rest @ ..] => rest.iter().all(|word| is_among(LISTING_OPTIONS, word)),
            ["stash" | "worktree", "list"] | ["remote"] => true,
            _ => false,
        },
        ["sed", "-n", lines, files @ ..] => {
            let is_range =
                lines.strip_suffix('p').is_some_and(|range| range.chars().all(|c| "0123456789,$".contains(c)));
            is_range && !files.iter().any(|file| file.starts_with('-'))
        }
        // A second file would be written to.
        ["uniq", rest @ ..] => rest.iter().all(|word| is_among("-c -d -u -i", word)),
        ["wc", rest @ ..] => lacks(rest, "--files0-from"),
        ["date", rest @ ..] => rest.iter().all(|word| *word == "-u" || word.starts_with('+')),
        ["set", rest @ ..] => {
            !rest.is_empty()
                && rest.iter().all(|word| is_among("-e -u -x -eu -eux -ex -o -eo -euo -euxo pipefail", word))
        }
        ["command", "-v", _] => true,
        [program, rest @ ..] => {
            LOOKING_PROGRAMS.iter().any(|(programs, acting)| is_among(programs, program) && lacks(rest, acting))
        }
        [] => false,
    }
}

/// Whether none of `options` is given: not cut short, not with more added, and not in a cluster.
fn lacks(arguments: &[&str], options: &str) -> bool {
    let gives = |argument: &str, option: &str| match (option.strip_prefix("--"), argument.strip_prefix("--")) {
        (Some(option), Some(given)) => {
            let given = given.split('=').next().unwrap_or(given);
            !given.is_empty() && (option.starts_with(given) || given.starts_with(option))
        }
        (None, None) if option.len() == 2 => argument.starts_with('-') && argument[1..].contains(&option[1..]),
        _ => argument == option,
    };
    !arguments.iter().any(|argument| options.split_whitespace().any(|option| gives(argument, option)))
}

/// Programs whose arguments are only text.
pub fn takes_no_files(program: &str) -> bool {
    is_among("echo printf tr sleep seq true false : set date basename dirname", program)
}

/// Which word of a command is a pattern or a delimiter, and so names no file.
pub fn pattern_operand(words: &[&str]) -> Option<usize> {
    if words[0] == "cut" {
        return words.iter().position(|word| word.len() == 3 && word.starts_with("-d"));
    }
    is_among("grep egrep rg", words[0]).then_some(())?;
    let is_plain_flags = |flags: &str| {
        flags.chars().all(|c| "nirlwcFEvoHhqsSIxABC0123456789".contains(c)) && !flags.ends_with(['A', 'B', 'C'])
    };
    let mut index = 1;
    loop {
        index += match *words.get(index)? {
            "-e" => return Some(index + 1).filter(|pattern| *pattern < words.len()),
            "-A" | "-B" | "-C" | "-m" | "-t" | "-g" | "--type" | "--glob" => 2,
            option if option.starts_with("--include=") || option.starts_with("--exclude") && option.contains('=') => 1,
            option if option.strip_prefix('-').is_some_and(is_plain_flags) && option.len() > 1 => 1,
            option if option.starts_with('-') => return None,
            _ => return lacks(&words[1..], "-e -f --regexp --file").then_some(index),
        };
    }
}
