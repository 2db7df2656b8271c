fn main() {
    let target = std::env::var("TARGET").unwrap_or_default();
    // Windows gives the main thread an eighth of the stack that the limits on nesting are made for.
    if target.contains("-windows-") {
        let flag = if target.ends_with("-msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{}", 8 << 20);
    }
    tauri_build::build();
}
