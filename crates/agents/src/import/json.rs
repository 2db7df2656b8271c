//! A settings file in JSON, with or without comments.

use countersign_core::rule_file::BadRuleFile;
use jsonc_parser::cst::{CstNode, CstRootNode};
use serde_json::Value;

pub struct Settings<'a> {
    text: &'a str,
    pub root: CstRootNode,
    pub value: Value,
}

impl<'a> Settings<'a> {
    pub fn parse(text: &'a str) -> Result<Self, BadRuleFile> {
        let root = CstRootNode::parse(text, &Default::default())
            .map_err(|error| BadRuleFile::at(text, error.range().start, error.kind()))?;
        Ok(Self { text, value: root.to_serde_value().unwrap_or_default(), root })
    }

    pub fn wrong(&self, key: &str, why: &str) -> BadRuleFile {
        BadRuleFile::at(self.text, self.text.find(&format!("\"{key}\"")).unwrap_or(0), why)
    }

    /// The list `key` in `table`, if it is there.
    pub fn list(&self, table: &Value, key: &str) -> Result<Option<Vec<String>>, BadRuleFile> {
        serde_json::from_value(table[key].clone()).map_err(|_| self.wrong(key, "this must be a list of strings"))
    }
}

/// An object's members in the file's order, which a [`Value`] forgets.
pub fn members(node: Option<&CstNode>) -> Vec<(String, CstNode)> {
    let properties = node.and_then(CstNode::as_object).map(|object| object.properties()).unwrap_or_default();
    properties.iter().filter_map(|member| Some((member.name()?.decoded_value().ok()?, member.value()?))).collect()
}

pub fn member(node: Option<&CstNode>, key: &str) -> Option<CstNode> {
    members(node).into_iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
}
