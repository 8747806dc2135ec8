//! Inserts `s_delay_alu`, from GFX11. It tells the hardware to run another wave when an ALU instruction would stall on
//! the result of a recent one. The code is right without it.
//!
//! Needs the final order of instructions, because one hint serves two of them by their distance.

use crate::Amd;
use crate::abi::Abi;
use crate::cycles::{Cost, costs};
use crate::flow::{Edits, Linear, Site};
use crate::hazards::dependency::{VALU_VGPR_WRITES, drained_by};
use crate::isa::{Class, Device, Instruction, Location, Op};
use crate::summary::{PLACES, Summaries, Summary, Traits, clear_places, place};
use kiln_engine::ir::Register;
use kiln_engine::store::Code;
use kiln_engine::{Result, Shader, System};

/// The kinds of producer. A transcendental counts as a VALU instruction too.
const SALU: usize = 0;
const VALU: usize = 1;
const TRANSCENDENTAL: usize = 2;
/// By kind: the first code of a dependency, and how many instructions back it can reach.
const FIRST_CODES: [u32; 3] = [9, 1, 5];
const REACHES: [u32; 4] = [u32::MAX, 4, 3, 0];
/// A dependency on the SALU counts cycles instead.
const MOST_SALU_CYCLES: u32 = 3;
const LONGEST_SKIP: usize = 5;

pub struct DelayAlu(pub Amd);

/// The last ALU write of a register.
#[derive(Clone, Copy, Default)]
struct Write {
    ready_at: u32,
    /// The producer's kind in two bits, and above them how many instructions of that kind came before it.
    producer: u32,
}

struct Clock {
    /// Operands count by their first register.
    writes: [Write; PLACES],
    now: u32,
    /// By kind: how many were issued, and how many of those are known to have finished.
    issued: [u32; 4],
    finished: [u32; 4],
}

impl Default for Clock {
    fn default() -> Clock {
        Clock { writes: [Write::default(); PLACES], now: 0, issued: [0; 4], finished: [0; 4] }
    }
}

#[derive(Default)]
pub struct Scratch {
    clock: Clock,
    edits: Edits,
}

impl System for DelayAlu {
    const NAME: &'static str = "delay_alu";
    const BRIEF: bool = true;
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Scratch;

    fn run(&self, shader: &mut Shader, Scratch { clock, edits }: &mut Scratch, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        if !device.has(Op::s_delay_alu) {
            return Ok(());
        }
        edits.clear();
        clear_places(&mut clock.writes, shader.resource::<Abi>().program.vgprs);
        (clock.now, clock.issued, clock.finished) = Default::default();
        Summaries::with(shader, |shader, summaries| {
            clock.add_hints(Linear::new(shader, summaries), device, edits);
            edits.apply(shader, summaries, device, 64);
        });
        Ok(())
    }
}

impl Clock {
    fn add_hints(&mut self, code: Linear, device: &Device, edits: &mut Edits) {
        let costs = costs(device, false);
        for block in code.shader.blocks() {
            // A hint with room for a second dependency, and the position of its first.
            let mut open = None;
            for (position, summary) in code.summaries(code.shader.span(block)) {
                let cost = &costs[summary.class() as usize];
                if !summary.is_arithmetic() {
                    self.pass(&code.site(position), cost);
                    continue;
                }
                let [a, b, c, d] = summary.slots.sources();
                let ready_at = |source| self.writes[place(source)].ready_at;
                let may_stall = ready_at(a).max(ready_at(b)).max(ready_at(c).max(ready_at(d))) > self.now;
                let hint = if may_stall | summary.is(Traits::LONG) { self.hint(&code.site(position)) } else { 0 };
                self.issue(summary, cost);
                match open {
                    _ if hint == 0 => {}
                    Some((handle, first)) if hint < 16 && position - first <= LONGEST_SKIP => {
                        edits.inserted(handle).control |= ((position - first) as u64) << 4 | u64::from(hint) << 7;
                        open = None;
                    }
                    _ => {
                        let handle = edits.insert(position, Instruction::with_immediate(Op::s_delay_alu, hint));
                        open = (hint < 16).then_some((handle, position));
                    }
                }
            }
        }
    }

    /// Issues an instruction that is no arithmetic.
    #[inline(always)]
    fn pass(&mut self, site: &Site, cost: &Cost) {
        // These wait for the VALU by themselves, or take longer than any ALU result.
        let explicit = site.op == Op::s_waitcnt_depctr && drained_by(site.control() as u16) & VALU_VGPR_WRITES != 0;
        let waits = matches!(site.class(), Class::Vmem | Class::Sample | Class::Ds | Class::Export);
        if explicit | waits | (site.op == Op::s_branch) | site.is(Traits::COUNTER_WAIT) {
            self.finished = self.issued;
        }
        self.now += u32::from(cost.cycles);
    }

    #[inline(always)]
    fn issue(&mut self, summary: &Summary, cost: &Cost) {
        let is_transcendental = summary.is(Traits::TRANSCENDENTAL);
        let kind = usize::from(summary.format().is_valu()) + usize::from(is_transcendental);
        let write =
            Write { ready_at: self.now + u32::from(cost.latency), producer: self.issued[kind] << 2 | kind as u32 };
        if summary.is(Traits::NARROW) {
            self.writes[place(summary.slots.results()[0])] = write;
        } else {
            for range in (0..2).map(|slot| summary.slots.result(slot)).filter(|range| range.holds_data()) {
                self.writes[range.indices()].fill(write);
            }
        }
        self.issued[kind] += 1;
        self.issued[VALU] += u32::from(is_transcendental);
        self.now += u32::from(cost.cycles.max(cost.complex));
    }

    /// Waits for the operands, and returns the hint that says so, or 0.
    #[inline(always)]
    fn hint(&mut self, site: &Site) -> u16 {
        let (mut newest, mut ready_at) = ([0; 4], self.now);
        let (on_salu, selects) = (site.format().is_salu(), matches!(site.op, Op::v_cndmask_b32 | Op::v_cndmask_b16));
        site.each_source(|slot, range| {
            let write = self.writes[place(Location(range.first))];
            if write.ready_at <= self.now {
                return;
            }
            let (kind, number) = (write.producer as usize % 4, write.producer >> 2);
            // The SALU forwards its own integer results, and waits by itself for the VALU's. A comparison's mask is
            // forwarded to a select at once.
            let free = match kind {
                SALU => on_salu & (write.ready_at - self.now < 2),
                _ => on_salu | (selects & (slot >= 2) & !Location(range.first).is_vgpr()),
            };
            if !free & (number >= self.finished[kind]) & (self.issued[kind] - number <= REACHES[kind]) {
                newest[kind] = newest[kind].max(number + 1);
                ready_at = ready_at.max(write.ready_at);
            }
        });
        let stall = ready_at - std::mem::replace(&mut self.now, ready_at);
        let mut hint = 0;
        for kind in [SALU, VALU, TRANSCENDENTAL] {
            if newest[kind] != 0 {
                let distance =
                    if kind == SALU { stall.min(MOST_SALU_CYCLES) } else { self.issued[kind] + 1 - newest[kind] };
                // There is room for two; the SALU's is the one to lose.
                hint = (hint & 15) << 7 | (FIRST_CODES[kind] + distance - 1) as u16;
                self.finished[kind] = newest[kind];
            }
        }
        hint
    }
}
