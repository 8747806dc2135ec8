//! Every use of a register must come after a wait that covers the loads and exports that own it.
//!
//! A fact is a register that an operation in one queue owns. Each later operation in that queue ages it by one, so its
//! life tells how many follow it, and a wait for at most that many proves that it is over.

use kiln_amd_isa::control::Export;
use kiln_amd_isa::program::Stage;
use kiln_amd_isa::{Class, Counter, Generation, Hazard, Op};

use crate::facts::{FOREVER, Fact, Facts, WAVE};
use crate::flow::Graph;
use crate::step::{Registers, Step};
use crate::{Finding, Problem};

/// Operations that finish in order, except for `Scalar`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    Scalar,
    Lds,
    Memory,
    /// Before GFX12 it counts in order with `Memory`, but the two may write their results in either order.
    Sampler,
    LdsParameter,
    StoreData,
    PixelExport,
    PositionExport,
    ParameterExport,
}

use Queue::*;

const QUEUES: [Queue; 9] =
    [Scalar, Lds, Memory, Sampler, LdsParameter, StoreData, PixelExport, PositionExport, ParameterExport];

impl Queue {
    fn of(fact: &Fact) -> Queue {
        QUEUES[usize::from(fact.tag)]
    }

    fn counter(self, generation: Generation) -> Counter {
        match (self, generation >= Generation::Gfx12) {
            (Scalar, true) => Counter::Km,
            (Sampler, true) => Counter::Sample,
            (Scalar | Lds, _) => Counter::Lgkm,
            (Memory | Sampler, _) => Counter::Vm,
            _ => Counter::Exp,
        }
    }

    /// Its operations write their registers. The others have yet to read theirs.
    fn writes(self) -> bool {
        matches!(self, Scalar | Lds | Memory | Sampler | LdsParameter)
    }

    fn counts_with(self, other: Queue, generation: Generation) -> bool {
        let both_vmem = matches!((self, other), (Memory | Sampler, Memory | Sampler));
        self != Scalar && (self == other || both_vmem && generation < Generation::Gfx12)
    }

    /// Two writes of one register from this queue land in order.
    fn keeps_write_order(self, generation: Generation) -> bool {
        matches!(self, Lds | LdsParameter) || matches!(self, Memory | Sampler) && generation < Generation::Gfx12
    }
}

/// The queue that an instruction joins, and the registers that it owns meanwhile. Flat accesses are taken to be global.
fn operation(step: &Step) -> Option<(Queue, Registers)> {
    let (info, generation) = (step.info, step.program.device.generation);
    if let Some(export) = step.export() {
        let queue = match export.target {
            ..=Export::NULL => PixelExport,
            Export::POS0..=Export::PRIMITIVE => PositionExport,
            Export::PARAM0.. => ParameterExport,
            _ => PixelExport,
        };
        return Some((queue, step.reads & Registers::VGPRS | Registers::EXEC));
    }
    let queue = match info.class {
        Class::Smem | Class::Message => Scalar,
        Class::Ds => Lds,
        Class::LdsDirect => LdsParameter,
        _ if !step.is_vmem() || !(info.loads || info.stores || info.atomic) => return None,
        _ if generation < Generation::Gfx10 => Memory,
        _ if step.is_store() => return None,
        Class::Sample => Sampler,
        _ if generation >= Generation::Gfx12 && step.is(Op::image_msaa_load) => Sampler,
        _ => Memory,
    };
    Some((queue, step.writes))
}

fn registers_in_flight(step: &Step, facts: &mut Facts) -> Option<Fact> {
    let (device, generation) = (step.program.device, step.program.device.generation);
    if !step.wait.is_none() {
        facts.forget(|fact| {
            let counter = Queue::of(fact).counter(generation);
            counter.limit(generation) - fact.life >= step.wait[counter]
        });
    }
    let own = operation(step);
    let clash = facts.iter().find(|fact| {
        let queue = Queue::of(fact);
        let lands_later = queue.keeps_write_order(generation) && own.is_some_and(|(own, _)| own == queue);
        queue.writes() && step.reads.has(fact.register) || step.writes.has(fact.register) && !lands_later
    });
    let held = step.store_data().when(device.has_hazard(Hazard::StoreHoldsData));
    for (queue, registers) in own.into_iter().chain((held != Registers::NONE).then_some((StoreData, held))) {
        // A fact expires when the counter would be full, since the wave stalls there.
        facts.age(|fact| queue.counts_with(Queue::of(fact), generation).into());
        facts.add(queue as u8, registers, queue.counter(generation).limit(generation), step);
    }
    clash
}

/// Finds a store that may be unfinished at the last position export. No one else sees scratch memory.
pub fn store_before_position(step: &Step, facts: &mut Facts) -> Option<Fact> {
    facts.forget(|_| step.drains(Counter::Vs));
    facts.add(
        0,
        WAVE.when(step.is_store() && step.instruction.op.info().format != kiln_amd_isa::Format::Scratch),
        FOREVER,
        step,
    );
    facts.find(0, WAVE.when(step.is_last_position()))
}

/// Finds a store that only starts after the last position export.
fn store_after_position(step: &Step, facts: &mut Facts) -> Option<Fact> {
    facts.add(0, WAVE.when(step.is_last_position()), FOREVER, step);
    facts.find(0, WAVE.when(step.is_store() && step.instruction.op.info().format != kiln_amd_isa::Format::Scratch))
}

pub fn check(graph: &Graph) -> Result<(), Finding> {
    let generation = graph.program.device.generation;
    let missing =
        |fact: Fact| Problem::MissingWait { register: fact.register, counter: Queue::of(&fact).counter(generation) };
    graph.walk(registers_in_flight, missing)?;
    match &graph.program.stage {
        Stage::Vertex(vertex) if generation >= Generation::Gfx10 && vertex.parameters.is_empty() => {
            graph.walk(store_before_position, |_| Problem::StoreBeforePosition)?;
            graph.walk(store_after_position, |_| Problem::StoreBeforePosition)
        }
        _ => Ok(()),
    }
}
