//! Memory operations and exports in flight, and the registers that they own.
//!
//! An operation takes effect at once, but it owns its registers until a wait proves that it has finished, however the
//! hardware orders things. Touching them before that is an error.

use kiln_amd_isa::control::Export;
use kiln_amd_isa::{Class, Counter, Format, Generation, Hazard, Instruction, Location, Op, Program, WaitCounts};

use super::late_stores::LateStores;
use crate::Fault;

/// A set of scalar and vector registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers([u64; 8]);

impl Registers {
    fn add(&mut self, first: Location, count: u32) {
        if first != Location::NULL && (first.is_scalar_register() || first.is_vgpr()) {
            // A range that runs off the end of its file lands on a number that no program allocates.
            for index in (usize::from(first.0)..).take(count as usize) {
                let index = if index < 512 { index } else { 128 };
                self.0[index / 64] |= 1 << (index % 64);
            }
        }
    }

    #[inline]
    fn or(self, other: &Registers) -> Registers {
        Registers(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    #[inline]
    fn and(self, other: &Registers) -> Registers {
        Registers(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    #[inline]
    fn is_empty(self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Location> {
        (0..8).flat_map(move |word| super::wave::lanes(self.0[word]).map(move |bit| Location((64 * word + bit) as u16)))
    }
}

/// Operations of one kind finish in the order of their issue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Unordered,
    Memory,
    /// Counts in order with `Memory`, but may write its result before or after.
    Sample,
    Lds,
    /// The LDS side of a flat access, which exists only if a lane's address leads there.
    Flat,
    Parameter,
    StoreData,
    ColorExport,
    DualSourceExport,
    PrimitiveExport,
    PositionExport,
    ParameterExport,
}

const KINDS: usize = Kind::ParameterExport as usize + 1;

#[derive(Clone, Copy)]
struct Event {
    counter: Counter,
    kind: Kind,
    /// It writes `registers`. Otherwise it has yet to read them.
    writes: bool,
    registers: Registers,
}

/// What an instruction means to the scoreboard.
#[derive(Default)]
pub struct Usage {
    pub reads: Registers,
    pub writes: Registers,
    /// It reaches lanes that EXEC has turned off.
    any_lane: bool,
    events: Vec<Event>,
}

impl Usage {
    pub fn new(instruction: &Instruction, program: &Program) -> Usage {
        use kiln_amd_isa::Form::*;
        let mut usage = Usage::default();
        match instruction.form {
            Dual => instruction.halves().iter().for_each(|half| usage.add_operands(half, program)),
            _ => usage.add_operands(instruction, program),
        }
        let name = instruction.op.name();
        usage.any_lane = name.contains("lane") || matches!(instruction.form, Dpp16 | Dpp8 | Vop3Dpp16 | Vop3Dpp8);
        usage.add_events(instruction, program);
        usage
    }

    fn add_operands(&mut self, instruction: &Instruction, program: &Program) {
        let (info, device, wave_size) = (instruction.op.info(), program.device, program.wave_size);
        for slot in 0..2 {
            self.writes.add(instruction.dst[slot], instruction.dst_dwords(slot, device, wave_size));
        }
        // The part of its destination that a load keeps stays where it is.
        for slot in (0..4).filter(|&slot| !(info.loads && info.tied == Some(slot as u8))) {
            self.reads.add(instruction.src[slot], instruction.src_dwords(slot, device, wave_size));
        }
        if info.format == Format::Mimg {
            let count = kiln_amd_isa::control::Image::unpack(instruction.control).address_count;
            (0..count.into()).for_each(|index| self.reads.add(instruction.address(index), 1));
        }
        let mask = wave_size / 32;
        let branches_on_vcc = matches!(instruction.op, Op::s_cbranch_vccz | Op::s_cbranch_vccnz);
        self.reads.add(Location::VCC, mask * u32::from(branches_on_vcc));
        self.reads.add(Location::M0, u32::from(info.reads_m0 || info.format == Format::Ds && device.lds_needs_m0));
        self.writes.add(Location::EXEC, mask * u32::from(info.writes_exec));
    }

    fn add_events(&mut self, instruction: &Instruction, program: &Program) {
        let (info, generation) = (instruction.op.info(), program.device.generation);
        let newest = generation >= Generation::Gfx12;
        let (results, mut sources) = (self.writes, Registers::default());
        self.reads.iter().filter(|register| register.is_vgpr()).for_each(|register| sources.add(register, 1));
        let mut issue = |counter, kind, writes, registers| self.events.push(Event { counter, kind, writes, registers });
        match info.class {
            Class::Smem | Class::Message if !results.is_empty() => {
                issue(if newest { Counter::Km } else { Counter::Lgkm }, Kind::Unordered, true, results);
            }
            Class::Ds => issue(Counter::Lgkm, Kind::Lds, true, results),
            Class::LdsDirect => issue(Counter::Exp, Kind::Parameter, true, results),
            Class::Export => {
                sources.add(Location::EXEC, program.wave_size / 32);
                let kind = match Export::unpack(instruction.control).target {
                    Export::PARAM0.. => Kind::ParameterExport,
                    Export::DUAL_SOURCE0..Export::PARAM0 => Kind::DualSourceExport,
                    Export::PRIMITIVE => Kind::PrimitiveExport,
                    Export::POS0..Export::PRIMITIVE => Kind::PositionExport,
                    _ => Kind::ColorExport,
                };
                issue(Counter::Exp, kind, false, sources);
            }
            Class::Vmem | Class::Sample if info.loads || info.stores || info.atomic => {
                let samples = info.class == Class::Sample || newest && instruction.op == Op::image_msaa_load;
                let (counter, kind) = match generation {
                    _ if generation < Generation::Gfx10 => (Counter::Vm, Kind::Memory),
                    _ if results.is_empty() => (Counter::Vs, Kind::Memory),
                    _ if samples => (if newest { Counter::Sample } else { Counter::Vm }, Kind::Sample),
                    _ => (Counter::Vm, Kind::Memory),
                };
                if counter != Counter::Vs {
                    issue(counter, kind, true, results);
                }
                if info.format == Format::Flat {
                    issue(Counter::Lgkm, Kind::Flat, true, results);
                }
                if !info.loads && program.device.has_hazard(Hazard::StoreHoldsData) {
                    let (slot, mut data) = (if info.format.is_buffer() { 3 } else { 2 }, Registers::default());
                    data.add(instruction.src[slot], instruction.src_dwords(slot, program.device, program.wave_size));
                    issue(Counter::Exp, Kind::StoreData, false, data);
                }
            }
            _ => {}
        }
    }
}

struct InFlight {
    event: Event,
    lanes: u64,
    issued_at: u32,
}

pub struct Scoreboard {
    generation: Generation,
    /// Oldest first.
    in_flight: Vec<InFlight>,
    /// The registers of all of them.
    owned: Registers,
    /// Set by a flat access for the `issue` that follows.
    pub reached_lds: bool,
    pub late_stores: LateStores,
}

/// Above this many operations in flight, those that a full counter would have stalled for are retired.
const CROWDED: usize = 512;

impl Scoreboard {
    pub fn new(generation: Generation) -> Scoreboard {
        Scoreboard {
            generation,
            in_flight: Vec::new(),
            owned: Registers::default(),
            reached_lds: false,
            late_stores: LateStores::default(),
        }
    }

    #[inline]
    pub fn check(&self, usage: &Usage, exec: u64) -> Result<(), Fault> {
        if self.in_flight.is_empty() || usage.reads.or(&usage.writes).and(&self.owned).is_empty() {
            return Ok(());
        }
        self.find_conflict(usage, exec)
    }

    pub fn check_register(&self, register: Location, exec: u64) -> Result<(), Fault> {
        let mut usage = Usage::default();
        usage.reads.add(register, 1);
        self.check(&usage, exec)
    }

    fn find_conflict(&self, usage: &Usage, exec: u64) -> Result<(), Fault> {
        let mut later = [[0u32; KINDS]; Counter::ALL.len()];
        for InFlight { event, lanes, issued_at } in self.in_flight.iter().rev() {
            // A full counter stalls the wave, which is as good as a wait.
            if finishes(event, &mut later, event.counter.limit(self.generation)) {
                continue;
            }
            let shares_lanes = usage.any_lane || lanes & exec != 0;
            let stays_in_order = event.writes
                && usage.events.iter().any(|new| new.kind == event.kind && new.writes)
                && match event.kind {
                    Kind::Memory | Kind::Sample => self.generation < Generation::Gfx12,
                    kind => kind != Kind::Unordered,
                };
            let reads = if event.writes { usage.reads } else { Registers::default() };
            let writes = if stays_in_order { Registers::default() } else { usage.writes };
            let clash = |registers: Registers, any_lane: bool| {
                registers.and(&event.registers).iter().find(|register| any_lane || !register.is_vgpr())
            };
            let every_lane = event.writes && self.generation >= Generation::Gfx11;
            if let Some(register) = clash(reads, shares_lanes).or(clash(writes, shares_lanes || every_lane)) {
                let counter = counter_name(event.counter, self.generation);
                return Err(Fault::MissingWait { register: format!("{register:?}"), counter, issued_at: *issued_at });
            }
        }
        Ok(())
    }

    #[inline]
    pub fn issue(&mut self, usage: &Usage, lanes: u64, issued_at: u32) {
        for &event in &usage.events {
            if event.kind == Kind::Flat && !std::mem::take(&mut self.reached_lds) {
                continue;
            }
            self.owned = self.owned.or(&event.registers);
            self.in_flight.push(InFlight { event, lanes, issued_at });
            if self.in_flight.len() > CROWDED {
                self.wait(WaitCounts::NONE);
            }
        }
    }

    pub fn wait(&mut self, counts: WaitCounts) {
        if counts[Counter::Lgkm] < Counter::Lgkm.limit(self.generation) {
            self.late_stores.finish();
        }
        let mut later = [[0; KINDS]; Counter::ALL.len()];
        let mut unordered = Vec::new();
        self.in_flight.reverse();
        self.in_flight.retain(|&InFlight { event, lanes, .. }| {
            let count = counts[event.counter].min(event.counter.limit(self.generation));
            if event.kind != Kind::Unordered || count == 0 {
                return !finishes(&event, &mut later, count);
            }
            // Only a count of zero retires these, so a loop without such a wait must not pile up copies.
            let key = (event.counter, event.registers, lanes);
            let is_new = !unordered.contains(&key);
            unordered.push(key);
            is_new
        });
        self.in_flight.reverse();
        self.owned = self.in_flight.iter().fold(Registers::default(), |all, one| all.or(&one.event.registers));
    }
}

/// Whether an event is over once its counter is at most `count`. Call it from the newest event to the oldest.
fn finishes(event: &Event, later: &mut [[u32; KINDS]; Counter::ALL.len()], count: u8) -> bool {
    let queue = match event.kind {
        Kind::Sample => Kind::Memory,
        Kind::Flat => Kind::Lds,
        kind => kind,
    };
    let later = &mut later[event.counter as usize][queue as usize];
    let finished = *later >= count.into();
    *later += u32::from(queue != Kind::Unordered);
    finished
}

fn counter_name(counter: Counter, generation: Generation) -> &'static str {
    match counter {
        Counter::Vm if generation < Generation::Gfx12 => "vmcnt",
        Counter::Lgkm if generation < Generation::Gfx12 => "lgkmcnt",
        _ => ["loadcnt", "dscnt", "expcnt", "storecnt", "samplecnt", "kmcnt"][counter as usize],
    }
}
