//! Trims unread channels from loads, vectors and vector constants.
//!
//! Needs `Uses` and `Uniformity`, and keeps them right. What is left is rounded up to a legal size: 1 to 5, 8 or 16,
//! and for a load one that the target has. Users name a channel by its value and not by its place, so no swizzle can
//! go stale when channels move; padding repeats a channel that is there.

use crate::dead_code::count_use;
use crate::lowering::{MemoryModel, Values};
use kiln_engine::ir::*;
use kiln_engine::store::{Code, Sieve};
use kiln_engine::{Inst, Result, Shader, System};

pub struct ShrinkVectors<M>(pub M);

/// The smallest vector size that holds `channels`.
#[inline]
pub fn legal_size(channels: usize) -> Option<usize> {
    (channels <= 16).then(|| if channels > 5 { channels.next_power_of_two() } else { channels })
}

/// The fewest words, at least `words`, that make both a legal vector and one instruction of the target.
#[inline(always)]
pub(crate) fn legal_words(
    model: &impl MemoryModel,
    op: Op,
    access: MemoryAccess,
    uniform: bool,
    words: u32,
) -> Option<u32> {
    // The target must see the size before any rounding, since only it knows whether reading further is safe.
    let words = model.legal_words(op, access, uniform, words)?;
    let size = legal_size(words as usize)? as u32;
    if size == words {
        return Some(words);
    }
    let words = model.legal_words(op, access, uniform, size)?;
    (legal_size(words as usize) == Some(words as usize)).then_some(words)
}

impl<M: MemoryModel> System for ShrinkVectors<M> {
    const NAME: &'static str = "shrink-vectors";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Uses, &'a Uniformity);
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        // Backwards, so that a vector gives up its operands before their load is looked at.
        let mut sieve = Sieve::new(0..shader.order.len());
        while let Some(place) = sieve.last(shader, |inst| shader.get::<Results>(inst).0.len() > 1) {
            let inst = shader.order[place];
            match shader.get::<Opcode>(inst) {
                opcode if opcode.is_machine() => {}
                Opcode { op: Op::Vector, .. } => shrink_vector(shader, inst),
                Opcode { op: op @ (Op::Load | Op::LoadInvariant), .. } => shrink_load(shader, inst, op, &self.0),
                _ => {}
            }
        }
        Ok(())
    }
}

fn shrink_load(shader: &mut Shader, inst: Inst, op: Op, model: &impl MemoryModel) {
    let results = shader.results(inst);
    let is_read = |&result: &_| shader.use_count(result) > 0;
    if is_read(&results[0]) && is_read(&results[results.len() - 1]) {
        return;
    }
    let (Some(first), Some(last)) = (results.iter().position(is_read), results.iter().rposition(is_read)) else {
        return;
    };
    let access = shader.immediate::<MemoryAccess>(inst);
    if access.volatile {
        return;
    }
    let uniform = shader.operands(inst).iter().all(|&operand| shader.is_uniform(operand));
    // A start before the first read channel may allow a size that stays inside the old load.
    let trimmed = (0..=first).rev().find_map(|start| {
        let access = MemoryAccess { offset: access.offset.checked_add(start as u32 * 4)?, ..access };
        let size = legal_words(model, op, access, uniform, (last + 1 - start) as u32)? as usize;
        Some((access, Values::from_slice(results.get(start..start + size)?)))
    });
    if let Some((access, kept)) = trimmed {
        shader.set(inst, Immediate(access.pack()));
        shader.set_results(inst, &kept);
    }
}

fn shrink_vector(shader: &mut Shader, inst: Inst) {
    let channels = || shader.results(inst).iter().copied().zip(shader.operands(inst).iter().copied());
    let (mut results, mut operands): (Values, Values) =
        channels().filter(|&(result, _)| shader.use_count(result) > 0).unzip();
    let Some(size) = legal_size(results.len()).filter(|size| (1..channels().len()).contains(size)) else { return };
    let unread: smallvec::SmallVec<[_; 16]> = channels().filter(|&(result, _)| shader.use_count(result) == 0).collect();
    for (result, operand) in unread {
        shader.get_mut::<Uses>(operand).count -= 1;
        if results.len() < size {
            results.push(result);
            operands.push(operands[0]);
            count_use(shader, operands[0], Op::Vector);
        }
    }
    shader.set_operands(inst, &operands);
    shader.set_results(inst, &results);
}
