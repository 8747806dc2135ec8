//! Tessellation: a hull program, which is a vertex shader and a control shader, and the evaluation shader's inputs.
//!
//! A hull group is one wave of whole patches. Its LDS holds the input vertices and then, for each patch, the levels and
//! any outputs that the control shader reads back. Where both shaders have as many vertices, an invocation's own input
//! stays in its registers, unless the chip runs the two as separate programs. What the evaluation shader reads goes to a ring, patch by patch.

use super::Lowerer;
use super::descriptors::load_descriptor;
use super::lds::{is_below, lds_barrier, load_lds, padded_words, scaled, store_lds, sum};
use super::vertex_outputs::raise_priority;
use crate::abi::Argument;
use crate::code::native;
use crate::isa::control::{self, Buffer, Cache};
use crate::isa::program::{self, Hull, Tessellation, UserData};
use crate::isa::{self, Generation};
use kiln_engine::ir::*;
use kiln_engine::pipeline::Stage;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Inst, Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;

const LEVEL_WORDS: u32 = (slot::PATCH_GENERIC - slot::PATCH) as u32;
const MOST_PATCH_VERTICES: u32 = 32;
/// The part of the patch ring that a group gets.
const RING_BLOCK_BYTES: u32 = 32 << 10;
/// Leaves room for four groups in the LDS.
const LDS_TARGET: u32 = 16 << 10;
/// Before GFX9 a group's levels start with this word, which says that its patches are in the ring.
const CONTROL_WORD: u32 = 1 << 31;

/// A patch as its own words and then those of each vertex.
#[derive(Clone, Copy, Default)]
struct PatchLayout {
    own_words: u32,
    vertex_words: u32,
    vertices: u32,
}

impl PatchLayout {
    fn in_ring(modes: TessellationInfo) -> PatchLayout {
        let has_own = modes.levels_are_read || modes.patch_words != 0;
        let own_words = if has_own { LEVEL_WORDS + u32::from(modes.patch_words) } else { 0 };
        PatchLayout { own_words, vertex_words: modes.vertex_words.into(), vertices: modes.vertices }
    }

    fn bytes(self) -> u32 {
        4 * (self.own_words + self.vertex_words * self.vertices)
    }

    /// The variable and the constant part of a slot's offset, if the layout has that slot.
    fn locate(self, b: &mut Builder<'_>, patch: Value, vertex: Value, slot: u16) -> Option<(Value, u32)> {
        let start = scaled(b, patch, self.bytes());
        if let Some(word) = slot.checked_sub(slot::PATCH).map(u32::from) {
            return (word < self.own_words).then_some((start, 4 * word));
        }
        let (within, word) = (scaled(b, vertex, 4 * self.vertex_words), self.own_words + u32::from(slot));
        (u32::from(slot) < self.vertex_words).then(|| (sum(b, start, within), 4 * word))
    }
}

#[derive(Default)]
pub(super) struct Patches {
    inputs: PatchLayout,
    /// Of the outputs in the LDS, with where they start.
    kept: PatchLayout,
    kept_start: u32,
    /// The vertex shader's words, if each lane goes on as the invocation of the same vertex.
    own_inputs: Option<Vec<Value>>,
    /// The words that pass through the LDS, in the order in which a vertex has them there.
    shared_inputs: Vec<u16>,
}

impl Patches {
    fn place_of_input(&self, word: u16) -> Option<u16> {
        self.shared_inputs.binary_search(&word).ok().map(|place| place as u16)
    }
}

/// Whether a `load_linked` reads the invocation's own vertex.
fn reads_own_vertex(shader: &Shader, load: Inst) -> bool {
    let vertex = shader.operand(load, 0);
    shader.producer(vertex) == Op::SystemValue
        && shader.immediate::<SystemValue>(shader.definition(vertex)).builtin == Builtin::InvocationId
}

pub(super) fn shape(shape: Shape) -> program::Shape {
    match shape {
        Shape::Lines => program::Shape::Lines,
        Shape::Triangles => program::Shape::Triangles,
        Shape::Quads => program::Shape::Quads,
        Shape::Points | Shape::Unspecified => program::Shape::Points,
    }
}

/// The tessellator's state, for a program before or after it.
pub(super) fn modes(info: &Info) -> Result<Option<Tessellation>> {
    let TessellationInfo { domain, spacing, clockwise, point_mode, .. } = info.tessellation;
    let is_tessellated =
        matches!(info.merged_with.unwrap_or(info.stage), Stage::TessEval) || info.stage == Stage::TessControl;
    if is_tessellated && info.tessellation.vertices == 0 {
        return Err(Error::invalid("the shader has not been linked to the stage before it"));
    }
    let spacing = match spacing {
        Spacing::FractionalEven => program::Spacing::FractionalEven,
        Spacing::FractionalOdd => program::Spacing::FractionalOdd,
        _ => program::Spacing::Equal,
    };
    Ok(is_tessellated.then_some(Tessellation { domain: shape(domain), spacing, clockwise, point_mode }))
}

impl Lowerer<'_> {
    pub(super) fn patch_vertices(&self, info: &Info) -> u32 {
        let given = self.setup.state.patch_control_points;
        if self.stage == Stage::TessEval || given == 0 { info.tessellation.vertices } else { given }
    }

    pub(super) fn begin_hull(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        let (modes, input_vertices) = (source.info.tessellation, self.patch_vertices(&source.info));
        if input_vertices > MOST_PATCH_VERTICES {
            return Err(Error::limit(format_args!("a patch of {input_vertices} vertices; {MOST_PATCH_VERTICES} fit")));
        }
        let own_inputs = (input_vertices == modes.vertices && self.device.merged_stages).then(Vec::new);
        let is_shared = |&&inst: &&Inst| {
            source.op(inst) == Op::LoadLinked && !(own_inputs.is_some() && reads_own_vertex(source, inst))
        };
        let mut shared_inputs: Vec<_> =
            source.order.iter().filter(is_shared).map(|&inst| source.immediate::<Varying>(inst).slot).collect();
        if !self.device.merged_stages {
            // A separate vertex program writes all its words.
            shared_inputs = Vec::from_iter(0..source.info.input_words);
        }
        shared_inputs.sort_unstable();
        shared_inputs.dedup();
        let vertex_words = padded_words(shared_inputs.len() as u32);
        let inputs = PatchLayout { own_words: 0, vertex_words, vertices: input_vertices };
        let mut kept = PatchLayout { own_words: LEVEL_WORDS, vertex_words: 0, vertices: modes.vertices };
        for &inst in source.order.iter().filter(|&&inst| source.op(inst) == Op::LoadPatch) {
            let slot = source.immediate::<Varying>(inst).slot;
            match slot.checked_sub(slot::PATCH) {
                Some(word) => kept.own_words = kept.own_words.max(u32::from(word) + 1),
                None => kept.vertex_words = kept.vertex_words.max(u32::from(slot) + 1),
            }
        }
        let patches = (self.wave_size() / input_vertices.max(modes.vertices))
            .min(LDS_TARGET / (inputs.bytes() + kept.bytes()))
            .min(RING_BLOCK_BYTES / PatchLayout::in_ring(modes).bytes().max(1))
            .max(1);
        self.patches = Patches { inputs, kept, kept_start: patches * inputs.bytes(), own_inputs, shared_inputs };
        self.vertex_state().hull = Some(Hull { input_vertices, output_vertices: modes.vertices, patches });
        self.begin_group(b, patches * (inputs.bytes() + kept.bytes()))
    }

    /// Ends a vertex shader on the LS stage.
    pub(super) fn feed_hull(&mut self, b: &mut Builder<'_>) {
        let (vertex, words) = (self.argument(b, Argument::PatchVertex), u32::from(b.shader.info.output_words));
        b.assume_at_most(vertex, self.wave_size() - 1);
        // The hull program claims the LDS.
        b.info().shared_bytes = 4 * padded_words(words) * self.wave_size();
        let address = scaled(b, vertex, 4 * padded_words(words));
        for (word, &value) in (0..words).zip(&self.slots).filter(|(_, value)| value.is_some()) {
            store_lds(b, address, 4 * word, value);
        }
    }

    /// Claims the LDS, and in a merged program opens the branch of the first stage.
    pub(super) fn begin_group(&mut self, b: &mut Builder<'_>, lds_bytes: u32) -> Result<()> {
        if lds_bytes > self.device.lds_limit {
            return Err(Error::limit(format_args!(
                "{lds_bytes} bytes of vertices in the LDS; {} fit",
                self.device.lds_limit
            )));
        }
        (self.abi.program.lds_bytes, b.info().shared_bytes) = (lds_bytes, lds_bytes);
        if self.abi.is_merged() {
            raise_priority(b);
            let wave = self.argument(b, Argument::WaveInfo);
            self.begin_first_lanes(b, wave, 0);
        }
        Ok(())
    }

    /// Hands the first stage's outputs to the second through the LDS.
    pub(super) fn next_stage(&mut self, b: &mut Builder<'_>) {
        self.stage = b.shader.info.stage;
        let (words, is_geometry) = (b.shader.info.input_words, self.stage == Stage::Geometry);
        let (vertex, stride) = match is_geometry {
            true => (self.index_in_group(b), padded_words(words.into())),
            false => (self.lane_id(b), self.patches.inputs.vertex_words),
        };
        let address = scaled(b, vertex, 4 * stride);
        let values = std::mem::replace(&mut self.slots, [Value::NONE; _]);
        for (word, value) in (0..words).zip(values).filter(|(_, value)| value.is_some()) {
            if let Some(place) = if is_geometry { Some(word) } else { self.patches.place_of_input(word) } {
                store_lds(b, address, 4 * u32::from(place), value);
            }
        }
        if let Some(own) = &mut self.patches.own_inputs {
            own.extend(&values[..words.into()]);
            return lds_barrier(b);
        }
        b.end_if();
        if self.abi.is_ngg() {
            self.clear_records(b);
        }
        lds_barrier(b);
        let wave = self.argument(b, Argument::WaveInfo);
        self.begin_first_lanes(b, wave, 8);
    }

    /// The patch's index in its group.
    fn patch(&mut self, b: &mut Builder<'_>) -> Value {
        if self.stage == Stage::TessEval {
            let patch = self.argument(b, Argument::DomainInput(2));
            b.assume_at_most(patch, u8::MAX.into());
            return patch;
        }
        let ids = self.argument(b, Argument::HullInput(1));
        b.extract_bits(ids, 0, 8)
    }

    pub(super) fn invocation_id(&mut self, b: &mut Builder<'_>) -> Value {
        let (argument, offset) = match self.stage {
            Stage::TessControl => (Argument::HullInput(1), 8),
            _ if b.shader.info.geometry.invocations == 1 => return b.uint(0),
            _ if self.device.generation >= Generation::Gfx12 => (Argument::GeometryInput(0), 27),
            _ => (Argument::GeometryInput(if self.device.merged_stages { 3 } else { 7 }), 0),
        };
        let ids = self.argument(b, argument);
        b.extract_bits(ids, offset, 5)
    }

    pub(super) fn primitive_id(&mut self, b: &mut Builder<'_>) -> Value {
        let argument = match self.stage {
            Stage::TessControl => Argument::HullInput(0),
            Stage::TessEval => Argument::DomainInput(3),
            _ => Argument::GeometryInput(if self.device.generation >= Generation::Gfx12 { 1 } else { 2 }),
        };
        self.argument(b, argument)
    }

    pub(super) fn tess_coord(&mut self, b: &mut Builder<'_>, axis: u8) -> Value {
        let [u, v] = [0, 1].map(|axis| self.argument(b, Argument::DomainInput(axis)));
        if axis < 2 || b.shader.info.tessellation.domain != Shape::Triangles {
            return [u, v, b.uint(0)][usize::from(axis)];
        }
        let (both, one) = (b.binary(Op::FAdd, u, v), b.float(Type::B32, 1.0));
        let negated = b.unary(Op::FNeg, both);
        b.binary(Op::FAdd, one, negated)
    }

    /// An access to one of the rings, which other compute units share, with its base and offset.
    fn in_ring(
        &mut self,
        b: &mut Builder<'_>,
        op: Op,
        start: Argument,
        (within, offset): (Value, u32),
    ) -> (NewInst, Values) {
        let (table, zero) = (self.pointer(b, UserData::TessellationRings), b.uint(0));
        let descriptor = load_descriptor(b, Type::B128, table, zero, 16 * u32::from(start == Argument::LevelOffset));
        let start = self.argument(b, start);
        let access =
            MemoryAccess { offset, space: Space::Buffer, align_log2: 2, coherent: true, ..MemoryAccess::default() };
        (NewInst::from(op).with(access), Values::from_slice(&[descriptor, sum(b, start, within)]))
    }

    /// The result of a `load_linked` of the source, if it is still in a register.
    pub(super) fn own_input(&self, b: &mut Builder<'_>, source: &Shader, result: Value) -> Option<Value> {
        let load = source.definition(result);
        let own = self
            .patches
            .own_inputs
            .as_ref()
            .filter(|_| source.op(load) == Op::LoadLinked && reads_own_vertex(source, load))?;
        let value = own[usize::from(source.immediate::<Varying>(load).slot)];
        Some(if value.is_some() { value } else { b.undef(Type::B32) })
    }

    pub(super) fn load_from_patch(&mut self, b: &mut Builder<'_>, op: Op, vertex: Value, slot: u16) -> Value {
        let (layout, start, slot) = match (self.stage, op) {
            (Stage::TessEval, _) => (PatchLayout::in_ring(b.shader.info.tessellation), 0, Some(slot)),
            (_, Op::LoadPatch) => (self.patches.kept, self.patches.kept_start, Some(slot)),
            _ => (self.patches.inputs, 0, self.patches.place_of_input(slot)),
        };
        // An index past the patch gives any value, but must stay inside the LDS.
        let vertex = b.with_uint(Op::UMin, vertex, if op == Op::LoadPatch { u32::MAX } else { layout.vertices - 1 });
        let patch = self.patch(b);
        let Some(place) = slot.and_then(|slot| layout.locate(b, patch, vertex, slot)) else { return b.uint(0) };
        if self.stage != Stage::TessEval {
            return load_lds(b, place.0, start + place.1);
        }
        let (load, operands) = self.in_ring(b, Op::LoadInvariant, Argument::PatchOffset, place);
        b.value(load, Type::B32, &operands)
    }

    pub(super) fn store_to_patch(&mut self, b: &mut Builder<'_>, vertex: Value, slot: u16, word: Value) {
        let (patch, modes) = (self.patch(b), b.shader.info.tessellation);
        if let Some((address, offset)) = self.patches.kept.locate(b, patch, vertex, slot) {
            store_lds(b, address, self.patches.kept_start + offset, word);
        }
        let is_read = modes.levels_are_read || !(slot::PATCH..slot::PATCH_GENERIC).contains(&slot);
        if let Some(place) = PatchLayout::in_ring(modes).locate(b, patch, vertex, slot).filter(|_| is_read) {
            let (store, mut operands) = self.in_ring(b, Op::Store, Argument::PatchOffset, place);
            operands.push(word);
            b.effect(store, &operands);
        }
    }

    /// The first invocation of each patch hands its levels to the tessellator.
    pub(super) fn end_hull(&mut self, b: &mut Builder<'_>) {
        lds_barrier(b);
        let (invocation, zero) = (self.invocation_id(b), b.uint(0));
        let is_first = b.compare(Op::IEq, invocation, zero);
        b.begin_if(is_first, Modifiers::KEEP);
        let [outer, inner] =
            self.vertex_state().tessellation.map_or([0; 2], |modes| modes.levels().map(|count| count as u16));
        let slots = (slot::PATCH..slot::PATCH + outer).chain(slot::INNER_LEVELS..slot::INNER_LEVELS + inner);
        let mut levels: Values = slots.map(|slot| self.load_from_patch(b, Op::LoadPatch, zero, slot)).collect();
        // The hardware takes the levels of lines in the other order.
        if inner == 0 {
            levels.reverse();
        }
        let patch = self.patch(b);
        let within = scaled(b, patch, 4 * levels.len() as u32);
        let has_control_word = self.device.generation < Generation::Gfx9;
        for (offset, words) in (4 * u32::from(has_control_word)..).step_by(16).zip(levels.chunks(4)) {
            self.store_levels(b, (within, offset), words);
        }
        if has_control_word {
            let (is_first_patch, word) = (is_below(b, patch, 1), b.uint(CONTROL_WORD));
            b.begin_if(is_first_patch, Modifiers::KEEP);
            self.store_levels(b, (within, 0), &[word]);
            b.end_if();
        }
        b.end_if();
        if self.abi.is_merged() {
            b.end_if();
        }
    }

    fn store_levels(&mut self, b: &mut Builder<'_>, place: (Value, u32), words: &[Value]) {
        let (mut store, mut operands) = self.in_ring(b, Op::Store, Argument::LevelOffset, place);
        // On GFX12 the tessellator reads past the device's cache.
        if self.device.generation >= Generation::Gfx12 {
            use isa::Op::*;
            let sizes = [buffer_store_dword, buffer_store_dwordx2, buffer_store_dwordx3, buffer_store_dwordx4];
            let cache = Cache { scope: control::Scope::System, ..Cache::default() };
            let control = Buffer { offset: place.1, offen: true, cache, ..Buffer::default() };
            store = native(Op::ImageStore, sizes[words.len() - 1]).with(control.pack());
            operands.push(b.uint(0));
        }
        operands.extend_from_slice(words);
        b.effect(store, &operands);
    }
}
