//! A conversation's name: the first few words of what the person wants.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::masking::{MASK, SCREENED};
use crate::text::is_among;

const MOST_WORDS: usize = 5;
const MOST_CHARACTERS: usize = 32;
/// Of the word that is added to tell a name from another.
const TELLING_CHARACTERS: usize = 16;
/// What ends a clause in writing that has no spaces.
const WIDE_STOPS: [char; 5] = ['。', '，', '！', '？', '；'];
const OPENING_WORDS: usize = 40;

/// What a prompt begins with before it says anything.
const OPENERS: &str = "hi hey hello ok okay so now please pls can could would will you u i i'd we we'd want need like \
                       to let's lets help me us just claude codex gemini copilot thanks";
/// A name does not end on one of these.
const SMALL_WORDS: &str = "a an the and or but of in on at to for from with by as that this it is are so then my our \
                           please when if into one there here which";
/// A prompt of only these goes on with something, and does not say what.
const ASSENTS: &str = "yes no y n yep yeah sure continue proceed go ahead on do it that again retry please thanks";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    /// How its first prompt began, so that a later conversation can be named by what it says differently.
    opening: Vec<String>,
}

/// A name that none of `others` has. `None` for a prompt that says nothing yet, such as a greeting.
pub fn name_among(prompt: &str, others: &[Named]) -> Option<Named> {
    let words = words_of(prompt);
    let says_something = words.iter().any(|word| !is_among(ASSENTS, &bare(word).to_lowercase()));
    let plain = first_words(&words).filter(|_| says_something)?;
    let is_free = |name: &String| others.iter().all(|other| other.name.to_lowercase() != name.to_lowercase());
    let alike = others.iter().filter(|other| other.name.to_lowercase().starts_with(&plain.to_lowercase()));
    let said = BTreeSet::from_iter(alike.flat_map(|other| &other.opening).map(|word| bare(word).to_lowercase()));
    let tells = |word: &&str| !word.is_empty() && !is_small(word) && !said.contains(&word.to_lowercase());
    let telling = words.iter().map(|word| bare(word)).find(tells);
    let told_apart = telling.map(|word| format!("{plain} … {}", tail(word, TELLING_CHARACTERS)));
    let numbered = (2..).map(|number| format!("{plain} ({number})"));
    let name = [plain.clone()].into_iter().chain(told_apart).chain(numbered).find(is_free)?;
    Some(Named { name, opening: words })
}

fn words_of(prompt: &str) -> Vec<String> {
    let mut text = prompt.trim_start();
    // An editor puts what it has open before the person's words, as `<tag>…</tag>`.
    while let Some((tag, rest)) = text.strip_prefix('<').and_then(|rest| rest.split_once('>'))
        && let Some((_, after)) = rest.split_once(&format!("</{}>", tag.split(' ').next().unwrap_or(tag)))
        && !after.trim().is_empty()
    {
        text = after.trim_start();
    }
    let unmasked = text.split(SCREENED).enumerate().map(|(number, piece)| match piece.split_once(']') {
        Some((_, after)) if number > 0 => after,
        _ => piece,
    });
    let words = unmasked.flat_map(str::split_whitespace).flat_map(|word| word.split_inclusive(WIDE_STOPS));
    let words = words.map(|word| word.trim_matches(['`', '"', '*', '#', '“', '”']));
    let words = words.filter(|word| word.contains(char::is_alphanumeric) && !word.contains(MASK));
    let words = words.skip_while(|word| is_among(OPENERS, &bare(word).to_lowercase().replace('’', "'")));
    words.take(OPENING_WORDS).map(shortened).collect()
}

/// A long path or address is known by its end, and writing that has no spaces by its start.
fn shortened(word: &str) -> String {
    match word.chars().count() > MOST_CHARACTERS {
        true if word.contains('/') => tail(word, TELLING_CHARACTERS),
        true => word.chars().take(MOST_CHARACTERS - 1).chain(['…']).collect(),
        false => word.to_owned(),
    }
}

fn tail(word: &str, characters: usize) -> String {
    match word.chars().count().checked_sub(characters) {
        Some(extra @ 1..) => {
            let end = String::from_iter(word.chars().skip(extra + 1));
            format!("…{}", end.find('/').filter(|slash| slash + 1 < end.len()).map_or(&end[..], |slash| &end[slash..]))
        }
        _ => word.to_owned(),
    }
}

fn first_words(words: &[String]) -> Option<String> {
    let (mut taken, mut length) = (Vec::new(), 0);
    for word in words {
        length += word.chars().count() + usize::from(!taken.is_empty());
        let counted = taken.iter().filter(|word: &&&str| !is_small(word)).count();
        if !taken.is_empty() && (length > MOST_CHARACTERS || counted == MOST_WORDS) {
            break;
        }
        taken.push(word.as_str());
        if word.ends_with(WIDE_STOPS) || (taken.len() > 1 && word.ends_with(['.', '?', '!', ';', ','])) {
            break;
        }
    }
    let is_cut = taken.len() < words.len();
    while is_cut && taken.len() > 1 && taken.last().is_some_and(|word| is_small(word)) {
        taken.pop();
    }
    Some(bare(&taken.join(" ")).to_owned()).filter(|name| !name.is_empty())
}

fn bare(word: &str) -> &str {
    word.trim_end_matches(['.', ',', ':', ';', '?', '!', '`', '"']).trim_end_matches(WIDE_STOPS)
}

fn is_small(word: &str) -> bool {
    is_among(SMALL_WORDS, &bare(word).to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::kept;

    #[test]
    fn a_name_is_the_start_of_what_is_wanted() {
        for (prompt, name) in [
            ("Fix the login bug. Then run the tests.", Some("Fix the login bug")),
            ("Hey, could you please add a retry to the uploader and test it?", Some("add a retry to the uploader")),
            ("<ide_opened_file>src/a.rs</ide_opened_file>\n# Rename `Cart`", Some("Rename Cart")),
            ("review https://example.com/acme/shop/pull/1234", Some("review …/shop/pull/1234")),
            ("deploy with DB_PASSWORD=hunter2 today", Some("deploy with today")),
            ("my password is hunter22, log in", Some("my password is log in")),
            ("请修复结账页面的问题，然后运行所有测试", Some("请修复结账页面的问题")),
            ("hello!", None),
            ("Yes, go ahead", None),
            (" \n", None),
        ] {
            assert_eq!(name_among(&kept(prompt), &[]).map(|named| named.name).as_deref(), name, "{prompt}");
        }
        assert_eq!(name_among(&"語".repeat(500), &[]).unwrap().name.chars().count(), MOST_CHARACTERS);
    }

    #[test]
    fn conversations_that_begin_alike_are_named_by_what_differs() {
        let mut all = Vec::new();
        for place in ["cart", "payments", "search", "cart", "cart"] {
            all.extend(name_among(&format!("Fix the failing unit tests that are in the {place} module"), &all));
        }
        let endings = all.iter().map(|named| named.name.strip_prefix("Fix the failing unit tests").unwrap());
        assert_eq!(Vec::from_iter(endings), ["", " … payments", " … search", " (2)", " (3)"]);
    }
}
