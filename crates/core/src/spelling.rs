//! One form for a path, however a platform lets it be written.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Unix,
    Windows,
}

impl Spelling {
    pub const NATIVE: Spelling = if cfg!(windows) { Spelling::Windows } else { Spelling::Unix };

    /// The form in which rules and calls are compared.
    ///
    /// Windows takes both slashes, ignores case and a name's final dots and spaces, and has prefixes and a stream name
    /// that change nothing.
    pub fn portable(self, path: &str) -> String {
        if self == Spelling::Unix {
            return path.to_owned();
        }
        let path = path.replace('\\', "/").to_lowercase();
        let path = match path.strip_prefix("//?/").or_else(|| path.strip_prefix("//./")) {
            Some(rest) => rest.strip_prefix("unc/").map_or_else(|| rest.to_owned(), |share| format!("//{share}")),
            None => path,
        };
        let bare = |step| match step {
            "." | ".." => step,
            name => str::trim_end_matches(name, "::$data").trim_end_matches(['.', ' ']),
        };
        let path = path.split('/').map(bare).collect::<Vec<_>>().join("/");
        if matches!(path.as_bytes(), [b'a'..=b'z', b':', b'/', ..]) { format!("/{path}") } else { path }
    }
}
