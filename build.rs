//! On Linux, moves the code that a desktop relay seldom runs to one end of the release binary.
//!
//! The system maps 64 KiB of code around each page that runs, so code that is scattered takes memory though it is idle.

use std::env::var;
use std::path::Path;

const SELDOM_RUN: &str = "sint::admin sint::clients sint::exercise sint::login sint::oidc sint::scan sint::relay::http
    sint::upstream::remote addr2line axum brush_parser clap_complete clap_mangen csv fancy_regex fluent_uri gimli hyper
    hyper_util indicatif jsonc_parser jsonschema jsonwebtoken oauth2 referencing regex_automata regex_syntax reqwest
    rustls serde_path_to_error similar sqlparser sqlx_postgres stacker tower utoipa webpki";

/// A module's functions, and the methods of its types, as rustc names their sections.
fn sections(module: &str) -> String {
    let mangled: String = module.split("::").map(|name| format!("{}{name}", name.len())).collect();
    format!(".text._ZN{mangled}* .text._ZN*${}..* ", module.replace("::", ".."))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    // mold and gold do not read such scripts.
    let has_own_linker = var("RUSTC_LINKER").is_ok() || var("CARGO_ENCODED_RUSTFLAGS")?.contains("link");
    if var("CARGO_CFG_TARGET_OS")? == "linux" && var("PROFILE")? == "release" && !has_own_linker {
        let script = Path::new(&var("OUT_DIR")?).join("seldom.ld");
        let all: String = SELDOM_RUN.split_whitespace().map(sections).collect();
        std::fs::write(&script, format!("SECTIONS {{ .text.seldom : {{ *({all}) }} }} INSERT AFTER .text;"))?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}
