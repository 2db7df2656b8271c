//! The view's rows as widgets.

use countersign_inbox::view::{Row, RowKind};
use gtk::prelude::*;

use super::{label, wrapping};

/// Pango looks for words in a longer text very slowly.
const LONGEST_WRAPPED_BY_WORD: usize = 2_000;
const MARK_OPACITY: u16 = 0x5800;

pub fn column(rows: &[Row]) -> gtk::Box {
    let column = gtk::Box::builder().orientation(gtk::Orientation::Vertical).margin_top(8).margin_bottom(8).build();
    let [facts, arguments, gutters] = [(); 3].map(|()| gtk::SizeGroup::new(gtk::SizeGroupMode::Horizontal));
    for row in rows {
        let (class, names) = match row.kind {
            RowKind::Divider => {
                column.add(&gtk::Separator::builder().margin_top(6).margin_bottom(6).build());
                continue;
            }
            RowKind::Subject => ("subject", None),
            RowKind::Fact => ("fact", Some(&facts)),
            RowKind::Quote => ("quote", Some(&facts)),
            RowKind::Prose => ("prose", None),
            RowKind::Argument => ("argument", Some(&arguments)),
            RowKind::Same => ("same", Some(&gutters)),
            RowKind::Removed => ("removed", Some(&gutters)),
            RowKind::Added => ("added", Some(&gutters)),
            RowKind::Heading => ("heading", None),
            RowKind::Aside => ("aside", None),
            RowKind::Gap => ("gap", None),
        };
        let line = gtk::Box::builder().spacing(10).build();
        line.style_context().add_class("row");
        line.style_context().add_class(class);
        if let Some(names) = names {
            let name = label(&row.label, &["name"]);
            names.add_widget(&name);
            line.add(&name);
        }
        line.pack_start(&text(row), true, true, 0);
        column.add(&line);
    }
    column.show_all();
    column
}

fn text(row: &Row) -> gtk::Label {
    let (whole, attributes) = (row.text(), pango::AttrList::new());
    let text = wrapping(label(&whole, &["text"]), 24);
    if whole.len() > LONGEST_WRAPPED_BY_WORD {
        text.set_line_wrap_mode(pango::WrapMode::Char);
    }
    // A hyphen that Pango adds where it breaks a word would read as part of a command.
    attributes.insert(pango::AttrInt::new_insert_hyphens(false));
    let (red, green, blue) =
        if row.kind == RowKind::Added { (0x2e00, 0xc200, 0x5e00) } else { (0xf600, 0x5100, 0x5100) };
    let mut start = 0;
    for span in &row.spans {
        let end = start + span.text.len() as u32;
        if span.is_marked {
            let look: [pango::Attribute; 3] = [
                pango::AttrColor::new_background(red, green, blue).into(),
                pango::AttrInt::new_background_alpha(MARK_OPACITY).into(),
                pango::AttrInt::new_weight(pango::Weight::Bold).into(),
            ];
            for mut attribute in look {
                attribute.set_start_index(start);
                attribute.set_end_index(end);
                attributes.insert(attribute);
            }
        }
        start = end;
    }
    text.set_attributes(Some(&attributes));
    text.set_selectable(true);
    text.set_can_focus(false);
    text
}
