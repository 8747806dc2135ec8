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
        Instruction::split(&words[position as usize..]).expect("the length was checked").0
    }

    /// The first instruction and the words after it, unless there is none or its length is wrong.
    #[inline(always)]
    pub fn split(words: &'a [u32]) -> Option<(Instruction<'a>, &'a [u32])> {
        let (&first, rest) = words.split_first()?;
        let (operands, rest) = rest.split_at_checked(((first >> 16) as usize).wrapping_sub(1))?;
        Some((Instruction { opcode: first as u16, operands }, rest))
    }

    /// The opcode. One that is not known reads as one that is not supported.
    #[inline(always)]
    pub fn op(self) -> Spv {
        match COMMON_OPCODES.get(usize::from(self.opcode)) {
            Some(&op) if op != UNKNOWN => op,
            _ => uncommon_opcode(self.opcode),
        }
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
