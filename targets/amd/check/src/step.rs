//! An instruction, with what the rules ask about it.

use kiln_amd_isa::control::{Export, Image, Interp};
use kiln_amd_isa::{Class, Counter, Form, Format, Instruction, Location, Op, OpInfo, Program, Type, WaitCounts};

/// A set of scalar and vector registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers([u64; 8]);

impl Registers {
    pub const NONE: Registers = Registers([0; 8]);
    /// With VCC and the trap temporaries, but not M0 or EXEC.
    pub const SGPRS: Registers = Registers([!0, !0 >> 4, 0, 0, 0, 0, 0, 0]);
    pub const VCC: Registers = Registers::range(Location::VCC, 2);
    pub const M0: Registers = Registers::range(Location::M0, 1);
    pub const EXEC: Registers = Registers::range(Location::EXEC, 2);
    pub const SCALARS: Registers = Registers([!0, !0, 0, 0, 0, 0, 0, 0]);
    pub const VGPRS: Registers = Registers([0, 0, 0, 0, !0, !0, !0, !0]);

    /// Constants and the null register make an empty range.
    pub const fn range(first: Location, count: u32) -> Registers {
        let (mut words, mut index) = ([0; 8], first.0 as usize);
        let is_register = first.is_vgpr() || first.is_scalar_register() && first.0 != Location::NULL.0;
        while is_register && index < first.0 as usize + count as usize && index < 512 {
            words[index / 64] |= 1 << (index % 64);
            index += 1;
        }
        Registers(words)
    }

    /// This set if `condition` holds, and otherwise none.
    pub fn when(self, condition: bool) -> Registers {
        if condition { self } else { Registers::NONE }
    }

    pub fn has(self, register: Location) -> bool {
        self.0[usize::from(register.0) / 64 % 8] >> (register.0 % 64) & 1 != 0
    }

    pub fn meets(self, other: Registers) -> bool {
        self & other != Registers::NONE
    }

    pub fn iter(self) -> impl Iterator<Item = Location> {
        (0..).zip(self.0).flat_map(|(index, word)| {
            let remaining = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
            remaining.take_while(|&word| word != 0).map(move |word| Location(64 * index + word.trailing_zeros() as u16))
        })
    }
}

impl std::ops::BitOr for Registers {
    type Output = Registers;

    fn bitor(self, other: Registers) -> Registers {
        Registers(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl std::ops::BitAnd for Registers {
    type Output = Registers;

    fn bitand(self, other: Registers) -> Registers {
        Registers(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

pub struct Step<'a> {
    pub program: &'a Program,
    pub instruction: Instruction,
    pub info: &'static OpInfo,
    pub offset: u32,
    pub dwords: u32,
    /// Without the EXEC that every vector instruction runs under.
    pub reads: Registers,
    pub writes: Registers,
    /// The sources that it takes as one bit for each lane.
    pub lane_masks: Registers,
    pub wait: WaitCounts,
}

impl<'a> Step<'a> {
    pub fn new(instruction: Instruction, offset: u32, dwords: u32, program: &'a Program) -> Step<'a> {
        let (device, wave_size, info) = (program.device, program.wave_size, instruction.op.info());
        let mut wait = WaitCounts::of(&instruction, device.generation).unwrap_or_default();
        if info.format == Format::Vinterp {
            wait[Counter::Exp] = Interp::unpack(instruction.control).wait_exp;
        }
        let mask = |register| Registers::range(register, wave_size / 32);
        let mut reads = mask(Location::VCC).when(matches!(instruction.op, Op::s_cbranch_vccz | Op::s_cbranch_vccnz))
            | mask(Location::EXEC).when(info.writes_exec && info.format.is_salu())
            | Registers::M0.when(info.reads_m0 || info.format == Format::Ds && device.lds_needs_m0);
        let mut writes = mask(Location::EXEC).when(info.writes_exec) | Registers::M0.when(info.writes_m0);
        let mut lane_masks = Registers::NONE;
        let parts = if instruction.form == Form::Dual { &instruction.halves()[..] } else { &[instruction] };
        for part in parts {
            let info = part.op.info();
            // A load leaves alone the part of its destination that it keeps.
            for slot in (0..4).filter(|&slot| !info.loads || info.tied != Some(slot as u8)) {
                let source = Registers::range(part.src[slot], part.src_dwords(slot, device, wave_size));
                (reads, lane_masks) = (reads | source, lane_masks | source.when(info.src[slot].ty == Type::Mask));
            }
            for slot in 0..2 {
                writes = writes | Registers::range(part.dst[slot], part.dst_dwords(slot, device, wave_size));
            }
        }
        if info.format == Format::Mimg {
            let addresses =
                (0..Image::unpack(instruction.control).address_count.into()).map(|at| instruction.address(at));
            reads = addresses.fold(reads, |reads, address| reads | Registers::range(address, 1));
        }
        Step { program, instruction, info, offset, dwords, reads, writes, lane_masks, wait }
    }

    pub fn is(&self, op: Op) -> bool {
        self.instruction.op == op
    }

    pub fn is_named(&self, prefix: &str) -> bool {
        self.info.name.starts_with(prefix)
    }

    pub fn is_valu(&self) -> bool {
        self.info.format.is_valu()
    }

    pub fn is_salu(&self) -> bool {
        self.info.format.is_salu()
    }

    pub fn is_smem(&self) -> bool {
        self.info.format == Format::Smem
    }

    pub fn is_ds(&self) -> bool {
        self.info.format == Format::Ds
    }

    pub fn is_vmem(&self) -> bool {
        self.info.format.is_vmem()
    }

    /// A vector memory write that returns nothing.
    pub fn is_store(&self) -> bool {
        self.is_vmem() && (self.info.stores || self.info.atomic) && self.writes == Registers::NONE
    }

    pub fn is_transcendental(&self) -> bool {
        matches!(self.info.class, Class::Transcendental | Class::DoubleTranscendental | Class::ScalarTranscendental)
    }

    pub fn source(&self, slot: usize) -> Registers {
        let dwords = self.instruction.src_dwords(slot, self.program.device, self.program.wave_size);
        Registers::range(self.instruction.src[slot], dwords)
    }

    /// What a vector store or atomic sends to memory.
    pub fn store_data(&self) -> Registers {
        let writes_memory = self.is_vmem() && (self.info.stores || self.info.atomic);
        self.source(if self.info.format.is_buffer() { 3 } else { 2 }).when(writes_memory)
    }

    pub fn export(&self) -> Option<Export> {
        (self.info.format == Format::Exp).then(|| Export::unpack(self.instruction.control))
    }

    pub fn is_last_position(&self) -> bool {
        self.export().is_some_and(|export| export.done && (Export::POS0..Export::PRIMITIVE).contains(&export.target))
    }

    pub fn has_separate_addresses(&self) -> bool {
        self.info.format == Format::Mimg && Image::unpack(self.instruction.control).nsa
    }

    pub fn drains(&self, counter: Counter) -> bool {
        self.wait[counter] == 0
    }

    pub fn wait_states(&self) -> u8 {
        if self.is(Op::s_nop) { 1 + (self.instruction.immediate() & 15) as u8 } else { 1 }
    }
}
