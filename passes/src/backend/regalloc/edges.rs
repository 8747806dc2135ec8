//! Block boundaries: registers for phis, and the copies that make all paths into a block agree.

use super::Allocator;
use super::mask::Mask;
use super::registers::Slot;
use crate::backend::liveness::{is_member, live_in, live_out, phis_of};
use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Result, Shader, Value};
use smallvec::SmallVec;

/// A branch or a loop body.
#[derive(Clone, Copy)]
struct Scope {
    first_block: Block,
    first_rename: usize,
}

#[derive(Clone, Copy)]
struct PhiInput {
    phi: Inst,
    result: Value,
    /// The operand, under the name that it has at the edge.
    source: Value,
}

#[derive(Default)]
pub(super) struct EdgeScratch {
    scopes: Vec<Scope>,
    /// Each value that got a new name inside an open scope, with its former name.
    renames: Vec<(Value, Value)>,
    /// What the edge gives to phis.
    inputs: Vec<PhiInput>,
    /// Sources and results of the edge's copies.
    pairs: Vec<(Value, Value)>,
    /// The values that went back to their homes, with the names that they had.
    undone: Vec<(Value, Value)>,
    /// Set when names went back, so that the next block must lay out its registers afresh.
    stale: bool,
    /// The block whose live-in values the registers hold, if not those that are live out of the last one.
    laid_out: Block,
}

impl EdgeScratch {
    pub(super) fn reset(&mut self) {
        self.scopes.clear();
        self.renames.clear();
        (self.stale, self.laid_out) = (false, Block(0));
    }
}

/// What a divergent else branch runs before it changes the active lanes: the reload of a spilled mask, and the moves
/// for that. A wave that skips the branch has run these too.
#[inline]
pub(super) fn before_flip(shader: &Shader, block: Block) -> &[Inst] {
    let insts = shader.insts(block);
    let count = insts.iter().take_while(|&&inst| matches!(shader.op(inst), Op::Reload | Op::Copy)).count();
    if count == 0 || block.0 == 0 || shader.op(insts[count]) != Op::MaskChange {
        return &[];
    }
    let marker = shader.terminator(block.previous());
    if shader.op(marker) == Op::Else && shader.has(marker, Modifiers::DIVERGENT) { &insts[..count] } else { &[] }
}

impl Allocator<'_> {
    /// Gives the former name.
    fn set_current(&mut self, value: Value, name: Value) -> Value {
        self.registers.slots[value].register = self.home(name);
        std::mem::replace(&mut self.lists.current[value], name)
    }

    pub(super) fn rename(&mut self, value: Value, name: Value) {
        let former = self.set_current(value, name);
        if !self.lists.edges.scopes.is_empty() {
            self.lists.edges.renames.push((value, former));
        }
    }

    /// Makes the registers hold what is live into `block`, without its phis. The wave comes from the end of `from`.
    fn lay_out(&mut self, from: Block, block: Block) {
        let (edges, nothing, registers) = (&mut self.lists.edges, SparseSet::default(), &mut *self.registers);
        let old = match std::mem::replace(&mut edges.laid_out, block) {
            _ if std::mem::take(&mut edges.stale) => {
                registers.free = registers.allowed;
                &nothing
            }
            Block::NONE => live_out(self.shader, from),
            former => live_in(self.shader, former),
        };
        let (new, crossing) = (live_in(self.shader, block), &self.plan.crossing);
        // Seen from the end of a then branch, a merge has scalars that the else branch is yet to define.
        old.for_each_outside(new, |index| {
            if registers.is_defined(crossing[index]) {
                registers.release(crossing[index]);
            }
        });
        new.for_each_outside(old, |index| {
            if registers.is_defined(crossing[index]) {
                registers.restore(crossing[index]);
            }
        });
    }

    /// Returns the number of phis.
    #[inline]
    pub(super) fn enter_block(&mut self) -> usize {
        let block = self.registers.block;
        if self.lists.edges.laid_out != block || self.lists.edges.stale {
            self.lay_out(block.previous(), block);
        }
        self.lists.edges.laid_out = Block::NONE;
        let phis = phis_of(self.shader, block);
        for &phi in phis {
            let result = self.shader.result(phi);
            let slot = &mut self.registers.slots[result];
            slot.defined_in = block;
            if let Slot { ty, register, is_unused: false, .. } = *slot {
                self.registers.occupy(result, register, ty.halves.into());
                self.registers.note_use(ty.file, register, ty.halves.into());
            }
        }
        phis.len()
    }

    /// Places what comes [`before_flip`] outside the branch's scope, since the moves back at its end may be skipped.
    /// Returns the number of those instructions.
    #[inline]
    pub(super) fn place_before_flip(&mut self) -> Result<usize> {
        let count = before_flip(self.shader, self.registers.block).len();
        if count != 0 {
            let start = self.shader.span(self.registers.block).start;
            self.place_preamble(start..start + count)?;
            let EdgeScratch { scopes, renames, .. } = &mut self.lists.edges;
            scopes.last_mut().expect("the else branch is a scope").first_rename = renames.len();
        }
        Ok(count)
    }

    /// Runs once the terminator has its place in the new order.
    #[inline]
    pub(super) fn leave_block(&mut self) -> Result<()> {
        let marker = self.shader.get::<Outline>(self.registers.block).marker;
        if !matches!(marker, Op::If | Op::BreakIf | Op::End) {
            self.cross_edge(marker)?;
            if !self.lists.edges.pairs.is_empty() {
                self.push_edge_copies(marker);
            }
        }
        if matches!(marker, Op::If | Op::Else | Op::Loop) {
            let first_rename = self.lists.edges.renames.len();
            self.lists.edges.scopes.push(Scope { first_block: self.registers.block.next(), first_rename });
        }
        Ok(())
    }

    #[inline(never)]
    fn push_edge_copies(&mut self, marker: Op) {
        let (terminator, before) = (self.lists.order.pop(), self.lists.order.len());
        // Lanes that leave a loop take their vector copies along, while scalar ones wait for the wave.
        for file in [File::Vector, File::Scalar] {
            for index in 0..self.lists.edges.pairs.len() {
                let (source, result) = self.lists.edges.pairs[index];
                if self.shader.ty(result).file == file {
                    self.copy_later(source, result);
                }
            }
            self.push_copy();
        }
        if marker == Op::EndIf {
            self.hoist_else_copies(self.lists.order.len() - before);
        }
        self.lists.order.extend(terminator);
    }

    /// Finds the copies of the edge to the block's only successor.
    #[inline(never)]
    fn cross_edge(&mut self, marker: Op) -> Result<()> {
        let (shader, block, edges) = (&*self.shader, self.registers.block, &mut self.lists.edges);
        let Edges { successors: [successor, _], phi_slot, .. } = shader.get(block);
        edges.pairs.clear();
        edges.inputs.clear();
        for &phi in phis_of(shader, successor) {
            let operand = shader.operand(phi, phi_slot as usize);
            edges.inputs.push(PhiInput { phi, result: shader.result(phi), source: self.lists.current[operand] });
            if self.registers.slots[operand].ty.is_allocated()
                && !is_member(live_out(shader, block), self.plan, operand)
            {
                self.registers.release(operand);
            }
        }
        edges.undone.clear();
        if marker != Op::Loop {
            let scope = *edges.scopes.last().expect("the marker closes a scope");
            if marker != Op::Break {
                edges.scopes.pop();
            }
            if edges.renames.len() != scope.first_rename {
                self.go_home(marker, scope, successor)?;
            }
        }
        if phi_slot == 0 && !self.lists.edges.inputs.is_empty() {
            self.place_phis(successor)?;
        }
        let mut copies = 0;
        for index in 0..self.lists.edges.inputs.len() {
            let PhiInput { result, source, .. } = self.lists.edges.inputs[index];
            let (to, from) = (self.registers.slots[result], &self.registers.slots[source]);
            let in_place = from.ty.is_allocated() & (from.home == to.home);
            if !in_place && !to.is_unused && self.shader.producer(source) != Op::Undef {
                let name = self.alias(self.shader.get::<Origin>(source).0, to.ty, to.home);
                self.lists.edges.pairs.insert(copies, (source, name));
                copies += 1;
            }
        }
        // The lanes that stay in the loop took no part in this.
        while let Some((value, name)) = self.lists.edges.undone.pop() {
            self.set_current(value, name);
            self.lists.edges.stale = true;
        }
        Ok(())
    }

    /// Takes the values that moved inside the scope back to where they were.
    #[cold]
    fn go_home(&mut self, marker: Op, scope: Scope, successor: Block) -> Result<()> {
        self.lists.edges.stale = true;
        let mut undone = std::mem::take(&mut self.lists.edges.undone);
        let divergent = self.shader.get::<Outline>(self.registers.block).is_divergent;
        let wave_successor = if marker == Op::Else && divergent { self.registers.block.next() } else { successor };
        for index in (scope.first_rename..self.lists.edges.renames.len()).rev() {
            let (value, former) = self.lists.edges.renames[index];
            if self.registers.slots[value].defined_in < scope.first_block {
                let name = self.set_current(value, former);
                undone.push((value, name));
            }
        }
        let mut homes = Mask::default();
        for (index, &(value, name)) in undone.iter().enumerate() {
            let ty = self.shader.ty(value);
            let next = if ty.file == File::Scalar { wave_successor } else { successor };
            let is_latest = undone[..index].iter().all(|&(other, _)| other != value);
            if is_latest && is_member(live_in(self.shader, next), self.plan, value) {
                let home = self.alias(value, ty, self.place_of(value));
                self.lists.edges.pairs.push((name, home));
                homes.insert(self.place_of(value), ty.halves.into());
            }
        }
        if marker != Op::Break {
            undone.clear();
            self.lists.edges.renames.truncate(scope.first_rename);
        }
        self.lists.edges.undone = undone;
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
                if self.registers.slots[value].defined_in >= scope.first_block && homes.overlaps(place, halves) {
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
            self.lists.edges.pairs.push((self.lists.current[value], name));
            self.rename(value, name);
            self.renamed = true;
        }
        Ok(())
    }

    fn room_outside(&mut self, taken: &Mask, value: Value) -> Result<Register> {
        let file = self.shader.ty(value).file;
        loop {
            match self
                .registers
                .any_place(&self.registers.allowed.minus(taken), self.registers.shape(file, self.halves(value)))
            {
                Some(place) => return Ok(place),
                None => self.registers.grow(file)?,
            }
        }
    }

    /// Chooses the registers of the successor's phis, on the first edge into it.
    #[inline(never)]
    fn place_phis(&mut self, successor: Block) -> Result<()> {
        self.lay_out(self.registers.block, successor);
        let mut taken = self.registers.allowed.minus(&self.registers.free);
        let mut unplaced: SmallVec<[Value; 8]> = SmallVec::new();
        for &PhiInput { phi, result, source } in &self.lists.edges.inputs {
            let registers = &*self.registers;
            let (Slot { ty, web, .. }, source) = (registers.slots[result], &registers.slots[source]);
            let halves = usize::from(ty.halves);
            let alignment = registers.files[ty.file as usize].alignment(halves);
            let fits = |place: &Register| {
                place.index() & (alignment - 1) == 0
                    && registers.allowed.contains(*place, halves)
                    && !taken.overlaps(*place, halves)
            };
            let hinted = || registers.hinted(&[result]).filter(fits);
            // Where the last edge's operand is, an else branch needs no copy and so may not exist at all.
            let last = &registers.slots[self.shader.operands(phi).last().copied().unwrap_or_default()];
            let place = (registers.webs[web as usize].is_tied.then(hinted).flatten())
                .or_else(|| (last.ty == ty && last.defined_in.is_some()).then_some(last.register).filter(fits))
                .or_else(|| (source.ty == ty).then_some(source.home).filter(fits))
                .or_else(hinted);
            match place {
                Some(place) => {
                    taken.insert(place, halves);
                    self.registers.assign(result, place);
                }
                None => unplaced.push(result),
            }
        }
        unplaced.sort_by_key(|&result| std::cmp::Reverse(self.halves(result)));
        for result in unplaced {
            let place = self.room_outside(&taken, result)?;
            taken.insert(place, self.halves(result));
            self.registers.assign(result, place);
        }
        Ok(())
    }

    /// Moves the copies of an otherwise empty else branch ahead of the `if`, where they disturb nothing there.
    fn hoist_else_copies(&mut self, copies: usize) {
        let (shader, order) = (&*self.shader, &mut self.lists.order);
        let opener = shader.get::<Construct>(self.registers.block).opener;
        let own = shader.insts(self.registers.block);
        let flips = usize::from(shader.op(own[0]) == Op::MaskChange);
        if shader.get::<Edges>(opener).successors[1] != self.registers.block || own.len() != flips + 1 {
            return;
        }
        let (mut busy, mut overwritten) = (Mask::default(), Mask::default());
        let mark = |mask: &mut Mask, value: Value| {
            if shader.ty(value).is_allocated() {
                mask.insert(self.registers.slots[value].home, shader.ty(value).halves.into());
            }
        };
        live_in(shader, opener.next()).for_each(|index| {
            mark(&mut busy, self.lists.current[self.plan.crossing[index]]);
        });
        // The copies go before the instructions that test the condition.
        let mut to = self.lists.spans[opener.index()].end as usize;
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
            shader.ty(value).is_allocated()
                && mask.overlaps(self.registers.slots[value].home, shader.ty(value).halves.into())
        };
        if self.lists.edges.pairs.iter().any(|&(from, to)| touches(&busy, to) || touches(&overwritten, from)) {
            return;
        }
        order[to..].rotate_right(copies);
        self.lists.spans[opener.index()].end += copies as u32;
        for span in &mut self.lists.spans[opener.next().index()..] {
            *span = Span { start: span.start + copies as u32, end: span.end + copies as u32 };
        }
    }
}
