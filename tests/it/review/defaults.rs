//! Restoring options given at staging, the work of a failed command, and what `status` shows of a run.

use serde_json::json;

use crate::support::{RUN, locally};

#[test]
fn restoring_flags_of_stage_hold_for_every_later_restore_unless_it_sets_its_own() {
    locally(|w| {
        w.stage_repo(&["--on-conflict", "host", "--after-apply", "echo ran >>../hook"]);
        for (line, flags, winner) in
            [(2, &[][..], "HOST"), (8, &["--on-conflict", "sandbox"], "BOX"), (14, &[], "HOST")]
        {
            w.exec(0, &format!("sed -i.old {line}s/.*/BOX/ a; rm a.old"));
            w.on_host(&format!("edit a {line} HOST"));
            w.restore(0, flags);
            assert_eq!(w.on_host(&format!("sed -n {line}p a")), winner);
        }
        assert_eq!(w.lines("hook").len(), 3);
    });
}

#[test]
fn recover_lands_nothing_of_a_run_staged_for_review() {
    locally(|w| {
        w.stage_repo(&["--review"]);
        w.exec(0, "touch new");
        w.json(0, &["recover"]);
        assert_eq!(w.status()["state"], "review");
        assert!(!w.host.join("new").exists());
    });
}

#[test]
fn what_is_about_one_restore_is_refused_at_staging() {
    locally(|w| {
        for flags in [&["--dry-run"][..], &["--assume-stopped"], &["--archive", "x"], &["--bundle", "x"]] {
            assert_eq!(w.cli(&[&["stage"], flags].concat()).status, 2, "{flags:?}");
        }
        assert_eq!(w.json(0, &["status"])["runs"], json!([]));
    });
}

#[test]
fn the_work_of_a_failed_command_waits_if_there_is_any() {
    locally(|w| {
        w.stage_repo(&["--on-failure", "review"]);
        for (status, work) in [(0, "touch good"), (3, "exit 3")] {
            w.exec(status, work);
            w.restore(0, &[]);
        }
        w.exec(3, "touch half; git add half; git commit -qm half; exit 3");
        assert_eq!(w.restore(16, &[])["reason"], "command_failed");
        assert!(!w.host.join("half").exists());

        assert_eq!(w.status()["waiting"], json!({ "files": 1, "commits": 1 }));
        for args in [&["status"][..], &["status", RUN]] {
            let text = w.cli(args).stdout;
            for fact in ["sh -c 'touch half", "status 3", "1 file, 1 commit", "working files"] {
                assert!(text.contains(fact), "no {fact:?} in\n{text}");
            }
        }
        w.json(0, &["accept", RUN]);
        assert!(w.host.join("half").exists());
    });
}
