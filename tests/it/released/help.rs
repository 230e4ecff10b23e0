//! Reads `--help` into facts, one for each thing that a caller may rely on. A CLI that only grows loses none of them.

use std::collections::BTreeSet;

use crate::support::World;

/// The facts of every command, each beginning with the command's name.
pub fn facts(world: &World) -> BTreeSet<String> {
    let overview = world.cli(&["--help"]).stdout;
    let mut facts = page_facts("copyback", &overview);
    for (name, _) in entries(&overview).iter().filter(|(name, _)| is_command(name) && name != "help") {
        facts.extend(page_facts(name, &world.cli(&[name, "--help"]).stdout));
    }
    facts
}

fn is_command(term: &str) -> bool {
    term.starts_with(|first: char| first.is_ascii_lowercase())
}

/// The terms of a page, each with its description on one line.
fn entries(page: &str) -> Vec<(String, String)> {
    const DEEPEST_TERM: usize = 6;
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in page.lines().take_while(|line| !line.starts_with("Example")) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if indent > DEEPEST_TERM {
            entries.last_mut().unwrap().1 += &format!(" {text}");
        } else if indent > 0 {
            let (term, description) = text.split_once("  ").unwrap_or((text, ""));
            entries.push((term.into(), description.trim().into()));
        }
    }
    entries
}

fn page_facts(command: &str, page: &str) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    let mut position = 0;
    for (term, description) in entries(page) {
        let (subject, mut own) = if is_command(&term) {
            (term, vec!["is a command".into()])
        } else if term.starts_with('-') {
            flag_facts(&term)
        } else {
            position += 1;
            (format!("argument {position}"), argument_facts(&term))
        };
        own.extend(note(&description, "default").map(|value| format!("defaults to {value}")));
        for (label, verb) in [("possible values", "accepts"), ("aliases", "is also")] {
            let values = note(&description, label).into_iter().flat_map(|values| values.split(", "));
            own.extend(values.map(|value| format!("{verb} {value}")));
        }
        facts.extend(own.iter().map(|fact| format!("{command}: {subject} {fact}")));
    }
    facts
}

/// Reads a term such as `-C <DIR>` or `-v, --verbose...`.
fn flag_facts(term: &str) -> (String, Vec<String>) {
    let (names, value) = term.split_once(" <").map_or((term, None), |(names, value)| (names, Some(value)));
    let mut facts = vec![value.map_or("takes no value".into(), |value| format!("takes <{value}"))];
    facts.extend(names.ends_with("...").then(|| "repeats".into()));
    let mut names = names.trim_end_matches('.').rsplit(", ");
    let name = names.next().unwrap().into();
    facts.extend(names.map(|short| format!("is also {short}")));
    (name, facts)
}

/// Reads a term such as `[RUN]` or `<CMD>...`.
fn argument_facts(term: &str) -> Vec<String> {
    let mut facts = vec![format!("is {}", term.trim_matches(['[', ']', '<', '>', '.']))];
    facts.extend(term.starts_with('[').then(|| "is optional".into()));
    facts.extend(term.ends_with("...").then(|| "repeats".into()));
    facts
}

/// The text of `[label: text]` in a description.
fn note<'a>(description: &'a str, label: &str) -> Option<&'a str> {
    description.split_once(&format!("[{label}: "))?.1.split(']').next()
}
