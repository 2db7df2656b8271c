//! Reading what a person types in answer to a question, and what a program gives.

use std::collections::BTreeMap;

use countersign_core::call::Action;
use countersign_inbox::Waiting;
use serde::Deserialize;

/// One for each question, in order or under the question's own text.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum GivenAnswers {
    InOrder(Vec<String>),
    ByQuestion(BTreeMap<String, String>),
}

impl GivenAnswers {
    pub fn in_order(self, waiting: Option<&Waiting>) -> Result<Vec<String>, &'static str> {
        match (self, waiting.map(|waiting| &waiting.request.call.action)) {
            (GivenAnswers::InOrder(answers), _) => Ok(answers),
            (GivenAnswers::ByQuestion(answers), Some(Action::Question { questions }))
                if answers.keys().all(|text| questions.iter().any(|question| question.text == *text)) =>
            {
                Ok(questions.iter().map(|question| answers.get(&question.text).cloned().unwrap_or_default()).collect())
            }
            (GivenAnswers::ByQuestion(_), None) => Ok(Vec::new()),
            (GivenAnswers::ByQuestion(_), _) => Err("`answers` names a question that this request does not have"),
        }
    }
}

/// The answer to the question at `index`: the options whose numbers were typed, or else the text itself.
pub fn typed_answer(waiting: &Waiting, index: usize, typed: &str) -> Result<String, String> {
    let numbers = typed.split([',', ' ']).filter(|word| !word.is_empty()).map(|word| word.parse::<usize>().ok());
    let (Some(numbers), Some(chooser)) =
        (numbers.collect::<Option<Vec<_>>>(), waiting.choosers().into_iter().nth(index))
    else {
        return Ok(typed.to_owned());
    };
    let count = chooser.options.len();
    if numbers.iter().any(|number| !(1..=count).contains(number)) || (numbers.len() > 1 && !chooser.is_multiple) {
        let how_many = if chooser.is_multiple { "any" } else { "one" };
        return Err(format!("Choose {how_many} of 1 to {count}, or write your own answer after an o."));
    }
    let mut picks = vec![Vec::new(); index];
    picks.push(numbers.iter().map(|number| number - 1).collect());
    Ok(waiting.answers_for(&picks).pop().unwrap_or_default())
}
