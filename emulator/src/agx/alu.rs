//! Arithmetic, comparisons and operations across threads.

use super::machine::Step;
use super::threads::{LANES, lanes, mask_of};
use crate::Fault;
use crate::float::{F16, F32, Rounding};
use kiln_agx_isa::{Condition, Field, Kind, Op, Operand, Reduction, minifloat_value};
use std::array::from_fn;
use std::f64::consts::FRAC_PI_2;

fn flushed(number: f32) -> f32 {
    if number.is_subnormal() { 0f32.copysign(number) } else { number }
}

/// The value of a float of this many halves. Those of 32 bits flush denormals.
pub fn float_value(bits: u64, halves: u8) -> f64 {
    if halves == 1 { F16.value(bits) } else { flushed(f32::from_bits(bits as u32)).into() }
}

pub fn float_bits(number: f64, halves: u8) -> u64 {
    match halves {
        1 => F16.encode(number, Rounding::NearestEven),
        _ if number.is_nan() => F32.nan(),
        _ => flushed(number as f32).to_bits().into(),
    }
}

/// `a + b` rounded to odd, so that a second rounding to fewer bits gives what one rounding would.
fn sticky_sum(a: f64, b: f64) -> f64 {
    let sum = a + b;
    let part = sum - a;
    let lost = (a - (sum - part)) + (b - part);
    match sum.is_finite() && lost != 0.0 && sum.to_bits() & 1 == 0 {
        true if lost > 0.0 => sum.next_up(),
        true => sum.next_down(),
        false => sum,
    }
}

fn function(op: Op) -> Option<fn(f64) -> f64> {
    Some(match op {
        Op::Floor => f64::floor,
        Op::Ceil => f64::ceil,
        Op::Trunc => f64::trunc,
        Op::Rint => f64::round_ties_even,
        Op::Rcp => f64::recip,
        Op::Rsqrt => |x| x.sqrt().recip(),
        // Finite where the product with its operand must be that operand.
        Op::RsqrtForRoot => |x| if x == 0.0 || x == f64::INFINITY { 1.0 } else { x.sqrt().recip() },
        // From quadrants between 0 and 4 to the angle between -1 and 1 that has the same sine.
        Op::FoldAngle => |x| if x > 3.0 { x - 4.0 } else { x.min(2.0 - x) },
        Op::Sinc => |x| if x == 0.0 { FRAC_PI_2 } else { (x * FRAC_PI_2).sin() / x },
        Op::Log2 => f64::log2,
        Op::Exp2 => f64::exp2,
        _ => return None,
    })
}

fn reduce(op: Reduction, halves: u8, values: impl Iterator<Item = u64>) -> u64 {
    use Reduction::*;
    let unused = 64 - 16 * u32::from(halves);
    let (all, signed) = (u64::MAX >> unused, |bits: u64| (bits << unused) as i64);
    let float = |start: f64, values: &mut dyn Iterator<Item = u64>, step: fn(f64, f64) -> f64| {
        values.fold(float_bits(start, halves), |a, b| {
            float_bits(step(float_value(a, halves), float_value(b, halves)), halves)
        })
    };
    match op {
        And => values.fold(all, |a, b| a & b),
        Or => values.fold(0, |a, b| a | b),
        Xor => values.fold(0, |a, b| a ^ b),
        IAdd => values.sum(),
        UMin => values.min().unwrap_or(all),
        UMax => values.max().unwrap_or(0),
        IMin => values.min_by_key(|&bits| signed(bits)).unwrap_or(all >> 1),
        IMax => values.max_by_key(|&bits| signed(bits)).unwrap_or(!(all >> 1)),
        FAdd => float(0.0, &mut { values }, |a, b| a + b),
        FMul => float(1.0, &mut { values }, |a, b| a * b),
        FMin => float(f64::INFINITY, &mut { values }, f64::min),
        FMax => float(f64::NEG_INFINITY, &mut { values }, f64::max),
    }
}

impl Step<'_, '_> {
    pub fn floats(&self, index: usize) -> [f64; LANES] {
        let operand = self.instruction.operands[index];
        self.read(index).map(|bits| {
            let number = if operand.kind == Kind::Immediate {
                minifloat_value(bits as u8).into()
            } else {
                float_value(bits, operand.halves)
            };
            let number = if operand.has(Operand::ABS) { number.abs() } else { number };
            if operand.has(Operand::NEG) { -number } else { number }
        })
    }

    /// An immediate counts as having 16 bits.
    pub fn integers(&self, index: usize, signed: bool) -> [i64; LANES] {
        let operand = self.instruction.operands[index];
        let unused =
            if signed || operand.has(Operand::SIGNED) { 64 - 16 * u32::from(operand.halves.max(1)) } else { 0 };
        self.read(index).map(|bits| (bits << unused) as i64 >> unused)
    }

    fn write_floats(&mut self, value: impl Fn(usize) -> f64) {
        let (halves, saturates) = (self.instruction.operands[0].halves, self.field(Field::Saturate) != 0);
        let clamped = |number: f64| if number > 0.0 { number.min(1.0) } else { 0.0 };
        self.write(|lane| float_bits(if saturates { clamped(value(lane)) } else { value(lane) }, halves));
    }

    /// The threads in which the condition holds for the operand at `first` and the next.
    pub fn compare(&self, first: usize, is_float: bool) -> Result<u32, Fault> {
        let condition = self.field(Field::IntegerCondition);
        let holds = if is_float {
            let [a, b] = [first, first + 1].map(|index| self.floats(index));
            let test: fn(f64, f64) -> bool = match condition & !Condition::NOT {
                Condition::EQUAL => |a, b| a == b,
                Condition::LESS => |a, b| a < b,
                Condition::GREATER => |a, b| a > b,
                Condition::MINIMUM => |a, b| a < b || b.is_nan() && !a.is_nan(),
                Condition::MAXIMUM => |a, b| a > b || b.is_nan() && !a.is_nan(),
                Condition::FLOAT_AT_LEAST => |a, b| a >= b,
                Condition::FLOAT_AT_MOST => |a, b| a <= b,
                _ => return Err(self.unsupported()),
            };
            mask_of(|lane| test(a[lane], b[lane]))
        } else {
            let [a, b] = [first, first + 1].map(|index| self.integers(index, condition & Condition::SIGNED != 0));
            let orders = [std::cmp::Ordering::Equal, std::cmp::Ordering::Less, std::cmp::Ordering::Greater];
            let order = *orders.get(condition as usize & 3).ok_or_else(|| self.unsupported())?;
            mask_of(|lane| a[lane].cmp(&b[lane]) == order)
        };
        Ok(if condition & Condition::NOT != 0 { !holds } else { holds })
    }

    fn add(&mut self) {
        let (op, shift, operands) = (self.instruction.op, self.field(Field::Shift), self.instruction.operands);
        let [a, b, c] = [1, 2, 3].map(|index| self.integers(index, false));
        let (bits, signed) =
            (16 * u32::from(operands[0].halves), operands.iter().any(|operand| operand.has(Operand::SIGNED)));
        let range = match self.field(Field::Saturate) != 0 && shift == 0 && bits <= 32 {
            true if signed => -1 << (bits - 1)..=(1 << (bits - 1)) - 1,
            true => 0..=(1 << bits) - 1,
            false => i128::MIN..=i128::MAX,
        };
        self.write(|lane| {
            let [a, b, c] = [a[lane], b[lane], c[lane]].map(i128::from);
            let (first, second) = if op >= Op::Imul { (a * b, c) } else { (a, b) };
            let second = if shift > 4 { 0 } else { second << shift };
            (if matches!(op, Op::Isub | Op::Imsub) { first - second } else { first + second })
                .clamp(*range.start(), *range.end()) as u64
        });
    }

    fn bit_field(&mut self) -> Result<(), Fault> {
        let (op, mask) = (self.instruction.op, (1u64 << ((self.field(Field::Number) + 31) % 32 + 1)) - 1);
        let [a, b, c] = if op <= Op::Shr {
            [[0; LANES], self.read(1), self.read(2)]
        } else {
            [1, 2, 3].map(|index| self.read(index))
        };
        let shift = |lane: usize| c[lane] as u32 & 0x7f;
        match op {
            Op::Shl | Op::Bfi => self
                .write(|lane| a[lane] & !mask.unbounded_shl(shift(lane)) | (b[lane] & mask).unbounded_shl(shift(lane))),
            Op::Shr | Op::Bfeil => self.write(|lane| a[lane] & !mask | b[lane].unbounded_shr(shift(lane)) & mask),
            Op::Extr => self.write(|lane| (b[lane] << 32 | a[lane]).unbounded_shr(shift(lane)) & mask),
            Op::Asr => {
                let signed = self.integers(1, true);
                self.write(|lane| signed[lane].unbounded_shr(b[lane] as u32 & 0x7f) as u64);
            }
            _ => return Err(self.unsupported()),
        }
        Ok(())
    }

    pub fn alu(&mut self) -> Result<(), Fault> {
        use Op::*;
        let op = self.instruction.op;
        match op {
            HalfConstant | Constant => {
                let bits = self.field(Field::Number).into();
                self.write(|_| bits);
            }
            _ if (Iadd..=Imsub).contains(&op) => self.add(),
            _ if (Shl..=Asrh).contains(&op) => self.bit_field()?,
            U16ToFloat | U32ToFloat | S16ToFloat | S32ToFloat if self.field(Field::Rounding) == 1 => {
                let (a, unused) = (self.read(1), if op <= S16ToFloat { 48 } else { 32 });
                let signed = matches!(op, S16ToFloat | S32ToFloat);
                self.write_floats(|lane| {
                    if signed {
                        ((a[lane] << unused) as i64 >> unused) as f64
                    } else {
                        (a[lane] << unused >> unused) as f64
                    }
                });
            }
            FloatToU32 | FloatToS32 if self.field(Field::Rounding) == 0 => {
                let a = self.floats(1);
                self.write(|lane| if op == FloatToU32 { a[lane] as u32 as u64 } else { a[lane] as i32 as u64 });
            }
            _ if (Mov..=Ones).contains(&op) => {
                let (table, a, b) = (op.truth_table().unwrap_or(0), self.read(1), self.read(2));
                let rows: [u64; 4] = from_fn(|row| if table >> row & 1 != 0 { u64::MAX } else { 0 });
                self.write(|lane| {
                    (!a[lane] & rows[0] | a[lane] & rows[1]) & !b[lane]
                        | (!a[lane] & rows[2] | a[lane] & rows[3]) & b[lane]
                });
            }
            Bitrev | Popcount | FindMsb => {
                let ops: [fn(u32) -> u32; 3] =
                    [u32::reverse_bits, u32::count_ones, |bits| bits.checked_ilog2().unwrap_or(u32::MAX)];
                let a = self.read(1);
                self.write(|lane| ops[op as usize - Bitrev as usize](a[lane] as u32).into());
            }
            _ if (Fadd..=Hfma).contains(&op) => {
                let (a, b) = (self.floats(1), self.floats(2));
                match op {
                    Fadd | Hadd => self.write_floats(|lane| sticky_sum(a[lane], b[lane])),
                    Fmul | Hmul => self.write_floats(|lane| a[lane] * b[lane]),
                    _ => {
                        let c = self.floats(3);
                        self.write_floats(|lane| sticky_sum(a[lane] * b[lane], c[lane]));
                    }
                }
            }
            Dfdx | Dfdy => {
                let (a, step) = (self.floats(1), if op == Dfdx { 1 } else { 2 });
                self.write_floats(|lane| a[lane | step] - a[lane & !step]);
            }
            IntegerSelect | FloatSelect => {
                let (holds, x, y) = (self.compare(1, op == FloatSelect)?, self.read(3), self.read(4));
                self.write(|lane| if holds >> lane & 1 != 0 { x[lane] } else { y[lane] });
            }
            _ => {
                let (function, a) = (function(op).ok_or_else(|| self.unsupported())?, self.floats(1));
                self.write_floats(|lane| function(a[lane]));
            }
        }
        Ok(())
    }

    pub fn cross_lane(&mut self) -> Result<(), Fault> {
        let (op, active, is_wide) = (self.instruction.op, self.threads.active, self.field(Field::Wide) != 0);
        match op {
            Op::ActiveBallot => self.write(|_| active.into()),
            Op::IntegerBallot | Op::FloatBallot => {
                let mask = u64::from(self.compare(1, op == Op::FloatBallot)? & active);
                self.write(|lane| if is_wide { mask } else { mask >> (lane & !3) & 15 });
            }
            Op::Shuffle if self.field(Field::Shuffle) <= 1 && self.field(Field::Rotate) == 0 => {
                let (values, indices, flips) = (self.read(1), self.read(2), self.field(Field::Shuffle) == 1);
                // Each quad offers one thread, chosen by the indices of all of its own, active or not.
                let offered: [usize; LANES / 4] = from_fn(|quad| {
                    lanes(self.threads.launched & 15 << (4 * quad))
                        .fold(4 * quad, |all, lane| all | indices[lane] as usize & 3)
                });
                self.write(|lane| match indices[lane] as usize {
                    index if flips => values[lane ^ (index % if is_wide { LANES } else { 4 })],
                    index if is_wide => offered.get(index / 4).map_or(values[lane], |&source| values[source]),
                    _ => values[offered[lane / 4]],
                });
            }
            Op::Reduce | Op::QuadReduce => {
                let step = Reduction::from_bits(self.field(Field::Reduction)).ok_or_else(|| self.unsupported())?;
                let (values, halves, is_prefix) =
                    (self.read(1), self.instruction.operands[0].halves, self.field(Field::Prefix) != 0);
                self.write(|lane| {
                    let counts =
                        |&other: &usize| (op == Op::Reduce || other / 4 == lane / 4) && (!is_prefix || other < lane);
                    reduce(step, halves, lanes(active).filter(counts).map(|other| values[other]))
                });
            }
            _ => return Err(self.unsupported()),
        }
        Ok(())
    }
}
