use std::path::Path;
use std::process::Command;
use std::{env, fs};

const HOT_FUNCTIONS: &str = "tools/hot-functions.txt";

fn main() {
    // Scripts are embedded, so a new or changed one calls for a new build.
    println!("cargo::rerun-if-changed=controllers");
    // Unpacked, the relocations are 2 MiB that every start has to read.
    if reads_packed_relocations() == Some(true) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    // Only the profile `dist`.
    if env::var("OPT_LEVEL").is_ok_and(|level| level == "3") && has_usual_linker() {
        link_hot_functions_together();
    }
}

/// Linux maps a program's code 64 KiB at a time, so functions that are scattered make most of it resident. A name that
/// the list lacks, or that no longer exists, costs only a little of that memory.
fn link_hot_functions_together() {
    println!("cargo::rerun-if-changed={HOT_FUNCTIONS}");
    let list = fs::read_to_string(HOT_FUNCTIONS).expect("it is part of the package");
    let names = list.lines().filter(|line| !line.starts_with('#'));
    // What the compiler takes to run once, such as the making of a static, is in `.text.unlikely`.
    let sections: String = names.chain(["unlikely."]).map(|name| format!("*(.text.{name}*)\n")).collect();
    let script = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("hot-functions.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))
        .expect("OUT_DIR takes files");
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
}

/// lld and GNU ld take a script that adds to their own. Others, such as mold, may not.
fn has_usual_linker() -> bool {
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    env::var_os("RUSTC_LINKER").is_none() && !flags.contains("link") && env::var_os("MOLD_PATH").is_none()
}

/// The loader of glibc does from 2.36 on. That of another machine is not known.
fn reads_packed_relocations() -> Option<bool> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let version = String::from_utf8(output.stdout).ok()?;
    let minor: u32 = version.trim().strip_prefix("glibc 2.")?.split('.').next()?.parse().ok()?;
    Some(minor >= 36 && env::var("HOST").ok()? == env::var("TARGET").ok()?)
}
