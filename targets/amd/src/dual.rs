//! Pairs independent VALU instructions into VOPD, which issues both at once. That is for wave32, from GFX11.
//!
//! Needs `Linear` code without its waits. The second of a pair moves up to the first, across arithmetic only. A pair's
//! operands are those of [`Instruction::dual`], and after them the ones that it does not encode.

use crate::Amd;
use crate::abi::Abi;
use crate::code::{add_fixed, form_bits, native};
use crate::isa::{self, Device, Form, Hazard, Instruction, Location};
use crate::summary::{Range, Summaries, Summary, Traits};
use kiln_engine::ir::{Modifiers, Op, Register};
use kiln_engine::store::{Code, NewInst};
use kiln_engine::{Inst, Result, Shader, System, Value};
use smallvec::SmallVec;

/// How far ahead a partner is looked for.
const WINDOW: usize = 12;

pub struct PairInstructions(pub Amd);

impl System for PairInstructions {
    const NAME: &'static str = "dual_issue";
    const BRIEF: bool = true;
    const OPTIONAL: bool = true;
    type Query<'a> = (&'a mut Code, &'a mut Register);
    type Scratch = Vec<Inst>;

    fn run(&self, shader: &mut Shader, old_order: &mut Vec<Inst>, _: &mut Shader) -> Result<()> {
        let device = self.0.device;
        if device.dual_issue && shader.resource::<Abi>().program.wave_size == 32 {
            Summaries::with(shader, |shader, summaries| pair_up(shader, summaries, device));
            shader.rewrite_order(old_order, |shader, _, insts| {
                insts.split(|inst| inst.is_none()).for_each(|run| shader.order.extend_from_slice(run))
            });
        }
        Ok(())
    }
}

/// Leaves `Inst::NONE` where a partner was.
fn pair_up(shader: &mut Shader, summaries: &mut Summaries, device: &Device) {
    for block in shader.blocks() {
        let span = shader.span(block);
        for position in span.clone() {
            let first = shader.order[position];
            let window = position + 1..span.end.min(position + 1 + WINDOW);
            if summaries.rows().get(first.index()).is_some_and(|summary| is_half(shader, first, summary))
                && let Some((partner, halves)) = find_partner(shader, summaries.rows(), first, window, device)
            {
                let pair = add_pair(shader, halves);
                summaries.renew(shader, pair);
                (shader.order[position], shader.order[partner]) = (pair, Inst::NONE);
            }
        }
    }
}

#[inline]
fn is_half(shader: &Shader, inst: Inst, summary: &Summary) -> bool {
    summary.is(Traits::PLAIN) && summary.info().dual.is_some() && !shader.has(inst, Modifiers::GLUED)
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
    fn new(shader: &Shader, inst: Inst, summary: &Summary) -> Half {
        Half { inst, instruction: summary.instruction(shader, inst), swapped: false }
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

/// A bit for each register. Constants and absent operands have none.
#[derive(Default)]
struct Registers([u64; 8]);

impl Registers {
    #[inline]
    fn add(&mut self, range: Range) {
        range.indices().filter(|_| range.holds_data()).for_each(|index| self.0[index / 64 % 8] |= 1 << (index % 64));
    }

    #[inline]
    fn has(&self, location: Location) -> bool {
        self.0[usize::from(location.0) / 64 % 8] >> (location.0 % 64) & u64::from(location.is_some()) != 0
    }
}

fn find_partner(
    shader: &Shader,
    rows: &[Summary],
    inst: Inst,
    window: std::ops::Range<usize>,
    device: &Device,
) -> Option<(usize, [Half; 2])> {
    // What the instructions that a partner would pass write and read. It may overwrite a source of the first.
    let (first, mut written, mut read) = (&rows[inst.index()], Registers::default(), Registers::default());
    written.add(first.slots.result(0));
    for position in window {
        let other = shader.order[position];
        let Some(second) = rows.get(other.index()) else { continue };
        let (info, [a, b, c, _], [result, _]) = (second.info(), second.slots.sources(), second.slots.results());
        let results = [second.slots.result(0), second.slots.result(1)];
        if !second.is_arithmetic()
            || second.is(Traits::IMPLICIT)
            || info.dst_count == 0
            || results.iter().any(|range| range.overlaps(Range::new(Location::EXEC, 2)))
        {
            return None;
        }
        if (first.slots.results()[0].0 ^ result.0) & 1 != 0
            && !(written.has(a) | written.has(b) | written.has(c) | written.has(result) | read.has(result))
            && is_half(shader, other, second)
            && let Some(halves) = arrange(Half::new(shader, inst, first), Half::new(shader, other, second), device)
        {
            return Some((position, halves));
        }
        results.into_iter().for_each(|range| written.add(range));
        (0..4).for_each(|slot| read.add(second.slots.source(slot)));
    }
    None
}

/// An order of the two, and of their sources, that VOPD can encode and the chip runs safely.
fn arrange(first: Half, second: Half, device: &Device) -> Option<[Half; 2]> {
    let literals = [first, second].map(|half| half.instruction.has_literal().then_some(half.instruction.literal));
    if matches!(literals, [Some(a), Some(b)] if a != b) {
        return None;
    }
    let leads = first.instruction.op.info().dual < Some(16);
    let (x, y) = if leads { (first, second) } else { (second, first) };
    let mut pairs = x.variants().flat_map(|x| y.variants().map(move |y| [x, y]));
    pairs.find(|[x, y]| {
        !is_hazardous(&x.instruction, &y.instruction, device)
            && isa::check_pair(&[x.instruction, y.instruction], device).is_ok()
    })
}

#[inline]
fn is_hazardous(x: &Instruction, y: &Instruction, device: &Device) -> bool {
    let are_alike = |a: Location, b: Location| a.is_vgpr() && b.is_vgpr() && (a.0 ^ b.0) & 1 == 0;
    device.has_hazard(Hazard::DualSourceParity) && (are_alike(x.src[0], y.src[0]) || are_alike(x.src[1], y.src[1]))
        || device.has_hazard(Hazard::DualOverwritesSource) && y.src.contains(&x.dst[0])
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
