//! Instructions that move data between lanes or registers without computing.

use kiln_amd_isa::control::Ds;
use kiln_amd_isa::{Generation, Instruction, Op, Program};

use super::{Action, action, simple};
use crate::Fault;
use crate::amd::alu::{MAX_LANES, Plane};
use crate::amd::wave::{Scalar, Wave, first_lanes, lanes};

/// A source that may be a VGPR or a scalar.
fn any_source(instruction: &Instruction, slot: usize) -> Result<impl Fn(&Wave) -> Plane + use<>, Fault> {
    let register = instruction.src[slot];
    let scalar = (!register.is_vgpr()).then(|| Scalar::word(register, instruction.literal)).transpose()?;
    Ok(move |wave: &Wave| scalar.map_or_else(|| *wave.plane(register), |scalar| [scalar.read(wave) as u32; MAX_LANES]))
}

pub fn prepare(instruction: &Instruction, program: &Program) -> Option<Result<Action, Fault>> {
    use Op::*;
    Some(match instruction.op {
        v_readfirstlane_b32 | v_readlane_b32 | v_writelane_b32 => one_lane(instruction),
        v_mbcnt_lo_u32_b32 | v_mbcnt_hi_u32_b32 => count_below(instruction),
        v_permlane16_b32 | v_permlanex16_b32 | v_permlane16_var_b32 | v_permlanex16_var_b32 | v_permlane64_b32 => {
            permute_rows(instruction)
        }
        ds_swizzle_b32 | ds_permute_b32 | ds_bpermute_b32 | ds_bpermute_fi_b32 => {
            permute_through_lds(instruction, program)
        }
        v_swap_b32 | v_swap_b16 => swap(instruction),
        v_movreld_b32 | v_movrels_b32 | v_movrelsd_b32 => relative_move(instruction),
        _ => return None,
    })
}

fn one_lane(instruction: &Instruction) -> Result<Action, Fault> {
    let (op, dst) = (instruction.op, instruction.dst[0]);
    let (value, index) = (any_source(instruction, 0)?, Scalar::word(instruction.src[1], instruction.literal)?);
    simple(move |wave| {
        let lane = if op == Op::v_readfirstlane_b32 { wave.exec().trailing_zeros().into() } else { index.read(wave) };
        let lane = lane as usize % wave.size;
        match op {
            Op::v_writelane_b32 => wave.plane_mut(dst)[lane] = value(wave)[lane],
            _ => wave.set_scalar(dst, false, value(wave)[lane].into()),
        }
    })
}

fn count_below(instruction: &Instruction) -> Result<Action, Fault> {
    let (dst, shift) = (instruction.dst[0], if instruction.op == Op::v_mbcnt_hi_u32_b32 { 32 } else { 0 });
    let (mask, addend) = (any_source(instruction, 0)?, any_source(instruction, 1)?);
    simple(move |wave| {
        let (mask, addend) = (mask(wave), addend(wave));
        let count = |lane: usize| (mask[lane] & (first_lanes(lane) >> shift) as u32).count_ones();
        wave.set_lanes(dst, wave.exec(), &std::array::from_fn(|lane| count(lane).wrapping_add(addend[lane])));
    })
}

fn permute_rows(instruction: &Instruction) -> Result<Action, Fault> {
    let Instruction { op, dst: [dst, _], src: [src, ..], opsel, .. } = *instruction;
    let (low, high) = (any_source(instruction, 1)?, any_source(instruction, 2)?);
    let other_row = if op.name().contains("x16") { 16 } else { 0 };
    let (fetch_inactive, reads_zero) = (opsel & 1 != 0 || op == Op::v_permlane64_b32, opsel & 2 != 0);
    simple(move |wave| {
        let (exec, values, low, high) = (wave.exec(), *wave.plane(src), low(wave), high(wave));
        for lane in lanes(exec) {
            let column = match op {
                Op::v_permlane16_var_b32 | Op::v_permlanex16_var_b32 => low[lane],
                _ => [low[lane], high[lane]][lane / 8 % 2] >> (lane % 8 * 4),
            };
            let from =
                if op == Op::v_permlane64_b32 { lane ^ 32 } else { lane & !15 ^ other_row | column as usize & 15 };
            // In wave32 there is no other half, and `v_permlane64` does nothing.
            if from < wave.size && (fetch_inactive || exec >> from & 1 != 0) {
                wave.plane_mut(dst)[lane] = values[from];
            } else if reads_zero {
                wave.plane_mut(dst)[lane] = 0;
            }
        }
    })
}

/// The lane that `ds_swizzle_b32` reads, within a group of 32.
fn swizzled(pattern: usize, lane: usize) -> usize {
    let mask = pattern & 31;
    match pattern {
        0xe000.. => usize::from((lane as u8).reverse_bits() >> 3) >> mask.count_ones() | lane & mask,
        0xc000.. => {
            let distance = if pattern & 0x400 == 0 { pattern >> 5 & 31 } else { 32 - (pattern >> 5 & 31) };
            lane & mask | (lane + distance) & !mask & 31
        }
        0x8000.. => lane & !3 | pattern >> (lane % 4 * 2) & 3,
        _ => (lane & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31,
    }
}

fn permute_through_lds(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let Instruction { op, dst: [dst, _], src: [first, second, ..], .. } = *instruction;
    let offset = usize::from(Ds::unpack(instruction.control).offset0);
    // GFX10 and GFX11 permute each half of a wave64 by itself.
    let halves = (Generation::Gfx10..Generation::Gfx12).contains(&program.device.generation);
    let group = if halves || op == Op::ds_swizzle_b32 { 32 } else { program.wave_size as usize };
    simple(move |wave| {
        let (exec, mut result) = (wave.exec(), [0; MAX_LANES]);
        let data = wave.plane(if op == Op::ds_swizzle_b32 { first } else { second });
        for lane in lanes(exec) {
            let other = match op {
                Op::ds_swizzle_b32 => swizzled(offset, lane % 32),
                _ => (wave.plane(first)[lane] as usize + offset) / 4,
            };
            let other = lane - lane % group + other % group;
            match op {
                Op::ds_permute_b32 => result[other] = data[lane],
                _ if exec >> other & 1 != 0 || op == Op::ds_bpermute_fi_b32 => result[lane] = data[other],
                _ => {}
            }
        }
        wave.set_lanes(dst, exec, &result);
    })
}

fn swap(instruction: &Instruction) -> Result<Action, Fault> {
    let Instruction { op, dst: [a, b], opsel, .. } = *instruction;
    let mask = if op == Op::v_swap_b16 { 0xffff } else { u32::MAX };
    let (a_shift, b_shift) = (16 * (opsel >> 3 & 1), 16 * (opsel & 1));
    simple(move |wave| {
        for lane in lanes(wave.exec()) {
            let difference = (wave.plane(a)[lane] >> a_shift ^ wave.plane(b)[lane] >> b_shift) & mask;
            wave.plane_mut(a)[lane] ^= difference << a_shift;
            wave.plane_mut(b)[lane] ^= difference << b_shift;
        }
    })
}

fn relative_move(instruction: &Instruction) -> Result<Action, Fault> {
    let Instruction { op, dst: [dst, _], src: [src, ..], .. } = *instruction;
    let plain = any_source(instruction, 0)?;
    action(move |wave, _| {
        let values = if op == Op::v_movreld_b32 { plain(wave) } else { *wave.plane(wave.indexed(src, wave.m0())?) };
        let dst = if op == Op::v_movrels_b32 { dst } else { wave.indexed(dst, wave.m0())? };
        wave.set_lanes(dst, wave.exec(), &values);
        Ok(())
    })
}
