//! Every format reads back what it wrote, reads version 1, and refuses what it cannot trust.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Debug;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::run;
use crate::choices::Policy;
use crate::error::{Reason, Result};
use crate::git::RefName;
use crate::limits::Limit;
use crate::store::baseline::BaselineFile;
use crate::store::codec::Framed;
use crate::store::{Applied, Foreign, IdOrigin, Intent, RunRecord, Saved, StoredPath, children};
use crate::tree::stored::{Bytes, Load};
use crate::tree::{RelPath, SkipReason, Stamp, Stat};

fn version_1() -> TempDir {
    let top = TempDir::new().unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/state-1.tar.gz");
    assert!(Command::new("tar").args(["-xozf", archive, "state"]).current_dir(&top).status().unwrap().success());
    top
}

fn record_json(top: &TempDir, id: &str) -> Value {
    serde_json::from_slice(&std::fs::read(top.path().join(format!("state/runs/{id}/run.json"))).unwrap()).unwrap()
}

fn read_record(json: &Value) -> Result<RunRecord> {
    run::decode(json.to_string().as_bytes(), Path::new("run.json"))
}

fn read_frame<T: Framed>(bytes: &[u8]) -> Result<T> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    T::load(file.path())
}

fn frame(name: &[u8], version: u16, body: &[u8]) -> Vec<u8> {
    [name, &version.to_le_bytes(), &xxh3_64(body).to_le_bytes(), body].concat()
}

#[track_caller]
fn assert_frame_reads_back<T: Framed + Debug>(value: &T) {
    let read: T = read_frame(&value.encode().unwrap()).unwrap();
    assert_eq!(format!("{read:?}"), format!("{value:?}"));
}

#[track_caller]
fn assert_record_reads_back(record: &RunRecord) {
    let read = run::decode(&run::encode(record).unwrap(), Path::new("run.json")).unwrap();
    assert_eq!(format!("{read:?}"), format!("{record:?}"));
}

#[test]
fn every_file_of_version_1_survives_being_written_again() {
    let top = version_1();
    let mut kinds = Vec::new();
    for path in children(&top.path().join("state/runs")).iter().flat_map(|run| children(run)) {
        let kind = path.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
        match kind {
            "run.json" => assert_record_reads_back(&run::decode(&std::fs::read(&path).unwrap(), &path).unwrap()),
            "baseline" => assert_frame_reads_back(&BaselineFile::load(&path).unwrap()),
            "result" => assert_frame_reads_back(&Saved::load(&path.join("result")).unwrap()),
            "apply" => assert_frame_reads_back(&Applied::load(&path).unwrap()),
            _ => continue,
        }
        kinds.push(kind.to_owned());
    }
    kinds.sort();
    kinds.dedup();
    assert_eq!(kinds, ["apply", "baseline", "result", "run.json"]);
}

#[test]
fn values_with_a_stored_shape_of_their_own_read_back() {
    let path = |name: &[u8]| RelPath::new(name).unwrap();
    let left_out = BTreeMap::from([(path(b"\xff"), SkipReason::OutsideLink)]);
    assert_frame_reads_back(&Saved { left_out, ..Saved::default() });

    let mut baseline = BaselineFile { manifest: 7, overlay: [(path(b"gone"), None)].into(), details: <_>::default() };
    baseline.details.foreign.insert(path(b"a"), Foreign::File(Stamp::UNKNOWN));
    baseline.details.foreign.insert(path(b"b"), Foreign::Unopened);
    assert_frame_reads_back(&baseline);

    let mut record = read_record(&record_json(&version_1(), "restored")).unwrap();
    record.workspace = StoredPath(OsString::from_vec(b"/\xff".into()).into());
    record.id_origin = IdOrigin::Generated;
    record.applies[0].wrote = false;
    record.settings.limits.set(Limit::Entries, 3);
    record.recent_notices.admit(1, 2);
    assert_record_reads_back(&record);
}

#[test]
fn version_1_tells_foreign_paths_apart_by_their_stamp() {
    let stamp = Stat::default().stamp();
    let number: u64 = crate::tree::stored::Save::save(&stamp);
    let foreign = vec![("a", 0), ("b", 1), ("c", number)];
    // Each zero is an empty list, `None` or the first variant of a field before or after `foreign`.
    let body = postcard::to_stdvec(&([0u8; 10], foreign, [0u8; 4])).unwrap();
    let read: BaselineFile = read_frame(&frame(b"CBBASE", 1, &body)).unwrap();
    let kinds: Vec<_> = read.details.foreign.into_values().collect();
    assert_eq!(kinds, [Foreign::Unopened, Foreign::Folder, Foreign::File(stamp)]);
}

#[test]
fn version_1_ids_count_as_generated_by_their_shape() {
    let mut json = record_json(&version_1(), "staged");
    for (id, origin) in [("k3x9q2", IdOrigin::Generated), ("job-12", IdOrigin::Chosen), ("k3x9q", IdOrigin::Chosen)] {
        json["id"] = json!(id);
        assert_eq!(read_record(&json).unwrap().id_origin, origin, "{id}");
    }
}

#[test]
fn version_1_applies_count_as_having_written() {
    let top = version_1();
    assert!(read_record(&record_json(&top, "restored")).unwrap().applies[0].wrote);
    let mark = read_record(&record_json(&top, "marked")).unwrap().mark.unwrap();
    assert!(matches!(mark.intent, Intent::Restore { apply: Some(apply), .. } if apply.wrote));
}

#[test]
fn version_1_policies_that_a_repair_may_have_set_last_for_that_turn_only() {
    let top = version_1();
    for (id, replayed) in [("held", true), ("review", true), ("undone", true), ("restored", false), ("staged", false)] {
        let mut json = record_json(&top, id);
        json["settings"] = json!({"on_conflict": "sandbox", "outside_links": "keep", "review": true});
        let record = read_record(&json).unwrap();
        assert_eq!(record.settings.on_conflict, Some(Policy::Sandbox));
        let before = record.settings_before_replay.map(|it| (it.on_conflict, it.outside_links, it.review));
        assert_eq!(before, replayed.then_some((None, None, Some(true))), "{id}");

        let turn = json!({"kind": "turn", "at": 0, "turn": 2, "generation": 0});
        json["history"].as_array_mut().unwrap().push(turn);
        assert!(read_record(&json).unwrap().settings_before_replay.is_none(), "{id}");
    }
}

#[test]
fn a_later_version_is_newer_and_an_unknown_earlier_one_is_damage() {
    let mut json = record_json(&version_1(), "staged");
    let body = Saved::default().encode().unwrap().split_off(16);
    for (version, reason) in [(0, Reason::DamagedRecord), (3, Reason::NewerRecord)] {
        json["format"] = json!(version);
        assert_eq!(read_record(&json).unwrap_err().reason(), reason);
        assert_eq!(read_frame::<Saved>(&frame(b"CBRSLT", version, &body)).unwrap_err().reason(), reason);
    }
}

#[test]
fn a_body_that_is_cut_or_too_long_is_damage_even_with_a_good_checksum() {
    let body = Saved::default().encode().unwrap().split_off(16);
    for body in [&body[..body.len() - 1], &[&body[..], &[0]].concat()] {
        let error = read_frame::<Saved>(&frame(b"CBRSLT", Saved::VERSION, body)).unwrap_err();
        assert_eq!(error.reason(), Reason::DamagedRecord);
    }
}

#[test]
fn names_that_climb_out_are_refused() {
    assert_eq!(Load::<RelPath>::load(Bytes::from(*b"../a")), None);
    assert_eq!(Load::<RefName>::load(String::from("refs/../config")), None);
    let mut json = record_json(&version_1(), "staged");
    json["id"] = json!("../other");
    assert_eq!(read_record(&json).unwrap_err().reason(), Reason::DamagedRecord);
}
