//! Decides which loops to unroll.

use super::locals::local_access;
use super::trip_count::{Node, Slice, Trips};
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Shader, Value};

const MAX_TRIPS: u32 = 32;
/// For straight loops that load, where unrolling lets the loads overlap.
const MAX_LOADING_TRIPS: u32 = 128;
const MAX_HINTED_TRIPS: u32 = 1024;
/// An unrolled loop may cost this much for each trip that its limit allows.
const COST_PER_TRIP: u32 = 26;
/// All unrolling together may add this much, plus a multiple of the shader's own size.
const GROWTH: u32 = 50_000;
const GROWTH_FACTOR: u32 = 8;
/// How many of a loop's local accesses are asked whether unrolling fixes their index.
const MAX_PROBES: u32 = 6;

#[derive(Clone, Copy, Default)]
struct Facts {
    opener: Block,
    /// The instructions of one iteration, without those of inner loops that are unrolled.
    size: u32,
    /// Of one iteration once its inner loops are unrolled.
    cost: u32,
    loads: bool,
    indexes_array: bool,
    probes: u32,
    holds_loop: bool,
}

#[derive(Default)]
pub(super) struct LoopPlan {
    /// The block of each instruction.
    homes: Vec<Block>,
    /// By opening block: the most trips with which to unroll, and the size of each.
    limits: Vec<(u32, u32)>,
    open: Vec<Facts>,
    allowance: u32,
    nodes: Vec<Node>,
}

impl Facts {
    fn trip_limit(&self, shader: &Shader) -> u32 {
        let marker = shader.terminator(self.opener);
        let is_straight = shader.get::<Construct>(self.opener).after.0 == self.opener.0 + 4;
        let trips = if self.loads && is_straight { MAX_LOADING_TRIPS } else { MAX_TRIPS };
        if shader.has(marker, Modifiers::FLATTEN) {
            MAX_HINTED_TRIPS
        } else if shader.has(marker, Modifiers::KEEP) || self.holds_loop {
            1
        } else if self.indexes_array {
            trips
        } else {
            (trips * COST_PER_TRIP / self.cost.max(1)).clamp(1, trips)
        }
    }
}

impl LoopPlan {
    /// Looks at each loop, and tells whether any can go. Unless `may_grow`, only those that do not repeat will.
    pub(super) fn make(&mut self, shader: &Shader, may_grow: bool) -> bool {
        if shader.column::<LoopDepth>().iter().all(|depth| depth.0 == 0) {
            return false;
        }
        self.homes.resize(shader.count::<Inst>(), Block::NONE);
        for block in shader.blocks() {
            shader.insts(block).iter().for_each(|inst| self.homes[inst.index()] = block);
        }
        self.limits.clear();
        self.limits.resize(shader.count::<Block>(), (0, 0));
        self.allowance = GROWTH.saturating_add(GROWTH_FACTOR.saturating_mul(shader.order.len() as u32));
        let mut any = false;
        for block in shader.blocks().filter(|_| may_grow) {
            self.measure(shader, block);
            match shader.op(shader.terminator(block)) {
                Op::Loop => self.open.push(Facts { opener: block, ..Facts::default() }),
                Op::EndLoop => any |= self.close(shader),
                _ => {}
            }
        }
        any
    }

    fn measure(&mut self, shader: &Shader, block: Block) {
        let Some(facts) = self.open.last_mut() else { return };
        facts.size += shader.span(block).len() as u32;
        for &inst in shader.insts(block) {
            let op = shader.op(inst);
            let cost = if op.is(Traits::ARITHMETIC) { op.info().cost.into() } else { u32::from(op > Op::End) };
            facts.cost = facts.cost.saturating_add(cost);
            let index = || Some(shader.operand(inst, 1)).filter(|&index| shader.constant(index).is_none());
            match op {
                _ if local_access(shader, inst).is_some() => {
                    if let Some(index) = index().filter(|_| !facts.indexes_array && facts.probes < MAX_PROBES) {
                        facts.probes += 1;
                        facts.indexes_array = Slice::new(shader, &self.homes, facts.opener, None, &mut self.nodes)
                            .becomes_constant(index);
                    }
                }
                Op::Load | Op::LoadInvariant => {
                    facts.loads |= index().is_some() && shader.immediate::<MemoryAccess>(inst).space <= Space::Global;
                }
                Op::ImageSample | Op::ImageRead => facts.loads = true,
                _ => {}
            }
        }
    }

    fn close(&mut self, shader: &Shader) -> bool {
        let facts = self.open.pop().expect("the markers nest");
        let limit = facts.trip_limit(shader);
        self.limits[facts.opener.index()] = (limit, facts.size);
        let mut slice = Slice::new(shader, &self.homes, facts.opener, None, &mut self.nodes);
        let trips = slice.trips(limit);
        if let Some(outer) = self.open.last_mut() {
            // A count that follows an outer counter is taken to be small.
            let copies = trips.map_or(1, |trips| trips.count.max(if slice.guessed { 4 } else { 1 }));
            outer.cost = outer.cost.saturating_add(facts.cost.saturating_mul(copies));
            outer.size += if trips.is_some() { 1 } else { facts.size };
            outer.holds_loop |= trips.is_none() || facts.holds_loop;
            outer.indexes_array |= facts.indexes_array && trips.is_some();
            outer.loads |= facts.loads;
        }
        trips.is_some() && !slice.guessed
    }

    /// How to unroll the loop that the rebuild has reached, if at all.
    pub(super) fn decide(
        &mut self,
        source: &Shader,
        opener: Block,
        rebuilt: &Shader,
        copies: &[Value],
    ) -> Option<Trips> {
        let (limit, size) = self.limits[opener.index()];
        let limit = limit.min(self.allowance / size.max(1));
        let trips = Slice::new(source, &self.homes, opener, Some((rebuilt, copies)), &mut self.nodes).trips(limit);
        // A loop that stays is charged too, since an unrolled one around it may copy it many times.
        self.allowance =
            self.allowance.saturating_sub(trips.map_or(1, |trips| trips.count.max(1)).saturating_mul(size));
        trips
    }
}
