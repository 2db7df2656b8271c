//! The content check: finds keys and tokens in a tool's arguments.
//!
//! Each finding costs the person a question, so unlike [`crate::secrets`] it errs towards finding too few.

use std::ops::Range;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, BadArguments};
use crate::call::{Action, Call};
use crate::part::Part;
use crate::text::one_line;

const MOST_PLACES: usize = 5;
const SHORTEST_TOKEN: usize = 20;

/// How a token begins, the least that follows, and what it is.
const TOKENS: [(&str, usize, &str); 11] = [
    ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", 30, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("sk-", 32, "an API key"),
    ("sk_live_ rk_live_ whsec_", 20, "a Stripe key"),
    ("xoxb- xoxp- xoxa- xapp-", 20, "a Slack token"),
    ("AIza GOCSPX-", 28, "a Google key"),
    ("npm_", 36, "an npm token"),
    ("pypi-", 50, "a PyPI token"),
    ("hf_", 34, "a Hugging Face token"),
    ("phx_", 30, "a PostHog key"),
    ("cs1_", 40, "a Countersign invite"),
];

const SECRET_WORDS: &str = "token secret password passwd pass passphrase key apikey credential credentials pat dsn";

/// What becomes of a call that a rule allows and whose arguments hold a secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnSecret {
    #[default]
    Ask,
    Refuse,
    Off,
}

/// A value that the gate itself holds.
#[derive(Clone)]
pub struct Known {
    what: String,
    /// As it is spelt inside a JSON string.
    escaped: String,
    finder: Finder<'static>,
}

impl Known {
    /// `None` if the value is too short or plain to tell from ordinary text.
    pub fn new(what: String, value: &str) -> Option<Self> {
        let json = crate::to_json(&value.trim());
        let is_telling = value.trim().len() >= 8 && value.contains(char::is_alphabetic);
        let escaped = is_telling.then(|| json[1..json.len() - 1].to_owned())?;
        Some(Self { what, finder: Finder::new(&escaped).into_owned(), escaped })
    }

    /// `None` unless the variable's name or value says that it is a secret.
    pub fn variable(name: &str, value: &str) -> Option<Self> {
        let is_secret_word = |word: &str| SECRET_WORDS.split(' ').any(|secret| word.eq_ignore_ascii_case(secret));
        let is_word = value.len() < 16 && value.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_named_so = name.split('_').any(is_secret_word) || name.ends_with("PASSWORD") || name.ends_with("TOKEN");
        let is_secret = (is_named_so && !is_word && !value.starts_with(['/', '~']))
            || (value.bytes().all(is_token_byte) && looks_random(value) && !name.ends_with("ID"));
        is_secret.then(|| Self::new(format!("the value of {}", one_line(name, 60)), value))?
    }
}

/// `text` with each known value in it masked.
pub fn without(known: &[Known], text: &str) -> String {
    known.iter().fold(text.to_owned(), |text, known| text.replace(&known.escaped, "•••"))
}

/// Arguments with their secrets taken out, and where those were.
pub struct Screened {
    pub shown: Arguments,
    /// Such as `/body holds a GitHub token`.
    pub places: Vec<String>,
}

/// For an MCP call that holds a secret: the part that says so, and its arguments with the secret hidden.
pub fn secret_in<K: AsRef<[Known]>>(
    call: &Call,
    known: impl FnOnce() -> K,
) -> Result<Option<(Part, Arguments)>, BadArguments> {
    if !matches!(call.action, Action::Mcp(_)) {
        return Ok(None);
    }
    let screened = screen(&call.args, known().as_ref())?;
    Ok(screened.map(|Screened { places, shown }| (Part::Secret { places, arguments: call.args.digest() }, shown)))
}

pub fn screen(args: &Arguments, known: &[Known]) -> Result<Option<Screened>, BadArguments> {
    let json = args.as_str();
    let mut found = Vec::new();
    for Known { what, escaped, finder } in known {
        let matches = finder.find_iter(json.as_bytes()).filter(|start| !is_escaped(json, *start));
        found.extend(matches.map(|start| (start..start + escaped.len(), what.as_str())));
    }
    found.extend(by_shape(json));
    if found.is_empty() {
        return Ok(None);
    }
    found.sort_by_key(|(range, _)| range.start);
    let (mut shown, mut places, mut copied) = (String::new(), Vec::new(), 0);
    for (number, (range, what)) in found.iter().enumerate() {
        if range.start >= copied {
            shown.extend([&json[copied..range.start], &format!("[secret {} hidden]", number + 1)]);
            places.extend((places.len() < MOST_PLACES).then(|| (shown.len() - 1, *what)));
        }
        copied = copied.max(range.end);
    }
    shown.push_str(&json[copied..]);
    let place = |(at, what)| format!("{} holds {what}", one_line(&pointer_at(&shown, at), 80));
    Ok(Some(Screened { places: places.into_iter().map(place).collect(), shown: Arguments::parse(&shown)? }))
}

/// Whether `at` is the letter of an escape such as `\n`.
fn is_escaped(json: &str, at: usize) -> bool {
    json.as_bytes()[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

fn span(text: &str, from: usize, belongs: impl Fn(u8) -> bool) -> Range<usize> {
    from..from + text.as_bytes()[from..].iter().take_while(|byte| belongs(**byte)).count()
}

/// Looks at each run of letters and digits once.
fn by_shape(json: &str) -> Vec<(Range<usize>, &'static str)> {
    let (mut found, mut at, mut last_word) = (Vec::new(), 0, 0..0);
    while let Some(&byte) = json.as_bytes().get(at) {
        if !is_token_byte(byte) {
            at += if byte == b'\\' { 2 } else { 1 };
            continue;
        }
        let run = span(json, at, is_token_byte);
        let secret = match &json[run.clone()] {
            "KEY-----" if &json[last_word.clone()] == "PRIVATE" => key_body(json, run.end),
            _ if json[..run.start].ends_with("://") && json[run.end..].starts_with(':') => password(json, run.end + 1),
            word if word.len() >= SHORTEST_TOKEN || json[run.end..].starts_with(['/', '+']) => {
                token(json, run.clone(), last_word)
            }
            _ => None,
        };
        at = secret.as_ref().map_or(run.end, |(range, _)| range.end);
        last_word = run;
        found.extend(secret);
    }
    found
}

fn token(json: &str, run: Range<usize>, before: Range<usize>) -> Option<(Range<usize>, &'static str)> {
    let word = &json[run.clone()];
    let is_body = |body: &str, least: usize| {
        let longest_piece = body.split(['-', '_']).map(str::len).max().unwrap_or(0);
        body.len() >= least && longest_piece >= 12 && !body.to_lowercase().contains("xxxxxxxx")
    };
    let starts_so = |(starts, least, _): &&(&str, usize, &str)| {
        starts.split(' ').any(|start| word.strip_prefix(start).is_some_and(|body| is_body(body, *least)))
    };
    if let Some((_, _, what)) = TOKENS.iter().find(starts_so) {
        return Some((run, what));
    }
    let is_upper = || word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    if word.len() == 20 && (word.starts_with("AKIA") || word.starts_with("ASIA")) && is_upper() {
        return Some((run, "an AWS key"));
    }
    if word.starts_with("eyJ") && json[run.end..].starts_with(".eyJ") {
        return Some((span(json, run.start, |byte| is_token_byte(byte) || byte == b'.'), "a JSON web token"));
    }
    let (name, between) = (&json[before.clone()], &json[before.end..run.start]);
    if name.len() > 64 || between.len() > 8 || !announces_secret(name, between) {
        return None;
    }
    let whole = span(json, run.start, |byte| is_token_byte(byte) || b"+/=".contains(&byte));
    let value = &json[whole.clone()];
    let is_hex = value.len() >= 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit()) && is_varied(value);
    (is_hex || looks_random(value)).then_some((whole, "a key or password"))
}

/// As in `API_KEY=`, `"secret": "` or `Bearer `.
fn announces_secret(name: &str, between: &str) -> bool {
    if !between.contains(['=', ':']) || !between.bytes().all(|byte| b"\\\"' =:".contains(&byte)) {
        return between == " " && name.eq_ignore_ascii_case("bearer");
    }
    let name = name.replace(['_', '-'], "").to_lowercase();
    let endings = ["secret", "password", "apikey", "secretkey", "accesskey", "authtoken", "accesstoken", "apitoken"];
    endings.iter().any(|ending| name.ends_with(ending))
}

/// It is not a placeholder such as all zeros.
fn is_varied(word: &str) -> bool {
    word.bytes().fold(0_u128, |seen, byte| seen | 1 << (byte % 128)).count_ones() >= 10
}

/// Digits and both cases, mixed as they are in no identifier.
fn looks_random(word: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = word.as_bytes().windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
    let has = |test: fn(&u8) -> bool| word.as_bytes().iter().any(test);
    word.len() >= SHORTEST_TOKEN
        && changes * 5 >= word.len() * 2
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_lowercase)
}

/// The lines of base64 after a private key's heading. They may be indented, or escaped once more, as in a JSON file.
fn key_body(json: &str, from: usize) -> Option<(Range<usize>, &'static str)> {
    let (mut at, mut end, mut longest_line) = (from, from, 0);
    loop {
        at = span(json, at, |byte| byte == b' ').end;
        if ["\\n", "\\r", "\\t", "\\\\"].iter().any(|escape| json[at..].starts_with(escape)) {
            at += 2;
            continue;
        }
        let line = span(json, at, |byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        // Words follow a heading that is only mentioned.
        if line.is_empty() || (longest_line < 32 && line.len() < 32 && line.len() > 1) {
            return (longest_line >= 32).then_some((from..end, "a private key"));
        }
        (at, end, longest_line) = (line.end, line.end, longest_line.max(line.len()));
    }
}

/// In `scheme://user:password@host`. The passwords of examples are words.
fn password(json: &str, from: usize) -> Option<(Range<usize>, &'static str)> {
    let range = span(json, from, |byte| byte.is_ascii_graphic() && !b"@/\\\"${<".contains(&byte));
    let text = &json[range.clone()];
    let is_real = text.len() >= 10
        && text.contains(|c: char| c.is_ascii_digit())
        && text.contains(char::is_alphabetic)
        && !text.to_lowercase().starts_with("pass");
    (is_real && json[range.end..].starts_with('@')).then_some((range, "a password in a URL"))
}

/// The JSON pointer of the value around byte `at` of canonical JSON.
fn pointer_at(json: &str, at: usize) -> String {
    enum Step<'a> {
        Key(&'a str),
        Index(usize),
    }
    let (mut steps, mut string, mut in_string, mut escaped) = (Vec::new(), 0, false, false);
    for (index, byte) in json.bytes().enumerate().take(at) {
        match (byte, steps.last_mut()) {
            _ if escaped => escaped = false,
            (b'\\', _) => escaped = true,
            (b'"', _) if in_string => in_string = false,
            (b'"', _) => (string, in_string) = (index + 1, true),
            _ if in_string => {}
            (b'{', _) => steps.push(Step::Key("")),
            (b'[', _) => steps.push(Step::Index(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b':', Some(step)) => *step = Step::Key(&json[string..index - 1]),
            (b',', Some(Step::Index(count))) => *count += 1,
            (b',', Some(step)) => *step = Step::Key(""),
            _ => {}
        }
    }
    let spelt = |step: &Step<'_>| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Index(index) => format!("/{index}"),
    };
    steps.iter().map(spelt).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "q7Zk2PxV9mB4tLw8Rn3YcH6dJs5GfA1uEo0i";

    fn screened(text: &str) -> Option<Screened> {
        let json = serde_json::json!({ "a": 1, "files": [{ "name": "x" }, { "text": text }] }).to_string();
        let known = Vec::from_iter(Known::variable("DB_PASSWORD", "correct \"horse\""));
        screen(&Arguments::parse(&json).unwrap(), &known).unwrap()
    }

    #[test]
    fn a_secret_is_pointed_at_and_hidden() {
        for (text, what) in [
            (format!("line\nghp_{RANDOM}\n"), "a GitHub token"),
            (format!("key sk-ant-api03-{RANDOM}"), "an API key"),
            (format!("id=AKIA{}", RANDOM[..16].to_uppercase()), "an AWS key"),
            (format!("eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"), "a JSON web token"),
            (format!("-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n{RANDOM}\n-----END"), "a private key"),
            (format!("\"-----BEGIN PRIVATE KEY-----\\n{RANDOM}\\n{RANDOM}\\n-----END"), "a private key"),
            (format!("key: |\n  -----BEGIN EC PRIVATE KEY-----\n  {RANDOM}\n  q7Zk==\n  -----END"), "a private key"),
            (format!("aws_secret_access_key = q7Zk2/{RANDOM}"), "a key or password"),
            ("DD_API_KEY=3f786850e387550fdab836ed7e6dc881".to_owned(), "a key or password"),
            (format!("postgres://app:{RANDOM}@db/shop"), "a password in a URL"),
            (format!("Authorization: Bearer {RANDOM}"), "a key or password"),
            (format!("{{\"client_secret\": \"{RANDOM}\"}}"), "a key or password"),
            ("it is correct \"horse\"".to_owned(), "the value of DB_PASSWORD"),
        ] {
            let Screened { shown, places } = screened(&text).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(places, [format!("/files/1/text holds {what}")]);
            let shown = shown.as_str().to_lowercase();
            assert!(!shown.contains("q7zk") && !shown.contains("horse"), "{shown}");
        }
    }

    #[test]
    fn what_only_resembles_one_is_left_alone() {
        for text in [
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
            "sk-learn-is-a-library-for-machine-learning-in-python",
            "postgres://user:password123@localhost/db and http://localhost:8080/a@b",
            "let api_key = readApiKeyFromEnvironment2();",
            "commit 3f786850e387550fdab836ed7e6dc881de23001b",
            "the file begins with -----BEGIN PRIVATE KEY-----\n",
            "secret = 00000000000000000000000000000000 and password: run/secrets/database_password",
            "next_page_token: q7Zk2PxV9mB4tLw8Rn3YcH6dJs5GfA1u",
        ] {
            assert!(screened(text).is_none(), "{text}");
        }
        for (name, value) in [("PWD", "/srv/shop/checkout"), ("GIT_AUTHOR_NAME", "Ann Smith"), ("DB_PASS", "postgres")]
        {
            assert!(Known::variable(name, value).is_none(), "{name}");
        }
    }
}
