//! Reads final code back, and pairs each instruction with what the compiler knew of it.

use crate::{Error, Result};
use kiln_engine::Shader;
use kiln_engine::ir::SourceLine;

pub(super) struct Decoded {
    /// In bytes.
    pub offset: u32,
    /// Of a branch, only the mnemonic.
    pub text: String,
    pub target: Option<u32>,
    pub falls_through: bool,
    pub cycles: u32,
    pub mark: SourceLine,
}

pub(super) fn amd(shader: &Shader, program: &kiln_amd::isa::Program) -> Result<Vec<Decoded>> {
    use kiln_amd::isa::{self, Class, Format, Op};
    let cycles = kiln_amd::statistics::cycles_by_position(shader, program);
    let mut known = shader.order.iter().zip(cycles).peekable();
    let (words, mut position, mut all) = (program.words(), 0, Vec::new());
    while position < program.instruction_bytes as usize / 4 {
        let (instruction, size) = isa::decode(&words[position..], program.device).map_err(Error::internal)?;
        let (op, offset) = (instruction.op, 4 * position as u32);
        // The encoder adds only these, for long branches and their hazards.
        let may_be_added = matches!(op, Op::s_nop | Op::s_branch | Op::s_waitcnt_vscnt);
        let own =
            known.next_if(|(inst, _)| !may_be_added || kiln_amd::code::machine_op(shader.get(**inst)) == Some(op));
        let branches = op.info().format == Format::Sopp && op.info().class == Class::Branch && op != Op::s_endpgm;
        all.push(Decoded {
            offset,
            text: if branches { op.name().into() } else { isa::print(&instruction, program.device, program.wave_size) },
            target: branches.then(|| (offset + 4).wrapping_add_signed(4 * i32::from(instruction.immediate() as i16))),
            falls_through: !matches!(op, Op::s_branch | Op::s_endpgm),
            cycles: own.map_or(1, |(_, cycles)| cycles),
            mark: own.map_or(SourceLine::default(), |(&inst, _)| shader.get(inst)),
        });
        position += size;
    }
    Ok(all)
}

/// `marks` has the offsets from which each holds.
pub(super) fn agx(marks: &[(u32, SourceLine)], program: &kiln_agx::isa::Program) -> Result<Vec<Decoded>> {
    use kiln_agx::isa::{self, Field, Op, Unit};
    let all =
        isa::decode_all(&program.code).map_err(|offset| Error::internal(format_args!("no instruction at {offset}")))?;
    let decoded = |(offset, instruction): (usize, isa::Instruction)| {
        let (offset, info) = (offset as u32, instruction.op.info());
        let jumps = matches!(instruction.op, Op::JumpIfAny | Op::JumpIfNone);
        Decoded {
            offset,
            text: if jumps { info.mnemonic.into() } else { instruction.to_string().trim_end().into() },
            target: jumps.then(|| offset.wrapping_add(instruction.control.get(Field::Distance))),
            falls_through: instruction.op != Op::Stop,
            cycles: match info.unit {
                Unit::Simple(cycles) => u32::from(cycles),
                Unit::Complex(cycles) => 2 * u32::from(cycles),
                _ => 0,
            },
            mark: marks[..marks.partition_point(|mark| mark.0 <= offset)].last().map(|mark| mark.1).unwrap_or_default(),
        }
    };
    Ok(all.into_iter().filter(|(_, instruction)| instruction.op != Op::Trap).map(decoded).collect())
}
