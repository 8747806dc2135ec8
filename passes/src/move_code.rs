//! Places each pure instruction where it runs least and holds the fewest registers.
//!
//! Needs `Uses`, `Uniformity` and `Weight`. Invariants leave their loops while a register allowance lasts. Other instructions sink
//! into the only branch that uses them, and those whose operands cost nothing to keep move down to their first use,
//! because the scheduler only moves things up. What depends on the active lanes stays, and what feeds a derivative stays
//! in its block, where the whole quad computes it.

use crate::scopes;
use crate::uniformity::is_cheap_root;
use kiln_engine::ir::*;
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use std::hint::select_unpredictable;

/// How many levels of nesting lie at most between a use and the place that is chosen for its value.
const MAX_CLIMB: usize = 32;

pub struct MoveCode;

// What is known about a value.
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

/// By operation and by what `classify` gathers.
static FLAGS: [[u8; 16]; Op::ALL.len()] = {
    const fn when(condition: bool, flag: u8) -> u8 {
        if condition { flag } else { 0 }
    }
    let (mut table, mut index) = ([[0; 16]; Op::ALL.len()], 0);
    while index < Op::ALL.len() * 16 {
        let op = Op::ALL[index / 16];
        let (is_heavy, is_uniform, used_once, is_bool) =
            (index & 1 != 0, index & 2 == 0, index & 4 != 0, index & 8 != 0);
        let is_held = (is_heavy || !used_once) && !matches!(op, Op::Const | Op::Undef | Op::Fixed);
        table[index / 16][index % 16] = when(is_held, HELD | when(!is_uniform, HELD_IN_VECTOR))
            // Uniform floats are in vector registers too.
            | when(is_uniform && !op.is(Traits::FLOAT), SCALAR)
            | when(op.is(Traits::SINKABLE), SINKS)
            | when(is_cheap_root(op, is_uniform) || is_uniform && is_bool, ALWAYS_PAYS)
            | when(matches!(op, Op::LoadInvariant | Op::ImageRead), SLOW)
            | when(op.is(Traits::QUAD), FEEDS_QUAD);
        index += 1;
    }
    table
};

/// Where a value is used, by the places before which its users go.
#[derive(Clone, Copy)]
struct Reach {
    first: u32,
    last: u32,
}

#[derive(Clone, Copy)]
struct Facts {
    reach: Reach,
    /// The loop depth at which it is defined.
    depth: u16,
    flags: u8,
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
    facts: ValueTable<Facts>,
    nesting: Nesting,
    /// By place in the old order: where its instruction goes, and how many have it as their anchor.
    moves: Vec<Move>,
    crowds: Vec<u32>,
    old_order: Vec<Inst>,
}

impl System for MoveCode {
    const NAME: &'static str = "move-code";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a Uses, &'a Uniformity, &'a Weight);
    type Scratch = MoveScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut MoveScratch, _: &mut Shader) -> Result<()> {
        scratch.moves.clear();
        scratch.moves.extend((0..shader.order.len() as u32).map(|anchor| Move { anchor, followers: 0 }));
        scratch.crowds.clear();
        scratch.crowds.resize(shader.order.len(), 0);
        // A marker stays behind what is hoisted to it, which the backward walk meets first.
        shader.blocks().for_each(|block| scratch.crowds[marker_place(shader, block) as usize] = 1);
        classify(shader, &mut scratch.facts);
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
fn classify(shader: &Shader, facts: &mut ValueTable<Facts>) {
    let unused = |flags| Facts { reach: UNUSED, depth: 0, flags };
    let kinds = shader.column::<Weight>().iter().zip(shader.column::<Uniformity>());
    let details = shader.column::<Definition>().iter().zip(shader.column::<Uses>()).zip(shader.column::<Type>());
    let all = kinds.zip(details).map(|((&weight, &uniformity), ((definition, uses), ty))| {
        let index = weight as usize + 2 * uniformity as usize;
        unused(
            FLAGS[definition.op as usize][index + 4 * usize::from(uses.count == 1) + 8 * usize::from(ty.halves == 0)],
        )
    });
    facts.collect(unused(0), all);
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
    #[inline(always)]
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
        let (mut facts, mut allowance) = (self.facts.view(), [0; 2]);
        for (block, depth) in shader.blocks().zip(depths) {
            let (depth, parent) = (depth.0.min(u16::MAX.into()) as u16, self.nesting.parents[block.index()]);
            if depth == 0 {
                allowance = shader.info.tuning.hoisted_registers.map(u32::from);
                continue;
            }
            let may_hoist = depth < u16::MAX && shader.op(shader.terminator(parent)) == Op::Loop;
            for (place, &inst) in shader.span(block).zip(shader.insts(block)) {
                let mut varies = !may_hoist;
                if may_hoist {
                    shader.for_padded_operands(inst, |operand| varies |= facts[operand].depth >= depth);
                }
                let hoisted = !varies && pays_to_hoist(shader, inst, &mut allowance);
                if hoisted {
                    self.moves[place].anchor = marker_place(shader, parent);
                    facts[shader.result(inst)].flags &= !SINKS;
                }
                match shader.only_result(inst) {
                    Some(result) => facts[result].depth = depth - u16::from(hoisted),
                    None => shader.results(inst).iter().for_each(|&one| facts[one].depth = depth - u16::from(hoisted)),
                }
            }
        }
    }

    #[inline(never)]
    fn sink(&mut self, shader: &Shader, block: Block) {
        let (span, marker) = (shader.span(block), marker_place(shader, block));
        let mut uses = Survey(self.facts.view());
        if let Some(from) = self.nesting.feeds_phis_from(shader, block) {
            let (edges, place) = (shader.get::<Edges>(block), marker_place(shader, from));
            for &phi in shader.insts(edges.successors[0]).iter().take_while(|&&inst| shader.op(inst) == Op::Phi) {
                uses.note(&[shader.operand(phi, edges.phi_slot as usize)], place, uses.0[shader.result(phi)].flags);
            }
        }
        uses.note(shader.operands(shader.terminator(block)), marker, 0);
        let (mut start, crowds) = (span.start, &mut self.crowds[..]);
        while shader.op(shader.order[start]) == Op::Phi {
            crowds[start] = 1;
            start += 1;
        }
        let body = start..marker as usize;
        for (&inst, own) in shader.order[body.clone()].iter().zip(&mut self.moves[body]).rev() {
            let Facts { reach, mut flags, .. } = match shader.only_result(inst) {
                Some(result) => uses.0[result],
                None => uses.of_all(shader.results(inst)),
            };
            let mut target = reach.first;
            if target > marker {
                (target, flags) = match flags & (SINKS | FEEDS_QUAD) {
                    _ if target == NOWHERE => (marker, flags & !SINKS),
                    SINKS => Survey(uses.0.reborrow()).leave_block(shader, &self.nesting, (block, inst), reach, flags),
                    _ => (marker, flags),
                };
            }
            // It is there already.
            flags &= !(SINKS * u8::from(reach.first == own.anchor + 1));
            own.anchor = match shader.get_ref::<Operands>(inst).0.short() {
                Some(operands) => uses.settle(&operands, own.anchor, target, flags),
                None => uses.settle(shader.operands(inst), own.anchor, target, flags),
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
struct Survey<'a>(ValueView<'a, Facts>);

/// The flag of the operands that must not live longer for the sake of a user with these flags.
#[inline(always)]
fn held_for(user: u8) -> u8 {
    HELD_IN_VECTOR | (user & SCALAR) >> 2
}

impl Survey<'_> {
    /// The facts of an instruction's results, taken as one.
    #[inline(always)]
    fn of_all(&self, results: &[Value]) -> Facts {
        let (mut reach, mut flags) = (UNUSED, results.first().map_or(0, |&result| self.0[result].flags));
        for &result in results {
            let Facts { reach: Reach { first, last }, flags: own, .. } = self.0[result];
            reach = Reach { first: first.min(reach.first), last: last.max(reach.last) };
            flags |= own & FEEDS_QUAD;
        }
        Facts { reach, depth: 0, flags }
    }

    /// The operand's flags if it would live longer with a user at `target`, or else none.
    #[inline(always)]
    fn holds(&self, operand: Value, target: u32) -> u8 {
        let Facts { reach, flags, .. } = self.0[operand];
        flags & (reach.last.wrapping_sub(target) as i32 >> 31) as u8
    }

    /// The place and the flags of an instruction whose users are all in later blocks.
    #[inline(never)]
    fn leave_block(self, shader: &Shader, nesting: &Nesting, at: (Block, Inst), reach: Reach, flags: u8) -> (u32, u8) {
        let ((target, enters_branch), mut held) = (nesting.before_all(shader, at.0, reach), 0);
        shader.for_padded_operands(at.1, |value| held += usize::from(self.holds(value, target) & held_for(flags) != 0));
        // In a branch, it may hold as many as it gives.
        let pays = enters_branch & (held <= shader.get_ref::<Results>(at.1).0.len());
        (target, flags | (ALWAYS_PAYS * u8::from(pays)))
    }

    /// Chooses between the instruction's `place` and `target`, and notes its uses there.
    #[inline(always)]
    fn settle(&mut self, operands: &[Value], place: u32, target: u32, flags: u8) -> u32 {
        let mut anchor = place;
        if flags & SINKS != 0 {
            let mut held = 0;
            for &operand in operands {
                held |= self.holds(operand, target);
            }
            let pays = (flags & ALWAYS_PAYS != 0) | (held & held_for(flags) | flags & SLOW == 0);
            anchor = select_unpredictable(pays, target, place);
        }
        self.note(operands, anchor, flags);
        anchor
    }

    #[inline(always)]
    fn note(&mut self, operands: &[Value], place: u32, user: u8) {
        for &operand in operands {
            let Facts { reach: Reach { first, last }, flags, .. } = &mut self.0[operand];
            *first = place.min(*first);
            *last = place.max(*last);
            *flags |= user & FEEDS_QUAD;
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
