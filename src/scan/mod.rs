//! Walking a folder and deciding what is in scope. It only reads.

mod attributes;
mod copies;
mod filters;
mod git_folder;
mod patterns;
mod rules;
mod walk;

pub(crate) use attributes::Attributes;
pub(crate) use copies::{Copies, CopyFinder, CopyRules};
pub(crate) use filters::{ATTRIBUTES_FILE, FilterTexts, Filters};
pub(crate) use git_folder::refuse_git_folder;
pub(crate) use rules::{
    CACHE_TAG, Case, Outer, RULE_FILE_SIZE, RuleTexts, Rules, Standing, is_rule_file, read_rule_file,
};
pub(crate) use walk::{Tracked, Walk, walk};
