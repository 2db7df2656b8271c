//! Joins the files in `programs/` into one text, and writes the function that finds a program's part of it.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

/// It comes before each form, so that they are found without reading every line.
const SECTION_BREAK: char = '\x0c';

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=programs");
    let mut files: Vec<_> = fs::read_dir("programs")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "txt"));
    files.sort();

    let (mut text, mut starts) = (String::new(), Vec::new());
    for file in files {
        for line in fs::read_to_string(file)?.lines().map(str::trim) {
            if let Some(names) = line.strip_prefix("program ") {
                starts.push((names.split(" : ").next().unwrap_or(names).to_owned(), text.len()));
            }
            if line.starts_with("form ") {
                text.push(SECTION_BREAK);
            }
            if !line.is_empty() && !line.starts_with('#') && !line.starts_with("example ") {
                writeln!(text, "{line}")?;
            }
            // Where GNU's programs are guests, their names begin with a g.
            let names =
                Vec::from_iter(line.strip_prefix("program ").unwrap_or("").split(' ').take_while(|name| *name != ":"));
            for plain in names.iter().filter_map(|name| name.strip_prefix('g')).filter(|plain| names.contains(plain)) {
                writeln!(text, "same g{plain} : {plain}")?;
            }
        }
    }

    // Offsets, because a table of pointers would have to be relocated at every start.
    let mut arms = String::new();
    for (index, (names, start)) in starts.iter().enumerate() {
        let end = starts.get(index + 1).map_or(text.len(), |(_, next)| *next);
        let names: Vec<_> = names.split_whitespace().map(|name| format!("{name:?}")).collect();
        writeln!(arms, "{} => ({start}, {end}),", names.join(" | "))?;
    }
    let code = format!(
        "const SECTION_BREAK: char = {SECTION_BREAK:?};
        fn description(name: &str) -> Option<&'static str> {{
            let (start, end) = match name {{ {arms} _ => return None }};
            {text:?}.get(start..end)
        }}"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptions.rs"), code)?)
}
