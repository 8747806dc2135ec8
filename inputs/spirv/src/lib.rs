//! The SPIR-V importer of the kiln shader compiler.
//!
//! One pass indexes the module, and one walk over the entry point writes IR through the optimising builder, inlining
//! calls as it meets them. Types, constants and global variables are worked out when the walk first needs them. Each
//! composite is a flat run of scalar values, and pointers stay symbolic until they are loaded from or stored to.
//!
//! The importer is no validator: it checks a module as far as it takes to give well-formed IR or an error.

/// Returns an `Error::invalid` unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(invalid!($($message)+));
        }
    };
}

macro_rules! invalid {
    ($($message:tt)+) => { $crate::out_of_line(move || kiln_engine::Error::invalid(format_args!($($message)+))) };
}

macro_rules! unsupported {
    ($($message:tt)+) => { $crate::out_of_line(move || kiln_engine::Error::unsupported(format_args!($($message)+))) };
}

/// A `match` on an instruction's opcode as it is in the module, which saves making a `spirv::Op` of it.
macro_rules! by_opcode {
    ($inst:expr; $($($op:ident)|+ => $action:expr,)+ _ => $other:expr,) => {{
        #[expect(non_upper_case_globals)]
        mod number {
            $($(pub const $op: u16 = spirv::Op::$op as u16;)+)+
        }
        match $inst.opcode() {
            $($(number::$op)|+ => $action,)+
            _ => $other,
        }
    }};
}

mod amd_sets;
mod composite;
mod constants;
mod control;
mod cooperative;
mod derivative_groups;
mod dispatch;
mod entry;
mod image;
mod importer;
mod invariance;
pub mod limits;
mod math;
mod module;
mod storage;
mod subgroup;
mod types;

use importer::{Importer, Tables};
use kiln_engine::ir::TileLayout;
use kiln_engine::pipeline::StageSource;
use kiln_engine::{Error, Result, Shader, Workspace};
use kiln_passes::build::{BuildScratch, Builder};
use module::{Module, ModuleMemory};

/// Keeps the making of a message, and the stack that it needs, out of the function that fails.
#[cold]
#[inline(never)]
fn out_of_line(make: impl FnOnce() -> Error) -> Error {
    make()
}

#[derive(Default)]
struct Scratch {
    module: ModuleMemory,
    tables: Tables,
    build: BuildScratch,
}

/// All that an import needs to know of the target.
#[derive(Clone, Copy, Debug, Default)]
pub struct TargetFacts<'a> {
    /// The name of a target that has no cooperative matrices. Their shaders are large, and best refused at once.
    pub without_matrices: Option<&'a str>,
    /// Arithmetic on uniforms runs once for a whole draw, so that a product of matrices costs nothing.
    pub has_preamble: bool,
    /// How to deal cooperative matrices to lanes.
    pub layout: TileLayout,
    /// By default 64 if such subgroups are all full, and otherwise 32.
    pub subgroup_size: Option<u32>,
}

/// A guess at the number of instructions that the import gives.
pub fn expected_size(source: &StageSource) -> usize {
    source.spirv.len() / 8
}

/// Translates one entry point into mid-level IR. `shader` must be freshly reset.
pub fn import(source: &StageSource, shader: &mut Shader, workspace: &mut Workspace) -> Result<()> {
    import_with(source, TargetFacts::default(), shader, workspace)
}

/// As [`import`], for any target's cooperative matrices.
pub fn import_with(
    source: &StageSource,
    target: TargetFacts<'_>,
    shader: &mut Shader,
    workspace: &mut Workspace,
) -> Result<()> {
    let Scratch { module, tables, build } = workspace.scratch();
    let module = Module::index(&source.spirv, module)?;
    let entry = entry::EntryPoint::find(&module, source, &mut shader.info)?;
    tables.reset();
    let ir = Builder::new(shader, build, expected_size(source));
    Importer::new(source, target, entry, module, tables, ir).translate()?;
    tables.storage.settle_emitted_outputs(shader);
    tables.invariance.mark_exact(shader);
    Ok(())
}
