//! Turns products with one and minus one into sign changes, which cost nothing, where other arithmetic flushes for them.
//!
//! The rules do that for most shaders. One that must flush denormals keeps such products, and the importer gives it one for
//! each negation and absolute value. Needs and leaves mid-level IR without dead code and with its `Uses`.

use crate::dead_code::{DeadCode, DeadCodeScratch};
use crate::evaluate::to_f64;
use kiln_engine::ir::{Op, OpSet, Opcode, Uses};
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Inst, Result, Shader, System, Value};

/// Neither the operands nor the results of these are ever denormal.
static FLUSHING: OpSet = {
    use Op::*;
    OpSet::of(&[
        FEq, FNeu, FNe, FLt, FGe, FAdd, FMul, FFma, FDiv, FSat, FMin, FMax, FFloor, FCeil, FTrunc, FRoundEven, FFract,
        FRcp, FRsq, FSqrt, FExp2, FLog2, FSin, FCos,
    ])
};

pub struct FindSignChanges;

impl System for FindSignChanges {
    const NAME: &'static str = "sign-changes";
    const BRIEF: bool = true;
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Uses);
    /// Whether some user would see that the value is denormal.
    type Scratch = (ValueTable<bool>, DeadCodeScratch);

    fn run(&self, shader: &mut Shader, (is_seen, dead_code): &mut Self::Scratch, spare: &mut Shader) -> Result<()> {
        if shader.info.must_flush == 0 {
            return Ok(());
        }
        is_seen.fill(shader, false);
        for &inst in
            shader.order.iter().filter(|&&inst| !FLUSHING.has(shader.op(inst)) && !changes_sign(shader.op(inst)))
        {
            shader.operands(inst).iter().for_each(|&operand| is_seen[operand] = true);
        }
        for &inst in shader.order.iter().rev().filter(|&&inst| changes_sign(shader.op(inst))) {
            is_seen[shader.operand(inst, 0)] |= is_seen[shader.result(inst)];
        }
        for place in 0..shader.order.len() {
            let inst = shader.order[place];
            let Some((op, factor)) = as_sign_change(shader, inst) else { continue };
            let result = shader.result(inst);
            if !is_seen[result] || is_flushed(shader, factor) {
                shader.set(inst, Opcode::from(op));
                shader.set_operands(inst, &[factor]);
                shader.set_results(inst, &[result]);
            }
        }
        DeadCode.run(shader, dead_code, spare)
    }
}

fn changes_sign(op: Op) -> bool {
    matches!(op, Op::FNeg | Op::FAbs)
}

/// The operation and operand that give the same but for denormals.
fn as_sign_change(shader: &Shader, inst: Inst) -> Option<(Op, Value)> {
    let (Op::FMul, &[factor, scale]) = (shader.op(inst), shader.operands(inst)) else { return None };
    match to_f64(shader.ty(scale), shader.constant(scale)?) {
        -1.0 => Some((Op::FNeg, factor)),
        1.0 if shader.producer(factor) == Op::FAbs => Some((Op::FAbs, factor)),
        _ => None,
    }
}

fn is_flushed(shader: &Shader, value: Value) -> bool {
    let signless =
        if changes_sign(shader.producer(value)) { shader.operand(shader.definition(value), 0) } else { value };
    FLUSHING.has(shader.producer(signless))
}
