//! The run-length coded bitmaps (EWAH) by which a split index names records of its shared one.
//!
//! Each marker word stands for a run of words of equal bits, and says how many literal words follow it.

const WORD: usize = 64;
const LITERALS_SHIFT: u32 = 33;

/// Takes a bitmap off `rest`, and gives the places of its set bits. `None` if one is not below `limit`.
pub(super) fn take(rest: &mut &[u8], limit: usize) -> Option<Vec<usize>> {
    let _bits = take_number(rest)?;
    let count = take_number(rest)?;
    let (words, _) = rest.split_off(..count.checked_mul(8)?)?.as_chunks();
    let _last_marker = take_number(rest)?;
    let mut words = words.iter().map(|word| u64::from_be_bytes(*word));
    let mut places = Vec::new();
    let mut at = 0usize;
    while let Some(marker) = words.next() {
        let run_end = at.checked_add(((marker >> 1) as u32 as usize).checked_mul(WORD)?)?;
        if marker & 1 == 1 {
            places.extend(at..Some(run_end).filter(|&end| end <= limit)?);
        }
        at = run_end;
        for _ in 0..marker >> LITERALS_SHIFT {
            let word = words.next()?;
            let start = at;
            at = at.checked_add(WORD)?;
            places.extend((0..WORD).filter(|bit| word >> bit & 1 == 1).map(|bit| start + bit));
        }
    }
    places.last().is_none_or(|&last| last < limit).then_some(places)
}

/// Appends the bitmap in which `places`, which ascend, are set. It has literal words only.
pub(super) fn push(out: &mut Vec<u8>, places: &[usize]) {
    let bits = places.last().map_or(0, |last| last + 1);
    let mut words = vec![0u64; 1 + bits.div_ceil(WORD)];
    words[0] = (bits.div_ceil(WORD) as u64) << LITERALS_SHIFT;
    for place in places {
        words[1 + place / WORD] |= 1 << (place % WORD);
    }
    out.extend((bits as u32).to_be_bytes());
    out.extend((words.len() as u32).to_be_bytes());
    out.extend(words.iter().flat_map(|word| word.to_be_bytes()));
    out.extend([0; 4]);
}

fn take_number(rest: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize)
}
