//! Registers and constants as operands.

use std::fmt;

use crate::{Generation, Type};

/// A register or constant, numbered as in GFX10's source fields on every generation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location(pub u16);

const FIRST_FLOAT: u16 = 240;
/// 0.5, -0.5, 1, -1, 2, -2, 4, -4 and 1/(2π).
const F16_CONSTANTS: [u64; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const F32_CONSTANTS: [u64; 9] =
    [0x3f000000, 0xbf000000, 0x3f800000, 0xbf800000, 0x40000000, 0xc0000000, 0x40800000, 0xc0800000, 0x3e22f983];
const F64_CONSTANTS: [u64; 9] = [
    0x3fe0 << 48,
    0xbfe0 << 48,
    0x3ff0 << 48,
    0xbff0 << 48,
    0x4000 << 48,
    0xc000 << 48,
    0x4010 << 48,
    0xc010 << 48,
    0x3fc45f306dc9c882,
];

impl Location {
    /// GFX8 and GFX9 only; GFX7 has it at s104, and later chips have ordinary SGPRs here.
    pub const FLAT_SCRATCH: Location = Location(102);
    pub const VCC: Location = Location(106);
    pub const VCC_HI: Location = Location(107);
    pub const M0: Location = Location(124);
    pub const NULL: Location = Location(125);
    pub const EXEC: Location = Location(126);
    pub const EXEC_HI: Location = Location(127);
    pub const ZERO: Location = Location(128);
    pub const SHARED_BASE: Location = Location(235);
    pub const SHARED_LIMIT: Location = Location(236);
    pub const PRIVATE_BASE: Location = Location(237);
    pub const PRIVATE_LIMIT: Location = Location(238);
    pub const INVERSE_TWO_PI: Location = Location(248);
    pub const VCCZ: Location = Location(251);
    pub const EXECZ: Location = Location(252);
    pub const SCC: Location = Location(253);
    /// The value is in [`Instruction::literal`](crate::Instruction::literal).
    pub const LITERAL: Location = Location(255);
    pub const NONE: Location = Location(u16::MAX);

    #[inline]
    pub const fn sgpr(number: u16) -> Location {
        Location(number)
    }

    #[inline]
    pub const fn vgpr(number: u16) -> Location {
        Location(256 + number)
    }

    /// A trap temporary, as numbered from GFX9 on.
    #[inline]
    pub const fn ttmp(number: u16) -> Location {
        Location(108 + number)
    }

    /// The register `dwords` further on.
    #[inline]
    pub const fn offset(self, dwords: u16) -> Location {
        Location(self.0.wrapping_add(dwords))
    }

    /// The number within its register file.
    #[inline]
    pub const fn number(self) -> u16 {
        self.0 & 0xff
    }

    #[inline]
    pub const fn is_none(self) -> bool {
        self.0 == u16::MAX
    }

    #[inline]
    pub const fn is_some(self) -> bool {
        self.0 != u16::MAX
    }

    #[inline]
    pub const fn is_vgpr(self) -> bool {
        self.0 >> 8 == 1
    }

    /// An SGPR, VCC, a trap temporary, M0, null or EXEC.
    #[inline]
    pub const fn is_scalar_register(self) -> bool {
        self.0 < 128
    }

    #[inline]
    pub const fn is_inline(self) -> bool {
        matches!(self.0, 128..=208 | FIRST_FLOAT..=248)
    }

    #[inline]
    pub const fn is_constant(self) -> bool {
        self.is_inline() || self.0 == Location::LITERAL.0
    }

    /// The inline form of -16 to 64.
    #[inline]
    pub const fn integer(value: i64) -> Option<Location> {
        match value {
            0..=64 => Some(Location(128 + value as u16)),
            -16..=-1 => Some(Location((192 - value) as u16)),
            _ => None,
        }
    }

    /// The inline form of an f16 operand. A 16-bit integer operand takes only [`Location::integer`].
    #[inline]
    pub fn inline16(bits: u16, generation: Generation) -> Option<Location> {
        Location::integer((bits as i16).into()).or_else(|| inline_float(&F16_CONSTANTS, bits.into(), generation))
    }

    #[inline]
    pub fn inline32(bits: u32, generation: Generation) -> Option<Location> {
        // The floats are the powers of two from a half to four, by exponent and then by sign.
        let power = bits.wrapping_sub(F32_CONSTANTS[0] as u32).rotate_left(9);
        match Location::integer((bits as i32).into()) {
            None if power & !0x103 == 0 => Some(Location(FIRST_FLOAT + (power & 3) as u16 * 2 + (power >> 8) as u16)),
            None if u64::from(bits) == F32_CONSTANTS[8] && generation >= Generation::Gfx8 => {
                Some(Location::INVERSE_TWO_PI)
            }
            integer => integer,
        }
    }

    #[inline]
    pub fn inline64(bits: u64, generation: Generation) -> Option<Location> {
        Location::integer(bits as i64).or_else(|| inline_float(&F64_CONSTANTS, bits, generation))
    }

    /// The inline constant that gives `bits` to an operand of type `ty`. For packed types `bits` is the whole dword.
    #[inline]
    pub fn inline(bits: u64, ty: Type, generation: Generation) -> Option<Location> {
        match ty {
            Type::I16 => Location::integer((bits as i16).into()),
            Type::F16 => Location::inline16(bits as u16, generation),
            Type::PackedF16 => Location::integer((bits as i32).into())
                .or_else(|| inline_float(&F16_CONSTANTS, bits & 0xffff_ffff, generation)),
            Type::I64 | Type::F64 => Location::inline64(bits, generation),
            _ => Location::inline32(bits as u32, generation),
        }
    }

    /// What an inline constant gives to an operand of type `ty`. Integers are sign-extended to 64 bits.
    #[inline]
    pub fn inline_value(self, ty: Type) -> Option<u64> {
        let floats = match ty {
            Type::F16 | Type::PackedF16 => &F16_CONSTANTS,
            Type::I64 | Type::F64 => &F64_CONSTANTS,
            _ => &F32_CONSTANTS,
        };
        match self.0 {
            128..=192 => Some(u64::from(self.0 - 128)),
            193..=208 => Some((192 - i64::from(self.0)) as u64),
            FIRST_FLOAT..=248 => Some(floats[usize::from(self.0 - FIRST_FLOAT)]),
            _ => None,
        }
    }
}

#[inline]
fn inline_float(constants: &[u64; 9], bits: u64, generation: Generation) -> Option<Location> {
    let index = constants.iter().position(|&constant| constant == bits)?;
    (index < 8 || generation >= Generation::Gfx8).then_some(Location(FIRST_FLOAT + index as u16))
}

impl Default for Location {
    fn default() -> Location {
        Location::NONE
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FLOATS: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
        out.write_str(match *self {
            Location(number @ 0..=105) => return write!(out, "s{number}"),
            Location(number @ 108..=123) => return write!(out, "ttmp{}", number - 108),
            Location(number @ 128..=192) => return write!(out, "{}", number - 128),
            Location(number @ 193..=208) => return write!(out, "-{}", number - 192),
            Location(number @ 256..=511) => return write!(out, "v{}", number - 256),
            Location(number @ FIRST_FLOAT..=248) => FLOATS[usize::from(number - FIRST_FLOAT)],
            Location::VCC => "vcc_lo",
            Location::VCC_HI => "vcc_hi",
            Location::M0 => "m0",
            Location::NULL => "null",
            Location::EXEC => "exec_lo",
            Location::EXEC_HI => "exec_hi",
            Location::SHARED_BASE => "src_shared_base",
            Location::SHARED_LIMIT => "src_shared_limit",
            Location::PRIVATE_BASE => "src_private_base",
            Location::PRIVATE_LIMIT => "src_private_limit",
            Location::VCCZ => "src_vccz",
            Location::EXECZ => "src_execz",
            Location::SCC => "src_scc",
            Location::LITERAL => "literal",
            Location::NONE => "off",
            Location(number) => return write!(out, "reserved{number}"),
        })
    }
}
