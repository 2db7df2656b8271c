//! Whether a script for `sed` or `awk` only prints. Both languages can also run commands and open files.

use std::iter::Peekable;
use std::str::Chars;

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
    if ["system", "getline", "ENVIRON", "ARGV", "SYMTAB", "@", "\\\n"].iter().any(|word| script.contains(word)) {
        return false;
    }
    // Only `print` and `printf` redirect. Past a string that is open, or a `/`, the end of one cannot be told.
    script.match_indices("print").all(|(at, _)| {
        let rest = script[at..].replace("||", "").replace(">=", "");
        let end = rest.find([';', '}']).unwrap_or(rest.len());
        let statement = &rest[..end];
        let is_certain =
            statement.matches('"').count() % 2 == 0 && !statement.contains(['/', '#']) && !statement.contains("\\\"");
        !if is_certain { statement } else { &rest }.contains(['>', '|'])
    })
}
