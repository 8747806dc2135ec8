//! Vertex fetch.
//!
//! Each vertex buffer has one descriptor, which holds its stride. 32-bit channels are loaded as plain dwords, with one
//! load for neighbours even across attributes. Other formats take a typed load.

use super::Lowerer;
use super::descriptors::load_descriptor;
use crate::abi::Argument;
use crate::code::native;
use crate::isa::control::{Buffer, DataFormat, NumericFormat};
use crate::isa::program::{Stage, UserData};
use crate::isa::{self, Generation};
use kiln_engine::ir::{Op, OpSet, ScalarKind, Type, Varying, slot};
use kiln_engine::pipeline::{Numeric, VertexAttribute};
use kiln_engine::{Error, Result, Shader, Value};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use smallvec::SmallVec;

const TYPED_LOADS: [isa::Op; 4] = {
    use isa::Op::*;
    [tbuffer_load_format_x, tbuffer_load_format_xy, tbuffer_load_format_xyz, tbuffer_load_format_xyzw]
};

#[derive(Clone, Copy)]
pub(super) struct VertexBuffer {
    /// The binding, and whether it advances by instance.
    source: (u32, bool),
    /// The descriptor and the index.
    address: [Value; 2],
}

/// The data format of the first `channels` channels.
fn data_format(bits: [u8; 4], channels: u32) -> Option<DataFormat> {
    use DataFormat::*;
    Some(match (bits, channels) {
        ([10, 10, 10, 2], _) => D2_10_10_10,
        ([11, 11, 10, 0], _) => D10_11_11,
        ([8, ..], 1 | 2 | 4) => [D8, D8_8, D8_8_8_8][channels as usize / 2],
        ([16, ..], 1 | 2 | 4) => [D16, D16_16, D16_16_16_16][channels as usize / 2],
        _ => return None,
    })
}

/// What the start of a binding's buffer is sure to be a multiple of. Vulkan aligns each attribute only to its channels,
/// or to its whole size if it is packed.
fn base_alignment(attributes: &[VertexAttribute], binding: u32) -> u32 {
    let implied = |&VertexAttribute { format, offset, .. }: &VertexAttribute| {
        let bytes = if format.bits[0].is_multiple_of(8) { u32::from(format.bits[0] / 8) } else { format.bytes() };
        1u32 << (bytes | offset | 4).trailing_zeros()
    };
    attributes.iter().filter(|attribute| attribute.binding == binding).map(implied).max().unwrap_or(1)
}

impl Lowerer<'_> {
    pub(super) fn fetch_vertex(&mut self, b: &mut Builder<'_>, source: &Shader) -> Result<()> {
        let mut wanted: SmallVec<[Varying; 32]> = SmallVec::new();
        for inst in source.find_ops(0, const { &OpSet::of(&[Op::LoadInput]) }) {
            wanted.push(source.immediate(inst));
        }
        wanted.sort_unstable_by_key(|varying| varying.slot);
        wanted.dedup_by_key(|varying| varying.slot);
        let attributes = self.setup.vertex_attributes(&source.info);
        // The attribute, byte offset and slot of each plain dword.
        let mut dwords: SmallVec<[(&VertexAttribute, u32, u16); 32]> = SmallVec::new();
        for channels in wanted.chunk_by(|a, b| a.slot / 4 == b.slot / 4) {
            if channels[0].slot >= slot::GENERIC_COUNT {
                return Err(Error::invalid("a vertex shader reads a built-in output as an input"));
            }
            let location = u32::from(channels[0].slot / 4);
            let attribute = attributes.iter().find(|attribute| attribute.covers(location));
            let mut typed = Values::new();
            for varying in channels {
                let channel = u32::from(varying.slot % 4);
                let one = if varying.kind == ScalarKind::Float { 1f32.to_bits() } else { 1 };
                let mut value = b.uint(if channel == 3 && !varying.wide { one } else { 0 });
                match attribute {
                    Some(attribute) if attribute.format.bits[0] >= 32 => {
                        let offset = ((location - attribute.location) * 4 + channel) * 4;
                        if offset < attribute.format.bytes() {
                            dwords.push((attribute, attribute.offset + offset, varying.slot));
                        }
                    }
                    Some(attribute) if channel < attribute.format.channels() => {
                        if typed.is_empty() {
                            typed = self.fetch_typed(b, attribute, base_alignment(&attributes, attribute.binding))?;
                        }
                        value =
                            typed[if attribute.format.bgra && channel != 3 { 2 - channel } else { channel } as usize];
                    }
                    _ => {}
                }
                self.vertex_inputs[usize::from(varying.slot)] = value;
            }
        }
        dwords.sort_by_key(|&(attribute, offset, _)| (attribute.binding, offset));
        let mut rest = dwords.as_slice();
        while let Some(&(attribute, start, _)) = rest.first() {
            let joins = |&&(other, offset, _): &&(&VertexAttribute, u32, u16)| {
                other.binding == attribute.binding && offset - start < 16 && (offset - start).is_multiple_of(4)
            };
            let mut run = &rest[..rest.iter().take_while(joins).count()];
            if !self.device.has(isa::Op::buffer_load_dwordx3) && run[run.len() - 1].1 - start == 8 {
                run = &run[..run.partition_point(|dword| dword.1 - start < 8)];
            }
            let count = (run[run.len() - 1].1 - start) as usize / 4 + 1;
            use isa::Op::*;
            let op = [buffer_load_dword, buffer_load_dwordx2, buffer_load_dwordx3, buffer_load_dwordx4][count - 1];
            let loaded = self.fetch(b, attribute, op, Buffer { offset: start, ..Buffer::default() }, count);
            run.iter().for_each(|&(_, offset, slot)| {
                self.vertex_inputs[usize::from(slot)] = loaded[(offset - start) as usize / 4]
            });
            rest = &rest[run.len()..];
        }
        Ok(())
    }

    fn fetch(
        &mut self,
        b: &mut Builder<'_>,
        attribute: &VertexAttribute,
        op: isa::Op,
        control: Buffer,
        count: usize,
    ) -> Values {
        let source = (attribute.binding, attribute.per_instance);
        let known = self.last_buffer.filter(|buffer| buffer.source == source);
        let buffer = known.unwrap_or_else(|| VertexBuffer { source, address: self.buffer_address(b, attribute) });
        self.last_buffer = Some(buffer);
        let load = native(Op::ImageRead, op).with(Buffer { idxen: true, ..control }.pack());
        b.values(load, Type::B32, count, &buffer.address)
    }

    fn buffer_address(&mut self, b: &mut Builder<'_>, attribute: &VertexAttribute) -> [Value; 2] {
        let Stage::Vertex(vertex) = &mut self.abi.program.stage else { unreachable!("only vertex shaders fetch") };
        let place = vertex.buffers.iter().position(|&binding| binding == attribute.binding).unwrap_or_else(|| {
            vertex.buffers.push(attribute.binding);
            vertex.buffers.len() - 1
        });
        let (table, zero) = (self.pointer(b, UserData::VertexBuffers), b.uint(0));
        let descriptor = load_descriptor(b, Type::B128, table, zero, place as u32 * 16);
        let index = match attribute.per_instance.then(|| self.setup.state.instance_divisor(attribute.binding)) {
            None => self.index_from(b, Argument::VertexId, UserData::BaseVertex),
            Some(0) => self.user(b, UserData::BaseInstance),
            Some(1) => self.index_from(b, Argument::InstanceId, UserData::BaseInstance),
            Some(divisor) => {
                let (id, base) = (self.argument(b, Argument::InstanceId), self.user(b, UserData::BaseInstance));
                let steps = b.with_uint(Op::UDiv, id, divisor);
                b.binary(Op::IAdd, steps, base)
            }
        };
        [descriptor, index]
    }

    fn fetch_typed(&mut self, b: &mut Builder<'_>, attribute: &VertexAttribute, alignment: u32) -> Result<Values> {
        let format = attribute.format;
        let unsupported = || Error::unsupported(format_args!("the vertex format {format:?}"));
        let numeric_format = match format.numeric {
            Numeric::Unorm => NumericFormat::Unorm,
            Numeric::Snorm => NumericFormat::Snorm,
            Numeric::Uscaled => NumericFormat::Uscaled,
            Numeric::Sscaled => NumericFormat::Sscaled,
            Numeric::Uint => NumericFormat::Uint,
            Numeric::Sint => NumericFormat::Sint,
            Numeric::Float => NumericFormat::Float,
            Numeric::Srgb => return Err(unsupported()),
        };
        let (channel_bytes, is_packed) = (u32::from(format.bits[0] / 8), !format.bits[0].is_multiple_of(8));
        // GFX6 and GFX10 need a typed load to be aligned to its whole size.
        let strict = !(Generation::Gfx7..=Generation::Gfx9).contains(&self.device.generation);
        let mut values = Values::new();
        while (values.len() as u32) < format.channels() {
            let (done, left) = (values.len() as u32, format.channels() - values.len() as u32);
            let offset = attribute.offset + done * channel_bytes;
            let aligned = |count: u32| {
                !strict || (alignment | offset | attribute.stride).is_multiple_of((count * channel_bytes).min(4))
            };
            let count = if is_packed {
                left
            } else {
                [4, 2].into_iter().find(|&count| count <= left && aligned(count)).unwrap_or(1)
            };
            let data_format = data_format(format.bits, count).ok_or_else(unsupported)?;
            let control = Buffer { offset, data_format, numeric_format, ..Buffer::default() };
            values.extend(self.fetch(b, attribute, TYPED_LOADS[count as usize - 1], control, count as usize));
        }
        if format.bits[3] == 2 && self.device.generation <= Generation::Gfx8 {
            values[3] = signed_alpha(b, values[3], format.numeric);
        }
        Ok(values)
    }
}

/// Up to GFX8 a two-bit alpha is always read as unsigned.
fn signed_alpha(b: &mut Builder<'_>, alpha: Value, numeric: Numeric) -> Value {
    let bits = match numeric {
        Numeric::Sint => alpha,
        Numeric::Sscaled => b.convert(Op::FToU, Type::B32, alpha),
        // 0, 1/3, 2/3 and 1 happen to have 0, 1, 2 and 3 in the two lowest bits of their exponents.
        Numeric::Snorm => b.with_uint(Op::UShr, alpha, 23),
        _ => return alpha,
    };
    let (zero, two) = (b.uint(0), b.uint(2));
    let signed = b.ternary(Op::IBitExtract, bits, zero, two);
    let float = b.convert(Op::IToF, Type::B32, signed);
    match numeric {
        Numeric::Sint => signed,
        Numeric::Sscaled => float,
        _ => b.with_uint(Op::FMax, float, (-1f32).to_bits()),
    }
}
