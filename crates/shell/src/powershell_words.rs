//! Splits a PowerShell line that has nothing but literal words, simple quotes, commas, `|` and `;`.

/// What a bare word may have besides letters and digits.
const BARE: &str = "-_./\\:*?=+~";
/// What a quoted one may have too. PowerShell or cmd acts on the rest, even between quotes.
const QUOTED: &str = " ,;()[]{}#@";

#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub quote: Option<char>,
}

#[derive(Clone, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// It follows a `|`.
    pub is_piped: bool,
    /// Commas join some of its words.
    pub has_list: bool,
}

/// `None` if the line has anything else.
pub fn commands(line: &str) -> Option<Vec<Command>> {
    let is_bare = |c: char| c.is_alphanumeric() || BARE.contains(c);
    let (mut all, mut current) = (Vec::new(), Command::default());
    let mut rest = line.trim_matches([' ', '\r', '\n']).trim_end_matches(';');
    while let Some(first) = rest.chars().next() {
        let length = match first {
            ' ' => 1,
            ',' => {
                current.has_list = true;
                1
            }
            '|' | ';' => {
                all.push(std::mem::replace(&mut current, Command { is_piped: first == '|', ..Command::default() }));
                1
            }
            _ => {
                let quote = ['\'', '"'].contains(&first).then_some(first);
                let text = match quote {
                    Some(quote) => rest[1..].split_once(quote)?.0,
                    None => rest.split(|c| !is_bare(c)).next()?,
                };
                // cmd knows only double quotes.
                let is_literal = |c: char| is_bare(c) || QUOTED.contains(c) || (c == '|' && first == '"');
                let length = text.len() + 2 * usize::from(quote.is_some());
                let stands_alone = rest[length..].chars().next().is_none_or(|next| " ,|;".contains(next));
                if text.is_empty() || !text.chars().all(is_literal) || !stands_alone {
                    return None;
                }
                current.words.push(Word { text: text.to_owned(), quote });
                length
            }
        };
        rest = &rest[length..];
    }
    all.push(current);
    all.iter().all(|command| command.words.first().is_some_and(|name| name.quote.is_none())).then_some(all)
}

/// The one command that cmd makes of the first of `commands`, if it differs: neither `;` nor `'` means anything there.
pub fn as_cmd_reads(commands: &[Command]) -> Option<Command> {
    let (first, later) = commands.split_first()?;
    let mut joined = Command { words: Vec::new(), ..*first };
    for command in std::iter::once(first).chain(later.iter().take_while(|command| !command.is_piped)) {
        joined.has_list |= command.has_list;
        for word in &command.words {
            if word.quote == Some('\'') {
                let pieces = word.text.split([' ', ',', ';']).filter(|piece| !piece.is_empty());
                joined.words.extend(pieces.map(|piece| Word { text: piece.to_owned(), quote: None }));
            } else {
                joined.words.push(word.clone());
            }
        }
    }
    (joined.words.len() > first.words.len()).then_some(joined)
}
