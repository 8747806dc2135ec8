//! Instructions, read in place.

use kiln_engine::Result;
use spirv::Op as Spv;

/// Its words, of which the first holds the opcode.
#[derive(Clone, Copy)]
pub struct Instruction<'a>(pub &'a [u32]);

impl<'a> Instruction<'a> {
    /// The instruction at any position in the module.
    #[inline(always)]
    pub fn checked(words: &'a [u32], position: usize) -> Result<Instruction<'a>> {
        let rest = &words[position..];
        match rest.get(..rest[0] as usize >> 16) {
            Some(words @ [_, ..]) => Ok(Instruction(words)),
            _ => Err(invalid!("the instruction at word {position} has a wrong length; is the module cut short?")),
        }
    }

    /// The instruction at a position that indexing has checked.
    #[inline(always)]
    pub fn at(words: &'a [u32], position: u32) -> Instruction<'a> {
        let rest = &words[position as usize..];
        Instruction(&rest[..rest[0] as usize >> 16])
    }

    #[inline(always)]
    pub fn all(words: &'a [u32], positions: &[u32]) -> impl Iterator<Item = Instruction<'a>> {
        positions.iter().map(move |&position| Instruction::at(words, position))
    }

    #[inline(always)]
    pub fn opcode(self) -> u16 {
        self.0[0] as u16
    }

    /// The opcode. One that is not known reads as one that is not supported.
    #[inline(always)]
    pub fn op(self) -> Spv {
        match COMMON_OPCODES.get(usize::from(self.opcode())) {
            Some(&op) if op != UNKNOWN => op,
            _ => uncommon_opcode(self.opcode()),
        }
    }

    #[inline]
    pub fn is(self, op: Spv) -> bool {
        self.opcode() == op as u16
    }

    /// In words.
    #[inline]
    pub fn size(self) -> u32 {
        self.0.len() as u32
    }

    /// An operand. A missing one reads as zero, which is no id.
    #[inline]
    pub fn word(self, index: usize) -> u32 {
        self.0.get(1 + index).copied().unwrap_or(0)
    }

    /// As `word`, without a branch, for an operand that is often missing.
    #[inline(always)]
    pub fn optional_word(self, index: usize) -> u32 {
        self.0[(1 + index).min(self.0.len() - 1)] * u32::from(1 + index < self.0.len())
    }

    #[inline]
    pub fn words_from(self, index: usize) -> &'a [u32] {
        self.0.get(1 + index..).unwrap_or_default()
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

    /// Whether the string that starts at an operand starts with `prefix`.
    #[inline]
    pub fn starts_with(self, index: usize, prefix: &[u8]) -> bool {
        let words = self.words_from(index);
        let matches = |(word, part): (&u32, &[u8])| word.to_le_bytes().iter().zip(part).all(|(a, b)| a == b);
        prefix.len() <= 4 * words.len() && words.iter().zip(prefix.chunks(4)).all(matches)
    }

    /// The operands after the string that starts at one. Its last word ends in a zero.
    pub fn after_string(self, index: usize) -> &'a [u32] {
        self.words_from(index).splitn(2, |word| word >> 24 == 0).nth(1).unwrap_or_default()
    }

    pub fn text(self, index: usize) -> String {
        String::from_utf8_lossy(&self.string(index).collect::<Vec<_>>()).into_owned()
    }

    pub fn name(self) -> String {
        let opcode = self.opcode();
        Spv::from_u32(opcode.into()).map_or_else(|| format!("opcode {opcode}"), |op| format!("Op{op:?}"))
    }
}

/// Stands for every unknown opcode: only OpenCL kernels may use it.
const UNKNOWN: Spv = Spv::TypePipe;

#[inline(never)]
fn uncommon_opcode(opcode: u16) -> Spv {
    Spv::from_u32(opcode.into()).unwrap_or(UNKNOWN)
}

macro_rules! by_number {
    ($($op:ident)*) => {{
        let mut table = [UNKNOWN; 256];
        $(table[Spv::$op as usize] = Spv::$op;)*
        table
    }};
}

/// The opcodes that make up nearly all of a module. A look-up here is eight times as fast as `Spv::from_u32`.
static COMMON_OPCODES: [Spv; 256] = by_number! {
    Undef Source SourceExtension Name MemberName Line ExtInstImport ExtInst MemoryModel EntryPoint ExecutionMode
    Capability TypeVoid TypeBool TypeInt TypeFloat TypeVector TypeMatrix TypeImage TypeSampler TypeSampledImage
    TypeArray TypeRuntimeArray TypeStruct TypePointer TypeFunction ConstantTrue ConstantFalse Constant
    ConstantComposite ConstantNull SpecConstant SpecConstantComposite SpecConstantOp Function FunctionCall Variable
    Load Store AccessChain Decorate MemberDecorate VectorShuffle CompositeConstruct CompositeExtract CompositeInsert
    CopyObject SampledImage ImageSampleImplicitLod ImageSampleExplicitLod ConvertFToU ConvertFToS ConvertSToF
    ConvertUToF UConvert SConvert FConvert Bitcast FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SMod
    VectorTimesScalar VectorTimesMatrix MatrixTimesVector MatrixTimesMatrix Dot LogicalOr LogicalAnd LogicalNot Select
    IEqual INotEqual UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan ULessThanEqual
    FOrdEqual FUnordNotEqual FOrdLessThan FOrdGreaterThan FOrdLessThanEqual FOrdGreaterThanEqual ShiftRightLogical
    ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd ControlBarrier Phi LoopMerge SelectionMerge
    Label Branch BranchConditional Switch Return ReturnValue
};
