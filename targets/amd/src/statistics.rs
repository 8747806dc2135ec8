//! Instruction counts and the cycle estimate, of the final code.
//!
//! The estimate follows one wave through the blocks in program order. Each block counts as often as it is likely to
//! run: 8 times in a loop (32 in two, and twice more for each further one), half as often under a uniform condition,
//! and three times in four under a divergent one.

use crate::clauses::Key;
use crate::code::machine_op;
use crate::cycles::{CLASSES, Cost, UNITS, Unit, costs};
use crate::flow::{Linear, Site};
use crate::isa::{Class, Counter, Device, Format, Generation, Location, Op, Program, Type, WaitCounts};
use crate::summary::{PLACES, Summaries, Summary, Traits, clear_places, place};
use kiln_engine::ir::Edges;
use kiln_engine::{Block, Shader};

/// What [`Encode`](crate::emit::Encode) leaves in `shader.resource::<Counts>()`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub instructions: u32,
    pub valu: u32,
    pub salu: u32,
    pub vmem: u32,
    pub smem: u32,
    pub branches: u32,
    pub loops: u32,
    pub vmem_clauses: u32,
    pub smem_clauses: u32,
    /// Cycles from the start of a wave to its end.
    pub latency: u32,
    /// Cycles per 64 invocations on a full SIMD.
    pub inv_throughput: u32,
    /// How many fit on a SIMD.
    pub waves: u32,
}

/// Cycles until a result is back.
const VMEM_LATENCY: u32 = 320;
const CACHED_SMEM_LATENCY: u32 = 30;
const SMEM_LATENCY: u32 = 200;
const LDS_LATENCY: u32 = 20;
const EXPORT_LATENCY: u32 = 16;
const PARAMETER_LATENCY: u32 = 13;

const AT_ONCE: usize = Traits::AT_ONCE.bits_of(Traits::AT_ONCE);
const _: () = assert!(CLASSES <= AT_ONCE);

/// How the depths change at the start of a block.
#[derive(Clone, Copy, Default)]
struct Nesting {
    loops: i32,
    uniform: i32,
    divergent: i32,
    /// For a loop's header, its last block plus one.
    loop_end: u32,
}

/// By location. Operands count by their first register.
struct ReadyTimes([u32; PLACES]);

impl Default for ReadyTimes {
    fn default() -> ReadyTimes {
        ReadyTimes([0; PLACES])
    }
}

#[derive(Default)]
pub(crate) struct Scratch {
    nesting: Vec<Nesting>,
    open_loops: Vec<u32>,
    ready_at: ReadyTimes,
    /// For each counter, when each of its operations and all before it finish.
    finish_times: [Vec<u32>; Counter::ALL.len()],
}

/// Takes the instructions in program order.
pub(crate) struct Tally<'a> {
    scratch: &'a mut Scratch,
    device: &'static Device,
    /// By class, and from [`AT_ONCE`] on for the operations that can do both halves of a wave at once.
    costs: [Cost; 2 * AT_ONCE],
    counts: Counts,
    by_class: [u32; CLASSES],
    /// The position after the block's last access, and its clause.
    last_access: Option<(usize, Key)>,
    depth: Nesting,
    /// How often a block at that depth runs.
    weight: f64,
    now: u32,
    block_start: u32,
    last_result: u32,
    free_at: [u32; UNITS],
    block_usage: [u32; UNITS],
    latency: f64,
    usage: [f64; UNITS],
}

/// For each position of a `Linear` shader, the cycles from the instruction before until the next can start. Stalls count.
pub fn cycles_by_position(shader: &Shader, program: &Program) -> Vec<u32> {
    let mut scratch = Scratch::default();
    let mut tally = Tally::new(shader, program, &mut scratch);
    let mut summaries = Summaries::default();
    summaries.gather(shader);
    let cycles = |position| {
        let before = tally.now;
        tally.add(&Linear::new(shader, &summaries).site(position));
        tally.now - before
    };
    (0..shader.order.len()).map(cycles).collect()
}

impl<'a> Tally<'a> {
    #[inline(always)]
    pub fn new(shader: &Shader, program: &Program, scratch: &'a mut Scratch) -> Tally<'a> {
        clear_places(&mut scratch.ready_at.0, program.vgprs);
        scratch.finish_times.iter_mut().for_each(Vec::clear);
        let loops = scratch.find_nesting(shader);
        let two_passes = program.wave_size == 64 && !(2..=32).contains(&program.usage().workgroup_size);
        let (usual, at_once) =
            (costs(program.device, two_passes), costs(program.device, two_passes && !program.device.dual_issue));
        let mut all_costs = [usual[0]; _];
        all_costs[..CLASSES].copy_from_slice(usual);
        all_costs[AT_ONCE..][..CLASSES].copy_from_slice(at_once);
        Tally {
            scratch,
            device: program.device,
            costs: all_costs,
            counts: Counts { loops, ..Counts::default() },
            by_class: [0; CLASSES],
            last_access: None,
            depth: Nesting::default(),
            weight: 1.0,
            now: 0,
            block_start: 0,
            last_result: 0,
            free_at: [0; UNITS],
            block_usage: [0; UNITS],
            latency: 0.0,
            usage: [0.0; UNITS],
        }
    }

    #[inline(always)]
    pub fn add(&mut self, site: &Site) {
        let start = self.earliest_start(site);
        let start = if site.is_arithmetic() { start } else { self.add_other(site, start) };
        self.issue(site, start);
    }

    #[inline(always)]
    pub fn add_arithmetic(&mut self, summary: &Summary) {
        self.issue(summary, self.earliest_start(summary));
    }

    /// When the operands and the unit are ready.
    #[inline(always)]
    fn earliest_start(&self, summary: &Summary) -> u32 {
        let ([a, b, c, _], ready) = (summary.slots.sources(), &self.scratch.ready_at.0);
        let operands = later(later(ready[place(a)], ready[place(b)]), ready[place(c)]);
        later(operands, later(self.free_at[self.costs[cost_index(summary)].unit as usize], self.now))
    }

    #[inline(always)]
    fn issue(&mut self, summary: &Summary, mut start: u32) {
        let cost = &self.costs[cost_index(summary)];
        let (unit, complex) = (cost.unit as usize, Unit::Complex as usize);
        if cost.complex != 0 {
            start = start.max(self.free_at[complex]);
            self.block_usage[complex] += u32::from(cost.complex);
            self.free_at[complex] = start + u32::from(cost.complex);
        }
        self.by_class[summary.class() as usize] += 1;
        self.block_usage[unit] += u32::from(cost.cycles);
        self.free_at[unit] = start + u32::from(cost.cycles);
        let (ready, ready_at) = (&mut self.scratch.ready_at.0, start + u32::from(cost.latency));
        (self.now, self.last_result) = (start + u32::from(cost.issue), later(self.last_result, ready_at));
        summary.slots.results().into_iter().for_each(|result| ready[place(result)] = ready_at);
        ready[place(Location::NONE)] = 0;
    }

    /// Counts an instruction that is no arithmetic, and returns when it starts.
    #[inline(always)]
    fn add_other(&mut self, site: &Site, start: u32) -> u32 {
        if site.format().is_salu() {
            self.counts.branches += u32::from((site.class() == Class::Branch) & (site.format() == Format::Sopp));
            return match site.wait(self.device) {
                Some(counts) => self.wait(counts, start),
                None if site.op == Op::s_endpgm => self.wait(WaitCounts([0; 6]), start.max(self.last_result)),
                None => start,
            };
        }
        let (class, generation) = (site.class(), self.device.generation);
        let gfx12 = generation >= Generation::Gfx12;
        let (counter, latency) = match class {
            Class::Ds => (Counter::Lgkm, LDS_LATENCY),
            Class::Export => (Counter::Exp, EXPORT_LATENCY),
            Class::LdsDirect => (Counter::Exp, PARAMETER_LATENCY),
            _ if site.info().src_count == 0 => return start,
            Class::Smem => {
                self.counts.smem += 1;
                self.counts.smem_clauses += self.opens_clause(site);
                let cached = site.info().src[0].ty == Type::I64 || !site.slots.source(1).holds_data();
                (
                    if gfx12 { Counter::Km } else { Counter::Lgkm },
                    if cached { CACHED_SMEM_LATENCY } else { SMEM_LATENCY },
                )
            }
            Class::Vmem | Class::Sample => {
                self.counts.vmem += 1;
                self.counts.vmem_clauses += self.opens_clause(site);
                let loads = if gfx12 && class == Class::Sample { Counter::Sample } else { Counter::Vm };
                (if site.returns() || generation < Generation::Gfx10 { loads } else { Counter::Vs }, VMEM_LATENCY)
            }
            _ => return start,
        };
        let times = &mut self.scratch.finish_times[counter as usize];
        times.push(times.last().map_or(0, |&last| last).max(start + 1 + latency));
        start
    }

    #[inline(always)]
    fn opens_clause(&mut self, access: &Site) -> u32 {
        let key = Key::of(access);
        (self.last_access.replace((access.position + 1, key)) != Some((access.position, key))).into()
    }

    /// What an earlier wait has finished lies in the past, so it need not be forgotten.
    fn wait(&self, counts: WaitCounts, mut start: u32) -> u32 {
        for (times, allowed) in self.scratch.finish_times.iter().zip(counts.0) {
            if allowed != WaitCounts::ANY {
                start = start.max(times.iter().nth_back(allowed.into()).map_or(0, |&time| time));
            }
        }
        start
    }

    pub fn end_block(&mut self, block: Block) {
        let (depth, change) = (&mut self.depth, self.scratch.nesting[block.index()]);
        if change.loops | change.uniform | change.divergent != 0 {
            (depth.loops, depth.uniform) = (depth.loops + change.loops, depth.uniform + change.uniform);
            depth.divergent += change.divergent;
            let iterations = [1, 8, 32u64 << (depth.loops - 2).clamp(0, 30)][depth.loops.min(2) as usize];
            self.weight = iterations as f64 * 0.5f64.powi(depth.uniform) * 0.75f64.powi(depth.divergent);
        }
        let weight = self.weight;
        self.latency += weight * f64::from(self.now - std::mem::replace(&mut self.block_start, self.now));
        for (total, cycles) in self.usage.iter_mut().zip(std::mem::take(&mut self.block_usage)) {
            *total += weight * f64::from(cycles);
        }
        self.last_access = None;
    }

    /// `instructions` includes those that the layout has added.
    pub fn finish(&self, program: &Program, instructions: u32) -> Counts {
        let usage = program.usage();
        // Waves overlap until the busiest unit is full.
        let waves = self.device.occupancy(&usage).waves;
        let per_wave = self.usage.into_iter().fold(self.latency / f64::from(waves.max(1)), f64::max);
        let lanes = match program.stage {
            crate::isa::program::Stage::Compute(_) => {
                f64::from(usage.workgroup_size.max(1))
                    / f64::from(usage.workgroup_size.div_ceil(usage.wave_size).max(1))
            }
            _ => usage.wave_size.into(),
        };
        let inv_throughput = (per_wave * 64.0 / lanes).round() as u32;
        let (valu, scalar) = self.by_class.split_at(Class::Salu as usize);
        let (valu, salu) = (valu.iter().sum(), scalar[..2].iter().sum());
        Counts { instructions, valu, salu, latency: self.latency.round() as u32, inv_throughput, waves, ..self.counts }
    }
}

#[inline(always)]
fn cost_index(summary: &Summary) -> usize {
    summary.nature.traits.bits_of(Traits::AT_ONCE) | summary.class() as usize
}

/// `max` can become a branch, which nothing here would predict.
#[inline(always)]
fn later(one: u32, other: u32) -> u32 {
    std::hint::select_unpredictable(one > other, one, other)
}

impl Scratch {
    /// Reads loops from the back edges and conditions from the forward branches. Returns the number of loops.
    fn find_nesting(&mut self, shader: &Shader) -> u32 {
        let Scratch { nesting, open_loops, .. } = self;
        nesting.clear();
        nesting.resize(shader.count::<Block>() + 1, Nesting::default());
        if shader.count::<Block>() == 1 && shader.get::<Edges>(Block(0)).successors == [Block::NONE; 2] {
            return 0;
        }
        let targets = |block| shader.get::<Edges>(block).successors.into_iter().filter(|target| target.is_some());
        for block in shader.blocks() {
            targets(block)
                .filter(|&target| target <= block)
                .for_each(|header| nesting[header.index()].loop_end = block.0 + 1);
        }
        open_loops.clear();
        let mut loops = 0;
        for block in shader.blocks() {
            while open_loops.pop_if(|end| *end <= block.0).is_some() {}
            let end = nesting[block.index()].loop_end;
            if end != 0 {
                loops += 1;
                open_loops.push(end);
                nesting[block.index()].loops += 1;
                nesting[end as usize].loops -= 1;
            }
            let Some(target) = targets(block).find(|&target| target > block.next()) else { continue };
            // Leaving a loop or the program early makes nothing conditional.
            if open_loops.last().is_some_and(|&end| target.0 >= end) || targets(target.previous()).next().is_none() {
                continue;
            }
            let divergent = machine_op(shader.get(shader.terminator(block))) == Some(Op::s_cbranch_execz);
            for (place, change) in [(block.next(), 1), (target, -1)] {
                let nesting = &mut nesting[place.index()];
                *(if divergent { &mut nesting.divergent } else { &mut nesting.uniform }) += change;
            }
        }
        loops
    }
}
