//! Joins the approver to the dialog, and takes the person's input from every surface.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use countersign_approver::{Approver, Error};
use countersign_core::id::CallId;
use countersign_inbox::Answer;
use countersign_inbox::queue::Queue;
use countersign_window::Host;
use tauri::AppHandle;
use tokio::sync::mpsc;

use crate::dialog;
use crate::missed::SeenMissed;
use crate::shortcut::Shortcut;
use crate::window::Window;

pub enum Input {
    Answer(CallId, Answer),
    /// From the tray, a notification or the window.
    Show(CallId),
    ShowOldest,
    /// Whether the person is looking at the window's inbox.
    Watching(bool),
    Step {
        forward: bool,
    },
    DialogClosed,
    OpenWindow,
    OpenConversations,
    Quit,
}

#[derive(Clone)]
pub struct Controller {
    pub approver: Approver,
    pub seen_missed: SeenMissed,
    inputs: mpsc::UnboundedSender<Input>,
    shortcut: Arc<Shortcut>,
    wants_conversations: Arc<AtomicBool>,
}

impl Controller {
    pub fn new(approver: Approver) -> (Self, mpsc::UnboundedReceiver<Input>) {
        let (inputs, receiver) = mpsc::unbounded_channel();
        let pressed = inputs.clone();
        let shortcut = Arc::new(Shortcut::new(move || drop(pressed.send(Input::ShowOldest))));
        let seen_missed = SeenMissed::load(approver.home());
        (Self { seen_missed, approver, inputs, shortcut, wants_conversations: Arc::default() }, receiver)
    }

    pub fn send(&self, input: Input) {
        let _ = self.inputs.send(input);
    }

    pub async fn run(self, app: AppHandle, mut inputs: mpsc::UnboundedReceiver<Input>) {
        let (mut queue, mut snapshots) = (Queue::default(), self.approver.snapshots());
        let (mut window, mut is_watching) = (Window::default(), false);
        // What the person has asked to see, although they are not to be disturbed.
        let mut summoned = HashSet::new();
        snapshots.mark_changed();
        loop {
            let input = tokio::select! {
                Ok(()) = snapshots.changed() => None,
                () = self.approver.window_wanted() => Some(Input::OpenWindow),
                () = self.approver.oldest_wanted() => Some(Input::ShowOldest),
                input = inputs.recv() => input,
            };
            let mut notice = dialog::Notice::None;
            match input {
                Some(Input::Answer(id, answer)) => match self.approver.answer(id, answer).await {
                    Ok(()) | Err(Error::NotWaiting) => {}
                    Err(error) => notice = dialog::Notice::NotStored(error.to_string()),
                },
                Some(Input::Show(id)) => {
                    queue.bring_forward(id);
                    summoned = snapshots.borrow().waiting.iter().map(|waiting| waiting.request.id).collect();
                    (notice, is_watching) = (dialog::Notice::Summoned, false);
                }
                Some(Input::ShowOldest) => {
                    let oldest = snapshots.borrow().waiting.first().map(|waiting| waiting.request.id);
                    self.send(oldest.map_or(Input::OpenWindow, Input::Show));
                }
                Some(Input::Watching(now)) => is_watching = now,
                Some(Input::Step { forward }) => queue.step(forward),
                Some(Input::DialogClosed) => queue.set_aside(),
                Some(Input::OpenWindow) => window.open(&self),
                Some(Input::OpenConversations) => {
                    self.wants_conversations.store(true, Ordering::SeqCst);
                    window.open(&self);
                }
                Some(Input::Quit) => {
                    self.approver.finish().await;
                    return app.exit(0);
                }
                None => {}
            }
            let mut snapshot = snapshots.borrow_and_update().clone();
            if is_watching {
                self.seen_missed.see(&snapshot);
            }
            if snapshot.do_not_disturb {
                // A change to Countersign is, as a rule, what the person has just asked for.
                snapshot.waiting.retain(|one| one.sandbox().is_none() || summoned.contains(&one.request.id));
            } else {
                summoned.clear();
            }
            queue.update(snapshot.waiting);

            // Waiting for the draw keeps a burst of requests from piling up work on the main thread.
            let (position, controller) = (queue.position().filter(|_| !is_watching), self.clone());
            let (drawn, is_drawn) = tokio::sync::oneshot::channel::<()>();
            let _ = app.run_on_main_thread(move || {
                dialog::draw(position, notice, &controller);
                drop(drawn);
            });
            let _ = is_drawn.await;
        }
    }
}

impl Host for Controller {
    fn review(&self, id: CallId) {
        self.send(Input::Show(id));
    }

    fn watch(&self, is_watching: bool) {
        self.send(Input::Watching(is_watching));
    }

    fn set_shortcut(&self, keys: Option<&str>) -> Result<(), String> {
        self.shortcut.set(keys).map_err(|why| why.to_string())
    }

    fn wants_conversations(&self) -> bool {
        self.wants_conversations.swap(false, Ordering::SeqCst)
    }

    fn quit(&self) {
        self.send(Input::Quit);
    }
}
