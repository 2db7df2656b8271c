//! Compresses the phone's app, for the program to carry.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use flate2::Compression;
use flate2::write::GzEncoder;

const APP: &str = "../../phone/dist";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={APP}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut names = fs::read_dir(APP)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    let mut list = String::new();
    for name in names.iter().filter_map(|name| name.to_str()).filter(|name| !name.starts_with('.')) {
        let (mut encoder, gzipped) = (GzEncoder::new(Vec::new(), Compression::best()), out.join(format!("{name}.gz")));
        encoder.write_all(&fs::read(Path::new(APP).join(name))?)?;
        fs::write(&gzipped, encoder.finish()?)?;
        list += &format!("Page {{ name: {name:?}, gzipped: include_bytes!({gzipped:?}) }},\n");
    }
    fs::write(out.join("phone_app.rs"), format!("&[{list}]"))
}
