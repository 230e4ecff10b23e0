//! The shape of the source, as `doc/architecture.md` describes it.

use std::fs;
use std::path::{Path, PathBuf};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

struct SourceFile {
    path: PathBuf,
    module: String,
    /// Without comments.
    code: String,
}

/// The library's files, less its tests.
fn sources() -> Vec<SourceFile> {
    let src = Path::new(TOP).join("src");
    let mut files = Vec::new();
    let mut folders = vec![src.clone()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            if name.ends_with("tests") || name == "lib" {
                continue;
            }
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
                let path = path.strip_prefix(&src).unwrap().to_owned();
                let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").into();
                files.push(SourceFile { path, module, code: code.join("\n") });
            }
        }
    }
    files
}

/// The modules in the order of the manual's table.
fn documented_order() -> Vec<String> {
    let page = fs::read_to_string(Path::new(TOP).join("doc/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| module |")).take_while(|line| !line.is_empty());
    let cells = rows.skip(2).map(|row| row.split('|').nth(1).unwrap());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

/// What follows each way of naming the crate's root.
fn imports(file: &SourceFile) -> Vec<String> {
    let is_module_root = file.path.ends_with("mod.rs");
    let depth = file.path.iter().count() - usize::from(is_module_root);
    let climb = "super::".repeat(depth);
    // A file's inline tests are one level further down, where `super` is the file itself.
    let outside_tests = file.code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let by_crate = file.code.split("crate::").skip(1);
    let by_super = outside_tests.split(&climb).skip(1);
    by_crate.chain(by_super).flat_map(first_names).collect()
}

/// The first name of a path, or of each path in a group such as `{git, scan}`.
fn first_names(rest: &str) -> Vec<String> {
    let first = |path: &str| path.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first).collect(),
        None => vec![first(rest)],
    }
}

#[test]
fn each_module_imports_only_those_above_it() {
    let order = documented_order();
    let rank = |module: &str| order.iter().position(|listed| listed == module);
    let files = sources();
    assert!(files.len() > 100 && order.len() > 20);
    let mut wrong = Vec::new();
    // The binary is a crate of its own, so the compiler keeps it to the public API.
    for file in files.iter().filter(|file| file.module != "cli") {
        let own = rank(&file.module).unwrap_or_else(|| panic!("doc/architecture.md lacks `{}`", file.module));
        for import in imports(file) {
            // The root's re-exports would hide where a name comes from, so only what sits above the engine uses them.
            let is_allowed = rank(&import).map_or(own > rank("engine").unwrap(), |theirs| theirs <= own);
            if !is_allowed {
                wrong.push(format!("{} imports crate::{import}", file.path.display()));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn only_the_transitions_assign_a_state() {
    let files = sources();
    let assigning: Vec<_> =
        files.iter().filter(|file| file.code.contains(".set_state(")).map(|file| &file.path).collect();
    assert_eq!(assigning, [Path::new("lifecycle/transitions.rs")]);
}
