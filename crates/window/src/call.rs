//! The dialog's view of a call, in the page's types.

use countersign_core::text::in_order;
use countersign_inbox::view::{self, CallView, LineKind};
use serde::Serialize;
use ts_rs::TS;

#[derive(Serialize, TS)]
pub struct ShownCall {
    question: &'static str,
    risks: Vec<&'static str>,
    subject: Vec<Field>,
    parts: Vec<Part>,
    diff: Vec<DiffLine>,
    diff_name: &'static str,
    arguments: Vec<Field>,
    shortened: bool,
}

#[derive(Serialize, TS)]
struct Field {
    name: String,
    head: String,
    /// For a shortened value: a note of how much is hidden, and the value's end.
    gap: Option<(String, String)>,
}

#[derive(Serialize, TS)]
struct Part {
    text: String,
    needs_answer: bool,
}

#[derive(Serialize, TS)]
struct DiffLine {
    #[ts(type = "string")]
    kind: LineKind,
    mark: &'static str,
    text: String,
}

#[derive(Serialize, TS)]
pub struct Fact {
    label: &'static str,
    value: String,
}

pub(crate) fn facts(pairs: Vec<(&'static str, String)>) -> Vec<Fact> {
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| Fact { label, value }).collect()
}

impl ShownCall {
    pub(crate) fn new(view: CallView) -> Self {
        let field = |view::Field { name, head, gap }| Field { name, head, gap };
        let exact = |view::Field { name, head, gap }| Field {
            name,
            head: in_order(&head),
            gap: gap.map(|(note, tail)| (note, in_order(&tail))),
        };
        Self {
            question: view.question,
            risks: view.risks.into_iter().map(|risk| risk.label()).collect(),
            subject: view.subject.into_iter().map(exact).collect(),
            parts: view
                .parts
                .into_iter()
                .map(|part| Part { text: in_order(&part.text), needs_answer: part.needs_answer })
                .collect(),
            diff: view
                .diff
                .into_iter()
                .map(|line| DiffLine { kind: line.kind, mark: line.kind.mark(), text: in_order(&line.text) })
                .collect(),
            diff_name: view.diff_name,
            arguments: view.arguments.into_iter().map(field).collect(),
            shortened: view.shortened,
        }
    }
}

/// One of several things to choose from. Its value goes back as it is, and only its label is shown.
#[derive(Serialize, TS)]
pub struct Named {
    #[ts(type = "string")]
    value: serde_json::Value,
    label: String,
}

pub(crate) fn named(value: impl Serialize, label: impl Into<String>) -> Named {
    Named { value: serde_json::to_value(value).unwrap_or_default(), label: label.into() }
}
