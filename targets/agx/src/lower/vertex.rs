//! Vertex fetch, which is plain loads and arithmetic, and the stores of a vertex's outputs.

use super::descriptors::Descriptor;
use super::memory::{Access, scaled_index};
use super::{Lowerer, effect, lacks, preloaded};
use crate::abi::{INSTANCE_ID, VERTEX_ID};
use crate::isa::program::{self, Input, Layout, descriptor};
use crate::isa::{self, Field};
use kiln_engine::ir::*;
use kiln_engine::pipeline::{Numeric, VertexAttribute};
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::Builder;
use smallvec::SmallVec;

/// The hardware does not clamp a point's size, and draws larger ones wrongly.
const LARGEST_POINT: f32 = 511.95;

/// What a shader reads for a channel whose `bits` bits are in `raw`.
fn unpack(b: &mut Builder<'_>, raw: Value, bits: u32, numeric: Numeric) -> Value {
    let signed = matches!(numeric, Numeric::Snorm | Numeric::Sscaled | Numeric::Sint);
    let (zero, width) = (b.uint(0), b.uint(bits));
    let integer = if signed { b.ternary(Op::IBitExtract, raw, zero, width) } else { raw };
    let scaled = b.convert(if signed { Op::IToF } else { Op::UToF }, Type::B32, integer);
    let fraction = b.with_uint(Op::FMul, scaled, (1.0 / ((1u32 << (bits - u32::from(signed))) - 1) as f32).to_bits());
    match numeric {
        Numeric::Uint | Numeric::Sint => integer,
        Numeric::Uscaled | Numeric::Sscaled => scaled,
        Numeric::Unorm | Numeric::Srgb => fraction,
        Numeric::Snorm => b.with_uint(Op::FMax, fraction, (-1f32).to_bits()),
        Numeric::Float => {
            // Floats of 10 and 11 bits are halves without a sign and with a shorter mantissa.
            let aligned = b.with_uint(Op::Shl, raw, 15u32.saturating_sub(bits));
            let half = b.convert(Op::Low, Type::B16, aligned);
            b.convert(Op::FToF, Type::B32, half)
        }
    }
}

impl Lowerer<'_> {
    fn fetch(&mut self, b: &mut Builder<'_>, attribute: &VertexAttribute, offset: u32, element: Element) -> Value {
        let heap = self.input(b, Input::VertexBuffers);
        let buffer = Descriptor { heap, offset: b.uint(attribute.binding.wrapping_mul(Layout::Buffer.bytes())) };
        let id = match attribute.per_instance.then(|| self.setup.state.instance_divisor(attribute.binding)) {
            None => preloaded(b, VERTEX_ID),
            Some(0) => self.input(b, Input::BaseInstance),
            Some(1) => self.instance_index(b),
            Some(divisor) => {
                let (id, base) = (preloaded(b, INSTANCE_ID), self.input(b, Input::BaseInstance));
                let steps = b.with_uint(Op::UDiv, id, divisor);
                b.binary(Op::IAdd, steps, base)
            }
        };
        let (stride, shift) = (buffer.word(b, descriptor::BUFFER_STRIDE), element.bytes().ilog2());
        let offset = attribute.offset.wrapping_add(offset);
        let fields =
            MemoryAccess { offset, space: Space::Buffer, element, align_log2: shift as u8, ..Default::default() };
        let access = Access { op: Op::LoadInvariant, fields, data: &[], ty: Type::B32, results: 1 };
        if self.setup.state.robust_buffer_access {
            let start = b.binary(Op::IMul, id, stride);
            return access.emit_checked(b, buffer, start)[0];
        }
        let elements = b.with_uint(Op::UShr, stride, shift);
        let index = b.binary(Op::IMul, id, elements);
        let (base, start) = (buffer.address(b, descriptor::BUFFER_ADDRESS), scaled_index(b, index, shift));
        access.emit(b, base, start)[0]
    }

    fn channel(&mut self, b: &mut Builder<'_>, attribute: &VertexAttribute, slot: u32) -> Result<Option<Value>> {
        let (format, channel) = (attribute.format, slot - 4 * attribute.location);
        if format.bits[0] >= 32 {
            return Ok((4 * channel < format.bytes()).then(|| self.fetch(b, attribute, 4 * channel, Element::Word)));
        }
        if channel >= format.channels() {
            return Ok(None);
        }
        let place = if format.bgra && channel != 3 { 2 - channel } else { channel } as usize;
        let (first, bits) =
            (format.bits[..place].iter().map(|&bits| u32::from(bits)).sum::<u32>(), format.bits[place].into());
        let raw = match (format.bits[0], format.bytes(), format.numeric) {
            (8, _, numeric) if numeric != Numeric::Srgb => self.fetch(b, attribute, first / 8, Element::Byte),
            (16, ..) => self.fetch(b, attribute, first / 8, Element::Short),
            (10 | 11, 4, _) => {
                let word = self.fetch(b, attribute, 0, Element::Word);
                b.extract_bits(word, first, bits)
            }
            _ => return Err(Error::unsupported(format_args!("the vertex format {format:?}"))),
        };
        Ok(Some(unpack(b, raw, bits, format.numeric)))
    }

    pub(super) fn fetch_vertex(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        let attributes = self.setup.vertex_attributes(&source.info);
        for &inst in source.order.iter().filter(|&&inst| source.op(inst) == Op::LoadInput) {
            let varying = source.immediate::<Varying>(inst);
            if varying.slot >= slot::GENERIC_COUNT {
                return Err(Error::invalid("a vertex shader reads a built-in output as an input"));
            }
            let attribute = attributes.iter().find(|attribute| attribute.covers((varying.slot / 4).into()));
            let fetched = attribute.map(|attribute| self.channel(b, attribute, varying.slot.into()));
            let one = if varying.kind == ScalarKind::Float { 1f32.to_bits() } else { 1 };
            let default = b.uint(if varying.slot % 4 == 3 && !varying.wide { one } else { 0 });
            self.attributes[usize::from(varying.slot)] = fetched.transpose()?.flatten().unwrap_or(default);
        }
        Ok(())
    }

    pub(super) fn store_vertex(&mut self, b: &mut Builder<'_>) -> Result<()> {
        use program::Varying::*;
        if b.shader.info.cull_distances > 0 {
            return Err(lacks("cull distances"));
        }
        if self.setup.state.view_mask != 0 {
            self.slots[usize::from(slot::LAYER)] = self.input(b, Input::ViewIndex);
        }
        let written = |slot: u16| Some(self.slots[usize::from(slot)]).filter(|value| value.is_some());
        let zero = b.uint(0);
        let mut outputs: SmallVec<[_; 32]> =
            (0..4).map(|axis| (Position(axis), written(slot::POSITION + u16::from(axis)).unwrap_or(zero))).collect();
        let is_read = |slot: &u16| self.setup.builtins_read >> (slot - slot::POSITION) & 1 != 0;
        let builtins = [slot::VIEWPORT].into_iter().chain(slot::CLIP_CULL..slot::CLIP_CULL + 8).filter(is_read);
        let mut add = |slot: u16| outputs.extend(written(slot).map(|value| (User(slot), value)));
        let locations = self.slots[..slot::GENERIC_COUNT.into()].as_chunks::<4>().0.iter().zip(0u16..);
        for (_, location) in locations.filter(|(channels, _)| **channels != [Value::NONE; 4]) {
            (4 * location..4 * location + 4).for_each(&mut add);
        }
        builtins.for_each(add);
        if let Some(size) = written(slot::POINT_SIZE) {
            let size = b.with_uint(Op::FMax, size, 1f32.to_bits());
            outputs.push((PointSize, b.with_uint(Op::FMin, size, LARGEST_POINT.to_bits())));
        }
        if written(slot::LAYER).or(written(slot::VIEWPORT)).is_some() {
            let high = b.with_uint(Op::Shl, written(slot::VIEWPORT).unwrap_or(zero), 16);
            outputs.push((LayerAndViewport, b.binary(Op::Or, high, written(slot::LAYER).unwrap_or(zero))));
        }
        let distances = 0..b.shader.info.clip_distances;
        outputs.extend(
            distances.map(|index| (ClipDistance(index), written(slot::CLIP_CULL + u16::from(index)).unwrap_or(zero))),
        );
        for (index, &(_, value)) in outputs.iter().enumerate() {
            let place = b.uint(index as u32);
            effect(b, isa::Op::StoreVarying, Field::Last.is((index + 1 == outputs.len()).into()), &[value, place]);
        }
        self.abi.program.stage =
            program::Stage::Vertex { outputs: outputs.iter().map(|&(varying, _)| varying).collect() };
        Ok(())
    }
}
