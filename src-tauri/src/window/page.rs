//! The window's own process: a web view, whose calls are passed on to the tray app.

use std::sync::Arc;

use countersign_window::Fault;
use countersign_window::link::Client;
use serde_json::Value;
use tauri::webview::NewWindowResponse;
use tauri::{AppHandle, Context, State, WebviewUrl, WebviewWindow, WebviewWindowBuilder, async_runtime};

use super::channel;

#[tauri::command]
async fn call(client: State<'_, Arc<Client>>, call: Value) -> Result<Value, Fault> {
    client.call(call).await
}

#[tauri::command]
fn close(app: AppHandle) {
    app.exit(0);
}

fn come_forward(window: &WebviewWindow) {
    let _ = window.unminimize().and_then(|()| window.set_focus());
    let _ = window.eval("dispatchEvent(new Event('summoned'))");
}

pub fn run(context: Context) -> Result<(), Box<dyn std::error::Error>> {
    let (client, outgoing) = Client::new();
    let (client, stream) = (Arc::new(client), async_runtime::block_on(async { channel::to_tray() })?);
    let app = tauri::Builder::default().manage(client.clone()).invoke_handler(tauri::generate_handler![call, close]);
    let app = app.build(context)?;
    #[cfg(target_os = "linux")]
    crate::theme::follow_the_desktop();
    let window = WebviewWindowBuilder::new(&app, "main", WebviewUrl::default())
        .title("Countersign")
        .inner_size(1120.0, 700.0)
        .min_inner_size(760.0, 540.0)
        .prevent_overflow()
        .center()
        .on_navigation(|url| url.scheme() == "tauri" || cfg!(windows) && url.host_str() == Some("tauri.localhost"))
        .on_new_window(|_, _| NewWindowResponse::Deny)
        .build()?;
    let handle = app.handle().clone();
    async_runtime::spawn(async move {
        client.run(stream, outgoing, || come_forward(&window)).await;
        handle.exit(0);
    });
    app.run(|_app, _event| {
        // A click on the Dock icon.
        #[cfg(target_os = "macos")]
        if let (tauri::RunEvent::Reopen { .. }, Some(window)) =
            (_event, tauri::Manager::get_webview_window(_app, "main"))
        {
            come_forward(&window);
        }
    });
    Ok(())
}
