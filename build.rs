// Scripts are embedded, so a new or changed one calls for a new build.
fn main() {
    println!("cargo::rerun-if-changed=controllers");
}
