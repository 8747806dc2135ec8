//! Merges stores of neighbouring words and shorts into the last of them.

use super::{Editor, Entry, has_uniform_address};
use crate::lowering::{MemoryModel, Values};
use crate::shrink_vectors::legal_words;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Shader, Value};
use smallvec::{SmallVec, smallvec};

/// The last 16 bits that are stored at some offset: the `Low` or `High` half of a datum.
#[derive(Clone, Copy)]
struct Half {
    datum: Value,
    part: Op,
    place: u32,
}

/// Takes stores of one block, sorted by offset, that all may move down to the last.
pub(super) fn merge(shader: &mut Shader, editor: &mut Editor, mut run: &mut [Entry], model: &impl MemoryModel) {
    while let Some(&first) = run.first() {
        let (mut count, mut end) = (0, first.start);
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
    let mut halves: SmallVec<[Half; 32]> =
        smallvec![Half { datum: Value::NONE, part: Op::Low, place: 0 }; (end - first.start) as usize / 2];
    for entry in group.iter() {
        access.align_log2 = access.align_log2.max(shader.immediate::<MemoryAccess>(entry.inst).align_log2);
        let covered = &mut halves[(entry.start - first.start) as usize / 2..(entry.end - first.start) as usize / 2];
        for (index, half) in covered.iter_mut().enumerate() {
            *half = Half {
                datum: shader.operand(entry.inst, 2 + index / 2),
                part: [Op::Low, Op::High][index % 2],
                place: entry.place,
            };
        }
    }
    let mut rest = &halves[..];
    while let Some(&next) = rest.first() {
        access.element = Element::Word;
        let is_legal = |&words: &u32| legal_words(model, Op::Store, access, uniform, words) == Some(words);
        let words = (1..=(rest.len() / 2).min(16) as u32).rev().find(is_legal);
        let is_whole = rest.get(1).is_some_and(|high| high.part == Op::High);
        let words = if access.offset.is_multiple_of(4) { words.unwrap_or(is_whole.into()) } else { 0 };
        let taken;
        (taken, rest) = rest.split_at((words as usize * 2).max(1));
        let place = taken.iter().fold(0, |last, half| last.max(half.place));
        let mut operands = Values::from_slice(&first.key.address.map(|value| editor.replacement(value)));
        operands.extend(taken.as_chunks().0.iter().map(|&pair| join(shader, editor, place, pair)));
        if words == 0 {
            let datum = editor.replacement(next.datum);
            access.element = Element::Short;
            operands.push(if next.part == Op::Low {
                datum
            } else {
                editor.with_uint(shader, place, Op::UShr, datum, 16)
            });
        }
        editor.insert(shader, place, NewInst::from(Op::Store).with(access), &operands, &[]);
        access.offset += 2 * taken.len() as u32;
    }
    group.iter().for_each(|entry| editor.remove(shader, entry.inst));
}

/// The word that holds two halves.
fn join(shader: &mut Shader, editor: &mut Editor, place: u32, halves: [Half; 2]) -> Value {
    let data = halves.map(|half| editor.replacement(half.datum));
    if data[0] == data[1] && halves[1].part == Op::High {
        return data[0];
    }
    if let [Some(low), Some(high)] = data.map(|datum| shader.constant(datum)) {
        let high = if halves[1].part == Op::High { high >> 16 } else { high };
        return Editor::constant(shader, (low & 0xffff | high << 16) as u32);
    }
    let parts = [0, 1].map(|index| {
        let (Definition { inst, op }, part) = (shader.get(data[index]), halves[index].part);
        if op == Op::Pack {
            return editor.replacement(shader.operand(inst, usize::from(part == Op::High)));
        }
        if let Some(bits) = shader.constant(data[index]) {
            let constant = Editor::constant(shader, (if part == Op::High { bits >> 16 } else { bits & 0xffff }) as u32);
            shader.set(constant, Type::B16);
            return constant;
        }
        let half = Editor::value(shader, shader.get(data[index]));
        shader.set(half, Type::B16);
        editor.insert(shader, place, part.into(), &[data[index]], &[half]);
        half
    });
    let is_uniform = parts.iter().all(|&part| shader.is_uniform(part));
    let word = Editor::value(shader, if is_uniform { Uniformity::Uniform } else { Uniformity::Divergent });
    editor.insert(shader, place, Op::Pack.into(), &parts, &[word]);
    word
}
