//! `countersign --help`, `completions` and `manual`, all made from the command line's own definition.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use countersign_core::text::is_among;
use countersign_home::files::FileContext;

use crate::args::Cli;
use crate::failure::Failure;

/// By what a person wants to do. The last takes every command that is in no other.
const GROUPS: [(&str, &str); 6] = [
    ("Gate your agents", "install uninstall doctor servers"),
    ("Decide and review", "console conversations rules history settings stop resume notify"),
    ("Reach sandboxes on other machines", "invite invites connect relay unpin"),
    ("Answer on a phone or another computer, or replace one", "devices phone backup restore"),
    ("Gate other programs", "ask mcp acp responses posthog hook"),
    ("Also", ""),
];

/// The definition, with its commands listed in groups.
pub fn grouped() -> clap::Command {
    let (mut definition, mut listing) = (Cli::command(), String::new());
    definition.build();
    let (heading, name) = (*definition.get_styles().get_header(), *definition.get_styles().get_literal());
    let is_in = |names: &str, command: &clap::Command| is_among(names, command.get_name());
    for (title, names) in GROUPS {
        let rest = definition
            .get_subcommands()
            .filter(|command| names.is_empty() && !GROUPS.iter().any(|(_, names)| is_in(names, command)));
        listing += &format!("{heading}{title}:{heading:#}\n");
        for command in names
            .split(' ')
            .filter_map(|name| definition.find_subcommand(name))
            .chain(rest)
            .filter(|command| !command.is_hide_set())
        {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            listing += &format!("  {name}{:<14}{name:#} {about}\n", command.get_name());
        }
        listing.push('\n');
    }
    Cli::command().help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{heading}Options:{heading:#}\n{{options}}"
    ))
}

pub fn completions(shell: Shell) -> Result<(), Failure> {
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "countersign", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

pub fn manual(folder: &Path) -> Result<(), Failure> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.doing("write the manual to", folder).map_err(Failure::failed)
}
