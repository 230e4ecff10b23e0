//! Commits as text for a person.

use copyback::LoggedCommit;

use crate::human::{self, YELLOW, safe};

pub(crate) fn commits(commits: &[LoggedCommit]) -> String {
    commits.iter().map(commit).collect::<Vec<_>>().join("\n")
}

fn commit(commit: &LoggedCommit) -> String {
    let mut heading = format!("commit {}", commit.id);
    if !commit.refs.is_empty() {
        let names: Vec<_> = commit.refs.iter().map(|name| human::short_ref(name)).collect();
        heading += &format!(" ({})", names.join(", "));
    }
    heading += &human::in_repository(&commit.repository);
    let mut text = format!("{YELLOW}{}{YELLOW:#}\n", safe(&heading));
    if commit.parents.len() > 1 {
        text += &format!("Merge:  {}\n", commit.parents.join(" "));
    }
    text += &format!("Author: {}\nDate:   {}\n\n", safe(&commit.author), human::ago(commit.at));
    text.extend(commit.message.lines().map(|line| format!("    {}\n", safe(line))));
    if !commit.patch.is_empty() {
        text += &format!("\n{}", human::patch(&commit.patch));
    }
    text
}
