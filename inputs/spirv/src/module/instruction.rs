//! Instructions, read in place.

use spirv::Op as Spv;

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub opcode: u16,
    pub operands: &'a [u32],
}

impl<'a> Instruction<'a> {
    /// The instruction at a position that indexing has checked.
    #[inline]
    pub fn at(words: &'a [u32], position: u32) -> Instruction<'a> {
        let position = position as usize;
        let first = words[position];
        Instruction { opcode: first as u16, operands: &words[position + 1..position + (first >> 16) as usize] }
    }

    /// The opcode. One that is not known reads as one that is not supported.
    #[inline]
    pub fn op(self) -> Spv {
        Spv::from_u32(self.opcode.into()).unwrap_or(UNKNOWN)
    }

    #[inline]
    pub fn is(self, op: Spv) -> bool {
        self.opcode == op as u16
    }

    /// In words.
    #[inline]
    pub fn size(self) -> u32 {
        self.operands.len() as u32 + 1
    }

    /// An operand. A missing one reads as zero, which is no id.
    #[inline]
    pub fn word(self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    #[inline]
    pub fn words_from(self, index: usize) -> &'a [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    /// The result's id, in an instruction that also has a result type.
    #[inline]
    pub fn result(self) -> u32 {
        self.word(1)
    }

    /// The bytes of the string that starts at an operand.
    pub fn string(self, index: usize) -> impl Iterator<Item = u8> + Clone + use<'a> {
        self.words_from(index).iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0)
    }

    pub fn text(self, index: usize) -> String {
        String::from_utf8_lossy(&self.string(index).collect::<Vec<_>>()).into_owned()
    }

    pub fn name(self) -> String {
        Spv::from_u32(self.opcode.into()).map_or_else(|| format!("opcode {}", self.opcode), |op| format!("Op{op:?}"))
    }
}

/// Stands for every unknown opcode: only OpenCL kernels may use it.
const UNKNOWN: Spv = Spv::TypePipe;
