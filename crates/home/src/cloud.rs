//! What a hosted sandbox says of itself in its environment.

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The page on which the person can watch the task.
pub(crate) fn task_url() -> Option<String> {
    let claude = || {
        let id = variable("CLAUDE_CODE_REMOTE_SESSION_ID")?;
        Some(format!(
            "https://claude.ai/code/{}",
            id.strip_prefix("cse_").map_or(id.clone(), |id| format!("session_{id}"))
        ))
    };
    let actions = || {
        let (run, repository) = (variable("GITHUB_RUN_ID")?, variable("GITHUB_REPOSITORY")?);
        let server = variable("GITHUB_SERVER_URL").unwrap_or("https://github.com".into());
        Some(format!("{server}/{repository}/actions/runs/{run}"))
    };
    let codespace = || Some(format!("https://github.com/codespaces/{}", variable("CODESPACE_NAME")?));
    variable("COUNTERSIGN_TASK_URL").or_else(claude).or_else(actions).or_else(codespace)
}

/// There, hooks in the home folder are not loaded, whatever a set-up script has written.
pub fn ignores_own_hooks() -> bool {
    variable("CLAUDE_CODE_REMOTE").is_some()
}
