//! In a folder that it does not trust, Gemini CLI runs no hook at all.

use std::path::Path;

use countersign_home::disk::physical;

use super::{folder, system_file};
use crate::document;
use crate::environment::{Options, is_on, variable};
use crate::servers::Folders;

pub fn is_lacking(folders: &Folders) -> Option<String> {
    let why = "Gemini CLI runs no hooks in a folder that it does not trust; start it here and trust the folder";
    (!is_trusted(&folders.directory)).then(|| why.into())
}

fn is_trusted(directory: &Path) -> bool {
    let said = variable("GEMINI_CLI_TRUST_WORKSPACE");
    if is_on("GEMINI_RESTRICTED_MODE") || said.as_deref() == Some("false".as_ref()) {
        return false;
    }
    let setting = |file: &Path| document::peek(file)["security"]["folderTrust"]["enabled"].as_bool();
    let asks = setting(&system_file()).or_else(|| setting(&folder().join("settings.json"))).unwrap_or(true);
    if !asks || said.as_deref() == Some("true".as_ref()) || Options::assumed().has("--skip-trust") {
        return true;
    }
    let list = document::peek(
        &variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH").unwrap_or_else(|| folder().join("trustedFolders.json")),
    );
    let reaches = |(path, level): &(&String, &serde_json::Value)| {
        let path = physical(path.as_ref());
        directory.starts_with(path.parent().filter(|_| **level == "TRUST_PARENT").unwrap_or(&path))
    };
    let nearest = list.as_object().into_iter().flatten().filter(reaches).max_by_key(|(path, _)| path.len());
    nearest.is_some_and(|(_, level)| *level == "TRUST_FOLDER" || *level == "TRUST_PARENT")
}
