//! Lays `countersign` out on GNU/Linux, and links it statically where the C library's archive is installed.
//!
//! A hook starts for every call, and loading and relocating shared libraries would be a quarter of its time. The
//! `crt-static` feature would do this, but it applies to a whole workspace, and the desktop app needs shared GTK.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// rustc asks for these as shared libraries. Linker scripts of the same names point it to the archives.
const STAND_INS: [(&str, &str); 3] = [
    ("libc.so", "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)"),
    ("libm.so", "INPUT(-l:libm.a)"),
    ("libgcc_s.so", "INPUT(-l:libgcc_eh.a)"),
];

fn has_archive(name: &str) -> bool {
    let found = Command::new("cc").arg(format!("-print-file-name={name}")).output();
    found.is_ok_and(|found| Path::new(String::from_utf8_lossy(&found.stdout).trim()).is_absolute())
}

/// Neither mold nor gold reads such a script, and unwinding needs the tables that it drops.
fn can_lay_out() -> bool {
    let chosen = ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_LINKER"].map(|name| env::var(name).unwrap_or_default()).concat();
    !["mold", "gold", "panic=unwind"].iter().any(|word| chosen.contains(word))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET")?;
    // Windows gives the main thread an eighth of the stack that the limits on nesting are made for.
    if target.contains("-windows-") {
        let flag = if target.ends_with("-msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={flag}{}", 8 << 20);
    }
    if target.ends_with("-linux-gnu") && env::var("PROFILE")? == "release" && can_lay_out() {
        println!("cargo::rerun-if-changed=layout.ld");
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env::var("CARGO_MANIFEST_DIR")?);
        println!("cargo::rustc-link-arg-bins=-Wl,--no-eh-frame-hdr");
    }
    let is_native_gnu = target.ends_with("-linux-gnu") && target == env::var("HOST")?;
    if is_native_gnu && ["libc.a", "libm.a", "libgcc_eh.a"].into_iter().all(has_archive) {
        let folder = PathBuf::from(env::var("OUT_DIR")?);
        STAND_INS.iter().try_for_each(|(name, script)| fs::write(folder.join(name), script))?;
        for argument in [&format!("-L{}", folder.display()), "-static", "-no-pie"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}
