//! What the systems of the `Linear` phase share: a view of one instruction, a list of edits, and forward data flow.

use crate::code::{add_fixed, form_bits, native};
use crate::isa::{self, Device, Instruction};
use crate::summary::{Range, Summaries, Summary, Traits};
use kiln_engine::ir::{Edges, Immediate, Op, Span};
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Shader, Value};
use smallvec::SmallVec;

/// A `Linear` shader with its summaries.
#[derive(Clone, Copy)]
pub(crate) struct Linear<'a> {
    pub shader: &'a Shader,
    rows: &'a [Summary],
    present: Traits,
}

impl<'a> Linear<'a> {
    #[inline]
    pub fn new(shader: &'a Shader, summaries: &'a Summaries) -> Linear<'a> {
        Linear { shader, rows: summaries.rows(), present: summaries.present }
    }

    /// Whether some instruction may have one of the traits.
    #[inline]
    pub fn may_have(self, any: Traits) -> bool {
        self.present.has(any)
    }

    #[inline(always)]
    pub fn summary(self, inst: Inst) -> &'a Summary {
        &self.rows[inst.index()]
    }

    #[inline(always)]
    pub fn site(self, position: usize) -> Site<'a> {
        let inst = self.shader.order[position];
        Site { shader: self.shader, summary: self.summary(inst), position, inst }
    }

    #[inline(always)]
    pub fn summaries(self, span: std::ops::Range<usize>) -> impl Iterator<Item = (usize, &'a Summary)> {
        span.clone().zip(self.shader.order[span].iter().map(move |inst| &self.rows[inst.index()]))
    }

    /// Takes instructions from `span` up to one that is wanted.
    #[inline(always)]
    pub fn find(self, span: &mut std::ops::Range<usize>, wanted: impl Fn(&Summary) -> bool) -> Option<Site<'a>> {
        let mut insts = &self.shader.order[span.clone()];
        while let &[inst, ref later @ ..] = insts {
            insts = later;
            let summary = self.summary(inst);
            if wanted(summary) {
                span.start = span.end - insts.len();
                return Some(Site { shader: self.shader, summary, position: span.start - 1, inst });
            }
        }
        span.start = span.end;
        None
    }
}

/// An instruction at its place in the order.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub shader: &'a Shader,
    pub summary: &'a Summary,
    pub position: usize,
    pub inst: Inst,
}

impl std::ops::Deref for Site<'_> {
    type Target = Summary;

    #[inline(always)]
    fn deref(&self) -> &Summary {
        self.summary
    }
}

impl Site<'_> {
    #[inline]
    pub fn control(&self) -> u64 {
        self.shader.get::<Immediate>(self.inst).0
    }

    /// Visits every operand with its slot, and some absent ones.
    #[inline(always)]
    pub fn each_source(&self, mut visit: impl FnMut(usize, Range)) {
        (0..4).for_each(|slot| visit(slot, self.slots.source(slot)));
        if self.is(Traits::LONG) {
            for (slot, &value) in self.shader.operands(self.inst).iter().enumerate().skip(4) {
                visit(slot, Range::of(self.shader, value));
            }
        }
    }

    /// What it waits for, if it is a counter wait.
    #[inline]
    pub fn wait(&self, device: &Device) -> Option<isa::WaitCounts> {
        let instruction = || Instruction::with_immediate(self.op, self.control() as u16);
        self.is(Traits::COUNTER_WAIT).then(|| isa::WaitCounts::of(&instruction(), device.generation))?
    }
}

enum Edit {
    /// Before the instruction. Its operands are registers and inline constants.
    Insert(Instruction),
    Remove,
    SetControl(u64),
}

/// Changes to a shader, collected in program order and then made at once.
#[derive(Default)]
pub struct Edits {
    list: Vec<(u32, Edit)>,
    old_order: Vec<Inst>,
}

impl Edits {
    pub(crate) fn clear(&mut self) {
        self.list.clear();
    }

    /// Puts `instruction` before the one at `position`, and returns a handle for [`Edits::inserted`].
    #[inline]
    pub(crate) fn insert(&mut self, position: usize, instruction: Instruction) -> usize {
        self.list.push((position as u32, Edit::Insert(instruction)));
        self.list.len() - 1
    }

    pub(crate) fn inserted(&mut self, handle: usize) -> &mut Instruction {
        let (_, Edit::Insert(instruction)) = &mut self.list[handle] else { unreachable!("handles come from `insert`") };
        instruction
    }

    pub(crate) fn remove(&mut self, position: usize) {
        self.list.push((position as u32, Edit::Remove));
    }

    pub(crate) fn set_control(&mut self, position: usize, control: u64) {
        self.list.push((position as u32, Edit::SetControl(control)));
    }

    pub(crate) fn apply(&mut self, shader: &mut Shader, summaries: &mut Summaries, device: &Device, wave_size: u32) {
        if self.list.is_empty() {
            return;
        }
        let old = &mut self.old_order;
        std::mem::swap(old, &mut shader.order);
        shader.order.clear();
        let (mut copied, mut block, mut start) = (0, 0, 0);
        // Moves the blocks that end by `position`, with all edits so far made.
        let mut move_blocks = |shader: &mut Shader, copied: usize, position: u32| {
            let growth = shader.order.len().wrapping_sub(copied) as u32;
            while let Some(span) = shader.column_mut::<Span>().get_mut(block).filter(|span| span.end <= position) {
                *span = Span { start, end: span.end.wrapping_add(growth) };
                (block, start) = (block + 1, span.end);
            }
        };
        for &(position, ref edit) in &self.list {
            let index = position as usize;
            if let Edit::SetControl(control) = *edit {
                shader.set(old[index], Immediate(control));
                continue;
            }
            move_blocks(shader, copied, position);
            shader.order.extend_from_slice(&old[copied.min(index)..index]);
            copied = copied.max(index);
            if let Edit::Insert(instruction) = edit {
                let inst = add_instruction(shader, summaries, instruction, old[index], device, wave_size);
                shader.order.push(inst);
            } else {
                copied = index + 1;
            }
        }
        move_blocks(shader, copied, u32::MAX);
        shader.order.extend_from_slice(&old[copied..]);
    }
}

/// Adds `instruction` with the source line of `neighbour`.
#[inline(always)]
fn add_instruction(
    shader: &mut Shader,
    summaries: &mut Summaries,
    instruction: &Instruction,
    neighbour: Inst,
    device: &Device,
    wave_size: u32,
) -> Inst {
    let new = native(Op::NativeEffect, instruction.op).flagged(form_bits(instruction.form));
    let new = NewInst { immediate: instruction.control, line: shader.get(neighbour), ..new };
    if instruction.op.info().src_count != 0 {
        return add_with_operands(shader, summaries, new, instruction, device, wave_size);
    }
    let inst = shader.add_inst(new, &[], &[]);
    summaries.set(inst, Summary::without_operands(instruction.op));
    inst
}

#[inline(never)]
fn add_with_operands(
    shader: &mut Shader,
    summaries: &mut Summaries,
    new: NewInst,
    instruction: &Instruction,
    device: &Device,
    wave_size: u32,
) -> Inst {
    let info = instruction.op.info();
    let mut fixed = |location, dwords| add_fixed(shader, location, dwords);
    let sources: SmallVec<[Value; 4]> = (0..info.src_count.into())
        .map(|slot| fixed(instruction.src[slot], instruction.src_dwords(slot, device, wave_size)))
        .collect();
    let results: SmallVec<[Value; 2]> = (0..info.dst_count.into())
        .map(|slot| fixed(instruction.dst[slot], instruction.dst_dwords(slot, device, wave_size)))
        .collect();
    let inst = shader.add_inst(new, &sources, &results);
    summaries.renew(shader, inst);
    inst
}

/// What is known at one point of the program. The default is what holds at its start.
pub(crate) trait State: Default + Clone {
    /// Makes it cover `other` too, and tells whether that changed it.
    fn join(&mut self, other: &Self) -> bool;

    #[inline]
    fn reset(&mut self) {
        self.clone_from(&Self::default());
    }
}

#[derive(Clone, Copy, Default)]
struct Mark {
    heads_loop: bool,
    /// Its entry is set. One that no branch goes to needs none.
    is_reached: bool,
    edits_before: u32,
}

/// The working memory of a forward analysis that edits the code.
#[derive(Default)]
pub struct Flow<S> {
    entries: Vec<S>,
    marks: Vec<Mark>,
    current: S,
    pub(crate) edits: Edits,
}

impl<S> Flow<S> {
    /// Lets `visit` carry the state through each block. When a back edge brings news, the loop's edits are dropped and
    /// it is visited again. The entry states of loops only grow, so this ends.
    #[inline]
    pub(crate) fn run(&mut self, shader: &Shader, mut visit: impl FnMut(&mut S, Block, &mut Edits))
    where
        S: State,
    {
        let count = shader.count::<Block>();
        self.edits.clear();
        self.current.reset();
        if count == 1 && shader.get::<Edges>(Block(0)).successors == [Block::NONE; 2] {
            return visit(&mut self.current, Block(0), &mut self.edits);
        }
        self.marks.clear();
        self.marks.resize(count, Mark::default());
        if self.entries.len() < count {
            self.entries.resize_with(count, S::default);
        }
        let edges = shader.column::<Edges>();
        for (block, edges) in (0..).map(Block).zip(edges) {
            // `Block::NONE` lies after all others.
            let [first, second] = edges.successors;
            for header in [first, second].into_iter().filter(|&successor| successor <= block) {
                self.marks[header.index()].heads_loop = true;
            }
        }
        let (mut index, mut falls_through) = (0, true);
        while index < count {
            let (block, mark) = (Block(index as u32), &mut self.marks[index]);
            mark.edits_before = self.edits.list.len() as u32;
            let entry = &mut self.entries[index];
            if mark.is_reached {
                if falls_through {
                    entry.join(&self.current);
                }
                self.current.clone_from(entry);
            } else {
                if !falls_through {
                    self.current.reset();
                }
                // A back edge compares its state with this one.
                if mark.heads_loop {
                    mark.is_reached = true;
                    entry.clone_from(&self.current);
                }
            }
            visit(&mut self.current, block, &mut self.edits);
            let successors = edges[index].successors;
            (index, falls_through) = (index + 1, (successors[0] == block.next()) | (successors[1] == block.next()));
            for target in successors {
                if target.is_none() || target == block.next() {
                    continue;
                }
                let (entry, mark) = (&mut self.entries[target.index()], &mut self.marks[target.index()]);
                if !std::mem::replace(&mut mark.is_reached, true) {
                    entry.clone_from(&self.current);
                } else if entry.join(&self.current) && target <= block {
                    self.edits.list.truncate(mark.edits_before as usize);
                    (index, falls_through) = (target.index(), false);
                }
            }
        }
    }
}
