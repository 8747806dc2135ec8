//! Merges stores of neighbouring words and shorts into the last of them.

use super::{Editor, Entry, has_uniform_address};
use crate::lowering::MemoryModel;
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
    let mut access = shader.immediate::<MemoryAccess>(first.inst);
    let uniform = has_uniform_address(shader, first.key.address(), access.space);
    group.sort_unstable_by_key(|entry| entry.place);
    let mut halves: SmallVec<[Half; 32]> =
        smallvec![Half { datum: Value::NONE, part: Op::Low, place: 0 }; (end - first.start) as usize / 2];
    for entry in group.iter() {
        access.align_log2 = access.align_log2.max(entry.align_log2);
        let covered = &mut halves[(entry.start - first.start) as usize / 2..(entry.end - first.start) as usize / 2];
        for (pair, &datum) in covered.chunks_mut(2).zip(&shader.operands(entry.inst)[2..]) {
            pair[0] = Half { datum, part: Op::Low, place: entry.place };
            if let [low, high] = pair {
                *high = Half { part: Op::High, ..*low };
            }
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
        let operands = &mut [Value::NONE; 18][..2 + words.max(1) as usize];
        operands[..2].copy_from_slice(&editor.address(first.key));
        for (operand, &[low, high]) in operands[2..].iter_mut().zip(taken.as_chunks().0) {
            let data = [editor.replacement(low.datum), editor.replacement(high.datum)];
            let is_whole = data[0] == data[1] && high.part == Op::High;
            *operand = if is_whole { data[0] } else { join(shader, editor, place, [low, high], data) };
        }
        if words == 0 {
            let datum = editor.replacement(next.datum);
            access.element = Element::Short;
            operands[2] =
                if next.part == Op::Low { datum } else { editor.with_uint(shader, place, Op::UShr, datum, 16) };
        }
        editor.insert(shader, place, NewInst::from(Op::Store).with(access), operands, &[]);
        access.offset += 2 * taken.len() as u32;
    }
    group.iter().for_each(|entry| editor.remove(shader, entry.inst));
}

/// The word that holds a half of each of the `data`.
#[inline(never)]
fn join(shader: &mut Shader, editor: &mut Editor, place: u32, halves: [Half; 2], data: [Value; 2]) -> Value {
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
