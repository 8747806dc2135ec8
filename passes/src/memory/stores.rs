//! Merges stores of neighbouring words into the last of them.

use super::{Editor, Entry, has_uniform_address};
use crate::lowering::{MemoryModel, Values};
use crate::shrink_vectors::legal_words;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Shader, Value};

/// Takes stores of one block, sorted by offset, that all may move down to the last.
pub(super) fn merge(shader: &mut Shader, editor: &mut Editor, mut run: &mut [Entry], model: &impl MemoryModel) {
    while let Some(&first) = run.first() {
        let mut end = first.start;
        let mut count = 0;
        while run.get(count).is_some_and(|entry| entry.start <= end) {
            end = end.max(run[count].end);
            count += 1;
        }
        let group;
        (group, run) = run.split_at_mut(count);
        if count > 1 {
            rewrite(shader, editor, group, end, model);
        }
    }
}

/// Replaces stores that leave no gap up to `end` by as few as the target allows.
fn rewrite(shader: &mut Shader, editor: &mut Editor, group: &mut [Entry], end: u32, model: &impl MemoryModel) {
    let first = group[0];
    let (mut access, uniform) = (shader.immediate::<MemoryAccess>(first.inst), has_uniform_address(shader, first.inst));
    group.sort_unstable_by_key(|entry| entry.place);
    let count = (end - first.start) as usize / 4;
    let (mut data, mut places): (Values, smallvec::SmallVec<[u32; 16]>) = (0..count).map(|_| (Value::NONE, 0)).unzip();
    for entry in group.iter() {
        access.align_log2 = access.align_log2.max(shader.immediate::<MemoryAccess>(entry.inst).align_log2);
        for (index, &datum) in ((entry.start - first.start) as usize / 4..).zip(&shader.operands(entry.inst)[2..]) {
            (data[index], places[index]) = (datum, entry.place);
        }
    }
    let mut done = 0;
    while done < count {
        let is_legal = |&words: &u32| legal_words(model, Op::Store, access, uniform, words) == Some(words);
        let words = (1..=(count - done).min(16) as u32).rev().find(is_legal).unwrap_or(1) as usize;
        let operands: Values =
            first.key.address.iter().chain(&data[done..done + words]).map(|&value| editor.replacement(value)).collect();
        let place = *places[done..done + words].iter().max().expect("there is a word");
        editor.insert(shader, place, NewInst::from(Op::Store).with(access), &operands, &[]);
        access.offset += 4 * words as u32;
        done += words;
    }
    group.iter().for_each(|entry| editor.remove(shader, entry.inst));
}
