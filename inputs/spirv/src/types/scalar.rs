//! The kinds of scalar that flat forms consist of.

use kiln_engine::ir;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    Bool,
    /// Of a type whose scalars differ, or that has none.
    #[default]
    Mixed,
}

impl Scalar {
    /// A Boolean takes a word in memory.
    #[inline]
    pub fn bits(self) -> u32 {
        static BITS: [u8; 9] = [8, 16, 32, 64, 16, 32, 64, 32, 32];
        BITS[self as usize].into()
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }

    #[inline]
    pub fn ir(self) -> ir::Type {
        static TYPES: [ir::Type; 9] = {
            let (b16, b32, b64) = (ir::Type::B16, ir::Type::B32, ir::Type::B64);
            [b32, b32, b32, b64, b16, b32, b64, ir::Type::BOOL, b32]
        };
        TYPES[self as usize]
    }

    #[inline]
    pub fn is_integer(self) -> bool {
        self as u8 <= Scalar::I64 as u8
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Scalar::F16 | Scalar::F32 | Scalar::F64)
    }

    /// An integer that is held zero-extended.
    #[inline]
    pub fn is_narrow(self) -> bool {
        matches!(self, Scalar::I8 | Scalar::I16)
    }
}
