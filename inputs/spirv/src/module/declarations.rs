//! Indexes all that lies outside functions, in one walk.
//!
//! Names, decorations and declarations each come in long rows, so a branch on the three is predictable. Types,
//! constants and variables alternate freely, and a table does for them what branches would.

use super::capabilities::unsupported_feature;
use super::{Decorated, Instruction, Kind, List, Lists, Module, NONE, flag};
use crate::limits;
use kiln_engine::Result;
use spirv::{BuiltIn, Capability, Decoration, FPFastMathMode, Op as Spv};

/// What the walk does with an opcode. An enum would make a jump table, which is slower than these tests.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Role {
    is_ignored: bool,
    decorates: bool,
    /// Of a declaration: the word that is its id. Otherwise zero.
    result: u8,
    list: List,
    flags: u16,
}

const OTHER: Role = Role { is_ignored: false, decorates: false, result: 0, list: List::Ignored, flags: 0 };
const TYPE: Role = Role { result: 1, ..OTHER };
const CONSTANT: Role = Role { result: 2, flags: flag::CONSTANT, ..OTHER };

macro_rules! roles {
    ($($($op:ident)+ => $role:expr;)+) => {{
        let mut roles = [OTHER; _];
        $($(roles[Spv::$op as usize] = $role;)+)+
        roles
    }};
}

/// The opcodes with low numbers, which are nearly all.
static ROLES: [Role; Spv::MemberDecorate as usize + 1] = roles! {
    Source SourceExtension Name MemberName Line Extension MemoryModel ExtInst => Role { is_ignored: true, ..OTHER };
    Decorate MemberDecorate => Role { decorates: true, ..OTHER };
    TypeBool TypeInt TypeFloat TypeVector TypeMatrix => Role { list: List::NumberTypes, ..TYPE };
    TypeVoid TypeImage TypeSampler TypeSampledImage TypeArray TypeRuntimeArray TypeStruct TypeFunction => TYPE;
    TypePointer => Role { flags: flag::POINTER_TYPE, ..TYPE };
    Undef ConstantTrue ConstantFalse ConstantComposite ConstantNull SpecConstantTrue SpecConstantFalse SpecConstant
        SpecConstantComposite SpecConstantOp => CONSTANT;
    Constant => Role { flags: flag::CONSTANT | flag::LITERAL, ..CONSTANT };
    Variable => Role { result: 2, list: List::Globals, ..OTHER };
};

/// The first word of a float type that names its encoding.
const ENCODED_FLOAT: u32 = 4 << 16 | Spv::TypeFloat as u32;

impl Module<'_> {
    /// Goes from `position` to the next function, and gives the position of that.
    #[inline(never)]
    pub(super) fn index_declarations(
        &mut self,
        words: &[u32],
        mut position: usize,
        lists: &mut Lists,
    ) -> Result<Option<usize>> {
        while position < words.len() {
            let inst = Instruction::checked(words, position)?;
            match ROLES.get(usize::from(inst.opcode())) {
                Some(role) if role.result != 0 => self.index_declaration(inst, position as u32, role, lists)?,
                Some(role) if role.is_ignored => {}
                Some(role) if role.decorates => self.index_decoration(inst)?,
                _ if inst.is(Spv::Function) => return Ok(Some(position)),
                _ => self.index_other(inst, position as u32, lists)?,
            }
            position += inst.0.len();
        }
        Ok(None)
    }

    #[inline(always)]
    fn index_declaration(
        &mut self,
        inst: Instruction<'_>,
        position: u32,
        role: &Role,
        lists: &mut Lists,
    ) -> Result<()> {
        let entry = self.declare(inst.word(usize::from(role.result) - 1), Kind::Declared, position)?;
        // A literal or a pointee is the last of exactly four words.
        entry.flags |= role.flags & (flag::CONSTANT | u16::from(inst.size() == 4).wrapping_neg());
        entry.content = inst.0[inst.0.len() - 1];
        if inst.0[0] == ENCODED_FLOAT {
            self.facts.has_rare_types = true;
        }
        lists.push(role.list, position);
        Ok(())
    }

    #[inline(always)]
    fn index_decoration(&mut self, inst: Instruction<'_>) -> Result<()> {
        let skipped = usize::from(inst.is(Spv::MemberDecorate));
        let member = inst.word(1) | (skipped as u32).wrapping_sub(1);
        self.decorate(inst.word(0), member, inst.word(1 + skipped), inst.optional_word(2 + skipped))
    }

    #[inline(never)]
    fn index_other(&mut self, inst: Instruction<'_>, position: u32, lists: &mut Lists) -> Result<()> {
        use Spv::*;
        match inst.op() {
            Capability => self.index_capability(inst.word(0))?,
            EntryPoint => lists.push(List::EntryPoints, position),
            ExecutionMode | ExecutionModeId => lists.push(List::ExecutionModes, position),
            String => _ = self.declare(inst.word(0), Kind::String, position)?,
            ExtInstImport => {
                let set = self.declare(inst.word(0), instruction_set(inst), position)?.kind;
                self.facts.ends_killed_lanes |= set == Kind::BallotInstructions;
            }
            DecorateId => self.index_decoration(inst)?,
            GroupDecorate => {
                inst.words_from(1).iter().try_for_each(|&target| self.apply_group(inst.word(0), target, NONE))?;
            }
            GroupMemberDecorate => {
                let mut pairs = inst.words_from(1).chunks_exact(2);
                pairs.try_for_each(|pair| self.apply_group(inst.word(0), pair[0], pair[1]))?;
            }
            TypeAccelerationStructureKHR | TypeCooperativeMatrixKHR => {
                self.facts.has_rare_types |= inst.is(TypeCooperativeMatrixKHR);
                self.index_declaration(inst, position, &TYPE, lists)?;
            }
            ConstantCompositeReplicateEXT | SpecConstantCompositeReplicateEXT => {
                self.index_declaration(inst, position, &CONSTANT, lists)?;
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
        self.facts.ends_killed_lanes |= matches!(
            capability,
            Capability::PhysicalStorageBufferAddresses
                | Capability::DemoteToHelperInvocation
                | Capability::Groups
                | Capability::GroupNonUniform
                | Capability::GroupNonUniformVote
                | Capability::GroupNonUniformArithmetic
                | Capability::GroupNonUniformBallot
                | Capability::GroupNonUniformClustered
                | Capability::SubgroupBallotKHR
                | Capability::SubgroupVoteKHR
        );
        Ok(())
    }

    #[inline(always)]
    fn decorate(&mut self, target: u32, member: u32, decoration: u32, value: u32) -> Result<()> {
        let is = |wanted: Decoration| decoration == wanted as u32;
        if is(Decoration::RelaxedPrecision) {
            return Ok(());
        }
        let number = self.decorations.len() as u32 + 1;
        let next = std::mem::replace(&mut self.id_mut(target)?.decorations, number);
        self.decorations.push(Decorated { member, decoration, value, next });
        let is_size = (u64::from(decoration) << 32 | u64::from(value))
            == ((Decoration::BuiltIn as u64) << 32 | BuiltIn::WorkgroupSize as u64);
        if is_size || is(Decoration::Invariant) || decoration >= Decoration::FPFastMathMode as u32 {
            self.note_rare_decoration(target, decoration, value);
        }
        Ok(())
    }

    #[inline(never)]
    fn note_rare_decoration(&mut self, target: u32, decoration: u32, value: u32) {
        let is_strict = !FPFastMathMode::from_bits_retain(value).contains(crate::entry::ALL_FREEDOMS);
        match Decoration::from_u32(decoration) {
            Some(Decoration::BuiltIn) => self.facts.workgroup_size = target,
            Some(Decoration::Invariant) => self.facts.has_invariant_outputs = true,
            Some(Decoration::NonUniform) => self.facts.has_non_uniform = true,
            Some(Decoration::FPFastMathMode) if !is_strict => {}
            Some(Decoration::NoContraction | Decoration::FPFastMathMode) => {
                self.ids[target as usize].flags |= flag::EXACT;
                self.facts.has_exact_results = true;
            }
            _ => {}
        }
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

/// By the start of their names.
const INSTRUCTION_SETS: [(&str, Kind); 7] = [
    ("GLSL.std.450", Kind::GlslInstructions),
    ("NonSemantic.", Kind::NonSemanticInstructions),
    ("OpenCL.DebugInfo", Kind::NonSemanticInstructions),
    ("DebugInfo", Kind::NonSemanticInstructions),
    ("SPV_AMD_shader_ballot", Kind::BallotInstructions),
    ("SPV_AMD_gcn_shader", Kind::GcnInstructions),
    ("SPV_AMD_shader_trinary_minmax", Kind::TrinaryInstructions),
];

fn instruction_set(import: Instruction<'_>) -> Kind {
    let known = INSTRUCTION_SETS.iter().find(|(prefix, _)| import.starts_with(1, prefix.as_bytes()));
    known.map_or(Kind::OtherInstructions, |&(_, kind)| kind)
}
