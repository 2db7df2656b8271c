//! The app's messages are worded for a terminal. Where the window can do what one advises, it says how.

use countersign_core::text::visible;

/// A clause that has the first is replaced by the second. Advice that only a terminal can follow stays.
const ADVICE: [(&str, &str); 14] = [
    ("`countersign install --managed`", "Protect, in Set up, mends that"),
    ("`countersign install` again", "stop gating it in Set up, then gate it again"),
    ("`countersign install ", "gate it again in Set up"),
    ("without --managed or --project", "gate it without a password"),
    ("COUNTERSIGN_RELAY_SECRET", "give it with the relay's address in Settings"),
    ("`countersign connect` first", "For another, choose a relay in Settings first"),
    ("`countersign resume`", "Every call is refused until you resume"),
    ("`countersign invite`", "make a new one in Connections"),
    ("`countersign invites list` shows", "it may have just been revoked"),
    ("`countersign devices list`", "it may have just been revoked"),
    ("`countersign rules list`", "it may have just been removed"),
    ("`countersign settings` shows", "that may have just been ended"),
    ("`countersign settings --waiting", "answer some first"),
    ("`countersign settings --daily-mib`", "stop its agent, or wait until tomorrow"),
];

/// Safe to show.
pub(crate) fn for_the_window(message: &str) -> String {
    let clause = |text: &str| {
        let words = text.trim_end_matches([' ', ';', '.']);
        let advice =
            ADVICE.iter().find(|(mark, _)| words.contains(mark) && !words.contains("`countersign install --project"));
        advice.map_or(text.to_owned(), |(_, advice)| format!("{advice}{}", &text[words.len()..]))
    };
    visible(&String::from_iter(message.split_inclusive("; ").flat_map(|part| part.split_inclusive(". ")).map(clause)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_advice_changes() {
        for (message, shown) in [
            (
                "its profile /a.b has no hook; run `countersign install hermes`",
                "its profile /a.b has no hook; gate it again in Set up",
            ),
            (
                "This works only on this machine. For another, run `countersign connect` first.",
                "This works only on this machine. For another, choose a relay in Settings first.",
            ),
            ("it was started with --bare; start it anew", "it was started with --bare; start it anew"),
        ] {
            assert_eq!(for_the_window(message), shown);
        }
    }
}
