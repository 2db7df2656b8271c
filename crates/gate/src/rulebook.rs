//! The sandbox's signed rules, opened. A long-lived gate checks their signature once for each new copy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use countersign_core::call::{Action, McpTool};
use countersign_core::definition::{Definition, Pin};
use countersign_core::id::RuleId;
use countersign_core::message::{Authority, Event};
use countersign_core::rule::{Rule, RuleIndex};
use countersign_core::rule_set::{Header, RuleSet};
use countersign_core::verdict::Case;
use countersign_home::files::{self, Stamp};
use countersign_home::{RuleCopyError, RuleFile};
use serde::{Deserialize, Serialize};

use crate::locked::Locked;
use crate::{Refusal, Sandbox, journal};

const PINS: &str = "pins";
const MOST_TOOLS: usize = 4_096;

pub(crate) struct Rulebook {
    set: RuleSet<RuleFile>,
    stamp: Option<Stamp>,
    by_tool: Mutex<HashMap<McpTool, Arc<Found>>>,
}

/// The rules that could match one call.
pub(crate) struct Found {
    pub rules: RuleIndex,
    /// What this sandbox has pinned among them, and the approver has yet to sign.
    pub pins: Vec<Pin>,
    /// The first rule that has decided, already put into words.
    first: OnceLock<(RuleId, Authority)>,
}

impl Found {
    pub fn authority(&self, rule: &Rule) -> Authority {
        let (id, first) = self.first.get_or_init(|| (rule.id, rule.into()));
        if *id == rule.id { first.clone() } else { rule.into() }
    }
}

/// As text, since a versioned file cannot hold raw JSON.
#[derive(Serialize, Deserialize)]
struct PinFile {
    definition: String,
}

impl Rulebook {
    /// `None` without a usable copy. That allows nothing: the approver judges the call by the real rules.
    pub fn of(sandbox: &Sandbox) -> Result<Option<Arc<Self>>, Refusal> {
        let copy = sandbox.rules();
        let (stamp, mut held) = (copy.stamp(), sandbox.rulebook.locked());
        if held.as_ref().is_none_or(|held| held.stamp != stamp) {
            *held = match copy.open() {
                Err(RuleCopyError::File(error)) => return Err(error.into()),
                other => other.unwrap_or_default().map(|set| Arc::new(Self { set, stamp, by_tool: Mutex::default() })),
            };
        }
        Ok(held.clone())
    }

    pub fn header(&self) -> &Header {
        &self.set.header
    }

    /// `None` if that part of the copy is damaged.
    pub fn find(
        &self,
        sandbox: &Sandbox,
        case: &Case<'_>,
        definition: Option<&Definition>,
    ) -> Result<Option<Arc<Found>>, Refusal> {
        let tool = if let Action::Mcp(tool) = &case.call.action { Some(tool) } else { None };
        if let Some(found) = tool.and_then(|tool| self.by_tool.locked().get(tool).cloned()) {
            return Ok(Some(found));
        }
        let Ok(mut rules) = self.set.rules_under(&case.keys()) else { return Ok(None) };
        let mut pins = Vec::new();
        if let Some((tool, definition)) = tool.zip(definition) {
            for rule in rules.rules_mut().filter(|rule| rule.awaits_pin(tool) && rule.scope.reaches(case)) {
                let pin = first_seen(sandbox, rule, definition)?;
                rule.pin(&pin.definition);
                pins.push(pin);
            }
        }
        let found = Arc::new(Found { rules, pins, first: OnceLock::new() });
        if let Some(tool) = tool {
            let mut by_tool = self.by_tool.locked();
            if by_tool.len() >= MOST_TOOLS {
                by_tool.clear();
            }
            by_tool.insert(tool.clone(), found.clone());
        }
        Ok(Some(found))
    }
}

/// Keeps `definition` as the rule's pin, unless this sandbox has one for it already.
fn first_seen(sandbox: &Sandbox, rule: &Rule, definition: &Definition) -> Result<Pin, Refusal> {
    let path = sandbox.path_in(PINS, rule.id)?;
    loop {
        if let Some(kept) = files::read_versioned::<PinFile>(&path)? {
            let damaged = |_| Refusal::Failed(format!("{} is damaged; remove it", path.display()));
            return Ok(Pin { rule: rule.id, definition: serde_json::from_str(&kept.definition).map_err(damaged)? });
        }
        if files::create_once(&path, &files::versioned(&PinFile { definition: countersign_core::to_json(definition) }))?
        {
            journal::append(sandbox, &Event::Pinned(Pin { rule: rule.id, definition: definition.clone() }))?;
        }
    }
}
