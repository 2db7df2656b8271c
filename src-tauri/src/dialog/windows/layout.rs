//! Places controls in rows, from the top down.

use super::control::Control;
use super::look::scaled;

pub const MARGIN: i32 = 16;
/// The height of a button.
pub const ROW: i32 = 26;
const BETWEEN: i32 = 8;

/// A control, with its width and height.
pub type Item = (Control, (i32, i32));

pub fn button(control: Control) -> Item {
    (control, ((control.size(i32::MAX / 2).0 + scaled(28)).max(scaled(72)), scaled(ROW)))
}

/// A check box or a radio button.
pub fn tick_box(control: Control) -> Item {
    (control, (control.size(i32::MAX / 2).0 + scaled(26), scaled(20)))
}

pub struct Layout {
    pub width: i32,
    pub top: i32,
}

impl Layout {
    pub fn corner(&self) -> (i32, i32) {
        (scaled(MARGIN), self.top)
    }

    pub fn advance(&mut self, height: i32) {
        self.top += height + scaled(BETWEEN);
    }

    pub fn fill(&mut self, control: Control, height: i32) {
        control.place(self.corner(), (self.width, height));
        self.advance(height);
    }

    pub fn paragraph(&mut self, label: Control) {
        self.fill(label, label.size(self.width).1);
    }

    /// The width that `items` take side by side.
    pub fn span(items: &[Item]) -> i32 {
        items.iter().map(|(_, (width, _))| width + scaled(BETWEEN)).sum()
    }

    pub fn row(&mut self, left: &[Item], right: &[Item]) {
        let tallest = left.iter().chain(right).map(|(_, (_, height))| *height).max().unwrap_or(0);
        for (items, mut x) in [(left, 0), (right, self.width + scaled(BETWEEN) - Self::span(right))] {
            for &(control, (width, height)) in items {
                control.place((scaled(MARGIN) + x, self.top + (tallest - height) / 2), (width.min(self.width), height));
                x += width + scaled(BETWEEN);
            }
        }
        self.advance(tallest);
    }

    /// How many of `items` go in the next row.
    pub fn fitting(&self, items: &[Item]) -> usize {
        (2..=items.len()).take_while(|count| Self::span(&items[..*count]) <= self.width).last().unwrap_or(1)
    }

    /// In as many rows as it takes.
    pub fn flow(&mut self, mut items: &[Item]) {
        while !items.is_empty() {
            let (row, rest) = items.split_at(self.fitting(items));
            self.row(row, &[]);
            items = rest;
        }
    }
}
