//! Buffer accesses, typed and untyped.

use kiln_amd_isa::control::Buffer;
use kiln_amd_isa::{self as isa, Instruction, Location, Program};

use super::transfer::{Landing, Target, Transfer};
use super::{Action, action, has_word};
use crate::amd::descriptor::{self, BufferAddress, BufferView};
use crate::amd::machine::Context;
use crate::amd::wave::{Scalar, Wave};
use crate::float::{F16, F32, Rounding};
use crate::{Fault, Format, IDENTITY, Numeric, Swizzle, Texel};

/// How converted channels lie in registers.
#[derive(Clone, Copy)]
pub struct Channels {
    pub first: Location,
    pub d16: bool,
    /// Two 16-bit channels share a register.
    pub packed: bool,
}

impl Channels {
    fn place(self, index: usize) -> (Location, usize) {
        let (register, half) = if self.d16 && self.packed { (index / 2, index % 2) } else { (index, 0) };
        (self.first.offset(register as u16), 16 * half)
    }

    fn narrow(self, format: Format, value: u32) -> u32 {
        match self.d16 {
            true if format.is_integer() => value & 0xffff,
            true => F16.convert(F32, value.into(), Rounding::TowardZero) as u32,
            false => value,
        }
    }

    /// Writes the channels in rising order.
    pub fn write(self, wave: &mut Wave, lane: usize, format: Format, index: usize, value: u32) {
        let (register, shift) = self.place(index);
        let word = &mut wave.plane_mut(register)[lane];
        *word = self.narrow(format, value) << shift | if shift == 0 { 0 } else { *word };
    }

    fn widen(self, format: Format, value: u32) -> u32 {
        match format.numeric {
            _ if !self.d16 => value,
            Numeric::Uint => value & 0xffff,
            Numeric::Sint => value as i16 as u32,
            _ => F32.convert(F16, (value & 0xffff).into(), Rounding::NearestEven) as u32,
        }
    }

    pub fn read(self, wave: &Wave, lane: usize, format: Format, index: usize) -> u32 {
        let (register, shift) = self.place(index);
        self.widen(format, wave.plane(register)[lane] >> shift)
    }
}

/// Undoes a view's swizzle for a store.
pub fn unswizzle(values: Texel, swizzle: Swizzle) -> Texel {
    let mut texel = [0; 4];
    for (value, channel) in values.into_iter().zip(swizzle).rev() {
        channel.index().into_iter().for_each(|index| texel[index] = value);
    }
    texel
}

#[derive(Clone, Copy)]
struct Typed {
    channels: Channels,
    count: usize,
    loads: bool,
    /// For a load into one half of a register.
    half: Option<Landing>,
    /// Of a store from the high half.
    shift: u32,
    /// MTBUF has its own format and no swizzle.
    format: Option<Format>,
}

impl Typed {
    fn new(instruction: &Instruction, program: &Program) -> Result<Typed, Fault> {
        let (info, control) = (instruction.op.info(), Buffer::unpack(instruction.control));
        let own_format = || {
            descriptor::format(control.data_format as u32, control.numeric_format as u32)
                .ok_or_else(|| Fault::Illegal("the instruction's format does not exist".into()))
        };
        let first = if info.loads { instruction.dst[0] } else { instruction.src[3] };
        let landing = Landing::of(instruction, program);
        Ok(Typed {
            channels: Channels { first, d16: has_word(instruction, "d16"), packed: program.device.packed_d16 },
            count: info.name.rsplit('_').next().map_or(0, str::len),
            loads: info.loads,
            half: info.half.then_some(landing),
            shift: landing.shift,
            format: (info.format == isa::Format::Mtbuf).then(own_format).transpose()?,
        })
    }

    fn run(
        &self,
        wave: &mut Wave,
        context: &mut Context,
        lane: usize,
        view: &BufferView,
        at: BufferAddress,
    ) -> Result<(), Fault> {
        let format = self.format.or(view.format);
        let address = format.and_then(|format| view.locate(at, format.bytes()));
        let format = format.unwrap_or(Format::R32_UINT);
        if !self.loads {
            let read = |index| match self.shift {
                0 => self.channels.read(wave, lane, format, index),
                shift => self.channels.widen(format, wave.plane(self.channels.first)[lane] >> shift),
            };
            let values = std::array::from_fn(|index| if index < self.count { read(index) } else { 0 });
            let texel = unswizzle(values, if self.format.is_some() { IDENTITY } else { view.swizzle });
            return address.map_or(Ok(()), |address| {
                context.memory.write(address, format.bytes()).map(|bytes| format.encode(texel, bytes))
            });
        }
        let texel = address.map(|address| context.memory.read(address, format.bytes())).transpose()?;
        let swizzle = if self.format.is_some() { format.default_swizzle() } else { view.swizzle };
        let texel = format.swizzle(texel.map_or([0; 4], |bytes| format.decode(bytes)), swizzle);
        match self.half {
            Some(landing) => {
                landing.put(&mut wave.plane_mut(self.channels.first)[lane], self.channels.narrow(format, texel[0]))
            }
            None => (0..self.count).for_each(|index| self.channels.write(wave, lane, format, index, texel[index])),
        }
        Ok(())
    }
}

enum Access {
    Typed(Typed),
    Untyped(Transfer),
}

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let [descriptor, vector, scalar, _] = instruction.src;
    let (control, scalar) = (Buffer::unpack(instruction.control), Scalar::word(scalar, instruction.literal)?);
    let access = match has_word(instruction, "format") {
        true => Access::Typed(Typed::new(instruction, program)?),
        false => Access::Untyped(Transfer::new(instruction, program, 3)?),
    };
    let dwords = instruction.dst_dwords(0, program.device, program.wave_size) as u16;
    let residency = (control.tfe && dwords > 0).then(|| instruction.dst[0].offset(dwords - 1));
    action(move |wave, context| {
        if wave.exec() == 0 {
            return Ok(());
        }
        let view = BufferView::decode(wave.words(descriptor), wave.device.generation)?;
        let scalar = scalar.read(wave) as u32;
        for lane in context.access_order(wave.exec()) {
            let offset = if control.offen { wave.plane(vector.offset(control.idxen.into()))[lane] } else { 0 };
            let at = BufferAddress {
                index: control.idxen.then(|| wave.plane(vector)[lane]),
                offset: offset.wrapping_add(control.offset),
                scalar,
                lane: lane as u32,
                pointer: control.addr64.then(|| wave.lane(vector, true, lane)),
            };
            match &access {
                Access::Typed(typed) => typed.run(wave, context, lane, &view, at)?,
                Access::Untyped(transfer) => transfer.run(wave, context, lane, |piece, size| {
                    let at = BufferAddress { offset: at.offset.wrapping_add(piece), ..at };
                    view.locate(at, size).filter(|_| view.is_bound()).map_or(Target::Nowhere, Target::Memory)
                })?,
            }
            residency.into_iter().for_each(|register| wave.plane_mut(register)[lane] = 0);
        }
        Ok(())
    })
}
