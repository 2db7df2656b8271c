//! Finds the words that changed between the lines that an edit removes and those that it adds in their place.

use std::ops::Range;

use similar::{Algorithm, ChangeTag};

/// Comparing takes time by the square.
const LONGEST_LINE: usize = 600;
/// How many added lines are tried for each removed one.
const LOOK_AHEAD: usize = 6;

/// Bytes of a line.
pub type Marks = Vec<Range<usize>>;

/// For each removed line, and each added one. A line that resembles none on the other side has no marks.
pub fn between(removed: &[&str], added: &[&str]) -> (Vec<Marks>, Vec<Marks>) {
    let (mut old_marks, mut new_marks) = (vec![Marks::new(); removed.len()], vec![Marks::new(); added.len()]);
    let mut next = 0;
    for (old, marks) in removed.iter().zip(&mut old_marks) {
        let candidates = added.iter().enumerate().skip(next).take(LOOK_AHEAD);
        let likenesses = candidates.filter_map(|(index, new)| Some((index, compare(old, new)?)));
        if let Some((index, (_, in_old, in_new))) = likenesses.min_by_key(|(_, (changed, ..))| *changed) {
            (*marks, new_marks[index], next) = (in_old, in_new, index + 1);
        }
    }
    (old_marks, new_marks)
}

/// The percentage that changed, and where. `None` if that is most of it.
fn compare(old: &str, new: &str) -> Option<(usize, Marks, Marks)> {
    if old.len().max(new.len()) > LONGEST_LINE {
        return None;
    }
    let (old_words, new_words) = (words(old), words(new));
    let (mut in_old, mut in_new, mut old_end, mut new_end) = (Marks::new(), Marks::new(), 0, 0);
    for (tag, run) in similar::utils::diff_slices(Algorithm::Myers, &old_words, &new_words) {
        let length: usize = run.iter().map(|word| word.len()).sum();
        match tag {
            ChangeTag::Delete => mark(&mut in_old, old, old_end..old_end + length),
            ChangeTag::Insert => mark(&mut in_new, new, new_end..new_end + length),
            ChangeTag::Equal => {}
        }
        old_end += if tag == ChangeTag::Insert { 0 } else { length };
        new_end += if tag == ChangeTag::Delete { 0 } else { length };
    }
    let marked: usize = in_old.iter().chain(&in_new).map(Range::len).sum();
    let changed = 100 * marked / (old.trim().len() + new.trim().len()).max(1);
    (changed <= 60).then_some((changed, in_old, in_new))
}

/// Marks that only a space or a sign divides read better as one.
fn mark(marks: &mut Marks, line: &str, range: Range<usize>) {
    match marks.last_mut() {
        Some(last) if line[last.end..range.start].len() <= 1 => last.end = range.end,
        _ => marks.push(range),
    }
}

/// Runs of letters and digits, and every other character by itself.
fn words(line: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), line);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (word, later) = rest.split_at(end.max(first.len_utf8()));
        words.push(word);
        rest = later;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_within_a_like_line_is_marked() {
        let (removed, added) = (["let total = sum(items);"], ["// Gifts are free.", "let total = sum(parcels);"]);
        let marked = |lines: &[&'static str], marks: Vec<Marks>| -> Vec<Vec<&str>> {
            lines.iter().zip(marks).map(|(line, marks)| marks.into_iter().map(|mark| &line[mark]).collect()).collect()
        };
        let (in_removed, in_added) = between(&removed, &added);
        assert_eq!(marked(&removed, in_removed), [["items"]]);
        assert_eq!(marked(&added, in_added), [vec![], vec!["parcels"]]);
    }
}
