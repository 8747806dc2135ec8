//! The last lowering: turns allocated, structured code into real instructions and branches.
//!
//! Copies, spills and reductions are expanded, groups become single operands, and each vector instruction gets its
//! shortest encoding. The registers that those expansions need come right after the allocated ones, and only count if
//! they are used.

mod branches;
mod copies;
mod encoding;
mod float_mode;
mod reduce;
mod scratch;
mod usual;
mod vertex_prologue;

use crate::Amd;
use crate::abi::Abi;
use crate::code::{self, native};
use crate::isa::{self, Device, Location};
use crate::select::masks;
use crate::summary::{Nature, Slot, Summaries};
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::store::{Code, NewInst, ValueTable};
use kiln_engine::{Inst, Result, Shader, System, Value};
use kiln_passes::backend::parallel_copy::{Move, Sequencer};

pub struct Linearize(pub Amd);

#[derive(Default)]
pub struct LinearizeScratch {
    /// The instructions so far. One that was taken back is `Inst::NONE`.
    code: Vec<Inst>,
    /// The instruction whose source line the new ones get.
    current: Option<Inst>,
    flow: branches::Flow,
    modes: float_mode::Modes,
    sequencer: Sequencer,
    moves: Vec<Move>,
    collapsed: Vec<Value>,
    /// For the values that allocation left.
    slots: ValueTable<Slot>,
}

impl System for Linearize {
    const NAME: &'static str = "linearize";
    type Query<'a> = (&'a mut Code, &'a Constraints, &'a Origin, &'a mut Register);
    type Scratch = LinearizeScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut LinearizeScratch, _: &mut Shader) -> Result<()> {
        let RegisterPlan { used, spill_space, .. } = *shader.resource();
        let mut summaries = std::mem::take(shader.resource::<Summaries>());
        summaries.start(shader);
        shader.with_resource(|shader, abi: &mut Abi| {
            let [sgprs, vgprs] = [0, 1].map(|file| (used.0[file] as u16).div_ceil(2).max(abi.argument_registers[file]));
            scratch.code.clear();
            scratch.current = None;
            let values = shader.column::<Register>().iter().zip(shader.column::<Type>());
            scratch.slots.collect(Slot::ABSENT, values.map(|(&register, &ty)| Slot::new(register, ty)));
            let mut linearizer = Linearizer {
                device: self.0.device,
                wave64: abi.program.wave_size == 64,
                spill_lanes: Location::vgpr(vgprs + abi.whole_wave_vgprs as u16),
                spill_start: shader.info.scratch_bytes.next_multiple_of(4),
                scratch_descriptor: Location::NONE,
                first_spare: [sgprs.next_multiple_of(2), vgprs],
                sgprs,
                summaries: &mut summaries,
                shader,
                abi,
                scratch,
            };
            linearizer.run(spill_space[File::Vector] as u32 * 2);
            let sgprs = u32::from(linearizer.sgprs);
            let lanes = (spill_space[File::Scalar] as u32 / 2).div_ceil(abi.program.wave_size);
            let program = &mut abi.program;
            program.vgprs = u32::from(vgprs) + abi.whole_wave_vgprs + lanes;
            let has_flat_scratch =
                program.scratch_bytes_per_lane > 0 && program.device.has(isa::Op::scratch_load_dword);
            program.sgprs = sgprs + program.device.extra_sgprs(true, has_flat_scratch);
        });
        *shader.resource() = summaries;
        shader.phase = Phase::Linear;
        Ok(())
    }
}

struct Linearizer<'a> {
    shader: &'a mut Shader,
    summaries: &'a mut Summaries,
    abi: &'a mut Abi,
    scratch: &'a mut LinearizeScratch,
    device: &'static Device,
    wave64: bool,
    /// The first SGPR pair and the first VGPR that the allocator left alone.
    first_spare: [u16; 2],
    /// How many SGPRs are in use, spare ones included.
    sgprs: u16,
    /// The first VGPR whose lanes hold spilled SGPRs.
    spill_lanes: Location,
    /// Where spilled VGPRs start in scratch memory.
    spill_start: u32,
    /// On chips without scratch instructions.
    scratch_descriptor: Location,
}

impl Linearizer<'_> {
    fn run(&mut self, spilled_bytes: u32) {
        self.start_flow();
        self.scratch.modes.reset(self.shader);
        self.vertex_prologue();
        self.set_up_scratch(spilled_bytes);
        for block in self.shader.blocks() {
            let first = self.enter_block(block);
            self.instructions(first..self.shader.span(block).end - 1);
            self.terminator(block);
        }
        self.finish_flow();
    }

    #[inline(never)]
    fn instructions(&mut self, mut positions: std::ops::Range<usize>) {
        while !positions.is_empty() {
            positions.start =
                usual::add_usual(self.shader, self.summaries, self.scratch, self.device, positions.clone());
            let Some(position) = positions.next() else { return };
            let inst = self.shader.order[position];
            match code::machine_op(self.shader.get(inst)) {
                Some(op) => self.other_instruction(inst, op),
                None => self.expand(inst),
            }
        }
    }

    #[inline(never)]
    fn expand(&mut self, inst: Inst) {
        match self.shader.op(inst) {
            Op::Copy => self.copy(inst),
            Op::Spill | Op::Reload => self.spill(inst),
            Op::Reduce => self.reduce(inst),
            Op::Shuffle => self.permute_other_half(inst),
            Op::Barrier => self.push(inst, branches::UNSKIPPABLE),
            _ => {}
        }
    }

    #[inline(always)]
    fn other_instruction(&mut self, inst: Inst, op: isa::Op) {
        self.scratch.current = Some(inst);
        let constraints = self.shader.get::<Constraints>(inst);
        if constraints.joined_operands != 0 {
            self.collapse_operands(inst, constraints.joined_operands);
        }
        if constraints.flags & Constraints::JOINED_RESULTS != 0
            && let results @ &[first, _, ..] = self.shader.results(inst)
        {
            let whole = self.fixed(self.location(first), results.len() as u32);
            self.shader.set_results(inst, &[whole]);
        }
        let Nature { format, class, .. } = Nature::of(op);
        match format {
            isa::Format::Vop3p if class == isa::Class::Wmma => {
                // The sum goes behind the factors.
                self.shader.operands_mut(inst).rotate_left(1);
                self.push(inst, branches::skip_cost(op));
            }
            format if format.is_valu() => self.vector_instruction(inst, op),
            isa::Format::Scratch if self.scratch_descriptor.is_some() => self.scratch_through_buffer(inst, op),
            _ if self.shader.op(inst) == Op::MaskChange => self.mask_change(inst, op),
            isa::Format::Sop1 | isa::Format::Sop2 => self.scalar_instruction(inst, op),
            _ if self.shader.has(inst, code::WITHOUT_HELPERS) => self.without_helpers(inst, op),
            _ => self.push(inst, branches::skip_cost(op)),
        }
    }

    /// Switches the helper lanes off around the instruction.
    #[cold]
    fn without_helpers(&mut self, inst: Inst, op: isa::Op) {
        let (spare, modifiers) = (self.spare_pair(0), self.shader.get::<Modifiers>(inst));
        let locations = [spare, spare, self.abi.live_lanes, Location::EXEC];
        let [written, saved, live, exec] = locations.map(|location| self.mask(location));
        self.shader.set(inst, Modifiers(modifiers.0 & !code::WITHOUT_HELPERS.0));
        self.emit(self.by_wave(masks::AND_SAVE), &[written], &[live]);
        self.push(inst, branches::skip_cost(op));
        self.emit(self.by_wave(masks::MOV), &[exec], &[saved]);
    }

    /// Replaces each group of words by one value that covers it.
    fn collapse_operands(&mut self, inst: Inst, joined: u32) {
        let mut index = 0;
        self.scratch.collapsed.clear();
        while let Some(&first) = self.shader.operands(inst).get(index) {
            let words = 1 + (u64::from(joined) >> (index + 1)).trailing_ones();
            let value = if words == 1 { first } else { self.fixed(self.location(first), words) };
            self.scratch.collapsed.push(value);
            index += words as usize;
        }
        self.shader.set_operands(inst, &self.scratch.collapsed);
    }

    fn by_wave(&self, ops: [isa::Op; 2]) -> isa::Op {
        ops[usize::from(self.wave64)]
    }

    fn location(&self, value: Value) -> Location {
        code::location(self.shader.register(value))
    }

    fn fixed(&mut self, location: Location, dwords: u32) -> Value {
        code::add_fixed(self.shader, location, dwords)
    }

    fn word(&mut self, location: Location) -> Value {
        self.fixed(location, 1)
    }

    fn mask(&mut self, location: Location) -> Value {
        self.fixed(location, 1 + u32::from(self.wave64))
    }

    fn constant(&mut self, bits: u32) -> Value {
        code::add_constant(self.shader, self.device, Type::B32, bits.into())
    }

    fn mask_constant(&mut self, all: bool) -> Value {
        let ty = Type::of_bits(self.abi.program.wave_size);
        code::add_constant(self.shader, self.device, ty, if all { ty.mask() } else { 0 })
    }

    /// One of the two spare SGPR pairs. The first is for saved masks, and the second for a moment's use.
    fn spare_pair(&mut self, index: u16) -> Location {
        let number = self.first_spare[0] + 2 * index;
        debug_assert!(u32::from(number) + 2 <= self.device.sgpr_limit, "allocation leaves room for both pairs");
        self.sgprs = self.sgprs.max(number + 2);
        Location::sgpr(number)
    }

    fn create(&mut self, mut new: NewInst, results: &[Value], operands: &[Value]) -> Inst {
        new.line = self.scratch.current.map_or(SourceLine::default(), |inst| self.shader.get(inst));
        self.shader.add_inst(new, operands, results)
    }

    /// Adds an instruction in its final form.
    fn emit_as(&mut self, new: NewInst, results: &[Value], operands: &[Value]) {
        let inst = self.create(new, results, operands);
        self.push(inst, code::machine_op(new.opcode).map_or(1, branches::skip_cost));
    }

    /// Adds an ALU instruction, and picks its encoding.
    fn emit(&mut self, op: isa::Op, results: &[Value], operands: &[Value]) {
        let inst = self.create(native(Op::Native, op), results, operands);
        if op.info().format.is_valu() { self.vector_instruction(inst, op) } else { self.scalar_instruction(inst, op) }
    }
}
