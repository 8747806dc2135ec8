//! The pass that indexes a module. It checks the length of every instruction and the outline of every function.

use super::capabilities::unsupported_feature;
use super::{Block, Decorated, Facts, Id, Instruction, Kind, Module, NONE, flag};
use crate::limits;
use kiln_engine::Result;
use spirv::{BuiltIn, Capability, Decoration, FPFastMathMode, GlslStd450Op, Op as Spv};

const HEADER_WORDS: usize = 5;

/// What is left of a module to index.
struct Reader<'a> {
    rest: &'a [u32],
    module_words: usize,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn next(&mut self) -> Result<Instruction<'a>> {
        let Some((inst, rest)) = Instruction::split(self.rest) else {
            return Err(cut_short(self.position(), self.rest.is_empty()));
        };
        self.rest = rest;
        Ok(inst)
    }

    #[inline(always)]
    fn position(&self) -> u32 {
        (self.module_words - self.rest.len()) as u32
    }

    /// The position of the instruction that was just read.
    #[inline(always)]
    fn position_of(&self, inst: Instruction<'_>) -> u32 {
        self.position() - inst.size()
    }
}

/// The commonest instructions that tell the index nothing.
#[inline(always)]
fn is_plain(opcode: u16) -> bool {
    opcode == Spv::Load as u16
        || (Spv::VectorExtractDynamic as u16..=Spv::CompositeInsert as u16).contains(&opcode)
        || (Spv::ConvertFToU as u16..=Spv::MemoryBarrier as u16).contains(&opcode)
}

#[cold]
fn cut_short(position: u32, is_at_end: bool) -> kiln_engine::Error {
    match is_at_end {
        true => invalid!("the module ends inside a function"),
        false => invalid!("the instruction at word {position} has a wrong length; is the module cut short?"),
    }
}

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
        self.globals.clear();
        self.entry_points.clear();
        self.execution_modes.clear();
        self.facts = Facts::default();
        let mut reader = Reader { rest: &words[HEADER_WORDS..], module_words: words.len() };
        while !reader.rest.is_empty() {
            let inst = reader.next()?;
            if inst.is(Spv::Name) || inst.is(Spv::MemberName) {
                continue;
            }
            let position = reader.position_of(inst);
            if inst.is(Spv::Function) {
                reader.rest = self.index_function(inst.result(), position, Reader { ..reader })?;
            } else {
                self.index_declaration(inst, position)?;
            }
        }
        limits::DECORATIONS.check(self.decorations.len())
    }

    #[inline]
    fn declare(&mut self, id: u32, kind: Kind, position: u32) -> Result<&mut Id> {
        let entry = self.id_mut(id)?;
        ensure!(entry.kind == Kind::Undefined, "%{id} is defined twice");
        (entry.kind, entry.position) = (kind, position);
        Ok(entry)
    }

    #[inline(always)]
    fn index_declaration(&mut self, inst: Instruction<'_>, position: u32) -> Result<()> {
        use Spv::*;
        match inst.op() {
            Decorate | DecorateId => self.decorate(inst.word(0), NONE, inst.word(1), inst.word(2))?,
            MemberDecorate => self.decorate(inst.word(0), inst.word(1), inst.word(2), inst.word(3))?,
            TypeFloat | TypeCooperativeMatrixKHR => {
                self.facts.has_rare_types |= inst.operands.len() > 2;
                self.declare(inst.word(0), Kind::Declared, position)?;
            }
            TypeVoid
            | TypeBool
            | TypeInt
            | TypeVector
            | TypeMatrix
            | TypeImage
            | TypeSampler
            | TypeSampledImage
            | TypeArray
            | TypeRuntimeArray
            | TypeStruct
            | TypePointer
            | TypeFunction
            | TypeAccelerationStructureKHR => _ = self.declare(inst.word(0), Kind::Declared, position)?,
            Undef
            | ConstantTrue
            | ConstantFalse
            | ConstantComposite
            | ConstantNull
            | SpecConstantTrue
            | SpecConstantFalse
            | SpecConstant
            | SpecConstantComposite
            | SpecConstantOp
            | ConstantCompositeReplicateEXT
            | SpecConstantCompositeReplicateEXT => {
                self.declare(inst.result(), Kind::Declared, position)?.flags |= flag::CONSTANT;
            }
            Constant => {
                let constant = self.declare(inst.result(), Kind::Declared, position)?;
                constant.flags |= flag::CONSTANT;
                if let &[_, _, word] = inst.operands {
                    (constant.flags, constant.constant) = (constant.flags | flag::LITERAL, word);
                }
            }
            Variable => {
                self.declare(inst.result(), Kind::Declared, position)?;
                self.index_variable(inst)?;
                self.globals.push(position);
            }
            Capability => self.index_capability(inst.word(0))?,
            EntryPoint => self.entry_points.push(position),
            ExecutionMode | ExecutionModeId => self.execution_modes.push(position),
            String => _ = self.declare(inst.word(0), Kind::String, position)?,
            ExtInstImport => {
                let starts_with = |prefix: &str| inst.string(1).take(prefix.len()).eq(prefix.bytes());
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

    #[inline]
    fn index_variable(&mut self, inst: Instruction<'_>) -> Result<()> {
        let variable = self.id_mut(inst.result())?;
        variable.flags &= !flag::LITERAL;
        (variable.link, variable.constant) = (inst.result(), inst.word(3));
        Ok(())
    }

    /// Gives the words after the function.
    #[inline(never)]
    fn index_function<'a>(&mut self, function: u32, position: u32, mut reader: Reader<'a>) -> Result<&'a [u32]> {
        let (first_block, mut returns) = (self.blocks.len(), 0);
        self.declare(function, Kind::Function, position)?;
        loop {
            let inst = reader.next()?;
            if inst.is(Spv::Label) {
                self.declare(inst.word(0), Kind::Label, reader.position_of(inst))?.data = self.blocks.len() as u32;
                let terminator = self.index_block(inst.word(0), &mut reader)?;
                returns += u32::from(terminator.is(Spv::ReturnValue));
            } else if inst.is(Spv::FunctionParameter) {
                let parameter = self.id_mut(inst.result())?;
                parameter.link = inst.result();
                parameter.flags |= flag::PARAMETER;
            } else if inst.is(Spv::FunctionEnd) {
                let data = if self.blocks.len() > first_block { first_block as u32 } else { NONE };
                let entry = self.id_mut(function)?;
                (entry.data, entry.link) = (data, returns);
                return Ok(reader.rest);
            }
        }
    }

    /// Gives the terminator.
    #[inline(always)]
    fn index_block<'a>(&mut self, label: u32, reader: &mut Reader<'a>) -> Result<Instruction<'a>> {
        use Spv::*;
        let mut block = Block { label, start: reader.position(), body: reader.position(), ..Block::default() };
        loop {
            let inst = reader.next()?;
            if is_plain(inst.opcode) {
                continue;
            }
            match inst.op() {
                Variable => self.index_variable(inst)?,
                AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain | CopyObject => {
                    self.index_chain(inst)?;
                }
                Store => self.index_store(inst.word(0), inst.word(1))?,
                CopyMemory | AtomicStore | CooperativeMatrixStoreKHR => self.mark_root(inst.word(0), flag::WRITTEN),
                AtomicExchange
                | AtomicCompareExchange
                | AtomicCompareExchangeWeak
                | AtomicIIncrement
                | AtomicIDecrement
                | AtomicIAdd
                | AtomicISub
                | AtomicSMin
                | AtomicUMin
                | AtomicSMax
                | AtomicUMax
                | AtomicAnd
                | AtomicOr
                | AtomicXor
                | AtomicFAddEXT
                | AtomicFMinEXT
                | AtomicFMaxEXT => {
                    self.mark_root(inst.word(2), flag::WRITTEN);
                }
                ExtInst if [GlslStd450Op::Modf as u32, GlslStd450Op::Frexp as u32].contains(&inst.word(3)) => {
                    self.mark_root(inst.word(5), flag::WRITTEN);
                }
                FunctionCall => {
                    inst.words_from(3).iter().for_each(|&id| self.mark_root(id, flag::WRITTEN | flag::PASSED));
                }
                ImageWrite | ImageTexelPointer => self.facts.writes_images = true,
                Phi => block.body = reader.position(),
                SelectionMerge | LoopMerge => block.merge = reader.position_of(inst),
                Branch
                | BranchConditional
                | Switch
                | Return
                | ReturnValue
                | Kill
                | TerminateInvocation
                | Unreachable
                | EmitMeshTasksEXT
                | IgnoreIntersectionKHR
                | TerminateRayKHR => {
                    self.blocks.push(Block { terminator: reader.position_of(inst), ..block });
                    return Ok(inst);
                }
                Label | FunctionEnd => return Err(invalid!("block %{label} does not end in a branch or return")),
                _ => {}
            }
        }
    }

    #[inline]
    fn is_constant(&self, id: u32) -> bool {
        self.ids.get(id as usize).is_some_and(|id| id.flags & flag::CONSTANT != 0)
    }

    /// Flags the variable that a pointer derives from. Id zero takes the flags of all other pointers.
    #[inline]
    fn mark_root(&mut self, pointer: u32, flags: u8) {
        let root = self.ids.get(pointer as usize).map_or(0, |pointer| pointer.link);
        if let Some(root) = self.ids.get_mut(root as usize) {
            root.flags |= flags;
            self.facts.indexes_parameters |= flags == flag::INDEXED && root.flags & flag::PARAMETER != 0;
        }
    }

    #[inline]
    fn index_chain(&mut self, inst: Instruction<'_>) -> Result<()> {
        let root = self.id(inst.word(2))?.link;
        let result = self.id_mut(inst.result())?;
        ensure!(result.kind == Kind::Undefined, "%{} is defined twice", inst.result());
        result.link = root;
        if !inst.words_from(3).iter().all(|&index| self.is_constant(index)) {
            self.mark_root(inst.word(2), flag::INDEXED);
        }
        Ok(())
    }

    #[inline]
    fn index_store(&mut self, pointer: u32, value: u32) -> Result<()> {
        let is_constant = self.is_constant(value);
        let target = self.id_mut(pointer)?;
        if is_constant && target.link == pointer && target.constant == 0 {
            target.constant = value;
        } else {
            self.mark_root(pointer, flag::WRITTEN);
        }
        Ok(())
    }
}
