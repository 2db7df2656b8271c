//! The part of the dialog that lets the person change what would be remembered.

use countersign_core::memory::Life;
use countersign_inbox::dialog::life_words;
use countersign_inbox::{Memory, Waiting};
use objc2_app_kit::{NSButtonType, NSControlStateValueOn};

use super::controls::{button, chooser, on_action};
use super::views::{Align, Look, View, WIDTH, column, flow, held, row, width_of, words};

const AFTER_HEADING: f64 = 10.0;

/// The breadths are all in sight, since a wider one is how a person stops being asked.
pub fn choosers(waiting: &Waiting, update: impl Fn(&dyn Fn(Memory) -> Memory) + Clone + 'static) -> View {
    // The reach is fixed at what the row first shows, so that changing the breadth changes nothing else.
    let proposed = waiting.reach(Memory::default());
    let breadths = waiting.offers.iter().enumerate().map(|(index, offer)| {
        let (button, changed, breadth) =
            (button(offer.label(), NSButtonType::Radio), update.clone(), Some(offer.breadth));
        if index == 0 {
            button.setState(NSControlStateValueOn);
        }
        on_action(&*button, move |_| changed(&|memory| Memory { breadth, reach: memory.reach.or(proposed), ..memory }));
        held(&button)
    });
    // Radio buttons are a group by having one parent and one action method.
    let heading = words("Remember", Look::Dim);
    let breadths = flow(breadths, 12.0, Align::Middle, WIDTH - width_of(&heading) - AFTER_HEADING);

    let reaches = waiting.reaches().into_iter();
    let (reaches, changed) = (reaches.map(|reach| (reach, waiting.reach_words(reach))).collect(), update.clone());
    let reach = chooser("Where", reaches, proposed, move |reach| {
        changed(&|memory| Memory { reach: Some(reach), ..memory });
    });
    let lives = Life::ALL.map(|life| (life, life_words(life).to_owned()));
    let life = chooser("For how long", lives.into(), Some(Life::default()), move |life| {
        update(&|memory| Memory { life, ..memory });
    });
    let lists = row([held(&reach), held(&life)], 6.0, Align::Middle);
    row([heading, column([breadths, lists], 6.0)], AFTER_HEADING, Align::Top)
}
