//! Liveness and register pressure of machine code.
//!
//! Fills `Outline`, `LiveIn`, `LiveOut`, `EntryPressure`, `Kills`, and the plan's `pressure` and `unused`; removable
//! instructions whose results are dead go. Vector values follow the edges of one lane.
//! Scalar ones follow the wave, which runs both branches of a divergent `if`.
//!
//! One backward walk does it, with no fixed point: what is live at a loop's header is live throughout the loop, so each
//! outermost loop is walked once to find that and once more to apply it.

use super::demand::{has_peak, is_constrained, peak};
use kiln_engine::ir::*;
use kiln_engine::machine::{Pressure, RegisterPlan};
use kiln_engine::store::{Code, ValueTable, ValueView};
use kiln_engine::{Block, Inst, Result, Shader, System, Value};
use std::hint::cold_path;
use std::ops::Range;

pub struct Liveness;

/// The components that liveness fills.
pub type LivenessResults<'a> = (&'a mut Outline, &'a mut LiveIn, &'a mut LiveOut, &'a mut EntryPressure, &'a mut Kills);

impl System for Liveness {
    const NAME: &'static str = "liveness";
    type Query<'a> = (&'a mut Code, &'a Constraints, LivenessResults<'a>);
    type Scratch = LivenessScratch;

    fn run(&self, shader: &mut Shader, scratch: &mut LivenessScratch, _: &mut Shader) -> Result<()> {
        shader.with_resource(|shader, plan| scratch.analyse(shader, plan));
        Ok(())
    }
}

#[inline]
pub(super) fn live_in(shader: &Shader, block: Block) -> &SparseSet {
    &shader.column::<LiveIn>()[block.index()].0
}

#[inline]
pub(super) fn live_out(shader: &Shader, block: Block) -> &SparseSet {
    &shader.column::<LiveOut>()[block.index()].0
}

#[inline]
pub(super) fn is_member(set: &SparseSet, plan: &RegisterPlan, value: Value) -> bool {
    set.contains(plan.crossing_index[value.index()])
}

/// The block's phis, once liveness has counted them.
#[inline(always)]
pub(super) fn phis_of(shader: &Shader, block: Block) -> &[Inst] {
    &shader.order[shader.span(block).start..body_of(shader, block).start]
}

/// The places of the block's instructions after its phis.
#[inline(always)]
pub(super) fn body_of(shader: &Shader, block: Block) -> Range<usize> {
    let Span { start, end } = shader.get(block);
    start as usize + shader.get::<Outline>(block).phi_count as usize..end as usize
}

/// The phis to which the block gives operands, and which of their operands that is.
#[inline(always)]
pub(super) fn phis_fed_by(shader: &Shader, block: Block) -> (&[Inst], usize) {
    match shader.get(block) {
        Edges { successors: [successor, Block::NONE], phi_slot, .. } if successor.is_some() => {
            (phis_of(shader, successor), phi_slot as usize)
        }
        _ => (&[], 0),
    }
}

/// A pressure that is not negative, in one word so that both files add at once. The vector file is the high half.
type Halves = u64;

#[inline(always)]
fn size_of(ty: Type) -> Halves {
    static SIZES: [[Halves; 256]; 4] = {
        let (mut sizes, mut halves) = ([[0; 256]; 4], 0);
        while halves < 256 {
            sizes[File::Scalar as usize][halves] = halves as u64;
            sizes[File::Vector as usize][halves] = (halves as u64) << 32;
            halves += 1;
        }
        sizes
    };
    SIZES.as_flattened()[usize::from(u16::from_le_bytes([ty.halves, ty.file as u8])) % 1024]
}

#[inline(always)]
fn unpack(halves: Halves) -> Pressure {
    Pressure([halves as i32, (halves >> 32) as i32])
}

/// The most of each file that was live.
#[derive(Clone, Copy, Default)]
struct Most {
    scalar: u32,
    /// In the high half.
    vector: Halves,
}

impl Most {
    #[inline(always)]
    fn reach(&mut self, pressure: Halves) {
        self.scalar = self.scalar.max(pressure as u32);
        self.vector = self.vector.max(pressure);
    }
}

#[derive(Default)]
pub struct LivenessScratch {
    /// The size of each value, or zero while it is live.
    absent: ValueTable<Halves>,
    /// The live values that have a crossing index, and room to build the next such set.
    live: SparseSet,
    out: SparseSet,
    /// The crossing values that are scalar, as bits.
    scalar: Vec<u64>,
    /// Room for the values that become live in one block.
    fresh: Vec<Value>,
    /// The headers of the loops around this block.
    headers: Vec<Block>,
    pressure: Halves,
    most: Most,
    /// The positions of dead instructions, last first.
    dead: Vec<u32>,
    old_order: Vec<Inst>,
}

impl LivenessScratch {
    pub(super) fn analyse(&mut self, shader: &mut Shader, plan: &mut RegisterPlan) {
        self.absent.collect(0, shader.column::<Type>().iter().map(|&ty| size_of(ty)));
        self.live.clear();
        self.dead.clear();
        plan.crossing.clear();
        plan.crossing.push(Value::NONE);
        plan.crossing_index.clear();
        plan.unused.clear();
        (self.pressure, self.most, plan.budget) = Default::default();
        for block in shader.blocks() {
            let (phi_count, marker) = (shader.phis(block).len() as u32, shader.terminator(block));
            let is_divergent = shader.has(marker, Modifiers::DIVERGENT);
            shader.set(block, Outline { phi_count, marker: shader.op(marker), is_divergent, ..Outline::default() });
        }
        if shader.count::<Block>() > 1 {
            self.walk_later_blocks(shader, plan);
        }
        self.walk::<true, false>(shader, plan, Block(0));
        plan.pressure = Pressure([self.most.scalar as i32, unpack(self.most.vector)[File::Vector]]);
        if !self.dead.is_empty() {
            self.dead.iter().for_each(|&position| shader.order[position as usize] = Inst::NONE);
            shader.rewrite_order(&mut self.old_order, |shader, _, insts| {
                shader.order.extend(insts.iter().filter(|inst| inst.is_some()));
            });
        }
    }

    fn walk_later_blocks(&mut self, shader: &mut Shader, plan: &mut RegisterPlan) {
        let values = shader.count::<Value>();
        plan.crossing_index.resize(values, 0);
        self.fresh.resize(self.fresh.len().max(values + 1), Value::NONE);
        self.scalar.clear();
        self.scalar.push(0);
        self.headers.clear();
        for block in shader.blocks().skip(1).rev() {
            if shader.get::<Outline>(block).marker == Op::EndLoop {
                let header = shader.get::<Construct>(block).opener.next();
                if let Some(outer) = self.headers.last() {
                    let (before, after) = shader.column_mut::<LiveIn>().split_at_mut(header.index());
                    after[0].0.add_masked(&before[outer.index()].0, |_| u64::MAX);
                } else {
                    let (dead, unused) = (self.dead.len(), plan.unused.len());
                    for inner in (header.0..block.0 + 1).rev().map(Block) {
                        self.walk::<false, true>(shader, plan, inner);
                    }
                    self.dead.truncate(dead);
                    plan.unused.truncate(unused);
                }
                self.headers.push(header);
            }
            self.walk::<true, true>(shader, plan, block);
            self.headers.pop_if(|header| *header == block);
        }
    }

    /// Turns the live set from that of the next block's start into that of this block's end.
    #[inline(never)]
    fn join_successors(&mut self, shader: &Shader, plan: &RegisterPlan, block: Block, back_edge: bool) {
        let (Outline { marker, is_divergent, .. }, [first, second]) =
            (shader.get(block), shader.get::<Edges>(block).successors);
        // Scalars follow the wave into the next block.
        let splits = is_divergent & matches!(marker, Op::If | Op::Else);
        let by_wave = |word: usize| self.scalar[word] * u64::from(splits);
        self.out.clear();
        self.out.add_masked(&self.live, |word| if second.is_some() { u64::MAX } else { by_wave(word) });
        if marker != Op::EndLoop || back_edge {
            self.out.add_masked(live_in(shader, if second.is_some() { second } else { first }), |word| !by_wave(word));
        }
        let (mut absent, mut pressure) = (self.absent.view(), self.pressure);
        self.live.for_each_outside(&self.out, |index| {
            let value = plan.crossing[index];
            absent[value] = size_of(shader.ty(value));
            pressure -= absent[value];
        });
        self.out.for_each_outside(&self.live, |index| pressure += std::mem::take(&mut absent[plan.crossing[index]]));
        self.live.copy_from(&self.out);
        self.pressure = pressure;
    }

    /// Walks one block backwards. Only the `FINAL` walk knows what the back edges keep alive, and the entry block needs
    /// no `SETS`, since nothing is live into it.
    #[inline(never)]
    fn walk<const FINAL: bool, const SETS: bool>(
        &mut self,
        shader: &mut Shader,
        plan: &mut RegisterPlan,
        block: Block,
    ) {
        if !matches!(shader.get::<Outline>(block).marker, Op::Loop | Op::EndIf | Op::End) {
            self.join_successors(shader, plan, block, FINAL);
        }
        if FINAL {
            shader.get_mut::<LiveOut>(block).0.copy_from(&self.live);
        }
        let (mut pressure, mut most, mut all_defined) = (self.pressure, self.most, 0);
        let mut lives = Lives::<SETS> { absent: self.absent.view(), fresh: &mut self.fresh, count: 0 };
        let (fed, slot) = phis_fed_by(shader, block);
        for &phi in fed {
            pressure += lives.read(shader.operand(phi, slot));
        }
        for position in body_of(shader, block).rev() {
            let inst = shader.order[position];
            let defined = if let Some(result) = shader.only_result(inst)
                && let size @ 1.. = size_of(shader.ty(result))
                && lives.absent[result] == 0
            {
                define::<SETS>(&mut lives.absent, &mut self.live, plan, result, size);
                size
            } else {
                cold_path();
                let (sizes, unused) = if shader.get_ref::<Results>(inst).0.is_empty() {
                    (0, 0)
                } else {
                    define_all::<SETS>(lives.absent.reborrow(), &mut self.live, plan, shader, inst)
                };
                if sizes == unused
                    && shader.op(inst).is(Traits::REMOVABLE)
                    && drop_dead(shader, &mut self.dead, position)
                {
                    continue;
                }
                pressure += unused;
                sizes
            };
            most.reach(pressure);
            pressure -= defined;
            all_defined += defined;
            let (bits, killed) = match shader.get_ref::<Operands>(inst).0.short() {
                Some(operands) => lives.read_all(&operands),
                None => {
                    cold_path();
                    lives.read_all(shader.operands(inst))
                }
            };
            pressure += killed;
            if FINAL {
                let constraints = shader.get(inst);
                shader.set(inst, bits);
                if is_constrained(constraints) && has_peak(constraints, bits) {
                    cold_path();
                    let Pressure([scalar, vector]) = peak(shader, inst, unpack(defined), unpack(killed));
                    most.reach(pressure + ((vector as u64) << 32 | scalar as u64));
                }
            }
        }
        let entry = pressure;
        most.reach(entry);
        for &phi in phis_of(shader, block) {
            let size = size_of(shader.ty(shader.result(phi)));
            let unused = define::<SETS>(&mut lives.absent, &mut self.live, plan, shader.result(phi), size);
            // A dead phi still takes a register for a moment.
            most.reach(entry + unused);
            pressure -= size - unused;
        }
        if FINAL {
            self.most = most;
            shader.set(block, EntryPressure(unpack(entry)));
            shader.get_mut::<Outline>(block).defined = unpack(all_defined);
        }
        self.pressure = pressure;
        match lives.count {
            _ if !SETS => self.live.clear(),
            0 => {}
            count => self.record_fresh(shader, plan, count),
        }
        shader.get_mut::<LiveIn>(block).0.copy_from(&self.live);
    }

    /// Adds those of the block's fresh values that it does not define to the live set.
    #[inline(never)]
    fn record_fresh(&mut self, shader: &Shader, plan: &mut RegisterPlan, count: usize) {
        let absent = self.absent.view();
        for &value in self.fresh[..count].iter().filter(|&&value| absent[value] == 0) {
            let index = &mut plan.crossing_index[value.index()];
            if *index == 0 {
                *index = plan.crossing.len() as u32;
                plan.crossing.push(value);
                if index.is_multiple_of(64) {
                    self.scalar.push(0);
                }
                self.scalar[*index as usize / 64] |= u64::from(shader.ty(value).file == File::Scalar) << (*index % 64);
            }
            self.live.insert(*index);
        }
    }
}

/// Lists an instruction whose results are unused, unless the next one that stays is glued to it.
#[inline]
fn drop_dead(shader: &Shader, dead: &mut Vec<u32>, position: usize) -> bool {
    // What is dead and directly follows was not needed by its own successor.
    let goes = dead.last() == Some(&(position as u32 + 1)) || !shader.has(shader.order[position + 1], Modifiers::GLUED);
    if goes {
        dead.push(position as u32);
    }
    goes
}

/// Gives the value's size if it is unused.
#[inline(always)]
fn define<const SETS: bool>(
    absent: &mut ValueView<'_, Halves>,
    live: &mut SparseSet,
    plan: &mut RegisterPlan,
    value: Value,
    size: Halves,
) -> Halves {
    let unused = std::mem::replace(&mut absent[value], size);
    if unused != 0 {
        cold_path();
        plan.unused.push(value);
    } else if SETS {
        live.remove(plan.crossing_index[value.index()]);
    }
    unused
}

/// Gives the size of the instruction's results, and of those that are unused.
#[inline(never)]
fn define_all<const SETS: bool>(
    mut absent: ValueView<'_, Halves>,
    live: &mut SparseSet,
    plan: &mut RegisterPlan,
    shader: &Shader,
    inst: Inst,
) -> (Halves, Halves) {
    let (mut absent, mut sizes, mut unused) = (absent.reborrow(), 0, 0);
    for &result in shader.results(inst) {
        let size = size_of(shader.ty(result));
        sizes += size;
        unused += define::<SETS>(&mut absent, live, plan, result, size);
    }
    (sizes, unused)
}

/// Makes the values that are read live. With `SETS`, it lists those that were not.
struct Lives<'a, const SETS: bool> {
    absent: ValueView<'a, Halves>,
    fresh: &'a mut [Value],
    count: usize,
}

impl<const SETS: bool> Lives<'_, SETS> {
    /// Gives the value's size if this is its last use.
    #[inline(always)]
    fn read(&mut self, value: Value) -> Halves {
        let killed = std::mem::take(&mut self.absent[value]);
        if SETS {
            self.fresh[self.count] = value;
            self.count += usize::from(killed != 0);
        }
        killed
    }

    #[inline(always)]
    fn read_all(&mut self, operands: &[Value]) -> (Kills, Halves) {
        let (mut bits, mut sum) = (0, 0);
        for (index, &value) in operands.iter().enumerate() {
            let killed = self.read(value);
            bits |= u32::from(killed != 0) << index;
            sum += killed;
        }
        (Kills(bits), sum)
    }
}
