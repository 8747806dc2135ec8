//! The scalar unit's integer arithmetic.

use kiln_amd_isa::{Format, Instruction, Location, Op};

use super::{Action, action, has_word, simple, unsupported};
use crate::Fault;
use crate::amd::wave::{Scalar, whole_quads};

/// Two sources, zero-extended from `bits`, which is the width of the first.
#[derive(Clone, Copy)]
struct Inputs {
    a: u64,
    b: u64,
    scc: bool,
    bits: u32,
}

impl Inputs {
    fn signed(self, value: u64) -> i64 {
        (value << (64 - self.bits)) as i64 >> (64 - self.bits)
    }

    fn shift(self) -> u32 {
        self.b as u32 % self.bits
    }

    fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The position of the first one from the top, or -1.
    fn leading_one(self, value: u64) -> u64 {
        if value == 0 { u64::MAX } else { (value.leading_zeros() - (64 - self.bits)).into() }
    }

    /// Moves the field that `b` describes to the top of `value`, and says how far it must come down.
    fn field(self, value: u64) -> (u64, u32) {
        match (self.b as u32 >> 16 & 0x7f).min(self.bits) {
            0 => (0, 0),
            width => (value << (64 - width), 64 - width),
        }
    }
}

enum Operation {
    /// If the opcode writes SCC, it says whether the result is not zero.
    Value(fn(Inputs) -> u64),
    WithScc(fn(Inputs) -> (u64, bool)),
}

fn carry(sum: u64) -> (u64, bool) {
    (sum, sum >> 32 != 0)
}

fn overflow(sum: i64) -> (u64, bool) {
    (sum as u64, i32::try_from(sum).is_err())
}

fn pick(first: bool, i: Inputs) -> (u64, bool) {
    (if first { i.a } else { i.b }, first)
}

fn trailing_one(value: u64) -> u64 {
    if value == 0 { u64::MAX } else { value.trailing_zeros().into() }
}

/// By the mnemonic's first word and whether its last is a signed type.
fn operation(stem: &str, signed: bool) -> Option<Operation> {
    use Operation::*;
    Some(match (stem, signed) {
        ("add" | "addk", true) => WithScc(|i| overflow(i.signed(i.a) + i.signed(i.b))),
        ("sub", true) => WithScc(|i| overflow(i.signed(i.a) - i.signed(i.b))),
        ("add", _) => WithScc(|i| carry(i.a.wrapping_add(i.b))),
        ("sub", _) => WithScc(|i| carry(i.a.wrapping_sub(i.b))),
        ("addc", _) => WithScc(|i| carry(i.a + i.b + u64::from(i.scc))),
        ("subb", _) => WithScc(|i| carry(i.a.wrapping_sub(i.b + u64::from(i.scc)))),
        ("min", true) => WithScc(|i| pick(i.signed(i.a) < i.signed(i.b), i)),
        ("max", true) => WithScc(|i| pick(i.signed(i.a) >= i.signed(i.b), i)),
        ("min", _) => WithScc(|i| pick(i.a < i.b, i)),
        ("max", _) => WithScc(|i| pick(i.a >= i.b, i)),
        ("lshl1", _) => WithScc(|i| carry((i.a << 1) + i.b)),
        ("lshl2", _) => WithScc(|i| carry((i.a << 2) + i.b)),
        ("lshl3", _) => WithScc(|i| carry((i.a << 3) + i.b)),
        ("lshl4", _) => WithScc(|i| carry((i.a << 4) + i.b)),
        ("mul" | "mulk", _) => Value(|i| i.a.wrapping_mul(i.b)),
        ("abs", _) => Value(|i| i.signed(i.a).unsigned_abs()),
        ("absdiff", _) => Value(|i| i.signed(i.a.wrapping_sub(i.b)).unsigned_abs()),
        ("mov", _) => Value(|i| i.a),
        ("movk", _) => Value(|i| i.b),
        ("cselect" | "cmov", _) => Value(|i| pick(i.scc, i).0),
        ("cmovk", _) => Value(|i| pick(!i.scc, i).0),
        ("not", _) => Value(|i| !i.a),
        ("and", _) => Value(|i| i.a & i.b),
        ("or", _) => Value(|i| i.a | i.b),
        ("xor", _) => Value(|i| i.a ^ i.b),
        ("andn1", _) => Value(|i| !i.a & i.b),
        ("andn2", _) => Value(|i| i.a & !i.b),
        ("orn1", _) => Value(|i| !i.a | i.b),
        ("orn2", _) => Value(|i| i.a | !i.b),
        ("nand", _) => Value(|i| !(i.a & i.b)),
        ("nor", _) => Value(|i| !(i.a | i.b)),
        ("xnor", _) => Value(|i| !(i.a ^ i.b)),
        ("lshl", _) => Value(|i| i.a << i.shift()),
        ("lshr", _) => Value(|i| i.a >> i.shift()),
        ("ashr", _) => Value(|i| (i.signed(i.a) >> i.shift()) as u64),
        ("bfe", true) => Value(|i| {
            let (field, down) = i.field((i.signed(i.a) >> i.shift()) as u64);
            (field as i64 >> down) as u64
        }),
        ("bfe", _) => Value(|i| {
            let (field, down) = i.field(i.a >> i.shift());
            field >> down
        }),
        ("brev", _) => Value(|i| i.a.reverse_bits() >> (64 - i.bits)),
        ("bcnt0", _) => Value(|i| (i.bits - i.a.count_ones()).into()),
        ("bcnt1", _) => Value(|i| i.a.count_ones().into()),
        ("ff0", _) => Value(|i| trailing_one(!i.a & i.ones())),
        ("ff1", _) => Value(|i| trailing_one(i.a)),
        ("flbit", true) => Value(|i| i.leading_one(if i.signed(i.a) < 0 { !i.a & i.ones() } else { i.a })),
        ("flbit", _) => Value(|i| i.leading_one(i.a)),
        ("bitcmp0", _) => WithScc(|i| (0, i.a >> i.shift() & 1 == 0)),
        ("bitcmp1", _) => WithScc(|i| (0, i.a >> i.shift() & 1 == 1)),
        ("wqm", _) => Value(|i| whole_quads(i.a)),
        ("quadmask", _) => Value(|i| (0..16).map(|quad| u64::from(i.a >> (4 * quad) & 15 != 0) << quad).sum()),
        ("bitreplicate", _) => Value(|i| (0..32).map(|bit| ((i.a >> bit & 1) * 3) << (2 * bit)).sum()),
        _ => return None,
    })
}

/// The opcodes that their first word does not settle.
fn irregular(op: Op) -> Option<fn(Inputs) -> u64> {
    Some(match op {
        Op::s_mul_hi_u32 => |i| (i.a * i.b) >> 32,
        Op::s_mul_hi_i32 => |i| ((i.signed(i.a) * i.signed(i.b)) >> 32) as u64,
        Op::s_sext_i32_i8 => |i| i.a as i8 as u64,
        Op::s_sext_i32_i16 => |i| i.a as i16 as u64,
        Op::s_bfm_b32 => |i| ((1 << (i.a % 32)) - 1) << (i.b % 32),
        Op::s_bfm_b64 => |i| ((1 << (i.a % 64)) - 1) << (i.b % 64),
        Op::s_bitset0_b32 => |i| i.b & !(1 << (i.a % 32)),
        Op::s_bitset0_b64 => |i| i.b & !(1 << (i.a % 64)),
        Op::s_bitset1_b32 => |i| i.b | 1 << (i.a % 32),
        Op::s_bitset1_b64 => |i| i.b | 1 << (i.a % 64),
        Op::s_pack_ll_b32_b16 => |i| i.a & 0xffff | i.b << 16,
        Op::s_pack_lh_b32_b16 => |i| i.a & 0xffff | i.b & 0xffff_0000,
        Op::s_pack_hl_b32_b16 => |i| i.a >> 16 | i.b << 16,
        Op::s_pack_hh_b32_b16 => |i| i.a >> 16 | i.b & 0xffff_0000,
        _ => return None,
    })
}

pub fn prepare(instruction: &Instruction) -> Result<Action, Fault> {
    let (info, dst) = (instruction.op.info(), instruction.dst[0]);
    let words: Vec<_> = info.name.split('_').collect();
    let (stem, signed) = (words[1], words[words.len() - 1].starts_with('i'));
    let (bits, wide) = (info.src[0].ty.bits().max(32), info.dst[0].ty.bits() == 64);
    let source = |slot: usize| Scalar::new(instruction.src[slot], info.src[slot].ty, instruction.literal, signed);
    let a = source(0)?;
    let b = match info.format {
        Format::Sopk if signed => Scalar::Constant((instruction.immediate() as i16 as u32).into()),
        Format::Sopk => Scalar::Constant(instruction.immediate().into()),
        _ if info.writes_exec => Scalar::Register { first: Location::EXEC, wide },
        _ => source(1)?,
    };
    match stem {
        "cmp" | "cmpk" => return compare(words[2], [a, b], signed),
        "movrels" | "movreld" => return relative_move(instruction, a, wide),
        _ => {}
    }
    let operation = irregular(instruction.op).map(Operation::Value).or_else(|| operation(stem, signed));
    let operation = operation.ok_or_else(|| unsupported(instruction))?;
    let (writes_scc, writes_exec, saves_exec) = (info.writes_scc, info.writes_exec, has_word(instruction, "saveexec"));
    simple(move |wave| {
        let inputs = Inputs { a: a.read(wave), b: b.read(wave), scc: wave.scc, bits };
        let (result, scc) = match operation {
            Operation::WithScc(compute) => compute(inputs),
            Operation::Value(compute) => {
                let result = compute(inputs);
                (result, if wide { result != 0 } else { result as u32 != 0 })
            }
        };
        wave.set_scalar(dst, wide, if saves_exec { inputs.b } else { result });
        if writes_exec {
            wave.set_scalar(Location::EXEC, wide, result);
        }
        if writes_scc {
            wave.scc = scc;
        }
    })
}

fn compare(condition: &str, [a, b]: [Scalar; 2], signed: bool) -> Result<Action, Fault> {
    let less = matches!(condition, "lt" | "le" | "lg");
    let accepts = [less, matches!(condition, "eq" | "le" | "ge"), matches!(condition, "gt" | "ge" | "lg")];
    simple(move |wave| {
        let (a, b) = (a.read(wave), b.read(wave));
        let order = if signed { (a as i32).cmp(&(b as i32)) } else { a.cmp(&b) };
        wave.scc = accepts[(order as i8 + 1) as usize];
    })
}

fn relative_move(instruction: &Instruction, value: Scalar, wide: bool) -> Result<Action, Fault> {
    let (dst, src, indexes_source) = (instruction.dst[0], instruction.src[0], has_word(instruction, "movrels"));
    action(move |wave, _| {
        let indexed = wave.indexed(if indexes_source { src } else { dst }, wave.m0())?;
        let (dst, value) = if indexes_source { (dst, wave.scalar(indexed, wide)) } else { (indexed, value.read(wave)) };
        wave.set_scalar(dst, wide, value);
        Ok(())
    })
}
