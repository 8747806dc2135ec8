//! Arithmetic on the vector unit, and the scalar unit's floats, which work like a vector of one lane.
//!
//! An instruction becomes one or two passes: packed and dual instructions have two. A pass gathers its sources, runs a
//! kernel of `alu`, and finishes and writes the result. All passes read before any writes.

mod dpp;
mod lower;
mod pass;

use kiln_amd_isa::{Form, Instruction, Op, Program};

use super::{Action, action, simple};
use crate::Fault;
use crate::amd::alu::MAX_LANES;
pub use pass::finish_float;

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    if instruction.op == Op::v_nop {
        return simple(|_| {});
    }
    let passes = match instruction.form {
        Form::Dual => {
            let [x, y] = instruction.halves().map(|half| lower::passes(&half, program));
            x?.into_iter().chain(y?).collect()
        }
        _ => lower::passes(instruction, program)?,
    };
    let is_scalar = passes[0].is_scalar;
    action(move |wave, context| {
        let exec = if is_scalar { 1 } else { wave.exec() };
        let span = MAX_LANES - exec.leading_zeros() as usize;
        let mut enabled = exec;
        for (pass, operands) in passes.iter().zip(context.operands.iter_mut()) {
            enabled &= pass.compute(wave, operands, span)?;
        }
        passes
            .iter()
            .zip(context.operands.iter_mut())
            .try_for_each(|(pass, operands)| pass.write(wave, operands, enabled))
    })
}
