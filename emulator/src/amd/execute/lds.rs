//! Accesses to the workgroup's shared memory.

use kiln_amd_isa::control::Ds;
use kiln_amd_isa::{Generation, Instruction, Program};

use super::transfer::{Target, Transfer};
use super::{Action, action, has_word};
use crate::Fault;

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let (info, device) = (instruction.op.info(), program.device);
    let Ds { offset0, offset1 } = Ds::unpack(instruction.control);
    let first = Transfer::new(instruction, program, 1)?;
    let mut parts = vec![(first, u32::from(offset0))];
    if info.pair {
        let stride = first.bytes() as u32 * if info.name.contains("st64") { 64 } else { 1 };
        let mut second = Transfer::new(instruction, program, 2)?;
        if let Transfer::Load { register, bytes, .. } = &mut second {
            *register = register.offset(*bytes as u16 / 4);
        }
        parts = vec![(first, u32::from(offset0) * stride), (second, u32::from(offset1) * stride)];
    }
    let (address, by_lane) = (instruction.src[0], has_word(instruction, "addtid"));
    let aligned = device.generation < Generation::Gfx9 || info.atomic;
    let alignment = if aligned { first.bytes().next_power_of_two() as u32 } else { 1 };
    action(move |wave, context| {
        let limit = if device.lds_needs_m0 { wave.m0() } else { u32::MAX };
        for lane in context.access_order(wave.exec()) {
            let base = if by_lane { (wave.m0() & 0xffff) + 4 * lane as u32 } else { wave.plane(address)[lane] };
            for (transfer, offset) in &parts {
                let start = base.wrapping_add(*offset);
                if start & (alignment - 1) != 0 {
                    return Err(Fault::Illegal(format!("LDS address {start:#x} is not a multiple of {alignment}")));
                }
                // GFX6 checks the base as well as the sum.
                let checked = if device.generation == Generation::Gfx6 { start.max(base) } else { start };
                if let Transfer::Store { bytes, .. } = transfer {
                    wave.scoreboard.late_stores.note(context.lds, start as usize..start as usize + bytes);
                }
                transfer.run(wave, context, lane, |piece, _| match checked < limit.min(1 << 16) {
                    true => Target::Lds(start + piece),
                    false => Target::Overrun { space: "LDS", address: checked },
                })?;
            }
        }
        Ok(())
    })
}
