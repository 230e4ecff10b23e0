//! A first copy on file systems that can share blocks. These tests need root.

use crate::crashes::volume::Volume;
use crate::support::*;

#[test]
fn a_first_copy_shares_the_hosts_blocks_and_is_still_a_copy() {
    for mkfs in ["mkfs.xfs -q", "mkfs.btrfs -q"] {
        let mut world = World::new(Way::Local);
        let volume = Volume::image(&world, "volume", mkfs);
        world.host = volume.path.join("host");
        world.sandbox = volume.path.join("box");
        std::fs::create_dir(&world.host).unwrap();
        world.on_host("seq 9000 >text; seq 9000 >script; chmod 755 script; : >empty; repo");
        world.on_host("head -c 70000000 /dev/urandom >large; sync -f .");
        world.stage(&[]);
        assert!(contents(&world.sandbox) == contents(&world.host));
        let extents = world.in_sandbox("PATH=$PATH:/usr/sbin:/sbin filefrag -v text script large | grep '^ *[0-9]*:'");
        assert!(extents.lines().count() >= 3 && extents.lines().all(|line| line.contains("shared")), "{extents}");

        world.in_sandbox("echo more >>text");
        assert_eq!(world.on_host("tail -n 1 text"), "9000");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["text modified"]);
    }
}
