//! The dialog's view of a call, in the page's types.

use countersign_inbox::view::{CallView, Row, RowKind};
use serde::Serialize;
use ts_rs::TS;

#[derive(Serialize, TS)]
pub struct ShownCall {
    headline: String,
    risks: Vec<&'static str>,
    rows: Vec<ShownRow>,
    shortened: bool,
}

#[derive(Serialize, TS)]
pub struct ShownRow {
    #[ts(type = "string")]
    kind: RowKind,
    label: String,
    /// Each piece of text, and whether it is marked as changed.
    spans: Vec<(String, bool)>,
}

#[derive(Serialize, TS)]
pub struct Fact {
    label: &'static str,
    value: String,
}

pub(crate) fn facts(pairs: Vec<(&'static str, String)>) -> Vec<Fact> {
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| Fact { label, value }).collect()
}

pub(crate) fn shown_rows(rows: Vec<Row>) -> Vec<ShownRow> {
    let shown = |row: Row| ShownRow {
        kind: row.kind,
        label: row.label,
        spans: row.spans.into_iter().map(|span| (span.text, span.is_marked)).collect(),
    };
    rows.into_iter().map(shown).collect()
}

impl ShownCall {
    pub(crate) fn new(view: CallView) -> Self {
        Self {
            headline: view.headline,
            risks: view.risks.into_iter().map(|risk| risk.label()).collect(),
            rows: shown_rows(view.rows),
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
