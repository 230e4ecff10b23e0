//! What a power cut or a volume without modes does to a sandbox is no edit.

use serde_json::json;

use crate::support::{RUN, World, both_ways, contents, locally, rows};

/// What a power cut leaves of the canaries.
const CUT: &str = "for canary in .copyback-sandbox/canary-*; do : >$canary; done";

#[test]
fn a_damaged_result_waits_and_only_the_rest_can_be_taken() {
    both_ways(|world| {
        world.on_host("fill a b dir/c nul; repo");
        world.stage(&[]);
        world.exec(0, "echo work >>a; echo work >new");
        world.in_sandbox(&format!(": >b; : >new; rm -r dir; head -c 99 /dev/zero >nul; {CUT}"));
        let before = contents(&world.host);
        world.json(0, &["recover"]);
        let held = world.restore(16, &[]);
        assert_eq!(held["reason"], "damaged_sandbox");
        assert_eq!(world.json(0, &["recover"])["runs"], json!([]));
        assert_eq!(contents(&world.host), before);
        assert_eq!(rows(&held["skipped"], "reason").len(), 5, "{}", held["skipped"]);

        world.follow_notice("take the rest");
        assert_eq!(world.on_host("git status --porcelain"), " M a");
        world.restore(16, &[]);
        world.follow_notice("give it up");
        assert_eq!(world.on_host("git status --porcelain"), " M a");
    });
}

#[test]
fn a_program_that_empties_and_deletes_files_is_believed() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.exec(0, ": >a; rm b; : >new; head -c 4096 /dev/zero >nul");
        world.restore(0, &[]);
        assert_eq!(contents(&world.host), contents(&world.sandbox));
    });
}

#[test]
fn a_refresh_mends_a_damaged_sandbox_and_takes_nothing_in_it_for_work() {
    both_ways(|world| {
        world.stage_repo(&[]);
        world.in_sandbox(&format!(": >a; rm b; : >new; : >.git/index; {CUT}"));
        world.json(0, &["refresh", RUN]);
        world.in_sandbox("clean");
        assert_eq!(contents(&world.host), contents(&world.sandbox));
        assert_eq!(world.restore(0, &[])["changes"], json!([]));
    });
}

#[test]
fn an_archive_of_a_damaged_sandbox_waits() {
    locally(|world| {
        world.stage_repo(&[]);
        world.in_sandbox(&format!(": >a; {CUT}; tar -cf ../download ."));
        assert_eq!(world.restore(16, &["--archive", "../download"])["reason"], "damaged_sandbox");
    });
}

#[test]
fn a_volume_that_lost_the_exec_bits_on_arrival_changes_none() {
    // Git writes the files that are as committed, and tar the others.
    for (writer, uncommitted) in [("git", ""), ("tar", "edit run 9 HOST; edit moved 9 HOST")] {
        let world = World::new(crate::support::Way::Local);
        world.on_host(&format!("fill a run moved; chmod +x run moved; repo; {uncommitted}"));
        let lossy = r#"$real "$@" || exit; cd "$TOP/box"; [ -e ../staged ] || [ ! -f run ] || chmod 644 run moved"#;
        world.stage(&["--via", &crate::transports::via_with_tool(&world, writer, lossy)]);
        world.touch("staged");
        world.in_sandbox("edit run 1 BOX; commit; mv moved there; fill new; chmod 755 a new; tar -cf ../download .");
        world.restore(0, &["--dry-run", "--archive", "../download"]);
        world.restore(0, &[]);
        assert_eq!(world.on_host("find * -perm -100 | xargs; git show --summary --format="), "run there");
        assert!(world.has("run", "BOX"));
    }
}

/// Real shutdowns of a file system that holds only the sandbox. They need root.
#[cfg(feature = "system-tests")]
mod shutdown {
    use super::*;

    struct Image<'a>(&'a World);

    impl<'a> Image<'a> {
        fn under_sandbox(world: &'a World) -> Self {
            world.on_host("cd ..; truncate -s 32M image; mkfs.ext4 -q image; mkdir box; mount -o loop image box");
            world.on_host("rmdir ../box/lost+found");
            Self(world)
        }

        fn remount(&self) {
            self.0.on_host("cd ..; for try in $(seq 50); do umount box && break; sleep 0.2; done");
            // Another test's mount namespace may hold a copy of the mount. Removing its folder detaches that too.
            self.0.on_host("cd ..; rmdir box; mkdir box; mount -o loop image box");
        }

        fn cut_power(&self) {
            self.0.on_host("mountpoint -q ../box; xfs_io -x -c 'shutdown -f' ../box");
            self.remount();
        }
    }

    impl Drop for Image<'_> {
        fn drop(&mut self) {
            let _ = std::process::Command::new("umount").arg("-l").arg(&self.0.sandbox).status();
        }
    }

    #[test]
    fn a_real_power_cut_waits_for_review_whoever_wrote_the_files() {
        const WORK: &str = "rm a; echo work >a; echo work >new";
        for writer in ["staging", "command", "no wrapper"] {
            both_ways(|world| {
                let image = Image::under_sandbox(world);
                world.stage_repo(&[]);
                if writer != "staging" {
                    world.in_sandbox("sync -f .");
                }
                if writer == "command" {
                    world.exec(0, WORK);
                } else if writer == "no wrapper" {
                    world.in_sandbox(WORK);
                }
                image.cut_power();
                assert_eq!(world.restore(16, &[])["reason"], "damaged_sandbox", "{writer}");
                world.follow_notice("take the rest");
                world.on_host("clean");
            });
        }
    }

    #[test]
    fn a_clean_remount_casts_no_doubt_on_a_finished_command() {
        both_ways(|world| {
            let image = Image::under_sandbox(world);
            world.stage_repo(&[]);
            world.exec(0, ": >a");
            image.remount();
            world.exec(0, ": >new");
            world.restore(0, &[]);
            assert_eq!(contents(&world.host), contents(&world.sandbox));
        });
    }
}
