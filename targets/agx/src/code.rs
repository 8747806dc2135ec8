//! How the IR holds AGX instructions.
//!
//! The immediate is the instruction's `Control`, and each group of values is one operand. The first four sources each
//! have four bits of `Modifiers` for their flags, and two of `Opsel`: bit `i` reads the high half of a word, and bit
//! `i + 4` the low one. A constant holds an immediate's encoding. Uniforms and state registers are fixed values.

use crate::isa::{self, Control, Instruction, Kind, Operand};
use kiln_engine::ir::{Constraints, File, Immediate, Modifiers, Op, Opcode, Opsel, Register, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Inst, Shader, Value};

pub const HALF: Type = Type::B16.in_file(File::Vector);
pub const WORD: Type = Type::B32.in_file(File::Vector);

/// Before selection: its operand, a signed index, shifted left by the immediate without overflow.
pub const SCALED_INDEX: Op = Op::Native;
/// Leaves its operands in registers for an epilogue.
pub const EXPORT: Op = Op::NativeEffect;

/// Where each kind of operand starts among the numbers of `Register`.
const FILES: [(Kind, u16); 6] = [
    (Kind::Register, 0),
    (Kind::Coefficient, 256),
    (Kind::Texture, 440),
    (Kind::Sampler, 480),
    (Kind::None, 511),
    (Kind::Uniform, 512),
];

#[inline]
pub fn native(op: Op, machine: isa::Op, control: Control) -> NewInst {
    NewInst::from(Opcode { op, machine: machine as u16 }).with(control.0)
}

#[inline]
pub fn machine_op(opcode: Opcode) -> Option<isa::Op> {
    isa::Op::ALL.get(usize::from(opcode.machine)).copied()
}

/// Adds a value for something that is not allocated.
#[inline]
pub fn add_fixed(shader: &mut Shader, kind: Kind, index: u16, halves: u8) -> Value {
    let first = FILES.iter().find(|(own, _)| *own == kind).map_or(0, |&(_, first)| first);
    let value = shader.add_floating(Op::Fixed, Type { halves, file: File::None });
    shader.set(value, Register(first + index));
    value
}

#[inline(always)]
pub fn located(register: Register, halves: u8) -> Operand {
    let &(kind, first) = FILES.iter().rfind(|&&(_, first)| first <= register.0).unwrap_or(&FILES[0]);
    Operand { kind, ..Operand::register((register.0 - first).into(), halves) }
}

/// Until the registers are `placed`, every allocated value counts as being in the first.
#[inline(always)]
fn operand(shader: &Shader, first: Value, placed: bool) -> Operand {
    let (ty, register) = (shader.ty(first), shader.register(first));
    if ty.is_allocated() {
        return Operand::register(if placed { register.0.into() } else { 0 }, ty.halves);
    }
    shader.constant(first).map_or_else(|| located(register, ty.halves), |bits| Operand::immediate(bits as u32))
}

#[inline(always)]
fn group(shader: &Shader, members: &[Value], placed: bool) -> Operand {
    let Some((&first, others)) = members.split_first() else { return Operand::NONE };
    let mut operand = operand(shader, first, placed);
    others.iter().for_each(|&member| operand.halves += shader.ty(member).halves);
    operand
}

/// The instruction that `inst` stands for.
#[inline(never)]
pub fn instruction(shader: &Shader, inst: Inst, op: isa::Op, placed: bool) -> Instruction {
    instruction_inline(shader, inst, op, placed)
}

#[inline(always)]
pub(crate) fn instruction_inline(shader: &Shader, inst: Inst, op: isa::Op, placed: bool) -> Instruction {
    let mut instruction = Instruction::new(op, &[], Control(shader.get::<Immediate>(inst).0));
    let first_source = usize::from(op.info().has_result);
    if first_source == 1 {
        instruction.operands[0] = group(shader, shader.results(inst), placed);
    }
    let (mut rest, mut joined) = (shader.operands(inst), shader.get::<Constraints>(inst).joined_operands);
    let sources = &mut instruction.operands[first_source..];
    if joined == 0 {
        sources.iter_mut().zip(rest).for_each(|(source, &value)| *source = operand(shader, value, placed));
    } else {
        for source in sources.iter_mut() {
            let length = 1 + (joined >> 1).trailing_ones();
            let Some((members, others)) = rest.split_at_checked(length as usize) else { break };
            (*source, rest, joined) = (group(shader, members, placed), others, joined >> length);
        }
    }
    let (flags, Opsel(halves)) = (shader.get::<Modifiers>(inst).target_bits(), shader.get(inst));
    if flags != 0 {
        for (index, source) in sources[..4].iter_mut().enumerate() {
            source.flags = (flags >> (4 * index)) as u8 & 15;
        }
    }
    if halves != 0 {
        for (index, source) in sources[..4].iter_mut().enumerate().filter(|(index, _)| halves >> index & 0x11 != 0) {
            *source = Operand { size: 1, halves: 1, value: source.value + u32::from(halves >> index & 1), ..*source };
        }
    }
    instruction
}

/// One shuffle does a `quad_swizzle` that reads one thread, or that flips bits of each thread's index. Gives that thread or
/// those bits, and whether it flips.
pub(crate) fn quad_shuffle(pattern: u64) -> Option<(u32, bool)> {
    let (index, repeated) = (pattern as u32 & 3, (pattern & 3) * 0x55);
    let flips = pattern ^ 0b11_10_01_00 == repeated;
    (flips || pattern == repeated).then_some((index, flips))
}
