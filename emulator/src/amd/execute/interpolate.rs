//! Instructions that read a pixel shader's attributes. GFX11's in-register interpolation is plain arithmetic.

use kiln_amd_isa::control::{Interp, Parameter};
use kiln_amd_isa::{Instruction, Op, Program};

use super::vector::finish_float;
use super::{Action, action, unsupported};
use crate::Fault;
use crate::amd::alu::Type;
use crate::amd::wave::{lanes, whole_quads};
use crate::float::{F16, F32, Rounding};

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let Instruction { op, dst: [dst, _], src, modifiers, opsel, .. } = *instruction;
    if op == Op::lds_direct_load {
        return Err(unsupported(instruction));
    }
    let Interp { attribute, channel, high, parameter, .. } = Interp::unpack(instruction.control);
    let keeps_other_half = op.keeps_other_half(program.device);
    action(move |wave, _| {
        let (exec, mode) = (wave.exec(), wave.mode);
        if wave.m0() != wave.primitive_mask && exec != 0 {
            return Err(Fault::Illegal("M0 does not hold the primitive mask".into()));
        }
        let flushed = |bits: u64, flush: bool| if flush { F32.flush(bits) } else { bits };
        let fma = |a: u32, b: u32, c: u32| {
            let [a, b, c] = [a, b, c].map(|word| flushed(word.into(), mode.flushes_inputs(Type::F32)));
            flushed(F32.fma(a, b, c, mode.rounding(Type::F32)), mode.flushes_results(Type::F32))
        };
        let widen = |word: u32| {
            F32.convert(F16, (word >> (16 * u32::from(high)) & 0xffff).into(), Rounding::NearestEven) as u32
        };
        // A parameter load fills whole quads.
        for lane in lanes(if op == Op::lds_param_load { whole_quads(exec) } else { exec }) {
            let Some(primitive) = wave.parameters.get(lane / 4) else { continue };
            let Some(channels) = primitive.get(usize::from(attribute)) else {
                return Err(Fault::Illegal(format!("the shader has no attribute {attribute}")));
            };
            let [p0, p10, p20] = channels[usize::from(channel)];
            let [weight, partial] = [0, 1].map(|slot| {
                let word = if src[slot].is_vgpr() { wave.plane(src[slot])[lane] } else { 0 };
                word & !(u32::from(modifiers.abs(slot)) << 31) ^ u32::from(modifiers.neg(slot)) << 31
            });
            let result = match op {
                Op::lds_param_load => [p0, p10, p20, 0][lane % 4],
                Op::v_interp_mov_f32 if parameter == Parameter::P0 => p0,
                Op::v_interp_mov_f32 => [p10, p20][parameter as usize],
                Op::v_interp_p1_f32 => fma(p10, weight, p0) as u32,
                Op::v_interp_p2_f32 => fma(p20, weight, partial) as u32,
                Op::v_interp_p1ll_f16 => fma(widen(p10), weight, widen(p0)) as u32,
                Op::v_interp_p1lv_f16 => fma(widen(p10), weight, widen(partial)) as u32,
                _ => {
                    let half = F16.convert(F32, fma(widen(p20), weight, partial), mode.rounding(Type::F16));
                    let half = finish_float(Type::F16, F16, half, 0, modifiers.clamp(), mode) as u32;
                    let shift = 2 * (opsel & 8);
                    half << shift | if keeps_other_half { wave.plane(dst)[lane] & !(0xffff << shift) } else { 0 }
                }
            };
            wave.plane_mut(dst)[lane] = result;
        }
        Ok(())
    })
}
