//! Coverage-guided fuzzing of the parser that `$FUZZ` names. `just fuzz` builds and runs it.
#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static PARSER: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("FUZZ").unwrap_or_default());
    copyback::fuzzing::parse(&PARSER, bytes);
});

#[cfg(not(fuzzing))]
fn main() -> std::process::ExitCode {
    eprintln!("this needs an instrumented build; run `just fuzz PARSER`");
    std::process::ExitCode::FAILURE
}
