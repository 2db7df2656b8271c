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

    /// A path that the platform can open, given one in either form.
    pub fn native(self, path: &str) -> &str {
        match path.as_bytes() {
            [b'/', drive, b':', b'/', ..] if self == Spelling::Windows && drive.is_ascii_alphabetic() => &path[1..],
            _ => path,
        }
    }

    /// The file that Bash means by `path`, which begins with a slash.
    ///
    /// Git Bash has each drive at `/c` and so on. `None` for the rest, which are wherever it has mounted them.
    pub fn in_bash(self, path: &str) -> Option<String> {
        match path.as_bytes() {
            _ if self == Spelling::Unix || path.starts_with("/dev/") => Some(path.to_owned()),
            [b'/', drive] | [b'/', drive, b'/', ..] if drive.is_ascii_alphabetic() => {
                Some(format!("{}:/{}", char::from(*drive), path[2..].trim_start_matches('/')))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Spelling::{Unix, Windows};

    #[test]
    fn on_windows_a_portable_path_can_be_opened_again() {
        assert_eq!(Windows.native(&Windows.portable(r"C:\Work\Shop")), "c:/work/shop");
        assert_eq!(Windows.native(&Windows.portable(r"\\?\D:\")), "d:/");
        assert_eq!(Unix.native("/c:/work"), "/c:/work");
    }

    #[test]
    fn git_bash_names_only_drives_for_certain() {
        for (path, meant) in [("/c/work/a", Some("c:/work/a")), ("/d", Some("d:/")), ("/tmp/a", None), ("//c/a", None)]
        {
            assert_eq!(Windows.in_bash(path).as_deref(), meant, "{path}");
            assert_eq!(Unix.in_bash(path).as_deref(), Some(path));
        }
    }
}
