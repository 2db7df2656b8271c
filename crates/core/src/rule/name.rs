//! Patterns for the names of servers and tools.

use serde::{Deserialize, Serialize};

/// A name in which `*` stands for any text. `\*` and `\\` are the characters themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamePattern(pub String);

/// `name` as agents rewrite it for their model: anything but letters, digits, `_` and `-` becomes `_`.
pub fn rewritten(name: &str) -> String {
    // Agents written in JavaScript replace each UTF-16 unit.
    let replace = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() || byte == b'-' => char::from(byte),
        _ => '_',
    };
    name.encode_utf16().map(replace).collect()
}

/// All that is left of `name` after any agent's rewriting: some also mix up `-` and `_`.
pub fn flattened(name: &str) -> String {
    rewritten(name).replace('-', "_")
}

impl NamePattern {
    /// Matches `name` and nothing else, even if it holds a `*`.
    pub fn literal(name: &str) -> Self {
        Self(name.replace('\\', "\\\\").replace('*', "\\*"))
    }

    pub fn any() -> Self {
        Self("*".into())
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn as_literal(&self) -> Option<String> {
        <[String; 1]>::try_from(self.pieces()).ok().map(|[name]| name)
    }

    pub(super) fn spelt(&self, spell: fn(&str) -> String) -> Self {
        Self(self.pieces().iter().map(|piece| spell(piece)).collect::<Vec<_>>().join("*"))
    }

    pub fn matches(&self, name: &str) -> bool {
        if !self.0.contains(['*', '\\']) {
            return self.0 == name;
        }
        match self.pieces().as_slice() {
            [first, middle @ .., last] => {
                let between = name.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
                let mut rest = between;
                for piece in middle {
                    rest = rest.and_then(|rest| Some(rest.split_once(piece.as_str())?.1));
                }
                rest.is_some()
            }
            whole => whole == [name],
        }
    }

    /// The text between its wildcards.
    pub(super) fn pieces(&self) -> Vec<String> {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        let mut chars = self.0.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '*' => pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(chars.next_if(|next| matches!(next, '*' | '\\')).unwrap_or('\\')),
                c => piece.push(c),
            }
        }
        pieces.push(piece);
        pieces
    }
}
