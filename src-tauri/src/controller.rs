//! Joins the approver to the dialog, and takes the person's input from every surface.

use countersign_approver::queue::Queue;
use countersign_approver::{Answer, Approver, Error};
use countersign_core::id::CallId;
use tauri::AppHandle;
use tokio::sync::mpsc;

use crate::{dialog, window};

pub enum Input {
    Answer(CallId, Answer),
    /// From the tray, a notification or the window.
    Show(CallId),
    Step {
        forward: bool,
    },
    DialogClosed,
    OpenWindow,
    Quit,
}

#[derive(Clone)]
pub struct Controller {
    pub approver: Approver,
    inputs: mpsc::UnboundedSender<Input>,
}

impl Controller {
    pub fn new(approver: Approver) -> (Self, mpsc::UnboundedReceiver<Input>) {
        let (inputs, receiver) = mpsc::unbounded_channel();
        (Self { approver, inputs }, receiver)
    }

    pub fn send(&self, input: Input) {
        let _ = self.inputs.send(input);
    }

    pub async fn run(self, app: AppHandle, mut inputs: mpsc::UnboundedReceiver<Input>) {
        let (mut queue, mut snapshots) = (Queue::default(), self.approver.snapshots());
        snapshots.mark_changed();
        loop {
            let input = tokio::select! {
                Ok(()) = snapshots.changed() => None,
                () = self.approver.window_wanted() => Some(Input::OpenWindow),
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
                    notice = dialog::Notice::Summoned;
                }
                Some(Input::Step { forward }) => queue.step(forward),
                Some(Input::DialogClosed) => queue.set_aside(),
                Some(Input::OpenWindow) => window::open(&app),
                Some(Input::Quit) => {
                    self.approver.finish().await;
                    return app.exit(0);
                }
                None => {}
            }
            queue.update(snapshots.borrow_and_update().waiting.clone());

            // Waiting for the draw keeps a burst of requests from piling up work on the main thread.
            let (position, controller) = (queue.position(), self.clone());
            let (drawn, is_drawn) = tokio::sync::oneshot::channel::<()>();
            let _ = app.run_on_main_thread(move || {
                dialog::draw(position, notice, &controller);
                drop(drawn);
            });
            let _ = is_drawn.await;
        }
    }
}
