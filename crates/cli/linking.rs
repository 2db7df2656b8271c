//! What the build scripts of both programs tell the linker.

use std::env::{self, VarError};

pub fn set_stack_and_layout() -> Result<(), VarError> {
    let target = env::var("TARGET")?;
    // Windows gives the main thread an eighth of the stack that the limits on nesting are made for.
    if target.contains("-windows-") {
        let flag = if target.ends_with("-msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{}", 8 << 20);
    }
    if target.ends_with("-linux-gnu") && env::var("PROFILE")? == "release" && can_lay_out() {
        // A function goes where the first script that names it says.
        for script in ["hot.ld", "layout.ld"] {
            println!("cargo::rerun-if-changed={script}");
            println!("cargo::rustc-link-arg-bins=-T{}/{script}", env::var("CARGO_MANIFEST_DIR")?);
        }
        println!("cargo::rustc-link-arg-bins=-Wl,--no-eh-frame-hdr");
    }
    Ok(())
}

/// Neither mold nor gold reads such a script, and unwinding needs the tables that it drops.
fn can_lay_out() -> bool {
    let chosen = ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_LINKER"].map(|name| env::var(name).unwrap_or_default()).concat();
    !["mold", "gold", "panic=unwind"].iter().any(|word| chosen.contains(word))
}
