//! The part of the dialog that shows the call: shortened, or whole a page at a time.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use countersign_inbox::Waiting;
use countersign_inbox::dialog::{MORE_BELOW, PAGE_TURNS, SHOW_ALL};
use countersign_inbox::view::{CallView, Room, Row};
use windows::Win32::Foundation::{LPARAM, WPARAM};
use windows::Win32::System::LibraryLoader::{LOAD_LIBRARY_SEARCH_SYSTEM32, LoadLibraryExW};
use windows::Win32::UI::Controls::RichEdit::{
    EM_EXLIMITTEXT, EM_REQUESTRESIZE, EM_SETEVENTMASK, EM_SETTEXTEX, EN_REQUESTRESIZE, ENM_REQUESTRESIZE,
    MSFTEDIT_CLASS, REQRESIZE, SETTEXTEX,
};
use windows::Win32::UI::Controls::{EM_SETMARGINS, NMHDR};
use windows::Win32::UI::WindowsAndMessaging::{
    BS_AUTOCHECKBOX, BS_PUSHLIKE, EC_LEFTMARGIN, EC_RIGHTMARGIN, ES_MULTILINE, ES_READONLY, GetScrollInfo, SB_TOP,
    SB_VERT, SCROLLINFO, SIF_ALL, SendMessageW, WM_VSCROLL, WS_EX_CLIENTEDGE, WS_VSCROLL,
};
use windows::core::{Result, w};

use super::control::{Control, STOP};
use super::layout::{Layout, ROW, button};
use super::look::{LOOK, Tone, scaled};
use super::rich_text;

const LEAST_HEIGHT: i32 = 32;
/// About what the dialog's other rows take, with its lists closed.
const HEIGHT_AROUND: i32 = 310;
/// Of the call's font, like the next.
const LINE_HEIGHT: i32 = 15;
const COLUMNS: i32 = 86;

thread_local! {
    /// What a text box last said that its content needs.
    static WANTED_HEIGHT: Cell<i32> = const { Cell::new(0) };
}

pub fn load_text_box() -> Result<()> {
    // SAFETY: it is the system's own library.
    unsafe { LoadLibraryExW(w!("msftedit.dll"), None, LOAD_LIBRARY_SEARCH_SYSTEM32) }.map(drop)
}

/// # Safety
///
/// `notice` came with `WM_NOTIFY`.
pub unsafe fn hear(notice: LPARAM) {
    // SAFETY: every notice begins with a header, whose code says what follows.
    unsafe {
        if (*(notice.0 as *const NMHDR)).code == EN_REQUESTRESIZE {
            let wanted = (notice.0 as *const REQRESIZE).read_unaligned().rc;
            WANTED_HEIGHT.set(wanted.bottom - wanted.top);
        }
    }
}

/// What there is room for in a dialog that may be so tall.
pub fn room(tallest: i32) -> Room {
    Room::new((tallest - scaled(HEIGHT_AROUND)) / scaled(LINE_HEIGHT), COLUMNS)
}

pub struct CallPanel {
    waiting: Arc<Waiting>,
    view: CallView,
    pub text: Control,
    toggle: Control,
    more: Control,
    place: Control,
    turners: Vec<Control>,
    pages: OnceCell<Vec<Vec<Row>>>,
    page: Cell<usize>,
    overflows: Cell<bool>,
}

impl CallPanel {
    pub fn new(window: Control, waiting: &Arc<Waiting>, view: CallView) -> Result<Self> {
        window.add_name("The call")?;
        let style = STOP | WS_VSCROLL.0 | (ES_MULTILINE | ES_READONLY) as u32;
        let text = window.add(MSFTEDIT_CLASS, "", style, WS_EX_CLIENTEDGE)?;
        text.send(EM_EXLIMITTEXT, 0, i32::MAX as isize);
        text.send(EM_SETEVENTMASK, 0, ENM_REQUESTRESIZE as isize);
        text.send(EM_SETMARGINS, (EC_LEFTMARGIN | EC_RIGHTMARGIN) as usize, scaled(8) as isize * 0x1_0001);
        let panel = Self {
            text,
            toggle: window.add_button(SHOW_ALL, STOP | (BS_AUTOCHECKBOX | BS_PUSHLIKE) as u32)?,
            more: window.add_label(MORE_BELOW, Tone::More)?,
            place: window.add_label("", Tone::Dim)?,
            turners: PAGE_TURNS.iter().map(|(name, _)| window.add_button(name, STOP)).collect::<Result<_>>()?,
            waiting: waiting.clone(),
            pages: OnceCell::new(),
            page: Cell::new(0),
            overflows: Cell::new(false),
            view,
        };
        panel.toggle.set_visible(panel.view.shortened);
        panel.fill();
        Ok(panel)
    }

    fn fill(&self) {
        let pages = self.toggle.is_checked().then(|| self.pages.get_or_init(|| self.waiting.pages()));
        let (size, count) = (LOOK.with(|look| look.half_points()), pages.map_or(0, Vec::len));
        let page = pages.and_then(|pages| pages.get(self.page.get()));
        let mut content = rich_text::of(page.unwrap_or(&self.view.rows), size);
        content.push('\0');
        let how = SETTEXTEX::default();
        let (how, content) = (WPARAM(&raw const how as usize), LPARAM(content.as_ptr() as isize));
        // SAFETY: the content is terminated ASCII, and both outlive the call.
        unsafe { SendMessageW(self.text.0, EM_SETTEXTEX, Some(how), Some(content)) };
        self.text.send(WM_VSCROLL, SB_TOP.0 as usize, 0);
        self.place.set_text(&format!("Page {} of {count}", self.page.get() + 1));
        self.turners.iter().chain([&self.place]).for_each(|control| control.set_visible(count > 1));
    }

    /// Returns whether that changed what is shown.
    pub fn press(&self, pressed: Control) -> bool {
        if let Some((_, (_, step))) = self.turners.iter().zip(PAGE_TURNS).find(|(turner, _)| **turner == pressed) {
            let last = self.pages.get().map_or(0, |pages| pages.len() - 1);
            self.page.set(self.page.get().saturating_add_signed(step).min(last));
        } else if pressed != self.toggle {
            return false;
        }
        self.fill();
        true
    }

    /// It grows with its content, into no more than `room`.
    pub fn lay_out(&self, layout: &mut Layout, room: i32) {
        // Measured with room for a scroll bar, so that its arrival wraps no line anew.
        self.text.place(layout.corner(), (layout.width - scaled(20), scaled(LEAST_HEIGHT)));
        self.text.send(EM_REQUESTRESIZE, 0, 0);
        let wanted = WANTED_HEIGHT.get() + scaled(10);
        let footer = if self.view.shortened || wanted > room { scaled(ROW + 12) } else { 0 };
        let height = wanted.min(room - footer).max(scaled(LEAST_HEIGHT));
        layout.fill(self.text, height);
        self.overflows.set(wanted > height);
        if self.view.shortened || self.overflows.get() {
            let more = (self.more, (self.more.size(layout.width).0 + scaled(16), scaled(20)));
            let place = (self.place, self.place.size(layout.width));
            let turners: Vec<_> = [place].into_iter().chain(self.turners.iter().copied().map(button)).collect();
            layout.row(&[button(self.toggle), more], &turners);
        }
    }

    pub fn follow_scroll(&self) {
        let mut bar = SCROLLINFO { cbSize: size_of::<SCROLLINFO>() as u32, fMask: SIF_ALL, ..Default::default() };
        // SAFETY: `bar` states its own size.
        let _ = unsafe { GetScrollInfo(self.text.0, SB_VERT, &mut bar) };
        let has_more = bar.nPage > 0 && bar.nPos + bar.nPage as i32 + scaled(6) < bar.nMax;
        self.more.set_visible(self.overflows.get() && has_more);
    }
}
