//! The dialog in Win32: one window for the whole queue, which never takes the keyboard by itself.

#![allow(unsafe_code)]

mod call;
mod card;
mod control;
mod editor;
mod heading;
mod keys;
mod layout;
mod look;
mod memory;
mod options;
mod rich_text;
mod words;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use countersign_inbox::dialog::{TITLE, foot_margin};
use countersign_inbox::queue::Position;
use windows::Win32::Foundation::{HWND, LPARAM, LRESULT, RECT, WPARAM};
use windows::Win32::Graphics::Gdi::{
    COLOR_BTNFACE, GetMonitorInfoW, GetSysColorBrush, HDC, MONITOR_DEFAULTTOPRIMARY, MONITORINFO, MonitorFromWindow,
    RDW_ALLCHILDREN, RDW_ERASE, RDW_INVALIDATE, RDW_UPDATENOW, RedrawWindow,
};
use windows::Win32::System::LibraryLoader::GetModuleHandleW;
use windows::Win32::System::RemoteDesktop::{
    NOTIFY_FOR_THIS_SESSION, WTSRegisterSessionNotification, WTSUnRegisterSessionNotification,
};
use windows::Win32::UI::WindowsAndMessaging::{
    AdjustWindowRectEx, BN_CLICKED, CBN_SELCHANGE, CreateWindowExW, DefWindowProcW, EN_CHANGE, GW_CHILD,
    GetForegroundWindow, GetWindow, GetWindowRect, HWND_TOPMOST, IDC_ARROW, IDI_APPLICATION, LoadCursorW, LoadIconW,
    MB_ICONERROR, MessageBoxW, RegisterClassW, SWP_NOACTIVATE, SWP_SHOWWINDOW, SetForegroundWindow, SetTimer,
    SetWindowPos, WINDOW_EX_STYLE, WINDOW_STYLE, WM_CLOSE, WM_COMMAND, WM_CTLCOLORSTATIC, WM_DESTROY, WM_NOTIFY,
    WM_SETFOCUS, WM_TIMER, WM_WTSSESSION_CHANGE, WNDCLASSW, WS_CAPTION, WS_EX_APPWINDOW, WS_EX_TOPMOST, WS_SYSMENU,
};
use windows::core::{HSTRING, PCWSTR, Result, w};

use self::card::Card;
use self::control::Control;
use self::keys::Keys;
use self::look::{MainScale, scaled};
use super::Notice;
use crate::controller::{Controller, Input};

const WIDTH: i32 = 680;
const CLASS: PCWSTR = w!("CountersignRequest");
/// It cannot be minimised, so it never comes back with its buttons armed.
const STYLE: WINDOW_STYLE = WINDOW_STYLE(WS_CAPTION.0 | WS_SYSMENU.0);
const EXTRA_STYLE: WINDOW_EX_STYLE = WINDOW_EX_STYLE(WS_EX_TOPMOST.0 | WS_EX_APPWINDOW.0);
const TICK_MILLISECONDS: u32 = 50;

thread_local! {
    static OPEN: RefCell<Option<Rc<Dialog>>> = const { RefCell::new(None) };
}

struct Dialog {
    window: Control,
    card: Card,
    keys: Rc<Keys>,
}

/// A copy, since nearly any call to Windows may call the window back.
fn open() -> Option<Rc<Dialog>> {
    OPEN.with_borrow(Clone::clone)
}

pub fn has_display() -> bool {
    true
}

pub fn set_up() {
    if let Err(error) = call::load_text_box().and_then(|()| register()) {
        eprintln!("countersign-desktop: cannot prepare the dialog: {error}");
    }
}

fn register() -> Result<()> {
    // SAFETY: the name is static. Tauri gives the program's icon the number of the stock one.
    unsafe {
        let program = GetModuleHandleW(None)?.into();
        RegisterClassW(&WNDCLASSW {
            lpfnWndProc: Some(handle),
            hInstance: program,
            hIcon: LoadIconW(Some(program), IDI_APPLICATION).unwrap_or_default(),
            hCursor: LoadCursorW(None, IDC_ARROW)?,
            hbrBackground: GetSysColorBrush(COLOR_BTNFACE),
            lpszClassName: CLASS,
            ..WNDCLASSW::default()
        });
    }
    Ok(())
}

/// Shows `position`, or closes the dialog if there is none.
pub fn draw(position: Option<Position>, notice: Notice, controller: &Controller) {
    let _scale = MainScale::enter();
    let Some(position) = position else { return OPEN.take().into_iter().for_each(|dialog| dialog.window.destroy()) };
    let shown = open().filter(|dialog| Arc::ptr_eq(&dialog.card.waiting, &position.waiting));
    let is_new = shown.is_none();
    let dialog = match shown.map_or_else(|| Dialog::fill(OPEN.take(), &position, controller), Ok) {
        Ok(dialog) => dialog,
        Err(error) => return eprintln!("countersign-desktop: cannot draw the dialog: {error}"),
    };
    dialog.card.pager.set_place(position.number, position.total);
    match &notice {
        Notice::None if !is_new => return,
        Notice::NotStored(why) => dialog.card.report(why),
        Notice::None | Notice::Summoned => {}
    }
    dialog.refresh();
    // SAFETY: neither takes a pointer.
    unsafe {
        if matches!(notice, Notice::Summoned) {
            let _ = SetForegroundWindow(dialog.window.0);
        }
        if is_new && GetForegroundWindow() == dialog.window.0 {
            dialog.card.reason.focus();
        }
    }
}

impl Dialog {
    fn fill(earlier: Option<Rc<Self>>, position: &Position, controller: &Controller) -> Result<Rc<Self>> {
        let (window, keys) = match earlier {
            Some(earlier) => (earlier.window, earlier.keys.clone()),
            None => Keys::listen().and_then(|keys| Ok((new_window()?, Rc::new(keys))))?,
        };
        // SAFETY: it takes no pointer.
        while let Ok(child) = unsafe { GetWindow(window.0, GW_CHILD) } {
            Control(child).destroy();
        }
        let area = work_area(window);
        let card = Card::new(window, position.waiting.clone(), controller, usual_foot(area) - area.top)
            .inspect_err(|_| window.destroy())?;
        let dialog = Rc::new(Self { window, card, keys });
        OPEN.set(Some(dialog.clone()));
        Ok(dialog)
    }

    fn width(&self) -> i32 {
        let area = work_area(self.window);
        scaled(WIDTH).min(area.right - area.left - scaled(16))
    }

    /// Fits the window to its content, draws it, and only then starts the delay before it can allow.
    fn refresh(&self) {
        let _scale = MainScale::enter();
        let (window, area, mut frame, mut now) =
            (self.window.0, work_area(self.window), RECT::default(), RECT::default());
        // SAFETY: both rectangles are writable.
        let _ = unsafe { (AdjustWindowRectEx(&mut frame, STYLE, false, EXTRA_STYLE), GetWindowRect(window, &mut now)) };
        let (sides, ends) = (frame.right - frame.left, frame.bottom - frame.top);
        let width = self.width() + sides;
        // Its foot stays where it is, so that the answers do.
        let (x, foot) = match self.window.is_visible() {
            true => (now.left, now.bottom.min(area.bottom)),
            false => ((area.left + area.right - width) / 2, usual_foot(area)),
        };
        let height = self.card.lay_out(self.width(), foot.max(usual_foot(area)) - area.top - ends) + ends;
        let y = (foot - height).max(area.top);
        // SAFETY: neither is given a pointer.
        unsafe {
            let _ = SetWindowPos(window, Some(HWND_TOPMOST), x, y, width, height, SWP_NOACTIVATE | SWP_SHOWWINDOW);
            let _ =
                RedrawWindow(Some(window), None, None, RDW_INVALIDATE | RDW_ERASE | RDW_ALLCHILDREN | RDW_UPDATENOW);
        }
        self.card.rearm();
    }
}

/// That of the screen which `window` is on, less the taskbar.
fn work_area(window: Control) -> RECT {
    let mut screen = MONITORINFO { cbSize: size_of::<MONITORINFO>() as u32, ..MONITORINFO::default() };
    // SAFETY: `screen` states its own size.
    let _ = unsafe { GetMonitorInfoW(MonitorFromWindow(window.0, MONITOR_DEFAULTTOPRIMARY), &mut screen) };
    screen.rcWork
}

fn usual_foot(area: RECT) -> i32 {
    area.bottom - scaled(foot_margin((area.bottom - area.top) * 100 / scaled(100)))
}

fn new_window() -> Result<Control> {
    let title = HSTRING::from(TITLE);
    // SAFETY: both strings are terminated. The timer ends with the window.
    unsafe {
        let program = Some(GetModuleHandleW(None)?.into());
        let window = CreateWindowExW(EXTRA_STYLE, CLASS, &title, STYLE, 0, 0, 0, 0, None, None, program, None)?;
        SetTimer(Some(window), 1, TICK_MILLISECONDS, None);
        let _ = WTSRegisterSessionNotification(window, NOTIFY_FOR_THIS_SESSION);
        Ok(Control(window))
    }
}

unsafe extern "system" fn handle(window: HWND, message: u32, first: WPARAM, second: LPARAM) -> LRESULT {
    let (sender, event) = (Control(HWND(second.0 as _)), (first.0 >> 16) as u32);
    match (message, open()) {
        (WM_CTLCOLORSTATIC, _) => return LRESULT(sender.tone().paint(HDC(first.0 as _)).0 as isize),
        // SAFETY: it is that message.
        (WM_NOTIFY, _) => unsafe { call::hear(second) },
        (WM_COMMAND, Some(dialog))
            if [BN_CLICKED, CBN_SELCHANGE, EN_CHANGE].contains(&event) && dialog.card.act(sender) =>
        {
            dialog.refresh();
        }
        // It may have appeared behind the lock screen, and the click that unlocks must not land on a live button.
        (WM_WTSSESSION_CHANGE, Some(dialog)) => dialog.card.rearm(),
        // SAFETY: it takes no pointer.
        (WM_DESTROY, _) => drop(unsafe { WTSUnRegisterSessionNotification(window) }),
        (WM_TIMER, Some(dialog)) => dialog.card.tick(),
        // A stray key lands in the text field, not on a button.
        (WM_SETFOCUS, Some(dialog)) => dialog.card.reason.focus(),
        (WM_CLOSE, Some(dialog)) => dialog.card.controller.send(Input::DialogClosed),
        // SAFETY: the message is passed on as it came.
        _ => return unsafe { DefWindowProcW(window, message, first, second) },
    }
    LRESULT(0)
}

/// For when the app cannot start and no toast can say so.
pub fn report_failure(why: &str) {
    // SAFETY: both strings are terminated.
    unsafe { MessageBoxW(None, &HSTRING::from(why), w!("Countersign cannot start"), MB_ICONERROR) };
}
