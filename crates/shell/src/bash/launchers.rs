//! Programs that run other programs, and where in their arguments the other program begins.

use countersign_core::text::is_among;

use super::words::ShellWord;

/// How to get past a launcher's own options.
struct Launcher {
    names: &'static str,
    flags: &'static str,
    /// Options that take a value.
    valued: &'static str,
    /// Operands before the command.
    operands: usize,
    /// It adds nothing of its own to the command, so the defaults let it through.
    is_transparent: bool,
}

const fn transparent(names: &'static str, flags: &'static str, valued: &'static str, operands: usize) -> Launcher {
    Launcher { names, flags, valued, operands, is_transparent: true }
}

const fn powerful(names: &'static str, flags: &'static str, valued: &'static str, operands: usize) -> Launcher {
    Launcher { names, flags, valued, operands, is_transparent: false }
}

const LAUNCHERS: &[Launcher] = &[
    transparent("command builtin", "", "", 0),
    transparent("time", "-p", "", 0),
    transparent("exec", "", "", 0),
    transparent("env", "", "-u --unset", 0),
    transparent("timeout", "--foreground --preserve-status -v --verbose", "-k --kill-after -s --signal", 1),
    transparent("nice", "", "-n --adjustment", 0),
    transparent("stdbuf", "", "-i -o -e --input --output --error", 0),
    transparent(
        "xargs",
        "-0 --null -r --no-run-if-empty -t --verbose -x",
        "-n --max-args -P --max-procs -I -d --delimiter -L",
        0,
    ),
    powerful("nohup busybox unbuffer caffeinate chronic", "", "", 0),
    powerful("setsid", "-f --fork -w --wait", "", 0),
    powerful("ionice", "-t", "-c -n", 0),
    powerful("taskset", "-c", "", 1),
    powerful("flock", "-n -s -x -e -o", "-w -E", 1),
    powerful("sudo doas", "-n -E -H -k -S", "-u --user -g --group", 0),
];

const SHELLS: &str = "bash sh dash zsh ksh ash mksh";

/// They run their arguments too, in ways that are not followed here. So they always ask.
const OPAQUE: &str = "watch su runuser pkexec chroot unshare nsenter strace ltrace parallel script chrt entr xvfb-run \
                      systemd-run at batch coproc fish csh tcsh pwsh powershell cmd gdb valgrind faketime prlimit";

/// An `allow` for one of these covers what it runs, as for any program. A stricter rule looks inside.
const CARRIERS: &str = "ssh docker podman kubectl npx pnpx bunx uv uvx poetry pipenv pdm hatch conda bundle pnpm yarn npm \
                        rustup mise direnv nix nix-shell tmux screen hyperfine";

const GIT_CARRIERS: &str = "submodule rebase bisect filter-branch difftool";

pub enum Launch {
    /// The program starts nothing that its arguments name.
    Nothing,
    Command {
        start: usize,
        is_transparent: bool,
    },
    /// A shell, and the argument that it runs.
    Script(usize),
    /// A shell that runs its standard input.
    Input,
    /// The commands of `find`'s actions.
    Actions(Vec<std::ops::Range<usize>>),
    Carried,
    Opaque,
}

/// `words` begins with `program`.
pub fn launch(program: &str, words: &[ShellWord]) -> Launch {
    if is_among(SHELLS, program) {
        return shell(words);
    }
    match LAUNCHERS.iter().find(|launcher| is_among(launcher.names, program)) {
        _ if program == "find" => find(words),
        _ if program == "command"
            && words.get(1).and_then(ShellWord::known).is_some_and(|flag| flag.eq_ignore_ascii_case("-v")) =>
        {
            Launch::Nothing
        }
        Some(launcher) => match launcher.command_start(words) {
            Some(start) if start < words.len() => Launch::Command { start, is_transparent: launcher.is_transparent },
            Some(_) => Launch::Nothing,
            None => Launch::Opaque,
        },
        None if is_among(OPAQUE, program) => Launch::Opaque,
        None if is_among(CARRIERS, program) => Launch::Carried,
        None if program == "git" && words.iter().take(6).any(|word| is_among(GIT_CARRIERS, &word.text)) => {
            Launch::Carried
        }
        None => Launch::Nothing,
    }
}

impl Launcher {
    /// `None` at anything that it does not know.
    fn command_start(&self, words: &[ShellWord]) -> Option<usize> {
        let mut index = 1;
        while let Some(word) = words.get(index).filter(|word| word.text.starts_with('-')) {
            let option = word.known()?;
            let name = if option.starts_with("--") { option.split('=').next()? } else { option.get(..2)? };
            index += 1;
            if option == "--" {
                break;
            } else if is_among(self.valued, option) {
                index += 1;
            } else if !is_among(self.flags, option) && !is_among(self.valued, name) {
                return None;
            }
        }
        let start = index + self.operands;
        let is_settled = words.iter().take(start).all(|word| word.known().is_some());
        (is_settled && !words.get(start).is_some_and(|word| word.text.starts_with('-'))).then_some(start)
    }
}

fn shell(words: &[ShellWord]) -> Launch {
    let (mut index, mut has_script) = (1, false);
    while let Some(word) = words.get(index) {
        match word.known() {
            Some("-o") if words.get(index + 1).and_then(ShellWord::known) == Some("pipefail") => index += 1,
            Some("--norc" | "--noprofile" | "--login" | "--version") => {}
            Some(flags)
                if flags.len() > 1
                    && flags.strip_prefix('-').is_some_and(|flags| flags.chars().all(|c| "celuxn".contains(c))) =>
            {
                has_script |= flags.contains('c');
            }
            Some(other) if !other.starts_with(['-', '+']) && has_script => return Launch::Script(index),
            Some(file) if !file.starts_with(['-', '+']) && !file.contains("dev/") && !file.contains("proc/") => {
                return Launch::Nothing;
            }
            _ => return Launch::Opaque,
        }
        index += 1;
    }
    Launch::Input
}

fn find(words: &[ShellWord]) -> Launch {
    // A word that is not known yet could be an action.
    if words.iter().any(|word| {
        word.is_run_time || (word.has_glob && word.text.starts_with(['*', '?', '[', '-']) && !word.text.contains('.'))
    }) {
        return Launch::Opaque;
    }
    let (mut actions, mut start) = (Vec::new(), None);
    for (index, word) in words.iter().enumerate() {
        match (word.text.as_str(), start) {
            ("-execdir" | "-okdir", _) => return Launch::Opaque,
            ("-exec" | "-ok", None) => start = Some(index + 1),
            ("-exec" | "-ok", Some(_)) => return Launch::Opaque,
            (";", Some(_)) => actions.extend(start.take().map(|first| first..index)),
            ("+", Some(_)) if words[index - 1].text == "{}" => actions.extend(start.take().map(|first| first..index)),
            _ => {}
        }
    }
    match (start, actions.is_empty()) {
        (Some(_), _) => Launch::Opaque,
        (None, true) => Launch::Nothing,
        (None, false) => Launch::Actions(actions),
    }
}
