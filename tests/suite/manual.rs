//! The README and the pages in docs: their commands run, and their links lead somewhere.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use countersign_tests::console::Console;
use countersign_tests::isolation::isolated;
use countersign_tests::process::Running;
use countersign_tests::world::Machine;
use countersign_tests::{binary, eventually, tool};

/// Begins the line above a block that cannot be run. The reason follows.
const MARK: &str = "<!-- Not run by the tests";

/// What the pages take the reader to have.
const BEFORE: &str = "
    mkdir ~/.claude; ln -s \"$DOCS\" docs
    openssl req -x509 -nodes -newkey ed25519 -subj /CN=relay.example.com -keyout key.pem -out chain.pem 2>/dev/null
    export COUNTERSIGN_BACKUP_PASSPHRASE='a long enough passphrase'";

/// What was started in the background must still be running.
const AFTER: &str = "sleep 1; for job in ${started-}; do kill \"$job\"; done";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|end| end == "md"));
    let pages = pages.chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root().join(name)));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// A page's text without its blocks of code.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

fn runnable_blocks(page: &str) -> Vec<&str> {
    let parts: Vec<_> = page.split("```").collect();
    let is_marked = |before: &str| before.lines().last().is_some_and(|line| line.starts_with(MARK));
    parts.chunks_exact(2).filter(|pair| !is_marked(pair[0])).filter_map(|pair| pair[1].strip_prefix("sh\n")).collect()
}

#[test]
fn every_block_of_commands_runs_or_says_why_it_cannot() {
    isolated(|| {
        let mut ran = 0;
        for (path, page) in pages() {
            let blocks = runnable_blocks(&page);
            ran += blocks.len();
            let mut person = Console::start();
            let programs =
                [binary("countersign").parent().unwrap().into(), tool("mcp/node_modules/.bin"), tool("node/bin")];
            let folders = programs.into_iter().chain(["/usr/bin", "/bin"].map(PathBuf::from));
            let mut shell = person.machine.program("bash");
            // Bash lets a line go on that fails before `&&`, and forgets a job that has ended.
            let commands = blocks.concat().replace(" && ", "; ").replace(" &\n", " & started+=\" $!\"\n");
            shell.args(["-euxc", &[BEFORE, &commands, AFTER].join("\n")]).process_group(0);
            shell.env("PATH", std::env::join_paths(folders).unwrap()).env("DOCS", root().join("docs"));
            let mut shell = Running::fed(&mut shell, "");
            eventually(&format!("the commands of {}", path.display()), || {
                while let Some(request) = person.try_next("request") {
                    person.answer(&request, "once");
                }
                (!shell.is_running()).then_some(())
            });
            let group = rustix::process::Pid::from_child(&shell.child);
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            shell.end().exits(0);
        }
        assert!(ran > 10);
    });
}

#[test]
fn every_command_and_option_that_the_text_names_exists() {
    let (machine, mut checked) = (Machine::default(), 0);
    for (path, page) in pages() {
        for command in prose(&page).split('`').filter_map(|span| span.strip_prefix("countersign ")) {
            let words: Vec<_> = command.split([' ', '\n', '[', ']']).collect();
            let names =
                words.iter().take_while(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase()));
            let help = machine.run(&names.copied().chain(["--help"]).collect::<Vec<_>>()).exits(0).out;
            for option in words.iter().filter(|word| word.starts_with("--")) {
                assert!(help.contains(option), "{}: countersign {command}", path.display());
            }
            checked += 1;
        }
    }
    assert!(checked > 30);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (path, page) in pages() {
        let prose = prose(&page);
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted)
            };
            let is_good = link.starts_with("https://") || target.exists() && (wanted.is_empty() || has_heading());
            assert!(is_good, "{}: {link}", path.display());
        }
    }
}
