//! Geometry shaders without NGG, whose vertices pass through rings in memory.
//!
//! Before GFX9 the stage before writes the ESGS ring. On all these chips the geometry shader writes the GSVS ring and
//! tells the hardware of each vertex and each end of a strip, and the copy shader reads the vertices back. The writers'
//! descriptors interleave the lanes, and the readers get the resulting offsets, in words, from the hardware.

use super::Lowerer;
use super::descriptors::load_descriptor;
use super::lds::{finish_stores, scaled};
use super::vertex_outputs::send_message;
use crate::abi::Argument;
use crate::code::native;
use crate::isa;
use crate::isa::control::Buffer;
use crate::isa::program::{Geometry, GeometryRing, UserData};
use crate::select::cache_policy;
use kiln_engine::ir::{MemoryAccess, Op, Space, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Error, Result, Value};
use kiln_passes::build::Builder;

const CUT_MESSAGE: u64 = 0x12;
const EMIT_MESSAGE: u64 = 0x22;
const DONE_MESSAGE: u64 = 3;
/// How many lanes each ring interleaves.
const INPUT_LANES: u32 = 64;
const OUTPUT_LANES: u32 = 16;
/// What a descriptor's stride can span.
const MOST_OUTPUT_WORDS: u32 = (1 << 12) - 1;
const MOST_INPUT_VERTICES: u32 = 255;

impl Lowerer<'_> {
    /// A group is one wave of invocations, of no more primitives than `room` says.
    pub(super) fn plan_rings(&self, state: &mut Geometry, room: u32) -> Result<()> {
        state.output_words = self.emitter.slots.len() as u32;
        let words = state.output_words.saturating_mul(state.max_vertices);
        if words > MOST_OUTPUT_WORDS {
            return Err(Error::limit(format_args!(
                "{words} output components in all of an invocation's vertices; {MOST_OUTPUT_WORDS} fit"
            )));
        }
        let most = (self.wave_size() / state.invocations).min(MOST_INPUT_VERTICES / state.input_vertices);
        state.primitives = most.min(room).max(1);
        Ok(())
    }

    fn geometry_ring(&mut self, b: &mut Builder<'_>, ring: GeometryRing) -> Value {
        let (table, zero) = (self.pointer(b, UserData::GeometryRings), b.uint(0));
        load_descriptor(b, Type::B128, table, zero, 16 * ring as u32)
    }

    /// Only the vector offset and the constant one are interleaved, so the wave's own must stay in its SGPR.
    fn store_interleaved(
        &mut self,
        b: &mut Builder<'_>,
        ring: GeometryRing,
        (index, word): (Value, u32),
        value: Value,
    ) {
        let (descriptor, start) = (self.geometry_ring(b, ring), self.argument(b, Argument::RingOffset));
        let known = b.as_constant(index);
        let bytes = 4 * (word + known.unwrap_or(0) as u32);
        let offset = bytes & self.device.max_buffer_offset;
        let variable = if known.is_some() { b.uint(0) } else { scaled(b, index, 4) };
        let address = b.with_uint(Op::IAdd, variable, bytes - offset);
        let (offen, cache) = (b.as_constant(address) != Some(0), cache_policy(self.device, Op::Store, true, true));
        let control = Buffer { offset, offen, cache, ..Buffer::default() };
        let store = native(Op::ImageStore, isa::Op::buffer_store_dword).with(control.pack());
        b.effect(store, &[descriptor, address, start, value]);
    }

    fn load_interleaved(&mut self, b: &mut Builder<'_>, ring: GeometryRing, vertex: Value, word: u32) -> Value {
        let (descriptor, address) = (self.geometry_ring(b, ring), scaled(b, vertex, 4));
        let access = MemoryAccess {
            offset: 4 * word,
            space: Space::Buffer,
            align_log2: 2,
            coherent: true,
            non_temporal: ring == GeometryRing::ReadOutputs,
            ..MemoryAccess::default()
        };
        b.value(NewInst::from(Op::LoadInvariant).with(access), Type::B32, &[descriptor, address])
    }

    /// Ends a shader on the ES stage.
    pub(super) fn feed_geometry(&mut self, b: &mut Builder<'_>) {
        let zero = b.uint(0);
        for (word, value) in (0..b.shader.info.output_words.into()).zip(self.slots).filter(|(_, value)| value.is_some())
        {
            self.store_interleaved(b, GeometryRing::WriteInputs, (zero, word), value);
        }
    }

    pub(super) fn load_fed(&mut self, b: &mut Builder<'_>, vertex: Value, word: u16) -> Value {
        self.load_interleaved(b, GeometryRing::ReadInputs, vertex, u32::from(word) * INPUT_LANES)
    }

    /// An invocation's part of the ring has the first word of each vertex, then the second of each, and so on.
    pub(super) fn emit_to_ring(&mut self, b: &mut Builder<'_>, emitted: Value) {
        for word in 0..self.emitter.slots.len() {
            let (value, first) =
                (self.slot(self.emitter.slots[word]), word as u32 * b.shader.info.geometry.max_vertices);
            if value.is_some() {
                self.store_interleaved(b, GeometryRing::WriteOutputs, (emitted, first), value);
            }
        }
        send_message(b, EMIT_MESSAGE, &[]);
    }

    /// In the copy shader.
    pub(super) fn load_emitted(&mut self, b: &mut Builder<'_>, word: u16) -> Value {
        let vertex = self.argument(b, Argument::VertexId);
        let first = u32::from(word) * b.shader.info.geometry.max_vertices * OUTPUT_LANES;
        self.load_interleaved(b, GeometryRing::ReadOutputs, vertex, first)
    }

    pub(super) fn finish_emitting(&mut self, b: &mut Builder<'_>) {
        finish_stores(b);
        send_message(b, DONE_MESSAGE, &[]);
        if self.abi.is_merged() {
            b.end_if();
        }
    }

    /// Every message takes the wave's id from M0, for which these shaders have no other use.
    pub(super) fn name_wave(&mut self, b: &mut Builder<'_>) {
        let wave = if self.abi.is_merged() {
            let info = self.argument(b, Argument::WaveInfo);
            b.extract_bits(info, 16, 8)
        } else {
            self.argument(b, Argument::GeometryWave)
        };
        b.effect(native(Op::NativeEffect, isa::Op::s_mov_b32), &[wave]);
    }
}

pub(super) fn cut_strip(b: &mut Builder<'_>) {
    send_message(b, CUT_MESSAGE, &[]);
}
