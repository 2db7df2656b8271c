//! Finds what looks like a secret in a command or URL, so that no rule keeps it.

const MASK: &str = "•••";

/// Pieces of an option's or variable's name that say its value is secret.
const SECRET_NAMES: [&str; 12] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "auth",
    "credential",
    "bearer",
    "basic",
    "cookie",
    "signature",
    "session",
];

/// How well-known tokens begin.
const TOKEN_STARTS: [&str; 14] = [
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_",
    "rk_",
    "xox",
    "AKIA",
    "AIza",
    "eyJ",
    "cs1_",
];

/// Programs that take a password as `-p` or `-a`, or after a user's name as `-u`.
const SHORT_OPTION_PROGRAMS: [&str; 9] =
    ["mysql", "mysqldump", "mariadb", "sshpass", "login", "redis-cli", "curl", "mongosh", "unzip"];

/// `text` with its secrets replaced, or `None` if it has none. It errs towards finding too many.
pub fn masked(text: &str) -> Option<String> {
    // The secret is piped in, from anywhere in the line.
    if text
        .split_whitespace()
        .any(|word| word.starts_with("--") && (word.ends_with("-stdin") || word == "--with-token"))
    {
        return Some(format!("{} {MASK}", text.split_whitespace().next().map(mask_within).unwrap_or_default()));
    }
    let has_short_options = text.split_whitespace().any(|word| SHORT_OPTION_PROGRAMS.contains(&word));
    let (mut out, mut is_value_next) = (String::new(), false);
    for word in words(text) {
        let body = word.trim_end();
        let bare = body.trim_matches(['"', '\'']);
        let is_short_option =
            has_short_options && ["-p", "-P", "-a", "-u"].iter().any(|option| bare.starts_with(option));
        if bare.is_empty() {
            out.push_str(word);
            continue;
        }
        out.push_str(&match () {
            () if is_value_next => MASK.to_owned(),
            () if is_short_option && bare.len() > 2 => format!("{}{MASK}", &bare[..2]),
            () => mask_within(body),
        });
        out.push_str(&word[body.len()..]);
        let name = bare.rsplit(':').next().unwrap_or(bare);
        let names_a_secret = !name.contains(['=', '/', '.', ' ']) && (is_secret_name(name) || name == "--user");
        is_value_next = names_a_secret || (is_short_option && bare.len() == 2);
    }
    (out != text).then_some(out)
}

/// Each word with the space after it. A quoted run is one word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut is_escaped) = (None, false);
    text.split_inclusive(move |c: char| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' | '\'' if quote.is_none_or(|open| open == c) => quote = quote.xor(Some(c)),
            _ => return quote.is_none() && c.is_whitespace(),
        }
        false
    })
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.len() <= 64
        && (SECRET_NAMES.iter().any(|piece| name.contains(piece))
            || matches!(name.trim_start_matches('-'), "pw" | "sig" | "pin"))
}

/// Masks the rest of the word after `name=` or `name:` or a URL's user, and any run that looks random.
fn mask_within(word: &str) -> String {
    let is_token_character = |c: char| c.is_ascii_alphanumeric() || "_-+".contains(c);
    let mut out = String::new();
    let has_user =
        word.split_once("://").is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')));
    let mut rest = word;
    if let (true, Some((scheme, after))) = (has_user, word.split_once("://")) {
        out = format!("{scheme}://{MASK}@");
        rest = after.rsplit_once('@').map_or(after, |(_, host)| host);
    }
    while !rest.is_empty() {
        let (run, after) = rest.split_at(rest.find(|c| !is_token_character(c)).unwrap_or(rest.len()));
        let (separator, after) = after.split_at(after.find(is_token_character).unwrap_or(after.len()));
        if is_secret_name(run)
            && !separator.starts_with("://")
            && separator.trim_start_matches(['"', '\'', '\\']).starts_with(['=', ':', ' '])
        {
            return format!("{out}{run}{}{MASK}", if separator.starts_with('=') { "=" } else { ": " });
        }
        out.extend([if looks_random(run) { MASK } else { run }, separator]);
        rest = after;
    }
    out
}

fn looks_random(run: &str) -> bool {
    let has = |test: fn(&u8) -> bool| run.as_bytes().iter().any(test);
    let longest_piece = run.split(['-', '_']).map(str::len).max().unwrap_or(0);
    (run.len() >= 12 && TOKEN_STARTS.iter().any(|start| run.starts_with(start)))
        || (longest_piece >= 20 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_passed() {
        for line in [
            "deployctl up --password FAKE-pw-4471",
            "deployctl up --api-key=FAKE-pw-4471 --now",
            "deployctl up --password 'two FAKE-pw-4471'",
            "DB_PASSWORD=FAKE-pw-4471 make migrate",
            "curl -H 'Authorization: Bearer FAKE-pw-4471' https://example.com",
            "curl -u ann:FAKE-pw-4471 https://example.com",
            r#"curl -d '{"user":"ann","password":"FAKE-pw-4471"}' https://example.com"#,
            "sshpass -p FAKE-pw-4471 ssh host",
            "npm config set //example.com/:_authToken FAKE-pw-4471",
            "echo FAKE-pw-4471 | docker login --password-stdin",
            "mysql -pFAKE-pw-4471 shop",
            "git clone https://ann:FAKE-pw-4471@example.com/shop",
            "https://example.com/a?x=1&access_token=FAKE-pw-4471",
            "bash -c 'deployctl up --password FAKE-pw-4471'",
            "login ghp_FAKE0pw04471FAKE",
        ] {
            let shown = masked(line).unwrap_or_else(|| panic!("{line}"));
            assert!(!shown.contains("4471"), "{shown}");
        }
    }

    #[test]
    fn ordinary_commands_are_left_alone() {
        for line in
            ["cargo test --workspace", "mkdir -p src/auth", "cat src/token.rs  README.md", "git push -u origin main"]
        {
            assert_eq!(masked(line), None);
        }
    }
}
