//! Reads an instruction's opsel, SDWA, DPP and modifier fields into passes.

use kiln_amd_isa::control::{Sdwa, Select, Unused};
use kiln_amd_isa::{self as isa, Class, Form, Format, Generation, Instruction, Location, Op, Program};

use super::dpp::Shuffle;
use super::pass::{Field, Pass, Place, Source};
use crate::Fault;
use crate::amd::alu::{self, Alu, Denormals, Type};
use crate::amd::execute::{has_word, unsupported};
use crate::amd::wave::Scalar;
use crate::float::Rounding;

/// Words of a mnemonic that name only an encoding, and the word that names the operation.
const SYNONYMS: [(&str, &str); 9] = [
    ("fmac", "fma"),
    ("fmaak", "fma"),
    ("fmamk", "fma"),
    ("mac", "mad"),
    ("madak", "mad"),
    ("madmk", "mad"),
    ("dot2c", "dot2"),
    ("dot4c", "dot4"),
    ("dot8c", "dot8"),
];

fn operation(instruction: &Instruction, generation: Generation) -> Option<Alu> {
    let (info, modifiers) = (instruction.op.info(), instruction.modifiers);
    let signs = [modifiers.neg(0), modifiers.neg(1)];
    let name = match instruction.op {
        Op::v_dot4_i32_iu8 => return Some(alu::dot::<8, i32>(signs, modifiers.clamp())),
        Op::v_dot8_i32_iu4 => return Some(alu::dot::<4, i32>(signs, modifiers.clamp())),
        Op::s_cvt_pk_rtz_f16_f32 => "cvt_pkrtz_f16_f32",
        Op::s_cvt_hi_f32_f16 => "cvt_f32_f16",
        _ if info.mix && has_word(instruction, "mad") => "mad_f32",
        _ if info.mix || info.format == Format::Vinterp => "fma_f32",
        _ => ["v_pk_", "v_s_", "v_", "s_"].iter().find_map(|prefix| info.name.strip_prefix(prefix))?,
    };
    let (first, rest) = name.split_once('_')?;
    let first = SYNONYMS.iter().find(|(word, _)| *word == first).map_or(first, |(_, synonym)| synonym);
    let range = if matches!(first, "sin" | "cos") && generation < Generation::Gfx9 { "_limited" } else { "" };
    alu::find(&format!("{first}{range}_{rest}"), modifiers.clamp())
}

pub fn passes(instruction: &Instruction, program: &Program) -> Result<Vec<Pass>, Fault> {
    if !instruction.op.name().starts_with("v_pk_") {
        return Ok(vec![single(instruction, program)?]);
    }
    [false, true].into_iter().map(|high| packed(instruction, program, high)).collect()
}

fn sign_bits(ty: Type, set: bool) -> u32 {
    u32::from(set) << if ty.bits() == 16 { 15 } else { 31 }
}

fn sdwa_field(select: Select) -> Field {
    match select {
        Select::Dword => Field::WHOLE,
        Select::Word0 | Select::Word1 => Field::half(select == Select::Word1),
        byte => Field { shift: 8 * byte as u32, width: 8 },
    }
}

/// `constant` is the type that an inline constant or literal takes.
fn place(instruction: &Instruction, slot: usize, constant: isa::Type, signed: bool) -> Result<Place, Fault> {
    Ok(match instruction.src[slot] {
        register if register.is_vgpr() => Place::Vgpr(register),
        other => Place::Scalar(Scalar::new(other, constant, instruction.literal, signed)?),
    })
}

fn source(instruction: &Instruction, program: &Program, slot: usize, ty: Type) -> Result<Source, Fault> {
    let (info, modifiers) = (instruction.op.info(), instruction.modifiers);
    let selects_high = slot < 3 && instruction.opsel >> slot & 1 != 0;
    let from_half = match info.format {
        Format::Vinterp => info.src[slot].ty.is_half(),
        _ => info.mix && instruction.opsel >> (4 + slot) & 1 != 0,
    };
    let place = match ty {
        Type::Mask => {
            let width = if program.wave_size == 64 { isa::Type::I64 } else { isa::Type::I32 };
            Place::Mask(Scalar::new(instruction.src[slot], width, instruction.literal, false)?)
        }
        _ => place(instruction, slot, if from_half { isa::Type::F16 } else { info.src[slot].ty }, ty == Type::I64)?,
    };
    let high = match info.tied == Some(slot as u8) {
        true => instruction.opsel & 8 != 0,
        false => selects_high || instruction.op == Op::s_cvt_hi_f32_f16,
    };
    let field = if high && (from_half || ty.bits() == 16) {
        Field::half(true)
    } else if from_half {
        Field::half(false)
    } else {
        Field::WHOLE
    };
    let (abs, neg) = match ty {
        _ if info.signs || ty == Type::Mask || slot == 3 => (0, 0),
        // A dot product's abs bits negate the high halves.
        Type::F16x2 if info.format == Format::Vop3p => {
            (0, u32::from(modifiers.abs(slot)) << 31 | u32::from(modifiers.neg(slot)) << 15)
        }
        Type::F16x2 => (0x8000_8000 * u32::from(modifiers.abs(slot)), 0x8000_8000 * u32::from(modifiers.neg(slot))),
        _ => (sign_bits(ty, modifiers.abs(slot)), sign_bits(ty, modifiers.neg(slot))),
    };
    Ok(Source { place, ty, field, sign_extend: false, from_half, abs, neg })
}

fn single(instruction: &Instruction, program: &Program) -> Result<Pass, Fault> {
    let (op, info, device) = (instruction.op, instruction.op.info(), program.device);
    let mut alu = operation(instruction, device.generation).ok_or_else(|| unsupported(instruction))?;
    if device.generation < Generation::Gfx9
        && ["v_min", "v_max", "v_med3"].iter().any(|stem| info.name.starts_with(stem))
    {
        alu.denormals = Denormals::Kept;
    }
    let types = alu.sources.into_iter().take_while(|&ty| ty != Type::None);
    let sources =
        types.enumerate().map(|(slot, ty)| source(instruction, program, slot, ty)).collect::<Result<_, _>>()?;
    let has_value = alu.result != Type::None;
    let narrows = info.dst[0].ty.is_half() && alu.result == Type::F32;
    let high = instruction.opsel & 8 != 0 || has_word(instruction, "mixhi");
    let rounding = has_word(instruction, "rtz").then_some(Rounding::TowardZero);
    let mut pass = Pass {
        sources,
        is_scalar: matches!(info.class, Class::ScalarFloat | Class::ScalarTranscendental),
        dst: if has_value { instruction.dst[0] } else { Location::NONE },
        field: if info.dst[0].ty.is_half() { Field::half(high) } else { Field::WHOLE },
        unused: if op.keeps_other_half(device) { Unused::Preserve } else { Unused::Pad },
        to_half: narrows.then_some(rounding),
        rounding,
        clamp: instruction.modifiers.clamp(),
        omod: instruction.modifiers.omod(),
        flag_dst: instruction.dst[usize::from(has_value)],
        writes_exec: info.writes_exec,
        alu,
    };
    if instruction.form == Form::Sdwa {
        let sdwa = Sdwa::unpack(instruction.control);
        (pass.field, pass.unused) = (sdwa_field(sdwa.dst), sdwa.unused);
        for (source, (select, extend)) in
            pass.sources.iter_mut().zip([(sdwa.src0, sdwa.sext0), (sdwa.src1, sdwa.sext1)])
        {
            (source.field, source.sign_extend) = (sdwa_field(select), extend);
        }
    }
    for (slot, shuffle) in shuffles(instruction)? {
        let source = pass.sources.get_mut(slot).ok_or_else(|| unsupported(instruction))?;
        if let Place::Vgpr(register) = source.place {
            source.place = Place::Shuffled(register, Box::new(shuffle));
        }
    }
    Ok(pass)
}

/// The sources that come from other lanes.
fn shuffles(instruction: &Instruction) -> Result<Vec<(usize, Shuffle)>, Fault> {
    let info = instruction.op.info();
    // The lanes of a quad hold an attribute's P0, P10 and P20.
    if info.format == Format::Vinterp {
        return Ok(match has_word(instruction, "p10") {
            true => vec![(0, Shuffle::broadcast(1)), (2, Shuffle::broadcast(0))],
            false => vec![(0, Shuffle::broadcast(2))],
        });
    }
    // The integer `rev` opcodes swap their sources before DPP sees them.
    let swaps = ["subrev", "lshlrev", "lshrrev", "ashrrev"].iter().any(|word| has_word(instruction, word));
    let slot = usize::from(swaps && !info.dst[0].ty.is_float());
    Ok(Shuffle::of(instruction)?.map(|shuffle| (slot, shuffle)).into_iter().collect())
}

/// One half of a packed instruction. Packed 32-bit maths has a whole register for each half.
fn packed(instruction: &Instruction, program: &Program, high: bool) -> Result<Pass, Fault> {
    let info = instruction.op.info();
    let wide = info.dst[0].ty.bits() == 64;
    let mut pass = single(instruction, program)?;
    let selects = match instruction.op {
        Op::v_pk_fmac_f16 => 7 * u8::from(high),
        Op::v_pk_mov_b32 => instruction.opsel >> u8::from(high),
        _ => instruction.opsel >> (4 * u8::from(high)),
    };
    for (slot, source) in pass.sources.iter_mut().enumerate() {
        let selects_high = selects >> slot & 1 != 0;
        let negated = if high { instruction.modifiers.abs(slot) } else { instruction.modifiers.neg(slot) };
        (source.abs, source.neg) = (0, sign_bits(source.ty, negated));
        if wide {
            let slot = slot + usize::from(high && instruction.op == Op::v_pk_mov_b32);
            let mut moved = *instruction;
            let is_register = moved.src[slot].is_vgpr() || moved.src[slot].is_scalar_register();
            moved.src[slot] = match selects_high {
                true if is_register => moved.src[slot].offset(1),
                true => Location::ZERO,
                false => moved.src[slot],
            };
            source.place = place(&moved, slot, isa::Type::F32, false)?;
        } else {
            source.field = Field::half(selects_high);
        }
    }
    match wide {
        true => pass.dst = pass.dst.offset(high.into()),
        false => (pass.field, pass.unused) = (Field::half(high), Unused::Preserve),
    }
    Ok(pass)
}
