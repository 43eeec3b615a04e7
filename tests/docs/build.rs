//! Makes a documented module of each page, so that a new page is tested without being listed.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    println!("cargo::rerun-if-changed={}", root.join("docs").display());
    let mut modules = String::new();
    let pages = fs::read_dir(root.join("docs"))?.map(|entry| entry.map(|entry| entry.path()));
    for page in pages.chain([Ok(root.join("README.md"))]) {
        let page = page?;
        if let Some(name) = page.file_name().and_then(|name| name.to_str()?.strip_suffix(".md")) {
            writeln!(modules, "#[doc = include_str!({page:?})] mod {} {{}}", name.replace('-', "_").to_lowercase())?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
