//! Staging more than the ignore rules or the current folder give: `--unignore` and `--whole-repo`.

use crate::support::git::warnings;
use crate::support::{RUN, Way, World, both_ways, rows};

const FILES: &str = "find . -name .git -prune -o -name .copyback-sandbox -prune -o -type f -print | sort | xargs";

#[test]
fn unignore_lifts_one_rule_and_no_other() {
    for (way, rule, flag) in [
        (Way::Local, "repos/", "repos"),
        (Way::Shell, "/repos/*", "./repos/"),
        (Way::Local, "repos/**", "repos/*"),
        (Way::Shell, "repos", "repos/lib"),
    ] {
        let world = World::new(way);
        world.on_host(&format!(
            "printf '%s\\n' '{rule}' '*.key' >.gitignore; repo; fill repos/top.key repos/skip/a
             mkdir repos/lib; cd repos/lib; echo .env >.gitignore; fill a; repo; fill .env loose x.log node_modules/m"
        ));
        world.stage(&["--unignore", flag, "--exclude", "*.log", "--exclude", "skip"]);
        let staged = "./.gitignore ./repos/lib/.gitignore ./repos/lib/a ./repos/lib/loose";
        assert_eq!(world.in_sandbox(FILES), staged, "{rule} {flag}");

        world.in_sandbox("cd repos/lib; echo BOX >>a; git commit -qam inner; fill .env new/file");
        let changes = rows(&world.restore(0, &[])["changes"], "action");
        assert_eq!(changes, ["repos/lib/a modified", "repos/lib/new/file added"]);
        assert_eq!(world.on_host("git -C repos/lib log -1 --format=%s; echo HOST >>repos/lib/loose"), "inner");
        assert_eq!(warnings(&world.json(0, &["refresh", RUN])), [""; 0]);
        world.in_sandbox("grep -q HOST repos/lib/loose");
    }
}

#[test]
fn whole_repo_stages_the_top_and_starts_commands_in_the_subfolder() {
    both_ways(|world| {
        world.on_host("fill 'apps/the shop/a' libs/b; repo");
        world.stage(&["-C", "apps/the shop", "--whole-repo"]);
        assert_eq!(world.status()["workspace"], world.host.to_str().unwrap());
        let work = "echo BOX | tee -a a >>../../libs/b; git commit -qam work";
        world.json(0, &["run", "--id", RUN, "-C", "apps/the shop", "--keep", "--", "sh", "-c", work]);
        assert_eq!(
            world.on_host("clean; git log -1 --format=%s --shortstat"),
            "work\n\n 2 files changed, 2 insertions(+)"
        );

        world.in_sandbox("rm -r apps");
        let lost = world.cli(&["exec", RUN, "--", "touch", "ran"]);
        assert!(lost.status == 125 && lost.stderr.contains("no folder apps/the shop"), "{}", lost.stderr);
    });
}

#[test]
fn a_subfolder_alone_is_warned_of_and_a_folder_outside_git_is_refused() {
    let world = World::new(Way::Local);
    world.on_host("fill sub/a; echo ignored >.gitignore; repo; fill ignored/a");
    assert_eq!(warnings(&world.stage(&["-C", "sub"])), ["git_stays_behind"]);
    assert!(world.cli(&["run", "-C", "sub", "--", "true"]).stderr.contains("--whole-repo"));
    assert_eq!(warnings(&world.json(0, &["stage", "-C", "sub", "--no-git"])), [""; 0]);
    assert_eq!(warnings(&world.json(0, &["stage", "--whole-repo"])), [""; 0]);
    for flags in [&["-C", "ignored"][..], &["-C", "sub", "--id", RUN]] {
        let refusal = world.json(2, &[&["stage", "--whole-repo"], flags].concat());
        assert!(refusal["message"].as_str().unwrap().contains("--whole-repo"));
    }
}
