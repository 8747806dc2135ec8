//! Finds how each variable and parameter is used, through all the pointers that derive from it.

use super::{Instruction, Kind, List, Module, flag};
use kiln_engine::Result;
use spirv::{GlslStd450Op, Op as Spv};

impl Module<'_> {
    #[inline(never)]
    pub(super) fn find_usage(&mut self, words: &[u32]) -> Result<()> {
        let lists = self.lists;
        let each = |list| Instruction::all(words, &lists[list]);
        for list in [List::Globals, List::Parameters, List::Locals] {
            for inst in each(list) {
                let variable = self.id_mut(inst.result())?;
                variable.flags &= !(flag::LITERAL | flag::POINTER_TYPE);
                (variable.root, variable.content) = (inst.result(), inst.optional_word(3));
            }
        }
        for inst in each(List::Chains) {
            self.note_chain(inst)?;
        }
        for inst in each(List::Stores) {
            let (pointer, target) = (inst.word(0), self.id_mut(inst.word(0))?);
            let is_first = (target.root == pointer) & (target.content == 0);
            target.content |= inst.word(1) * u32::from(is_first);
            self.mark_root(pointer, flag::WRITTEN * u16::from(!is_first));
        }
        each(List::OtherWrites).for_each(|inst| self.note_write(inst));
        if lists[List::Calls].is_empty() { Ok(()) } else { self.note_calls(words) }
    }

    /// Flags the variable that a pointer derives from. Id zero takes the flags of all other pointers.
    #[inline(always)]
    fn mark_root(&mut self, pointer: u32, flags: u16) {
        let root = self.ids.get(pointer as usize).map_or(0, |pointer| pointer.root);
        self.ids[root as usize].flags |= flags;
    }

    #[inline(always)]
    fn note_chain(&mut self, inst: Instruction<'_>) -> Result<()> {
        let root = self.id(inst.word(2))?.root;
        let result = self.id_mut(inst.result())?;
        ensure!(result.kind == Kind::Undefined, "%{} is defined twice", inst.result());
        result.root = root;
        let flags_of = |&index: &u32| self.ids.get(index as usize).map_or(0, |index| index.flags);
        let shared = inst.words_from(3).iter().map(flags_of).fold(flag::CONSTANT, |all, flags| all & flags);
        self.ids[root as usize].flags |= flag::INDEXED * u16::from(shared == 0);
        Ok(())
    }

    fn note_write(&mut self, inst: Instruction<'_>) {
        let pointer = match inst.op() {
            Spv::ExtInst if [GlslStd450Op::Modf as u32, GlslStd450Op::Frexp as u32].contains(&inst.word(3)) => 5,
            Spv::ExtInst => return,
            Spv::ImageWrite | Spv::ImageTexelPointer => return self.facts.writes_images = true,
            Spv::CopyMemory | Spv::AtomicStore | Spv::CooperativeMatrixStoreKHR => 0,
            _ => 2,
        };
        self.mark_root(inst.word(pointer), flag::WRITTEN);
    }

    /// An argument is used as its parameter is. One that is passed on counts as used in every way that any is.
    fn note_calls(&mut self, words: &[u32]) -> Result<()> {
        let lists = self.lists;
        let calls = || Instruction::all(words, &lists[List::Calls]);
        for call in calls() {
            call.words_from(3).iter().for_each(|&argument| self.mark_root(argument, flag::PASSED));
        }
        let parameters = &lists[List::Parameters];
        let flags_of = |inst: Instruction<'_>| self.ids[inst.result() as usize].flags;
        let any_indexed = Instruction::all(words, parameters).fold(0, |any, inst| any | flags_of(inst) & flag::INDEXED);
        for call in calls() {
            // The walk reports a call of anything else.
            let Some(callee) = self.function(call.word(2)) else { continue };
            let parameters = Instruction::all(words, &parameters[callee.parameters()]);
            for (&argument, parameter) in call.words_from(3).iter().zip(parameters) {
                let parameter = self.id(parameter.result())?;
                let is_passed = parameter.flags & flag::PASSED != 0;
                let own = parameter.flags & (flag::WRITTEN | flag::INDEXED);
                let written = flag::WRITTEN * u16::from(is_passed | (parameter.content != 0));
                self.mark_root(argument, own | written | (any_indexed * u16::from(is_passed)));
            }
        }
        Ok(())
    }
}
