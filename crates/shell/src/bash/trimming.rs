//! `${name%.js}`, `${name##*/}` and their like, which cut a pattern from one end of a value.

use countersign_core::rule::NamePattern;

use super::variables::Value;
use crate::word::is_name;

/// Each place to cut is tried, so the cost grows with the square of this.
const LONGEST: usize = 128;

pub struct Trimming<'a> {
    pub name: &'a str,
    operator: &'static str,
    pattern: &'a str,
}

impl<'a> Trimming<'a> {
    /// `inside` is what stands between the braces. `None` unless the pattern is plain, so that it runs nothing.
    pub fn parse(inside: &'a str) -> Option<Self> {
        let (name, rest) = inside.split_at(inside.find(['#', '%'])?);
        let operator = ["##", "#", "%%", "%"].into_iter().find(|operator| rest.starts_with(operator))?;
        let pattern = &rest[operator.len()..];
        let is_plain = pattern.len() < 32 && pattern.chars().all(|c| c.is_ascii_alphanumeric() || "_-./*".contains(c));
        (is_name(name) && is_plain).then_some(Self { name, operator, pattern })
    }

    pub fn apply(&self, value: Value) -> Value {
        let text = match value {
            Value::Known(text) if text.len() <= LONGEST && text.is_ascii() => text,
            _ => return Value::Any,
        };
        let (pattern, is_at_start) = (NamePattern(self.pattern.into()), self.operator.starts_with('#'));
        let cut = |length: usize| {
            let (start, end) = text.split_at(if is_at_start { length } else { text.len() - length });
            let (cut, kept) = if is_at_start { (start, end) } else { (end, start) };
            pattern.matches(cut).then_some(kept)
        };
        let mut kept = (0..=text.len()).filter_map(cut);
        let kept = if self.operator.len() == 2 { kept.next_back() } else { kept.next() };
        Value::Known(kept.unwrap_or(&text).to_owned())
    }
}
