//! The frame around a vertex shader: the NGG prologue, and the exports of positions and parameters.
//!
//! An NGG wave holds vertices and primitives in its first lanes, each with its own count. kiln uses the passthrough
//! mode, in which a primitive arrives ready to be exported.

use super::descriptors::load_descriptor;
use super::lds::{finish_stores, lds_barrier};
use super::tessellation::shape;
use super::{Lowerer, export};
use crate::abi::{Argument, VertexPrologue, ngg};
use crate::code::native;
use crate::isa::control::{Buffer, Cache, Export, Scope};
use crate::isa::program::{Channels, Positions, Shape, UserData};
use crate::isa::{self, Generation, Hazard};
use kiln_engine::ir::{MemoryAccess, Modifiers, Op, Space, Type, slot};
use kiln_engine::pipeline::{Stage, Topology};
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::Builder;
use smallvec::SmallVec;

const MOST_PARAMETERS: usize = 32;

pub(super) fn raise_priority(b: &mut Builder<'_>) {
    b.effect(native(Op::NativeEffect, isa::Op::s_setprio).with(ngg::VERTEX_PRIORITY), &[]);
}

/// `m0` is empty where M0 is already set.
pub(super) fn send_message(b: &mut Builder<'_>, message: u64, m0: &[Value]) {
    b.effect(native(Op::NativeEffect, isa::Op::s_sendmsg).with(message), m0);
}

/// Asks for room for an NGG group's exports.
pub(super) fn allocate(b: &mut Builder<'_>, vertices: Value, primitives: Value) {
    let shifted = b.with_uint(Op::Shl, primitives, ngg::REQUESTED_PRIMITIVES);
    let counts = b.binary(Op::IAdd, shifted, vertices);
    send_message(b, ngg::ALLOCATE_MESSAGE, &[counts]);
}

pub(super) fn export_primitive(b: &mut Builder<'_>, indices: Value, state: Value) {
    let control = Export { target: Export::PRIMITIVE, done: true, ..Export::default() };
    export(b, control, [indices, state, Value::NONE, Value::NONE]);
}

pub(super) fn export_parameters(b: &mut Builder<'_>, first: usize, parameters: &[[Value; 4]]) {
    for (index, &channels) in (first..).zip(parameters) {
        export(b, Export { target: Export::PARAM0 + index as u8, ..Export::default() }, channels);
    }
}

pub(super) fn check_parameter_count(count: usize) -> Result<()> {
    match count > MOST_PARAMETERS {
        true => Err(Error::limit(format_args!("{count} output locations; {MOST_PARAMETERS} fit"))),
        false => Ok(()),
    }
}

/// Whether the code so far writes memory that a fragment shader could read.
#[cold]
fn writes_memory(shader: &Shader) -> bool {
    shader.order.iter().any(|&inst| match shader.op(inst) {
        Op::Store | Op::Atomic => {
            !matches!(shader.immediate::<MemoryAccess>(inst).space, Space::Shared | Space::Scratch)
        }
        op => matches!(op, Op::ImageStore | Op::ImageAtomic),
    })
}

impl Lowerer<'_> {
    pub(super) fn begin_vertex(&mut self, b: &mut Builder<'_>) {
        if !self.abi.is_ngg() {
            return raise_priority(b);
        }
        // The stores to the attribute ring run in more lanes than the rest, which takes branches that all systems know of.
        if !self.passes_primitive_id() && !self.device.attribute_ring {
            self.abi.vertex_prologue = VertexPrologue::ToVertexLanes;
            return;
        }
        let wave = self.argument(b, Argument::WaveInfo);
        if self.passes_primitive_id() {
            raise_priority(b);
            if self.abi.gathers_before_allocating() {
                lds_barrier(b);
            }
            self.allocate_exports(b, ngg::GROUP_PRIMITIVES);
            self.begin_first_lanes(b, wave, ngg::WAVE_PRIMITIVES);
            let primitive = self.leave_primitive_id(b);
            export_primitive(b, primitive, Value::NONE);
            b.end_if();
            lds_barrier(b);
        } else {
            self.abi.vertex_prologue = VertexPrologue::PrimitivesOnly;
        }
        self.begin_first_lanes(b, wave, ngg::WAVE_VERTICES);
    }

    /// Asks for room for the group's vertices, and for as many primitives as the field at a bit of its counts says.
    pub(super) fn allocate_exports(&mut self, b: &mut Builder<'_>, primitives_at: u32) {
        let wave = self.argument(b, Argument::WaveInfo);
        let (index, zero) = (b.with_uint(Op::And, wave, ngg::WAVE_INDEX_MASK), b.uint(0));
        let is_first_wave = b.compare(Op::IEq, index, zero);
        b.begin_if(is_first_wave, Modifiers::KEEP);
        let group = self.argument(b, Argument::GroupInfo);
        let (vertices, primitives) = (
            b.extract_bits(group, ngg::GROUP_VERTICES, ngg::GROUP_BITS),
            b.extract_bits(group, primitives_at, ngg::GROUP_BITS),
        );
        allocate(b, vertices, primitives);
        b.end_if();
    }

    /// Holds in its low byte how many lanes of an NGG wave export a vertex.
    pub(super) fn exporting_lanes(&mut self, b: &mut Builder<'_>) -> Value {
        let vertices = match self.stage {
            Stage::Geometry => {
                let group = self.argument(b, Argument::GroupInfo);
                b.extract_bits(group, ngg::GROUP_VERTICES, ngg::GROUP_BITS)
            }
            Stage::Mesh => self.meshlet.vertices,
            _ => return self.argument(b, Argument::WaveInfo),
        };
        self.lanes_among_first(b, vertices)
    }

    /// How many of the group's first `count` lanes are in this wave.
    pub(super) fn lanes_among_first(&mut self, b: &mut Builder<'_>, count: Value) -> Value {
        let wave_index = self.wave_index(b);
        let earlier = b.with_uint(Op::IMul, wave_index, self.wave_size());
        let left = b.binary(Op::ISub, count, earlier);
        let some = b.with_uint(Op::IMax, left, 0);
        b.with_uint(Op::IMin, some, self.wave_size())
    }

    /// The wave's index in the group of a merged program.
    pub(super) fn wave_index(&mut self, b: &mut Builder<'_>) -> Value {
        if self.abi.program.usage().workgroup_size <= self.wave_size() && self.stage == Stage::Mesh {
            return b.uint(0);
        }
        let wave = self.argument(b, Argument::WaveInfo);
        b.extract_bits(wave, 24, 4)
    }

    /// The distance between the vertex indices in the export of a primitive.
    pub(super) fn index_bits(&self) -> u32 {
        if self.device.generation >= Generation::Gfx12 { 9 } else { 10 }
    }

    /// Opens an `if` for as many lanes as the byte at bit `offset` of `counts` says.
    pub(super) fn begin_first_lanes(&mut self, b: &mut Builder<'_>, counts: Value, offset: u32) {
        // A bit field of -1 whose width is the count, which goes in bits 16 to 22.
        let field = b.with_uint(Op::Shl, counts, 16 - offset);
        let lanes = b.value(native(Op::NativeVarying, isa::Op::s_bfe_u64), Type::BOOL, &[field]);
        b.begin_if(lanes, Modifiers::KEEP);
    }

    pub(super) fn export_vertex(&mut self, b: &mut Builder<'_>) -> Result<()> {
        if self.stage == Stage::TessEval && self.fragment_reads_primitive_id() {
            self.slots[usize::from(slot::PRIMITIVE_ID)] = self.primitive_id(b);
        } else if self.passes_primitive_id() {
            self.output_primitive_id(b);
        }
        if self.setup.state.view_mask != 0 && self.stage != Stage::Mesh {
            self.slots[usize::from(slot::LAYER)] = self.user(b, UserData::ViewIndex);
        }
        let parameters = self.parameters_of(|slot| self.slot(slot).is_some());
        check_parameter_count(parameters.len())?;
        // Without parameters, pixel waves can start at the last position. No store may be scheduled behind it.
        if parameters.is_empty() && self.device.generation >= Generation::Gfx10 && writes_memory(b.shader) {
            finish_stores(b);
        }
        let mut values = self.parameter_values(&parameters);
        let positions = if self.device.attribute_ring && !values.is_empty() {
            self.export_with_ring(b, &mut values)
        } else {
            let positions = self.export_positions(b);
            export_parameters(b, 0, &values);
            positions
        };
        if self.abi.is_ngg() && self.abi.starts_without_lanes() {
            b.end_if();
        }
        let vertex = self.vertex_state();
        (vertex.positions, vertex.parameters) = (positions, parameters);
        Ok(())
    }

    /// The parameters that carry the slots that are written, as far as the fragment shader may read them.
    pub(super) fn parameters_of(&self, is_written: impl Fn(u16) -> bool) -> Vec<Channels> {
        let is_read =
            |slot: u16| slot < slot::GENERIC_COUNT || self.setup.builtins_read >> (slot - slot::POSITION) & 1 != 0;
        let channels = |first: u16| -> Channels {
            std::array::from_fn(|channel| {
                Some(first + channel as u16).filter(|&slot| is_written(slot) && is_read(slot))
            })
        };
        let mut parameters = Vec::new();
        for first in (0..slot::PRIMITIVE_ID / 4 + 1).map(|location| 4 * location) {
            if is_written(first) | is_written(first + 1) | is_written(first + 2) | is_written(first + 3) {
                parameters
                    .extend(Some(channels(first)).filter(|&channels| first != slot::POSITION && channels != [None; 4]));
            }
        }
        parameters
    }

    pub(super) fn parameter_values(&self, parameters: &[Channels]) -> SmallVec<[[Value; 4]; 8]> {
        parameters
            .iter()
            .map(|channels| channels.map(|slot| slot.map_or(Value::NONE, |slot| self.slot(slot))))
            .collect()
    }

    /// The ring is much faster where whole cache lines are written, so its stores run in a multiple of eight lanes.
    fn export_with_ring(&mut self, b: &mut Builder<'_>, parameters: &mut [[Value; 4]]) -> Positions {
        let early = (!self.device.has_hazard(Hazard::AttributeRingWait)).then(|| self.export_positions(b));
        b.end_if();
        let builtins = &mut self.slots[usize::from(slot::POSITION)..];
        let late = builtins.iter_mut().filter(|_| early.is_none());
        for value in parameters.as_flattened_mut().iter_mut().chain(late).filter(|value| value.is_some()) {
            let undefined = b.undef(Type::B32);
            *value = b.merge(*value, undefined);
        }
        let wave = self.exporting_lanes(b);
        let padded = b.with_uint(Op::IAdd, wave, 7);
        let lines = b.with_uint(Op::And, padded, 0x78);
        self.begin_first_lanes(b, lines, 0);
        self.store_attributes(b, 0, parameters);
        early.unwrap_or_else(|| {
            b.end_if();
            self.begin_first_lanes(b, wave, 0);
            finish_stores(b);
            self.export_positions(b)
        })
    }

    /// The lane's vertex among those of its NGG group.
    pub(super) fn index_in_group(&mut self, b: &mut Builder<'_>) -> Value {
        let (lane, wave_index) = (self.lane_id(b), self.wave_index(b));
        let earlier = b.with_uint(Op::IMul, wave_index, self.wave_size());
        b.binary(Op::IAdd, earlier, lane)
    }

    /// From GFX11 parameters go to memory, at the vertex's index in its group.
    pub(super) fn store_attributes(&mut self, b: &mut Builder<'_>, first: usize, parameters: &[[Value; 4]]) {
        let (ring, zero) = (self.pointer(b, UserData::AttributeRing), b.uint(0));
        let descriptor = load_descriptor(b, Type::B128, ring, zero, 0);
        let index = self.index_in_group(b);
        let offset = self.argument(b, Argument::AttributeOffset);
        let blocks = b.with_uint(Op::And, offset, 0x7fff);
        let base = b.with_uint(Op::Shl, blocks, 9);
        let cache = match self.device.generation {
            Generation::Gfx12 => Cache { scope: Scope::Device, ..Cache::default() },
            _ => Cache::default(),
        };
        for (place, channels) in (first..).zip(parameters) {
            let [x, y, z, w] = channels.map(|value| if value.is_some() { value } else { b.undef(Type::B32) });
            let control = Buffer { offset: place as u32 * 16, idxen: true, cache, ..Buffer::default() };
            b.effect(
                native(Op::ImageStore, isa::Op::buffer_store_dwordx4).with(control.pack()),
                &[descriptor, index, base, x, y, z, w],
            );
        }
    }

    fn export_positions(&mut self, b: &mut Builder<'_>) -> Positions {
        let mut vectors: SmallVec<[[Value; 4]; 4]> = SmallVec::new();
        let mut position = self.location(slot::POSITION);
        for (channel, value) in position.iter_mut().enumerate().filter(|(_, value)| value.is_none()) {
            *value = b.float(Type::B32, if channel == 3 { 1.0 } else { 0.0 });
        }
        vectors.push(position);

        let [mut size, layer, viewport, rate] = self.location(slot::POINT_SIZE);
        let shape = match self.stage {
            Stage::Geometry => Some(shape(b.shader.info.geometry.output)),
            Stage::Mesh => Some(shape(b.shader.info.mesh.output)),
            _ => self.vertex_state().tessellation.map(|modes| modes.primitive()),
        };
        let state = &self.setup.state;
        let may_take_points = state.topology == Topology::Points || state.unknown.topology;
        if !(state.polygons_as_points || shape.map_or(may_take_points, |shape| shape == Shape::Points)) {
            size = Value::NONE;
        }
        let mut misc = [size, if rate.is_some() { self.hardware_rate(b, rate) } else { rate }, layer, viewport];
        if viewport.is_some() && self.device.generation >= Generation::Gfx9 {
            let shifted = b.with_uint(Op::Shl, viewport, 16);
            misc[2] = if layer.is_some() { b.binary(Op::Or, shifted, layer) } else { shifted };
            misc[3] = Value::NONE;
        }
        vectors.extend(Some(misc).filter(|misc| misc.iter().any(|value| value.is_some())));

        let (clip, cull) = (b.shader.info.clip_distances, b.shader.info.cull_distances);
        let written =
            (0..8).fold(0, |mask, index| mask | u8::from(self.slot(slot::CLIP_CULL + index).is_some()) << index);
        vectors.extend(
            [0, 4]
                .into_iter()
                .filter(|shift| written >> shift & 15 != 0)
                .map(|shift| self.location(slot::CLIP_CULL + shift)),
        );
        for (index, &channels) in vectors.iter().enumerate() {
            // Navi 1x skips the first position if no lane is active and it is not the last, unless it has `vm`.
            let vm = index == 0 && self.device.generation == Generation::Gfx10;
            let control = Export {
                target: Export::POS0 + index as u8,
                done: index + 1 == vectors.len(),
                vm,
                ..Export::default()
            };
            export(b, control, channels);
        }
        let first = |count: u8| ((1u32 << count.min(8)) - 1) as u8;
        Positions {
            point_size: size.is_some(),
            layer: layer.is_some(),
            viewport: viewport.is_some(),
            shading_rate: rate.is_some(),
            clip_mask: written & first(clip),
            cull_mask: written & first(clip.saturating_add(cull)) & !first(clip),
        }
    }

    /// Vulkan has two bits for each axis; the hardware only knows fragments of one or two pixels.
    pub(super) fn hardware_rate(&mut self, b: &mut Builder<'_>, rate: Value) -> Value {
        let shifts = if self.device.generation >= Generation::Gfx11 { [4, 2] } else { [2, 4] };
        [0b1100, 0b0011].into_iter().zip(shifts).fold(b.uint(0), |word, (mask, shift)| {
            let axis = b.with_uint(Op::And, rate, mask);
            let coarse = b.with_uint(Op::UMin, axis, 1);
            let placed = b.with_uint(Op::Shl, coarse, shift);
            b.binary(Op::Or, word, placed)
        })
    }
}
