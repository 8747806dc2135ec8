//! The MODE register.

use super::alu::Type;
use crate::float::Rounding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

impl Mode {
    /// The two bits for a type, in the field that starts at `shift`. Halves and doubles share theirs.
    #[inline(always)]
    fn field(self, shift: u32, of: Type) -> u32 {
        self.0 >> (shift + if of == Type::F32 { 0 } else { 2 }) & 3
    }

    #[inline(always)]
    pub fn rounding(self, of: Type) -> Rounding {
        [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero][self.field(0, of) as usize]
    }

    #[inline(always)]
    pub fn flushes_inputs(self, of: Type) -> bool {
        self.field(4, of) & 1 == 0
    }

    #[inline(always)]
    pub fn flushes_results(self, of: Type) -> bool {
        self.field(4, of) & 2 == 0
    }

    #[inline(always)]
    pub fn clamps_nan_to_zero(self) -> bool {
        self.0 >> 8 & 1 != 0
    }

    #[inline(always)]
    pub fn is_ieee(self) -> bool {
        self.0 >> 9 & 1 != 0
    }
}
