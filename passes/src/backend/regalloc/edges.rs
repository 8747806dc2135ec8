//! Block boundaries: registers for phis, and the copies that make all paths into a block agree.

use super::Allocator;
use super::mask::Mask;
use crate::backend::liveness::{is_live_in, live_in};
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Result, Value};
use smallvec::SmallVec;

/// A branch or a loop body.
#[derive(Clone, Copy)]
struct Scope {
    first_block: Block,
    first_rename: usize,
}

#[derive(Default)]
pub(super) struct EdgeScratch {
    scopes: Vec<Scope>,
    /// Each value that got a new name inside an open scope, with its former name.
    renames: Vec<(Value, Value)>,
    /// Sources and results of the edge's copies.
    pairs: Vec<(Value, Value)>,
    /// Set when names went back, so that the next block must lay out its registers afresh.
    stale: bool,
}

impl EdgeScratch {
    pub(super) fn reset(&mut self) {
        self.scopes.clear();
        self.renames.clear();
        self.stale = false;
    }
}

impl Allocator<'_> {
    pub(super) fn rename(&mut self, value: Value, name: Value) {
        let former = std::mem::replace(&mut self.scratch.current[value.index()], name);
        self.renamed = true;
        if !self.scratch.edges.scopes.is_empty() {
            self.scratch.edges.renames.push((value, former));
        }
    }

    /// Makes the registers hold what is live into `block`, without its phis.
    fn lay_out(&mut self, block: Block) {
        if std::mem::take(&mut self.scratch.edges.stale) {
            self.free = self.allowed;
            self.scratch.live.reset();
        }
        self.scratch.live.enter(self.shader, self.plan, block, &mut self.scratch.changes);
        for index in 0..self.scratch.changes[0].len() {
            let value = self.scratch.changes[0][index];
            self.free.insert(self.place_of(value), self.halves(value));
        }
        for index in 0..self.scratch.changes[1].len() {
            let value = self.scratch.changes[1][index];
            // Seen from the end of a then branch, a merge has scalars that the else branch is yet to define.
            if self.scratch.defined_in[value.index()].is_some() {
                self.occupy(value, self.place_of(value));
            } else {
                self.scratch.live.set(self.plan, value, false);
            }
        }
    }

    /// Returns the number of phis.
    pub(super) fn enter_block(&mut self, order: &mut Vec<Inst>) -> usize {
        self.lay_out(self.block);
        let count = self.shader.phis(self.block).len();
        for index in 0..count {
            let phi = self.shader.insts(self.block)[index];
            let result = self.shader.result(phi);
            self.scratch.defined_in[result.index()] = self.block;
            if self.shader.use_count(result) != 0 {
                self.make_live(result);
            }
            order.push(phi);
        }
        count
    }

    /// Runs once the terminator has its place in `order`.
    pub(super) fn leave_block(&mut self, order: &mut Vec<Inst>) -> Result<()> {
        let marker = self.shader.op(self.shader.terminator(self.block));
        if !matches!(marker, Op::If | Op::BreakIf | Op::End) {
            let terminator = order.pop();
            let before = order.len();
            self.cross_edge(marker)?;
            let pairs = std::mem::take(&mut self.scratch.edges.pairs);
            // Lanes that leave a loop take their vector copies along, while scalar ones wait for the wave.
            for file in [File::Vector, File::Scalar].into_iter().filter(|_| !pairs.is_empty()) {
                let in_file: SmallVec<[_; 8]> =
                    pairs.iter().filter(|(_, to)| self.shader.ty(*to).file == file).collect();
                self.push_copy(in_file.into_iter().copied(), order);
            }
            self.scratch.edges.pairs = pairs;
            if marker == Op::EndIf && order.len() > before {
                let copies = order.len() - before;
                self.hoist_else_copies(order, copies);
            }
            order.extend(terminator);
        }
        if matches!(marker, Op::If | Op::Else | Op::Loop) {
            let first_rename = self.scratch.edges.renames.len();
            self.scratch.edges.scopes.push(Scope { first_block: self.block.next(), first_rename });
        }
        Ok(())
    }

    /// Finds the copies of the edge to the block's only successor.
    fn cross_edge(&mut self, marker: Op) -> Result<()> {
        let Edges { successors: [successor, _], phi_slot, .. } = self.shader.get(self.block);
        self.scratch.edges.pairs.clear();
        let phi_count = self.shader.phis(successor).len();
        for index in 0..phi_count {
            let operand = self.shader.operand(self.shader.insts(successor)[index], phi_slot as usize);
            self.scratch.edges.pairs.push((self.scratch.current[operand.index()], Value::NONE));
            if self.shader.ty(operand).is_allocated() && self.plan.crossing_index[operand.index()] == 0 {
                self.release(operand);
            }
        }
        let mut names_in_loop = SmallVec::new();
        if marker != Op::Loop {
            self.go_home(marker, successor, &mut names_in_loop)?;
        }
        if phi_slot == 0 && phi_count != 0 {
            self.place_phis(successor, phi_count)?;
        }
        for index in 0..phi_count {
            let result = self.shader.result(self.shader.insts(successor)[index]);
            let (source, register) = (self.scratch.edges.pairs[index].0, self.shader.register(result));
            let in_place = self.shader.ty(source).is_allocated() && self.shader.register(source) == register;
            if !in_place && self.shader.producer(source) != Op::Undef && self.shader.use_count(result) != 0 {
                let origin = self.shader.get::<Origin>(source).0;
                self.scratch.edges.pairs[index].1 = self.alias(origin, self.shader.ty(result), register);
            }
        }
        self.scratch.edges.pairs.retain(|(_, result)| result.is_some());
        // The lanes that stay in the loop took no part in this.
        for (value, name) in names_in_loop.into_iter().rev() {
            self.scratch.current[value.index()] = name;
            self.scratch.edges.stale = true;
        }
        Ok(())
    }

    /// Takes the values that moved inside the innermost scope back to where they were, and closes it unless at a `break`.
    fn go_home(&mut self, marker: Op, successor: Block, undone: &mut SmallVec<[(Value, Value); 8]>) -> Result<()> {
        let edges = &mut self.scratch.edges;
        let scope = *edges.scopes.last().expect("the marker closes a scope");
        if marker != Op::Break {
            edges.scopes.pop();
        }
        if edges.renames.len() == scope.first_rename {
            return Ok(());
        }
        edges.stale = true;
        let divergent = self.shader.has(self.shader.terminator(self.block), Modifiers::DIVERGENT);
        let wave_successor = if marker == Op::Else && divergent { self.block.next() } else { successor };
        for index in (scope.first_rename..self.scratch.edges.renames.len()).rev() {
            let (value, former) = self.scratch.edges.renames[index];
            if self.scratch.defined_in[value.index()] < scope.first_block {
                let name = std::mem::replace(&mut self.scratch.current[value.index()], former);
                undone.push((value, name));
            }
        }
        let mut homes = Mask::default();
        for (index, &(value, name)) in undone.iter().enumerate() {
            let ty = self.shader.ty(value);
            let next = if ty.file == File::Scalar { wave_successor } else { successor };
            let is_latest = undone[..index].iter().all(|&(other, _)| other != value);
            if is_latest && is_live_in(self.shader, self.plan, next, value) {
                let home = self.alias(value, ty, self.place_of(value));
                self.scratch.edges.pairs.push((name, home));
                homes.insert(self.place_of(value), ty.halves.into());
            }
        }
        if marker != Op::Break {
            undone.clear();
            self.scratch.edges.renames.truncate(scope.first_rename);
        }
        if divergent && matches!(marker, Op::Else | Op::EndIf) {
            self.clear_homes(scope, wave_successor, &homes)?;
        }
        Ok(())
    }

    /// Scalar values outlive a divergent branch without a phi. This moves those that sit in another's home.
    fn clear_homes(&mut self, scope: Scope, next: Block, homes: &Mask) -> Result<()> {
        let mut intruders: SmallVec<[Value; 8]> = SmallVec::new();
        let mut taken = *homes;
        live_in(self.shader, next).for_each(|index| {
            let value = self.plan.crossing[index];
            if self.shader.ty(value).file == File::Scalar {
                let (place, halves) = (self.place_of(value), self.halves(value));
                if self.scratch.defined_in[value.index()] >= scope.first_block && homes.overlaps(place, halves) {
                    intruders.push(value);
                } else {
                    taken.insert(place, halves);
                }
            }
        });
        for value in intruders {
            let place = self.room_outside(&taken, value)?;
            taken.insert(place, self.halves(value));
            let name = self.alias(value, self.shader.ty(value), place);
            self.scratch.edges.pairs.push((self.scratch.current[value.index()], name));
            self.rename(value, name);
        }
        Ok(())
    }

    fn room_outside(&mut self, taken: &Mask, value: Value) -> Result<Register> {
        let file = self.shader.ty(value).file;
        loop {
            match self.any_place(&self.allowed.minus(taken), self.shape(file, self.halves(value))) {
                Some(place) => return Ok(place),
                None => self.grow(file)?,
            }
        }
    }

    /// Chooses the registers of the successor's phis, on the first edge into it.
    fn place_phis(&mut self, successor: Block, count: usize) -> Result<()> {
        self.lay_out(successor);
        let mut taken = self.allowed.minus(&self.free);
        let mut unplaced: SmallVec<[Value; 8]> = SmallVec::new();
        for index in 0..count {
            let phi = self.shader.insts(successor)[index];
            let result = self.shader.result(phi);
            let ty = self.shader.ty(result);
            let is_placed =
                |value: Value| self.shader.ty(value) == ty && self.scratch.defined_in[value.index()].is_some();
            // Where the last edge's operand is, an else branch needs no copy and so may not exist at all.
            let last = self.shader.operands(phi).last().copied().filter(|&value| is_placed(value));
            let source = Some(self.scratch.edges.pairs[index].0).filter(|&name| self.shader.ty(name) == ty);
            let mut wishes = [
                last.map(|value| self.place_of(value)),
                source.map(|name| self.shader.register(name)),
                self.hinted(&[result], ty.file),
            ];
            if self.scratch.hints.is_tied(result) {
                wishes.rotate_right(1);
            }
            let halves = usize::from(ty.halves);
            let alignment = self.plan.files[ty.file as usize].alignment(halves);
            let fits = |place: &Register| {
                place.index().is_multiple_of(alignment)
                    && self.allowed.contains(*place, halves)
                    && !taken.overlaps(*place, halves)
            };
            match wishes.into_iter().flatten().find(fits) {
                Some(place) => {
                    taken.insert(place, halves);
                    self.define(result, place);
                }
                None => unplaced.push(result),
            }
        }
        unplaced.sort_by_key(|&result| std::cmp::Reverse(self.halves(result)));
        for result in unplaced {
            let place = self.room_outside(&taken, result)?;
            taken.insert(place, self.halves(result));
            self.define(result, place);
        }
        Ok(())
    }

    /// Moves the copies of an otherwise empty else branch ahead of the `if`, where they disturb nothing there.
    fn hoist_else_copies(&mut self, order: &mut [Inst], copies: usize) {
        let shader = &*self.shader;
        let opener = shader.get::<Construct>(self.block).opener;
        let own = shader.insts(self.block);
        let flips = usize::from(shader.op(own[0]) == Op::MaskChange);
        if shader.get::<Edges>(opener).successors[1] != self.block || own.len() != flips + 1 {
            return;
        }
        let (mut busy, mut overwritten) = (Mask::default(), Mask::default());
        let mark = |mask: &mut Mask, value: Value| {
            if shader.ty(value).is_allocated() {
                mask.insert(shader.register(value), shader.ty(value).halves.into());
            }
        };
        live_in(shader, opener.next()).for_each(|index| {
            mark(&mut busy, self.scratch.current[self.plan.crossing[index].index()]);
        });
        // The copies go before the instructions that test the condition.
        let mut to = self.scratch.spans[opener.index()].end as usize;
        loop {
            to -= 1;
            let inst = order[to];
            if shader.op(inst) == Op::Copy {
                return;
            }
            shader.operands(inst).iter().chain(shader.results(inst)).for_each(|&value| mark(&mut busy, value));
            shader.results(inst).iter().for_each(|&value| mark(&mut overwritten, value));
            if !shader.has(inst, Modifiers::GLUED) {
                break;
            }
        }
        let touches = |mask: &Mask, value: Value| {
            shader.ty(value).is_allocated() && mask.overlaps(shader.register(value), shader.ty(value).halves.into())
        };
        if self.scratch.edges.pairs.iter().any(|&(from, to)| touches(&busy, to) || touches(&overwritten, from)) {
            return;
        }
        order[to..].rotate_right(copies);
        self.scratch.spans[opener.index()].end += copies as u32;
        for span in &mut self.scratch.spans[opener.next().index()..] {
            *span = Span { start: span.start + copies as u32, end: span.end + copies as u32 };
        }
    }
}
