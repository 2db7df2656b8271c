#[path = "../crates/cli/linking.rs"]
mod linking;

fn main() -> Result<(), std::env::VarError> {
    tauri_build::build();
    linking::set_stack_size()
}
