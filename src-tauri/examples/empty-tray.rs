//! A Tauri tray app that does nothing, against which the benchmark holds the real one's memory.

use tauri::menu::MenuBuilder;
use tauri::tray::TrayIconBuilder;

fn main() -> tauri::Result<()> {
    let app = tauri::Builder::default().build(tauri::generate_context!())?;
    let menu = MenuBuilder::new(&app).text("quit", "Quit").build()?;
    let _tray = TrayIconBuilder::new().icon(tauri::include_image!("../icons/tray-idle.png")).menu(&menu).build(&app)?;
    app.run(|_, _| {});
    Ok(())
}
