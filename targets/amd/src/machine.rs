//! An AMD chip as the shared systems see it.

use crate::abi::Abi;
use crate::code::location;
use crate::isa::{self, Class, Device, Format, Generation, Usage};
use kiln_engine::Shader;
use kiln_engine::ir::text::Dialect;
use kiln_engine::ir::{File, GeometryInfo, MemoryAccess, Op, Opcode, Register, Space, TileLayout};
use kiln_engine::machine::{Machine, Pressure, RegisterPlan, Storage, Timing};
use kiln_passes::lowering::MemoryModel;

#[derive(Clone, Copy)]
pub struct Amd {
    pub device: &'static Device,
}

impl Amd {
    /// Whether a geometry shader runs with NGG, and so needs no copy shader.
    pub fn has_ngg_for(self, geometry: GeometryInfo, follows_tessellation: bool) -> bool {
        // So many of the largest vertices fit one group's LDS.
        const SURE_VERTICES: u32 = 96;
        let GeometryInfo { invocations, max_vertices, .. } = geometry;
        let may_need_split = invocations > 1 && invocations.saturating_mul(max_vertices) > SURE_VERTICES;
        self.device.ngg && (!may_need_split || self.can_split_invocations(follows_tessellation))
    }

    /// Before GFX11 a group for each geometry invocation can hang the chip if the primitives come from the tessellator.
    pub(crate) fn can_split_invocations(self, follows_tessellation: bool) -> bool {
        !follows_tessellation || self.device.generation >= Generation::Gfx11
    }

    /// How WMMA wants cooperative matrices, where the chip has it.
    pub fn tile_layout(self) -> Option<TileLayout> {
        let layout =
            if self.device.generation >= Generation::Gfx12 { TileLayout::Spread } else { TileLayout::Repeated };
        self.device.has(isa::Op::v_wmma_f32_16x16x16_f16).then_some(layout)
    }

    /// SGPRs after the allocated ones that the last lowering may take: two pairs for itself, and on chips without
    /// scratch instructions a buffer descriptor, with room to align it.
    fn spare_sgprs(self) -> u32 {
        if self.device.has(isa::Op::scratch_load_dword) { 4 } else { 10 }
    }

    /// VGPRs after the allocated ones: those that hold spilled SGPRs, and those for whole-wave operations.
    pub(crate) fn spare_vgprs(abi: &Abi, plan: &RegisterPlan) -> u32 {
        (plan.spill_space[File::Scalar] as u32 / 2).div_ceil(abi.program.wave_size) + abi.whole_wave_vgprs
    }

    /// The registers with which this many waves fit.
    fn registers_for(self, abi: &Abi, plan: &RegisterPlan, waves: u32) -> Pressure {
        let extra = self.device.extra_sgprs(true, false);
        let sgprs = self.device.max_sgprs(waves, extra).min(self.device.sgpr_limit - self.spare_sgprs());
        let vgprs = self.device.max_vgprs(waves, abi.program.wave_size).saturating_sub(Amd::spare_vgprs(abi, plan));
        Pressure([sgprs as i32 * 2, vgprs as i32 * 2])
    }
}

/// By machine opcode, and after those by `Op` for the instructions that have none.
type Timings = [Timing; isa::Op::COUNT + 256];

/// Before GFX10 and from then on.
static TIMINGS: [Timings; 2] = [timings(true), timings(false)];

/// Before GFX10 a wave issues every fourth cycle, which hides the latency of arithmetic.
const fn timing(issue: u8, latency: u16, storage: Storage, is_serial: bool) -> Timing {
    Timing { issue, latency: if is_serial && latency <= 24 { issue as u16 } else { latency }, storage }
}

const fn timings(is_serial: bool) -> Timings {
    let (mut timings, mut index): (Timings, _) = ([timing(0, 0, Storage::Output, is_serial); _], 0);
    timings[isa::Op::COUNT + Op::Spill as usize] = timing(1, 24, Storage::Private, is_serial);
    timings[isa::Op::COUNT + Op::Reload as usize] = timing(1, 24, Storage::Private, is_serial);
    timings[isa::Op::COUNT + Op::Reduce as usize] = timing(32, 36, Storage::Shared, is_serial);
    while index < isa::Op::COUNT {
        let info = isa::Op::ALL[index].info();
        let (issue, latency) = match info.class {
            Class::Valu | Class::Fma | Class::Convert => (1, 5),
            Class::Valu64 => (2, 6),
            Class::QuarterRate => (4, 8),
            Class::Transcendental | Class::ScalarTranscendental => (1, 10),
            Class::Double | Class::DoubleAdd | Class::DoubleConvert | Class::DoubleTranscendental => (16, 22),
            Class::Wmma => (16, 32),
            Class::Salu | Class::ScalarFloat => (1, 2),
            // A hit in the cache, in instructions of a wave64. Guessing higher would hold back the loads that follow.
            Class::Smem => (1, 12),
            Class::Ds | Class::LdsDirect => (1, 40),
            Class::Vmem | Class::Sample => (1, 320),
            _ => (1, 1),
        };
        let storage = match (info.format, info.class) {
            (Format::Ds, _) => Storage::Shared,
            (Format::Scratch, _) => Storage::Private,
            (_, Class::Vmem | Class::Sample) => Storage::Device,
            _ => Storage::Output,
        };
        timings[index] = timing(issue, latency, storage, is_serial && !matches!(info.class, Class::Smem));
        index += 1;
    }
    timings
}

impl Machine for Amd {
    #[inline]
    fn timings(&self) -> impl Fn(Opcode) -> Timing + Copy {
        let table = &TIMINGS[usize::from(self.device.generation >= Generation::Gfx10)];
        move |opcode| table[usize::from(opcode.machine).min(isa::Op::COUNT + opcode.op as usize)]
    }

    fn capacity(&self, shader: &mut Shader, plan: &RegisterPlan) -> Pressure {
        shader.with_resource(|_, abi: &mut Abi| {
            self.registers_for(abi, plan, self.device.min_waves(&abi.program.usage()))
        })
    }

    fn headroom(&self, shader: &mut Shader, plan: &RegisterPlan, pressure: Pressure) -> Pressure {
        shader.with_resource(|_, abi: &mut Abi| {
            let [sgprs, vgprs] = pressure.0.map(|halves| (halves as u32).div_ceil(2));
            let (sgprs, vgprs) =
                (sgprs + 2 + self.device.extra_sgprs(true, false), vgprs + Amd::spare_vgprs(abi, plan));
            let usage = Usage { sgprs, vgprs, ..abi.program.usage() };
            let waves = self.device.occupancy(&usage).waves.max(self.device.min_waves(&usage));
            self.registers_for(abi, plan, waves)
        })
    }
}

impl Amd {
    /// Whether the scalar unit does this access.
    #[inline]
    pub(crate) fn is_scalar_load(op: Op, access: MemoryAccess, uniform: bool) -> bool {
        op == Op::LoadInvariant
            && uniform
            && matches!(access.space, Space::Buffer | Space::Global)
            && access.element == kiln_engine::ir::Element::Word
            && access.alignment() >= 4
    }
}

impl MemoryModel for Amd {
    #[inline(always)]
    fn legal_words(&self, op: Op, access: MemoryAccess, uniform: bool, words: u32) -> Option<u32> {
        let alignment = access.alignment();
        if Amd::is_scalar_load(op, access, uniform) {
            let exact = words == 3 && self.device.has(isa::Op::s_load_dwordx3);
            let rounded = if exact { words } else { words.next_power_of_two() };
            // Only a descriptor makes it safe to read past the end, or else an alignment that keeps to one page.
            let safe = rounded == words || access.space == Space::Buffer || alignment >= rounded * 4;
            return (rounded <= 16 && safe).then_some(rounded);
        }
        let legal = match (access.space, words) {
            // The old chips need their words aligned.
            _ if alignment < 4 && self.device.generation < Generation::Gfx9 => false,
            (_, 1) => true,
            (Space::Shared, 2) => alignment >= 8 || alignment >= 4 && self.device.generation > Generation::Gfx6,
            (Space::Shared, 3) => alignment >= 16 && self.device.has(isa::Op::ds_read_b96),
            (Space::Shared, 4) => alignment >= 8 && self.device.has(isa::Op::ds_read_b128),
            (Space::Scratch, _) if !self.device.has(isa::Op::scratch_load_dword) => false,
            (_, 3) => self.device.has(isa::Op::buffer_load_dwordx3),
            (_, words) => words <= 4,
        };
        legal.then_some(words)
    }

    #[inline]
    fn offsets_wrap(&self, _: Op, space: Space, uniform: bool) -> bool {
        match space {
            Space::Shared => self.device.generation > Generation::Gfx6,
            Space::Buffer => !uniform,
            _ => false,
        }
    }
}

impl Dialect for Amd {
    fn opcode_name(&self, machine: u16) -> Option<&str> {
        isa::Op::from_index(machine).map(isa::Op::name)
    }

    fn opcode_by_name(&self, name: &str) -> Option<u16> {
        isa::Op::from_name(name).map(|op| op as u16)
    }

    fn register_name(&self, register: Register) -> Option<String> {
        let half = if register.is_high_half() && register != Register::NONE { ".h" } else { "" };
        Some(format!("{:?}{half}", location(register)))
    }
}
