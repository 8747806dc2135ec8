//! How many registers one instruction needs, and the groups that its operands form.

use kiln_engine::ir::{Constraints, File, Kills};
use kiln_engine::machine::Pressure;
use kiln_engine::{Inst, Shader, Value};
use std::ops::Range;

/// The flags with which results can need more than their size.
const DEMANDING: u8 = Constraints::EARLY_CLOBBER | Constraints::JOINED_RESULTS | Constraints::WIDE_WRITE;

/// The runs of operands that must be adjacent. An operand that joins no other is a group of one.
pub(super) fn groups(constraints: Constraints, operands: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let length = 1 + (u64::from(constraints.joined_operands) >> (start + 1)).trailing_ones() as usize;
        start += length;
        (start <= operands).then(|| start - length..start)
    })
}

/// Those of the groups that have several members or start at one of the bits of `also`.
#[inline(always)]
pub(super) fn picky_groups(constraints: Constraints, also: u32) -> impl Iterator<Item = Range<usize>> {
    let joined = constraints.joined_operands & !1;
    let mut starts = (joined >> 1 | also) & !joined;
    std::iter::from_fn(move || {
        let start = (starts != 0).then(|| starts.trailing_zeros() as usize)?;
        starts &= starts - 1;
        Some(start..start + 1 + (joined >> 1 >> start).trailing_ones() as usize)
    })
}

#[inline]
pub(super) fn is_tied(constraints: Constraints, group: &Range<usize>) -> bool {
    u32::from(constraints.tied) >> group.start & 1 != 0
}

#[inline(always)]
pub(super) fn halves_of_all(shader: &Shader, values: &[Value]) -> usize {
    let mut sum = 0;
    for &value in values {
        sum += usize::from(shader.ty(value).halves);
    }
    sum
}

/// The operands that the instruction reads for the last time, each once.
#[inline(always)]
pub(super) fn killed(shader: &Shader, inst: Inst) -> impl Iterator<Item = Value> {
    let operands = shader.operands(inst);
    indices(shader.get(inst)).map(|index| operands[index])
}

#[inline(always)]
pub(super) fn indices(Kills(mut bits): Kills) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(index as usize)
    })
}

/// Whether the instruction can need more than what is live before it or after it.
#[inline]
pub(super) fn is_constrained(constraints: Constraints) -> bool {
    constraints.intersects(Constraints::groups_or(DEMANDING))
}

/// Whether a constrained instruction still can, given its kills.
#[inline]
pub(super) fn has_peak(constraints: Constraints, kills: Kills) -> bool {
    (constraints.flags & DEMANDING != 0) | (lasting_members(constraints, kills) != 0)
}

/// The operands that are tied or in a group and that live on, as bits.
#[inline]
fn lasting_members(rules: Constraints, Kills(killed): Kills) -> u32 {
    (rules.joined_operands >> 1 | rules.joined_operands & !1 | u32::from(rules.tied)) & !killed
}

/// The most that a constrained instruction needs on top of what is live before it, given the sizes of its results and kills.
#[inline(never)]
pub(super) fn peak(shader: &Shader, inst: Inst, results: Pressure, kills: Pressure) -> Pressure {
    let rules = shader.get::<Constraints>(inst);
    // A value that is in two groups, or is overwritten but still needed, takes a second place.
    let (operands, mut copies) = (shader.operands(inst), Pressure::default());
    let mut grouped = lasting_members(rules, shader.get(inst));
    // A carry runs from the tied operand through its group.
    let span = rules.joined_operands | u32::from(rules.tied);
    let overwritten = span & !span.wrapping_add(rules.tied.into());
    while grouped != 0 {
        let index = grouped.trailing_zeros() as usize;
        if overwritten >> index & 1 != 0 || operands[..index].contains(&operands[index]) {
            copies += Pressure::of(shader.ty(operands[index]));
        }
        grouped &= grouped - 1;
    }
    let mut peak = match rules.flags & Constraints::EARLY_CLOBBER {
        0 => copies.max(results - kills),
        _ => copies + results,
    };
    // Aligned runs rarely fit the holes that operands leave.
    if rules.flags & Constraints::JOINED_RESULTS != 0 {
        peak[File::Scalar] = copies[File::Scalar] + results[File::Scalar];
    }
    peak[File::Vector] += i32::from(rules.flags & Constraints::WIDE_WRITE != 0);
    peak
}
