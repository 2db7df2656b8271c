//! Fonts, colours and lengths, from the person's own settings.

use windows::Win32::Foundation::COLORREF;
use windows::Win32::Graphics::Gdi::{
    COLOR_BTNFACE, COLOR_BTNTEXT, COLOR_GRAYTEXT, CreateFontIndirectW, DC_BRUSH, FW_BOLD, GetStockObject, GetSysColor,
    HDC, HFONT, HGDIOBJ, LOGFONTW, SetBkColor, SetDCBrushColor, SetTextColor,
};
use windows::Win32::System::SystemServices::{SS_CENTER, SS_CENTERIMAGE};
use windows::Win32::UI::HiDpi::{
    DPI_AWARENESS_CONTEXT, DPI_AWARENESS_CONTEXT_SYSTEM_AWARE, GetDpiForSystem, SetThreadDpiAwarenessContext,
};
use windows::Win32::UI::WindowsAndMessaging::{NONCLIENTMETRICSW, SPI_GETNONCLIENTMETRICS, SystemParametersInfoW};

/// The height of the usual font at 100%, for which all lengths are written.
const USUAL_FONT: i32 = 12;

thread_local! {
    pub static LOOK: Look = Look::load();
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Dim,
    Headline,
    Risk,
    More,
    Problem,
}

impl Tone {
    pub const ALL: [Tone; 6] = [Tone::Plain, Tone::Dim, Tone::Headline, Tone::Risk, Tone::More, Tone::Problem];

    pub fn style(self) -> u32 {
        if matches!(self, Tone::Risk | Tone::More) { SS_CENTER.0 | SS_CENTERIMAGE.0 } else { 0 }
    }

    /// Sets the colours of a label that is about to be drawn, and returns the brush for its background.
    pub fn paint(self, context: HDC) -> HGDIOBJ {
        // SAFETY: none of these takes a pointer.
        unsafe {
            // A tint comes with its own ink, so that it can be read in any theme. The bytes are blue, green, red.
            let (ink, paper) = match self {
                Tone::Plain | Tone::Headline => (GetSysColor(COLOR_BTNTEXT), GetSysColor(COLOR_BTNFACE)),
                Tone::Dim => (GetSysColor(COLOR_GRAYTEXT), GetSysColor(COLOR_BTNFACE)),
                Tone::Risk | Tone::Problem => (0x10_10_90, 0xdc_dc_fb),
                Tone::More => (0, 0xb4_e6_ff),
            };
            SetTextColor(context, COLORREF(ink));
            SetBkColor(context, COLORREF(paper));
            SetDCBrushColor(context, COLORREF(paper));
            GetStockObject(DC_BRUSH)
        }
    }
}

pub struct Look {
    pub plain: HFONT,
    bold: HFONT,
    large: HFONT,
    /// In pixels. It follows both the screen's scale and the person's text size.
    font_height: i32,
    dots_per_inch: i32,
}

impl Look {
    fn load() -> Self {
        let mut metrics = NONCLIENTMETRICSW { cbSize: size_of::<NONCLIENTMETRICSW>() as u32, ..Default::default() };
        // SAFETY: `metrics` states its own size. The fonts are kept for as long as the app runs.
        unsafe {
            let (size, place) = (metrics.cbSize, Some((&raw mut metrics).cast()));
            let _ = SystemParametersInfoW(SPI_GETNONCLIENTMETRICS, size, place, Default::default());
            let dots_per_inch = GetDpiForSystem() as i32;
            let font_height = metrics.lfMessageFont.lfHeight.abs().max(USUAL_FONT * dots_per_inch / 96);
            let plain = LOGFONTW { lfHeight: -font_height, ..metrics.lfMessageFont };
            let bold = LOGFONTW { lfWeight: FW_BOLD.0 as i32, ..plain };
            let large = LOGFONTW { lfHeight: -font_height * 3 / 2, ..bold };
            let [plain, bold, large] = [plain, bold, large].map(|font| CreateFontIndirectW(&font));
            Self { plain, bold, large, font_height, dots_per_inch }
        }
    }

    pub fn font(&self, tone: Tone) -> HFONT {
        match tone {
            Tone::Plain | Tone::Dim => self.plain,
            Tone::Headline => self.large,
            Tone::Risk | Tone::More | Tone::Problem => self.bold,
        }
    }

    /// Rich text measures its fonts in these.
    pub fn half_points(&self) -> i32 {
        self.font_height * 144 / self.dots_per_inch
    }
}

pub fn scaled(length: i32) -> i32 {
    LOOK.with(|look| length * look.font_height / USUAL_FONT)
}

/// While this lives, windows are made and measured at the main screen's scale, the only one that rich text is sure to
/// draw at. Windows resizes them for another screen.
pub struct MainScale(DPI_AWARENESS_CONTEXT);

impl MainScale {
    pub fn enter() -> Self {
        // SAFETY: it takes no pointer.
        Self(unsafe { SetThreadDpiAwarenessContext(DPI_AWARENESS_CONTEXT_SYSTEM_AWARE) })
    }
}

impl Drop for MainScale {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer.
        unsafe { SetThreadDpiAwarenessContext(self.0) };
    }
}
