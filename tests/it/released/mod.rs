//! What was written against a release keeps working. Everything here, and in `testdata/released`, may only be added to.
//!
//! If one of these tests fails or stops compiling, the product must change, and the test must not.

// A release may deprecate what it has to keep.
#![allow(deprecated)]

mod api;
mod cli;
mod help;
mod schemas;

/// The examples as they were released. Their own tests run them.
#[rustfmt::skip]
#[allow(dead_code, clippy::all)]
mod examples {
    mod faults;
    mod provider;
    mod settlement;
}

use std::path::Path;

use sha2::{Digest, Sha256};

fn read(path: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn fixture(name: &str) -> String {
    String::from_utf8(read(&format!("testdata/released/{name}"))).unwrap()
}

/// The lines of a fixture, without comments and blank lines.
fn fixture_lines(name: &str) -> Vec<String> {
    fixture(name).lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect()
}

#[test]
fn frozen_files_never_change() {
    for line in fixture_lines("frozen.sha256") {
        let (checksum, path) = line.split_once("  ").unwrap();
        assert_eq!(hex::encode(Sha256::digest(read(path))), checksum, "{path} was released; put it back");
    }
}
