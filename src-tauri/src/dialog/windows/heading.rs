//! The top of the dialog: the question, the queue, the time left, who asks, and the risks.

use countersign_home::now;
use countersign_inbox::Waiting;
use countersign_inbox::view::CallView;
use windows::core::Result;

use super::control::{Control, STOP};
use super::layout::{Layout, button};
use super::look::{Tone, scaled};

const HOST_CHARACTERS: usize = 24;

pub struct Heading {
    question: Control,
    pub previous: Control,
    place: Control,
    pub next: Control,
    pub time_left: Control,
    /// Each name, above its value.
    asker: Vec<(Control, Control)>,
    pub task: Option<(Control, String)>,
    risks: Vec<Control>,
}

impl Heading {
    pub fn new(window: Control, waiting: &Waiting, view: &CallView) -> Result<Self> {
        let question = window.add_label(view.question, Tone::Question)?;
        let (previous, place) = (window.add_button("Previous", STOP)?, window.add_label("", Tone::Plain)?);
        let next = window.add_button("Next", STOP)?;
        let time_left = window.add_label(&waiting.time_left(now()), Tone::Dim)?;
        let (mut asker, mut task) = (Vec::new(), None);
        for (name, value) in waiting.asker() {
            asker.push((window.add_label(name, Tone::Dim)?, window.add_label(&value, Tone::Plain)?));
        }
        if let Some((url, host)) = waiting.request.origin.task_link() {
            // The address is the sandbox's own word, so the end of its host is what is shown.
            let end = host.get(host.len().saturating_sub(HOST_CHARACTERS)..).unwrap_or(&host);
            let shown = if end.len() < host.len() { format!("…{end}") } else { host };
            let (name, link) = (window.add_label("Task", Tone::Dim)?, window.add_button(&shown, STOP)?);
            asker.push((name, link));
            task = Some((link, url));
        }
        let risks = view.risks.iter().map(|risk| window.add_label(risk.label(), Tone::Risk)).collect::<Result<_>>()?;
        Ok(Self { question, previous, place, next, time_left, asker, task, risks })
    }

    pub fn set_place(&self, number: usize, total: usize) {
        self.place.set_text(&format!("{number} of {total}"));
        [self.previous, self.place, self.next].into_iter().for_each(|control| control.set_visible(total > 1));
    }

    pub fn lay_out(&self, layout: &mut Layout) {
        let width = layout.width;
        // The pager has its room even when it is hidden, so that a second request moves no button.
        let place = (self.place, self.place.measure(&self.place.text().replace(char::is_numeric, "8"), width));
        let time_left = (self.time_left, self.time_left.measure("88:88:88 left", width));
        let right = [button(self.previous), place, button(self.next), time_left];
        let room = width - Layout::span(&right[..1]) * 2 - Layout::span(&[time_left]) - scaled(80);
        layout.row(&[(self.question, self.question.size(room))], &right);

        let column = |&(name, value): &(Control, Control)| {
            let is_link = self.task.as_ref().is_some_and(|(link, _)| *link == value);
            let (wide, tall) = if is_link { (button(value).1.0, scaled(22)) } else { value.size(width) };
            let (name_wide, name_tall) = name.size(width);
            let wide = wide.max(name_wide) + scaled(16);
            ((name, (wide, name_tall)), (value, (wide, tall)))
        };
        let (names, values): (Vec<_>, Vec<_>) = self.asker.iter().map(column).unzip();
        let mut first = 0;
        while first < names.len() {
            let end = first + layout.fitting(&names[first..]);
            layout.row(&names[first..end], &[]);
            layout.top -= scaled(7);
            layout.row(&values[first..end], &[]);
            first = end;
        }
        layout.flow(&Vec::from_iter(
            self.risks.iter().map(|risk| (*risk, (risk.size(width).0 + scaled(18), scaled(22)))),
        ));
    }
}
