//! The dialog's keyboard. The message loop is Tauri's, so a hook on it does what a dialog's own loop would.

use countersign_inbox::dialog::{ANSWERS, key_of};
use windows::Win32::Foundation::{LPARAM, LRESULT, WPARAM};
use windows::Win32::System::Threading::GetCurrentThreadId;
use windows::Win32::UI::Input::KeyboardAndMouse::{GetKeyState, VIRTUAL_KEY, VK_ESCAPE, VK_RETURN, VK_SHIFT, VK_TAB};
use windows::Win32::UI::WindowsAndMessaging::{
    CB_GETDROPPEDSTATE, CallNextHookEx, GetNextDlgTabItem, HHOOK, IsChild, IsDialogMessageW, MSG, PM_REMOVE,
    SetWindowsHookExW, UIS_CLEAR, UISF_HIDEFOCUS, UnhookWindowsHookEx, WH_GETMESSAGE, WM_KEYDOWN, WM_MOUSEWHEEL,
    WM_NULL, WM_SYSKEYDOWN, WM_UPDATEUISTATE,
};
use windows::core::Result;

use super::control::Control;
use super::{Dialog, open};
use crate::controller::Input;

/// In a key's message: it was down already.
const IS_REPEAT: isize = 1 << 30;
/// Alt is down. With Ctrl too, as for AltGr, a key is no system key.
const HAS_ALT: isize = 1 << 29;

pub struct Keys(HHOOK);

impl Keys {
    pub fn listen() -> Result<Self> {
        // SAFETY: the hook is on this thread alone.
        unsafe { SetWindowsHookExW(WH_GETMESSAGE, Some(filter), None, GetCurrentThreadId()) }.map(Self)
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { UnhookWindowsHookEx(self.0) };
    }
}

unsafe extern "system" fn filter(code: i32, removal: WPARAM, place: LPARAM) -> LRESULT {
    // SAFETY: this kind of hook is given a message, which it may change.
    unsafe {
        if code >= 0
            && removal.0 as u32 & PM_REMOVE.0 != 0
            && let Some(dialog) = open()
            && let message = &mut *(place.0 as *mut MSG)
            && (message.hwnd == dialog.window.0 || IsChild(dialog.window.0, message.hwnd).as_bool())
            && is_handled(&dialog, message)
        {
            message.message = WM_NULL;
        }
        CallNextHookEx(None, code, removal, place)
    }
}

fn is_handled(dialog: &Dialog, message: &MSG) -> bool {
    let (target, window) = (Control(message.hwnd), dialog.window);
    // A wheel that passes over a list must not widen a rule.
    if message.message == WM_MOUSEWHEEL {
        return ![dialog.card.call.text, dialog.card.editor.field].contains(&target);
    }
    if message.message == WM_SYSKEYDOWN
        && message.lParam.0 & HAS_ALT != 0
        && let Some(choice) = ANSWERS.into_iter().find(|choice| key_of(*choice) as usize == message.wParam.0)
    {
        // A key that is held would answer each request in turn.
        if message.lParam.0 & IS_REPEAT == 0 {
            dialog.card.answer(choice);
        }
        return true;
    }
    if message.message != WM_KEYDOWN || target.send(CB_GETDROPPEDSTATE, 0, 0) != 0 {
        return false;
    }
    match VIRTUAL_KEY(message.wParam.0 as u16) {
        VK_ESCAPE => dialog.card.controller.send(Input::DialogClosed),
        VK_RETURN if target == dialog.card.editor.field => return false,
        VK_RETURN if message.lParam.0 & IS_REPEAT == 0 && dialog.card.enter(target) => dialog.refresh(),
        VK_RETURN => {}
        VK_TAB => {
            window.send(WM_UPDATEUISTATE, (UISF_HIDEFOCUS << 16 | UIS_CLEAR) as usize, 0);
            // SAFETY: neither takes a pointer.
            let next = unsafe { GetNextDlgTabItem(window.0, Some(target.0), GetKeyState(VK_SHIFT.0.into()) < 0) };
            next.into_iter().for_each(|next| Control(next).focus());
        }
        // SAFETY: the message is whole.
        _ => return unsafe { IsDialogMessageW(window.0, message) }.as_bool(),
    }
    true
}
