//! Merges loads that differ only in their offsets.

use super::{Editor, Entry, has_uniform_address};
use crate::lowering::{MemoryModel, Values};
use crate::shrink_vectors::legal_words;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Shader, Value};

/// The longest run of unused bytes inside a uniform load of invariant memory. Other loads have none.
const MAX_HOLE: u32 = 32;
/// How many loads of dominating blocks are searched for one that already has the bytes.
const DOMINATING_WINDOW: usize = 16;

/// Merges loads of one block, sorted by offset, and adds those that remain to `dominating`.
pub(super) fn merge(
    shader: &mut Shader,
    editor: &mut Editor,
    run: &mut [Entry],
    dominating: &mut Vec<(Block, Inst)>,
    model: &impl MemoryModel,
) {
    let searched = if dominating.is_empty() { 0 } else { run.len() };
    let mut kept = run.len() - searched;
    for index in 0..searched {
        let entry = run[index];
        let mut candidates = dominating.iter().rev().take(DOMINATING_WINDOW);
        if let Some(&(_, wider)) = candidates.find(|&&(_, load)| covers(shader, load, &entry)) {
            let (start, mut words) =
                (shader.immediate::<MemoryAccess>(wider).offset, Values::from_slice(shader.results(wider)));
            redirect(shader, editor, &entry, start, &mut words);
        } else {
            run[kept] = entry;
            kept += 1;
        }
    }
    let mut rest = &mut run[..kept];
    while let Some(&first) = rest.first() {
        let chosen = choose(shader, rest, model);
        let group;
        (group, rest) = rest.split_at_mut(chosen.map_or(1, |(count, ..)| count));
        let load = chosen.map_or(first.inst, |(_, access, words)| combine(shader, editor, group, access, words));
        dominating.push((first.block, load));
    }
}

#[inline]
fn covers(shader: &Shader, load: Inst, entry: &Entry) -> bool {
    let access = shader.immediate::<MemoryAccess>(load);
    access.element == Element::Word
        && access.offset <= entry.start
        && entry.end <= access.offset + 4 * shader.results(load).len() as u32
        && fits_words(entry, access.offset)
}

/// Whether none of the entry's results straddles two of the words that begin at `start`.
#[inline(always)]
fn fits_words(entry: &Entry, start: u32) -> bool {
    (entry.start - start) & (entry.element.bytes() - 1) == 0
}

/// How many of the first entries one new load replaces, with its access and its size in words.
fn choose(shader: &Shader, entries: &[Entry], model: &impl MemoryModel) -> Option<(usize, MemoryAccess, u32)> {
    let (first, mut access) = (entries[0], shader.immediate::<MemoryAccess>(entries[0].inst));
    let (uniform, is_narrow) =
        (has_uniform_address(shader, first.key.address(), access.space), access.element != Element::Word);
    let is_loose = uniform && first.op == Op::LoadInvariant;
    access.element = Element::Word;
    access.offset = if is_narrow && access.align_log2 >= 2 { first.start & !3 } else { first.start };
    let (mut end, mut used, mut best) = (first.start, 0, None);
    for (index, entry) in entries.iter().enumerate() {
        let hole = if is_loose { MAX_HOLE } else { 3 };
        if entry.start > end + hole || entry.end > access.offset + 64 || !fits_words(entry, access.offset) {
            break;
        }
        used += entry.end.saturating_sub(end.max(entry.start));
        end = end.max(entry.end);
        access.align_log2 = access.align_log2.max(entry.align_log2);
        let (bytes, words) = (end - access.offset, (end - access.offset).div_ceil(4));
        // Only an aligned word is sure to lie in bounds with any of its bytes.
        let is_worthwhile =
            (index > 0 || is_narrow && is_loose) && (bytes.is_multiple_of(4) || access.alignment() >= 4);
        if let Some(size) = is_worthwhile.then(|| legal_words(model, first.op, access, uniform, words)).flatten()
            && (size == words && !is_loose || is_loose && (size <= 8 || used * 2 >= size * 4))
        {
            best = Some((index + 1, access, size));
        }
    }
    best
}

fn combine(shader: &mut Shader, editor: &mut Editor, group: &mut [Entry], access: MemoryAccess, size: u32) -> Inst {
    group.sort_unstable_by_key(|entry| entry.place);
    let (first, words) = (group[0], &mut [Value::NONE; 16][..size as usize]);
    let uniformity = shader.get(shader.result(first.inst));
    let address = editor.address(first.key);
    let load = editor.insert(shader, first.place, NewInst::from(first.op).with(access), &address, &[]);
    for entry in group.iter() {
        redirect(shader, editor, entry, access.offset, words);
    }
    words.iter_mut().filter(|word| word.is_none()).for_each(|word| *word = Editor::value(shader, uniformity));
    shader.set_results(load, words);
    load
}

/// Removes a load whose bytes are among the `words` from `start` on. A word that has no value yet gets one.
#[inline(always)]
fn redirect(shader: &mut Shader, editor: &mut Editor, entry: &Entry, start: u32, words: &mut [Value]) {
    let access = shader.immediate::<MemoryAccess>(entry.inst);
    for index in 0..(entry.end - entry.start).div_ceil(4) {
        let offset = entry.start + 4 * index;
        let result = shader.results(entry.inst)[(offset - access.offset) as usize / 4];
        let word = &mut words[(offset - start) as usize / 4];
        if entry.element != Element::Word {
            if word.is_none() {
                *word = Editor::value(shader, shader.get(result));
            }
            extract(shader, editor, entry.place, *word, (offset - start) % 4 * 8, entry.element.bytes() * 8, result);
        } else if word.is_none() {
            *word = result;
        } else {
            editor.replace(shader, result, *word);
        }
    }
    editor.remove(shader, entry.inst);
}

#[inline(never)]
fn extract(shader: &mut Shader, editor: &mut Editor, place: u32, word: Value, shift: u32, width: u32, result: Value) {
    let (op, constants) = match shift {
        0 if width == 16 && shader.get::<Uses>(result).user == Op::Low => return editor.replace(shader, result, word),
        0 => (Op::And, &[(1 << width) - 1][..]),
        _ if shift + width == 32 => (Op::UShr, &[shift][..]),
        _ => (Op::UBitExtract, &[shift, width][..]),
    };
    let operands: Values =
        [word].into_iter().chain(constants.iter().map(|&bits| Editor::constant(shader, bits))).collect();
    editor.insert(shader, place, op.into(), &operands, &[result]);
}
