//! `countersign rules suggest`: rules for what the person keeps allowing.

use countersign_approver::Reader;
use countersign_core::rule_file;
use countersign_home::Home;
use serde::Serialize;

use super::RuleJson;
use crate::failure::Failure;
use crate::output;

#[derive(Serialize)]
struct Suggestion {
    #[serde(flatten)]
    rule: RuleJson,
    times_allowed: usize,
}

pub async fn run(home: &Home, json: bool) -> Result<(), Failure> {
    let suggested = Reader::open(home).await?.suggestions(countersign_agents::guard(home)).await?;
    for (rule, times) in &suggested {
        let written = rule_file::export([rule]);
        match json {
            true => output::json(&Suggestion { rule: RuleJson::of(rule), times_allowed: *times }),
            false => output::line(format!(
                "# Allowed {times} times.\n{}",
                written.split_once("\n\n").map_or("", |(_, rule)| rule)
            )),
        }?;
    }
    output::remark(match suggested.is_empty() {
        true => "Nothing to suggest: no call has been allowed three times by hand.",
        false => "To add these, save them to a file and run `countersign rules import FILE`.",
    });
    Ok(())
}
