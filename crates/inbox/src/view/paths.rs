//! Paths as a person would say them: from the project, or else from the home folder. They are not yet safe to show.

use countersign_core::call::Origin;
use countersign_core::part::inside;
use countersign_core::spelling::Spelling;

fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\']) || matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..])
}

/// What follows `folder` in `path`, in the path's own case.
fn after<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.trim_end_matches('/').is_empty() {
        return None;
    }
    let on_windows = || {
        // Only a gate on Windows has such a folder, and its agent spells paths in that system's way.
        let native = Spelling::Windows.native(folder);
        let (start, rest) = path.split_at_checked(native.len()).filter(|_| native != folder)?;
        rest.strip_prefix(['/', '\\']).filter(|_| Spelling::Windows.portable(start) == folder)
    };
    inside(folder, path).or_else(on_windows)
}

/// For an absolute path.
pub fn short(path: &str, origin: &Origin) -> String {
    match after(&origin.project.root, path) {
        Some("") => ".".into(),
        // It must not pass for a path in the home folder, or at the top of the disk.
        Some(rest) if rest.starts_with('~') || is_absolute(rest) => format!("./{rest}"),
        Some(rest) => rest.to_owned(),
        None => from_home(path, origin),
    }
}

pub fn from_home(path: &str, origin: &Origin) -> String {
    match origin.user_home.as_deref().and_then(|home| after(home, path)) {
        Some("") => "~".into(),
        Some(rest) => format!("~/{rest}"),
        None => Spelling::Windows.native(path).to_owned(),
    }
}

/// For a path as the agent gave it, which may start at the call's folder.
pub fn spelt(path: &str, origin: &Origin) -> String {
    match is_absolute(path) || path.starts_with('~') || origin.directory.is_empty() {
        true => short(path, origin),
        false => short(&format!("{}/{}", origin.directory, path.trim_start_matches("./")), origin),
    }
}

pub fn name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|step| !matches!(*step, "" | ".")).unwrap_or(path)
}

/// In about `limit` characters. Folders give way before the file's name does.
pub fn within(path: &str, limit: usize) -> String {
    let name = name(path);
    match limit.checked_sub(name.chars().count() + 2) {
        _ if path.chars().count() <= limit => path.to_owned(),
        Some(room) => format!("{}…/{name}", path.chars().take(room).collect::<String>()),
        None => format!("…/{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_starts_at_the_project_and_keeps_its_name() {
        let mut origin = Origin::of("agent");
        origin.project.root = "/home/ann/shop".into();
        origin.directory = "/home/ann/shop/web".into();
        origin.user_home = Some("/home/ann".into());
        for (given, shown) in [
            ("/home/ann/shop/src/a.rs", "src/a.rs"),
            ("./a.rs", "web/a.rs"),
            ("/home/ann/shop-old/a.rs", "~/shop-old/a.rs"),
            ("/home/ann/shop/~/a.rs", "./~/a.rs"),
            ("/etc/hosts", "/etc/hosts"),
        ] {
            assert_eq!(spelt(given, &origin), shown);
        }
        assert_eq!(within("packages/web/src/a-long-file-name.test.tsx", 35), "packages…/a-long-file-name.test.tsx");
    }
}
