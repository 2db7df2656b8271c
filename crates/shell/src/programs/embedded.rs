//! Whether a script for `sed`, `awk` or `jq` only prints what it is given. Each language can do more.

use std::iter::Peekable;
use std::str::Chars;

use countersign_core::activity::Activity;
use countersign_core::text::is_among;

/// Each `print` is read to the end of the script.
const LONGEST_AWK: usize = 8 << 10;

pub fn is_plain_sed(script: &str) -> bool {
    let mut chars = script.chars().peekable();
    while let Some(c) = chars.next() {
        let is_plain = match c {
            '/' => skip_past('/', true, &mut chars),
            's' | 'y' => {
                chars.next_if(|mark| mark.is_ascii_punctuation() && !"\\[]".contains(*mark)).is_some_and(|mark| {
                    let is_whole = skip_past(mark, c == 's', &mut chars) && skip_past(mark, false, &mut chars);
                    while chars.next_if(|flag| "gpiImM0123456789".contains(*flag)).is_some() {}
                    is_whole
                })
            }
            // Text to add. It goes on to the end of a line that does not end in a backslash.
            'a' | 'i' | 'c' => {
                while let Some(c) = chars.next().filter(|c| *c != '\n') {
                    if c == '\\' {
                        chars.next();
                    }
                }
                true
            }
            _ => c.is_ascii_digit() || " \t\n;,$!~+{}=IpPdDnNqQgGhHxlz".contains(c),
        };
        if !is_plain {
            return false;
        }
    }
    true
}

/// Versions of `sed` differ on a `mark` inside brackets, so that is not plain.
fn skip_past(mark: char, is_regex: bool, chars: &mut Peekable<Chars<'_>>) -> bool {
    let mut bracketed = None::<String>;
    while let Some(c) = chars.next() {
        match &mut bracketed {
            _ if c == mark => return bracketed.is_none(),
            Some(inside) => {
                let is_class = inside.matches("[:").count() > inside.matches(":]").count();
                if c == ']' && !matches!(inside.as_str(), "" | "^") && !is_class {
                    bracketed = None;
                } else {
                    inside.push(c);
                }
            }
            None if c == '\\' => drop(chars.next()),
            None if c == '[' && is_regex => bracketed = Some(String::new()),
            None => {}
        }
    }
    false
}

pub fn is_plain_awk(script: &str) -> bool {
    if script.len() > LONGEST_AWK
        || ["system", "getline", "ENVIRON", "ARGV", "SYMTAB", "@", "\\\n"].iter().any(|word| script.contains(word))
    {
        return false;
    }
    // Only `print` and `printf` redirect. Past a string that is open, or a `/`, the end of one cannot be told.
    script.match_indices("print").all(|(at, _)| {
        let rest = script[at..].replace("||", "").replace(">=", "");
        let (mut is_quoted, mut chars) = (false, rest.char_indices());
        while let Some((at, c)) = chars.next() {
            match c {
                '\\' => drop(chars.next()),
                '"' => is_quoted = !is_quoted,
                _ if is_quoted => {}
                ';' | '}' => return true,
                '>' | '|' => return false,
                '/' | '#' => return !rest[at..].contains(['>', '|']),
                _ => {}
            }
        }
        true
    })
}

/// For a filter of `jq` or `yq`, which can show the environment and load files.
pub fn jq_activity(filter: &str) -> Activity {
    let (mut worst, mut before, mut is_quoted) = (Activity::Looks, ' ', false);
    // A string can have a filter inside it, and a comment can have a quote.
    let skips_strings = !filter.contains("\\(") && !filter.contains('#') && !filter.contains("\\\"");
    for piece in filter.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let name = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        if !name.is_empty() && before != '.' && !(is_quoted && skips_strings) {
            if is_among("env ENV strenv envsubst", name) {
                return Activity::Dangerous;
            } else if name.starts_with("load") || is_among("import include modulemeta eval system", name) {
                worst = Activity::InlineCode;
            }
        }
        before = if piece.len() == 1 && before == '.' && piece == "." {
            ' '
        } else {
            piece.chars().next_back().unwrap_or(' ')
        };
        is_quoted ^= before == '"';
    }
    worst
}
