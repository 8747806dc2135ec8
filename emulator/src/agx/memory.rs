//! Device, threadgroup and stack memory, and the preamble's stores to uniforms and state registers.

use super::machine::Step;
use super::threads::{LANES, Plane, illegal, lanes};
use crate::Fault;
use crate::memory::{load, store};
use kiln_agx_isa::{Atomic, Field, Kind, Op, Operand};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    Device,
    Shared,
    Stack,
}

fn combine(op: Atomic, old: u32, data: u32, expected: u32) -> u32 {
    match op {
        Atomic::Add => old.wrapping_add(data),
        Atomic::Sub => old.wrapping_sub(data),
        Atomic::CompareExchange if old != expected => old,
        Atomic::Exchange | Atomic::CompareExchange => data,
        Atomic::UMin => old.min(data),
        Atomic::UMax => old.max(data),
        Atomic::IMin => (old as i32).min(data as i32) as u32,
        Atomic::IMax => (old as i32).max(data as i32) as u32,
        Atomic::And => old & data,
        Atomic::Or => old | data,
        Atomic::Xor => old ^ data,
    }
}

impl Step<'_, '_> {
    /// Each thread's address, from the last operands.
    fn addresses(&self, space: Space, size: usize) -> Plane {
        let last = self.instruction.operands().len() - 1;
        let indices = self.integers(last, !self.instruction.operands[last].has(Operand::UNSIGNED));
        let bases = if space == Space::Stack { [0; LANES] } else { self.read(last - 1) };
        let scale = if space == Space::Stack { 1 } else { size as i64 } << self.field(Field::Shift);
        std::array::from_fn(|lane| bases[lane].wrapping_add_signed(indices[lane] * scale))
    }

    /// Gives the bytes' value, and replaces it if `update` says so.
    fn access(
        &mut self,
        space: Space,
        lane: usize,
        address: u64,
        size: usize,
        update: impl FnOnce(u64) -> Option<u64>,
    ) -> Result<u64, Fault> {
        let (name, bytes) = match space {
            Space::Device => {
                let old = match self.memory.read(address, size) {
                    // The preamble runs with soft faults.
                    Err(_) if self.in_preamble() && self.instruction.op == Op::Load => {
                        return Ok(self.junk.word().into());
                    }
                    _ if !address.is_multiple_of(size as u64) => return Err(illegal("the address is misaligned")),
                    read => load(read?),
                };
                if let Some(new) = update(old) {
                    store(self.memory.write(address, size)?, new);
                }
                return Ok(old);
            }
            Space::Shared => ("threadgroup", &mut *self.shared),
            Space::Stack => {
                let each = self.threads.stack.len() / LANES;
                ("stack", &mut self.threads.stack[lane * each..][..each])
            }
        };
        match bytes.get_mut(address as usize..).and_then(|rest| rest.get_mut(..size)) {
            Some(_) if !address.is_multiple_of(size as u64) => Err(illegal("the address is misaligned")),
            Some(place) => {
                let old = load(place);
                store(place, update(old).unwrap_or(old));
                Ok(old)
            }
            None if self.forgives_overruns => Ok(0),
            None => Err(Fault::StrayAddress { space: name, address, size }),
        }
    }

    fn transfer(&mut self, space: Space) -> Result<(), Fault> {
        let (data, mask, loads) =
            (self.instruction.operands[0], self.field(Field::Mask), self.instruction.op.info().has_result);
        let size = *[1, 2, 4].get(self.field(Field::Format) as usize).ok_or_else(|| self.unsupported())?;
        let (addresses, mut elements) = (self.addresses(space, size), self.threads.elements(data));
        for lane in lanes(self.threads.active) {
            for (channel, element) in lanes(mask).zip(&mut elements) {
                let address = addresses[lane].wrapping_add((channel * size) as u64);
                element[lane] = self.access(space, lane, address, size, |_| (!loads).then_some(element[lane]))?;
            }
        }
        if loads {
            self.threads.write_elements(data, &elements);
        }
        Ok(())
    }

    fn atomic(&mut self, space: Space) -> Result<(), Fault> {
        let op = Atomic::from_bits(self.field(Field::Atomic)).ok_or_else(|| self.unsupported())?;
        let (addresses, mut values) = (self.addresses(space, 4), self.read(1));
        for lane in lanes(self.threads.active) {
            let (data, expected) = (values[lane] as u32, (values[lane] >> 32) as u32);
            values[lane] = self
                .access(space, lane, addresses[lane], 4, |old| Some(combine(op, old as u32, data, expected).into()))?;
        }
        self.write(|lane| values[lane]);
        Ok(())
    }

    /// The hardware's descriptor at an offset in a heap.
    pub fn descriptor(&self, heap: u64, offset: u64) -> Result<u64, Fault> {
        self.memory.read(heap.wrapping_add(offset), 8).map(load)
    }

    pub fn memory(&mut self) -> Result<(), Fault> {
        let (op, first) = (self.instruction.op, self.instruction.operands[0]);
        match op {
            Op::Load | Op::Store => self.transfer(Space::Device)?,
            Op::LocalLoad | Op::LocalStore => self.transfer(Space::Shared)?,
            Op::StackLoad | Op::StackStore => self.transfer(Space::Stack)?,
            Op::Atomic => self.atomic(Space::Device)?,
            Op::LocalAtomic => self.atomic(Space::Shared)?,
            Op::StackAdjust if first.kind == Kind::Immediate => {
                let bytes = (4 * first.value).min(self.loaded.program.stack_bytes);
                self.threads.stack = self.junk.bytes(LANES * bytes as usize);
            }
            Op::UniformStore | Op::BindTexture | Op::BindSampler if !self.in_preamble() => {
                return Err(illegal("only the preamble writes uniforms and state registers"));
            }
            Op::UniformStore => {
                let (bits, halves) =
                    (self.read(1)[0], &mut self.loaded.uniforms[first.value as usize..][..first.halves.into()]);
                halves.iter_mut().zip(0..).for_each(|(half, index)| *half = (bits >> (16 * index)) as u16);
            }
            Op::BindTexture | Op::BindSampler => {
                let (descriptor, program) = (self.descriptor(self.read(1)[0], self.read(2)[0])?, self.loaded.program);
                let (states, count) = match op {
                    Op::BindTexture => (&mut self.loaded.textures, program.texture_states),
                    _ => (&mut self.loaded.samplers, program.sampler_states),
                };
                if first.value >= count {
                    return Err(Fault::UnallocatedRegister(first.to_string()));
                }
                states[first.value as usize] = descriptor;
            }
            _ => return Err(self.unsupported()),
        }
        Ok(())
    }
}
