//! The sets of names: each variant, its spelling, and its place in the order.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;

use copyback::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Checks that the variants keep their order, and that each prints, parses and serializes as its word.
#[track_caller]
fn assert_names<T>(variants: &[T], words: &str)
where
    T: Copy + Debug + Display + Hash + Ord + Serialize + DeserializeOwned + schemars::JsonSchema + super::Plain,
    T: FromStr<Err = Error> + for<'a> TryFrom<&'a str, Error = Error>,
{
    let words: Vec<_> = words.split_whitespace().collect();
    assert_eq!(variants.iter().map(T::to_string).collect::<Vec<_>>(), words);
    assert!(variants.is_sorted(), "{variants:?} now compare in another order");
    for (variant, word) in variants.iter().zip(words) {
        assert_eq!(word.parse::<T>().unwrap(), *variant);
        assert_eq!(serde_json::to_value(variant).unwrap(), word);
        assert_eq!(serde_json::from_value::<T>(word.into()).unwrap(), *variant);
    }
}

macro_rules! names {
    ($name:ident: $($variant:ident)*, $words:literal) => {
        assert_names(&[$($name::$variant),*], $words)
    };
}

#[test]
fn every_name_keeps_its_spelling_and_order() {
    names! { Action: Added Modified Deleted Merged Marked, "added modified deleted merged marked" }
    names! { Code:
        RestoreFailed RestoreLockTimeout RestorePermissionDenied RestoreUnsafeArchive RestoreConflict StopUnverified
        ReviewRequired StageFailed UnknownRun BadWorkspace BadSandbox WrongState BadRecord Usage,
        "restore_failed restore_lock_timeout restore_permission_denied restore_unsafe_archive restore_conflict
        stop_unverified review_required stage_failed unknown_run bad_workspace bad_sandbox wrong_state bad_record
        usage"
    }
    names! { CommandEnding: Exited Stopped TimedOut Unknown, "exited stopped timed_out unknown" }
    names! { ConflictKind:
        Content Binary BothAdded Link Submodule DeletedInSandbox DeletedOnHost Renamed FolderRenamed FileAndFolder
        NameCollision Index OtherBranch Branch HostBusy,
        "content binary both_added link submodule deleted_in_sandbox deleted_on_host renamed folder_renamed
        file_and_folder name_collision index other_branch branch host_busy"
    }
    names! { Effect: Untouched Applied RolledBack Interrupted, "untouched applied rolled_back interrupted" }
    names! { Existing: Refuse Keep Replace, "refuse keep replace" }
    names! { HistoryKind:
        Staged Turn Stopped Restored Held Review Accepted Undone Resolved Refreshed Reset,
        "staged turn stopped restored held review accepted undone resolved refreshed reset"
    }
    names! { HookKind: Collect BeforeApply AfterApply, "collect before_apply after_apply" }
    names! { Limit:
        Entries PathLength PathDepth HeaderSize DeltaSize TotalBytes Expansion DiskReserve TextMergeSize StderrSize,
        "entries path_length path_depth header_size delta_size total_bytes expansion disk_reserve text_merge_size
        stderr_size"
    }
    names! { OutsideLinks: Skip Keep Refuse, "skip keep refuse" }
    names! { Phase: Reading Sending Receiving, "reading sending receiving" }
    names! { Policy: Hold Markers Host Sandbox, "hold markers host sandbox" }
    names! { Purpose: Stage Export Command Control, "stage export command control" }
    names! { Reason:
        TransferDropped TransferCorrupt TransferStalled TransportUnavailable ToolMissing SandboxVanished
        ForeignSandbox StillChanging SandboxFailed Git BadBundle MissingPrerequisite BadArchive AmbiguousArchiveRoot
        DiskFull Io HookFailed HookMissing Cancelled OwnerDied RollbackFailed ForeignJournal WorkspaceLocked GitLocked
        PermissionDenied UnsafeMember UnsafeCommit OutsideLink LimitPassed Conflict HostChanged NoReceipt
        ReviewRequested MassDeletion UnprovedSandbox UnknownRun AmbiguousRun WorkspaceMissing UnsupportedRepository
        SandboxNotEmpty BadSandboxPath RunBusy RunHeld UnrestoredWork WrongState StaleToken DamagedRecord NewerRecord
        BadOption,
        "transfer_dropped transfer_corrupt transfer_stalled transport_unavailable tool_missing sandbox_vanished
        foreign_sandbox still_changing sandbox_failed git bad_bundle missing_prerequisite bad_archive
        ambiguous_archive_root disk_full io hook_failed hook_missing cancelled owner_died rollback_failed
        foreign_journal workspace_locked git_locked permission_denied unsafe_member unsafe_commit outside_link
        limit_passed conflict host_changed no_receipt review_requested mass_deletion unproved_sandbox unknown_run
        ambiguous_run workspace_missing unsupported_repository sandbox_not_empty bad_sandbox_path run_busy run_held
        unrestored_work wrong_state stale_token damaged_record newer_record bad_option"
    }
    names! { RefAction:
        Created Moved Merged Squashed CheckedOut Kept Reverted Spared,
        "created moved merged squashed checked_out kept reverted spared"
    }
    names! { Side: Host Sandbox, "host sandbox" }
    names! { SkipReason:
        Ignored OutsideLink SpecialFile ReservedName Unreadable StillChanging MissingFromArchive KeptOnHost
        Preexisting Requested CommitsNotRestored RepositoryRemoved LfsObjectMissing,
        "ignored outside_link special_file reserved_name unreadable still_changing missing_from_archive kept_on_host
        preexisting requested commits_not_restored repository_removed lfs_object_missing"
    }
    names! { State:
        Staging Staged Running Restoring Restored Review Held Waiting Escalated Undone Resolved,
        "staging staged running restoring restored review held waiting escalated undone resolved"
    }
    names! { Step:
        StopFence WorkspaceTransfer WorkspaceExtract GitExport GitImport SaveResult Lock Recovery DirectoryMerge
        GitIntegration BeforeApply Apply,
        "stop_fence workspace_transfer workspace_extract git_export git_import save_result lock recovery
        directory_merge git_integration before_apply apply"
    }
    names! { Tone: Info Warning Error, "info warning error" }
    names! { Unrestored: Protect Drop, "protect drop" }
    names! { WarningKind:
        CommitsNotRestored LfsIncomplete MergeUnfinished BranchMovedOn ListShortened SandboxKept,
        "commits_not_restored lfs_incomplete merge_unfinished branch_moved_on list_shortened sandbox_kept"
    }
    names! { WorkSource: Saved Sandbox, "saved sandbox" }
}

#[test]
fn the_defaults_stay() {
    assert_eq!(Effect::default(), Effect::Untouched);
    assert_eq!(Existing::default(), Existing::Refuse);
    assert_eq!(OutsideLinks::default(), OutsideLinks::Skip);
    assert_eq!(Policy::default(), Policy::Hold);
    assert_eq!(Engine::RETENTION, std::time::Duration::from_secs(14 * 24 * 60 * 60));
}
