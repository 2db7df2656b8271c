//! Takes secrets out of what history keeps.
//!
//! History must still say what ran. So unlike [`crate::secrets`], this hides one value at a time and leaves the rest.

use std::ops::Range;

use crate::arguments::Arguments;
use crate::call::Action;
use crate::content;
use crate::message::{Authority, Outcome, Record};
use crate::rule::Subject;
use crate::text::{NOT_KEPT, abridge, is_among};

pub const MASK: &str = "•••";

/// How the name of a secret ends, in lower case and without punctuation.
const ENDINGS: &str = "password passwd passphrase secret token apikey secretkey accesskey privatekey credential \
                       credentials authorization cookie signature";

/// The programs that take a password after a short option: joined to it, or also as the next word.
const SHORT_OPTIONS: [(&str, &str, bool); 3] =
    [("mysql mysqldump mariadb", "-p", false), ("sshpass login mongosh", "-p", true), ("redis-cli", "-a", true)];

/// How far to look around a name, so that the time taken grows only with the length of the text.
const LONGEST_VALUE: usize = 4_096;

/// What the content check puts in a secret's place.
pub(crate) const SCREENED: &str = "[secret ";

impl Record {
    /// Whether history has masked or cut what these, made from its call, name. A rule for them would match nothing.
    pub fn has_lost_part_of(&self, subjects: &[Subject]) -> bool {
        let is_altered = |json: String| [MASK, SCREENED, NOT_KEPT].iter().any(|mark| json.contains(mark));
        let is_lost = |subject: &Subject| match subject {
            // It has only a digest of a long line.
            Subject::Line(_) => is_altered(crate::to_json(&self.call.action)),
            _ => is_altered(crate::to_json(subject)),
        };
        subjects.iter().any(is_lost)
    }

    /// For when the person has switched prompts off. Their reply is the next prompt.
    pub fn forget_prompts(&mut self) {
        self.origin.context.forget_prompts();
        if let (Action::Reply { .. }, Outcome::Allowed(Authority::Person { reason, .. })) =
            (&self.call.action, &mut self.outcome)
        {
            *reason = None;
        }
    }

    pub fn masked(mut self) -> Self {
        self.call.args = in_arguments(&self.call.args);
        let said = match &mut self.outcome {
            Outcome::Allowed(by) | Outcome::Denied(by) => match by {
                Authority::Person { reason, .. } => {
                    *reason = reason.as_deref().map(in_prose);
                    None
                }
                Authority::Caller { reason, .. } => reason.as_mut(),
                Authority::Check { cause, .. } => Some(cause),
                Authority::Rule { words, .. } => Some(words),
                Authority::Defaults | Authority::Unattended | Authority::Agent => None,
            },
            Outcome::Unreachable { cause } | Outcome::Failed { cause } => Some(cause),
            Outcome::Unanswered | Outcome::Cancelled => None,
        };
        for text in self
            .call
            .action
            .texts_mut()
            .into_iter()
            .chain(said)
            .chain(&mut self.origin.task)
            .chain(&mut self.agent_check)
            .chain(&mut self.edited_from)
            .chain(self.origin.context.texts_mut())
        {
            *text = masked(text);
        }
        self
    }
}

pub(crate) fn masked(text: &str) -> String {
    let wrapped = Arguments::from_strings([("text", text)]).ok();
    wrapped.and_then(|args| in_arguments(&args).string("text")).unwrap_or_else(|| MASK.into())
}

/// The same for what a person writes, who also names a secret in a sentence: "the password is hunter2".
pub(crate) fn in_prose(text: &str) -> String {
    let (mut out, mut follows_a_name) = (String::new(), false);
    for piece in masked(text).split_inclusive(char::is_whitespace) {
        let word = piece.trim_matches(|c: char| c.is_whitespace() || ".,:;?\"'`()".contains(c));
        let is_file = word.contains('/') || word.rsplit_once('.').is_some_and(|(_, ending)| ending.len() <= 4);
        let is_plain = word.chars().all(|c| c.is_alphabetic() || "-_'’".contains(c));
        if follows_a_name && word.len() >= 6 && !is_plain && !is_file && !word.starts_with(['$', '[', '•']) {
            out.push_str(&piece.replacen(word, MASK, 1));
            follows_a_name = false;
            continue;
        }
        out.push_str(piece);
        let is_link = word.is_empty() || is_among("is was to of be now =", word);
        follows_a_name = (follows_a_name && is_link) || is_secret_name(word) || word.eq_ignore_ascii_case("key");
    }
    out
}

/// The head and tail of a long text. They are masked first, since a secret that is cut in two is not known for one.
pub(crate) fn abridged(text: &str, limit: usize) -> String {
    /// Far more than is kept, and than the longest private key.
    const AROUND_BYTES: usize = 24 << 10;
    if text.len() <= limit {
        return text.to_owned();
    }
    if text.len() <= 2 * AROUND_BYTES {
        return abridge(&masked(text), limit);
    }
    let (head, rest) = text.split_at(text.floor_char_boundary(AROUND_BYTES));
    let (middle, tail) = rest.split_at(rest.floor_char_boundary(rest.len() - AROUND_BYTES));
    let (head, tail) = (masked(head), masked(tail));
    // Masking may leave so little of an end that the middle would show.
    let filler = " ".repeat(middle.chars().count());
    abridge(&[head, filler, tail].concat(), limit)
}

fn in_arguments(args: &Arguments) -> Arguments {
    let masked = content::screen(args, &[]).and_then(|screened| {
        let args = screened.as_ref().map_or(args, |screened| &screened.shown);
        let json = in_json(args.as_str());
        if json == args.as_str() { Ok(args.clone()) } else { Arguments::parse(&json) }
    });
    masked.unwrap_or_default()
}

/// Goes over canonical JSON string by string, so that numbers keep their digits.
fn in_json(json: &str) -> String {
    let (mut out, mut rest, mut is_named) = (String::new(), json, false);
    while let Some(start) = rest.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else { break };
        let (before, after) = (&rest[..start], &rest[start + strings.byte_offset()..]);
        let is_key = after.starts_with(':');
        let is_secret = is_named && before == ":" && !text.is_empty() && !text.starts_with(SCREENED);
        is_named = is_key && is_secret_name(&text);
        let kept = match () {
            () if is_key => text,
            () if is_secret => MASK.to_owned(),
            () => in_text(&text),
        };
        out.extend([before, &crate::to_json(&kept)]);
        rest = after;
    }
    out + rest
}

fn in_text(text: &str) -> String {
    let (mut out, mut copied, mut at, mut program) = (String::new(), 0, 0, "");
    let is_piped_in = text.contains("--password-stdin") || text.contains("--with-token");
    while let Some(start) = text[at..].find(is_in_name).map(|found| at + found) {
        let end = end_of(text, start, is_in_name);
        if text[at..start].contains(['\n', ';', '|', '&']) {
            program = "";
        }
        let name = &text[start..end];
        if name == "curl" || SHORT_OPTIONS.iter().any(|(programs, ..)| is_among(programs, name)) {
            program = name;
        }
        let secret = match name {
            "echo" | "printf" if is_piped_in => piped(text, end),
            "-u" | "--user" if program == "curl" => after_user(text, value(text, end + 1)),
            _ if text[end..].starts_with("://") => in_address(text, end + 3),
            _ => after_short_option(text, program, start..end).or_else(|| after_name(text, start..end)),
        };
        at = end;
        if let Some(secret) = secret.filter(|secret| is_literal(&text[secret.start..], secret.len())) {
            out.extend([&text[copied..secret.start], MASK]);
            (copied, at) = (secret.end, secret.end);
        }
    }
    out + &text[copied..]
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn end_of(text: &str, from: usize, belongs: impl Fn(char) -> bool) -> usize {
    text[from..].find(|c| !belongs(c)).map_or(text.len(), |length| from + length)
}

/// A variable or a command that yields the secret is worth keeping, and gives nothing away.
fn is_literal(from: &str, length: usize) -> bool {
    let value = &from[..length];
    length > 0
        && !from.starts_with(SCREENED)
        && !value.starts_with('$')
        && !value.contains("$(")
        && !value.contains('`')
}

fn is_secret_name(name: &str) -> bool {
    if !(3..=64).contains(&name.len()) {
        return false;
    }
    let plain = name.replace(['_', '-'], "").to_lowercase();
    (ENDINGS.split(' ').any(|ending| plain.ends_with(ending)) && !plain.ends_with("pagetoken"))
        || ["_KEY", "_PASS", "_PWD", "-pass"].iter().any(|ending| name.ends_with(ending))
}

/// One word, or what is between a pair of quotes on one line.
fn value(text: &str, from: usize) -> Option<Range<usize>> {
    let first = text.get(from..)?.chars().next()?;
    let text = &text[..text.floor_char_boundary(from + LONGEST_VALUE)];
    if first != '"' && first != '\'' {
        return Some(from..end_of(text, from, |c| !c.is_whitespace() && !"\"';&|<>()\\".contains(c)));
    }
    // A quote that closes an earlier one is followed by more of the command.
    let opens = text[text.floor_char_boundary(from.saturating_sub(LONGEST_VALUE))..from]
        .rsplit('\n')
        .next()?
        .matches(first)
        .count()
        % 2
        == 0;
    let end = end_of(text, from + 1, |c| c != first && c != '\n');
    (opens && text[end..].starts_with(first)).then_some(from + 1..end)
}

/// As in `--password x`, `DB_PASSWORD=x`, `"password": "x"` and `Authorization: Bearer x`.
fn after_name(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let (word, rest) = (&text[name.clone()], &text[name.end..]);
    let separator = ["\": ", "\":", "': ", " = ", ": ", "=", " "].into_iter().find(|one| rest.starts_with(one))?;
    if !is_secret_name(word) {
        return None;
    }
    let from = name.end + separator.len();
    let scheme = ["Bearer ", "Basic ", "token "].into_iter().find(|scheme| text[from..].starts_with(scheme));
    let found = value(text, from + scheme.map_or(0, str::len))?;
    let is_secret = match separator {
        "=" => !text[from..].starts_with('='),
        " " => (word.starts_with("--") || word == "_authToken") && !text[from..].starts_with('-'),
        // In source code and prose, what follows is mostly a type or a plain word.
        _ => {
            found.start > from
                || text[found.clone()].contains(|c: char| c.is_ascii_digit() || c == '=')
                || (word.contains('-') && separator == ": ")
        }
    };
    is_secret.then_some(found)
}

fn after_short_option(text: &str, program: &str, word: Range<usize>) -> Option<Range<usize>> {
    let (_, option, may_follow) = SHORT_OPTIONS.iter().find(|(programs, ..)| is_among(programs, program))?;
    let from = text[word.clone()].starts_with(option).then_some(word.start + option.len())?;
    value(text, from + usize::from(*may_follow && text[from..].starts_with(' ')))
}

fn piped(text: &str, from: usize) -> Option<Range<usize>> {
    let flags = [" -n ", " %s ", " '%s' ", " "].into_iter().find(|flags| text[from..].starts_with(flags))?;
    value(text, from + flags.len())
        .filter(|found| text[found.end..].trim_start_matches(['"', '\'', ' ']).starts_with('|'))
}

fn after_user(text: &str, both: Option<Range<usize>>) -> Option<Range<usize>> {
    let both = both?;
    Some(both.start + text[both.clone()].find(':')? + 1..both.end)
}

fn in_address(text: &str, from: usize) -> Option<Range<usize>> {
    let authority = &text[from..end_of(text, from, |c| !c.is_whitespace() && !"/\"';|".contains(c))];
    after_user(text, authority.rfind('@').map(|length| from..from + length))
}
