//! Translates agents' own permission lists into rules.
//!
//! An `allow` comes over as the same or narrower, and a stricter entry as the same or broader; where a rule cannot
//! tell which calls a `deny` meant, it asks about them all. If a stricter entry cannot come over, neither do the
//! `allow`s that it may have been an exception to.

mod claude;
mod codex;
mod commands;
mod gemini;
mod gemini_settings;
mod json;
mod opencode;
mod places;
mod ranked;
mod tools;
mod translation;

use std::path::Path;

use countersign_core::rule_file::BadRuleFile;

use self::json::Settings;
pub use self::places::allow_lists;
pub use self::translation::Translation;

/// `None` if the file is in Countersign's own format.
pub fn translate(path: &Path, text: &str) -> Result<Option<Translation>, BadRuleFile> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let has_line = |start: &str| text.lines().any(|line| line.trim_start().starts_with(start));
    let mut translation = Translation::default();
    match path.extension().and_then(|extension| extension.to_str()) {
        extension if matches!(extension, Some("json" | "jsonc")) || text.trim_start().starts_with(['{', '/']) => {
            read_settings(&Settings::parse(text)?, &path, &mut translation)?
        }
        extension if extension == Some("rules") || has_line("prefix_rule") => {
            codex::read_rules(text, &mut translation)?
        }
        _ if has_line("[mcp_servers") => codex::read_config(text, &mut translation)?,
        _ if has_line("decision") && !has_line("effect") => gemini::read(text, &mut translation)?,
        _ => return Ok(None),
    }
    translation.drop_unguarded_allows();
    if let Some(folder) = places::project_folder(&path) {
        places::confine(&mut translation.rules, folder);
    }
    Ok(Some(translation))
}

fn read_settings(settings: &Settings<'_>, path: &Path, out: &mut Translation) -> Result<(), BadRuleFile> {
    let has = |key: &&str| settings.value.get(key).is_some();
    if has(&"permission") || places::is_opencode(path) {
        return opencode::read(settings, out);
    }
    if !has(&"permissions") && !gemini_settings::KEYS.iter().any(has) {
        return Err(settings.wrong("permissions", "the file has no \"permissions\", \"permission\" or \"tools\""));
    }
    // Qwen Code has both kinds.
    claude::read(settings, path, out)?;
    gemini_settings::read(settings, places::project_folder(path).is_some(), out)
}
