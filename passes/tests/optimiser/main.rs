//! The optimiser against a toy target: the text files of `tests/ir`, and random programs.

mod interpreter;
mod random_programs;
mod text_files;

use kiln_engine::ir::{MemoryAccess, Op, Space, Type};
use kiln_engine::system::AnySystem;
use kiln_engine::{Result, Shader, System, Workspace};
use kiln_passes::build::{Builder, NativeArithmetic};
use kiln_passes::dead_code::DeadCode;
use kiln_passes::lowering::{Abstract, Lowering, MemoryModel, Values};
use kiln_passes::memory::{CombineMemory, LegaliseMemory};
use kiln_passes::move_code::MoveCode;
use kiln_passes::patch_copies::ForwardPatchCopies;
use kiln_passes::rebuild::{self, RebuildQuery, RebuildScratch};
use kiln_passes::shrink_vectors::ShrinkVectors;
use kiln_passes::sign_changes::FindSignChanges;
use kiln_passes::uniformity::FindUniformity;
use kiln_passes::unread_shared::DropUnreadShared;
use kiln_passes::unroll::Unroll;
use kiln_passes::validate::validate_structure;
use std::sync::LazyLock;

/// Keeps abstract operations as they are, and lacks division and 64-bit sums.
struct Toy;

impl Lowering for Toy {
    fn arithmetic(&self) -> &NativeArithmetic {
        static NATIVE: LazyLock<NativeArithmetic> = LazyLock::new(|| {
            NativeArithmetic::new(|op, ty, _| !matches!((op, ty), (Op::UDiv | Op::FDiv, _) | (Op::IAdd, Type::B64)))
        });
        &NATIVE
    }

    fn begin(&mut self, _: &mut Builder<'_>, _: &Shader) -> Result<()> {
        Ok(())
    }

    fn lower(&mut self, builder: &mut Builder<'_>, inst: &Abstract<'_>, results: &mut Values) -> Result<()> {
        match inst.results.first() {
            Some(&first) => {
                *results = builder.values(inst.inst, inst.source.ty(first), inst.results.len(), inst.operands)
            }
            None => builder.effect(inst.inst, inst.operands),
        }
        Ok(())
    }

    fn end(&mut self, _: &mut Builder<'_>) -> Result<()> {
        Ok(())
    }
}

impl MemoryModel for Toy {
    fn legal_words(&self, op: Op, access: MemoryAccess, uniform: bool, words: u32) -> Option<u32> {
        match access.space {
            _ if access.alignment() < 4 => None,
            Space::Shared => (words <= 2 && words * 4 <= access.alignment()).then_some(words),
            _ if uniform && op == Op::LoadInvariant => Some(words.next_power_of_two()),
            _ => (words <= 4).then_some(words),
        }
    }

    fn offsets_wrap(&self, _: Op, space: Space, _: bool) -> bool {
        space == Space::Shared
    }
}

impl System for Toy {
    const NAME: &'static str = "lower";
    type Query<'a> = RebuildQuery<'a>;
    type Scratch = RebuildScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut RebuildScratch, spare: &mut Shader) -> Result<()> {
        rebuild::lower(shader, spare, scratch, &mut Toy)
    }
}

const PIPELINE: [&dyn AnySystem; 12] = [
    &DeadCode,
    &FindSignChanges,
    &Unroll,
    &ForwardPatchCopies,
    &DropUnreadShared,
    &Toy,
    &DeadCode,
    &FindUniformity,
    &CombineMemory(Toy),
    &LegaliseMemory(Toy),
    &ShrinkVectors(Toy),
    &MoveCode,
];

fn run_validated(system: &dyn AnySystem, shader: &mut Shader, workspace: &mut Workspace) -> Result<()> {
    system.run_in(shader, workspace)?;
    validate_structure(shader, &()).map_err(|error| error.context(system.name()))
}
