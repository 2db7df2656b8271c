//! The top of the dialog: the headline, the time left, who asks, and the risks. Also the pager, at its foot.

use countersign_home::now;
use countersign_inbox::Waiting;
use countersign_inbox::view::CallView;
use windows::core::Result;

use super::control::{Control, STOP};
use super::layout::{Item, Layout, button};
use super::look::{Tone, scaled};

const HOST_CHARACTERS: usize = 24;

pub struct Heading {
    headline: Control,
    pub time_left: Control,
    asker: Control,
    pub task: Option<(Control, String)>,
    risks: Vec<Control>,
}

impl Heading {
    pub fn new(window: Control, waiting: &Waiting, view: &CallView) -> Result<Self> {
        let headline = window.add_label(&view.headline, Tone::Headline)?;
        let time_left = window.add_label(&waiting.time_left(now()), Tone::Dim)?;
        let (asker, mut task) = (window.add_label(&waiting.asker_line(), Tone::Dim)?, None);
        if let Some((url, host)) = waiting.request.origin.task_link() {
            // The address is the sandbox's own word, so the end of its host is what is shown.
            let end = host.get(host.len().saturating_sub(HOST_CHARACTERS)..).unwrap_or(&host);
            let shown = if end.len() < host.len() { format!("Task: …{end}") } else { format!("Task: {host}") };
            task = Some((window.add_button(&shown, STOP)?, url));
        }
        let risks = view.risks.iter().map(|risk| window.add_label(risk.label(), Tone::Risk)).collect::<Result<_>>()?;
        Ok(Self { headline, time_left, asker, task, risks })
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        let width = layout.width;
        let time_left = [(self.time_left, self.time_left.measure("88:88:88 left", width))];
        layout.row(&[(self.headline, self.headline.size(width - Layout::span(&time_left)))], &time_left);
        layout.top -= scaled(5);
        let task = Vec::from_iter(self.task.as_ref().map(|(link, _)| button(*link)));
        layout.row(&[(self.asker, self.asker.size(width - Layout::span(&task)))], &task);
        layout.flow(&Vec::from_iter(
            self.risks.iter().map(|risk| (*risk, (risk.size(width).0 + scaled(18), scaled(22)))),
        ));
    }
}

pub struct Pager {
    pub previous: Control,
    place: Control,
    pub next: Control,
}

impl Pager {
    pub fn new(window: Control) -> Result<Self> {
        let (previous, place) = (window.add_button("Previous", STOP)?, window.add_label("", Tone::Plain)?);
        Ok(Self { previous, place, next: window.add_button("Next", STOP)? })
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.place.set_text(&format!("{number} of {total}"));
        [self.previous, self.place, self.next].into_iter().for_each(|control| control.set_visible(total > 1));
    }

    /// It has its room even when it is hidden, so that a second request moves nothing.
    pub fn items(&self, width: i32) -> [Item; 3] {
        [button(self.previous), (self.place, self.place.measure("888 of 888", width)), button(self.next)]
    }
}
