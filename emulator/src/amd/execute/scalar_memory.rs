//! Scalar loads.

use kiln_amd_isa::control::Smem;
use kiln_amd_isa::{Instruction, Op, Program};

use super::transfer::{Target, extend, size_of};
use super::{Action, action, has_word, simple, unsupported};
use crate::Fault;
use crate::amd::descriptor::BufferView;
use crate::amd::wave::Scalar;

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let Instruction { op, dst: [dst, _], src: [base, offset, ..], .. } = *instruction;
    if matches!(op, Op::s_memtime | Op::s_memrealtime) {
        return simple(move |wave| wave.set_scalar(dst, true, wave.executed));
    }
    let (bytes, signed) = size_of(instruction).ok_or_else(|| unsupported(instruction))?;
    let (offset, immediate) = (Scalar::word(offset, instruction.literal)?, Smem::unpack(instruction.control).offset);
    let (is_buffer, generation, size) = (has_word(instruction, "buffer"), program.device.generation, bytes.min(4));
    action(move |wave, context| {
        let offset = offset.read(wave).wrapping_add_signed(immediate.into());
        let (address, limit) = match is_buffer {
            true => BufferView::decode(wave.words(base), generation)?.scalar_range(),
            false => (wave.scalar(base, true), u64::MAX),
        };
        for word in 0..bytes.div_ceil(4) {
            // The low bits of an address are ignored.
            let aligned = |value: u64| value & !(size as u64 - 1);
            let offset = offset.wrapping_add(4 * word as u64);
            let in_bounds = aligned(offset).saturating_add(size as u64) <= limit;
            let target =
                if in_bounds { Target::Memory(aligned(address.wrapping_add(offset))) } else { Target::Nowhere };
            let value = extend(context.load(target, size)?, size, signed);
            wave.set_scalar(dst.offset(word as u16), false, value.into());
        }
        Ok(())
    })
}
