//! A host that is in the middle of something, and `undo` straight after a restore.

use fastrand::Rng;

use crate::support::{RUN, Way, World, contents, locally, rows};

/// A repository in which `side` and `main` conflict.
const FORKED: &str = "git config --global user.name T; git config --global user.email t@example.com
    fill a b; repo; git checkout -qb side; edit a 1 side; commit; git checkout -q main
    edit a 1 one; commit; edit a 1 two; commit";

#[test]
fn files_wait_for_an_operation_that_began_after_staging() {
    locally(|w| {
        w.diverge(&format!("fill top; repo; mkdir inner; cd inner; {FORKED}"), "", "");
        let operations = ["rebase side", "merge side", "cherry-pick side", "revert HEAD~", "am ../../patch"];
        w.on_host("git -C inner format-patch -1 --stdout side >../patch");
        for (line, operation) in (1..).step_by(4).zip(operations) {
            let (name, _) = operation.split_once(' ').unwrap();
            w.on_host(&format!("cd inner; if git {operation}; then false; fi"));
            w.in_sandbox(&format!("edit top 1 {name}"));
            w.restore(0, &[]);
            w.in_sandbox(&format!("edit inner/b {line} {name}"));
            w.assert_held(&["inner host_busy"]);
            w.on_host(&format!("git -C inner {name} --abort"));
            w.follow_notice("try again");
            assert!(w.has("inner/b", name));
            w.on_host("git -C inner checkout -q b");
        }
    });
}

#[test]
fn an_operation_that_was_staged_takes_files_and_a_later_one_does_not() {
    locally(|w| {
        w.diverge(&format!("{FORKED}; git rebase side || true"), "", "edit b 1 BOX");
        w.restore(0, &[]);
        w.on_host("grep BOX b; git rebase --abort; git merge side || true");
        w.in_sandbox("edit b 10 BOX");
        w.assert_held(&[". host_busy"]);
        w.repair_with("sandbox");
        assert_eq!(w.json(1, &["discard", RUN])["reason"], "unrestored_work");
    });
}

#[test]
fn no_policy_leaves_a_database_beside_the_log_of_another_version() {
    let setup = r"fill notes notes-journal; for db in changed gone logged idle; do printf '\0base' >$db.db; done
        printf '%s\n' changed.db-wal '*.db-journal' >.gitignore; repo";
    let host = r"printf '\0log' | tee changed.db-wal >gone.db-journal; printf '\0host' >logged.db
        head -c 512 /dev/zero >idle.db-journal";
    let sandbox = r"printf '\0box' | tee changed.db idle.db >logged.db-wal; rm gone.db; edit notes 1 BOX";
    let hosts = "changed.db:base changed.db-wal:log gone.db:base gone.db-journal:log idle.db:box logged.db:host";
    let beside = "changed.db.sandbox-r1:box logged.db.sandbox-r1:base logged.db.sandbox-r1-wal:box";
    let outcomes = [
        ("host", hosts.to_owned()),
        ("markers", format!("{hosts} {beside}")),
        ("sandbox", "changed.db:box idle.db:box logged.db:base logged.db-wal:box".into()),
    ];
    locally(|w| {
        w.diverge(setup, host, sandbox);
        w.assert_held(&["changed.db database", "gone.db database", "logged.db database"]);
        let before = contents(&w.host);
        for (policy, outcome) in &outcomes {
            w.repair_with(policy);
            let found = w.on_host(r"for f in *.db*; do echo $f:$(tr -d '\0' <$f); done | grep -v :$ | sort");
            let mut expected = Vec::from_iter(outcome.split(' '));
            expected.sort_unstable();
            assert_eq!(found, expected.join("\n"), "{policy}");
            w.json(0, &["undo", RUN]);
            assert_eq!(contents(&w.host), before);
        }
        w.repair_with("sandbox");
        w.on_host(r"printf '\0later' >changed.db-wal");
        assert!(rows(&w.json(14, &["undo", RUN])["conflicts"], "kind").iter().any(|row| row.starts_with("changed.db")));
    });
}

#[test]
fn undo_takes_a_file_that_shows_another_mode_for_unedited() {
    locally(|w| {
        w.diverge("fill a", "", "fill new; edit a 1 BOX");
        w.restore(0, &[]);
        w.on_host("chmod +x a new; copyback undo r1; test ! -e new; test -x a");
        assert!(!w.has("a", "BOX"));
    });
}

fn step(rng: &mut Rng, side: &str) -> String {
    let file = rng.choice(["a", "d/a", "d/b", "d/s/a", "e/a"]).unwrap();
    let new = rng.choice(["n", "d/n", "e/n", "f/n"]).unwrap();
    let folder = rng.choice(["d", "d/s", "e"]).unwrap();
    match rng.u8(..9) {
        0 | 1 => format!("[ -f {file} ] && edit {file} {} {side}", rng.u8(1..3)),
        2 => format!("fill {new} && edit {new} 1 {side}"),
        3 => format!("rm -rf {file}"),
        4 | 5 => format!("mkdir -p $(dirname {new}) && mv {file} {new}"),
        6 => format!("mv {folder} f"),
        7 => format!("rm -rf {folder}; fill {folder}"),
        _ => format!("rm -rf {file}; fill {file}/in"),
    }
}

/// `COPYBACK_SEEDS=N` runs N times as many cases.
#[test]
fn undo_straight_after_a_restore_gives_back_the_very_workspace() {
    let times = std::env::var("COPYBACK_SEEDS").map_or(1, |times| times.parse().unwrap());
    for seed in 0..3 * times {
        eprintln!("--- seed {seed}");
        let mut rng = Rng::with_seed(seed);
        // Each folder is a case of its own. A step that does not apply just fails.
        let mut work = |side| {
            let mut case = |number| format!("(cd {number}; {})", [(); 3].map(|()| step(&mut rng, side)).join("; "));
            format!("set +e; {}; true", Vec::from_iter((1..=8).map(&mut case)).join("; "))
        };
        let w = World::new(Way::Local);
        let setup =
            "for n in $(seq 8); do fill $n/a $n/d/a $n/d/b $n/d/s/a $n/e/a; done; mkdir rest; cd rest; touch $(seq 40)";
        w.diverge(setup, &work("HOST"), &work("BOX"));
        let before = contents(&w.host);
        for policy in ["sandbox", "markers", "host"] {
            w.restore(0, &["--on-conflict", policy]);
            assert_ne!(contents(&w.host), before);
            w.json(0, &["undo", RUN]);
            assert_eq!(contents(&w.host), before, "{policy}");
        }
    }
}
