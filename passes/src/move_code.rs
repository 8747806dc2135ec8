//! Places each pure instruction where it runs least and holds the fewest registers.
//!
//! Needs `Uses` and `Uniformity`. Invariants leave their loops while a register allowance lasts. Other instructions sink
//! into the only branch that uses them, and those whose operands cost nothing to keep move down to their first use,
//! because the scheduler only moves things up. What depends on the active lanes stays, and what feeds a derivative stays
//! in its block, where the whole quad computes it.

use crate::scopes;
use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

/// How many levels of nesting lie at most between a use and the place that is chosen for its value.
const MAX_CLIMB: usize = 32;

pub struct MoveCode;

/// Where a value is used, by the places before which its users go.
#[derive(Clone, Copy)]
struct Reach {
    first: u32,
    last: u32,
    feeds_quad: bool,
    /// It follows from constants and cheap roots, so it can move along with its user.
    is_light: bool,
    /// It is light, and has no other user.
    comes_along: bool,
    is_uniform: bool,
    /// The loop depth at which it is defined.
    depth: u16,
}

/// A place in the old order, with its block and that block's end.
#[derive(Clone, Copy)]
struct Place {
    block: Block,
    index: u32,
    end: u32,
}

#[derive(Default)]
pub struct MoveScratch {
    reaches: ValueTable<Reach>,
    /// By place in the old order: its block, and the place before which the instruction goes.
    homes: Vec<Block>,
    anchors: Vec<u32>,
    /// By place: the first instruction that moves before it, and for one that moves, the next with the same anchor.
    first_guest: Vec<u32>,
    next_guest: Vec<u32>,
    /// By block: the opener of the construct around it, and the end of its scope.
    parents: Vec<Block>,
    scope_ends: Vec<Block>,
    old_order: Vec<Inst>,
}

const NOWHERE: u32 = u32::MAX;
const UNUSED: Reach =
    Reach { first: NOWHERE, last: 0, feeds_quad: false, is_light: true, comes_along: true, is_uniform: true, depth: 0 };

impl System for MoveCode {
    const NAME: &'static str = "move-code";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a Uses, &'a Uniformity);
    type Scratch = MoveScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut MoveScratch, _: &mut Shader) -> Result<()> {
        scratch.survey(shader);
        scratch.sink(shader);
        let MoveScratch { anchors, first_guest, next_guest, old_order, .. } = scratch;
        let all = std::mem::take(&mut shader.order);
        old_order.clear();
        for block in shader.blocks() {
            let start = old_order.len() as u32;
            for place in shader.span(block).filter(|&place| anchors[place] == place as u32) {
                let mut guest = first_guest[place];
                while guest != NOWHERE {
                    old_order.push(all[guest as usize]);
                    guest = next_guest[guest as usize];
                }
                old_order.push(all[place]);
            }
            shader.set(block, Span { start, end: old_order.len() as u32 });
        }
        shader.order = std::mem::replace(old_order, all);
        Ok(())
    }
}

fn marker_place(shader: &Shader, block: Block) -> u32 {
    shader.get::<Span>(block).end - 1
}

/// Whether the instruction's operands are there for the whole shader, or nearly.
#[inline(always)]
fn is_cheap_root(op: Op, is_uniform: impl FnOnce() -> bool) -> bool {
    match op {
        Op::Interpolate | Op::LoadInput | Op::Descriptor => true,
        Op::LoadInvariant => is_uniform(),
        _ => false,
    }
}

impl MoveScratch {
    /// Fills the tables, and hoists invariants.
    #[inline(never)]
    fn survey(&mut self, shader: &Shader) {
        self.reaches.fill(shader, UNUSED);
        self.homes.clear();
        self.anchors.clear();
        self.anchors.extend(0..shader.order.len() as u32);
        self.first_guest.clear();
        self.first_guest.resize(shader.order.len(), NOWHERE);
        self.next_guest.resize(shader.order.len(), NOWHERE);
        self.parents.clear();
        scopes::find_ends(shader, &mut self.scope_ends);
        let (mut parent, mut allowance) = (Block::NONE, [0; 2]);
        for block in shader.blocks() {
            self.parents.push(parent);
            self.homes.resize(shader.span(block).end, block);
            let depth = shader.get::<LoopDepth>(block).0.min(u16::MAX.into()) as u16;
            let may_hoist = depth > 0 && depth < u16::MAX && shader.op(shader.terminator(parent)) == Op::Loop;
            for (place, &inst) in shader.span(block).zip(shader.insts(block)) {
                let (op, reaches) = (shader.op(inst), &mut self.reaches);
                let hoisted = may_hoist
                    && shader.operands(inst).iter().all(|&operand| reaches[operand].depth < depth)
                    && pays_to_hoist(shader, inst, &mut allowance);
                if hoisted {
                    self.anchors[place] = marker_place(shader, parent);
                }
                let fresh = |result, is_light: bool| Reach {
                    is_light,
                    comes_along: is_light & (shader.use_count(result) == 1),
                    is_uniform: shader.is_uniform(result),
                    depth: depth - u16::from(hoisted),
                    ..UNUSED
                };
                if op.is(Traits::ARITHMETIC) {
                    let is_light = |operand: Value| reaches[operand].is_light;
                    let ([a, b, c], [result]) =
                        (shader.get::<Operands>(inst).0.padded(), shader.get::<Results>(inst).0.padded());
                    reaches[result] = fresh(result, is_light(a) & is_light(b) & is_light(c));
                } else {
                    let is_light = is_cheap_root(op, || shader.is_uniform(shader.result(inst)));
                    shader.results(inst).iter().for_each(|&result| reaches[result] = fresh(result, is_light));
                }
            }
            match shader.op(shader.terminator(block)) {
                Op::If | Op::Loop => parent = block,
                Op::EndIf | Op::EndLoop => parent = self.parents[parent.index()],
                _ => {}
            }
            if depth == 0 {
                allowance = shader.info.tuning.hoisted_registers.map(u32::from);
            }
        }
    }

    #[inline(never)]
    fn sink(&mut self, shader: &Shader) {
        for block in shader.blocks().rev() {
            self.note_phi_operands(shader, block);
            let (span, phis) = (shader.span(block), shader.phis(block).len());
            for place in (span.start + phis..span.end).rev() {
                let inst = shader.order[place];
                let here = Place { block, index: place as u32, end: span.end as u32 };
                match shader.short_form(inst) {
                    Some((operands, result)) => self.sink_one(shader, here, shader.op(inst), &operands, &[result]),
                    None => self.sink_any(shader, here, inst),
                }
            }
        }
    }

    #[inline(never)]
    fn sink_any(&mut self, shader: &Shader, place: Place, inst: Inst) {
        self.sink_one(shader, place, shader.op(inst), shader.operands(inst), shader.results(inst));
    }

    #[inline(always)]
    fn sink_one(&mut self, shader: &Shader, place: Place, op: Op, operands: &[Value], results: &[Value]) {
        let reach = results.iter().map(|&result| self.reaches[result]).fold(UNUSED, |all, reach| Reach {
            first: all.first.min(reach.first),
            last: all.last.max(reach.last),
            feeds_quad: all.feeds_quad | reach.feeds_quad,
            ..all
        });
        let (feeds_quad, mut anchor) = (reach.feeds_quad | op.is(Traits::QUAD), self.anchors[place.index as usize]);
        if (anchor == place.index) & (reach.first != anchor + 1) & (reach.first != NOWHERE) & op.is(Traits::SINKABLE) {
            let (target, enters_branch) = if feeds_quad | (reach.first < place.end) {
                (reach.first.min(place.end - 1), false)
            } else {
                let target = self.before_all(shader, place.block, reach);
                (target, self.parents[self.homes[target as usize].index()] != self.parents[place.block.index()])
            };
            let allowance = match op {
                _ if enters_branch => Some(results.len()),
                // A slow load is better started early.
                Op::LoadInvariant | Op::ImageRead => None,
                _ => Some(0),
            };
            let is_uniform = shader.is_uniform(results[0]);
            // Uniform floats are in vector registers too.
            let is_scalar = is_uniform & !op.is(Traits::FLOAT);
            let always_pays = is_cheap_root(op, || is_uniform) || is_uniform && shader.ty(results[0]) == Type::BOOL;
            if always_pays || allowance.is_some_and(|most| self.kept_alive(operands, target, is_scalar) <= most) {
                anchor = target;
            }
        }
        if anchor != place.index {
            self.anchors[place.index as usize] = anchor;
            self.next_guest[place.index as usize] =
                std::mem::replace(&mut self.first_guest[anchor as usize], place.index);
        }
        operands.iter().for_each(|&operand| self.note_use(operand, anchor, feeds_quad));
    }

    #[inline(always)]
    fn note_use(&mut self, value: Value, place: u32, feeds_quad: bool) {
        let reach = &mut self.reaches[value];
        (reach.first, reach.last) = (reach.first.min(place), reach.last.max(place));
        reach.feeds_quad |= feeds_quad;
    }

    /// A phi uses its operand at the end of the predecessor, but an empty branch or `break` should stay empty.
    fn note_phi_operands(&mut self, shader: &Shader, block: Block) {
        let at = match shader.op(shader.terminator(block)) {
            Op::Break => block.previous(),
            Op::Else | Op::EndIf if shader.span(block).len() == 1 && self.starts_branch(shader, block) => {
                self.parents[block.index()]
            }
            Op::Else | Op::EndIf | Op::Loop | Op::EndLoop => block,
            _ => return,
        };
        let edges = shader.get::<Edges>(block);
        for &phi in shader.phis(edges.successors[0]) {
            let feeds_quad = self.reaches[shader.result(phi)].feeds_quad;
            self.note_use(shader.operand(phi, edges.phi_slot as usize), marker_place(shader, at), feeds_quad);
        }
    }

    fn starts_branch(&self, shader: &Shader, block: Block) -> bool {
        shader.get::<Dominator>(block).0 == self.parents[block.index()]
    }

    /// The last place that comes before the uses from `first` to `last` on every path, in no loop that `home` is not in.
    #[inline]
    fn before_all(&self, shader: &Shader, home: Block, Reach { first, last, .. }: Reach) -> u32 {
        let (mut place, last_block) = (first, self.homes[last as usize]);
        for _ in 0..MAX_CLIMB {
            let block = self.homes[place as usize];
            if block == home
                || last_block < self.scope_ends[block.index()] && shader.get::<LoopDepth>(block) == shader.get(home)
            {
                return place;
            }
            place = marker_place(shader, self.parents[block.index()]);
        }
        marker_place(shader, home)
    }

    /// How many operands would live longer if their user moved to `target`, in registers that matter.
    #[inline(always)]
    fn kept_alive(&self, operands: &[Value], target: u32, for_scalar: bool) -> usize {
        let is_kept =
            |Reach { last, comes_along, is_uniform, .. }| (last < target) & !comes_along & (for_scalar | !is_uniform);
        operands.iter().map(|&operand| usize::from(is_kept(self.reaches[operand]))).sum()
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
