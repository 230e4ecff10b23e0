//! What is known of the file system that holds a sandbox.

/// Whether a file system keeps the exec bit that a file is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Modes {
    #[default]
    Kept,
    /// Its files show the same bits whatever they were given, as on SMB or FAT.
    Fixed,
}

/// A sandbox's file system at one survey. A name is empty where the sandbox does not tell it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Volume {
    /// Changes when its machine starts again.
    pub(crate) boot: String,
    /// Changes when it is mounted from its disk again, but not with a bind mount or a new namespace.
    pub(crate) mount: String,
    pub(crate) modes: Modes,
}

impl Volume {
    /// What `boot` is on the host, if the host tells.
    pub(crate) fn own_boot() -> Option<String> {
        Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
    }

    /// Whether it was started again since `earlier`, so that what nobody had synced may be gone.
    pub(crate) fn was_restarted_since(&self, earlier: &Self) -> bool {
        let differ = |now: &str, then: &str| !now.is_empty() && !then.is_empty() && now != then;
        differ(&self.boot, &earlier.boot) || differ(&self.mount, &earlier.mount)
    }

    /// Takes on what a newer survey tells. Modes that were lost once stay lost, since nothing gives them back.
    pub(crate) fn update(&mut self, newer: &Self) {
        if !newer.boot.is_empty() {
            self.boot.clone_from(&newer.boot);
            self.mount.clone_from(&newer.mount);
        }
        if newer.modes == Modes::Fixed {
            self.modes = Modes::Fixed;
        }
    }
}
