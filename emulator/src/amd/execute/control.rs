//! Branches, waits, barriers, hardware registers, messages and exports.

use kiln_amd_isa::control::{Export, HardwareRegister};
use kiln_amd_isa::program::Stage;
use kiln_amd_isa::{Instruction, Location, Op, Program, WaitCounts};

use super::{Action, action, simple};
use crate::Fault;
use crate::amd::alu::MAX_LANES;
use crate::amd::wave::{Exported, Message, PRIVATE_APERTURE, SHARED_APERTURE, Scalar, Wave};

const MEMORY_BASES: u8 = 15;
const SHADER_CYCLES: u8 = 29;

pub fn prepare(instruction: &Instruction, program: &Program) -> Option<Result<Action, Fault>> {
    use Op::*;
    if let Some(counts) = WaitCounts::of(instruction, program.device.generation) {
        return Some(simple(move |wave| wave.scoreboard.wait(counts)));
    }
    let Instruction { op, dst: [dst, _], src: [src, ..], literal, .. } = *instruction;
    let immediate = instruction.immediate();
    let distance = 4 * i32::from(immediate as i16);
    let branch = |taken: fn(&Wave) -> bool| {
        simple(move |wave| wave.pc = wave.pc.wrapping_add_signed(if taken(wave) { distance } else { 0 }))
    };
    let set_mode_field = |shift: u32| {
        simple(move |wave| wave.mode.0 = wave.mode.0 & !(15 << shift) | u32::from(immediate & 15) << shift)
    };
    Some(match op {
        s_branch => branch(|_| true),
        s_cbranch_scc0 => branch(|wave| !wave.scc),
        s_cbranch_scc1 => branch(|wave| wave.scc),
        s_cbranch_vccz => branch(|wave| wave.mask(Location::VCC) == 0),
        s_cbranch_vccnz => branch(|wave| wave.mask(Location::VCC) != 0),
        s_cbranch_execz => branch(|wave| wave.exec() == 0),
        s_cbranch_execnz => branch(|wave| wave.exec() != 0),
        s_getpc_b64 | s_setpc_b64 | s_swappc_b64 | s_call_b64 => action(move |wave, context| {
            let here = context.code_address + u64::from(wave.pc);
            let target = match op {
                s_getpc_b64 => here,
                s_call_b64 => here.wrapping_add_signed(distance.into()),
                _ => wave.scalar(src, true),
            };
            wave.set_scalar(dst, true, here);
            let offset = u32::try_from(target.wrapping_sub(context.code_address)).ok().filter(|offset| offset % 4 == 0);
            wave.pc = offset.ok_or(Fault::StrayAddress { space: "code", address: target, size: 4 })?;
            Ok(())
        }),
        s_endpgm => simple(|wave| wave.ended = true),
        s_trap | s_code_end => Err(Fault::Illegal("the wave has trapped".into())),
        s_barrier | s_barrier_signal | s_barrier_wait => action(move |wave, _| {
            wave.barriers_signalled += u32::from(op != s_barrier_wait);
            wave.barriers_awaited += u32::from(op != s_barrier_signal);
            match wave.barriers_awaited > wave.barriers_signalled {
                true => Err(Fault::Illegal("the wave waits for a barrier that it has not signalled".into())),
                false => Ok(()),
            }
        }),
        s_sendmsg => simple(move |wave| wave.messages.push(Message { immediate, m0: wave.m0(), lanes: wave.exec() })),
        s_round_mode => set_mode_field(0),
        s_denorm_mode => set_mode_field(4),
        s_getreg_b32 | s_setreg_b32 | s_setreg_imm32_b32 => {
            Scalar::word(src, literal).and_then(|source| hardware_register(immediate, dst, source))
        }
        s_set_gpr_idx_on | s_set_gpr_idx_idx | s_set_gpr_idx_mode => Scalar::word(src, literal).and_then(|index| {
            simple(move |wave| {
                let index = if op == s_set_gpr_idx_mode { wave.m0() } else { index.read(wave) as u32 };
                let operands = if op == s_set_gpr_idx_idx { wave.m0() >> 12 } else { immediate.into() };
                let m0 = wave.m0() & !0xf0ff | (operands & 15) << 12 | index & 0xff;
                wave.set_scalar(Location::M0, false, m0.into());
                wave.indexes_vgprs |= op == s_set_gpr_idx_on;
            })
        }),
        s_set_gpr_idx_off => simple(|wave| wave.indexes_vgprs = false),
        // These affect only timing. Hazards are the static checker's job.
        s_nop | s_sleep | s_setprio | s_icache_inv | s_inst_prefetch | s_clause | s_waitcnt_depctr | s_delay_alu
        | s_wait_event | s_wait_bvhcnt => simple(|_| {}),
        _ => return None,
    })
}

/// Reads a field into `dst`, or without one writes `source` to it.
fn hardware_register(immediate: u16, dst: Location, source: Scalar) -> Result<Action, Fault> {
    let HardwareRegister { id, offset, size_minus_one } = HardwareRegister::unpack(immediate.into());
    let mask = u32::MAX >> (31 - size_minus_one) << offset;
    action(move |wave, _| {
        let old = match id {
            HardwareRegister::MODE => wave.mode.0,
            HardwareRegister::FLAT_SCRATCH_LO => wave.flat_scratch as u32,
            HardwareRegister::FLAT_SCRATCH_HI => (wave.flat_scratch >> 32) as u32,
            MEMORY_BASES if dst.is_some() => SHARED_APERTURE | PRIVATE_APERTURE >> 16,
            SHADER_CYCLES if dst.is_some() => wave.executed as u32,
            _ => return Err(Fault::Unsupported(format!("hardware register {id}"))),
        };
        let new = old & !mask | (source.read(wave) as u32) << offset & mask;
        match id {
            _ if dst.is_some() => wave.set_scalar(dst, false, ((old & mask) >> offset).into()),
            HardwareRegister::MODE => wave.mode.0 = new,
            HardwareRegister::FLAT_SCRATCH_LO => wave.flat_scratch = wave.flat_scratch >> 32 << 32 | u64::from(new),
            _ => wave.flat_scratch = u64::from(new) << 32 | wave.flat_scratch & 0xffff_ffff,
        }
        Ok(())
    })
}

pub fn export(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    if matches!(program.stage, Stage::Compute(_)) {
        return Err(Fault::Illegal("a compute shader cannot export".into()));
    }
    let (control, sources) = (Export::unpack(instruction.control), instruction.src);
    action(move |wave, _| {
        if wave.exports.len() >= 256 {
            return Err(Fault::Illegal("the wave keeps exporting".into()));
        }
        let data = sources.map(|source| if source.is_vgpr() { *wave.plane(source) } else { [0; MAX_LANES] });
        wave.exports.push(Exported { control, lanes: wave.exec(), data });
        Ok(())
    })
}
