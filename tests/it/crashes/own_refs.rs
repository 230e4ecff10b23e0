//! Copyback's own refs, as the host's Git meets them.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn empty_and_packed_refs_of_ours_are_cleaned_up() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo; git tag v1");
    world.stage(&[]);
    let damage = "git pack-refs --all; cd .git/refs; mkdir -p copyback/imported copyback/pins/other
                  : >copyback/imported/dead; head -c 41 /dev/zero >copyback/pins/other/dead";
    for command in [&["recover"][..], &["discard", RUN]] {
        world.on_host(damage);
        world.json(0, command);
        world.on_host("git fsck; git log --all; git gc -q");
    }
    assert_eq!(world.on_host("git for-each-ref --format='%(refname)'"), "refs/heads/main\nrefs/tags/v1");
}

#[test]
fn refs_and_packs_take_the_repositorys_sharing_mode() {
    for (setting, folder, file) in [("group", 0o2770, 0o660), ("0640", 0o2750, 0o640), ("false", 0o700, 0o600)] {
        let world = World::new(Way::Local);
        world.on_host(&format!("umask 077; fill a; repo; git config core.sharedRepository {setting}"));
        world.stage(&[]);
        let before = world.on_host("find .git/objects");
        world.in_sandbox("edit a 1 sandbox; commit");
        world.restore(0, &[]);
        world.on_host("git config transfer.unpackLimit 1");
        world.in_sandbox("edit a 2 sandbox; commit");
        world.restore(0, &[]);
        let ours = world.on_host("find .git/refs/copyback .git/objects");
        let ours: Vec<_> = ours.lines().filter(|path| !before.lines().any(|old| old == *path)).collect();
        let kinds = [".pack", &format!("pins/{RUN}/"), &world.on_host("git rev-parse HEAD~")[2..]];
        assert!(kinds.iter().all(|kind| ours.iter().any(|path| path.contains(kind))), "{ours:?}");
        for path in ours {
            let found = world.host.join(path).metadata().unwrap();
            let most = if path.contains("objects") { 0o444 } else { 0o666 };
            assert_eq!(found.mode() & 0o7777, if found.is_dir() { folder } else { file & most }, "{setting}: {path}");
        }
    }
}
