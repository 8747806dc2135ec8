//! What each atomic operation stores, in LDS, buffers, images and global memory alike.

use kiln_amd_isa::{Format, Instruction, Location};

use crate::amd::alu::Type;
use crate::amd::wave::Wave;
use crate::float::{F16, F32, F64, Float, Rounding};
use crate::memory;

#[derive(Clone, Copy)]
struct Inputs {
    old: u64,
    data: u64,
    /// The value to compare with, or the bits that `mskor` sets.
    second: u64,
    /// The float format of the operation's width.
    float: Float,
}

impl Inputs {
    fn pick(self, replace: bool) -> u64 {
        if replace { self.data } else { self.old }
    }

    /// Orders signed integers.
    fn rank(self, value: u64) -> u64 {
        value ^ self.float.sign()
    }

    /// Keeps the old value if it is better, or the new one is NaN.
    fn better_float(self, order: std::cmp::Ordering) -> u64 {
        let (old, data) = (self.float.value(self.old), self.float.value(self.data));
        self.pick(!data.is_nan() && (old.is_nan() || data.total_cmp(&old) == order))
    }
}

#[derive(Clone, Copy)]
pub struct Atomic {
    apply: fn(Inputs) -> u64,
    is_float: bool,
    pub wide: bool,
    data: Location,
    second: Location,
    dst: Location,
}

impl Atomic {
    /// `data` is the slot of the first data source.
    pub fn new(instruction: &Instruction, data: usize, wide: bool) -> Option<Atomic> {
        let info = instruction.op.info();
        let words: Vec<_> = info.name.split('_').skip(1).filter(|word| !matches!(*word, "atomic" | "rtn")).collect();
        let last = *words.last()?;
        let is_float = last.starts_with('f') || words[0].starts_with('f');
        let signed = last.starts_with('i');
        let apply: fn(Inputs) -> u64 = match words[0] {
            "swap" | "wrxchg" => |i| i.data,
            "add" if is_float => |i| i.float.add(i.old, i.data, Rounding::NearestEven),
            "pk" if last == "f16" => |i| {
                let half =
                    |shift: u32| F16.add(i.old >> shift & 0xffff, i.data >> shift & 0xffff, Rounding::NearestEven);
                half(16) << 16 | half(0)
            },
            "add" => |i| i.old.wrapping_add(i.data),
            "csub" => |i| i.old.saturating_sub(i.data),
            "sub" if words.contains(&"clamp") => |i| i.old.saturating_sub(i.data),
            "sub" => |i| i.old.wrapping_sub(i.data),
            "rsub" => |i| i.data.wrapping_sub(i.old),
            "inc" => |i| if i.old >= i.data { 0 } else { i.old + 1 },
            "dec" => |i| if i.old == 0 || i.old > i.data { i.data } else { i.old - 1 },
            "min" | "fmin" if is_float => |i| i.better_float(std::cmp::Ordering::Less),
            "max" | "fmax" if is_float => |i| i.better_float(std::cmp::Ordering::Greater),
            "min" | "umin" if !signed => |i| i.old.min(i.data),
            "max" | "umax" if !signed => |i| i.old.max(i.data),
            "min" | "smin" => |i| i.pick(i.rank(i.data) < i.rank(i.old)),
            "max" | "smax" => |i| i.pick(i.rank(i.data) > i.rank(i.old)),
            "and" => |i| i.old & i.data,
            "or" => |i| i.old | i.data,
            "xor" => |i| i.old ^ i.data,
            "mskor" => |i| i.old & !i.data | i.second,
            "fcmpswap" | "cmpst" | "cmpstore" if is_float => {
                |i| i.pick(i.float.value(i.old) == i.float.value(i.second))
            }
            "cmpswap" | "cmpst" | "cmpstore" => |i| i.pick(i.old == i.second),
            _ => return None,
        };
        let first = instruction.src[data];
        let (data, second) = match words[0] {
            "cmpst" => (instruction.src[data + 1], first),
            _ if info.format == Format::Ds => (first, instruction.src[data + 1]),
            "cmpswap" | "fcmpswap" => (first, first.offset(1 + u16::from(wide))),
            _ => (first, Location::NONE),
        };
        Some(Atomic { apply, is_float: is_float && words[0] != "pk", wide, data, second, dst: instruction.dst[0] })
    }

    pub fn bytes(&self) -> usize {
        4 << usize::from(self.wide)
    }

    /// Updates `target`. Without one, the access is out of bounds and returns zero.
    pub fn run(&self, wave: &mut Wave, lane: usize, target: Option<&mut [u8]>) {
        let (float, ty) = if self.wide { (F64, Type::F64) } else { (F32, Type::F32) };
        let old = target.map_or(0, |bytes| {
            let flush =
                |bits: u64| if self.is_float && wave.mode.flushes_inputs(ty) { float.flush(bits) } else { bits };
            let source =
                |register: Location| if register.is_some() { flush(wave.lane(register, self.wide, lane)) } else { 0 };
            let old = memory::load(bytes);
            let inputs = Inputs { old: flush(old), data: source(self.data), second: source(self.second), float };
            memory::store(bytes, flush((self.apply)(inputs)));
            old
        });
        for word in (0..=u16::from(self.wide)).filter(|_| self.dst.is_some()) {
            wave.plane_mut(self.dst.offset(word))[lane] = (old >> (32 * word)) as u32;
        }
    }
}
