//! Indexes a module's declarations, functions and blocks, and checks the outline of every function.

use super::capabilities::unsupported_feature;
use super::sort::{DECLARATIONS, FUNCTION};
use super::{Block, Decorated, Facts, Function, Id, Instruction, Kind, List, Lists, Module, NONE, flag};
use crate::limits;
use kiln_engine::Result;
use spirv::{BuiltIn, Capability, Decoration, FPFastMathMode, Op as Spv};

const HEADER_WORDS: usize = 5;

impl Module {
    pub fn index(&mut self, words: &[u32]) -> Result<()> {
        ensure!(words.len() >= HEADER_WORDS && words[0] == spirv::MAGIC_NUMBER, "not a SPIR-V module");
        let [_, minor, major, _] = words[1].to_le_bytes();
        if major != 1 || minor > 6 {
            return Err(unsupported!("SPIR-V version {major}.{minor}"));
        }
        limits::MODULE_WORDS.check(words.len())?;
        limits::ID_BOUND.check(words[3] as usize)?;
        self.ids.clear();
        self.ids.resize(words[3].max(1) as usize, Id::default());
        self.blocks.clear();
        self.decorations.clear();
        self.functions.clear();
        self.entry_points.clear();
        self.execution_modes.clear();
        self.facts = Facts::default();
        let mut lists = std::mem::take(&mut self.lists);
        lists.clear();
        self.index_functions(words, &mut lists)?;
        self.index_declarations(words, &lists)?;
        self.find_usage(words, &lists)?;
        self.lists = lists;
        limits::DECORATIONS.check(self.decorations.len())
    }

    #[inline(always)]
    fn declare(&mut self, id: u32, kind: Kind, position: u32) -> Result<&mut Id> {
        let entry = self.id_mut(id)?;
        ensure!(entry.kind == Kind::Undefined, "%{} is defined twice", { id });
        (entry.kind, entry.position) = (kind, position);
        Ok(entry)
    }

    /// Sorts the whole module on the way.
    fn index_functions(&mut self, words: &[u32], lists: &mut Lists) -> Result<()> {
        let (mut position, mut inner) = (HEADER_WORDS, [0; 2]);
        while let Some(start) = lists.sort(words, position, &DECLARATIONS)? {
            let (first_block, first_parameter) = (self.blocks.len(), lists[List::Parameters].len() as u32);
            let end =
                lists.sort(words, start, &FUNCTION)?.ok_or_else(|| invalid!("the module ends inside a function"))?;
            let id = Instruction::at(words, start as u32).result();
            self.declare(id, Kind::Function, start as u32)?.data = self.functions.len() as u32;
            let returns = self.index_blocks(words, lists, &mut inner)?;
            ensure!(lists[List::Terminators].len() == self.blocks.len(), "%{id} has a branch or return in no block");
            self.functions.push(Function {
                first_block: if self.blocks.len() > first_block { first_block as u32 } else { NONE },
                returns,
                first_parameter,
                parameter_count: lists[List::Parameters].len() as u32 - first_parameter,
            });
            position = end;
        }
        Ok(())
    }

    /// Adds the blocks of the function that was sorted last, and counts those that return a value.
    fn index_blocks(&mut self, words: &[u32], lists: &Lists, [next_phi, next_merge]: &mut [usize; 2]) -> Result<u32> {
        let (labels, mut returns) = (&lists[List::Labels], 0);
        let nth = |list, index: usize| lists[list].get(index).copied().unwrap_or(u32::MAX);
        for (index, &position) in labels.iter().enumerate().skip(self.blocks.len()) {
            let (inst, terminator) = (Instruction::at(words, position), nth(List::Terminators, index));
            let (label, start, merge) = (inst.word(0), position + inst.size(), nth(List::Merges, *next_merge));
            ensure!(terminator < nth(List::Labels, index + 1), "block %{} does not end in a branch or return", {
                label
            });
            ensure!(position < terminator.min(merge), "a branch or merge before block %{} is out of place", { label });
            self.declare(label, Kind::Label, position)?.data = index as u32;
            let mut body = start;
            while let phi = nth(List::Phis, *next_phi)
                && phi < terminator
            {
                (body, *next_phi) = (body.max(phi + Instruction::at(words, phi).size()), *next_phi + 1);
            }
            *next_merge += usize::from(merge < terminator);
            let merge = merge * u32::from(merge < terminator);
            returns += u32::from(Instruction::at(words, terminator).is(Spv::ReturnValue));
            self.blocks.push(Block { label, start, body, merge, terminator, ..Block::default() });
        }
        Ok(returns)
    }

    fn index_declarations(&mut self, words: &[u32], lists: &Lists) -> Result<()> {
        let each = |list| lists[list].iter().map(|&position| (Instruction::at(words, position), position));
        for (inst, _) in each(List::Decorations) {
            let skipped = usize::from(inst.is(Spv::MemberDecorate));
            let member = inst.word(1) | (skipped as u32).wrapping_sub(1);
            self.decorate(inst.word(0), member, inst.word(1 + skipped), inst.optional_word(2 + skipped))?;
        }
        for (inst, position) in each(List::NumberTypes) {
            self.facts.has_rare_types |= inst.is(Spv::TypeFloat) & (inst.size() > 3);
            self.declare(inst.word(0), Kind::Declared, position)?;
        }
        for (inst, position) in each(List::OtherTypes) {
            self.declare(inst.word(0), Kind::Declared, position)?;
        }
        for (inst, position) in each(List::Constants) {
            let constant = self.declare(inst.result(), Kind::Declared, position)?;
            constant.flags |= flag::CONSTANT | (flag::LITERAL * u16::from(inst.is(Spv::Constant) & (inst.size() == 4)));
            constant.content = inst.optional_word(2);
        }
        for (inst, position) in each(List::Globals) {
            self.declare(inst.result(), Kind::Declared, position)?;
        }
        each(List::OtherDeclarations).try_for_each(|(inst, position)| self.index_other_declaration(inst, position))
    }

    fn index_other_declaration(&mut self, inst: Instruction<'_>, position: u32) -> Result<()> {
        use Spv::*;
        match inst.op() {
            TypeCooperativeMatrixKHR => {
                self.facts.has_rare_types = true;
                self.declare(inst.word(0), Kind::Declared, position)?;
            }
            Capability => self.index_capability(inst.word(0))?,
            EntryPoint => self.entry_points.push(position),
            ExecutionMode | ExecutionModeId => self.execution_modes.push(position),
            String => _ = self.declare(inst.word(0), Kind::String, position)?,
            ExtInstImport => {
                let starts_with = |prefix: &str| inst.starts_with(1, prefix.as_bytes());
                let kind = match () {
                    _ if starts_with("GLSL.std.450") => Kind::GlslInstructions,
                    _ if ["NonSemantic.", "OpenCL.DebugInfo", "DebugInfo"].into_iter().any(starts_with) => {
                        Kind::NonSemanticInstructions
                    }
                    _ => Kind::OtherInstructions,
                };
                self.declare(inst.word(0), kind, position)?;
            }
            GroupDecorate => {
                inst.words_from(1).iter().try_for_each(|&target| self.apply_group(inst.word(0), target, NONE))?;
            }
            GroupMemberDecorate => {
                let mut pairs = inst.words_from(1).chunks_exact(2);
                pairs.try_for_each(|pair| self.apply_group(inst.word(0), pair[0], pair[1]))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn index_capability(&mut self, number: u32) -> Result<()> {
        let Some(capability) = Capability::from_u32(number) else { return Err(unsupported!("capability {number}")) };
        if let Some(feature) = unsupported_feature(capability) {
            return Err(unsupported!("{feature} (capability {capability:?})"));
        }
        self.facts.has_variable_pointers |=
            matches!(capability, Capability::VariablePointers | Capability::VariablePointersStorageBuffer);
        self.facts.has_explicit_shared_layout |= capability == Capability::WorkgroupMemoryExplicitLayoutKHR;
        Ok(())
    }

    #[inline(always)]
    fn decorate(&mut self, target: u32, member: u32, decoration: u32, value: u32) -> Result<()> {
        let is = |wanted: Decoration| decoration == wanted as u32;
        if is(Decoration::RelaxedPrecision) {
            return Ok(());
        }
        let number = self.decorations.len() as u32 + 1;
        let id = self.id_mut(target)?;
        let next = std::mem::replace(&mut id.decorations, number);
        if is(Decoration::BuiltIn) {
            if value == BuiltIn::WorkgroupSize as u32 {
                self.facts.workgroup_size = target;
            }
        } else if is(Decoration::Invariant) {
            self.facts.has_invariant_outputs = true;
        } else if decoration >= Decoration::FPRoundingMode as u32 {
            let is_strict = !FPFastMathMode::from_bits_retain(value).contains(crate::entry::INEXACT);
            if is(Decoration::NoContraction) || is(Decoration::FPFastMathMode) && is_strict {
                id.flags |= flag::EXACT;
                self.facts.has_exact_results = true;
            }
            self.facts.has_non_uniform |= is(Decoration::NonUniform);
        }
        self.decorations.push(Decorated { member, decoration, value, next });
        Ok(())
    }

    #[cold]
    fn apply_group(&mut self, group: u32, target: u32, member: u32) -> Result<()> {
        let mut number = self.id(group)?.decorations;
        while number != 0 {
            let decorated = self.decorations[number as usize - 1];
            self.decorate(target, member, decorated.decoration, decorated.value)?;
            number = decorated.next;
        }
        limits::DECORATIONS.check(self.decorations.len())
    }
}
