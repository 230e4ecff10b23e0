//! Moving what serves from a spare into the new sandbox. A folder that is as it was moves whole.

use std::io;

use super::FILES;
use super::contents::{Contents, Item};
use crate::disk::{Dir, Root};
use crate::tree::{Entry, RelPath, Stat};

/// What becomes of one item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Dropped,
    Kept,
    /// A new folder with this mode takes its place, and gets what is kept of its entries.
    Remade(u32),
}

/// Where a folder's entries are before they have been dealt with.
enum Whereabouts {
    /// In the sandbox, since the folder was kept.
    Arrived,
    /// At this path in the spare.
    Behind(RelPath),
}

pub(super) struct Move<'a> {
    pub(super) spare: &'a Root,
    pub(super) sandbox: &'a Root,
    /// One for each item of the contents.
    pub(super) fates: &'a [Fate],
}

impl Move<'_> {
    /// Leaves the sandbox with just the items that are not dropped. Updates the stats that a rename changes.
    pub(super) fn run(&self, contents: &mut Contents, beat: impl Fn() -> io::Result<()>) -> io::Result<()> {
        let mut waiting = vec![(RelPath::ROOT, Whereabouts::Behind(RelPath::ROOT.join(FILES)))];
        while let Some((folder, whereabouts)) = waiting.pop() {
            let places = contents.children(&folder);
            // Most folders need nothing, and are not opened.
            let mut dirs = None;
            for place in places {
                let (item, fate) = (&mut contents.items[place], self.fates[place]);
                if !matches!((&whereabouts, fate), (Whereabouts::Arrived, Fate::Kept)) {
                    beat()?;
                    let dirs = match &mut dirs {
                        Some(dirs) => dirs,
                        None => dirs.insert(self.open(&folder, &whereabouts)?),
                    };
                    if let Some(origin) = step(item, place, fate, &whereabouts, dirs)? {
                        waiting.push((item.path.clone(), Whereabouts::Behind(origin)));
                    }
                }
                if fate == Fate::Kept && item.record.entry == Entry::Dir {
                    waiting.push((item.path.clone(), Whereabouts::Arrived));
                }
            }
        }
        Ok(())
    }

    fn open(&self, folder: &RelPath, whereabouts: &Whereabouts) -> io::Result<Dirs> {
        let in_spare = match whereabouts {
            Whereabouts::Arrived => &RelPath::ROOT,
            Whereabouts::Behind(origin) => origin,
        };
        Ok(Dirs { in_sandbox: self.sandbox.dir(folder)?, in_spare: self.spare.dir(in_spare)? })
    }
}

/// The two folders that one folder's entries move between.
struct Dirs {
    in_sandbox: Dir,
    in_spare: Dir,
}

/// Deals with one item. For a folder that is remade, gives the path in the spare at which the old one is.
fn step(item: &mut Item, place: usize, fate: Fate, at: &Whereabouts, dirs: &Dirs) -> io::Result<Option<RelPath>> {
    let name = item.path.name();
    let origin = match at {
        Whereabouts::Behind(_) if fate == Fate::Kept => return bring(item, dirs).map(|()| None),
        Whereabouts::Behind(folder) => folder.join(name),
        Whereabouts::Arrived => {
            let aside = RelPath::ROOT.join(place.to_string());
            dirs.in_sandbox.rename(name, &dirs.in_spare, aside.name())?;
            aside
        }
    };
    let Fate::Remade(mode) = fate else { return Ok(None) };
    dirs.in_sandbox.make_dir(name, mode).map(|()| Some(origin))
}

fn bring(item: &mut Item, dirs: &Dirs) -> io::Result<()> {
    let name = item.path.name();
    dirs.in_spare.rename(name, &dirs.in_sandbox, name)?;
    let moved = dirs.in_sandbox.stat(name)?;
    let but_for_ctime = |stat: Stat| Stat { ctime: Default::default(), ..stat };
    if moved.map(but_for_ctime) != item.stat.map(but_for_ctime) {
        return Err(io::Error::other("the spare changed while it was being moved"));
    }
    item.stat = moved;
    Ok(())
}
