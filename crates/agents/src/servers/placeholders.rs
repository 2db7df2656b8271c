//! The placeholders that settings files hold in place of secrets and paths.

/// What an agent takes for a placeholder.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    None,
    /// `${NAME}`, `${NAME:-default}` and `${env:NAME}`.
    Braced,
    /// Those, and `$NAME`.
    BracedOrBare,
    /// `{env:NAME}`.
    Undollared,
}

/// Replaces each `${NAME}` by what `value` gives for the name. `${NAME:-default}` falls back on its default.
pub fn fill(text: &str, mut value: impl FnMut(&str) -> Result<String, String>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, (inner, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        filled += before;
        filled += &match inner.split_once(":-") {
            Some((name, default)) => value(name).ok().filter(|value| !value.is_empty()).unwrap_or(default.into()),
            None => value(inner)?,
        };
        rest = after;
    }
    Ok(filled + rest)
}

impl Dialect {
    /// As the agent would fill `text` in. A variable that is not set stays as it is written.
    pub fn fill(self, text: &str, project_root: &str) -> String {
        let variable = |name: &str| match name {
            "workspaceFolder" | "CLAUDE_PROJECT_DIR" => Some(project_root.to_owned()),
            "userHome" => dirs::home_dir()?.into_os_string().into_string().ok(),
            _ => std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok(),
        };
        let braced = match self {
            Dialect::None => return text.into(),
            Dialect::Braced => text.into(),
            Dialect::BracedOrBare => with_braces(text),
            Dialect::Undollared => text.replace("{env:", "${env:"),
        };
        let filled = fill(&braced, |name| match variable(name) {
            None if braced.contains(&format!("${{{name}:-")) => Err(String::new()),
            found => Ok(found.unwrap_or_else(|| format!("${{{name}}}"))),
        });
        filled.unwrap_or_else(|_| text.into())
    }
}

fn with_braces(text: &str) -> String {
    let mut pieces = text.split('$');
    let first = pieces.next().unwrap_or("").to_owned();
    pieces.fold(first, |text, piece| {
        let (name, rest) =
            piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len()));
        if std::env::var_os(name).is_some() { format!("{text}${{{name}}}{rest}") } else { format!("{text}${piece}") }
    })
}
