//! Instruction counts and the cycle estimate, gathered while the code is encoded.
//!
//! The estimate follows one wave through the blocks in program order. Each block counts as often as it is likely to
//! run: 8 times in a loop (32 in two, and twice more for each further one), half as often under a uniform condition,
//! and three times in four under a divergent one.

use crate::clauses::Key;
use crate::code::machine_op;
use crate::cycles::{UNITS, Unit, cost};
use crate::flow::{Range, Site};
use crate::isa::{Class, Counter, Device, Form, Format, Generation, Op, Program, Type, WaitCounts};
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
}

/// Cycles until a result is back.
const VMEM_LATENCY: u32 = 320;
const CACHED_SMEM_LATENCY: u32 = 30;
const SMEM_LATENCY: u32 = 200;
const LDS_LATENCY: u32 = 20;
const EXPORT_LATENCY: u32 = 16;
const PARAMETER_LATENCY: u32 = 13;

/// How the depths change at the start of a block.
#[derive(Clone, Copy, Default)]
struct Nesting {
    loops: i32,
    uniform: i32,
    divergent: i32,
    /// For a loop's header, its last block plus one.
    loop_end: u32,
}

#[derive(Default)]
pub(crate) struct Scratch {
    nesting: Vec<Nesting>,
    open_loops: Vec<u32>,
    ready_at: Vec<u32>,
    /// For each counter, when its outstanding operations and all before them finish.
    outstanding: [Vec<u32>; Counter::ALL.len()],
}

pub(crate) struct Tally<'a> {
    scratch: &'a mut Scratch,
    device: &'static Device,
    /// Vector instructions take two passes.
    two_passes: bool,
    counts: Counts,
    clause: Option<Key>,
    depth: Nesting,
    now: u32,
    block_start: u32,
    last_result: u32,
    free_at: [u32; UNITS],
    block_usage: [u32; UNITS],
    latency: f64,
    usage: [f64; UNITS],
}

impl<'a> Tally<'a> {
    pub fn new(shader: &Shader, program: &Program, scratch: &'a mut Scratch) -> Tally<'a> {
        scratch.ready_at.clear();
        scratch.ready_at.resize(usize::from(Range::NOWHERE) + 16, 0);
        scratch.outstanding.iter_mut().for_each(Vec::clear);
        let loops = scratch.find_nesting(shader);
        let few_lanes = (2..=32).contains(&program.usage().workgroup_size);
        Tally {
            scratch,
            device: program.device,
            two_passes: program.device.wave32 && program.wave_size == 64 && !few_lanes,
            counts: Counts { loops, ..Counts::default() },
            clause: None,
            depth: Nesting::default(),
            now: 0,
            block_start: 0,
            last_result: 0,
            free_at: [0; UNITS],
            block_usage: [0; UNITS],
            latency: 0.0,
            usage: [0.0; UNITS],
        }
    }

    #[inline]
    pub fn add(&mut self, site: &Site) {
        let (info, cost) = (site.info, cost(site.info.class, self.device));
        let (pipelined, valu) = (self.device.generation >= Generation::Gfx10, info.format.is_valu());
        let mut start = self.now.max(self.free_at[cost.unit as usize]);
        if pipelined {
            for range in site.sources() {
                let last = usize::from(range.first + range.count.saturating_sub(1));
                start = start.max(self.scratch.ready_at[usize::from(range.first)]).max(self.scratch.ready_at[last]);
            }
        }
        if cost.complex != 0 {
            start = start.max(self.free_at[Unit::Complex as usize]);
        }
        if info.class as u8 >= Class::Smem as u8 {
            start = self.add_other(site, start);
        } else {
            self.clause = None;
            *(if valu { &mut self.counts.valu } else { &mut self.counts.salu }) += 1;
        }

        // From GFX11 the simplest operations do both halves of a wave at once.
        let at_once =
            self.device.dual_issue && (info.dual.is_some_and(|number| number < 16) || info.class == Class::Fma);
        let repeats =
            self.two_passes && cost.unit as u8 >= Unit::Valu as u8 && (!at_once || site.form() == Form::Dpp16);
        let (cycles, complex) = (u32::from(cost.cycles), u32::from(cost.complex));
        start += u32::from(repeats) * cycles.max(complex);
        self.free_at[cost.unit as usize] = start + cycles;
        self.block_usage[cost.unit as usize] += cycles << u32::from(repeats);
        if complex != 0 {
            self.free_at[Unit::Complex as usize] = start + complex;
            self.block_usage[Unit::Complex as usize] += complex << u32::from(repeats);
        }
        let ready_at = start + u32::from(cost.latency);
        self.now = if pipelined { start + 1 } else { ready_at };
        self.last_result = self.last_result.max(ready_at);
        if pipelined {
            for range in site.results().filter(|range| range.holds_data()) {
                self.scratch.ready_at[usize::from(range.first)] = ready_at;
                self.scratch.ready_at[usize::from(range.first + range.count.saturating_sub(1))] = ready_at;
            }
        }
    }

    /// Counts an instruction that is no arithmetic, and returns when it starts.
    fn add_other(&mut self, site: &Site, start: u32) -> u32 {
        let (info, generation) = (site.info, self.device.generation);
        let accesses = matches!(info.class, Class::Smem | Class::Vmem | Class::Sample) && info.src_count != 0;
        let clause = accesses.then(|| Key::of(site));
        let opens_clause = u32::from(std::mem::replace(&mut self.clause, clause) != clause);
        let gfx12 = generation >= Generation::Gfx12;
        let (counter, latency) = match info.class {
            Class::Smem if accesses => {
                self.counts.smem += 1;
                self.counts.smem_clauses += opens_clause;
                let cached = info.src[0].ty == Type::I64 || !site.source(1).holds_data();
                (
                    if gfx12 { Counter::Km } else { Counter::Lgkm },
                    if cached { CACHED_SMEM_LATENCY } else { SMEM_LATENCY },
                )
            }
            _ if accesses => {
                self.counts.vmem += 1;
                self.counts.vmem_clauses += opens_clause;
                let loads = if gfx12 && info.class == Class::Sample { Counter::Sample } else { Counter::Vm };
                (if site.returns() || generation < Generation::Gfx10 { loads } else { Counter::Vs }, VMEM_LATENCY)
            }
            Class::Ds => (Counter::Lgkm, LDS_LATENCY),
            Class::Export => (Counter::Exp, EXPORT_LATENCY),
            Class::LdsDirect => (Counter::Exp, PARAMETER_LATENCY),
            _ if site.op == Op::s_endpgm => return self.wait(WaitCounts([0; 6]), start.max(self.last_result)),
            class => {
                self.counts.branches += u32::from(class == Class::Branch && info.format == Format::Sopp);
                return site.wait(self.device).map_or(start, |counts| self.wait(counts, start));
            }
        };
        let queue = &mut self.scratch.outstanding[counter as usize];
        queue.push(queue.last().map_or(0, |&last| last).max(start + 1 + latency));
        start
    }

    fn wait(&mut self, counts: WaitCounts, mut start: u32) -> u32 {
        for (queue, allowed) in
            self.scratch.outstanding.iter_mut().zip(counts.0).filter(|(_, allowed)| *allowed != WaitCounts::ANY)
        {
            let finished = queue.len().saturating_sub(allowed.into());
            start = start.max(queue.drain(..finished).next_back().unwrap_or(0));
        }
        start
    }

    pub fn end_block(&mut self, block: Block) {
        let (depth, change) = (&mut self.depth, self.scratch.nesting[block.index()]);
        (depth.loops, depth.uniform) = (depth.loops + change.loops, depth.uniform + change.uniform);
        depth.divergent += change.divergent;
        let iterations = [1.0, 8.0, 32.0][depth.loops.min(2) as usize] * 2f64.powi((depth.loops - 2).clamp(0, 30));
        let weight = iterations * 0.5f64.powi(depth.uniform) * 0.75f64.powi(depth.divergent);
        self.latency += weight * f64::from(self.now - std::mem::replace(&mut self.block_start, self.now));
        for (total, cycles) in self.usage.iter_mut().zip(std::mem::take(&mut self.block_usage)) {
            *total += weight * f64::from(cycles);
        }
        self.clause = None;
    }

    pub fn finish(self, program: &Program, instructions: u32) -> Counts {
        let usage = program.usage();
        // Waves overlap until the busiest unit is full.
        let waves = f64::from(self.device.occupancy(&usage).waves.max(1));
        let per_wave = self.usage.into_iter().fold(self.latency / waves, f64::max);
        let lanes = match program.stage {
            crate::isa::program::Stage::Compute(_) => {
                f64::from(usage.workgroup_size.max(1))
                    / f64::from(usage.workgroup_size.div_ceil(usage.wave_size).max(1))
            }
            _ => usage.wave_size.into(),
        };
        let inv_throughput = (per_wave * 64.0 / lanes).round() as u32;
        Counts { instructions, latency: self.latency.round() as u32, inv_throughput, ..self.counts }
    }
}

impl Scratch {
    /// Reads loops from the back edges and conditions from the forward branches. Returns the number of loops.
    fn find_nesting(&mut self, shader: &Shader) -> u32 {
        let Scratch { nesting, open_loops, .. } = self;
        nesting.clear();
        nesting.resize(shader.count::<Block>() + 1, Nesting::default());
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
