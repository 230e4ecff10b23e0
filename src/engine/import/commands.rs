//! The commands that a run's record holds, for a person to read before any is run.

use shell_words::{join, quote};

use crate::store::{Route, RunRecord, StoredHook, ValueSource};

pub(super) fn held_by(record: &RunRecord) -> Vec<String> {
    let mut commands = Vec::new();
    let mut add = |flag: &str, value: &str| {
        let command = format!("--{flag} {}", quote(value));
        if !commands.contains(&command) {
            commands.push(command);
        }
    };
    match &record.sandbox.route {
        Route::Via(prefix) => add("via", &join(prefix)),
        Route::Ssh { host, options } => {
            add("ssh", host);
            for option in options {
                add("ssh-option", option);
            }
        }
        Route::Local | Route::Custom => {}
    }
    if let Some(prefix) = &record.sandbox.exec_via {
        add("exec-via", &join(prefix));
    }
    if let Some(command) = &record.scope.setup {
        add("setup", command);
    }
    // An inherited variable hands its value on this machine, which may be a secret, to the file's commands.
    for (name, _) in record.scope.variables.iter().filter(|(_, source)| **source == ValueSource::Inherited) {
        add("env", name);
    }
    for pattern in &record.scope.copy_in {
        add("copy-in", pattern);
    }
    for path in record.scope.isolation.iter().flat_map(|isolation| &isolation.writable) {
        add("writable", &path.to_string_lossy());
    }
    for settings in [&record.settings, &record.defaults].into_iter().chain(&record.settings_before_replay) {
        for (kind, hook) in &settings.hooks {
            if let StoredHook::Shell(command) = hook {
                add(&kind.to_string().replace('_', "-"), command);
            }
        }
    }
    commands
}
