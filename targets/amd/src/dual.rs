//! Pairs independent VALU instructions into VOPD, which issues both at once. That is for wave32, from GFX11.
//!
//! Needs `Linear` code without its waits. The second of a pair moves up to the first, across arithmetic only. A pair's
//! operands are those of [`Instruction::dual`], and after them the ones that it does not encode.

use crate::Amd;
use crate::abi::Abi;
use crate::code::{add_fixed, form_bits, instruction, machine_op, native};
use crate::flow::{Range, Site};
use crate::isa::{self, Class, Device, Form, Instruction, Location};
use kiln_engine::ir::{Modifiers, Op, Register};
use kiln_engine::store::{Code, NewInst};
use kiln_engine::{Inst, Result, Shader, System, Value};
use smallvec::SmallVec;

/// How far ahead a partner is looked for.
const WINDOW: usize = 12;

pub struct PairInstructions(pub Amd);

impl System for PairInstructions {
    const NAME: &'static str = "dual_issue";
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Vec<Inst>;

    fn run(&self, shader: &mut Shader, old_order: &mut Vec<Inst>, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        if !device.dual_issue || shader.with_resource(|_, abi: &mut Abi| abi.program.wave_size) != 32 {
            return Ok(());
        }
        for block in shader.blocks() {
            let span = shader.span(block);
            for position in span.clone() {
                let Some(first) = Half::at(shader, position, device) else { continue };
                if let Some((partner, halves)) =
                    find_partner(shader, first, position + 1..span.end.min(position + 1 + WINDOW), device)
                {
                    shader.order[position] = add_pair(shader, halves);
                    shader.order[partner] = Inst::NONE;
                }
            }
        }
        shader.rewrite_order(old_order, |shader, _, insts| {
            shader.order.extend(insts.iter().filter(|inst| inst.is_some()))
        });
        Ok(())
    }
}

/// An instruction that could be half of a pair.
#[derive(Clone, Copy)]
struct Half {
    inst: Inst,
    instruction: Instruction,
    /// Its first two operands have changed places.
    swapped: bool,
}

impl Half {
    #[inline]
    fn at(shader: &Shader, position: usize, device: &Device) -> Option<Half> {
        let inst = Some(shader.order[position]).filter(|inst| inst.is_some())?;
        let op = machine_op(shader.get(inst)).filter(|op| op.info().dual.is_some() && device.has(*op))?;
        let instruction = instruction(shader, inst, op);
        let movable = instruction.form == Form::Native && !shader.has(inst, Modifiers::GLUED);
        movable.then_some(Half { inst, instruction, swapped: false })
    }

    /// Itself, and the same with its sources exchanged, which puts them in other banks.
    fn variants(self) -> impl Iterator<Item = Half> {
        let [a, b, c, d] = self.instruction.src;
        let op = self.instruction.op.info().swapped.filter(|op| op.info().dual.is_some() && a.is_vgpr());
        let swapped = op.map(|op| Half {
            instruction: Instruction { op, src: [b, a, c, d], ..self.instruction },
            swapped: true,
            ..self
        });
        [self].into_iter().chain(swapped)
    }
}

fn find_partner(
    shader: &Shader,
    first: Half,
    window: std::ops::Range<usize>,
    device: &Device,
) -> Option<(usize, [Half; 2])> {
    // What the instructions that a partner would pass write and read. Both halves read before either writes.
    let mut written: SmallVec<[Range; 32]> = SmallVec::from_slice(&[Range::new(first.instruction.dst[0], 1)]);
    let mut read: SmallVec<[Range; 64]> = SmallVec::new();
    for position in window.filter(|&position| shader.order[position].is_some()) {
        let site = Site::at(shader, position).filter(|site| (site.info.class as u8) < Class::Smem as u8)?;
        let touches =
            |list: &[Range], range: Range| range.holds_data() && list.iter().any(|other| other.overlaps(range));
        let exec = Range::new(Location::EXEC, 2);
        if site.info.writes_exec
            || site.info.reads_m0
            || site.info.dst_count == 0
            || site.results().any(|range| range.overlaps(exec))
        {
            return None;
        }
        if let Some(second) = Half::at(shader, position, device)
            && (first.instruction.dst[0].0 ^ second.instruction.dst[0].0) & 1 != 0
            && !site.sources().chain(site.results()).any(|range| touches(&written, range))
            && !site.results().any(|range| touches(&read, range))
            && let Some(halves) = arrange(first, second, device)
        {
            return Some((position, halves));
        }
        written.extend(site.results());
        read.extend(site.sources());
    }
    None
}

/// An order of the two, and of their sources, that VOPD can encode.
fn arrange(first: Half, second: Half, device: &Device) -> Option<[Half; 2]> {
    let literals = [first, second].map(|half| half.instruction.has_literal().then_some(half.instruction.literal));
    if matches!(literals, [Some(a), Some(b)] if a != b) {
        return None;
    }
    let leads = first.instruction.op.info().dual < Some(16);
    let (x, y) = if leads { (first, second) } else { (second, first) };
    let mut pairs = x.variants().flat_map(|x| y.variants().map(move |y| [x, y]));
    pairs.find(|[x, y]| isa::check(&Instruction::dual(&x.instruction, &y.instruction), device, 32).is_ok())
}

fn add_pair(shader: &mut Shader, halves: [Half; 2]) -> Inst {
    let absent = add_fixed(shader, Location::NONE, 1);
    let mut operands: SmallVec<[Value; 6]> = SmallVec::from_slice(&[absent; 4]);
    for (index, half) in halves.iter().enumerate() {
        let slots = match half.instruction.op {
            isa::Op::v_fmamk_f32 => [0, 2, 1],
            _ if half.swapped => [1, 0, 2],
            _ => [0, 1, 2],
        };
        let [a, b, implied] = slots.map(|slot| shader.operands(half.inst).get(slot).copied());
        operands[2 * index..][..2].copy_from_slice(&[a.unwrap_or(absent), b.unwrap_or(absent)]);
        operands.extend(implied);
    }
    let [x, y] = halves;
    let new = native(Op::NativeEffect, x.instruction.op).flagged(form_bits(Form::Dual));
    let new = NewInst { immediate: y.instruction.op as u64, line: shader.get(x.inst), ..new };
    shader.add_inst(new, &operands, &halves.map(|half| shader.result(half.inst)))
}
