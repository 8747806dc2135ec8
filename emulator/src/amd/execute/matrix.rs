//! WMMA: a 16x16 matrix product that is spread over a wave's registers.

use kiln_amd_isa::{Generation, Instruction, Location, Program, Type};

use super::{Action, action};
use crate::Fault;
use crate::amd::wave::{Scalar, Wave, first_lanes};
use crate::float::{BF16, F16, F32, Float, Rounding};

#[derive(Clone, Copy)]
struct Element {
    bits: usize,
    float: Option<Float>,
}

impl Element {
    fn named(name: &str) -> Element {
        let (bits, float) = match name {
            "f32" => (32, Some(F32)),
            "f16" => (16, Some(F16)),
            "bf16" => (16, Some(BF16)),
            "iu8" => (8, None),
            "iu4" => (4, None),
            _ => (32, None),
        };
        Element { bits, float }
    }

    fn value(self, word: u32, signed: bool) -> f64 {
        let top = word << (32 - self.bits);
        match self.float {
            Some(float) => float.value((top >> (32 - self.bits)).into()),
            None if signed => (top as i32 >> (32 - self.bits)).into(),
            None => (top >> (32 - self.bits)).into(),
        }
    }
}

/// Where an element lies: its lane, and its bit offset in the operand's registers.
type Position = (usize, usize);

fn read(wave: &Wave, first: Location, (lane, bit): Position) -> u32 {
    wave.plane(first.offset(bit as u16 / 32))[lane] >> (bit % 32)
}

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let Instruction { dst: [dst, _], src: [a, b, c, _], modifiers, opsel, literal, .. } = *instruction;
    let words: Vec<_> = instruction.op.name().split('_').collect();
    let (sum, factor) = (Element::named(words[2]), Element::named(words[4]));
    let depth = if words[3].ends_with("32") { 32 } else { 16 };
    let (newest, groups) = (program.device.generation >= Generation::Gfx12, program.wave_size as usize / 16);
    let constant_type = if sum.float == Some(F16) { Type::F16 } else { Type::F32 };
    let constant = (!c.is_vgpr()).then(|| Scalar::new(c, constant_type, literal, false)).transpose()?;

    // Element `k` of row `index` of A, or of that column of B. GFX12 deals runs of elements to the groups of 16 lanes.
    let factor_at = move |index: usize, k: usize| -> Position {
        if !newest {
            return (index, k * factor.bits);
        }
        let run = (depth / groups).clamp(32 / factor.bits, 64 / factor.bits);
        (index + 16 * (k / run % groups), (k / run / groups * run + k % run) * factor.bits)
    };
    let sum_at = move |row: usize, column: usize| -> Position {
        match (newest, groups) {
            (false, _) => (
                column + 16 * (row % groups),
                row / groups * 32 + if sum.bits == 16 { usize::from(opsel & 4) * 4 } else { 0 },
            ),
            (true, 2) => (column + 16 * (row / 8), row % 8 * sum.bits),
            (true, _) => (column + 16 * (row / 8) + 32 * (row / 4 % 2), row % 4 * sum.bits),
        }
    };
    action(move |wave, _| {
        if wave.exec() != first_lanes(wave.size) {
            return Err(Fault::Illegal("a matrix product needs every lane".into()));
        }
        let [left, right] = [(0, a), (1, b)].map(|(slot, first)| {
            let element = |index, k: usize| {
                let negated = factor.float.is_some()
                    && if k.is_multiple_of(2) { modifiers.neg(slot) } else { modifiers.abs(slot) };
                factor.value(read(wave, first, factor_at(index, k)), modifiers.neg(slot))
                    * if negated { -1.0 } else { 1.0 }
            };
            (0..16 * depth).map(|at| element(at / depth, at % depth)).collect::<Vec<_>>()
        });
        let results: [u32; 256] = std::array::from_fn(|at| {
            let (row, column) = (at / 16, at % 16);
            let addend = constant.map_or_else(|| read(wave, c, sum_at(row, column)), |scalar| scalar.read(wave) as u32);
            let addend = if modifiers.abs(2) { sum.value(addend, true).abs() } else { sum.value(addend, true) };
            let products = (0..depth).map(|k| left[row * depth + k] * right[column * depth + k]);
            let total = products.sum::<f64>() + if modifiers.neg(2) { -addend } else { addend };
            match sum.float {
                Some(float) => float.encode(total, Rounding::NearestEven) as u32,
                None if modifiers.clamp() => total as i32 as u32,
                None => total as i64 as u32,
            }
        });
        for (at, result) in results.into_iter().enumerate() {
            let (lane, bit) = sum_at(at / 16, at % 16);
            let word = &mut wave.plane_mut(dst.offset(bit as u16 / 32))[lane];
            *word = *word & !(u32::MAX >> (32 - sum.bits) << (bit % 32)) | result << (bit % 32);
        }
        Ok(())
    })
}
