use std::env;
use std::process::Command;

fn main() {
    // Scripts are embedded, so a new or changed one calls for a new build.
    println!("cargo::rerun-if-changed=controllers");
    // Unpacked, the relocations are 2 MiB that every start has to read.
    if reads_packed_relocations() == Some(true) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// The loader of glibc does from 2.36 on. That of another machine is not known.
fn reads_packed_relocations() -> Option<bool> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let version = String::from_utf8(output.stdout).ok()?;
    let minor: u32 = version.trim().strip_prefix("glibc 2.")?.split('.').next()?.parse().ok()?;
    Some(minor >= 36 && env::var("HOST").ok()? == env::var("TARGET").ok()?)
}
