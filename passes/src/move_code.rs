//! Places each pure instruction where it runs least and holds the fewest registers.
//!
//! Needs `Uses` and `Uniformity`. Invariants leave their loops while a register allowance lasts. Other instructions sink
//! into the only branch that uses them, and those whose operands cost nothing to keep move down to their first use,
//! because the scheduler only moves things up. What depends on the active lanes stays, and what feeds a derivative stays
//! in its block, where the whole quad computes it.

use crate::scopes;
use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use std::hint::select_unpredictable;

/// How many levels of nesting lie at most between a use and the place that is chosen for its value.
const MAX_CLIMB: usize = 32;

pub struct MoveCode;

// What is known about a value. A constant has none of these.
/// It does not follow from constants and cheap roots alone.
const HEAVY: u8 = 1;
/// It cannot come along with a user, being heavy or having others, and so holds a register if that user sinks.
const HELD: u8 = 2;
const HELD_IN_VECTOR: u8 = 4;
/// The scalar unit computes it, so all of its held operands count.
const SCALAR: u8 = HELD << 2;
const SINKS: u8 = 16;
const ALWAYS_PAYS: u8 = 32;
/// A slow load, which is better started early.
const SLOW: u8 = 64;
const FEEDS_QUAD: u8 = 128;

/// By operation and by what `flags_of` gathers.
static FLAGS: [[u8; 16]; Op::ALL.len()] = {
    const fn when(condition: bool, flag: u8) -> u8 {
        if condition { flag } else { 0 }
    }
    let (mut table, mut index) = ([[0; 16]; Op::ALL.len()], 0);
    while index < Op::ALL.len() * 16 {
        let op = Op::ALL[index / 16];
        let (from_heavy, is_uniform, used_once, is_bool) =
            (index & 1 != 0, index & 2 == 0, index & 4 != 0, index & 8 != 0);
        // Its operands are there for the whole shader, or nearly.
        let is_cheap_root = matches!(op, Op::Interpolate | Op::LoadInput | Op::Descriptor)
            || matches!(op, Op::LoadInvariant) && is_uniform;
        let is_heavy = if op.is(Traits::ARITHMETIC) { from_heavy } else { !is_cheap_root };
        table[index / 16][index % 16] = when(is_heavy, HEAVY)
            | when(is_heavy || !used_once, HELD | when(!is_uniform, HELD_IN_VECTOR))
            // Uniform floats are in vector registers too.
            | when(is_uniform && !op.is(Traits::FLOAT), SCALAR)
            | when(op.is(Traits::SINKABLE), SINKS)
            | when(is_cheap_root || is_uniform && is_bool, ALWAYS_PAYS)
            | when(matches!(op, Op::LoadInvariant | Op::ImageRead), SLOW)
            | when(op.is(Traits::QUAD), FEEDS_QUAD);
        index += 1;
    }
    table
};

#[inline(always)]
fn flags_of(shader: &Shader, op: Op, result: Value, operands: u8) -> u8 {
    let facts = usize::from(operands & HEAVY)
        + 2 * usize::from(!shader.is_uniform(result))
        + 4 * usize::from(shader.use_count(result) == 1)
        + 8 * usize::from(shader.ty(result).halves == 0);
    FLAGS[op as usize][facts]
}

/// Where a value is used, by the places before which its users go.
#[derive(Clone, Copy)]
struct Reach {
    first: u32,
    last: u32,
}

const NOWHERE: u32 = u32::MAX;
const UNUSED: Reach = Reach { first: NOWHERE, last: 0 };

/// Where an instruction goes.
#[derive(Clone, Copy)]
struct Move {
    /// The place in the old order of the instruction before which it goes, or its own.
    anchor: u32,
    /// How many with the same anchor follow it.
    followers: u32,
}

#[derive(Default)]
struct Nesting {
    /// By place in the old order.
    homes: Vec<Block>,
    /// By block: the opener of the construct around it, and the end of its scope.
    parents: Vec<Block>,
    scope_ends: Vec<Block>,
}

#[derive(Default)]
pub struct MoveScratch {
    flags: ValueTable<u8>,
    reaches: ValueTable<Reach>,
    /// The loop depth at which each value is defined. Only shaders with loops fill it.
    depths: ValueTable<u16>,
    nesting: Nesting,
    /// By place in the old order: where its instruction goes, and how many have it as their anchor.
    moves: Vec<Move>,
    crowds: Vec<u32>,
    old_order: Vec<Inst>,
}

impl System for MoveCode {
    const NAME: &'static str = "move-code";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a Uses, &'a Uniformity);
    type Scratch = MoveScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut MoveScratch, _: &mut Shader) -> Result<()> {
        scratch.moves.clear();
        scratch.moves.extend((0..shader.order.len() as u32).map(|anchor| Move { anchor, followers: 0 }));
        scratch.crowds.clear();
        scratch.crowds.resize(shader.order.len(), 0);
        // A marker stays behind what is hoisted to it, which the backward walk meets first.
        shader.blocks().for_each(|block| scratch.crowds[marker_place(shader, block) as usize] = 1);
        scratch.reaches.fill(shader, UNUSED);
        classify(shader, &mut scratch.flags);
        if shader.count::<Block>() > 1 {
            scratch.nesting.find(shader);
            scratch.hoist(shader);
        }
        shader.blocks().rev().for_each(|block| scratch.sink(shader, block));
        scratch.reorder(shader);
        Ok(())
    }
}

#[inline]
fn marker_place(shader: &Shader, block: Block) -> u32 {
    shader.get::<Span>(block).end - 1
}

#[inline(never)]
fn classify(shader: &Shader, flags: &mut ValueTable<u8>) {
    flags.fill(shader, 0);
    let mut flags = flags.view();
    for &inst in &shader.order {
        let op = shader.op(inst);
        match shader.short_form(inst) {
            Some(([a, b, c], result)) => flags[result] = flags_of(shader, op, result, flags[a] | flags[b] | flags[c]),
            None => shader.results(inst).iter().for_each(|&result| flags[result] = flags_of(shader, op, result, 0)),
        }
    }
}

impl Nesting {
    fn find(&mut self, shader: &Shader) {
        self.homes.clear();
        self.parents.clear();
        scopes::find_ends(shader, &mut self.scope_ends);
        let mut parent = Block::NONE;
        for block in shader.blocks() {
            self.parents.push(parent);
            self.homes.resize(shader.span(block).end, block);
            match shader.op(shader.terminator(block)) {
                Op::If | Op::Loop => parent = block,
                Op::EndIf | Op::EndLoop => parent = self.parents[parent.index()],
                _ => {}
            }
        }
    }

    /// The last place that comes before the uses from `first` to `last` on every path, in no loop that `home` is not in,
    /// and whether that lies in another construct.
    #[inline(never)]
    fn before_all(&self, shader: &Shader, home: Block, Reach { first, last }: Reach) -> (u32, bool) {
        let (mut place, last_block) = (first, self.homes[last as usize]);
        for _ in 0..MAX_CLIMB {
            let block = self.homes[place as usize];
            if block == home
                || last_block < self.scope_ends[block.index()] && shader.get::<LoopDepth>(block) == shader.get(home)
            {
                return (place, self.parents[block.index()] != self.parents[home.index()]);
            }
            place = marker_place(shader, self.parents[block.index()]);
        }
        (marker_place(shader, home), false)
    }

    /// A phi uses its operand at the end of the predecessor, but an empty branch or `break` should stay empty.
    fn feeds_phis_from(&self, shader: &Shader, block: Block) -> Option<Block> {
        let starts_branch = || shader.get::<Dominator>(block).0 == self.parents[block.index()];
        match shader.op(shader.terminator(block)) {
            Op::Break => Some(block.previous()),
            Op::Else | Op::EndIf if shader.span(block).len() == 1 && starts_branch() => {
                Some(self.parents[block.index()])
            }
            Op::Else | Op::EndIf | Op::Loop | Op::EndLoop => Some(block),
            _ => None,
        }
    }
}

impl MoveScratch {
    fn hoist(&mut self, shader: &Shader) {
        let depths = shader.column::<LoopDepth>();
        if depths.iter().all(|depth| depth.0 == 0) {
            return;
        }
        self.depths.fill(shader, 0);
        let (mut depth_of, mut allowance) = (self.depths.view(), [0; 2]);
        for (block, depth) in shader.blocks().zip(depths) {
            let (depth, parent) = (depth.0.min(u16::MAX.into()) as u16, self.nesting.parents[block.index()]);
            if depth == 0 {
                allowance = shader.info.tuning.hoisted_registers.map(u32::from);
                continue;
            }
            let may_hoist = depth < u16::MAX && shader.op(shader.terminator(parent)) == Op::Loop;
            for (place, &inst) in shader.span(block).zip(shader.insts(block)) {
                let deepest = match shader.get::<Operands>(inst).0.short() {
                    Some([a, b, c]) => depth_of[a].max(depth_of[b]).max(depth_of[c]),
                    None => shader.operands(inst).iter().fold(0, |deepest, &operand| depth_of[operand].max(deepest)),
                };
                let hoisted = may_hoist && deepest < depth && pays_to_hoist(shader, inst, &mut allowance);
                if hoisted {
                    self.moves[place].anchor = marker_place(shader, parent);
                    self.flags[shader.result(inst)] &= !SINKS;
                }
                shader.results(inst).iter().for_each(|&result| depth_of[result] = depth - u16::from(hoisted));
            }
        }
    }

    #[inline(never)]
    fn sink(&mut self, shader: &Shader, block: Block) {
        let (span, marker) = (shader.span(block), marker_place(shader, block));
        let mut uses = Survey { flags: self.flags.view(), reaches: self.reaches.view() };
        if let Some(from) = self.nesting.feeds_phis_from(shader, block) {
            let edges = shader.get::<Edges>(block);
            for &phi in shader.phis(edges.successors[0]) {
                let operand = shader.operand(phi, edges.phi_slot as usize);
                uses.note(&[operand], marker_place(shader, from), uses.flags[shader.result(phi)]);
            }
        }
        uses.note(shader.operands(shader.terminator(block)), marker, 0);
        let body = span.start + shader.phis(block).len()..marker as usize;
        let crowds = &mut self.crowds[..];
        crowds[span.start..body.start].iter_mut().for_each(|crowd| *crowd = 1);
        let far = |reach| self.nesting.before_all(shader, block, reach);
        for (&inst, own) in shader.order[body.clone()].iter().zip(&mut self.moves[body]).rev() {
            own.anchor = match shader.short_form(inst) {
                Some((operands, result)) => uses.sink(own.anchor, marker, &operands, &[result], far),
                None => Survey { flags: uses.flags.reborrow(), reaches: uses.reaches.reborrow() }
                    .sink_any(shader, inst, own.anchor, marker, far),
            };
            let crowd = &mut crowds[own.anchor as usize];
            own.followers = *crowd;
            *crowd += 1;
        }
    }

    /// A counting sort by anchor.
    #[inline(never)]
    fn reorder(&mut self, shader: &mut Shader) {
        let (lasts, mut last) = (&mut self.crowds[..], u32::MAX);
        for crowd in lasts.iter_mut() {
            last = last.wrapping_add(*crowd);
            *crowd = last;
        }
        self.old_order.clone_from(&shader.order);
        let order = &mut shader.order[..];
        for (&inst, own) in self.old_order.iter().zip(&self.moves) {
            order[(lasts[own.anchor as usize] - own.followers) as usize] = inst;
        }
        let mut start = 0;
        for span in shader.column_mut::<Span>() {
            *span = Span { start, end: lasts[span.end as usize - 1] + 1 };
            start = span.end;
        }
    }
}

/// What the backward walk knows of the values and their uses so far.
struct Survey<'a> {
    flags: ValueView<'a, u8>,
    reaches: ValueView<'a, Reach>,
}

impl Survey<'_> {
    #[inline(never)]
    fn sink_any(
        mut self,
        shader: &Shader,
        inst: Inst,
        place: u32,
        marker: u32,
        far: impl Fn(Reach) -> (u32, bool),
    ) -> u32 {
        self.sink(place, marker, shader.operands(inst), shader.results(inst), far)
    }

    /// Gives the anchor of the instruction at `place`. `far` finds a place for one whose users are all in later blocks.
    #[inline(always)]
    fn sink(
        &mut self,
        place: u32,
        marker: u32,
        operands: &[Value],
        results: &[Value],
        far: impl Fn(Reach) -> (u32, bool),
    ) -> u32 {
        let (mut reach, mut own) = (UNUSED, results.first().map_or(0, |&result| self.flags[result]));
        for &result in results {
            let Reach { first, last } = self.reaches[result];
            reach = Reach { first: first.min(reach.first), last: last.max(reach.last) };
            own |= self.flags[result] & FEEDS_QUAD;
        }
        // Whether an operand would live longer, in registers that matter, if its user moved to `target`.
        let matters = HELD_IN_VECTOR | (own & SCALAR) >> 2;
        let holds = |operand: Value, target: u32| {
            select_unpredictable(self.reaches[operand].last < target, self.flags[operand], 0)
        };
        let mut target = reach.first.min(marker);
        if reach.first > marker {
            if reach.first == NOWHERE {
                own &= !SINKS;
            } else if own & (SINKS | FEEDS_QUAD) == SINKS {
                let enters_branch;
                (target, enters_branch) = far(reach);
                // In a branch, it may hold as many as it gives.
                if enters_branch
                    && operands.iter().filter(|&&operand| holds(operand, target) & matters != 0).count()
                        <= results.len()
                {
                    own |= ALWAYS_PAYS;
                }
            }
        }
        let mut held = 0;
        for &operand in operands {
            held |= holds(operand, target);
        }
        let pays = (own & ALWAYS_PAYS != 0) | (held & matters | own & SLOW == 0);
        let anchor = select_unpredictable(pays & (own & SINKS != 0) & (reach.first != place + 1), target, place);
        self.note(operands, anchor, own);
        anchor
    }

    #[inline(always)]
    fn note(&mut self, operands: &[Value], place: u32, user: u8) {
        for &operand in operands {
            let Reach { first, last } = &mut self.reaches[operand];
            *first = select_unpredictable(place < *first, place, *first);
            *last = select_unpredictable(place > *last, place, *last);
        }
        if user & FEEDS_QUAD != 0 {
            operands.iter().for_each(|&operand| self.flags[operand] |= FEEDS_QUAD);
        }
    }
}

fn pays_to_hoist(shader: &Shader, inst: Inst, allowance: &mut [u32; 2]) -> bool {
    let (op, results) = (shader.op(inst), shader.results(inst));
    let Some(&result) = results.first() else { return false };
    // The loop may end before it reaches a load, so only one from a fixed place in its block is sure to be in bounds.
    let is_safe = match op {
        Op::LoadInvariant => {
            shader.is_uniform(result)
                && shader.constant(shader.operand(inst, 1)).is_some()
                && is_always_mapped(shader, inst)
        }
        _ => op.is(Traits::SINKABLE) && crate::build::speculation_cost(shader, inst).is_some(),
    };
    let uses = shader.get::<Uses>(result);
    let fuses = uses.count == 1 && matches!((op, uses.user), (Op::FMul, Op::FAdd) | (Op::IMul | Op::Shl, Op::IAdd));
    if !is_safe || fuses || shader.ty(result) == Type::BOOL {
        return false;
    }
    let registers: u32 = results.iter().map(|&result| u32::from(shader.ty(result).halves).div_ceil(2)).sum();
    let left = &mut allowance[usize::from(!shader.is_uniform(result))];
    left.checked_sub(registers).map(|rest| *left = rest).is_some()
}

/// Whether a load's base cannot be a stray pointer: it is a descriptor, or comes straight from the driver.
fn is_always_mapped(shader: &Shader, load: Inst) -> bool {
    let base = shader.operand(load, 0);
    shader.immediate::<MemoryAccess>(load).space != Space::Global
        || shader.producer(base) == Op::Argument
        || shader.producer(base) == Op::Pack
            && shader.producer(shader.operand(shader.definition(base), 0)) == Op::Argument
}
