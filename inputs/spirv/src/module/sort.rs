//! Lists of instructions by what they tell the index, and the sorting of a function's instructions into them.
//!
//! The next opcode of a function cannot be predicted, so nothing here branches on it. The loops over the lists then each
//! meet one kind of instruction.

use super::Instruction;
use kiln_engine::Result;
use spirv::Op as Spv;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum List {
    Ignored,
    EntryPoints,
    ExecutionModes,
    NumberTypes,
    Globals,
    Parameters,
    Locals,
    Chains,
    Stores,
    Calls,
    OtherWrites,
    // These hold only the function that was sorted last.
    Labels,
    Phis,
    Merges,
    Terminators,
}

macro_rules! lists {
    ($($list:ident: $($op:ident)*;)*) => {{
        let mut lists = [List::Ignored; _];
        $($(lists[Spv::$op as usize] = List::$list;)*)*
        lists
    }};
}

/// By opcode, inside a function.
static LISTS: [List; Spv::AtomicFAddEXT as usize + 1] = lists! {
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
pub struct Lists([Vec<u32>; List::Terminators as usize + 1]);

impl std::ops::Index<List> for Lists {
    type Output = [u32];

    #[inline(always)]
    fn index(&self, list: List) -> &[u32] {
        &self.0[list as usize]
    }
}

impl Lists {
    pub const EMPTY: &Lists = &Lists([const { Vec::new() }; _]);

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }

    #[inline(always)]
    pub fn push(&mut self, list: List, position: u32) {
        self.0[list as usize].push(position);
    }

    /// Sorts the function that begins at `position`, and gives the position after it.
    #[inline(never)]
    pub fn sort_function(&mut self, words: &[u32], mut position: usize) -> Result<usize> {
        for list in [List::Ignored, List::Labels, List::Phis, List::Merges, List::Terminators] {
            self.0[list as usize].clear();
        }
        while position < words.len() {
            let inst = Instruction::checked(words, position)?;
            if inst.is(Spv::FunctionEnd) {
                return Ok(position + inst.0.len());
            }
            self.push(LISTS.get(usize::from(inst.opcode())).copied().unwrap_or(List::Ignored), position as u32);
            position += inst.0.len();
        }
        Err(invalid!("the module ends inside a function"))
    }
}
