//! A question, a plan or a last message, as it is read. None of it is yet safe to show.

use countersign_core::call::Action;
use countersign_core::turn::{Proposal, Question};

use super::RowKind;

/// The arguments that [`of`] stands for, and those that the person's answer replaces.
pub(super) const SHOWN_ARGUMENTS: &str = "questions answers annotations metadata plan planFilePath message";

/// `None` for a call.
pub(super) fn of(action: &Action) -> Option<Vec<(RowKind, String)>> {
    Some(match action {
        Action::Question { questions } => {
            questions.iter().enumerate().flat_map(|(index, question)| of_question(question, index > 0)).collect()
        }
        Action::Reply { message } if message.is_empty() => {
            vec![(RowKind::Aside, "Its last message is only in the conversation itself.".into())]
        }
        Action::Plan { plan: text } | Action::Reply { message: text } => vec![(RowKind::Prose, text.trim().to_owned())],
        _ => return None,
    })
}

fn of_question(question: &Question, follows_another: bool) -> Vec<(RowKind, String)> {
    let option = |(Proposal { label, description }, number): (&Proposal, usize)| {
        let text = if description.is_empty() { label.clone() } else { format!("{label} — {description}") };
        // One option must not pass for two.
        (RowKind::Prose, format!("{number}.  {}", text.replace('\n', " ")))
    };
    let divider = follows_another.then(|| (RowKind::Divider, String::new()));
    let options = question.options.iter().zip(1..).map(option);
    divider.into_iter().chain([(RowKind::Subject, question.text.clone())]).chain(options).collect()
}
