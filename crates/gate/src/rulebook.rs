//! The sandbox's signed rules, opened. A long-lived gate checks their signature once for each new copy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use countersign_core::arguments::Arguments;
use countersign_core::call::{Action, Call, McpTool, Origin};
use countersign_core::definition::{Definition, Pin};
use countersign_core::message::{Event, Request};
use countersign_core::part::Part;
use countersign_core::phone::Grounds;
use countersign_core::rule::{Rule, RuleIndex};
use countersign_core::rule_set::{Header, RuleSet};
use countersign_core::verdict::{self, Caller, Case, Judgement, Rules, Ruling, Terms};
use countersign_home::files::{self, Stamp};
use countersign_home::locked::Locked;
use countersign_home::{RuleCopyError, RuleFile, now};
use serde::{Deserialize, Serialize};

use crate::phone_rules::{self, Together};
use crate::question::files_of;
use crate::{Refusal, Sandbox, journal, link};

const PINS: &str = "pins";
const MOST_TOOLS: usize = 4_096;

pub struct Rulebook {
    set: RuleSet<RuleFile>,
    stamp: Option<Stamp>,
    by_tool: Mutex<HashMap<McpTool, Arc<ToolRules>>>,
}

/// The rules that could match one MCP tool.
struct ToolRules {
    rules: RuleIndex,
    /// What this sandbox has pinned among them, and the approver has yet to sign.
    pins: Vec<Pin>,
}

/// A judgement, with the copy of the rules that it rests on.
pub struct Judged {
    pub judgement: Judgement,
    pub pins: Vec<Pin>,
    rulebook: Option<Arc<Rulebook>>,
}

impl Judged {
    pub fn header(&self) -> Option<&Header> {
        self.rulebook.as_deref().map(Rulebook::header)
    }

    /// As they are while the copy is current.
    pub fn terms(&self) -> Option<Terms<'_>> {
        self.rulebook.as_ref().map(|rulebook| rulebook.set.terms(false))
    }

    pub fn has_unread_rules(&self) -> bool {
        self.judgement.has_unread_rules || self.rulebook.as_ref().is_some_and(|rulebook| rulebook.set.is_newer)
    }

    /// The copy has a new header, whose rules are still on their way.
    pub fn lacks_its_rules(&self) -> bool {
        self.rulebook.as_ref().is_some_and(|rulebook| !rulebook.set.has_its_rules())
    }

    pub fn is_current(&self, sandbox: &Sandbox) -> Result<bool, Refusal> {
        Ok(Rulebook::of(sandbox)?.as_ref().map(Arc::as_ptr) == self.rulebook.as_ref().map(Arc::as_ptr))
    }
}

/// Without a usable copy nothing is allowed here, and the approver judges the call by the real rules.
pub fn judge(
    sandbox: &Sandbox,
    request: &Request,
    unscreened: Option<&Call>,
    caller: Option<Caller>,
) -> Result<Judged, Refusal> {
    let (origin, own_time, rulebook) = (&request.origin, now(), Rulebook::of(sandbox)?);
    let case = Case {
        call: unscreened.unwrap_or(&request.call),
        parts: &request.parts,
        origin,
        invite: Some(sandbox.token.invite),
        session: origin.session_key(sandbox.id()),
        caller,
        now: own_time,
        other_now: rulebook.as_ref().and_then(|rulebook| link::approvers_time(sandbox, rulebook.header(), own_time)),
    };
    let Some(rulebook) = rulebook else {
        let judgement = verdict::judge(&case, &Terms::NONE, &RuleIndex::default(), files_of(origin));
        return Ok(Judged { judgement, pins: Vec::new(), rulebook: None });
    };
    let header = rulebook.header();
    let terms = rulebook.set.terms_for(&case, rulebook.is_stale(sandbox, &case));
    let for_tool = match &request.call.action {
        Action::Mcp(tool) => Some(rulebook.for_tool(sandbox, &case, tool, request.sight.definition.as_ref())?),
        _ => None,
    };
    let rules: &dyn Rules = if let Some(for_tool) = &for_tool { &for_tool.rules } else { &rulebook.set };
    let mut judgement = verdict::judge(&case, &terms, rules, files_of(origin));
    if matches!(judgement.ruling, Ruling::Ask { .. })
        && let remembered = phone_rules::of(sandbox, header, case.session)
        && !remembered.is_empty()
    {
        judgement = verdict::judge(&case, &terms, &Together(rules, remembered), files_of(origin));
    }
    Ok(Judged {
        judgement,
        pins: for_tool.map(|for_tool| for_tool.pins.clone()).unwrap_or_default(),
        rulebook: Some(rulebook),
    })
}

/// Whether the person has paused or stopped the conversation.
pub fn is_held(sandbox: &Sandbox, origin: &Origin) -> Result<bool, Refusal> {
    let Some(rulebook) = Rulebook::of(sandbox)? else { return Ok(false) };
    let call = Call { action: Action::Tool { name: String::new() }, args: Arguments::default() };
    let case = Case {
        invite: Some(sandbox.token.invite),
        session: origin.session_key(sandbox.id()),
        ..Case::new(&call, &[], origin, now())
    };
    Ok(verdict::hold_on(&case, &rulebook.set.for_case(&case)).is_some())
}

/// What a phone needs of the rules to show `request`.
pub fn grounds(sandbox: &Sandbox, request: &Request) -> Option<Grounds> {
    let rulebook = Rulebook::of(sandbox).ok()??;
    let case = Case {
        invite: Some(sandbox.token.invite),
        session: request.origin.session_key(sandbox.id()),
        ..Case::new(&request.call, &request.parts, &request.origin, now())
    };
    let rules = Together(&rulebook.set, phone_rules::of(sandbox, rulebook.header(), case.session));
    Some(Grounds::of(&case, &rulebook.set.terms(rulebook.is_stale(sandbox, &case)), &rules))
}

/// As text, since a versioned file cannot hold raw JSON.
#[derive(Serialize, Deserialize)]
struct PinFile {
    definition: String,
}

impl Rulebook {
    /// `None` without a usable copy.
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

    fn is_stale(&self, sandbox: &Sandbox, case: &Case<'_>) -> bool {
        let offline = Duration::from_secs(self.header().offline_seconds);
        let is_in_contact = sandbox.is_local || link::was_in_contact(sandbox, offline);
        let has_lapsed = case.other_now.unwrap_or(case.now).max(case.now) >= self.header().expires;
        has_lapsed || !is_in_contact
    }

    fn for_tool(
        &self,
        sandbox: &Sandbox,
        case: &Case<'_>,
        tool: &McpTool,
        definition: Option<&Definition>,
    ) -> Result<Arc<ToolRules>, Refusal> {
        // A call whose name is in doubt has further parts, with rules of their own.
        let is_the_only_tool = case.parts.iter().filter(|part| matches!(part, Part::Mcp(_))).count() == 1;
        if is_the_only_tool && let Some(known) = self.by_tool.locked().get(tool) {
            return Ok(known.clone());
        }
        let (mut rules, mut pins) = (self.set.for_case(case).into_owned(), Vec::new());
        if let Some(definition) = definition {
            for rule in rules.rules_mut().filter(|rule| rule.awaits_pin(tool) && rule.scope.reaches(case)) {
                let pin = first_seen(sandbox, rule, definition)?;
                rule.pin(&pin.definition);
                pins.push(pin);
            }
        }
        let found = Arc::new(ToolRules { rules, pins });
        if is_the_only_tool {
            let mut by_tool = self.by_tool.locked();
            if by_tool.len() >= MOST_TOOLS {
                by_tool.clear();
            }
            by_tool.insert(tool.clone(), found.clone());
        }
        Ok(found)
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
