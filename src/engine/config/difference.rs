//! Showing how a settings file differs from the one that was trusted, without the values of its variables.

use std::fmt::Write as _;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MOST_LINES: usize = 40;

/// `text`, with `…` in place of each value under an `env` key. Text that is no TOML is read as far as it goes.
pub(super) fn without_values(text: &str) -> String {
    let top = DeTable::parse_recoverable(text).0.into_inner();
    let profiles = top.get("profile").and_then(|all| all.get_ref().as_table()).into_iter().flat_map(DeTable::values);
    let tables = profiles.filter_map(|profile| profile.get_ref().as_table()).chain([&top]);
    let mut masks: Vec<_> = tables.filter_map(|table| table.get("env")).flat_map(masks_for).collect();
    masks.sort_by_key(|(place, _)| std::cmp::Reverse(place.start));
    let mut masked = text.to_owned();
    for (place, mask) in masks {
        if masked.get(place.clone()).is_some() {
            masked.replace_range(place, &mask);
        }
    }
    masked
}

/// The places of the values in one `env`, each with what is shown instead.
fn masks_for(env: &Spanned<DeValue>) -> Vec<(Range<usize>, String)> {
    let mask_setting = |setting: &Spanned<DeValue>| {
        let (name, _) = setting.get_ref().as_str()?.split_once('=')?;
        Some((setting.span(), format!("\"{name}=…\"")))
    };
    match env.get_ref() {
        DeValue::Array(settings) => settings.iter().filter_map(mask_setting).collect(),
        DeValue::Table(values) => {
            let plain = values.values().filter(|value| !value.get_ref().is_table());
            plain.map(|value| (value.span(), "\"…\"".into())).collect()
        }
        _ => Vec::from_iter(mask_setting(env)),
    }
}

/// The lines that went and came, each on a line of its own after a newline.
pub(super) fn between(trusted: &str, present: &str) -> String {
    let [old, new] = [trusted, present].map(|text| text.lines().collect::<Vec<_>>());
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut rows = Vec::new();
    for hunk in Diff::compute(Algorithm::Histogram, &input).hunks() {
        rows.extend(hunk.before.map(|line| ('-', old[line as usize])));
        rows.extend(hunk.after.map(|line| ('+', new[line as usize])));
    }
    let mut shown = String::new();
    for (sign, line) in rows.iter().take(MOST_LINES) {
        let _ = write!(shown, "\n  {sign} {line}");
    }
    if rows.len() > MOST_LINES {
        let _ = write!(shown, "\n  and {} more lines", rows.len() - MOST_LINES);
    }
    if rows.is_empty() || present.contains('…') {
        shown += "\n  (A change in line endings or in a value of `env` does not show here.)";
    }
    shown
}
