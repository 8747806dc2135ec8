//! What a shader finds in its registers when it starts, and where its descriptors lie. `docs/abi.md` describes it.

use crate::isa::program::{self, Compute, Feeds, Pixel, Stage, UserData, Vertex};
use crate::isa::{Device, Generation, Hazard, Location, Program};
use kiln_engine::pipeline::{Binding, DescriptorKind};

/// The shader resource that the back end's systems hand on to each other.
pub struct Abi {
    /// Filled in system by system; the code comes last.
    pub program: Program,
    /// What the immediate of an `argument` or `lane_argument` indexes.
    pub arguments: Vec<Argument>,
    /// The first SGPR and VGPR that the hardware does not fill.
    pub argument_registers: [u16; 2],
    /// Where the wave's offset into scratch memory arrives, on chips where it does.
    pub scratch_offset: Location,
    /// VGPRs, beyond the allocated ones, whose inactive lanes may be overwritten.
    pub whole_wave_vgprs: u32,
    /// The reserved mask of the lanes that are not helpers, if a fragment shader keeps one.
    pub live_lanes: Location,
    pub vertex_prologue: VertexPrologue,
    /// The moves that copies between registers became.
    pub copies: u32,
}

/// What linearisation puts before the code of an NGG shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VertexPrologue {
    None,
    /// The export of the primitives. The code starts with any lanes active.
    PrimitivesOnly,
    /// After that, the lanes that hold vertices become the active ones.
    ToVertexLanes,
}

/// The fields of an NGG wave's arguments, mostly as their first bits, and the numbers that its prologue needs.
pub mod ngg {
    pub const WAVE_VERTICES: u32 = 0;
    pub const WAVE_PRIMITIVES: u32 = 8;
    pub const WAVE_INDEX_MASK: u32 = 0x0f00_0000;
    pub const GROUP_VERTICES: u32 = 12;
    pub const GROUP_PRIMITIVES: u32 = 22;
    /// The width of both.
    pub const GROUP_BITS: u32 = 9;
    /// Asks for room for exports. M0 holds the vertices, and from `REQUESTED_PRIMITIVES` on the primitives.
    pub const ALLOCATE_MESSAGE: u64 = 9;
    pub const REQUESTED_PRIMITIVES: u32 = 12;
    /// Vertex work goes first, so that pixel waves have something to do.
    pub const VERTEX_PRIORITY: u64 = 3;
}

impl Default for Abi {
    fn default() -> Abi {
        Abi::new(Program::new(&Device::all()[0], Stage::Compute(Compute::default()), 64))
    }
}

/// A value that is in a register at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    User(UserData),
    WorkgroupId(u8),
    /// The wave's index in its workgroup, among other fields.
    WaveInGroup,
    /// What M0 needs for interpolation. Its top bit says that all the wave's pixels are fully covered.
    PrimitiveMask,
    /// Two bits for each quad: which of the hardware's vertices is the first of its triangle in Vulkan's order.
    Rotations,
    /// NGG: the group's vertex and primitive counts.
    GroupInfo,
    /// NGG: the wave's counts, and its index in the group.
    WaveInfo,
    AttributeOffset,
    LocalId(u8),
    VertexId,
    InstanceId,
    /// NGG: the primitive, ready to be exported.
    Primitive,
    /// NGG without passthrough, before GFX12. `Primitive` then holds the other two.
    ThirdVertex,
    PrimitiveId,
    /// Where the group's patches start in their ring, and where their levels start in theirs.
    PatchOffset,
    LevelOffset,
    /// Where the wave's vertices start in the ring that it writes, on the ES stage or on the GS stage without NGG.
    RingOffset,
    /// What a geometry shader that is not merged sends with its messages.
    GeometryWave,
    /// Of a mesh shader from GFX11: its workgroup's x and y. The z is the high half of `AttributeOffset`.
    MeshGroup,
    /// On the LS stage: the vertex's index in its group.
    PatchVertex,
    /// Of a control shader: the patch's index in the draw, then its index in the group with the invocation's.
    HullInput(u8),
    /// Of an evaluation shader: u, v, and the patch's index in the group and in the draw.
    DomainInput(u8),
    /// Of a geometry shader: one of the VGPRs that come before those of its vertices.
    GeometryInput(u8),
    /// One of [`Pixel`]'s input bits, and which of its VGPRs.
    PixelInput(u32, u8),
}

impl Argument {
    pub fn is_per_lane(self) -> bool {
        use Argument::*;
        matches!(self, LocalId(_) | VertexId | InstanceId | Primitive | ThirdVertex | PrimitiveId | PixelInput(..))
            || matches!(self, PatchVertex | HullInput(_) | DomainInput(_) | GeometryInput(_))
    }
}

/// The user SGPRs that every shader has.
const SCRATCH_BASE: [UserData; 2] = [UserData::ScratchBaseLo, UserData::ScratchBaseHi];
/// A merged shader's system SGPRs lie between the scratch base and its other user SGPRs.
const MERGED_SYSTEM_SGPRS: u16 = 6;

/// System values, then pointers, then push constants.
fn user_data_order(data: UserData) -> (u8, u16) {
    use UserData::*;
    match data {
        Unused | ScratchBaseLo | ScratchBaseHi => (0, 0),
        NumWorkgroups(axis) => (1, axis.into()),
        BaseVertex => (2, 0),
        BaseInstance => (2, 1),
        DrawIndex => (2, 2),
        ViewIndex => (2, 3),
        SampleCount => (2, 4),
        TaskEntry => (2, 5),
        SamplePositions => (3, 0),
        AttributeRing => (3, 1),
        VertexBuffers => (3, 2),
        TessellationRings => (3, 3),
        GeometryRings => (3, 4),
        TaskRings => (3, 5),
        DescriptorSetTable => (4, 0),
        DescriptorSet(set) => (4, set.into()),
        PushConstantPointer => (5, 0),
        PushConstant(dword) => (6, dword),
    }
}

impl Abi {
    pub fn new(program: Program) -> Abi {
        Abi {
            program,
            arguments: Vec::new(),
            argument_registers: [0; 2],
            scratch_offset: Location::NONE,
            whole_wave_vgprs: 0,
            live_lanes: Location::NONE,
            vertex_prologue: VertexPrologue::None,
            copies: 0,
        }
    }

    pub fn is_ngg(&self) -> bool {
        matches!(&self.program.stage, Stage::Vertex(vertex) if vertex.ngg)
    }

    /// On GFX10.1 all waves of an NGG group must have started before one asks for room for its exports.
    pub(crate) fn gathers_before_allocating(&self) -> bool {
        self.program.device.generation == Generation::Gfx10
    }

    #[inline]
    pub fn is_merged(&self) -> bool {
        matches!(&self.program.stage, Stage::Vertex(vertex) if vertex.is_merged(self.program.device))
    }

    /// Whether the selected code finds EXEC undefined, and must set it from scratch.
    pub fn starts_without_lanes(&self) -> bool {
        self.is_merged() && self.vertex_prologue != VertexPrologue::ToVertexLanes
    }

    /// How many user SGPRs are left for system values, pointers and push constants.
    pub fn user_sgprs(&self) -> usize {
        let few = matches!(self.program.stage, Stage::Compute(_)) || self.program.device.generation < Generation::Gfx9;
        (if few { 16 } else { 32 }) - if self.is_merged() { 0 } else { SCRATCH_BASE.len() }
    }

    /// Enables the inputs in `used`, and records them in the program. [`Abi::locate`] then finds each.
    pub fn lay_out(&mut self, used: &[Argument]) {
        let (device, merged) = (self.program.device, self.is_merged());
        let user_data = &mut self.program.user_data;
        user_data.clear();
        user_data.extend(SCRATCH_BASE);
        user_data
            .extend(used.iter().filter_map(|used| if let Argument::User(data) = used { Some(*data) } else { None }));
        user_data.sort_by_key(|&data| user_data_order(data));
        user_data.dedup();
        let mut sgprs = user_data.len() as u16;
        let vgprs = match &mut self.program.stage {
            Stage::Compute(compute) => {
                let has = |argument| !device.architected_sgprs && used.contains(&argument);
                compute.workgroup_ids = [0, 1, 2].map(|axis| has(Argument::WorkgroupId(axis)));
                compute.tg_size = has(Argument::WaveInGroup);
                sgprs += compute.workgroup_ids.iter().filter(|&&id| id).count() as u16 + u16::from(compute.tg_size);
                if self.program.wave_size == 32 && device.has_hazard(Hazard::UserSgprInit16) && sgprs < 16 {
                    user_data.resize(user_data.len() + usize::from(16 - sgprs), UserData::Unused);
                    sgprs = 16;
                }
                let last_id = (1..3).rfind(|&axis| used.contains(&Argument::LocalId(axis))).unwrap_or(0);
                let last_axis = compute.workgroup_size.iter().rposition(|&size| size > 1).unwrap_or(0) as u8;
                compute.local_ids = 1 + if device.packed_local_ids { last_axis } else { last_id };
                1 + u16::from(last_id)
            }
            Stage::Vertex(vertex) => {
                let is_domain = vertex.tessellation.is_some() && vertex.hull.is_none();
                vertex.vgpr_component_count = match () {
                    _ if is_domain => 2 + u8::from(used.contains(&Argument::DomainInput(3))),
                    _ if used.contains(&Argument::InstanceId) => instance_id_component(device, vertex),
                    _ => u8::from(vertex.feeds == Some(Feeds::Hull)),
                };
                if vertex.primitive_id && !merged {
                    vertex.vgpr_component_count = vertex.vgpr_component_count.max(2);
                }
                if let Some(geometry) = &mut vertex.geometry {
                    let last = (0..5).rfind(|&index| used.contains(&Argument::GeometryInput(index)));
                    geometry.vgpr_component_count = last.unwrap_or(0).min(3);
                }
                sgprs += if merged { MERGED_SYSTEM_SGPRS } else { system_sgprs(vertex).len() as u16 };
                match () {
                    _ if !merged && vertex.hull.is_some() => 2,
                    _ if !merged && vertex.geometry.is_some() => 8,
                    _ if vertex.mesh.is_some() && device.generation >= Generation::Gfx11 => 1,
                    _ => first_vertex_vgpr(device, vertex) + 1 + u16::from(vertex.vgpr_component_count),
                }
            }
            Stage::Pixel(pixel) => {
                let bit = |used: &Argument| if let Argument::PixelInput(bit, _) = used { *bit } else { 0 };
                pixel.input_enable = used.iter().map(bit).fold(0, |all, bit| all | bit);
                // The hardware hangs without any barycentrics, or with W but no perspective ones.
                let needed = if pixel.input_enable & Pixel::POSITION_W != 0 { 0xf } else { 0x7f };
                if pixel.input_enable & needed == 0 {
                    pixel.input_enable |= Pixel::PERSPECTIVE_CENTER;
                }
                pixel.input_address = pixel.input_enable;
                pixel.loads_provoking_vertex = used.contains(&Argument::Rotations);
                sgprs += 1 + u16::from(pixel.loads_provoking_vertex);
                pixel_vgprs(pixel.input_enable)
            }
        };
        self.scratch_offset = match () {
            _ if device.architected_scratch => Location::NONE,
            _ if merged => Location::sgpr(5),
            _ => Location::sgpr(sgprs),
        };
        self.argument_registers = [sgprs, vgprs];
    }

    pub fn locate(&self, argument: Argument) -> Location {
        let (program, merged) = (&self.program, self.is_merged());
        let user_count = program.user_data.len() as u16;
        match (argument, &program.stage) {
            (Argument::User(data), _) => {
                let index = program.user_data.iter().position(|&known| known == data).expect("it was laid out") as u16;
                Location::sgpr(index + if merged { MERGED_SYSTEM_SGPRS } else { 0 })
            }
            (Argument::WorkgroupId(axis), _) if program.device.architected_sgprs => {
                Location::ttmp([9, 7, 7][axis as usize])
            }
            (Argument::WaveInGroup, _) if program.device.architected_sgprs => Location::ttmp(8),
            (Argument::WorkgroupId(_) | Argument::WaveInGroup, Stage::Compute(compute)) => {
                let axis = if let Argument::WorkgroupId(axis) = argument { axis.into() } else { 3 };
                Location::sgpr(user_count + compute.workgroup_ids[..axis].iter().filter(|&&id| id).count() as u16)
            }
            (_, Stage::Vertex(vertex))
                if !merged && let Some(at) = system_sgprs(vertex).iter().position(|&own| own == Some(argument)) =>
            {
                Location::sgpr(user_count + at as u16)
            }
            (Argument::GroupInfo | Argument::RingOffset, _) => Location::sgpr(2),
            (Argument::WaveInfo, _) => Location::sgpr(3),
            (Argument::AttributeOffset, _) => Location::sgpr(5),
            (Argument::LocalId(axis), _) => Location::vgpr(axis.into()),
            (Argument::Primitive, _) => Location::vgpr(0),
            (Argument::ThirdVertex | Argument::PatchVertex, _) => Location::vgpr(1),
            (Argument::PrimitiveId, _) => Location::vgpr(2 - u16::from(program.device.generation >= Generation::Gfx12)),
            (Argument::HullInput(index) | Argument::GeometryInput(index), _) => Location::vgpr(index.into()),
            (Argument::VertexId | Argument::InstanceId | Argument::DomainInput(_), Stage::Vertex(vertex)) => {
                let component = match argument {
                    Argument::InstanceId => instance_id_component(program.device, vertex),
                    Argument::DomainInput(index) => index,
                    _ => 0,
                };
                Location::vgpr(first_vertex_vgpr(program.device, vertex) + u16::from(component))
            }
            (Argument::PatchOffset, Stage::Vertex(vertex)) => Location::sgpr(if vertex.hull.is_some() { 2 } else { 4 }),
            (Argument::LevelOffset | Argument::MeshGroup, _) => Location::sgpr(4),
            (Argument::PixelInput(bit, index), Stage::Pixel(pixel)) => {
                Location::vgpr(pixel_vgprs(pixel.input_address & (bit - 1)) + u16::from(index))
            }
            (Argument::Rotations, _) => Location::sgpr(user_count + 1),
            _ => Location::sgpr(user_count),
        }
    }
}

/// What follows the user SGPRs of a program that is not merged.
fn system_sgprs(vertex: &Vertex) -> &'static [Option<Argument>] {
    use Argument::*;
    match vertex {
        Vertex { hull: Some(_), .. } => &[Some(PatchOffset), Some(LevelOffset)],
        Vertex { geometry: Some(_), .. } => &[Some(RingOffset), Some(GeometryWave)],
        Vertex { feeds: Some(_), tessellation: Some(_), .. } => &[Some(PatchOffset), None, Some(RingOffset)],
        Vertex { feeds: Some(Feeds::Geometry(_)), .. } => &[Some(RingOffset)],
        Vertex { tessellation: Some(_), .. } => &[None, Some(PatchOffset)],
        _ => &[],
    }
}

fn first_vertex_vgpr(device: &Device, vertex: &Vertex) -> u16 {
    match device.generation {
        _ if vertex.hull.is_some() => 2,
        _ if !vertex.is_merged(device) => 0,
        Generation::Gfx12 => 3,
        _ => 5,
    }
}

fn instance_id_component(device: &Device, vertex: &Vertex) -> u8 {
    match device.generation {
        Generation::Gfx12 => 1,
        generation if generation >= Generation::Gfx10 => 3,
        _ => 1 + u8::from(vertex.hull.is_some() || vertex.feeds == Some(Feeds::Hull)),
    }
}

fn pixel_vgprs(mut inputs: u32) -> u16 {
    let mut count = 0;
    while let Some(&vgprs) = Pixel::INPUT_VGPRS.get(inputs.trailing_zeros() as usize) {
        (count, inputs) = (count + u16::from(vgprs), inputs & (inputs - 1));
    }
    count
}

/// Where the FMASK descriptor and the sampler lie behind a sampled image's.
pub const FMASK_OFFSET: u32 = 32;
pub const COMBINED_SAMPLER_OFFSET: u32 = 80;

/// A descriptor's size and alignment.
fn descriptor_layout(kind: DescriptorKind) -> (u32, u32) {
    match kind {
        DescriptorKind::CombinedImageSampler => (96, 32),
        DescriptorKind::SampledImage | DescriptorKind::InputAttachment => (64, 32),
        DescriptorKind::StorageImage => (32, 32),
        _ => (16, 16),
    }
}

/// Places bindings, which are sorted by set, one after the other in their sets' memory.
pub fn place_bindings(bindings: &[Binding], push_constant_bytes: u32) -> Vec<program::Binding> {
    let (mut current_set, mut set_end, mut dynamic_end) = (0, 0u32, push_constant_bytes.next_multiple_of(16));
    let place = |&Binding { set, binding, kind, count }: &Binding| {
        let (stride, alignment) = descriptor_layout(kind);
        if std::mem::replace(&mut current_set, set) != set {
            set_end = 0;
        }
        let end = if kind.is_dynamic() { &mut dynamic_end } else { &mut set_end };
        let offset = end.saturating_add(alignment - 1) & !(alignment - 1);
        *end = offset.saturating_add(count.saturating_mul(stride));
        program::Binding { set, binding, kind, count, offset, stride }
    };
    bindings.iter().map(place).collect()
}
