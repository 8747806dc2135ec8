//! The entry point and its execution modes.

use crate::derivative_groups::DerivativeGroup;
use crate::importer::Importer;
use crate::limits;
use crate::module::{Instruction, List, Module};
use kiln_engine::Result;
use kiln_engine::ir::{GeometryInfo, Info, MeshInfo, Modifiers, Shape, Spacing, TessellationInfo};
use kiln_engine::pipeline::{Stage, StageSource};
use spirv::{ExecutionMode, ExecutionModel, FPFastMathMode};

/// The freedoms that the optimiser takes with any float operation that is not exact.
const INEXACT: FPFastMathMode = FPFastMathMode::ALLOW_CONTRACT.union(FPFastMathMode::ALLOW_REASSOC);
const IGNORES_SPECIALS: FPFastMathMode =
    FPFastMathMode::NOT_NAN.union(FPFastMathMode::NOT_INF).union(FPFastMathMode::NSZ);
pub const ALL_FREEDOMS: FPFastMathMode = INEXACT.union(IGNORES_SPECIALS);

#[derive(Clone, Copy)]
pub struct EntryPoint<'a> {
    pub function: u32,
    pub interface: &'a [u32],
    /// Halves must be rounded to the nearest, where otherwise any rounding will do.
    pub rounds_halves_to_even: bool,
    pub derivative_group: Option<DerivativeGroup>,
}

fn stage_of(model: u32) -> Option<Stage> {
    Some(match ExecutionModel::from_u32(model)? {
        ExecutionModel::Vertex => Stage::Vertex,
        ExecutionModel::TessellationControl => Stage::TessControl,
        ExecutionModel::TessellationEvaluation => Stage::TessEval,
        ExecutionModel::Geometry => Stage::Geometry,
        ExecutionModel::TaskEXT | ExecutionModel::TaskNV => Stage::Task,
        ExecutionModel::MeshEXT | ExecutionModel::MeshNV => Stage::Mesh,
        ExecutionModel::Fragment => Stage::Fragment,
        ExecutionModel::GLCompute => Stage::Compute,
        _ => return None,
    })
}

/// The bit of a float width in `Info::preserve_specials` and `Info::must_flush`.
fn width_bit(width: u32) -> u8 {
    ((width / 16) & 7) as u8
}

fn modes<'a>(
    module: &Module<'_>,
    words: &'a [u32],
    function: u32,
) -> impl Iterator<Item = (ExecutionMode, Instruction<'a>)> {
    let all = Instruction::all(words, &module.lists[List::ExecutionModes]);
    all.filter(move |inst| inst.word(0) == function)
        .filter_map(|inst| Some((ExecutionMode::from_u32(inst.word(1))?, inst)))
}

fn apply_geometry_mode(mode: ExecutionMode, operand: u32, geometry: &mut GeometryInfo) {
    use ExecutionMode::*;
    match mode {
        InputPoints => geometry.input_vertices = 1,
        InputLines => geometry.input_vertices = 2,
        Triangles => geometry.input_vertices = 3,
        InputLinesAdjacency => geometry.input_vertices = 4,
        InputTrianglesAdjacency => geometry.input_vertices = 6,
        OutputPoints => geometry.output = Shape::Points,
        OutputLineStrip => geometry.output = Shape::Lines,
        OutputTriangleStrip => geometry.output = Shape::Triangles,
        OutputVertices => geometry.max_vertices = operand,
        Invocations => geometry.invocations = operand,
        _ => {}
    }
}

fn apply_mesh_mode(mode: ExecutionMode, operand: u32, mesh: &mut MeshInfo) {
    use ExecutionMode::*;
    match mode {
        OutputPoints => mesh.output = Shape::Points,
        OutputLinesEXT => mesh.output = Shape::Lines,
        OutputTrianglesEXT => mesh.output = Shape::Triangles,
        OutputVertices => mesh.max_vertices = operand,
        OutputPrimitivesEXT => mesh.max_primitives = operand,
        _ => {}
    }
}

fn apply_tessellation_mode(mode: ExecutionMode, operand: u32, tessellation: &mut TessellationInfo) {
    use ExecutionMode::*;
    match mode {
        Isolines => tessellation.domain = Shape::Lines,
        Triangles => tessellation.domain = Shape::Triangles,
        Quads => tessellation.domain = Shape::Quads,
        SpacingEqual => tessellation.spacing = Spacing::Equal,
        SpacingFractionalEven => tessellation.spacing = Spacing::FractionalEven,
        SpacingFractionalOdd => tessellation.spacing = Spacing::FractionalOdd,
        VertexOrderCw => tessellation.clockwise = true,
        PointMode => tessellation.point_mode = true,
        OutputVertices => tessellation.vertices = operand,
        _ => {}
    }
}

impl<'a> EntryPoint<'a> {
    /// Finds the entry point, and records the modes that need no constants.
    pub fn find(module: &Module<'_>, source: &'a StageSource, info: &mut Info) -> Result<EntryPoint<'a>> {
        let mut all = Instruction::all(&source.spirv, &module.lists[List::EntryPoints]);
        let named = |inst: &Instruction<'_>| source.entry.as_ref().is_none_or(|name| inst.string(2).eq(name.bytes()));
        let Some(inst) = all.find(|inst| stage_of(inst.word(0)) == Some(source.stage) && named(inst)) else {
            let name = source.entry.as_ref().map(|name| format!(" named `{name}`")).unwrap_or_default();
            return Err(invalid!("the module has no {} entry point{name}", source.stage.name()));
        };
        if matches!(ExecutionModel::from_u32(inst.word(0)), Some(ExecutionModel::TaskNV | ExecutionModel::MeshNV)) {
            return Err(unsupported!("the task and mesh shaders of SPV_NV_mesh_shader"));
        }
        info.stage = source.stage;
        let interface = inst.after_string(2);
        let mut entry =
            EntryPoint { function: inst.word(1), interface, rounds_halves_to_even: false, derivative_group: None };
        for (mode, inst) in modes(module, &source.spirv, entry.function) {
            entry.apply_mode(mode, inst.word(2), info)?;
        }
        if source.stage == Stage::Geometry {
            let GeometryInfo { input_vertices, output, max_vertices, invocations } = &mut info.geometry;
            ensure!(*input_vertices != 0 && *output != Shape::Unspecified, "the input or output primitive is missing");
            (*max_vertices, *invocations) = ((*max_vertices).max(1), (*invocations).max(1));
            limits::EMITTED_VERTICES.check(*max_vertices as usize)?;
            limits::GEOMETRY_INVOCATIONS.check(*invocations as usize)?;
        }
        if source.stage == Stage::Mesh {
            ensure!(info.mesh.output != Shape::Unspecified, "the output primitive is missing");
            limits::MESH_OUTPUTS.check(info.mesh.max_vertices.max(info.mesh.max_primitives) as usize)?;
        }
        limits::PATCH_VERTICES.check(info.tessellation.vertices as usize)?;
        Ok(entry)
    }

    fn apply_mode(&mut self, mode: ExecutionMode, operand: u32, info: &mut Info) -> Result<()> {
        use ExecutionMode::*;
        let fp_mode = &mut info.fp_mode;
        let (keep_denormals, toward_zero) = match operand {
            32 => (&mut fp_mode.keep_denormals_32, &mut fp_mode.toward_zero_32),
            _ => (&mut fp_mode.keep_denormals_16_64, &mut fp_mode.toward_zero_16_64),
        };
        match mode {
            EarlyFragmentTests => info.fragment.early_tests = true,
            RequireFullQuadsKHR | MaximallyReconvergesKHR => info.fragment.full_quads = info.stage == Stage::Fragment,
            DenormPreserve => *keep_denormals = true,
            DenormFlushToZero => {
                *keep_denormals = false;
                info.must_flush |= width_bit(operand);
            }
            SignedZeroInfNanPreserve => info.preserve_specials |= width_bit(operand),
            RoundingModeRTZ => *toward_zero = true,
            RoundingModeRTE => self.rounds_halves_to_even |= operand == 16,
            PostDepthCoverage => info.fragment.post_depth_coverage = true,
            DerivativeGroupLinearKHR if info.stage.has_workgroups() => {
                self.derivative_group = Some(DerivativeGroup::Row)
            }
            DerivativeGroupQuadsKHR if info.stage.has_workgroups() => {
                self.derivative_group = Some(DerivativeGroup::Square)
            }
            Xfb => return Err(unsupported!("transform feedback")),
            _ if info.stage == Stage::Geometry => apply_geometry_mode(mode, operand, &mut info.geometry),
            _ if info.stage == Stage::Mesh => apply_mesh_mode(mode, operand, &mut info.mesh),
            _ if matches!(info.stage, Stage::TessControl | Stage::TessEval) => {
                apply_tessellation_mode(mode, operand, &mut info.tessellation);
            }
            // Vulkan's origin is always at the upper left, and drivers ignore a mode that says otherwise.
            _ => {}
        }
        Ok(())
    }
}

impl Importer<'_> {
    /// Records the execution modes whose operands are constants.
    pub fn apply_constant_modes(&mut self) -> Result<()> {
        let mut size = [0; 3];
        for inst in self.listed(List::ExecutionModes) {
            match ExecutionMode::from_u32(inst.word(1)).filter(|_| inst.word(0) == self.entry.function) {
                Some(ExecutionMode::LocalSize) => size = [2, 3, 4].map(|index| inst.word(index)),
                Some(ExecutionMode::LocalSizeId) => {
                    for (axis, size) in size.iter_mut().enumerate() {
                        *size = self.literal(inst.word(2 + axis))?;
                    }
                }
                Some(ExecutionMode::FPFastMathDefault) => {
                    let width = self.type_of(inst.word(2))?.scalar.bits();
                    let allowed = FPFastMathMode::from_bits_retain(self.literal(inst.word(3))?);
                    self.float_flags = self.float_flags | Modifiers::EXACT.when(!allowed.contains(INEXACT));
                    if !allowed.contains(IGNORES_SPECIALS) {
                        self.ir.info().preserve_specials |= width_bit(width);
                    }
                }
                _ => {}
            }
        }
        self.ir.float_flags = self.float_flags;
        if !self.source.stage.has_workgroups() {
            return Ok(());
        }
        if self.module.facts.workgroup_size != 0 {
            let constant = self.vector_of(self.module.facts.workgroup_size, crate::types::Scalar::I32, 3)?;
            size = std::array::from_fn(|axis| self.ir.as_constant(constant[axis]).unwrap_or(0) as u32);
        }
        ensure!(!size.contains(&0), "the workgroup size is missing or zero");
        self.ir.info().workgroup_size = size;
        limits::WORKGROUP_INVOCATIONS.check(self.ir.info().workgroup_invocations() as usize)?;
        self.check_derivative_groups()
    }
}
