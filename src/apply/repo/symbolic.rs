//! A plan names a branch by where its symbolic refs end. The journal must name each ref as it is stored.

use super::HEAD;
use super::store::Refs;
use crate::apply::{RefEdit, RefTarget};
use crate::error::Result;

/// Makes `edits` compare every ref on the way from `HEAD` to its branch, if they rest on that way.
pub(super) fn spell_out_head(refs: &dyn Refs, edits: &mut Vec<RefEdit>) -> Result<()> {
    let chain = refs.chain(HEAD)?;
    let [_, first, ..] = &chain[..] else { return Ok(()) };
    let branch = &chain[chain.len() - 1];
    let first = Some(RefTarget::Branch(first.clone()));
    let moves_branch = edits.iter().any(|edit| edit.moves() && edit.name == *branch);
    match edits.iter_mut().find(|edit| edit.name == HEAD) {
        Some(head) if head.old == Some(RefTarget::Branch(branch.clone())) => {
            if !head.moves() {
                head.new = first.clone();
            }
            head.old = first;
        }
        None if moves_branch => {}
        _ => return Ok(()),
    }
    for link in chain.windows(2) {
        if !edits.iter().any(|edit| edit.name == link[0]) {
            let target = Some(RefTarget::Branch(link[1].clone()));
            edits.push(RefEdit { name: link[0].clone(), old: target.clone(), new: target, message: String::new() });
        }
    }
    Ok(())
}

/// `HEAD`, and each ref that it leads to through refs that stay as they are.
pub(super) struct WayFromHead<'a>(Vec<&'a [u8]>);

impl<'a> WayFromHead<'a> {
    pub(super) fn of(edits: &'a [RefEdit]) -> Self {
        let mut way = vec![HEAD];
        while let Some(link) = edits.iter().find(|edit| edit.name == way[way.len() - 1] && !edit.moves())
            && let Some(RefTarget::Branch(next)) = &link.new
            && !way.contains(&&next[..])
        {
            way.push(next);
        }
        Self(way)
    }

    /// The refs that lead to the ref `name`, `HEAD` first. They log its moves too.
    pub(super) fn leading_to(&self, name: &[u8]) -> &[&'a [u8]] {
        &self.0[..self.0.iter().position(|step| *step == name).unwrap_or(0)]
    }
}
