//! How AMD instructions are written in the store.
//!
//! - `Opcode::machine` is an [`isa::Op`], and `Opcode::op` says how it behaves.
//! - A `Register` is twice an [`isa::Location`], plus one for a high half. Constants have one too: their inline form, or
//!   the literal, whose 32 bits are then their `Constant`. An absent operand is a fixed value in `Register::NONE`.
//! - Operands and results follow [`isa::Instruction`]'s slots. Until the `Linear` phase a slot may be a group of values;
//!   from then on it is one value whose type has the slot's size. An image instruction's further addresses follow.
//! - `Modifiers` holds [`isa::Modifiers`] and the [`Form`], `Opsel` the opsel field, and `Immediate` the control word.
//!
//! In the `Linear` phase blocks end anywhere, `Edges::successors` lists where each can go, and a branch is the last
//! instruction of its block, with its target block as its immediate. One instruction there has no machine opcode:
//! `barrier`, which the wait system turns into waits, `s_barrier` and cache invalidations.

use crate::isa::{self, Form, Location};
use crate::summary::Summary;
use kiln_engine::ir::{File, Modifiers, Op, Opcode, Register, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Inst, Shader, Value};

pub const SCALAR: Type = Type::B32.in_file(File::Scalar);
pub const VECTOR: Type = Type::B32.in_file(File::Vector);
pub const VECTOR_HALF: Type = Type::B16.in_file(File::Vector);

const FORM_SHIFT: u32 = 9;
/// On the `s_add_u32` after an `s_getpc_b64`: its literal becomes the distance from there to the constant data.
pub const TO_CONSTANT_DATA: Modifiers = Modifiers(1 << 12);
/// Before the `Linear` phase, on a conversion that must round to nearest even whatever its block does.
pub const ROUND_TO_EVEN: Modifiers = Modifiers(1 << 13);
/// Before the `Linear` phase, on a store or an atomic that helper lanes must skip.
pub const WITHOUT_HELPERS: Modifiers = Modifiers(1 << 14);

#[inline]
pub const fn register(location: Location) -> Register {
    Register(location.0.rotate_left(1))
}

#[inline]
pub const fn location(register: Register) -> Location {
    Location((register.0 as i16 >> 1) as u16)
}

/// An instruction of the machine that behaves like `behaviour`.
#[inline]
pub fn native(behaviour: Op, op: isa::Op) -> NewInst {
    Opcode { op: behaviour, machine: op as u16 }.into()
}

#[inline]
pub fn machine_op(opcode: Opcode) -> Option<isa::Op> {
    isa::Op::from_index(opcode.machine)
}

#[inline]
pub fn form_bits(form: Form) -> Modifiers {
    Modifiers((form as u32) << FORM_SHIFT)
}

#[inline]
pub fn form(modifiers: Modifiers) -> Form {
    use Form::*;
    match modifiers.0 >> FORM_SHIFT & 7 {
        0 => Native,
        1 => Vop3,
        2 => Sdwa,
        3 => Dpp16,
        4 => Dpp8,
        5 => Vop3Dpp16,
        6 => Vop3Dpp8,
        _ => Dual,
    }
}

#[inline]
pub fn isa_modifiers(modifiers: Modifiers) -> isa::Modifiers {
    isa::Modifiers(modifiers.target_bits() & ((1 << FORM_SHIFT) - 1))
}

/// A value that names `dwords` registers outside the allocator's care.
#[inline]
pub fn add_fixed(shader: &mut Shader, location: Location, dwords: u32) -> Value {
    let value = shader.add_floating(Op::Fixed, Type::of_bits(dwords * 32));
    shader.set(value, register(location));
    value
}

/// A constant as an operand of type `ty`. One of 64 bits must have an inline form.
#[inline]
pub fn add_constant(shader: &mut Shader, device: &isa::Device, ty: Type, bits: u64) -> Value {
    let inline = match ty.halves {
        1 => Location::inline16(bits as u16, device.generation),
        2 => Location::inline32(bits as u32, device.generation),
        _ => Location::inline64(bits, device.generation),
    };
    let value = shader.add_constant(ty, bits);
    shader.set(value, register(inline.unwrap_or(Location::LITERAL)));
    value
}

/// An instruction of the `Linear` phase as the encoder takes it. A branch's `control` is still its target block.
pub fn instruction(shader: &Shader, inst: Inst) -> isa::Instruction {
    Summary::of(shader, inst).instruction(shader, inst)
}

/// The low byte of the MODE register.
pub fn float_mode(mode: kiln_engine::ir::FpMode) -> u8 {
    let fields = [mode.toward_zero_32, mode.toward_zero_16_64, mode.keep_denormals_32, mode.keep_denormals_16_64];
    fields.iter().rev().fold(0, |bits, &set| bits << 2 | if set { 3 } else { 0 })
}
