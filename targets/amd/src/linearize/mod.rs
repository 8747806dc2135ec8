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
mod vertex_prologue;

use crate::Amd;
use crate::abi::Abi;
use crate::code::{self, native};
use crate::isa::{self, Device, Location};
use kiln_engine::ir::*;
use kiln_engine::machine::RegisterPlan;
use kiln_engine::store::{Code, NewInst};
use kiln_engine::{Inst, Result, Shader, System, Value};
use kiln_passes::backend::parallel_copy::{Move, Sequencer};
use smallvec::SmallVec;

pub struct Linearize(pub Amd);

#[derive(Default)]
pub struct LinearizeScratch {
    /// The instructions so far. One that was taken back is `Inst::NONE`.
    code: Vec<Inst>,
    flow: branches::Flow,
    modes: float_mode::Modes,
    sequencer: Sequencer,
    moves: Vec<Move>,
}

impl System for Linearize {
    const NAME: &'static str = "linearize";
    type Query<'a> = (&'a mut Code, &'a Constraints, &'a Origin, &'a mut Register);
    type Scratch = LinearizeScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut LinearizeScratch, _: &mut Shader) -> Result<()> {
        let (used, spill_space) = shader.with_resource(|_, plan: &mut RegisterPlan| (plan.used, plan.spill_space));
        shader.with_resource(|shader, abi: &mut Abi| {
            let [sgprs, vgprs] = [0, 1].map(|file| (used.0[file] as u16).div_ceil(2).max(abi.argument_registers[file]));
            scratch.code.clear();
            let mut linearizer = Linearizer {
                device: self.0.device,
                wave64: abi.program.wave_size == 64,
                spill_lanes: Location::vgpr(vgprs + abi.whole_wave_vgprs as u16),
                spill_start: shader.info.scratch_bytes.next_multiple_of(4),
                scratch_descriptor: Location::NONE,
                first_spare: [sgprs.next_multiple_of(2), vgprs],
                sgprs,
                line: SourceLine::default(),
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
        shader.phase = Phase::Linear;
        Ok(())
    }
}

struct Linearizer<'a> {
    shader: &'a mut Shader,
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
    line: SourceLine,
}

impl Linearizer<'_> {
    fn run(&mut self, spilled_bytes: u32) {
        self.start_flow();
        self.scratch.modes.reset(self.shader);
        self.vertex_prologue();
        self.set_up_scratch(spilled_bytes);
        for block in self.shader.blocks() {
            let span = self.shader.span(block);
            for position in self.enter_block(block)..span.end - 1 {
                self.instruction(self.shader.order[position]);
            }
            self.terminator(block);
        }
        self.finish_flow();
    }

    #[inline]
    fn instruction(&mut self, inst: Inst) {
        let opcode = self.shader.get::<Opcode>(inst);
        let Some(op) = code::machine_op(opcode) else {
            match opcode.op {
                Op::Copy => self.copy(inst),
                Op::Spill | Op::Reload => self.spill(inst),
                Op::Reduce => self.reduce(inst),
                Op::Shuffle => self.permute_other_half(inst),
                Op::Barrier => self.push(inst, branches::UNSKIPPABLE),
                _ => {}
            }
            return;
        };
        self.line = self.shader.get(inst);
        let constraints = self.shader.get::<Constraints>(inst);
        if constraints.joined_operands != 0 {
            let operands = self.collapse(inst, Shader::operands, constraints.joined_operands);
            self.shader.set_operands(inst, &operands);
        }
        if constraints.flags & Constraints::JOINED_RESULTS != 0 {
            let results = self.collapse(inst, Shader::results, !1);
            self.shader.set_results(inst, &results);
        }
        match op.info().format {
            isa::Format::Vop3p if op.info().class == isa::Class::Wmma => {
                // The sum goes behind the factors.
                self.shader.operands_mut(inst).rotate_left(1);
                self.push(inst, branches::skip_cost(op));
            }
            format if format.is_valu() => self.vector_instruction(inst, op),
            isa::Format::Scratch if self.scratch_descriptor.is_some() => self.scratch_through_buffer(inst, op),
            _ if opcode.op == Op::MaskChange => self.mask_change(inst, op),
            isa::Format::Sop1 | isa::Format::Sop2 => self.scalar_instruction(inst, op),
            _ => self.push(inst, branches::skip_cost(op)),
        }
    }

    /// The list with each group of words replaced by one value that covers it.
    #[inline]
    fn collapse(&mut self, inst: Inst, list: impl Fn(&Shader, Inst) -> &[Value], joined: u32) -> SmallVec<[Value; 8]> {
        let mut collapsed = SmallVec::new();
        let mut index = 0;
        while let Some(&first) = list(self.shader, inst).get(index) {
            let words = (1 + (u64::from(joined) >> (index + 1)).trailing_ones())
                .min((list(self.shader, inst).len() - index) as u32);
            collapsed.push(if words == 1 { first } else { self.fixed(self.location(first), words) });
            index += words as usize;
        }
        collapsed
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
        new.line = self.line;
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
