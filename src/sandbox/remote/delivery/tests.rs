use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::control::{Control, TICK};
use crate::sandbox::{Channel, CommandTransport, Place, SharedTransport};
use crate::store::{Marker, Route, Store};

const LARGE: u64 = HEAD_START + 1;

struct Scene {
    delivery: Box<Delivery>,
    _scratch: Scratch,
    _runtime: tokio::runtime::Runtime,
    top: TempDir,
}

impl Scene {
    /// A delivery whose first file has begun to arrive in the folder `box`.
    fn under_way(idle: Duration) -> Self {
        let (top, runtime) = (TempDir::new().unwrap(), tokio::runtime::Runtime::new().unwrap());
        let path = top.path().join("box");
        std::fs::create_dir(&path).unwrap();
        let _in_runtime = runtime.enter();
        let control = Control::new("r".into(), Default::default(), None);
        let (transport, limits, received) =
            (SharedTransport::new(CommandTransport(Route::Local)), Default::default(), Arc::default());
        let channel = Channel {
            transport,
            control,
            limits,
            idle,
            is_slow: false,
            has_gzip: false,
            known: None,
            attempt: 1,
            received,
        };
        let marker = Marker { owner: "copyback-1 r token".into(), epoch: 1, is_required: false };
        let shell = Shell {
            channel,
            place: Place { path, marker, identity: String::new() },
            is_local: false,
            search_path: None,
        };
        let scratch = Store::new(top.path().join("state")).scratch().unwrap();
        let delivery = Box::new(Delivery::new(&shell, &scratch, Removal::default()).unwrap());
        delivery.file(&RelPath::ROOT.join("first"), 0o644, LARGE, &mut io::repeat(0)).unwrap();
        let has_begun = (0..3000).any(|_| {
            std::thread::sleep(TICK);
            top.path().join("box/first").exists()
        });
        assert!(has_begun, "a large delivery waits for its end");
        Self { delivery, _scratch: scratch, _runtime: runtime, top }
    }
}

#[test]
fn a_host_that_is_slow_to_read_is_no_stall() {
    let idle = Duration::from_secs(3);
    let scene = Scene::under_way(idle);
    std::thread::sleep(idle * 2);
    scene.delivery.file(&RelPath::ROOT.join("second"), 0o644, 4, &mut &b"late"[..]).unwrap();
    scene.delivery.finish().unwrap();
    assert_eq!(scene.top.path().join("box/first").metadata().unwrap().len(), LARGE);
    assert_eq!(std::fs::read(scene.top.path().join("box/second")).unwrap(), b"late");
}

#[test]
fn content_that_follows_a_short_member_is_never_unpacked_as_members() {
    let scene = Scene::under_way(Duration::from_secs(60));
    let shrunk = scene.delivery.file(&RelPath::ROOT.join("shrunk"), 0o644, 512, &mut io::empty());
    assert_eq!(shrunk.unwrap_err().reason(), crate::Reason::StillChanging);

    // Its header fills the gap, which would put its content where tar expects the next header.
    let mut inner = tar::Builder::new(Vec::new());
    inner.append_data(&mut header(EntryType::Regular, 0o644, 2 << 20), "inner", io::repeat(0).take(2 << 20)).unwrap();
    let inner = inner.into_inner().unwrap();
    scene.delivery.file(&RelPath::ROOT.join("a.tar"), 0o644, inner.len() as u64, &mut &inner[..]).unwrap();
    std::thread::sleep(TICK * 25);
    drop(scene.delivery);
    assert!(!scene.top.path().join("box/inner").exists());
}
