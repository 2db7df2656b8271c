//! Agents match a command as text, in which `*` stands for anything, spaces too. Rules match its words.

use countersign_core::rule::{CommandPattern, Effect, ExactLine, NamePattern, Subject};

use super::translation::Carried;

/// Stands for a wildcard while the text is split into words, since quotes do not switch it off.
const ANY: char = '\u{E000}';
const MAX_READINGS: usize = 16;
const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];

/// For an entry that names a command's first words, with no wildcards.
pub fn from_prefix(prefix: &str, effect: Effect) -> Result<Carried, String> {
    from_glob(&format!("{} *", prefix.trim().replace('*', "\\*")), effect)
}

/// `\*` is a star.
pub fn from_glob(glob: &str, effect: Effect) -> Result<Carried, String> {
    let pieces: Vec<_> = glob.trim().split("\\*").map(|piece| piece.replace('*', &ANY.to_string())).collect();
    let text = pieces.join("\\*");
    if text.is_empty() {
        return Err("it names no command".into());
    }
    if !text.contains(ANY) {
        let line = Subject::Line(ExactLine::plain(&text));
        return Ok(match CommandPattern::parse(&text, true) {
            Some(pattern) => Carried::one(Subject::Command(pattern)),
            None if effect == Effect::Allow => Carried::one(line),
            // The agent also finds it inside a longer line.
            None => {
                let mut carried = in_part(&text).unwrap_or_else(|_| {
                    Carried::default().changed("it is not plain words, so it holds only for this very line")
                });
                carried.subjects.push(line);
                carried
            }
        });
    }
    if effect == Effect::Allow {
        return allowed(&text);
    }
    readings(&text)
        .map_or_else(|| in_part(&text), |all| Ok(Carried::all(all.into_iter().map(Subject::Command).collect())))
}

fn allowed(text: &str) -> Result<Carried, String> {
    let stem = text.trim_end_matches(ANY);
    if stem.is_empty() {
        return Err("no rule allows every command".into());
    }
    let is_whole_words = stem.ends_with(' ');
    if stem.contains(ANY) || !(is_whole_words || stem.ends_with(char::is_alphanumeric)) {
        return Err("an allow names a command's first words, and has no wildcard among them".into());
    }
    let pattern = CommandPattern::parse(stem, false).ok_or("it is not the plain words of one command")?;
    let carried = Carried::one(Subject::Command(pattern));
    Ok(if is_whole_words {
        carried
    } else {
        carried.changed(format!("it now allows “{stem}”, but not a longer word that begins so"))
    })
}

/// Patterns that together bind all that `text` matches. `None` unless it is one command's words.
fn readings(text: &str) -> Option<Vec<CommandPattern>> {
    let CommandPattern { assignments, words, .. } = CommandPattern::parse(text, false)?;
    if assignments.iter().any(|word| word.contains(ANY)) {
        return None;
    }
    let mut all = vec![Vec::<String>::new()];
    for (at, fragment) in words.iter().flat_map(|word| fragments(word)).enumerate() {
        let ways = ways_to_read(fragment, at == 0);
        all = all.iter().flat_map(|start| ways.iter().map(move |way| [&start[..], way].concat())).collect();
        if all.len() > MAX_READINGS {
            return None;
        }
    }
    // In `./scripts/*.sh`, the wildcard may lie within the program's name.
    if fragments(&words[0]).len() > 1 {
        all.push(words.clone());
    }
    // In `psql *DROP TABLE*`, the words may lie within one quoted argument.
    if let Some(at) = words.iter().position(|word| word.starts_with(ANY) && !word.ends_with(ANY))
        && at + 1 < words.len()
    {
        all.push([&words[..at], &[ANY.to_string(), words[at..].join(" ")]].concat());
    }
    Some(all.into_iter().map(|words| pattern(assignments.clone(), words)).collect())
}

/// A wildcard inside a word may stand for the gap between two: `a*b` gives `a*` and `*b`.
fn fragments(word: &str) -> Vec<String> {
    let pieces: Vec<_> = word.split(ANY).collect();
    let mark = |is_there: bool| if is_there { ANY.to_string() } else { String::new() };
    let fragment = |(at, piece): (usize, &&str)| format!("{}{piece}{}", mark(at > 0), mark(at + 1 < pieces.len()));
    let found: Vec<_> = pieces.iter().enumerate().filter(|(_, piece)| !piece.is_empty()).map(fragment).collect();
    if found.is_empty() { vec![mark(!word.is_empty())] } else { found }
}

/// After a wildcard, a fragment may end any later word, be an option, or at the start end the program's name.
fn ways_to_read(fragment: String, is_first: bool) -> Vec<Vec<String>> {
    let Some(rest) = fragment.strip_prefix(ANY).filter(|rest| !rest.is_empty()) else { return vec![vec![fragment]] };
    let mut ways = vec![vec![ANY.to_string(), fragment.clone()]];
    if rest.starts_with('-') {
        ways.push(vec![ANY.to_string(), rest.to_owned()]);
    } else if is_first {
        ways.push(vec![fragment.clone()]);
    }
    ways
}

fn pattern(assignments: Vec<String>, mut words: Vec<String>) -> CommandPattern {
    let any = ANY.to_string();
    words.dedup_by(|one, other| *one == any && *other == any);
    if words.len() > 1 && words.last() == Some(&any) {
        words.pop();
    }
    let wildcards = words.iter().any(|word| word.contains(ANY));
    if wildcards {
        words = words.iter().map(|word| NamePattern::literal(word).0.replace(ANY, "*")).collect();
    }
    CommandPattern { assignments, words, wildcards, ..CommandPattern::default() }
}

/// For a stricter entry with a pipe, a variable or the like: asks about the plain start of its last command.
fn in_part(text: &str) -> Result<Carried, String> {
    if text.starts_with(":()") {
        return Ok(Carried::default().changed("a line that defines a function always asks"));
    }
    if let Some(target) = text.trim_start_matches([ANY, ' ']).strip_prefix('>')
        && let path = target.trim_start_matches(['>', ' ']).trim_end_matches([ANY, ' '])
        && path.starts_with(['/', '~'])
        && let Ok(paths) = format!("{}*", path.replace(ANY, "*")).parse()
    {
        let carried = Carried { suspects: vec![Subject::Write(paths)], ..Carried::default() };
        return Ok(carried.changed("any writing there now asks each time"));
    }
    let last = text.rsplit(['|', ';', '&']).map(str::trim).find(|last| !last.is_empty()).unwrap_or(text);
    let is_plain = |word: &&str| !word.contains(['"', '\'', '\\']) && CommandPattern::parse(word, false).is_some();
    let start = last.split_whitespace().take_while(is_plain).collect::<Vec<_>>().join(" ");
    let suspects = readings(&start)
        .filter(|_| start.contains(char::is_alphanumeric))
        .ok_or("it is not the plain words of one command")?;
    let mut change =
        format!("a rule is one command's plain words, so “{}” now asks each time", start.replace(ANY, "*"));
    let mut subjects = Vec::new();
    let program = last.trim_end_matches([ANY, ' ']);
    if text.contains('|') && SHELLS.contains(&program) {
        subjects.extend(CommandPattern::parse(program, true).map(Subject::Command));
        change += &format!(", and the entry holds for anything piped to a bare “{program}”");
    }
    let suspects = suspects.into_iter().map(Subject::Command).collect();
    Ok(Carried { subjects, suspects, change: Some(change), note: None })
}
