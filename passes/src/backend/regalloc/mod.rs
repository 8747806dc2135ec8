//! Register allocation on SSA form, in program order and in 16-bit units.
//!
//! Needs liveness, and a pressure that the spiller has brought under the machine's capacity. Gives every value a
//! `Register`, and stays within the registers that keep the occupancy of that pressure unless nothing else fits.
//!
//! Most instructions just take a free register. Where a group of operands or results has no room, live values move
//! aside in a `copy` and go on under a new name, whose `Origin` is the old one. A value that moves inside a branch or
//! loop moves back at its end, so all paths into a block agree and no new phis are needed.

mod check;
mod edges;
mod hints;
mod mask;
mod shuffle;

pub use check::check_allocation;

use super::demand::{groups, halves_of_all};
use super::liveness::ForwardSet;
use hints::Hints;
use kiln_engine::ir::*;
use kiln_engine::machine::{Machine, Pressure, RegisterPlan};
use kiln_engine::store::Code;
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use mask::{Mask, Shape};

pub struct AllocateRegisters<M>(pub M);

impl<M: Machine> System for AllocateRegisters<M> {
    const NAME: &'static str = "allocate-registers";
    type Query<'a> =
        (&'a mut Code, &'a mut Constraints, &'a Kills, &'a LiveIn, &'a Uses, &'a mut Register, &'a mut Origin);
    type Scratch = AllocatorScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut AllocatorScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan: &mut RegisterPlan| {
            let capacity = self.0.capacity(shader, plan);
            let limit = self.0.headroom(shader, plan, plan.pressure).max(plan.budget);
            let mut allocator = Allocator::new(shader, plan, scratch, limit, capacity);
            allocator.run()?;
            plan.used = allocator.used;
            shader.phase = Phase::Allocated;
            Ok(())
        })
    }
}

#[derive(Default)]
pub struct AllocatorScratch {
    hints: Hints,
    /// The name under which each value now lives.
    current: Vec<Value>,
    defined_in: Vec<Block>,
    /// The value in each occupied unit.
    owner: Vec<Value>,
    live: ForwardSet,
    changes: [Vec<Value>; 2],
    edges: edges::EdgeScratch,
    shuffle: shuffle::ShuffleScratch,
    old_order: Vec<Inst>,
    spans: Vec<Span>,
}

struct Allocator<'a> {
    shader: &'a mut Shader,
    plan: &'a RegisterPlan,
    scratch: &'a mut AllocatorScratch,
    block: Block,
    /// The registers that may be handed out, and those of them that are free.
    allowed: Mask,
    free: Mask,
    /// Kept for webs whose members are yet to come.
    wanted: Mask,
    /// Handed out only on request.
    favoured: Mask,
    limit: Pressure,
    /// The words of a mask that each file's limit covers.
    words: [std::ops::Range<usize>; 2],
    capacity: Pressure,
    used: Pressure,
    /// Whether any value has a new name yet.
    renamed: bool,
}

impl<'a> Allocator<'a> {
    fn new(
        shader: &'a mut Shader,
        plan: &'a RegisterPlan,
        scratch: &'a mut AllocatorScratch,
        limit: Pressure,
        capacity: Pressure,
    ) -> Allocator<'a> {
        let values = shader.count::<Value>();
        scratch.hints.collect(shader);
        scratch.current.clear();
        scratch.current.extend((0..values as u32).map(Value));
        shader.column_mut::<Origin>().iter_mut().zip(&scratch.current).for_each(|(origin, &own)| origin.0 = own);
        scratch.defined_in.clear();
        scratch.defined_in.resize(values, Block::NONE);
        scratch.owner.resize(Register::COUNT, Value::NONE);
        scratch.live.reset();
        scratch.edges.reset();
        let empty = Mask::default();
        let mut allocator = Allocator {
            shader,
            plan,
            scratch,
            block: Block(0),
            allowed: empty,
            free: empty,
            wanted: empty,
            favoured: empty,
            limit: Pressure::default(),
            words: Default::default(),
            capacity,
            used: Pressure::default(),
            renamed: false,
        };
        for file in File::ALLOCATED {
            allocator.raise_limit(file, limit[file]);
            let (start, halves) = plan.files[file as usize].favoured;
            allocator.favoured.insert_range(start.index()..start.index() + usize::from(halves));
        }
        allocator.allowed = allocator.allowed.union(&allocator.favoured);
        allocator.free = allocator.allowed;
        allocator.wanted = allocator.favoured;
        allocator
    }

    fn raise_limit(&mut self, file: File, limit: i32) {
        let rules = self.plan.files[file as usize];
        let (mut added, mut reserved) = (Mask::default(), Mask::default());
        added.insert_range(rules.first.index() + self.limit[file] as usize..rules.first.index() + limit as usize);
        reserved.insert_range(rules.reserved.0.index()..rules.reserved.0.index() + usize::from(rules.reserved.1));
        let added = added.minus(&reserved).minus(&self.allowed);
        self.allowed = self.allowed.union(&added);
        self.free = self.free.union(&added);
        self.limit[file] = limit;
        self.words[file as usize] = rules.first.index() / 64..(rules.first.index() + limit as usize).div_ceil(64);
    }

    fn run(&mut self) -> Result<()> {
        // Edges look at the phis of later blocks, so the old order stays in place until the end.
        let mut order = std::mem::take(&mut self.scratch.old_order);
        order.clear();
        self.scratch.spans.clear();
        for block in self.shader.blocks() {
            self.block = block;
            let span = self.shader.span(block);
            let body = span.start + self.enter_block(&mut order);
            for position in body..span.end {
                let inst = self.shader.order[position];
                if self.renamed {
                    self.use_current_names(inst);
                }
                if !self.place_word(inst) {
                    self.instruction(inst, &mut order)?;
                }
                order.push(inst);
            }
            self.leave_block(&mut order)?;
            let start = self.scratch.spans.last().map_or(0, |span| span.end);
            self.scratch.spans.push(Span { start, end: order.len() as u32 });
        }
        self.shader.column_mut::<Span>().copy_from_slice(&self.scratch.spans);
        self.scratch.old_order = std::mem::replace(&mut self.shader.order, order);
        Ok(())
    }

    #[inline]
    fn shape(&self, file: File, halves: usize) -> Shape {
        let words = &self.words[file as usize];
        let alignment = self.plan.files[file as usize].alignment(halves);
        Shape { halves, alignment, first_word: words.start, end_word: words.end }
    }

    #[inline]
    fn place_of(&self, value: Value) -> Register {
        self.shader.register(self.scratch.current[value.index()])
    }

    #[inline]
    fn halves(&self, value: Value) -> usize {
        self.shader.ty(value).halves.into()
    }

    #[inline]
    fn occupy(&mut self, value: Value, register: Register) {
        let ty = self.shader.ty(value);
        let halves = usize::from(ty.halves);
        self.free.remove(register, halves);
        match &mut self.scratch.owner[register.index()..register.index() + halves] {
            [low, high] => (*low, *high) = (value, value),
            units => units.fill(value),
        }
        self.note_use(ty.file, register, halves);
    }

    #[inline]
    fn note_use(&mut self, file: File, register: Register, halves: usize) {
        let end = (register.index() + halves - self.plan.files[file as usize].first.index()) as i32;
        if end > self.used[file] && !self.favoured.overlaps(register, 1) {
            self.used[file] = end;
        }
    }

    #[inline]
    fn release(&mut self, value: Value) {
        self.free.insert(self.place_of(value), self.halves(value));
        self.scratch.live.set(self.plan, value, false);
    }

    /// Gives a value its first register.
    #[inline]
    fn define(&mut self, value: Value, register: Register) {
        self.shader.set(value, register);
        self.scratch.defined_in[value.index()] = self.block;
        let hint = self.scratch.hints.of[value.index()];
        if hint.web != 0 {
            let web = &mut self.scratch.hints.webs[hint.web as usize];
            let alignment = self.plan.files[self.shader.ty(value).file as usize].alignment(web.halves.into());
            let base = register.0.checked_sub(hint.offset).filter(|base| usize::from(*base).is_multiple_of(alignment));
            if base.is_some() && web.base == Register::NONE {
                web.base = Register(register.0 - hint.offset);
                self.wanted.insert(web.base, web.halves.into());
            }
            web.pending -= 1;
            if web.pending == 0 && web.base != Register::NONE {
                self.wanted.remove(web.base, web.halves.into());
                self.wanted = self.wanted.union(&self.favoured);
            }
        }
    }

    #[inline]
    fn make_live(&mut self, value: Value) {
        self.occupy(value, self.shader.register(value));
        self.scratch.live.set(self.plan, value, true);
    }

    #[inline]
    fn use_current_names(&mut self, inst: Inst) {
        self.shader.operands_mut(inst).iter_mut().for_each(|operand| *operand = self.scratch.current[operand.index()]);
    }

    /// Does what `instruction` would for the usual kind: no groups, and one 32-bit result that is used and finds room
    /// outside the registers that webs want. Otherwise changes nothing.
    #[inline]
    fn place_word(&mut self, inst: Inst) -> bool {
        let shader = &*self.shader;
        let constraints = shader.get::<Constraints>(inst);
        let prefers_last = constraints.flags == Constraints::PREFERS_LAST_OPERAND;
        let is_plain = Constraints { flags: constraints.flags & !Constraints::PREFERS_LAST_OPERAND, ..constraints }
            == Constraints::default();
        let (Operands(operands), Results(results)) = (shader.get(inst), shader.get(inst));
        if !is_plain || results.len() != 1 || operands.len() > 3 || shader.op(inst) == Op::Start {
            return false;
        }
        let ([result], operands) = (results.padded(), operands.padded());
        let ty = shader.ty(result);
        if ty.halves != 2 || !ty.is_allocated() || shader.use_count(result) == 0 {
            return false;
        }
        let Kills(kills) = shader.get(inst);
        let mut last = Register::NONE;
        for (index, &operand) in operands.iter().enumerate() {
            if kills >> index & 1 != 0 {
                let (register, dead) = (shader.register(operand), shader.ty(operand));
                self.free.insert(register, dead.halves.into());
                last = if index == 2 && dead == ty { register } else { last };
                let origin = if self.renamed { shader.get::<Origin>(operand).0 } else { operand };
                self.scratch.live.set(self.plan, origin, false);
            }
        }
        let has_web = self.scratch.hints.of[result.index()].web != 0;
        let fits = |place: &Register| !place.is_high_half() && self.free.contains(*place, 2);
        let place = (has_web.then(|| self.hinted(&[result], ty.file).filter(fits)).flatten())
            .or_else(|| {
                Some(last).filter(|&last| prefers_last && last != Register::NONE && !self.wanted.overlaps(last, 2))
            })
            .or_else(|| self.free.find_word(&self.wanted, self.words[ty.file as usize].clone()));
        let Some(place) = place else {
            self.take_back(inst, 0, false);
            return false;
        };
        if has_web {
            self.define(result, place);
        } else {
            self.shader.set(result, place);
            self.scratch.defined_in[result.index()] = self.block;
        }
        self.free.remove(place, 2);
        self.scratch.owner[place.index()..][..2].copy_from_slice(&[result; 2]);
        self.note_use(ty.file, place, 2);
        self.scratch.live.set(self.plan, result, true);
        true
    }

    #[inline(never)]
    fn instruction(&mut self, inst: Inst, order: &mut Vec<Inst>) -> Result<()> {
        let constraints = self.shader.get::<Constraints>(inst);
        let picky =
            constraints.joined_operands | u32::from(constraints.tied) | u32::from(constraints.low_operands) != 0;
        let placed = !picky || self.operands_are_in_place(inst, constraints);
        if !(placed && self.place_results(inst, constraints)) {
            self.shuffle(inst, constraints, order)?;
        }
        for index in 0..self.shader.results(inst).len() {
            let result = self.shader.results(inst)[index];
            if self.shader.use_count(result) == 0 && self.shader.ty(result).is_allocated() {
                self.release(result);
            }
        }
        Ok(())
    }

    fn operands_are_in_place(&self, inst: Inst, constraints: Constraints) -> bool {
        let operands = self.shader.operands(inst);
        groups(constraints, operands.len()).all(|group| {
            let members = &operands[group.clone()];
            let file = self.shader.ty(members[0]).file;
            if file == File::None {
                return true;
            }
            let mut next = self.shader.register(members[0]);
            let low = u32::from(constraints.low_operands) >> group.start & 1 != 0;
            let alignment = self.plan.files[file as usize].alignment(halves_of_all(self.shader, members));
            next.index().is_multiple_of(alignment.max(1 + usize::from(low)))
                && members.iter().all(|&member| {
                    let expected = next;
                    next = next.offset(self.halves(member));
                    self.shader.register(member) == expected
                })
        })
    }

    #[inline]
    fn for_each_killed(&mut self, inst: Inst, mut visit: impl FnMut(&mut Self, Value)) {
        let Kills(mut bits) = self.shader.get(inst);
        while bits != 0 {
            let operand = self.shader.operand(inst, bits.trailing_zeros() as usize);
            visit(self, self.shader.get::<Origin>(operand).0);
            bits &= bits - 1;
        }
    }

    /// Frees the killed operands and places the results, if that moves nothing. Otherwise changes nothing.
    #[inline]
    fn place_results(&mut self, inst: Inst, constraints: Constraints) -> bool {
        let early = constraints.flags & Constraints::EARLY_CLOBBER != 0;
        if !early {
            self.for_each_killed(inst, Self::release);
        }
        let count = self.shader.results(inst).len();
        let mut index = 0;
        while index < count {
            let run = self.result_run(inst, constraints, index);
            if self.shader.ty(self.shader.results(inst)[index]).is_allocated() {
                let Some(mut register) = self.choose(inst, constraints, run.clone()) else {
                    self.take_back(inst, index, early);
                    return false;
                };
                for member in run.clone() {
                    let result = self.shader.results(inst)[member];
                    self.shader.set(result, register);
                    self.make_live(result);
                    register = register.offset(self.halves(result));
                }
            }
            index = run.end;
        }
        for index in 0..count {
            let result = self.shader.results(inst)[index];
            self.define(result, self.shader.register(result));
        }
        if early {
            self.for_each_killed(inst, Self::release);
        }
        true
    }

    #[cold]
    fn take_back(&mut self, inst: Inst, placed_results: usize, early: bool) {
        for index in 0..placed_results {
            let result = self.shader.results(inst)[index];
            if self.shader.ty(result).is_allocated() {
                self.release(result);
            }
        }
        if !early {
            self.for_each_killed(inst, |allocator, value| {
                allocator.occupy(value, allocator.place_of(value));
                allocator.scratch.live.set(allocator.plan, value, true);
            });
        }
    }

    /// The results that are placed together with the one at `index`.
    #[inline]
    fn result_run(&self, inst: Inst, constraints: Constraints, index: usize) -> std::ops::Range<usize> {
        let joined = constraints.flags & Constraints::JOINED_RESULTS != 0;
        index..if joined { self.shader.results(inst).len() } else { index + 1 }
    }

    /// The room that a run of results needs.
    #[inline]
    fn result_shape(&self, results: &[Value], constraints: Constraints) -> Shape {
        let halves = halves_of_all(self.shader, results);
        let mut shape = self.shape(self.shader.ty(results[0]).file, halves);
        if constraints.flags & (Constraints::LOW_RESULT | Constraints::WIDE_WRITE) != 0 {
            shape.alignment = shape.alignment.max(2);
            shape.halves += halves & usize::from(constraints.flags & Constraints::WIDE_WRITE != 0);
        }
        shape
    }

    /// A free place for a run of results.
    #[inline]
    fn choose(&self, inst: Inst, constraints: Constraints, run: std::ops::Range<usize>) -> Option<Register> {
        let all = self.shader.results(inst);
        let results = &all[run.clone()];
        if self.shader.op(inst) == Op::Start {
            return Some(self.shader.register(results[0]));
        }
        let shape = self.result_shape(results, constraints);
        let file = self.shader.ty(results[0]).file;
        let fits =
            |place: &Register| place.index() & (shape.alignment - 1) == 0 && self.free.contains(*place, shape.halves);
        if constraints.tied != 0 && run.start == 0 {
            let tied = self.shader.operand(inst, constraints.tied.trailing_zeros() as usize);
            return Some(self.shader.register(tied)).filter(fits);
        }
        if let Some(place) = self.hinted(results, file).filter(fits) {
            return Some(place);
        }
        if constraints.flags & Constraints::PREFERS_LAST_OPERAND != 0
            && let Some(&last) = self.shader.operands(inst).last()
            && self.shader.ty(last).file == file
            && let Some(place) = Some(self.shader.register(last)).filter(fits)
            && !self.wanted.overlaps(place, shape.halves)
        {
            return Some(place);
        }
        if constraints.flags & Constraints::PREFERS_FAVOURED != 0
            && run.end == all.len()
            && let (place, 1..) = self.plan.files[file as usize].favoured
            && fits(&place)
        {
            return Some(place);
        }
        self.any_place(&self.free, shape)
    }

    /// Where the web of one of the results wants the run.
    #[inline]
    fn hinted(&self, results: &[Value], file: File) -> Option<Register> {
        let mut before = 0;
        for &result in results {
            let hint = self.scratch.hints.of[result.index()];
            if hint.web != 0 {
                let web = self.scratch.hints.webs[hint.web as usize];
                let base = match web.base {
                    Register::NONE if usize::from(web.halves) == self.halves(result) => return None,
                    // If its partner's neighbour is taken, a value goes where only the partner must move.
                    base if base != Register::NONE
                        && (!web.is_pair || self.free.overlaps(base.offset(hint.offset.into()), 1)) =>
                    {
                        base
                    }
                    _ => self.free.find(&self.wanted, self.shape(file, web.halves.into()))?,
                };
                // A mask takes a place past the last register for one of the first.
                let valid = self.plan.files[file as usize].first.0..Register::COUNT as u16;
                return (base.0 + hint.offset).checked_sub(before).filter(|start| valid.contains(start)).map(Register);
            }
            before += self.halves(result) as u16;
        }
        None
    }

    #[inline]
    fn any_place(&self, free: &Mask, shape: Shape) -> Option<Register> {
        let find = |avoid| match shape.halves {
            2 => free.find_word(avoid, shape.first_word..shape.end_word),
            _ => free.find(avoid, shape),
        };
        if shape.halves == 1 { self.any_half(free, shape) } else { find(&self.wanted).or_else(|| find(&self.favoured)) }
    }

    /// A high half can cost a longer encoding or a copy, so halves share registers only once those run short.
    fn any_half(&self, free: &Mask, shape: Shape) -> Option<Register> {
        const PLENTY: u32 = 16;
        let whole = Shape { halves: 2, alignment: 2, ..shape };
        let shares = shape.alignment == 1 && free.count(shape) < PLENTY + self.limit[File::Vector] as u32 / 4;
        (shares.then(|| free.find_lone_half(&self.wanted, shape)).flatten())
            .or_else(|| free.find(&self.wanted, whole))
            .or_else(|| free.find(&self.wanted, shape))
            .or_else(|| free.find(&self.favoured, shape))
    }

    /// A new name for `value`, in `register`.
    fn alias(&mut self, value: Value, ty: Type, register: Register) -> Value {
        let name = self.shader.add_value(ty);
        self.shader.set(name, register);
        self.shader.set(name, Origin(value));
        self.note_use(ty.file, register, ty.halves.into());
        name
    }

    /// Adds a `copy` of pairs of source and result, unless there are none.
    fn push_copy(&mut self, pairs: impl Iterator<Item = (Value, Value)>, order: &mut Vec<Inst>) {
        let (sources, results): (crate::lowering::Values, crate::lowering::Values) = pairs.unzip();
        if !sources.is_empty() {
            let copy = self.shader.add_inst(Op::Copy.into(), &sources, &results);
            self.shader.set(copy, Constraints::default());
            order.push(copy);
        }
    }
}
