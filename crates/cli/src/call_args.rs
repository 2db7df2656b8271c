//! A call, given on the command line.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use countersign_core::arguments::{Arguments, BadArguments, MAX_INPUT_BYTES};
use countersign_core::call::{Action, Call, Dialect, McpTool, Naming};
use countersign_gate::Refusal;
use countersign_home::{Asker, text_file};

#[derive(Args)]
#[command(group(ArgGroup::new("call").required(true).args(["shell", "read", "write", "fetch", "server"])))]
pub struct CallArgs {
    /// A shell command
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    shell: Option<String>,
    /// A file to read
    #[arg(long, value_name = "PATH")]
    read: Option<String>,
    /// A file to write
    #[arg(long, value_name = "PATH")]
    write: Option<String>,
    /// A URL to fetch
    #[arg(long, value_name = "URL")]
    fetch: Option<String>,
    /// An MCP server
    #[arg(long, value_name = "NAME", requires = "tool")]
    server: Option<String>,
    /// One of that server's tools
    #[arg(long, value_name = "NAME", conflicts_with_all = ["shell", "read", "write", "fetch"])]
    tool: Option<String>,
    /// The tool's arguments, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with_all = ["args_file", "shell", "read", "write", "fetch"])]
    args: Option<String>,
    /// A file with the tool's arguments; - for standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["shell", "read", "write", "fetch"])]
    args_file: Option<PathBuf>,
    /// The folder that the call is made in [default: the current one]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
}

impl CallArgs {
    pub fn asker(&self, session: Option<String>) -> Result<Asker, Refusal> {
        Ok(Asker { agent: "ask", session, directory: project_folder(self.project.as_deref())?, workspace: None })
    }

    pub fn call(&self) -> Result<Call, Refusal> {
        let given = [&self.shell, &self.read, &self.write, &self.fetch, &self.server, &self.tool];
        if given.into_iter().flatten().any(|text| text.trim().is_empty()) {
            return Err(Refusal::BadInput("the command, path, URL or name is empty".into()));
        }
        let (field, action) = match self {
            Self { shell: Some(command), .. } => {
                ("command", Action::Shell { command: command.clone(), dialect: Dialect::Bash })
            }
            Self { read: Some(path), .. } => ("path", Action::Read { path: path.clone() }),
            Self { write: Some(path), .. } => ("path", Action::Write { path: path.clone() }),
            Self { fetch: Some(url), .. } => ("url", Action::Fetch { url: url.clone() }),
            _ => {
                let (server, tool) = (self.server.clone().unwrap_or_default(), self.tool.clone().unwrap_or_default());
                let action = Action::Mcp(McpTool::new(server, tool, Naming::Exact));
                return Ok(Call { action, args: self.arguments()? });
            }
        };
        Ok(Call { args: Arguments::from_strings([(field, action.subject())])?, action })
    }

    fn arguments(&self) -> Result<Arguments, Refusal> {
        let Some(path) = &self.args_file else { return Ok(Arguments::parse(self.args.as_deref().unwrap_or("{}"))?) };
        let unreadable =
            |why: &dyn std::fmt::Display| Refusal::BadInput(format!("cannot read {}: {why}", path.display()));
        // UTF-16 takes twice the bytes.
        let bytes = read_at_most(path, 2 * MAX_INPUT_BYTES)
            .map_err(|error| unreadable(&error))?
            .ok_or(BadArguments::TooLarge)?;
        Ok(Arguments::parse(&text_file::decode(&bytes).map_err(|error| unreadable(&error))?.0)?)
    }
}

/// The value of `--project`.
pub fn project_folder(given: Option<&Path>) -> Result<PathBuf, Refusal> {
    let directory = given.unwrap_or(".".as_ref());
    let missing = || Refusal::BadInput(format!("the project {} is not a folder", directory.display()));
    directory.is_dir().then(|| directory.to_owned()).ok_or_else(missing)
}

/// A file, or standard input for `-`. `None` if it is longer than `limit`.
pub fn read_at_most(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes).filter(|bytes| bytes.len() <= limit))
}
