//! What the systems of the `Linear` phase share: a view of one instruction, a list of edits, and forward data flow.

use crate::code::{add_fixed, form, form_bits, location, machine_op, native};
use crate::isa::{self, Device, Form, Instruction, Location, OpInfo};
use kiln_engine::ir::{Edges, Immediate, Op, Opcode, Operands, Register, Results, Span};
use kiln_engine::store::NewInst;
use kiln_engine::{Block, Inst, Shader, Value};
use smallvec::SmallVec;

/// Whole registers, numbered as locations. An absent operand starts at [`Range::NOWHERE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub first: u16,
    pub count: u16,
}

impl Range {
    pub const NOWHERE: u16 = 512;

    #[inline]
    pub fn new(first: Location, count: u32) -> Range {
        Range { first: first.0.min(Range::NOWHERE), count: count as u16 }
    }

    #[inline]
    pub fn of(shader: &Shader, value: Value) -> Range {
        let (register, halves) = (shader.register(value).0, u16::from(shader.ty(value).halves));
        Range { first: (register >> 1).min(Range::NOWHERE), count: (halves + (register & 1)).div_ceil(2).min(16) }
    }

    #[inline]
    pub fn location(self) -> Location {
        if self.first == Range::NOWHERE { Location::NONE } else { Location(self.first) }
    }

    #[inline]
    pub fn overlaps(self, other: Range) -> bool {
        self.first < other.first + other.count && other.first < self.first + self.count
    }

    /// Whether these are registers that hold something: no constant, and not null.
    #[inline]
    pub fn holds_data(self) -> bool {
        let first = Location(self.first);
        first.is_vgpr() || (first.is_scalar_register() && first != Location::NULL)
    }

    #[inline]
    pub fn indices(self) -> std::ops::Range<usize> {
        self.first.into()..(self.first + self.count).into()
    }
}

/// A machine instruction at its place in the order.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub shader: &'a Shader,
    pub position: usize,
    pub inst: Inst,
    pub op: isa::Op,
    pub info: &'static OpInfo,
}

/// The first registers of an instruction with one result and at most three operands, which are quick to get at.
#[derive(Clone, Copy)]
pub(crate) struct Simple {
    pub sources: [Location; 3],
    pub result: Location,
}

impl<'a> Site<'a> {
    #[inline(always)]
    pub fn simple(&self) -> Option<Simple> {
        let (operands, results) = (self.shader.get::<Operands>(self.inst).0, self.shader.get::<Results>(self.inst).0);
        if operands.len() > 3 || results.len() != 1 {
            return None;
        }
        let ([a, b, c], [result], registers) = (operands.padded(), results.padded(), self.shader.column::<Register>());
        let place = |value: Value| location(*registers.get(value.index()).unwrap_or(&Register::NONE));
        Some(Simple { sources: [place(a), place(b), place(c)], result: place(result) })
    }

    #[inline]
    pub fn at(shader: &'a Shader, position: usize) -> Option<Site<'a>> {
        let inst = shader.order[position];
        machine_op(shader.get(inst)).map(|op| Site { shader, position, inst, op, info: op.info() })
    }

    /// The instructions in `span` whose opcode is wanted.
    #[inline]
    pub fn those(
        shader: &'a Shader,
        span: std::ops::Range<usize>,
        wanted: impl Fn(isa::Op) -> bool,
    ) -> impl Iterator<Item = Site<'a>> {
        let opcodes = shader.column::<Opcode>();
        let insts = shader.order[span.clone()].iter().zip(span);
        insts
            .filter(move |(inst, _)| machine_op(opcodes[inst.index()]).is_some_and(&wanted))
            .filter_map(|(_, position)| Site::at(shader, position))
    }

    #[inline]
    pub fn control(&self) -> u64 {
        self.shader.get::<Immediate>(self.inst).0
    }

    #[inline]
    pub fn form(&self) -> Form {
        form(self.shader.get(self.inst))
    }

    #[inline]
    pub fn sources(&self) -> impl Iterator<Item = Range> + use<'a> {
        let shader = self.shader;
        shader.operands(self.inst).iter().map(move |&value| Range::of(shader, value))
    }

    #[inline]
    pub fn results(&self) -> impl Iterator<Item = Range> + use<'a> {
        let shader = self.shader;
        shader.results(self.inst).iter().map(move |&value| Range::of(shader, value))
    }

    #[inline]
    pub fn source(&self, slot: usize) -> Range {
        self.sources().nth(slot).unwrap_or(Range::new(Location::NONE, 0))
    }

    #[inline]
    pub fn returns(&self) -> bool {
        self.shader.results(self.inst).first().is_some_and(|&value| location(self.shader.register(value)).is_some())
    }

    /// The data of a store or an atomic.
    pub fn stored_data(&self) -> Range {
        self.source(if self.info.format.is_buffer() { 3 } else { 2 })
    }

    /// What it waits for, if it is a counter wait.
    #[inline]
    pub fn wait(&self, device: &Device) -> Option<isa::WaitCounts> {
        let instruction = || Instruction::with_immediate(self.op, self.control() as u16);
        (self.info.class == isa::Class::Wait).then(|| isa::WaitCounts::of(&instruction(), device.generation))?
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

    pub(crate) fn apply(&mut self, shader: &mut Shader, device: &Device, wave_size: u32) {
        if self.list.is_empty() {
            return;
        }
        let mut edits = self.list.iter().peekable();
        shader.rewrite_order(&mut self.old_order, |shader, block, insts| {
            let (Span { start, end }, mut copied) = (shader.get(block), 0);
            while let Some((position, edit)) = edits.next_if(|(position, _)| *position < end) {
                let index = (position - start) as usize;
                shader.order.extend_from_slice(&insts[copied.min(index)..index]);
                copied = copied.max(index);
                match edit {
                    Edit::Insert(instruction) => {
                        let inst = add_instruction(shader, instruction, insts[index], device, wave_size);
                        shader.order.push(inst);
                    }
                    Edit::Remove => copied = index + 1,
                    Edit::SetControl(control) => shader.set(insts[index], Immediate(*control)),
                }
            }
            shader.order.extend_from_slice(&insts[copied..]);
        });
    }
}

/// Adds `instruction` with the source line of `neighbour`.
fn add_instruction(
    shader: &mut Shader,
    instruction: &Instruction,
    neighbour: Inst,
    device: &Device,
    wave_size: u32,
) -> Inst {
    let new = native(Op::NativeEffect, instruction.op).flagged(form_bits(instruction.form));
    let new = NewInst { immediate: instruction.control, line: shader.get(neighbour), ..new };
    let info = instruction.op.info();
    if info.src_count == 0 {
        return shader.add_inst(new, &[], &[]);
    }
    let mut fixed = |location, dwords| add_fixed(shader, location, dwords);
    let sources: SmallVec<[Value; 4]> = (0..info.src_count.into())
        .map(|slot| fixed(instruction.src[slot], instruction.src_dwords(slot, device, wave_size)))
        .collect();
    let results: SmallVec<[Value; 2]> = (0..info.dst_count.into())
        .map(|slot| fixed(instruction.dst[slot], instruction.dst_dwords(slot, device, wave_size)))
        .collect();
    shader.add_inst(new, &sources, &results)
}

/// What is known at one point of the program. The default is what holds at its start.
pub(crate) trait State: Default + Clone {
    /// Makes it cover `other` too, and tells whether that changed it.
    fn join(&mut self, other: &Self) -> bool;
}

/// The working memory of a forward analysis that edits the code.
#[derive(Default)]
pub struct Flow<S> {
    entries: Vec<S>,
    /// For each block: whether its entry state is set, and how many edits came before it.
    marks: Vec<(bool, u32)>,
    current: S,
    pub(crate) edits: Edits,
}

impl<S> Flow<S> {
    /// Lets `visit` carry the state through each block. When a back edge brings news, the loop's edits are dropped and
    /// it is visited again. Entry states only grow, so this ends.
    #[inline]
    pub(crate) fn run(&mut self, shader: &Shader, mut visit: impl FnMut(&mut S, Block, &mut Edits))
    where
        S: State,
    {
        let (count, start) = (shader.count::<Block>(), S::default());
        self.edits.clear();
        self.marks.clear();
        self.marks.resize(count, (false, 0));
        if self.entries.len() < count {
            self.entries.resize(count, start.clone());
        }
        let mut index = 0;
        while index < count {
            let (block, (reached, edits_before)) = (Block(index as u32), &mut self.marks[index]);
            if !std::mem::replace(reached, true) {
                self.entries[index].clone_from(&start);
            }
            *edits_before = self.edits.list.len() as u32;
            self.current.clone_from(&self.entries[index]);
            visit(&mut self.current, block, &mut self.edits);
            index += 1;
            for successor in shader.get::<Edges>(block).successors.into_iter().filter(|successor| successor.is_some()) {
                let (entry, (reached, edits_before)) =
                    (&mut self.entries[successor.index()], &mut self.marks[successor.index()]);
                if !std::mem::replace(reached, true) {
                    entry.clone_from(&self.current);
                } else if entry.join(&self.current) && successor.index() < index {
                    self.edits.list.truncate(*edits_before as usize);
                    index = successor.index();
                }
            }
        }
    }
}
