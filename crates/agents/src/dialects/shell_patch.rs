//! A patch that Codex is given as a command line. It starts no shell for one, and applies the patch itself.

pub struct ShellPatch<'a> {
    pub folder: Option<&'a str>,
    pub patch: &'a str,
}

impl<'a> ShellPatch<'a> {
    /// Only `[cd FOLDER && ]apply_patch <<MARKER`, in a form in which a shell would do nothing more either.
    pub fn read(line: &'a str) -> Option<Self> {
        let is_made_of = |text: &str, marks: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || marks.contains(c))
        };
        let (head, rest) = line.trim_matches([' ', '\n']).split_once('\n')?;
        let (folder, head) = match head.strip_prefix("cd ") {
            Some(rest) => rest.split_once(" && ").map(|(folder, head)| (Some(folder), head))?,
            None => (None, head),
        };
        let written = head.strip_prefix("apply_patch")?.trim_matches(' ').strip_prefix("<<")?.trim_start_matches(' ');
        let quoted = ['\'', '"'].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
        let (marker, (patch, last_line)) = (quoted.unwrap_or(written), rest.rsplit_once('\n')?);
        let is_plain = folder.is_none_or(|folder| is_made_of(folder, "_-./") && !folder.starts_with('-'))
            && is_made_of(marker, "_")
            && last_line == marker
            && patch.lines().all(|line| line != marker)
            && (quoted.is_some() || !patch.contains(['$', '`', '\\']));
        is_plain.then_some(Self { folder, patch })
    }
}
