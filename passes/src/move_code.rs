//! Places each pure instruction where it runs least and holds the fewest registers.
//!
//! Needs `Uses` and `Uniformity`. Invariants leave their loops while a register allowance lasts. Other instructions sink
//! into the only branch that uses them, and those whose operands cost nothing to keep move down to their first use,
//! because the scheduler only moves things up. What depends on the active lanes stays, and what feeds a derivative stays
//! in its block, where the whole quad computes it.

use crate::scopes;
use kiln_engine::ir::*;
use kiln_engine::store::Code;
use kiln_engine::{Block, Inst, Result, Shader, System, Value};

/// How many registers may hold the invariants of one nest of loops: uniform ones, then divergent ones.
const HOISTED_REGISTERS: [u32; 2] = [32, 2];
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
    /// The loop depth at which it is defined.
    depth: u16,
}

#[derive(Default)]
pub struct MoveScratch {
    reaches: Vec<Reach>,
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
const UNUSED: Reach = Reach { first: NOWHERE, last: 0, feeds_quad: false, is_light: true, depth: 0 };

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
fn is_cheap_root(shader: &Shader, inst: Inst, op: Op) -> bool {
    match op {
        Op::Interpolate | Op::LoadInput | Op::Descriptor => true,
        Op::LoadInvariant => shader.is_uniform(shader.result(inst)),
        _ => false,
    }
}

impl MoveScratch {
    /// Fills the tables, and hoists invariants.
    fn survey(&mut self, shader: &Shader) {
        self.reaches.clear();
        self.reaches.resize(shader.count::<Value>(), UNUSED);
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
                let (op, reaches) = (shader.op(inst), &mut self.reaches[..]);
                let hoisted = may_hoist
                    && shader.operands(inst).iter().all(|operand| reaches[operand.index()].depth < depth)
                    && pays_to_hoist(shader, inst, &mut allowance);
                if hoisted {
                    self.anchors[place] = marker_place(shader, parent);
                }
                let fresh = |is_light| Reach { is_light, depth: depth - u16::from(hoisted), ..UNUSED };
                if op.is(Traits::ARITHMETIC) {
                    let is_light = |operand: Value| reaches.get(operand.index()).is_none_or(|reach| reach.is_light);
                    let ([a, b, c], [result]) =
                        (shader.get::<Operands>(inst).0.padded(), shader.get::<Results>(inst).0.padded());
                    reaches[result.index()] = fresh(is_light(a) && is_light(b) && is_light(c));
                } else {
                    let reach = fresh(is_cheap_root(shader, inst, op));
                    shader.results(inst).iter().for_each(|result| reaches[result.index()] = reach);
                }
            }
            match shader.op(shader.terminator(block)) {
                Op::If | Op::Loop => parent = block,
                Op::EndIf | Op::EndLoop => parent = self.parents[parent.index()],
                _ => {}
            }
            if depth == 0 {
                allowance = HOISTED_REGISTERS;
            }
        }
    }

    fn sink(&mut self, shader: &Shader) {
        for block in shader.blocks().rev() {
            self.note_phi_operands(shader, block);
            let (span, phis) = (shader.span(block), shader.phis(block).len());
            for place in (span.start + phis..span.end).rev() {
                let (inst, mut anchor) = (shader.order[place], self.anchors[place]);
                let (op, reach) = (shader.op(inst), self.reach_of_results(shader, inst));
                let feeds_quad = reach.feeds_quad || op.is(Traits::QUAD);
                if anchor == place as u32
                    && reach.first != anchor + 1
                    && reach.first != NOWHERE
                    && op.is(Traits::SINKABLE)
                {
                    let stays_in_block = feeds_quad || reach.first < span.end as u32;
                    let target = if stays_in_block {
                        reach.first.min(span.end as u32 - 1)
                    } else {
                        self.before_all(shader, block, reach)
                    };
                    let enters_branch = !stays_in_block
                        && self.parents[self.homes[target as usize].index()] != self.parents[block.index()];
                    if self.pays_to_sink(shader, inst, target, enters_branch) {
                        anchor = target;
                    }
                }
                if anchor != place as u32 {
                    self.anchors[place] = anchor;
                    self.next_guest[place] = std::mem::replace(&mut self.first_guest[anchor as usize], place as u32);
                }
                match shader.get::<Operands>(inst).0.short() {
                    Some(operands) => {
                        operands.into_iter().for_each(|operand| self.note_use(operand, anchor, feeds_quad))
                    }
                    None => {
                        shader.operands(inst).iter().for_each(|&operand| self.note_use(operand, anchor, feeds_quad))
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn reach_of_results(&self, shader: &Shader, inst: Inst) -> Reach {
        if let Some([result]) = shader.get::<Results>(inst).0.short() {
            return self.reaches.get(result.index()).copied().unwrap_or(UNUSED);
        }
        shader.results(inst).iter().map(|result| self.reaches[result.index()]).fold(UNUSED, |all, reach| Reach {
            first: all.first.min(reach.first),
            last: all.last.max(reach.last),
            feeds_quad: all.feeds_quad | reach.feeds_quad,
            ..all
        })
    }

    #[inline(always)]
    fn note_use(&mut self, value: Value, place: u32, feeds_quad: bool) {
        let Some(reach) = self.reaches.get_mut(value.index()) else { return };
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
            let feeds_quad = self.reaches[shader.result(phi).index()].feeds_quad;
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

    #[inline(always)]
    fn pays_to_sink(&self, shader: &Shader, inst: Inst, target: u32, enters_branch: bool) -> bool {
        let (op, result) = (shader.op(inst), shader.result(inst));
        let is_uniform = shader.is_uniform(result);
        if is_cheap_root(shader, inst, op) || is_uniform && shader.ty(result) == Type::BOOL {
            return true;
        }
        let mut kept_for_it = shader.operands(inst).iter().filter(|&&operand| {
            let reach = &self.reaches[operand.index()];
            let comes_along =
                || reach.is_light && (shader.use_count(operand) == 1 || shader.producer(operand) <= Op::Const);
            !(reach.last >= target || comes_along() || !is_uniform && shader.is_uniform(operand))
        });
        match op {
            _ if enters_branch => kept_for_it.count() <= shader.results(inst).len(),
            // A slow load is better started early.
            Op::LoadInvariant | Op::ImageRead => false,
            _ => kept_for_it.next().is_none(),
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
