//! Mesh shaders, as NGG programs.
//!
//! A group has a lane for each invocation, each vertex and each primitive, whichever are the most. The invocations leave
//! their outputs in the LDS, behind their shared variables, and then each lane exports its own vertex and primitive.

use super::Lowerer;
use super::geometry::NULL_PRIMITIVE;
use super::lds::{finish_stores, is_below, lds_barrier, load_lds, padded_words, scaled, store_lds};
use super::tessellation::shape;
use super::vertex_outputs::{allocate, check_parameter_count, export_parameters, export_primitive};
use crate::abi::Argument;
use crate::isa::program::{Mesh, UserData, Vertex};
use crate::isa::{Generation, Hazard};
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::Builder;

/// What an NGG group can address.
const LDS_LIMIT: u32 = 32 << 10;

/// The group's own words, which come before the outputs: both counts, then these two.
const GROUP_INDEX: u32 = 8;
const RUNNING_WAVES: u32 = 12;
const HEADER_BYTES: u32 = 16;

/// The outputs of all vertices, or of all primitives.
#[derive(Default)]
struct Records {
    slots: Vec<u16>,
    start: u32,
}

impl Records {
    fn stride(&self) -> u32 {
        4 * padded_words(self.slots.len() as u32)
    }

    fn has(&self, slot: u16) -> bool {
        self.slots.binary_search(&slot).is_ok()
    }

    fn locate(&self, b: &mut Builder<'_>, index: Value, slot: u16) -> (Value, u32) {
        let word = self.slots.partition_point(|&other| other < slot) as u32;
        (scaled(b, index, self.stride()), self.start + 4 * word)
    }

    fn load(&self, b: &mut Builder<'_>, index: Value, slot: u16) -> Value {
        if !self.has(slot) {
            return Value::NONE;
        }
        let (address, offset) = self.locate(b, index, slot);
        load_lds(b, address, offset)
    }
}

#[derive(Default)]
pub(super) struct Meshlet {
    /// Of vertices, and of primitives.
    records: [Records; 2],
    header: u32,
    /// Some waves have no invocation, and must still come to each of the shader's barriers.
    has_idle_waves: bool,
    /// Before GFX11: the workgroup's index in the dispatch.
    group_index: Value,
    /// How many the group exports.
    pub(super) vertices: Value,
}

fn load_uniform(b: &mut Builder<'_>, offset: u32) -> Value {
    let zero = b.uint(0);
    let word = load_lds(b, zero, offset);
    b.value(Op::ReadFirstLane, Type::B32, &[word])
}

impl Lowerer<'_> {
    /// Opens an `if` for the first lanes of the group.
    fn begin_lanes(&mut self, b: &mut Builder<'_>, count: Value) {
        let own = self.lanes_among_first(b, count);
        self.begin_first_lanes(b, own, 0);
    }

    /// Gives the outputs their places, and the group its size.
    fn plan_mesh(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<u32> {
        let MeshInfo { output, max_vertices, max_primitives } = source.info.mesh;
        let lanes = source.info.workgroup_invocations().max(max_vertices).max(max_primitives);
        if lanes > Vertex::MOST_IN_GROUP {
            return Err(Error::limit(format_args!("a mesh workgroup of {lanes}; {} fit", Vertex::MOST_IN_GROUP)));
        }
        let meshlet = &mut self.meshlet;
        for &inst in source.order.iter().filter(|&&inst| source.op(inst) == Op::StorePatch) {
            let Varying { slot, per_primitive, .. } = source.immediate(inst);
            meshlet.records[usize::from(per_primitive)].slots.push(slot);
        }
        meshlet.header = source.info.shared_bytes.next_multiple_of(HEADER_BYTES);
        let mut end = meshlet.header + HEADER_BYTES;
        for (records, count) in meshlet.records.iter_mut().zip([max_vertices, max_primitives]) {
            records.slots.sort_unstable();
            records.slots.dedup();
            records.start = end;
            end += count * records.stride();
        }
        if end > LDS_LIMIT {
            return Err(Error::limit(format_args!("{end} bytes of mesh outputs and shared memory; {LDS_LIMIT} fit")));
        }
        (self.abi.program.lds_bytes, b.info().shared_bytes) = (end, end);
        let has = |slot| self.meshlet.records[1].has(slot);
        let mesh = Mesh {
            lanes,
            output: shape(output),
            max_vertices,
            max_primitives,
            primitive_parameters: 0,
            layer: has(slot::LAYER) || self.setup.state.view_mask != 0,
            viewport: has(slot::VIEWPORT),
            shading_rate: has(slot::SHADING_RATE),
        };
        self.vertex_state().mesh = Some(mesh);
        Ok(lanes)
    }

    pub(super) fn begin_mesh(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        let (lanes, invocations) = (self.plan_mesh(b, source)?, source.info.workgroup_invocations());
        let [waves, running] = [lanes, invocations].map(|count| count.div_ceil(self.wave_size()));
        let (mut synchronises, mut reads_group) = (false, false);
        for &inst in &source.order {
            match source.op(inst) {
                Op::Barrier => synchronises |= source.immediate::<Barrier>(inst).execution >= Scope::Workgroup,
                Op::SystemValue => reads_group |= source.immediate::<SystemValue>(inst).builtin == Builtin::WorkgroupId,
                _ => {}
            }
        }
        self.meshlet.has_idle_waves = synchronises && running < waves;
        // Only the group's first lane is told its index.
        let shares_index = reads_group && waves > 1 && self.device.generation < Generation::Gfx11;
        let (header, zero, culls) = (self.meshlet.header, b.uint(0), self.meshlet.records[1].has(slot::IS_CULLED));
        if culls {
            let count = b.uint(source.info.mesh.max_primitives);
            self.begin_lanes(b, count);
            let (primitive, flag) = (self.index_in_group(b), Varying { slot: slot::IS_CULLED, ..Varying::default() });
            self.store_to_mesh(b, primitive, Varying { per_primitive: true, ..flag }, zero);
            b.end_if();
        }
        if shares_index || self.meshlet.has_idle_waves {
            let (one, running) = (b.uint(1), b.uint(running));
            self.begin_lanes(b, one);
            store_lds(b, zero, header + RUNNING_WAVES, running);
            if shares_index {
                let index = self.argument(b, Argument::VertexId);
                store_lds(b, zero, header + GROUP_INDEX, index);
            }
            b.end_if();
        }
        if culls || shares_index || self.meshlet.has_idle_waves {
            lds_barrier(b);
        }
        self.begin_counts(b);
        let invocations = b.uint(invocations);
        self.begin_lanes(b, invocations);
        if shares_index {
            self.meshlet.group_index = load_uniform(b, header + GROUP_INDEX);
        } else if reads_group && self.device.generation < Generation::Gfx11 {
            let index = self.argument(b, Argument::VertexId);
            self.meshlet.group_index = b.value(Op::ReadFirstLane, Type::B32, &[index]);
        }
        Ok(())
    }

    /// The values that a mesh shader gets in another way than a compute shader.
    pub(super) fn mesh_system_value(&mut self, b: &mut Builder<'_>, builtin: Builtin, axis: u8) -> Option<Value> {
        let (index, sizes) = match builtin {
            // The result takes on the bounds of a subgroup's id, which a wave without invocations may exceed.
            Builtin::SubgroupId if b.shader.info.workgroup_invocations() <= self.wave_size() => return Some(b.uint(0)),
            Builtin::SubgroupId => return Some(self.wave_index(b)),
            Builtin::LocalInvocationIndex => return Some(self.index_in_group(b)),
            Builtin::WorkgroupId if self.device.generation >= Generation::Gfx11 => {
                let word = self.argument(b, if axis < 2 { Argument::MeshGroup } else { Argument::AttributeOffset });
                return Some(b.extract_bits(word, 16 * u32::from(axis > 0), 16));
            }
            Builtin::WorkgroupId => {
                (self.meshlet.group_index, [0, 1, 2].map(|axis| self.user(b, UserData::NumWorkgroups(axis))))
            }
            Builtin::LocalInvocationId => {
                (self.index_in_group(b), b.shader.info.workgroup_size.map(|size| b.uint(size)))
            }
            _ => return None,
        };
        let (inner, own) = sizes.split_at(axis.into());
        let rows = inner.iter().fold(index, |rows, &size| b.binary(Op::UDiv, rows, size));
        let is_outermost = own[1..].iter().all(|&size| b.as_constant(size) == Some(1));
        Some(if is_outermost { rows } else { b.binary(Op::URem, rows, own[0]) })
    }

    pub(super) fn store_to_mesh(&mut self, b: &mut Builder<'_>, index: Value, varying: Varying, word: Value) {
        let (address, offset) = self.meshlet.records[usize::from(varying.per_primitive)].locate(b, index, varying.slot);
        store_lds(b, address, offset, word);
    }

    /// The first invocation's counts hold. The hardware wants both to be zero if either is.
    fn settle_counts(&mut self, b: &mut Builder<'_>) -> [Value; 2] {
        let (given, MeshInfo { max_vertices, max_primitives, .. }) = (self.read_counts(b), b.shader.info.mesh);
        let counts = [(given[0], max_vertices), (given[1], max_primitives)].map(|(count, most)| {
            let is_known = b.as_constant(count).is_some();
            let first = if is_known { count } else { b.value(Op::ReadFirstLane, Type::B32, &[count]) };
            b.with_uint(Op::UMin, first, most)
        });
        let (fewer, zero) = (b.binary(Op::UMin, counts[0], counts[1]), b.uint(0));
        let is_empty = is_below(b, fewer, 1);
        counts.map(|count| b.select(is_empty, zero, count))
    }

    /// Closes the invocations' branch, and waits for all of them. Gives the counts.
    fn finish_invocations(&mut self, b: &mut Builder<'_>) -> [Value; 2] {
        let (counts, header, zero) = (self.settle_counts(b), self.meshlet.header, b.uint(0));
        let are_known = counts.iter().all(|&count| b.as_constant(count).is_some());
        let wave = self.wave_index(b);
        let is_first_wave = is_below(b, wave, 1);
        let is_guarded = b.as_constant(is_first_wave).is_none();
        if is_guarded {
            b.begin_if(is_first_wave, Modifiers::KEEP);
        }
        allocate(b, counts[0], counts[1]);
        if !are_known {
            (0..).zip(counts).for_each(|(word, count)| store_lds(b, zero, header + 4 * word, count));
        }
        if is_guarded {
            b.end_if();
        }
        if self.meshlet.has_idle_waves {
            self.release_idle_waves(b);
        } else {
            b.end_if();
            lds_barrier(b);
        }
        if are_known { counts } else { [0, 4].map(|offset| load_uniform(b, header + offset)) }
    }

    /// Idle waves go from barrier to barrier until every wave with invocations has signed off.
    fn release_idle_waves(&mut self, b: &mut Builder<'_>) {
        let (offset, [zero, one]) = (self.meshlet.header + RUNNING_WAVES, [0, 1].map(|number| b.uint(number)));
        let lane = self.lane_id(b);
        let is_first = is_below(b, lane, 1);
        b.begin_if(is_first, Modifiers::KEEP);
        let (space, atomic) = (Space::Shared, AtomicOp::Sub);
        let access = MemoryAccess { offset, space, atomic, align_log2: 2, ..MemoryAccess::default() };
        b.value(NewInst::from(Op::Atomic).with(access), Type::B32, &[zero, zero, one]);
        b.end_if();
        b.end_if();
        let wave = self.wave_index(b);
        let has_run = is_below(b, wave, b.shader.info.workgroup_invocations().div_ceil(self.wave_size()));
        b.begin_loop(Modifiers::KEEP);
        lds_barrier(b);
        let running = load_uniform(b, offset);
        let are_done = is_below(b, running, 1);
        let leaves = b.binary(Op::Or, has_run, are_done);
        b.break_if(leaves);
        b.end_loop();
    }

    /// Opens the branch of the lanes that have a vertex or a primitive, and loads their outputs.
    fn begin_outputs(&mut self, b: &mut Builder<'_>, per_primitive: bool, count: Value) {
        self.begin_lanes(b, count);
        let index = self.index_in_group(b);
        let records = &self.meshlet.records[usize::from(per_primitive)];
        self.slots.fill(Value::NONE);
        for &slot in records.slots.iter().filter(|&&slot| slot < slot::CORNERS) {
            let first_cull = slot::CLIP_CULL + u16::from(b.shader.info.clip_distances);
            let place = slot.checked_sub(slot::CULL).map_or(slot, |distance| first_cull + distance);
            if let Some(value) = self.slots.get_mut(usize::from(place)) {
                *value = records.load(b, index, slot);
            }
        }
    }

    pub(super) fn end_mesh(&mut self, b: &mut Builder<'_>) -> Result<()> {
        let [vertices, primitives] = self.finish_invocations(b);
        self.meshlet.vertices = vertices;
        let first_cull = slot::CLIP_CULL + u16::from(b.shader.info.clip_distances);
        let as_stored = |slot: u16| match (first_cull..slot::CLIP_CULL + 8).contains(&slot) {
            true => slot - first_cull + slot::CULL,
            false => slot,
        };
        let [mut parameters, own] =
            self.meshlet.records.each_ref().map(|records| self.parameters_of(|slot| records.has(as_stored(slot))));
        let uses_ring = self.device.attribute_ring && !own.is_empty();
        // The ring always has a parameter of the vertices before those of the primitives.
        parameters.resize(parameters.len().max(uses_ring.into()), [None; 4]);
        check_parameter_count(parameters.len() + own.len())?;
        if uses_ring {
            self.begin_outputs(b, true, primitives);
            self.store_attributes(b, parameters.len(), &self.parameter_values(&own));
            if self.device.has_hazard(Hazard::AttributeRingWait) {
                finish_stores(b);
            }
            b.end_if();
        }
        self.begin_outputs(b, false, vertices);
        self.export_vertex(b)?;
        self.begin_outputs(b, true, primitives);
        let (indices, state) = (self.primitive_indices(b), self.primitive_state(b));
        export_primitive(b, indices, state);
        if !uses_ring {
            export_parameters(b, parameters.len(), &self.parameter_values(&own));
        }
        b.end_if();
        let state = self.vertex_state();
        state.mesh = state.mesh.map(|mesh| Mesh { primitive_parameters: own.len() as u32, ..mesh });
        state.parameters = [parameters, own].concat();
        Ok(())
    }

    /// An index past the last vertex could hang the hardware.
    fn primitive_indices(&mut self, b: &mut Builder<'_>) -> Value {
        let (index, last) = (self.index_in_group(b), b.with_uint(Op::ISub, self.meshlet.vertices, 1));
        let (records, mut packed) = (&self.meshlet.records[1], b.uint(0));
        for corner in 0..shape(b.shader.info.mesh.output).corners() {
            let given = records.load(b, index, slot::CORNERS + corner as u16);
            if given.is_some() {
                let vertex = b.binary(Op::UMin, given, last);
                let placed = b.with_uint(Op::Shl, vertex, corner * self.index_bits());
                packed = b.binary(Op::Or, packed, placed);
            }
        }
        let is_culled = records.load(b, index, slot::IS_CULLED);
        if is_culled.is_none() {
            return packed;
        }
        let null = b.with_uint(Op::Shl, is_culled, NULL_PRIMITIVE.ilog2());
        b.binary(Op::Or, packed, null)
    }

    /// The layer, the viewport and the shading rate as one word, if there is any of them.
    fn primitive_state(&mut self, b: &mut Builder<'_>) -> Value {
        let [_, mut layer, viewport, mut rate] = self.location(slot::POINT_SIZE);
        if self.setup.state.view_mask != 0 {
            layer = self.user(b, UserData::ViewIndex);
        }
        if rate.is_some() {
            rate = self.hardware_rate(b, rate);
        }
        let layer_at = if self.device.generation >= Generation::Gfx11 { 0 } else { 17 };
        let fields = [(layer, layer_at), (viewport, 20), (rate, 26)].into_iter().filter(|field| field.0.is_some());
        fields.fold(Value::NONE, |word, (value, at)| {
            let placed = b.with_uint(Op::Shl, value, at);
            if word.is_some() { b.binary(Op::Or, word, placed) } else { placed }
        })
    }
}
