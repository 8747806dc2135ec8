//! The G13 as the shared systems see it. It has one register file, so nothing is scalar.

use crate::code::located;
use crate::isa::{self, Unit, device};
use kiln_engine::Shader;
use kiln_engine::ir::text::Dialect;
use kiln_engine::ir::{File, MemoryAccess, Op, Opcode, Register, Space};
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Storage, Timing};
use kiln_engine::pipeline::Stage;
use kiln_passes::lowering::MemoryModel;

#[derive(Clone, Copy)]
pub struct Agx;

/// By opcode.
static TIMINGS: [Timing; isa::Op::ALL.len()] = {
    use isa::Op::*;
    let (mut timings, mut index) = ([FREE; isa::Op::ALL.len()], 0);
    while index < timings.len() {
        let (latency, storage) = match isa::Op::ALL[index] {
            StackLoad | StackStore => (100, Storage::Private),
            LocalLoad | LocalStore | LocalAtomic => (1, Storage::Shared),
            ImageWrite => (1, Storage::Device),
            op if matches!(op.info().unit, Unit::Async) => (200, Storage::Device),
            // Other SIMD groups hide the latency of arithmetic.
            _ => (1, Storage::Output),
        };
        timings[index] = Timing { issue: 1, latency, storage };
        index += 1;
    }
    timings
};
const FREE: Timing = Timing { issue: 0, latency: 0, storage: Storage::Output };

#[inline(always)]
fn timing(opcode: Opcode) -> Timing {
    match (TIMINGS.get(usize::from(opcode.machine)), opcode.op) {
        (Some(&known), _) => known,
        (_, Op::Spill | Op::Reload) => Timing { issue: 1, latency: 24, storage: Storage::Private },
        _ => FREE,
    }
}

impl Machine for Agx {
    #[inline]
    fn timings(&self) -> impl Fn(Opcode) -> Timing + Copy {
        timing
    }

    fn capacity(&self, shader: &mut Shader, _: &RegisterPlan) -> Pressure {
        // A workgroup runs on one core.
        let threads = if shader.info.stage == Stage::Compute { shader.info.workgroup_invocations() } else { 1 };
        Pressure([0, device::registers_for(threads) as i32])
    }

    fn headroom(&self, shader: &mut Shader, plan: &RegisterPlan, pressure: Pressure) -> Pressure {
        let needed = pressure[File::Vector] as u32 + u32::from(plan.files[File::Vector as usize].reserved.1);
        let most = device::registers_for(device::threads(needed)) as i32;
        Pressure([0, most.min(self.capacity(shader, plan)[File::Vector])])
    }
}

impl MemoryModel for Agx {
    #[inline(always)]
    fn legal_words(&self, _: Op, access: MemoryAccess, _: bool, words: u32) -> Option<u32> {
        (words <= 4 && access.alignment() >= 4).then_some(words)
    }

    fn offsets_wrap(&self, _: Op, _: Space, _: bool) -> bool {
        false
    }
}

impl Dialect for Agx {
    fn opcode_name(&self, machine: u16) -> Option<&str> {
        isa::Op::ALL.get(usize::from(machine)).map(|op| op.name())
    }

    fn opcode_by_name(&self, name: &str) -> Option<u16> {
        isa::Op::ALL.iter().find(|op| op.name() == name).map(|&op| op as u16)
    }

    fn register_name(&self, register: Register) -> Option<String> {
        Some(located(register, 1).to_string())
    }
}
