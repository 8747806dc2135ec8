//! Makes each load and store one instruction of the target.

use super::{Editor, address_of, has_uniform_address};
use crate::lowering::{MemoryModel, Values};
use crate::shrink_vectors::legal_words;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Inst, Shader, Value};

#[inline(always)]
fn words_of(shader: &Shader, inst: Inst) -> &[Value] {
    if shader.op(inst) == Op::Store { &shader.operands(inst)[2..] } else { shader.results(inst) }
}

#[inline(always)]
pub(super) fn legalise(shader: &mut Shader, editor: &mut Editor, place: u32, model: &impl MemoryModel) {
    let inst = shader.order[place as usize];
    let (access, words) = (shader.immediate::<MemoryAccess>(inst), words_of(shader, inst).len() as u32);
    let uniform = has_uniform_address(shader, address_of(shader, inst), access.space);
    if access.element == Element::Word && legal_words(model, shader.op(inst), access, uniform, words) != Some(words) {
        split(shader, editor, place, uniform, model);
    }
}

#[inline(never)]
fn split(shader: &mut Shader, editor: &mut Editor, place: u32, uniform: bool, model: &impl MemoryModel) {
    let inst = shader.order[place as usize];
    let (op, mut access) = (shader.op(inst), shader.immediate::<MemoryAccess>(inst));
    let size = |access, words: usize| legal_words(model, op, access, uniform, words as u32).map(|size| size as usize);
    let (words, address) = (Values::from_slice(words_of(shader, inst)), address_of(shader, inst));
    let mut piece = Piece { shader, editor, place, op, address };
    let mut rest = &words[..];
    while let Some(&first) = rest.first() {
        let padded = size(access, rest.len()).filter(|_| op != Op::Store);
        let size = padded.or_else(|| (1..=rest.len()).rev().find(|&words| size(access, words) == Some(words)));
        let taken;
        (taken, rest) = rest.split_at(size.unwrap_or(1).min(rest.len()));
        if op == Op::Store || access.volatile || taken.iter().any(|&word| piece.shader.use_count(word) > 0) {
            match size {
                Some(size) => piece.emit(access, taken, size),
                None => piece.emit_unaligned(access, first),
            }
        }
        access.offset = access.offset.wrapping_add(4 * taken.len() as u32);
    }
    editor.remove(shader, inst);
}

/// Where the parts of one access go.
struct Piece<'a> {
    shader: &'a mut Shader,
    editor: &'a mut Editor,
    place: u32,
    op: Op,
    address: [Value; 2],
}

impl Piece<'_> {
    fn emit(&mut self, access: MemoryAccess, words: &[Value], size: usize) {
        let (mut operands, mut results) = (Values::from_slice(&self.address), Values::new());
        if self.op == Op::Store {
            operands.extend_from_slice(words);
        } else {
            results.extend_from_slice(words);
            results.resize_with(size, || Editor::value(self.shader, self.shader.get(words[0])));
        }
        self.editor.insert(self.shader, self.place, NewInst::from(self.op).with(access), &operands, &results);
    }

    /// Moves one word as shorts or bytes.
    fn emit_unaligned(&mut self, access: MemoryAccess, word: Value) {
        let element = if access.alignment() >= 2 { Element::Short } else { Element::Byte };
        let (uniformity, mut sum) = (self.shader.get::<Uniformity>(word), Value::NONE);
        for byte in (0..4).step_by(element.bytes() as usize) {
            let part = match (self.op, byte) {
                (Op::Store, 0) => word,
                (Op::Store, _) => self.editor.with_uint(self.shader, self.place, Op::UShr, word, byte * 8),
                _ => Editor::value(self.shader, uniformity),
            };
            self.emit(MemoryAccess { offset: access.offset.wrapping_add(byte), element, ..access }, &[part], 1);
            if self.op == Op::Store || byte == 0 {
                sum = part;
                continue;
            }
            let operands = [sum, self.editor.with_uint(self.shader, self.place, Op::Shl, part, byte * 8)];
            sum = if byte + element.bytes() == 4 { word } else { Editor::value(self.shader, uniformity) };
            self.editor.insert(self.shader, self.place, Op::Or.into(), &operands, &[sum]);
        }
    }
}
