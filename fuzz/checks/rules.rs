//! Rules, as a person writes them and as a gate holds them.

use std::sync::LazyLock;

use countersign_core::call::ProjectId;
use countersign_core::id::{InviteId, RuleId};
use countersign_core::keys::{Keys, Seed};
use countersign_core::policy::{Invite, Policy, Route};
use countersign_core::rule::{Key, Rule, RuleIndex};
use countersign_core::rule_file::{self, Names};
use countersign_core::rule_set::{self, RuleSet};
use countersign_core::time::Timestamp;
use countersign_core::to_json;

use super::assert_visible;
use super::calls::{judged, origin, parts_of, shell_call};

const INVITE: InviteId = InviteId([4; 8]);

static DEVICE: LazyLock<Keys> = LazyLock::new(|| Keys::new(&Seed([1; 32].into())));

struct AsWritten;

impl Names for AsWritten {
    fn project(&self, name: &str) -> ProjectId {
        ProjectId(name.into())
    }

    fn invite(&self, name: &str) -> Result<InviteId, String> {
        name.parse().map_err(|_| "no such invite".into())
    }
}

fn parse(text: &str) -> Result<Vec<Rule>, rule_file::BadRuleFile> {
    Ok(rule_file::parse(text, &AsWritten)?.into_iter().map(|rule| Rule { id: RuleId([0; 8]), ..rule }).collect())
}

/// An export is all visible, and imports as the same rules. They also survive the wire.
pub fn rule_files(input: &[u8]) {
    let Some(rules) = str::from_utf8(input).ok().and_then(|text| parse(text).ok()) else { return };
    let exported = rule_file::export(&rules);
    assert_visible(&exported);
    assert_eq!(parse(&exported).unwrap(), rules, "{exported}");
    assert_eq!(serde_json::from_str::<Vec<Rule>>(&to_json(&rules)).unwrap(), rules);
    rules.iter().for_each(|rule| assert_visible(&rule.to_string()));

    let (call, origin) = (shell_call("git push origin <src/in >~/out"), origin());
    static PARTS: std::sync::OnceLock<Vec<countersign_core::part::Part>> = std::sync::OnceLock::new();
    let _ = judged(&call, PARTS.get_or_init(|| parts_of(&call)), &origin, &RuleIndex::from_iter(rules));
}

/// A signed set, and the rules in it.
static SIGNED: LazyLock<(Vec<u8>, Vec<Rule>)> = LazyLock::new(|| {
    let rule = |number| format!("[[rule]]\neffect = 'deny'\nshell = 'program-{number}'\n");
    let numbered = |(number, rule)| Rule { id: RuleId([number; 8]), ..rule };
    let rules = Vec::from_iter((0..).zip(parse(&(0..9).map(rule).collect::<String>()).unwrap()).map(numbered));
    let policy = Policy { rules: rules.iter().map(|rule| (rule.clone(), Timestamp(0))).collect(), ..Policy::default() };
    let (name, keys, route) = (String::new(), DEVICE.public(), Route::Url(String::new()));
    let invite = Invite {
        id: INVITE,
        name,
        keys,
        route,
        expires: None,
        unattended: None,
        is_for_joining: false,
        phone_app: None,
    };
    (rule_set::issue(&DEVICE, DEVICE.id(), &policy, &invite, Timestamp(0)), rules)
});

/// No input is a rule set by itself. Read as edits to a signed one, it gives either an error or the signed rules.
pub fn rule_sets(input: &[u8]) {
    assert!(RuleSet::open(input, DEVICE.id(), INVITE).is_err());
    let (signed, rules) = &*SIGNED;
    let mut edited = signed.clone();
    for &[high, low, byte] in input.as_chunks().0.iter().take(8) {
        let at = usize::from(u16::from_be_bytes([high, low])) % edited.len();
        match byte {
            0 => edited.truncate(at + 1),
            _ => edited[at] = byte,
        }
    }
    let Ok(set) = RuleSet::open(&edited[..], DEVICE.id(), INVITE) else { return };
    for rule in rules {
        if let Ok(mut found) = set.rules_under(&[Key::of_rule(rule)].into()) {
            assert!(found.rules_mut().all(|found| rules.contains(found)));
            assert!(found.rules_mut().any(|found| found == rule));
        }
    }
}
