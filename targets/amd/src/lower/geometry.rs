//! Geometry shaders. From GFX9 they are merged with the stage before them, and the LDS holds their input vertices.
//!
//! With NGG the LDS also has room for every vertex that the group could emit. Each of those records
//! starts with the primitive that the vertex completes, ready to be exported, or with the null primitive. At the end, one
//! lane for each record exports both.

use super::Lowerer;
use super::geometry_rings::cut_strip;
use super::lds::{is_below, lds_barrier, load_lds, padded_words, scaled, store_lds};
use super::tessellation::shape;
use super::vertex_outputs::export_primitive;
use crate::Amd;
use crate::abi::Argument;
use crate::isa::Generation;
use crate::isa::program::Geometry;
use kiln_engine::ir::{GeometryInfo, Modifiers, Op, Shape};
use kiln_engine::pipeline::Stage;
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::{Builder, Variable};
use kiln_passes::link::emitted_slots;

const MOST_INPUT_VERTICES: u32 = 128;
const MOST_OUTPUT_VERTICES: u32 = 256;
/// Leaves room for the groups of other stages.
const LDS_TARGET: u32 = 28 << 10;
pub(super) const NULL_PRIMITIVE: u32 = 1 << 31;

#[derive(Default)]
pub(super) struct Emitter {
    /// The slots of an emitted vertex.
    pub(super) slots: Vec<u16>,
    first_record: u32,
    /// How many vertices the invocation has emitted, and how many of them belong to its current strip.
    counters: Option<[Variable; 2]>,
}

impl Emitter {
    fn record_bytes(&self) -> u32 {
        4 * padded_words(1 + self.slots.len() as u32)
    }

    fn counters(&self) -> [Variable; 2] {
        self.counters.expect("the geometry shader has begun")
    }
}

impl Lowerer<'_> {
    pub(super) fn begin_geometry(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        let GeometryInfo { input_vertices, output, max_vertices, invocations } = source.info.geometry;
        if input_vertices > 6 || [input_vertices, max_vertices, invocations].contains(&0) {
            return Err(Error::invalid("the geometry shader's primitives have no valid size"));
        }
        let zero = b.uint(0);
        self.emitter.counters = Some([(); 2].map(|()| b.outer_variable(zero, 0)));
        self.emitter.slots = emitted_slots(source);
        let mut state = Geometry {
            input_vertices,
            output: shape(output),
            max_vertices,
            invocations,
            primitives: 1,
            splits_invocations: false,
            vgpr_component_count: 0,
            output_words: 0,
        };
        let input_words = if self.device.merged_stages { padded_words(source.info.input_words.into()) } else { 0 };
        let input_bytes = 4 * input_vertices * input_words;
        let mut lds_bytes = input_bytes;
        if self.abi.is_ngg() {
            let bytes = |invocations: u32| input_bytes + invocations * max_vertices * self.emitter.record_bytes();
            let can_split =
                Amd { device: self.device }.can_split_invocations(source.info.merged_with == Some(Stage::TessEval));
            state.splits_invocations = can_split
                && invocations > 1
                && (invocations * max_vertices > MOST_OUTPUT_VERTICES || bytes(invocations) > LDS_TARGET);
            if !state.splits_invocations {
                let most =
                    (MOST_INPUT_VERTICES / input_vertices).min(MOST_OUTPUT_VERTICES / (invocations * max_vertices));
                state.primitives = most.min(LDS_TARGET / bytes(invocations)).max(1);
            }
            lds_bytes = bytes(if state.splits_invocations { 1 } else { invocations });
        } else {
            self.plan_rings(&mut state, LDS_TARGET / 2 / input_bytes.max(1))?;
        }
        self.emitter.first_record = state.primitives * input_bytes;
        self.vertex_state().geometry = Some(state);
        if !self.abi.is_ngg() {
            self.name_wave(b);
        }
        self.begin_group(b, state.primitives * lds_bytes)
    }

    /// Opens an `if` for one lane per record, and gives that record's address.
    fn begin_records(&mut self, b: &mut Builder<'_>) -> Value {
        let records = self.exporting_lanes(b);
        self.begin_first_lanes(b, records, 0);
        let lane = self.index_in_group(b);
        scaled(b, lane, self.emitter.record_bytes())
    }

    pub(super) fn clear_records(&mut self, b: &mut Builder<'_>) {
        let (address, null) = (self.begin_records(b), b.uint(NULL_PRIMITIVE));
        store_lds(b, address, self.emitter.first_record, null);
        b.end_if();
    }

    pub(super) fn geometry_input(&mut self, b: &mut Builder<'_>, vertex: Value, word: u16) -> Value {
        let mut index = Value::NONE;
        for corner in 0..b.shader.info.geometry.input_vertices {
            let (register, offset, width) = match self.device.generation {
                Generation::Gfx12 => (corner / 3 * 2, corner % 3 * 9, 8),
                _ if self.device.merged_stages => ([0, 1, 4][corner as usize / 2], corner % 2 * 16, 16),
                _ => (corner + u32::from(corner >= 2), 0, 32),
            };
            let indices = self.argument(b, Argument::GeometryInput(register as u8));
            let own = if width == 32 { indices } else { b.extract_bits(indices, offset, width) };
            let corner = b.uint(corner);
            let is_chosen = b.compare(Op::IEq, vertex, corner);
            index = if index.is_some() { b.select(is_chosen, own, index) } else { own };
        }
        if !self.device.merged_stages {
            return self.load_fed(b, index, word);
        }
        let address = scaled(b, index, 4 * padded_words(b.shader.info.input_words.into()));
        load_lds(b, address, 4 * u32::from(word))
    }

    pub(super) fn emit_vertex(&mut self, b: &mut Builder<'_>) {
        let (counters, most) = (self.emitter.counters(), b.shader.info.geometry.max_vertices);
        let [emitted, in_strip] = counters.map(|counter| b.read(counter));
        let has_room = is_below(b, emitted, most);
        if b.as_constant(has_room) == Some(0) {
            return self.slots.fill(Value::NONE);
        }
        let is_guarded = b.as_constant(has_room) != Some(1);
        if is_guarded {
            b.begin_if(has_room, Modifiers::KEEP);
        }
        if self.abi.is_ngg() {
            self.store_record(b, emitted, in_strip);
        } else {
            self.emit_to_ring(b, emitted);
        }
        if is_guarded {
            b.end_if();
        }
        self.slots.fill(Value::NONE);
        for (counter, count) in counters.into_iter().zip([emitted, in_strip]) {
            let next = b.with_uint(Op::IAdd, count, 1);
            b.write(counter, next);
        }
    }

    fn store_record(&mut self, b: &mut Builder<'_>, emitted: Value, in_strip: Value) {
        let lane = self.index_in_group(b);
        let first = scaled(b, lane, b.shader.info.geometry.max_vertices);
        let record = b.binary(Op::IAdd, first, emitted);
        let primitive = self.completed_primitive(b, record, in_strip);
        let (address, start) = match b.as_constant(emitted) {
            Some(emitted) => (first, self.emitter.first_record + emitted as u32 * self.emitter.record_bytes()),
            None => (record, self.emitter.first_record),
        };
        let address = scaled(b, address, self.emitter.record_bytes());
        if b.as_constant(primitive) != Some(NULL_PRIMITIVE.into()) {
            store_lds(b, address, start, primitive);
        }
        for (word, &slot) in (1..).zip(&self.emitter.slots).filter(|&(_, &slot)| self.slot(slot).is_some()) {
            store_lds(b, address, start + 4 * word, self.slot(slot));
        }
    }

    /// The export of the primitive that ends at a record, after `in_strip` other vertices of its strip.
    fn completed_primitive(&mut self, b: &mut Builder<'_>, record: Value, in_strip: Value) -> Value {
        let field = 1 << self.index_bits();
        // How far back each corner lies. Every other triangle swaps the two that do not provoke, to face the same way.
        let (even, odd): (&[u32], &[u32]) = match b.shader.info.geometry.output {
            Shape::Triangles if self.setup.state.provoking_last => (&[2, 1, 0], &[1, 2, 0]),
            Shape::Triangles => (&[2, 1, 0], &[2, 0, 1]),
            Shape::Lines => (&[1, 0], &[1, 0]),
            _ => (&[0], &[0]),
        };
        let fields = |values: &[u32]| values.iter().rev().fold(0, |word, value| word * field + value);
        let (repeated, parity) =
            (b.with_uint(Op::IMul, record, fields(&[1; 3][..even.len()])), b.with_uint(Op::And, in_strip, 1));
        let (is_even, [even_back, odd_back]) = (is_below(b, parity, 1), [even, odd].map(|back| b.uint(fields(back))));
        let back = b.select(is_even, even_back, odd_back);
        let (primitive, null) = (b.binary(Op::ISub, repeated, back), b.uint(NULL_PRIMITIVE));
        let is_incomplete = is_below(b, in_strip, even[0]);
        b.select(is_incomplete, null, primitive)
    }

    pub(super) fn end_primitive(&mut self, b: &mut Builder<'_>) {
        if !self.abi.is_ngg() {
            return cut_strip(b);
        }
        let zero = b.uint(0);
        b.write(self.emitter.counters()[1], zero);
    }

    pub(super) fn end_geometry(&mut self, b: &mut Builder<'_>) -> Result<()> {
        if !self.abi.is_ngg() {
            self.finish_emitting(b);
            return Ok(());
        }
        b.end_if();
        self.allocate_exports(b, 12);
        lds_barrier(b);
        let (address, start) = (self.begin_records(b), self.emitter.first_record);
        let primitive = load_lds(b, address, start);
        for (word, &slot) in (1..).zip(&self.emitter.slots) {
            self.slots[usize::from(slot)] = load_lds(b, address, start + 4 * word);
        }
        export_primitive(b, primitive, Value::NONE);
        self.export_vertex(b)
    }
}
