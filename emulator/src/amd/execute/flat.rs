//! Global, scratch and flat accesses.

use kiln_amd_isa::control::Flat;
use kiln_amd_isa::{Format, Generation, Instruction, Location, Program, Type};

use super::transfer::{Target, Transfer};
use super::{Action, action, has_word};
use crate::Fault;
use crate::amd::wave::{PRIVATE_APERTURE, SHARED_APERTURE, Scalar};

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let (format, [vector, scalar, ..]) = (instruction.op.info().format, instruction.src);
    let transfer = Transfer::new(instruction, program, 2)?;
    let offset = i64::from(Flat::unpack(instruction.control).offset) as u64;
    let is_scratch = format == Format::Scratch;
    let base = Scalar::new(scalar, if is_scratch { Type::I32 } else { Type::I64 }, 0, false)?;
    let (wide, by_lane) = (!is_scratch && scalar.is_none(), has_word(instruction, "addtid"));
    let (scratch_bytes, generation) = (program.scratch_bytes_per_lane as usize, program.device.generation);
    action(move |wave, context| {
        let (base, lane_count) = (base.read(wave).wrapping_add(offset), wave.size as u64);
        let scratch =
            if generation < Generation::Gfx10 { wave.scalar(Location::FLAT_SCRATCH, true) } else { wave.flat_scratch };
        for lane in context.access_order(wave.exec()) {
            let own =
                if vector.is_some() { wave.lane(vector, wide, lane) } else { 4 * lane as u64 * u64::from(by_lane) };
            let start = base.wrapping_add(own);
            let aperture = match format {
                Format::Scratch => PRIVATE_APERTURE,
                Format::Flat => (start >> 32) as u32,
                _ => 0,
            };
            wave.scoreboard.reached_lds |= aperture == SHARED_APERTURE;
            transfer.run(wave, context, lane, |piece, size| {
                let address = (start as u32).wrapping_add(piece);
                match aperture {
                    SHARED_APERTURE => Target::Lds(address),
                    PRIVATE_APERTURE if address as usize + size > scratch_bytes => {
                        Target::Overrun { space: "scratch", address }
                    }
                    // The lanes' dwords are interleaved.
                    PRIVATE_APERTURE => Target::Memory(
                        (scratch << 16 >> 16)
                            + u64::from(address & !3) * lane_count
                            + 4 * lane as u64
                            + u64::from(address & 3),
                    ),
                    _ => Target::Memory(start.wrapping_add(piece.into())),
                }
            })?;
        }
        Ok(())
    })
}
