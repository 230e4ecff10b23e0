//! The workspace's lock and the permit to write.

use std::path::Path;

use super::fixture::*;
use crate::apply::*;

fn try_lock(path: &Path, access: Access) -> Option<WorkspaceLock> {
    WorkspaceLock::try_acquire(path, &path.join("../state"), access).unwrap()
}

#[test]
fn readers_share_the_lock_and_a_writer_has_it_alone_under_any_name() {
    let scene = Scene::scripted("ln -s workspace ../alias", Vec::new());
    let (workspace, alias) = (&scene.workspace, &scene.top.path().join("alias"));
    let readers = [workspace, alias].map(|path| try_lock(path, Access::Shared).unwrap());
    assert!(try_lock(workspace, Access::Exclusive).is_none());
    drop(readers);
    let writer = try_lock(workspace, Access::Exclusive).unwrap();
    assert!(try_lock(alias, Access::Shared).is_none());
    drop(writer);
    assert!(try_lock(alias, Access::Exclusive).is_some());
    assert_state(&scene, &Tree::new());
}

#[test]
fn there_is_no_permit_without_the_exclusive_lock_and_a_hook_that_passed() {
    let scene = Scene::scripted("", Vec::new());
    let refused = before_apply(&scene.lock(), || Err(Error::new(Reason::HookFailed, "no")));
    assert_eq!(refused.unwrap_err().reason(), Reason::HookFailed);
    let shared = try_lock(&scene.workspace, Access::Shared).unwrap();
    assert_eq!(before_apply(&shared, || panic!("the hook ran")).unwrap_err().reason(), Reason::WrongState);
    assert_eq!(recover(&shared, &scene.root(), &|_| false).unwrap_err().reason(), Reason::WrongState);
}
