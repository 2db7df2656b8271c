//! A request to practise on. No gate waits for it, so no answer runs anything or makes a rule.

use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, McpTool, Naming};
use countersign_core::message::Outcome;

use super::{FROM_THE_WINDOW, Source, own_request};
use crate::{Approver, Error};

const TIMEOUT: Duration = Duration::from_secs(5 * 60);
const ARGUMENTS: &str = r#"{"to":"you","text":"This is a sample. Nothing runs, whatever you answer."}"#;

impl Approver {
    pub async fn ask_sample(&self) -> Result<Outcome, Error> {
        let args = Arguments::parse(ARGUMENTS).map_err(|error| Error::Failed(error.to_string()))?;
        let call = Call { action: Action::Mcp(McpTool::new("sample", "say_hello", Naming::Exact)), args };
        self.ask(own_request(call, FROM_THE_WINDOW, TIMEOUT), &mut Source::Window).await
    }
}
