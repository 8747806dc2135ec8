//! Sorts instructions into lists by what they tell the index, and checks their lengths.
//!
//! The next opcode of a module cannot be predicted, so nothing here branches on it. The loops over the lists then each
//! meet one kind of instruction.

use kiln_engine::Result;
use spirv::Op as Spv;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum List {
    Ignored,
    Decorations,
    NumberTypes,
    OtherTypes,
    Constants,
    Globals,
    OtherDeclarations,
    Parameters,
    Locals,
    Labels,
    Phis,
    Merges,
    Terminators,
    Chains,
    Stores,
    Calls,
    OtherWrites,
}

/// A stretch of a module: the list of each opcode, and the opcode that ends it.
pub struct Section {
    lists: [List; Spv::AtomicFAddEXT as usize + 1],
    end: Spv,
}

macro_rules! section {
    (until $end:ident; $($list:ident: $($op:ident)*;)*) => {{
        let mut section = Section { lists: [List::Ignored; _], end: Spv::$end };
        $($(section.lists[Spv::$op as usize] = List::$list;)*)*
        section
    }};
}

pub static DECLARATIONS: Section = section! {
    until Function;
    Decorations: Decorate DecorateId MemberDecorate;
    NumberTypes: TypeBool TypeInt TypeFloat TypeVector TypeMatrix;
    OtherTypes: TypeVoid TypeImage TypeSampler TypeSampledImage TypeArray TypeRuntimeArray TypeStruct TypePointer
        TypeFunction TypeAccelerationStructureKHR;
    Constants: Undef Constant ConstantTrue ConstantFalse ConstantComposite ConstantNull SpecConstantTrue
        SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp ConstantCompositeReplicateEXT
        SpecConstantCompositeReplicateEXT;
    Globals: Variable;
    OtherDeclarations: Capability EntryPoint ExecutionMode ExecutionModeId String ExtInstImport GroupDecorate
        GroupMemberDecorate TypeCooperativeMatrixKHR;
};

pub static FUNCTION: Section = section! {
    until FunctionEnd;
    Parameters: FunctionParameter;
    Locals: Variable;
    Labels: Label;
    Phis: Phi;
    Merges: SelectionMerge LoopMerge;
    Terminators: Branch BranchConditional Switch Return ReturnValue Kill TerminateInvocation Unreachable
        EmitMeshTasksEXT IgnoreIntersectionKHR TerminateRayKHR;
    Chains: AccessChain InBoundsAccessChain PtrAccessChain InBoundsPtrAccessChain CopyObject;
    Stores: Store;
    Calls: FunctionCall;
    OtherWrites: ExtInst CopyMemory CooperativeMatrixStoreKHR ImageWrite ImageTexelPointer AtomicStore AtomicExchange
        AtomicCompareExchange AtomicCompareExchangeWeak AtomicIIncrement AtomicIDecrement AtomicIAdd AtomicISub
        AtomicSMin AtomicUMin AtomicSMax AtomicUMax AtomicAnd AtomicOr AtomicXor AtomicFAddEXT AtomicFMinEXT
        AtomicFMaxEXT;
};

/// Positions of instructions, in the module's order.
#[derive(Default)]
pub struct Lists([Vec<u32>; List::OtherWrites as usize + 1]);

impl std::ops::Index<List> for Lists {
    type Output = [u32];

    #[inline(always)]
    fn index(&self, list: List) -> &[u32] {
        &self.0[list as usize]
    }
}

impl Lists {
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }

    /// Sorts the instructions from `position` on. Gives the position of the one that ends the section, if there is one.
    #[inline(never)]
    pub fn sort(&mut self, words: &[u32], mut position: usize, section: &Section) -> Result<Option<usize>> {
        self.0[List::Ignored as usize].clear();
        while let Some(&first) = words.get(position) {
            let (opcode, size) = (first as u16, first as usize >> 16);
            ensure!(
                size.wrapping_sub(1) < words.len() - position,
                "the instruction at word {} has a wrong length; is the module cut short?",
                { position }
            );
            if opcode == section.end as u16 {
                return Ok(Some(position));
            }
            let list = section.lists.get(usize::from(opcode)).copied().unwrap_or(List::Ignored);
            self.0[list as usize].push(position as u32);
            position += size;
        }
        Ok(None)
    }
}
