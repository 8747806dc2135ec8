//! Hazards that first appear in GFX11 or GFX12.

use kiln_amd_isa::control::Interp;
use kiln_amd_isa::program::Stage;
use kiln_amd_isa::{Class, Counter, Form, Format, Instruction, Location, Op};

use super::{Window, cure, dependency};
use crate::facts::{FOREVER, Fact, Facts};
use crate::step::{Registers, Step};

fn parameter_load(step: &Step) -> Option<Interp> {
    (step.info.format == Format::Ldsdir).then(|| Interp::unpack(step.instruction.control))
}

/// Whether every VALU has written its VGPRs before this instruction starts. Memory accesses and exports wait for that.
fn valu_drained(step: &Step) -> bool {
    let implied = step.is_vmem() || step.is_ds() || step.export().is_some();
    implied || step.waits_for(dependency::VALU_VGPR) || parameter_load(step).is_some_and(|load| load.wait_vdst == 0)
}

/// It takes six VALU or two transcendentals for the result to arrive. The tag counts the transcendentals.
pub fn valu_trans_use(step: &Step, facts: &mut Facts) -> Option<Fact> {
    facts.forget(|_| valu_drained(step));
    if !step.is_valu() {
        return None;
    }
    let clash = facts.iter().find(|fact| step.reads.has(fact.register));
    facts.age(|_| 1);
    if step.is_transcendental() {
        let newest: Vec<_> = facts.iter().filter(|fact| fact.tag == 0).collect();
        facts.forget(|_| true);
        newest.into_iter().for_each(|fact| _ = facts.insert(Fact { tag: 1, ..fact }));
        facts.add(0, step.writes & Registers::VGPRS, 6, step);
    }
    clash
}

/// A VALU write, a SALU write of EXEC, a second VALU write within three VALU, and a read of both within five more.
pub fn valu_partial_forwarding(step: &Step, facts: &mut Facts) -> Option<Fact> {
    const BEFORE_EXEC: u8 = 0;
    const ACROSS_EXEC: u8 = 1;
    // The two registers of a pair have these tags plus their life, which is how they find each other.
    const FIRST_OF_PAIR: u8 = 2;
    const SECOND_OF_PAIR: u8 = 8;
    facts.forget(|_| valu_drained(step) || step.program.wave_size == 32);
    if step.salu_writes().meets(Registers::EXEC) {
        let written: Vec<_> = facts.iter().filter(|fact| fact.tag == BEFORE_EXEC).collect();
        written.into_iter().for_each(|fact| _ = facts.insert(Fact { tag: ACROSS_EXEC, ..fact }));
    }
    if !step.is_valu() {
        return None;
    }
    let clash = (1..=5).find_map(|life| {
        facts.find(SECOND_OF_PAIR + life, step.reads).and(facts.find(FIRST_OF_PAIR + life, step.reads))
    });
    let (results, old) = (step.writes & Registers::VGPRS, std::mem::take(facts));
    for fact in old.iter().filter(|fact| !results.has(fact.register)) {
        if fact.tag == ACROSS_EXEC && results != Registers::NONE {
            facts.insert(Fact { tag: FIRST_OF_PAIR + 5, life: 5, ..fact });
            facts.add(SECOND_OF_PAIR + 5, results, 5, step);
        }
        if fact.life > 1 {
            facts.insert(Fact { tag: fact.tag - u8::from(fact.tag > ACROSS_EXEC), life: fact.life - 1, ..fact });
        }
    }
    facts.add(BEFORE_EXEC, results, 3, step);
    clash
}

/// The tags of the two hazards in which an SGPR that a VALU has read is written and then read.
const READ: u8 = 0;
const SALU_WROTE: u8 = 1;
const VALU_WROTE: u8 = 2;

/// Forgets the writes that an instruction waits for. Memory instructions wait for all of them, and a SALU that reads
/// an SGPR waits for every VALU that writes one.
fn forget_finished_writes(step: &Step, facts: &mut Facts) {
    let salu_reads = step.reads.when(step.is_salu());
    facts.forget(|fact| {
        let (dependency, implied) = match fact.tag {
            READ => return false,
            SALU_WROTE => (dependency::SALU_SGPR, false),
            _ if Registers::VCC.has(fact.register) => (dependency::VALU_VCC, salu_reads.meets(Registers::VCC)),
            _ => (dependency::VALU_SGPR, salu_reads.iter().any(|register| register < Location::VCC)),
        };
        implied || step.waits_for(dependency) || step.is_smem() || step.is_vmem()
    });
}

pub fn valu_mask_write(step: &Step, facts: &mut Facts) -> Option<Fact> {
    forget_finished_writes(step, facts);
    facts.forget(|fact| fact.tag == VALU_WROTE && valu_drained(step));
    if step.program.wave_size == 32 || !(step.is_valu() || step.is_salu()) {
        return None;
    }
    let clash = facts.find(SALU_WROTE, step.reads).or(facts.find(VALU_WROTE, step.reads));
    // Any other scalar that a VALU reads takes the mask's place.
    let displaces = step.reads.meets(Registers::SGPRS | Registers::M0) || step.instruction.has_literal();
    facts.forget(|fact| fact.tag == READ && step.is_valu() && displaces);
    facts.add(if step.is_valu() { VALU_WROTE } else { SALU_WROTE }, step.writes & facts.registers(READ), FOREVER, step);
    // LLVM takes a VALU's scalar result to do the same.
    facts.forget(|fact| fact.tag == READ && step.valu_writes().meets(Registers::SGPRS));
    facts.add(READ, step.lane_masks & Registers::SGPRS, FOREVER, step);
    clash
}

pub fn valu_read_sgpr(step: &Step, facts: &mut Facts) -> Option<Fact> {
    const SALU_DISTANCE: u8 = 11;
    forget_finished_writes(step, facts);
    if !(step.is_valu() || step.is_salu()) || step.info.format == Format::Sopp {
        return None;
    }
    // A SALU reader counts towards the distance itself.
    facts.age(|fact| (fact.tag == SALU_WROTE && step.is_salu()).into());
    let clash = facts.find(SALU_WROTE, step.reads).or(facts.find(VALU_WROTE, step.reads.when(step.is_valu())));
    for register in (step.reads & Registers::SGPRS).when(step.is_valu()).iter() {
        facts.add(READ, Registers::range(Location(register.0 & !1), 2), FOREVER, step);
    }
    if step.writes.meets(Registers::SGPRS) {
        let (tag, life) = if step.is_valu() { (VALU_WROTE, FOREVER) } else { (SALU_WROTE, SALU_DISTANCE) };
        facts.add(tag, step.writes & facts.registers(READ), life, step);
    }
    clash
}

/// The load's `wait_vdst` must not exceed the VALU since the last use, and must be zero if any is a transcendental.
pub fn lds_direct_valu(step: &Step, facts: &mut Facts) -> Option<Fact> {
    const IN_ORDER: u8 = 0;
    const OUT_OF_ORDER: u8 = 1;
    const DEPTH: u8 = 15;
    facts.forget(|_| valu_drained(step));
    if let Some(load) = parameter_load(step) {
        facts.forget(|fact| fact.tag == IN_ORDER && DEPTH - fact.life >= load.wait_vdst);
        return facts.iter().find(|fact| step.writes.has(fact.register));
    }
    if step.is_valu() {
        let used = (step.reads | step.writes) & Registers::VGPRS;
        facts.age(|_| 1);
        facts.forget(|fact| used.has(fact.register));
        facts.add(IN_ORDER, used, DEPTH, step);
    }
    if step.is_transcendental() {
        let used: Vec<_> = facts.iter().collect();
        used.into_iter().for_each(|fact| _ = facts.insert(Fact { tag: OUT_OF_ORDER, ..fact }));
    }
    None
}

/// The tag is the counter on which the access finishes.
pub fn lds_direct_vmem(step: &Step, facts: &mut Facts) -> Option<Fact> {
    let load = parameter_load(step);
    let all_read = step.is_valu() || step.export().is_some() || step.waits_for(dependency::MEMORY_SOURCES);
    facts.forget(|fact| all_read || load.is_some_and(|load| load.wait_vsrc) || step.wait.0[usize::from(fact.tag)] == 0);
    let counter = match step.info.class {
        Class::Ds => Counter::Lgkm,
        _ if step.is_store() => Counter::Vs,
        Class::Sample if Counter::Sample.limit(step.program.device.generation) != 0 => Counter::Sample,
        _ => Counter::Vm,
    };
    facts.add(
        counter as u8,
        ((step.reads | step.writes) & Registers::VGPRS).when(step.is_vmem() || step.is_ds()),
        FOREVER,
        step,
    );
    facts.iter().find(|fact| load.is_some() && step.writes.has(fact.register))
}

pub const WMMA_THEN_WMMA: &[Window] = &[Window {
    triggers: |step| step.writes.when(step.info.class == Class::Wmma),
    suffers: |step| (step.source(0) | step.source(1)).when(step.info.class == Class::Wmma),
    progress: |step| cure(step.is_valu()),
    distance: FOREVER,
}];

pub fn mad_overlap(steps: &[Step], index: usize) -> bool {
    let step = &steps[index];
    (step.is(Op::v_mad_u64_u32) || step.is(Op::v_mad_i64_i32)) && step.writes.meets(step.reads & Registers::VGPRS)
}

fn dual_halves(step: &Step) -> Option<[Instruction; 2]> {
    (step.instruction.form == Form::Dual).then(|| step.instruction.halves())
}

pub fn dual_source_parity(steps: &[Step], index: usize) -> bool {
    let parity = |source: Location| source.is_vgpr().then(|| source.number() % 2);
    dual_halves(&steps[index]).is_some_and(|[x, y]| {
        (0..2).any(|slot| parity(x.src[slot]).is_some() && parity(x.src[slot]) == parity(y.src[slot]))
    })
}

pub fn dual_overwrites_source(steps: &[Step], index: usize) -> bool {
    dual_halves(&steps[index]).is_some_and(|[x, y]| y.src.contains(&x.dst[0]))
}

pub fn user_sgpr_init_16(steps: &[Step], index: usize) -> bool {
    let program = steps[index].program;
    let Stage::Compute(compute) = &program.stage else { return false };
    let system = compute.workgroup_ids.iter().chain([&compute.tg_size]).filter(|&&enabled| enabled).count();
    program.wave_size == 32 && program.user_data.len() + system < 16
}

pub fn dealloc_message(steps: &[Step], index: usize) -> bool {
    const DEALLOC_VGPRS: u16 = 3;
    let deallocates = steps[index].is(Op::s_sendmsg) && steps[index].instruction.immediate() == DEALLOC_VGPRS;
    deallocates && !steps[..index].last().is_some_and(|before| before.is(Op::s_nop))
}

/// The shader starts at a raised priority, and lowers it after each run of exports.
pub fn export_priority(steps: &[Step], index: usize) -> bool {
    let sets_priority =
        |step: &Step, raised: bool| step.is(Op::s_setprio) && (step.instruction.immediate() >= 2) == raised;
    if steps[index].export().is_none() || steps.get(index + 1).is_some_and(|next| next.export().is_some()) {
        return false;
    }
    let is_cured = match &steps[index + 1..] {
        [lower, a, b, end, ..] if end.is(Op::s_endpgm) && a.is(Op::s_nop) && b.is(Op::s_nop) => {
            sets_priority(lower, false)
        }
        [lower, wait, a, b, next, ..] if wait.drains(Counter::Exp) && a.is(Op::s_nop) && b.is(Op::s_nop) => {
            sets_priority(lower, false) && (sets_priority(next, true) || next.is(Op::s_endpgm))
        }
        _ => false,
    };
    !is_cured || !sets_priority(&steps[0], true)
}
