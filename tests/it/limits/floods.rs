//! Input far past the default limits. Where `/proc` tells, the refusal must stay under 200 MiB of memory.

use std::process::Stdio;

use tar::EntryType;

use crate::archives::Crafted;
use crate::support::*;
use crate::transports::via;

fn staged(way: Way) -> World {
    let world = World::new(way);
    world.on_host("fill a");
    world.stage(&[]);
    world
}

/// Restores, and gives the report of the failure.
#[track_caller]
fn refusal(world: &World, status: i32, flags: &[&str]) -> serde_json::Value {
    let mut command = world.copyback(&[&["--json", "restore", RUN, "--retry-delays", "none"], flags].concat());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak_kib = 0;
    wait_until("the restore ends", || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let high =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        peak_kib = high.unwrap_or(peak_kib);
        child.try_wait().unwrap().is_some()
    });
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(ran.status == status && peak_kib < 200 << 10, "{peak_kib} KiB, {}", ran.stdout);
    assert_eq!(world.on_host("ls -A"), "a");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn an_archive_is_refused_on_what_its_headers_claim() {
    let (world, tar) = (staged(Way::Local), Crafted::default);
    let cases = [
        (tar().header(EntryType::Regular, "huge", "", 1 << 40), "total_bytes"),
        (tar().header(EntryType::Regular, "bomb", "", 3 << 30), "expansion"),
        (tar().header(EntryType::GNULongName, "long", "", 1 << 32), "header_size"),
        (tar().header(EntryType::XHeader, "pax", "", 1 << 32), "header_size"),
        (tar().file(&"d/".repeat(4_000_000), "x"), "path_length"),
        (tar().file(&format!("{}x", "d/".repeat(300)), "x"), "path_depth"),
    ];
    for (archive, limit) in cases {
        archive.save(&world);
        super::assert_refused(&refusal(&world, 13, &["--archive", "../download"]), limit);
    }
}

#[test]
fn a_terabyte_of_holes_is_refused_unread() {
    for world in [Way::Local, Way::Shell].map(staged) {
        world.in_sandbox("dd if=/dev/null of=holes bs=1048576 seek=1048576");
        super::assert_refused(&refusal(&world, 13, &[]), "total_bytes");
    }
}

#[test]
fn an_archive_without_end_is_not_spooled_past_a_limit() {
    let world = staged(Way::Local);
    for limit in ["total_bytes=3000000", "disk_reserve=9000000000000000"] {
        super::assert_refused(&refusal(&world, 13, &["--archive", "/dev/zero", "--limit", limit]), limit);
    }
}

#[test]
fn output_without_end_is_given_up_on() {
    let world = staged(Way::Shell);
    assert_eq!(refusal(&world, 10, &["--via", &via(&world, "exec cat /dev/zero")])["reason"], "transfer_corrupt");
}

#[test]
fn a_flood_on_standard_error_is_cut_short() {
    let world = staged(Way::Shell);
    let via = via(&world, "head -c 300000000 /dev/zero >&2; printf '\\nlast words' >&2; exit 3");
    let report = refusal(&world, 10, &["--via", &via]);
    let message = report["message"].as_str().unwrap();
    assert!(message.len() < 5000 && message.contains("last words"), "{message}");
    let report = refusal(&world, 10, &["--via", "sh -c 'echo last words >&2'", "--limit", "stderr_size=6"]);
    assert!(report["message"].as_str().unwrap().ends_with("it said: words"), "{}", report["message"]);
}
