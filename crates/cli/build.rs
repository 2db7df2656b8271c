//! Lays `countersign` out on GNU/Linux, and links it statically where the C library's archive is installed.
//!
//! A hook starts for every call, and loading and relocating shared libraries would be a quarter of its time. The
//! `crt-static` feature would do this, but it applies to a whole workspace, and the desktop app needs shared GTK.

mod linking;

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

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET")?;
    linking::set_stack_and_layout()?;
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
