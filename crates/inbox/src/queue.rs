//! Which waiting request the one dialog shows.

use std::collections::HashSet;
use std::sync::Arc;

use countersign_core::id::CallId;

use crate::Waiting;

#[derive(Default)]
pub struct Queue {
    inbox: Vec<Arc<Waiting>>,
    /// Those whose dialog was closed. They wait in the inbox, and do not come back by themselves.
    set_aside: HashSet<CallId>,
    current: Option<CallId>,
}

pub struct Position {
    pub waiting: Arc<Waiting>,
    /// Counted from 1.
    pub number: usize,
    pub total: usize,
}

impl Queue {
    /// Takes in the inbox, and returns the requests that are new. A new one never displaces the one on show.
    pub fn update(&mut self, inbox: Vec<Arc<Waiting>>) -> Vec<Arc<Waiting>> {
        let known: HashSet<_> = self.inbox.iter().map(|waiting| waiting.request.id).collect();
        let arrived: Vec<_> = inbox.iter().filter(|waiting| !known.contains(&waiting.request.id)).cloned().collect();
        let present: HashSet<_> = inbox.iter().map(|waiting| waiting.request.id).collect();
        self.set_aside.retain(|id| present.contains(id));
        // A flood joins a dialog that is open anyway, but does not open one.
        if self.current.is_none() && arrived.iter().all(|waiting| waiting.is_quiet) {
            self.set_aside.extend(arrived.iter().map(|waiting| waiting.request.id));
        }
        self.inbox = inbox;
        self.current = self.position().map(|position| position.waiting.request.id);
        arrived
    }

    fn queued(&self) -> Vec<&Arc<Waiting>> {
        let is_due = |waiting: &&Arc<Waiting>| !waiting.is_hushed() || Some(waiting.request.id) == self.current;
        self.inbox.iter().filter(is_due).filter(|waiting| !self.set_aside.contains(&waiting.request.id)).collect()
    }

    /// `None` if the dialog should be closed.
    pub fn position(&self) -> Option<Position> {
        let queued = self.queued();
        let index = queued.iter().position(|waiting| Some(waiting.request.id) == self.current).unwrap_or(0);
        Some(Position { waiting: Arc::clone(queued.get(index)?), number: index + 1, total: queued.len() })
    }

    pub fn step(&mut self, forward: bool) {
        let Some(Position { number, total, .. }) = self.position() else { return };
        let index = if forward { number } else { number + total - 2 } % total;
        self.current = Some(self.queued()[index].request.id);
    }

    /// Closing the dialog is no answer.
    pub fn set_aside(&mut self) {
        let queued: Vec<_> = self.queued().iter().map(|waiting| waiting.request.id).collect();
        self.set_aside.extend(queued);
        self.current = None;
    }

    /// Puts every waiting request back in the queue, and shows this one.
    pub fn bring_forward(&mut self, id: CallId) {
        self.set_aside.clear();
        self.current = Some(id);
    }
}
