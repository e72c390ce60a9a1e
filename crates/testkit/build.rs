//! Records the target and its C and C++ compilers, which `cc` finds through `CC`, `CXX` and their kin.

fn main() {
    for (name, cpp) in [("CC", false), ("CXX", true)] {
        let compiler = cc::Build::new().cpp(cpp).get_compiler();
        println!("cargo::rustc-env=TESTKIT_{name}={}", compiler.path().display());
    }
    println!("cargo::rustc-env=TESTKIT_TARGET={}", std::env::var("TARGET").expect("Cargo sets TARGET"));
}
