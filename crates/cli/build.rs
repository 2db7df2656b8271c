mod linking;

use std::env::{self, VarError};
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET")?;
    if target.ends_with("-linux-gnu") && target == env::var("HOST")? {
        spare_the_loader();
    }
    linking::set_stack_size()
}

/// A hook starts for every call, and the loader's work is a large share of its time.
fn spare_the_loader() {
    // As `-static-libgcc` would, which rustc overrides. It is one shared library less.
    if output_of("cc", "-print-file-name=libgcc_eh.a").is_some_and(|found| Path::new(&found).is_absolute()) {
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    let version = output_of("getconf", "GNU_LIBC_VERSION");
    let minor = version.and_then(|version| version.strip_prefix("glibc 2.")?.split('.').next()?.parse::<u32>().ok());
    // An older loader cannot read packed relocations.
    if minor.is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn output_of(program: &str, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
