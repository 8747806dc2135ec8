//! Decides which loops to unroll.

use super::trip_count::{Node, Slice, Trips};
use crate::dead_code::break_blocks;
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Shader, Value};

const MAX_TRIPS: u32 = 32;
/// For straight loops that load, where unrolling lets the loads overlap.
const MAX_LOADING_TRIPS: u32 = 128;
const MAX_HINTED_TRIPS: u32 = 1024;
/// More matrix products in a row than this only fill the instruction cache, whatever the hint says.
const MAX_PRODUCTS: u32 = 128;
/// An unrolled loop may cost this much for each trip that its limit allows.
const COST_PER_TRIP: u32 = 26;
/// A loop that lanes may leave early gains little, since each trip still needs its branch.
const MAX_INEXACT_COST: u32 = 64;
const MAX_INEXACT_INDEXING_COST: u32 = 300;
/// Instructions that fold away take time too, so this many count as one that stays.
const FOLDING_DISCOUNT: u32 = 8;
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
    products: u32,
    loads: bool,
    indexes_array: bool,
    probes: u32,
    last_index: Value,
    holds_loop: bool,
}

#[derive(Default)]
pub(super) struct LoopPlan {
    /// The block of each instruction.
    homes: Vec<Block>,
    /// By opening block.
    limits: Vec<Limit>,
    open: Vec<Facts>,
    /// How large the shader may get, and how many instructions of loops have been read so far.
    allowance: u32,
    copied: u32,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, Default)]
struct Limit {
    trips: u32,
    /// For a loop that lanes may leave early.
    inexact_trips: u32,
    size: u32,
    /// The trips, if they are the same wherever the loop is copied.
    fixed: Option<Trips>,
}

impl Limit {
    fn allows(&self, trips: &Trips) -> bool {
        trips.is_exact || trips.count <= self.inexact_trips
    }
}

impl Facts {
    fn limit(&self, shader: &Shader) -> Limit {
        let marker = shader.terminator(self.opener);
        let is_straight = shader.get::<Construct>(self.opener).after.0 == self.opener.0 + 4;
        let most = if self.loads && is_straight { MAX_LOADING_TRIPS } else { MAX_TRIPS };
        let within = |cost: u32| (cost * u32::from(shader.info.tuning.unroll_factor) / self.cost.max(1)).clamp(1, most);
        let (trips, inexact_trips) = if shader.has(marker, Modifiers::FLATTEN) && !self.holds_loop {
            (MAX_HINTED_TRIPS, MAX_HINTED_TRIPS)
        } else if shader.has(marker, Modifiers::KEEP) || self.holds_loop {
            (1, 1)
        } else if self.indexes_array {
            (most, within(MAX_INEXACT_INDEXING_COST).min(MAX_TRIPS))
        } else {
            (within(most * COST_PER_TRIP), within(MAX_INEXACT_COST))
        };
        let trips = trips.min(MAX_PRODUCTS.checked_div(self.products).unwrap_or(trips).max(1));
        Limit { trips, inexact_trips, size: self.size, fixed: None }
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
        self.limits.resize(shader.count::<Block>(), Limit::default());
        self.copied = 0;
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
        let Some(mut facts) = self.open.pop() else { return };
        facts.size += shader.span(block).len() as u32;
        for &inst in shader.insts(block) {
            let op = shader.op(inst);
            let cost = if op.is(Traits::ARITHMETIC) { op.info().cost.into() } else { u32::from(op > Op::End) };
            facts.cost = facts.cost.saturating_add(cost);
            facts.products = facts.products.saturating_add((op == Op::MatrixProduct).into());
            facts.loads |= matches!(op, Op::ImageSample | Op::ImageRead);
            if matches!(op, Op::Load | Op::LoadInvariant | Op::Store)
                && shader.constant(shader.operand(inst, 1)).is_none()
            {
                match shader.immediate::<MemoryAccess>(inst).space {
                    Space::Local => self.probe(shader, &mut facts, shader.operand(inst, 1)),
                    space => facts.loads |= op != Op::Store && space <= Space::Global,
                }
            }
        }
        self.open.push(facts);
    }

    /// Marks the open loops whose unrolling makes an array's index constant.
    fn probe(&mut self, shader: &Shader, innermost: &mut Facts, index: Value) {
        if std::mem::replace(&mut innermost.last_index, index) == index || innermost.probes == MAX_PROBES {
            return;
        }
        innermost.probes += 1;
        let mut slice = Slice::new(shader, &self.homes, innermost.opener, None, &mut self.nodes);
        let Some(needs_innermost) = slice.becomes_constant(index) else { return };
        innermost.indexes_array |= needs_innermost;
        for opener in slice.guessed {
            if let Ok(outer) = self.open.binary_search_by_key(&opener, |facts| facts.opener) {
                self.open[outer].indexes_array = true;
            }
        }
    }

    fn close(&mut self, shader: &Shader) -> bool {
        let facts = self.open.pop().expect("the markers nest");
        let limit = facts.limit(shader);
        let mut slice = Slice::new(shader, &self.homes, facts.opener, None, &mut self.nodes);
        let trips = slice.trips(limit.trips).filter(|trips| limit.allows(trips));
        let has_one_break = break_blocks(shader, facts.opener).nth(1).is_none();
        let fixed = trips.filter(|trips| trips.is_exact && has_one_break && slice.guessed.is_empty());
        self.limits[facts.opener.index()] = Limit { fixed, ..limit };
        if let Some(outer) = self.open.last_mut() {
            // A count that follows an outer counter is taken to be small.
            let copies = trips.map_or(1, |trips| trips.count.max(if slice.guessed.is_empty() { 1 } else { 4 }));
            outer.cost = outer.cost.saturating_add(facts.cost.saturating_mul(copies));
            outer.products = outer.products.saturating_add(facts.products.saturating_mul(copies));
            outer.size += if trips.is_some() { 1 } else { facts.size };
            outer.holds_loop |= trips.is_none() || facts.holds_loop;
            outer.loads |= facts.loads;
        }
        trips.is_some() && slice.guessed.is_empty()
    }

    /// How to unroll the loop that the rebuild has reached, if at all.
    pub(super) fn decide(
        &mut self,
        source: &Shader,
        opener: Block,
        rebuilt: &Shader,
        copies: &[Value],
    ) -> Option<Trips> {
        let limit = self.limits[opener.index()];
        let room = self.allowance.saturating_sub(rebuilt.order.len() as u32 + self.copied / FOLDING_DISCOUNT);
        let mut slice = Slice::new(source, &self.homes, opener, Some((rebuilt, copies)), &mut self.nodes);
        let most = limit.trips.min(room / limit.size.max(1));
        let fixed = limit.fixed.filter(|trips| trips.count <= most);
        let trips = fixed.or_else(|| slice.trips(most)).filter(|trips| limit.allows(trips));
        // A loop that stays counts too, since an unrolled one around it may copy it many times.
        self.copied = self.copied.saturating_add(trips.map_or(1, |trips| trips.count.max(1)) * limit.size);
        trips
    }
}
