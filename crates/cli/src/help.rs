//! `countersign completions` and `manual`, both made from the command line's own definition.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use countersign_home::files::FileContext;

use crate::args::Cli;
use crate::failure::Failure;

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
