//! Texture reads and image writes, whose operands the lowering has put in order.

use super::Selector;
use super::source::{Source, Sources};
use crate::code::{HALF, WORD, native};
use crate::isa::{self, Control, Dim, Field, Kind, Lod, device};
use kiln_engine::ir::Op;
use kiln_engine::{Inst, Value};
use kiln_passes::lowering::Values;

impl Selector<'_> {
    /// Loads the descriptors that have state registers. The first sampler state is the loader's.
    pub(super) fn bind_states(&mut self) {
        let kinds = [
            (Kind::Texture, isa::Op::BindTexture, self.abi.textures.clone()),
            (Kind::Sampler, isa::Op::BindSampler, self.abi.samplers.clone()),
        ];
        for (first, (kind, op, states)) in (0..).zip(kinds) {
            for (index, (heap, offset)) in (first..).zip(states) {
                let sources = [self.fixed(kind, index, 0), self.fixed(Kind::Uniform, heap, 4), self.immediate(offset)];
                self.emit(native(Op::NativeEffect, op, Control::NONE), &Sources::of(&sources), &[]);
            }
        }
        self.abi.program.texture_states = self.abi.textures.len() as u32;
        self.abi.program.sampler_states = self.abi.samplers.len() as u32 + 1;
    }

    fn texture(&mut self, heap: Value, texture: Value) -> [Source; 2] {
        match self.mid.constant(texture).filter(|_| self.mid.producer(heap) == Op::Undef) {
            Some(state) => [self.fixed(Kind::None, 0, 0), self.fixed(Kind::Texture, state as u16, 0)],
            None => {
                let uniform = self.mid.immediate::<u64>(self.mid.definition(heap)) as u16;
                [self.fixed(Kind::Uniform, uniform, 4), self.register(texture).into()]
            }
        }
    }

    /// The low half of a value, as a register of its own.
    fn half_register(&mut self, value: Value) -> Value {
        if self.register_type(value) == HALF {
            return self.register(value);
        }
        let low = self.small(value);
        self.in_register(low, HALF)
    }

    pub(super) fn image_write_sources(&mut self, operands: &[Value]) -> Sources {
        let (lod, [heap, texture]) = (operands[operands.len() - 1], self.texture(operands[4], operands[5]));
        let lod = if self.mid.constant(lod) == Some(0) { self.immediate(0) } else { self.half_register(lod).into() };
        let data = Sources::default().and_group(&self.registers(&operands[..4]));
        data.and(heap).and(texture).and_group(&self.registers(&operands[6..operands.len() - 1])).and(lod)
    }

    pub(super) fn read_texture(&mut self, inst: Inst) {
        let (mid, mut new) = (self.mid, self.mid.describe(inst));
        let (mut control, operands) = (Control(new.immediate), mid.operands(inst));
        let sampler = match mid.constant(operands[2]) {
            Some(state) => self.fixed(Kind::Sampler, state as u16, 0),
            None => self.low_register(operands[2]),
        };
        let dim = Dim::from_bits(control.get(Field::Dim)).unwrap_or(Dim::D1);
        let (coordinates, rest) = operands[3..]
            .split_at(usize::from(dim.axes() + u8::from(dim.has_index() && !control.has(Field::QueryLod))));
        let (lod, reference) =
            rest.split_at(rest.len() - (control.get(Field::Shadow) + control.get(Field::TexelOffset)) as usize);
        let mut sources =
            Sources::of(&self.texture(operands[0], operands[1])).and(sampler).and_group(&self.registers(coordinates));
        sources = match *lod {
            [] => sources.and(self.immediate(0)),
            [level] => {
                let place = self.plan.places[level];
                if place.is_stored
                    && self.register_type(level) == HALF
                    && u32::from(place.uniform) < device::LOW_UNIFORMS
                {
                    let is_bias = control.get(Field::Lod) == Lod::Bias as u32;
                    control =
                        control.with(Field::Lod, if is_bias { Lod::UniformBias } else { Lod::UniformLevel } as u32);
                    sources.and(self.get(level))
                } else {
                    sources.and(self.half_register(level).into())
                }
            }
            _ => sources.and_group(&self.registers(lod)),
        };
        sources = match *reference {
            [] => sources,
            [offset] if !control.has(Field::Shadow) => sources.and(self.half_register(offset).into()),
            _ => sources.and_group(&self.registers(reference)),
        };
        // The channels that are read come first, but all registers are written.
        let keeps_all = control.has(Field::Gather) || control.has(Field::Sparse);
        let words: Values = mid.results(inst).iter().map(|_| self.out.add_value(WORD)).collect();
        let read = mid.results(inst).iter().enumerate().filter(|&(_, &result)| keeps_all || mid.use_count(result) > 0);
        let mask = read.zip(&words).fold(0, |mask, ((channel, &result), &word)| {
            self.set(result, word.into());
            mask | 1 << channel
        });
        new.immediate = control.with(Field::Mask, mask).0;
        self.emit(new, &sources, &words);
    }
}
