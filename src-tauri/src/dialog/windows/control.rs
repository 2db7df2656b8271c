//! Windows' own controls. Their text is always plain, and a call on one that is gone only fails.

use windows::Win32::Foundation::{HWND, LPARAM, RECT, WPARAM};
use windows::Win32::Graphics::Gdi::{
    DT_CALCRECT, DT_EDITCONTROL, DT_NOPREFIX, DT_WORDBREAK, DrawTextW, GetDC, HFONT, HGDIOBJ, ReleaseDC, SelectObject,
};
use windows::Win32::System::SystemServices::{SS_EDITCONTROL, SS_NOPREFIX};
use windows::Win32::UI::Input::KeyboardAndMouse::{EnableWindow, GetFocus, SetFocus};
use windows::Win32::UI::WindowsAndMessaging::{
    BM_GETCHECK, CB_ADDSTRING, CB_GETCURSEL, CB_RESETCONTENT, CB_SETCURSEL, CBS_DROPDOWNLIST, CreateWindowExW,
    DestroyWindow, GWL_STYLE, GWLP_USERDATA, GetWindowLongPtrW, GetWindowTextLengthW, GetWindowTextW, MoveWindow,
    SW_HIDE, SW_SHOWNA, SendMessageW, SetWindowLongPtrW, SetWindowTextW, ShowWindow, WINDOW_EX_STYLE, WINDOW_STYLE,
    WM_GETFONT, WM_SETFONT, WS_CHILD, WS_GROUP, WS_TABSTOP, WS_VISIBLE,
};
use windows::core::{HSTRING, PCWSTR, Result, w};

use super::look::{LOOK, Tone};

/// Tab reaches it, and the arrow keys do not leave it.
pub const STOP: u32 = WS_TABSTOP.0 | WS_GROUP.0;

#[derive(Clone, Copy, PartialEq)]
pub struct Control(pub HWND);

impl Control {
    /// Controls are reached by Tab, and read aloud, in the order in which they are added.
    pub fn add(self, class: PCWSTR, text: &str, style: u32, extra: WINDOW_EX_STYLE) -> Result<Self> {
        let (text, style) = (HSTRING::from(text), WS_CHILD | WS_VISIBLE | WINDOW_STYLE(style));
        // SAFETY: both strings are terminated.
        let added = unsafe { CreateWindowExW(extra, class, &text, style, 0, 0, 0, 0, Some(self.0), None, None, None) };
        Ok(Self(added?).with_font(LOOK.with(|look| look.plain)))
    }

    pub fn add_label(self, text: &str, tone: Tone) -> Result<Self> {
        let style = SS_NOPREFIX.0 | SS_EDITCONTROL.0 | WS_GROUP.0 | tone.style();
        let label = self.add(w!("STATIC"), text, style, WINDOW_EX_STYLE(0))?;
        // SAFETY: this slot is for the program's own use.
        unsafe { SetWindowLongPtrW(label.0, GWLP_USERDATA, tone as isize) };
        Ok(label.with_font(LOOK.with(|look| look.font(tone))))
    }

    /// A screen reader takes the name of a list or a text box from the label before it.
    pub fn add_name(self, name: &str) -> Result<()> {
        self.add_label(name, Tone::Plain).map(|label| label.set_visible(false))
    }

    /// A single ampersand would give it a shortcut.
    pub fn add_button(self, text: &str, style: u32) -> Result<Self> {
        self.add(w!("BUTTON"), &text.replace('&', "&&"), style, WINDOW_EX_STYLE(0))
    }

    pub fn add_list(self, name: &str, options: &[String], chosen: usize) -> Result<Self> {
        self.add_name(name)?;
        let list = self.add(w!("COMBOBOX"), "", STOP | CBS_DROPDOWNLIST as u32, WINDOW_EX_STYLE(0))?;
        list.fill_list(options, chosen);
        Ok(list)
    }

    pub fn fill_list(self, options: &[String], chosen: usize) {
        self.send(CB_RESETCONTENT, 0, 0);
        for option in options.iter().map(HSTRING::from) {
            // SAFETY: the list copies the string.
            unsafe { SendMessageW(self.0, CB_ADDSTRING, None, Some(LPARAM(option.as_ptr() as isize))) };
        }
        self.send(CB_SETCURSEL, chosen, 0);
        self.set_enabled(options.len() > 1);
    }

    fn with_font(self, font: HFONT) -> Self {
        self.send(WM_SETFONT, font.0.addr(), 0);
        self
    }

    /// Only for messages that carry no pointer.
    pub fn send(self, message: u32, first: usize, second: isize) -> isize {
        // SAFETY: see above.
        unsafe { SendMessageW(self.0, message, Some(WPARAM(first)), Some(LPARAM(second))).0 }
    }

    pub fn tone(self) -> Tone {
        // SAFETY: it takes no pointer.
        let stored = unsafe { GetWindowLongPtrW(self.0, GWLP_USERDATA) };
        Tone::ALL.into_iter().find(|tone| *tone as isize == stored).unwrap_or(Tone::Plain)
    }

    pub fn is_checked(self) -> bool {
        self.send(BM_GETCHECK, 0, 0) == 1
    }

    pub fn chosen(self) -> usize {
        self.send(CB_GETCURSEL, 0, 0) as usize
    }

    pub fn text(self) -> String {
        // SAFETY: the slice carries its own length.
        unsafe {
            let mut units = vec![0; GetWindowTextLengthW(self.0) as usize + 1];
            let length = GetWindowTextW(self.0, &mut units);
            String::from_utf16_lossy(&units[..length as usize])
        }
    }

    pub fn set_text(self, text: &str) {
        if self.text() != text {
            // SAFETY: the string is terminated.
            let _ = unsafe { SetWindowTextW(self.0, &HSTRING::from(text)) };
        }
    }

    /// The room that `text` takes in this control's font, wrapped at `width`.
    pub fn measure(self, text: &str, width: i32) -> (i32, i32) {
        let (mut units, mut room) = (Vec::from_iter(text.encode_utf16()), RECT { right: width, ..RECT::default() });
        if units.is_empty() {
            return (0, 0);
        }
        let font = HGDIOBJ(std::ptr::without_provenance_mut(self.send(WM_GETFONT, 0, 0) as usize));
        // SAFETY: the slice carries its own length, and the context is given back as it was.
        unsafe {
            let context = GetDC(Some(self.0));
            let before = SelectObject(context, font);
            DrawTextW(context, &mut units, &mut room, DT_CALCRECT | DT_WORDBREAK | DT_EDITCONTROL | DT_NOPREFIX);
            SelectObject(context, before);
            ReleaseDC(Some(self.0), context);
        }
        (room.right.min(width), room.bottom)
    }

    pub fn size(self, width: i32) -> (i32, i32) {
        self.measure(&self.text(), width)
    }

    pub fn place(self, (x, y): (i32, i32), (width, height): (i32, i32)) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { MoveWindow(self.0, x, y, width, height, true) };
    }

    pub fn is_visible(self) -> bool {
        // SAFETY: it takes no pointer.
        unsafe { GetWindowLongPtrW(self.0, GWL_STYLE) as u32 & WS_VISIBLE.0 != 0 }
    }

    pub fn set_visible(self, is_visible: bool) {
        if self.is_visible() != is_visible {
            // SAFETY: it takes no pointer.
            let _ = unsafe { ShowWindow(self.0, if is_visible { SW_SHOWNA } else { SW_HIDE }) };
        }
    }

    pub fn set_enabled(self, is_enabled: bool) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { EnableWindow(self.0, is_enabled) };
    }

    pub fn focused() -> Self {
        // SAFETY: it takes no pointer.
        Self(unsafe { GetFocus() })
    }

    /// This also activates its window, so it is only for one that has the keyboard already.
    pub fn focus(self) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { SetFocus(Some(self.0)) };
    }

    pub fn destroy(self) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { DestroyWindow(self.0) };
    }
}
