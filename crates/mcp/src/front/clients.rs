//! The sessions of HTTP clients.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use countersign_home::locked::Locked;

use crate::proxy::Proxy;
use crate::session::Session;
use crate::wire::message::{Id, Message};

/// Each may have a server process of its own.
const MOST_SESSIONS: usize = 64;

#[derive(Default)]
pub struct Clients {
    by_id: Mutex<HashMap<String, (Arc<Session>, Instant)>>,
    /// For requests that have no session, where the server is behind a channel.
    pool: Mutex<Vec<Arc<Session>>>,
}

impl Clients {
    pub fn find(&self, id: &str) -> Option<Arc<Session>> {
        let mut by_id = self.by_id.locked();
        let (session, used) = by_id.get_mut(id)?;
        *used = Instant::now();
        Some(session.clone())
    }

    /// Clients often leave without a word, so the session that has been idle for longest makes room.
    pub fn add(&self, id: String, session: Arc<Session>) {
        let mut by_id = self.by_id.locked();
        let is_idle =
            |session: &Arc<Session>| Arc::strong_count(session) == 1 && !session.board.standing().leads_somewhere();
        let idle = by_id.iter().filter(|(_, (session, _))| is_idle(session)).min_by_key(|(_, (_, used))| *used);
        let oldest = idle.filter(|_| by_id.len() >= MOST_SESSIONS).map(|(id, _)| id.clone());
        by_id.insert(id, (session, Instant::now()));
        drop(by_id);
        oldest.inspect(|id| self.end(id));
    }

    pub fn end(&self, id: &str) {
        if let Some((session, _)) = self.by_id.locked().remove(id) {
            tokio::spawn(async move { session.close().await });
        }
    }

    /// Two clients may use one id at once, and a request is forwarded as it is. So each goes where its id is free.
    pub fn pooled(&self, gate: &Arc<Proxy>, request: &Message) -> Option<Arc<Session>> {
        let is_free = |session: &&Arc<Session>| {
            let is_held =
                |id: &Id| gate.holds.has(|caller| Arc::ptr_eq(&caller.session, session) && caller.call.id == *id);
            request.id.as_ref().is_none_or(|id| !session.board.expects(id) && !is_held(id))
                && request.progress_token.as_ref().is_none_or(|token| !session.board.uses_token(token))
                && session.is_line_free()
        };
        let mut pool = self.pool.locked();
        pool.iter().find(is_free).cloned().or_else(|| {
            let session = (pool.len() < MOST_SESSIONS).then(|| Session::new(gate, false, true))?;
            pool.push(session.clone());
            Some(session)
        })
    }
}
