//! The short way for an instruction that keeps its operands and needs nothing around it, as most do.

use super::LinearizeScratch;
use super::branches::skip_cost;
use super::encoding::{Choice, short_multiply_adds, with_short_literal};
use crate::code;
use crate::isa::{self, Class, Device, Form, Format, Location, OpInfo, Type};
use crate::summary::{Nature, Slot, Slots, Summaries, Summary, Traits};
use kiln_engine::ir::{Constraints, Modifiers, Op, Opcode, Operands, Opsel, Results};
use kiln_engine::{Inst, Shader};

/// What decides an opcode's encoding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Path {
    /// Its operands and modifiers. They are 32 bits wide.
    Vector,
    /// Also where its lane mask is.
    GivesMask,
    TakesMask,
    /// Nothing.
    Final,
    /// Only operands in high halves.
    Packed,
    /// Only a literal.
    Scalar,
    Unusual,
}

#[derive(Clone, Copy)]
#[repr(align(4))]
struct Rule {
    op: isa::Op,
    path: Path,
    skip_cost: u8,
}

static RULES: [Rule; isa::Op::COUNT] = {
    let (mut rules, mut index) = ([Rule { op: isa::Op::s_nop, path: Path::Unusual, skip_cost: 0 }; _], 0);
    while index < isa::Op::COUNT {
        let op = isa::Op::ALL[index];
        rules[index] = Rule { op, path: path(op), skip_cost: skip_cost(op) as u8 };
        index += 1;
    }
    rules
};

const fn path(op: isa::Op) -> Path {
    let OpInfo { format, class, short_only, dst: [result, _], src: [a, b, c, _], .. } = *op.info();
    let has_halves = result.ty.is_half() || a.ty.is_half() || b.ty.is_half() || c.ty.is_half();
    match format {
        Format::Vop1 | Format::Vop2 | Format::Vopc | Format::Vop3 => match (result.ty, c.ty) {
            _ if has_halves || short_only || !Nature::of(op).traits.has(Traits::NARROW) => Path::Unusual,
            (Type::Mask, _) => Path::GivesMask,
            (_, Type::Mask) => Path::TakesMask,
            _ => Path::Vector,
        },
        Format::Vop3p if !matches!(class, Class::Wmma) && short_multiply_adds(op).is_none() => Path::Packed,
        Format::Vop3p | Format::Scratch => Path::Unusual,
        _ if with_short_literal(op).is_some() => Path::Scalar,
        _ => Path::Final,
    }
}

/// Adds the instructions at `positions` up to one that is not usual, and returns where it stopped.
///
/// The parts of the linearizer come one by one, so that the compiler knows them not to overlap.
#[inline(never)]
pub(super) fn add_usual(
    shader: &mut Shader,
    summaries: &mut Summaries,
    scratch: &mut LinearizeScratch,
    device: &Device,
    positions: std::ops::Range<usize>,
) -> usize {
    let slots = scratch.slots.view();
    let stop = positions.clone().find(|&position| {
        let inst = shader.order[position];
        let opcode = shader.get::<Opcode>(inst);
        let Some(rule) = RULES.get(usize::from(opcode.machine)) else {
            return !matches!(opcode.op, Op::Phi | Op::Regroup | Op::Start);
        };
        let (Operands(operands), Results(results)) = (shader.get_ref(inst), shader.get_ref(inst));
        if operands.len() > 3 || results.len() > 1 {
            return true;
        }
        let ([a, b, c], [result]) = (operands.padded(), results.padded());
        let all @ [a, b, c, result] = [slots[a], slots[b], slots[c], slots[result]];
        let summary = summaries.row(inst);
        summary.slots = Slots { src: [a, b, c, Slot::ABSENT], dst: [result, Slot::ABSENT] };
        let is_usual = match rule.path < Path::Final {
            true => usual_vector(shader, device, inst, rule, all, summary),
            false => opcode.op != Op::MaskChange && usual_other(shader, inst, rule, all, summary),
        };
        if is_usual {
            let traits = summary.nature.traits;
            summaries.present = summaries.present.and(traits);
            scratch.code.push(inst);
            scratch.current = Some(inst);
            scratch.flow.cost += u64::from(rule.skip_cost);
        }
        !is_usual
    });
    stop.unwrap_or(positions.end)
}

/// This and the next tell whether they have made the instruction final. They complete its summary, which has its slots.
#[inline(always)]
fn usual_vector(
    shader: &mut Shader,
    device: &Device,
    inst: Inst,
    rule: &Rule,
    all @ [a, b, c, result]: [Slot; 4],
    summary: &mut Summary,
) -> bool {
    let (modifiers, Opsel(opsel)) = (shader.get::<Modifiers>(inst), shader.get(inst));
    if Slot::any_high_half(all) || opsel != 0 {
        return false;
    }
    let has_vcc = || match rule.path {
        Path::GivesMask => result.is(Location::VCC) | result.is(Location::EXEC),
        _ => c.is(Location::VCC),
    };
    if modifiers.target_bits() == 0
        && (rule.path == Path::Vector || has_vcc())
        && let Some(choice @ Choice(short, swaps)) = Choice::find(device, rule.op, [result, a, b, c])
    {
        if swaps {
            (summary.slots.src[0], summary.slots.src[1]) = (b, a);
        }
        choice.apply(shader, inst);
        summary.describe(short, Modifiers(0), Opsel(0));
        return true;
    }
    let fits =
        modifiers.target_bits() == code::isa_modifiers(modifiers).0 && (device.vop3_literal || !has_literal(all));
    if fits {
        let long = code::form_bits(Form::Vop3);
        shader.set(inst, modifiers | long);
        summary.describe(rule.op, long, Opsel(0));
    }
    fits
}

#[inline(always)]
fn usual_other(shader: &Shader, inst: Inst, rule: &Rule, all: [Slot; 4], summary: &mut Summary) -> bool {
    let is_final = match rule.path {
        Path::Final => !shader.has(inst, code::WITHOUT_HELPERS),
        Path::Packed => !Slot::any_high_half(all),
        Path::Scalar => !has_literal(all),
        _ => false,
    };
    if !is_final || shader.get_ref::<Constraints>(inst).joined_operands != 0 {
        return false;
    }
    summary.describe(rule.op, shader.get(inst), shader.get(inst));
    true
}

#[inline(always)]
fn has_literal([a, b, c, _]: [Slot; 4]) -> bool {
    a.is(Location::LITERAL) | b.is(Location::LITERAL) | c.is(Location::LITERAL)
}
