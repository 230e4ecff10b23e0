# List the recipes.
default:
    @just --list

# Run the tests that need only Rust, a C compiler and Git.
test *args:
    cargo test {{args}}

# Run every test. Needs root and the packages that .ci/run installs.
test-all *args:
    cargo test --all-features {{args}}

# Check formatting and lints.
lint:
    cargo fmt --check
    cargo clippy --all-targets --all-features -- -D warnings

# Do what CI does.
ci:
    bash .ci/run

# Leave the Python wheel in target/dist. It holds the release binary, or with COPYBACK_PROFILE=dev the debug one.
wheel:
    clients/python/wheel

# Leave the npm package in target/dist. It holds the release binary, or the one that COPYBACK_BINARY names.
npm:
    [ -n "${COPYBACK_BINARY:-}" ] || cargo build --locked --release
    cd clients/node && npm ci --prefer-offline --loglevel=error && npm run build
    node clients/node/scripts/pack.mjs "${COPYBACK_BINARY:-${CARGO_TARGET_DIR:-target}/release/copyback}" target/dist

# Time Copyback beside rsync, Unison and `git worktree`. See `just bench --help`.
bench *args:
    cargo bench --bench race -- {{args}}

# Regenerate the files in doc/ that come from the code.
generate:
    GENERATE=1 cargo test --lib --test it -- is_current are_current
    python3 clients/python/generate.py
    cd clients/node && npm ci --prefer-offline --loglevel=error && npm run generate

# Fuzz one parser: listing, bundle, manifest or journal. Needs a C++ compiler.
fuzz parser seconds="600":
    #!/bin/sh -eu
    corpus="target/fuzz/corpus/{{parser}}"
    mkdir -p "$corpus"
    coverage="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares"
    FUZZ={{parser}} RUSTFLAGS="--cfg fuzzing -Copt-level=1 -Cdebug-assertions $coverage" \
        cargo test --test fuzz --no-default-features --target-dir target/fuzz --target "$(rustc --print host-tuple)" \
        -- "$corpus" -max_total_time={{seconds}} -max_len=4096 -use_value_profile=1 -print_final_stats=1
