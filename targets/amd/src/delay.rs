//! Inserts `s_delay_alu`, from GFX11. It tells the hardware to run another wave when an ALU instruction would stall on
//! the result of a recent one. The code is right without it.
//!
//! Needs the final order of instructions, because one hint serves two of them by their distance.

use crate::Amd;
use crate::cycles::{Cost, costs};
use crate::flow::{Edits, Range, Simple, Site};
use crate::hazards::dependency::{VALU_VGPR_WRITES, drained_by};
use crate::isa::{Class, Device, Instruction, Location, Op};
use kiln_engine::ir::Register;
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System};

/// The first code of each kind of dependency, and how many instructions or cycles back it can reach.
const VALU: (u16, u32) = (1, 4);
const TRANSCENDENTAL: (u16, u32) = (5, 3);
const SALU_CYCLES: (u16, u32) = (9, 3);
const LONGEST_SKIP: usize = 5;

pub struct DelayAlu(pub Amd);

#[derive(Clone, Copy, Default, PartialEq)]
enum Producer {
    #[default]
    Salu,
    Valu,
    Transcendental,
}

/// By location. Operands count by their first register.
type Writes = [Write; 512];

/// An absent operand shares its place with v255, which at worst gives a needless hint.
#[inline(always)]
fn slot(location: Location) -> usize {
    usize::from(location.0 % 512)
}

/// The last ALU write of a register.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Write {
    producer: Producer,
    /// How many instructions of the producer's kind came before it.
    number: u32,
    ready_at: u32,
}

#[derive(Default)]
pub struct Scratch {
    writes: Vec<Write>,
    edits: Edits,
}

#[derive(Default)]
struct Clock {
    now: u32,
    /// By [`Producer`]: how many were issued, and how many of those are known to have finished.
    issued: [u32; 3],
    finished: [u32; 3],
}

impl System for DelayAlu {
    const NAME: &'static str = "delay_alu";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Scratch;

    fn run(&self, shader: &mut Shader, Scratch { writes, edits }: &mut Scratch, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        if !device.has(Op::s_delay_alu) {
            return Ok(());
        }
        edits.clear();
        writes.clear();
        writes.resize(512, Write::default());
        let writes: &mut Writes = writes.first_chunk_mut().expect("it has that size");
        let (mut clock, costs) = (Clock::default(), costs(device, false));
        for block in shader.blocks() {
            // A hint with room for a second dependency, and the position of its first.
            let mut open = None;
            for site in shader.span(block).filter_map(|position| Site::at(shader, position)) {
                let hint = clock.step(&site, costs[site.info.class as usize], writes, device);
                match open {
                    _ if hint == 0 => {}
                    Some((handle, first)) if hint < 16 && site.position - first <= LONGEST_SKIP => {
                        edits.inserted(handle).control |= ((site.position - first) as u64) << 4 | u64::from(hint) << 7;
                        open = None;
                    }
                    _ => {
                        let handle = edits.insert(site.position, Instruction::with_immediate(Op::s_delay_alu, hint));
                        open = (hint < 16).then_some((handle, site.position));
                    }
                }
            }
        }
        edits.apply(shader, device, 64);
        Ok(())
    }
}

impl Clock {
    /// Issues the instruction, and returns the hint that it needs, or 0.
    #[inline]
    fn step(&mut self, site: &Site, cost: Cost, writes: &mut Writes, device: &Device) -> u16 {
        let info = site.info;
        let producer = match info.class {
            Class::Valu | Class::Fma => Producer::Valu,
            Class::Salu | Class::ScalarFloat => Producer::Salu,
            _ if site.is_transcendental() => Producer::Transcendental,
            _ if info.format.is_valu() => Producer::Valu,
            class => {
                // These wait for the VALU by themselves, or take longer than any ALU result.
                let explicit =
                    site.op == Op::s_waitcnt_depctr && drained_by(site.control() as u16) & VALU_VGPR_WRITES != 0;
                let waits =
                    info.format.is_vmem() || matches!(class, Class::Ds | Class::Export) || site.op == Op::s_branch;
                if explicit || waits || site.wait(device).is_some() {
                    self.finished = self.issued;
                }
                self.now += u32::from(cost.cycles);
                return 0;
            }
        };
        let simple = site.simple();
        let is_ready = |source: &Location| writes[slot(*source)].ready_at <= self.now;
        let hint = match simple {
            Some(Simple { sources: [a, b, c], .. }) if is_ready(&a) & is_ready(&b) & is_ready(&c) => 0,
            Some(Simple { sources, .. }) => self.hint(site, sources.into_iter(), writes, producer),
            None => self.hint(site, site.sources().map(Range::location), writes, producer),
        };
        let write =
            Write { producer, number: self.issued[producer as usize], ready_at: self.now + u32::from(cost.latency) };
        match simple.filter(|_| info.narrow) {
            Some(Simple { result, .. }) => writes[slot(result)] = write,
            None => {
                site.results().filter(|range| range.holds_data()).for_each(|range| writes[range.indices()].fill(write))
            }
        }
        self.issued[producer as usize] += 1;
        // A transcendental counts as a VALU instruction too.
        self.issued[Producer::Valu as usize] += u32::from(producer == Producer::Transcendental);
        self.now += u32::from(cost.cycles.max(cost.complex));
        hint
    }

    #[inline]
    fn hint(
        &mut self,
        site: &Site,
        sources: impl Iterator<Item = Location>,
        writes: &Writes,
        consumer: Producer,
    ) -> u16 {
        let (mut newest, mut ready_at) = ([0; 3], self.now);
        for (index, source) in sources.enumerate() {
            let write = writes[slot(source)];
            let kind = write.producer as usize;
            if write.ready_at <= self.now || write.number < self.finished[kind] {
                continue;
            }
            // A comparison's mask is forwarded to a select at once.
            let forwarded = matches!(site.op, Op::v_cndmask_b32 | Op::v_cndmask_b16) && index >= 2 && !source.is_vgpr();
            // The SALU forwards its own integer results, and waits by itself for the VALU's.
            let free = match write.producer {
                Producer::Salu => consumer == Producer::Salu && write.ready_at - self.now < 2,
                _ => forwarded || consumer == Producer::Salu,
            };
            let reach = [u32::MAX, VALU.1, TRANSCENDENTAL.1][kind];
            if !free && self.issued[kind] - write.number <= reach {
                newest[kind] = newest[kind].max(write.number + 1);
                ready_at = ready_at.max(write.ready_at);
            }
        }
        if ready_at == self.now {
            return 0;
        }
        let stall = ready_at - std::mem::replace(&mut self.now, ready_at);
        let mut hint = 0;
        for (producer, (first, reach)) in
            [(Producer::Salu, SALU_CYCLES), (Producer::Valu, VALU), (Producer::Transcendental, TRANSCENDENTAL)]
        {
            let kind = producer as usize;
            if newest[kind] != 0 {
                let distance =
                    if producer == Producer::Salu { stall.min(reach) } else { self.issued[kind] + 1 - newest[kind] };
                // There is room for two; the SALU's is the one to lose.
                hint = (hint & 15) << 7 | (first + distance as u16 - 1);
                self.finished[kind] = newest[kind];
            }
        }
        hint
    }
}
