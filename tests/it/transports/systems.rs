//! Sandboxes with another userland, or another view of the file system.

use super::{assert_round_trip, via};
use crate::support::*;

#[test]
fn a_sandbox_with_only_busybox_works() {
    let world = World::new(Way::Local);
    world.on_host("mkdir ../tools; busybox --install -s ../tools");
    assert_round_trip(&world, &via(&world, "PATH=$TOP/tools exec \"$@\""));
}

#[test]
fn a_sandbox_with_bsdtar_works() {
    let world = World::new(Way::Local);
    assert_round_trip(&world, &super::via_with_tool(&world, "tar", "exec bsdtar \"$@\""));
}

#[test]
fn bubblewrap_works_with_the_workspace_out_of_sight() {
    let world = World::new(Way::Local);
    world.on_host("fill a gone; repo; mkdir ../box");
    let script = r#"exec bwrap --unshare-all --ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin \
        --symlink usr/lib /lib --symlink usr/lib64 /lib64 --dev /dev --proc /proc --tmpfs /tmp --bind "$TOP/box" /work "$@""#;
    let work =
        "test ! -e \"$TOP\" && echo sandbox >a && rm gone && git -c user.name=T -c user.email=t@t commit -qam work";
    world.json(0, &["run", "--via", &via(&world, script), "--sandbox", "/work", "--", "sh", "-c", work]);
    assert_eq!(world.on_host("clean; ls; cat a; git log -1 --format=%s; ls -A ../box"), "a\nsandbox\nwork");
}
