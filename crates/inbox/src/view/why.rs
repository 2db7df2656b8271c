//! Why a call is made, as far as its sandbox says. It stands under the call, and never takes much room from it.

use countersign_core::context;
use countersign_core::message::Request;
use serde_json::value::RawValue;

use super::row::{Row, RowKind, height};

const CLAIM: &str = "Agent claims";
const PROMPT: &str = "You asked";
const MOST_LINES: usize = 2;

pub struct Why {
    purpose: Option<String>,
    prompt: Option<String>,
}

impl Why {
    /// Takes the purpose out of `arguments`, so that it is shown once.
    pub fn take(request: &Request, arguments: &mut Vec<(String, &RawValue)>) -> Self {
        if let Some((stated_in, _)) = context::stated_purpose(&request.call) {
            arguments.retain(|(name, _)| name != stated_in);
        }
        Self {
            purpose: context::purpose(&request.call, &request.origin),
            prompt: request.origin.context.prompt.clone(),
        }
    }

    fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let labelled = [(CLAIM, &self.purpose), (PROMPT, &self.prompt)].into_iter();
        labelled.filter_map(|(label, text)| Some((label, text.as_deref()?)))
    }

    pub fn label_width(&self) -> Option<usize> {
        self.texts().map(|(label, _)| label.len()).max()
    }

    pub fn whole(&self) -> Vec<Row> {
        self.texts().flat_map(|(label, text)| Row::whole(RowKind::Quote, label, text)).collect()
    }

    /// With whether the purpose is cut. It may be one of the call's arguments, and the person knows their own prompt.
    pub fn fitted(&self, columns: usize) -> (Vec<Row>, bool) {
        let (mut rows, mut is_cut) = (Vec::new(), false);
        for (label, text) in self.texts() {
            let (start, has_more) = start_of(text, columns);
            rows.push(Row::new(RowKind::Quote, label, &format!("“{start}{}”", if has_more { " …" } else { "" })));
            is_cut |= has_more && label == CLAIM;
        }
        (rows, is_cut)
    }
}

/// As one paragraph, so that it cannot pose as further rows.
fn start_of(text: &str, columns: usize) -> (String, bool) {
    let mut characters = text.split_ascii_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    // The rest of the room is for the quotation marks, and for breaking lines between words.
    let (mut start, mut has_more) = (String::from_iter(characters.by_ref().take(MOST_LINES * (columns - 6))), false);
    while height(&start, columns - 6) > MOST_LINES {
        has_more = start.pop().is_some();
    }
    if has_more || characters.next().is_some() {
        let last_break = start.rfind(' ').filter(|at| start.len() - at < 20);
        start.truncate(last_break.unwrap_or(start.len()));
        return (start, true);
    }
    (start, false)
}
