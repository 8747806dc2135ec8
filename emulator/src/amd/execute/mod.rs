//! Turns a decoded instruction into a closure that executes it. All that can be settled once is settled here.

mod atomic;
mod buffer;
mod control;
mod cross_lane;
mod flat;
mod image;
mod interpolate;
mod lds;
mod matrix;
mod scalar;
mod scalar_memory;
mod transfer;
mod vector;

use kiln_amd_isa::{Class, Format, Instruction, Program};

use super::machine::Context;
use super::wave::Wave;
use crate::Fault;

pub type Action = Box<dyn Fn(&mut Wave, &mut Context) -> Result<(), Fault>>;

fn action(run: impl Fn(&mut Wave, &mut Context) -> Result<(), Fault> + 'static) -> Result<Action, Fault> {
    Ok(Box::new(run))
}

/// An instruction that touches only its wave and cannot fail.
fn simple(run: impl Fn(&mut Wave) + 'static) -> Result<Action, Fault> {
    action(move |wave, _| {
        run(wave);
        Ok(())
    })
}

fn unsupported(instruction: &Instruction) -> Fault {
    Fault::Unsupported(instruction.op.name().into())
}

/// Whether a mnemonic has this word between its underscores.
fn has_word(instruction: &Instruction, word: &str) -> bool {
    instruction.op.name().split('_').any(|part| part == word)
}

pub fn prepare(instruction: &Instruction, program: &Program) -> Result<Action, Fault> {
    let info = instruction.op.info();
    match info.format {
        _ if info.class == Class::ScalarFloat => vector::prepare(instruction, program),
        _ if info.class == Class::Wmma => matrix::prepare(instruction, program),
        format if format.is_salu() => {
            control::prepare(instruction, program).unwrap_or_else(|| scalar::prepare(instruction))
        }
        // Cache control. There are no caches.
        format if (format == Format::Smem || format.is_vmem()) && info.dst_count + info.src_count == 0 => {
            simple(|_| {})
        }
        Format::Smem => scalar_memory::prepare(instruction, program),
        Format::Ds => cross_lane::prepare(instruction, program).unwrap_or_else(|| lds::prepare(instruction, program)),
        Format::Mubuf | Format::Mtbuf => buffer::prepare(instruction, program),
        Format::Mimg => image::prepare(instruction, program),
        Format::Flat | Format::Global | Format::Scratch => flat::prepare(instruction, program),
        Format::Exp => control::export(instruction, program),
        Format::Vintrp | Format::Vop3Interp | Format::Ldsdir => interpolate::prepare(instruction, program),
        _ => cross_lane::prepare(instruction, program).unwrap_or_else(|| vector::prepare(instruction, program)),
    }
}

#[cfg(test)]
mod tests {
    use kiln_amd_isa::program::Stage;
    use kiln_amd_isa::{Device, File, Location, Op};

    use super::*;

    /// The opcodes that `docs/emulator.md` lists as left out.
    const LEFT_OUT: &[&str] = &[
        "_pck",
        "qsad",
        "_bf16_bf16",
        "pk_add_bf16",
        "pk_add_rtn_bf16",
        "clamp_f64",
        "trig_preop",
        "gather4h",
        "sendmsg_rtn",
        "ds_append",
        "ds_consume",
        "wrxchg2",
        "lds_direct_load",
    ];

    #[test]
    fn every_opcode_is_modelled_or_listed() {
        let unsupported = Op::ALL.iter().filter(|op| {
            let device = Device::all().iter().find(|device| device.has(**op)).unwrap();
            let register = |operand: &kiln_amd_isa::Operand| match operand.file {
                File::Vgpr => Location::vgpr(0),
                _ => Location::sgpr(0),
            };
            let [dst, src] =
                [op.info().dsts(), op.info().srcs()].map(|list| list.iter().map(register).collect::<Vec<_>>());
            let program = Program::new(device, Stage::Pixel(Default::default()), 64);
            matches!(prepare(&Instruction::with_operands(**op, &dst, &src), &program), Err(Fault::Unsupported(_)))
        });
        let unlisted: Vec<_> = unsupported.filter(|op| !LEFT_OUT.iter().any(|part| op.name().contains(part))).collect();
        assert!(unlisted.is_empty(), "{unlisted:?}");
    }
}
