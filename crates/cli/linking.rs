//! What the build scripts of both programs tell the linker.

use std::env::{self, VarError};

/// Windows gives the main thread an eighth of the stack that the limits on nesting are made for.
pub fn set_stack_size() -> Result<(), VarError> {
    let target = env::var("TARGET")?;
    if target.contains("-windows-") {
        let flag = if target.ends_with("-msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{}", 8 << 20);
    }
    Ok(())
}
