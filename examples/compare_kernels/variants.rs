//! Variants of a module: one without the usual undefined results, and others with new specialization constants.

use crate::inputs::instructions;
use fastrand::Rng;
use spirv::{Decoration, Op, StorageClass};
use std::collections::{HashMap, HashSet};

fn push(out: &mut Vec<u32>, op: Op, words: &[u32]) {
    out.push((words.len() as u32 + 1) << 16 | op as u32);
    out.extend(words);
}

/// Makes each `OpUndef` and each uninitialised private or local variable zero, and divides by one in place of zero.
pub fn defined(module: &[u32]) -> Vec<u32> {
    let (mut globals, mut functions) = (module[..5].to_vec(), Vec::new());
    let (mut types, mut next) = (HashMap::<u32, (Op, Vec<u32>)>::new(), module[3]..);
    let mut add = |out: &mut Vec<u32>, op, kind: &[u32], operands: &[u32]| {
        let id = next.next().expect("the range has no end");
        push(out, op, &[kind, &[id], operands].concat());
        id
    };
    for (op, words) in instructions(module) {
        let mut words = words.to_vec();
        match (op, &words[..]) {
            (Op::TypeBool | Op::TypeInt | Op::TypeVector | Op::TypePointer, [id, operands @ ..]) => {
                types.insert(*id, (op, operands.into()));
            }
            (Op::Undef, _) => {
                push(&mut globals, Op::ConstantNull, &words);
                continue;
            }
            (Op::Variable, &[pointer, _, class])
                if matches!(StorageClass::from_u32(class), Some(StorageClass::Function | StorageClass::Private)) =>
            {
                words.push(add(&mut globals, Op::ConstantNull, &[types[&pointer].1[1]], &[]));
            }
            (Op::UDiv | Op::SDiv | Op::UMod | Op::SRem | Op::SMod, &[kind, _, _, divisor]) => {
                let (scalar, count) = match &types[&kind] {
                    (Op::TypeVector, operands) => (operands[0], operands[1]),
                    _ => (kind, 1),
                };
                let mut one =
                    add(&mut globals, Op::Constant, &[scalar], &[1, 0][..types[&scalar].1[0].div_ceil(32) as usize]);
                let mut declare = |wanted: (Op, Vec<u32>)| {
                    let known = types.iter().find(|(_, known)| **known == wanted).map(|(&id, _)| id);
                    let id = known.unwrap_or_else(|| add(&mut globals, wanted.0, &[], &wanted.1));
                    types.insert(id, wanted);
                    id
                };
                let mut truth = declare((Op::TypeBool, Vec::new()));
                if count > 1 {
                    truth = declare((Op::TypeVector, vec![truth, count]));
                    one = add(&mut globals, Op::ConstantComposite, &[kind], &vec![one; count as usize]);
                }
                let zero = add(&mut globals, Op::ConstantNull, &[kind], &[]);
                let is_zero = add(&mut functions, Op::IEqual, &[truth], &[divisor, zero]);
                words[3] = add(&mut functions, Op::Select, &[kind], &[is_zero, one, divisor]);
            }
            _ => {}
        }
        let is_global = op != Op::Function && functions.is_empty();
        push(if is_global { &mut globals } else { &mut functions }, op, &words);
    }
    globals[3] = next.start;
    [globals, functions].concat()
}

/// Gives small values to about half of the 32-bit specialization constants whose default is zero.
pub fn specialised(module: &[u32], seed: u64) -> Vec<u32> {
    let (mut out, mut rng) = (module[..5].to_vec(), Rng::with_seed(seed));
    let (mut floats, mut settable) = (HashSet::new(), HashSet::new());
    for (op, words) in instructions(module) {
        let mut words = words.to_vec();
        match (op, &words[..]) {
            (Op::TypeFloat, &[id, ..]) => _ = floats.insert(id),
            (Op::Decorate, &[id, kind, _]) if kind == Decoration::SpecId as u32 => _ = settable.insert(id),
            (Op::SpecConstant, &[kind, id, 0]) if settable.contains(&id) && rng.bool() => {
                words[2] = if floats.contains(&kind) { 0.5f32.to_bits() } else { rng.u32(1..5) };
            }
            _ => {}
        }
        push(&mut out, op, &words);
    }
    out
}
