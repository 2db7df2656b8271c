//! OpenAI takes a reasoning item back only together with the item that followed it. A caller never sees the approval
//! requests that the gate answers, so it cannot send those.

use countersign_gate::Refusal;

use super::calls::APPROVAL_REQUEST;
use super::object::Object;
use super::store::Store;

const REASONING: &str = "reasoning";

pub fn note_followers(store: &Store, output: &[Object]) -> Result<(), Refusal> {
    for run in output.split_inclusive(|item| item.kind() != REASONING) {
        let Some((last, reasoning)) = run.split_last().filter(|(last, _)| last.kind() == APPROVAL_REQUEST) else {
            continue;
        };
        for (id, follower) in reasoning.iter().filter_map(|item| item.text("id").zip(last.text("id"))) {
            store.keep_hidden_follower(&id, &follower)?;
        }
    }
    Ok(())
}

pub fn without_orphans(store: &Store, mut input: Vec<Object>) -> Vec<Object> {
    let present =
        Vec::from_iter(input.iter().filter(|item| item.kind() == APPROVAL_REQUEST).filter_map(|item| item.text("id")));
    input.retain(|item| {
        let follower = item.text("id").filter(|_| item.kind() == REASONING).and_then(|id| store.hidden_follower(&id));
        follower.is_none_or(|follower| present.contains(&follower))
    });
    input
}
