//! What differs between chips. Passes read these fields and never a chip's name.

mod chips;
mod hazard;

use std::fmt;

pub use hazard::Hazard;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Op;

/// Columns of the opcode tables: the generations, and the chips that add opcodes to theirs.
pub(crate) const COLUMNS: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx6,
    Gfx7,
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx10_3,
    Gfx11,
    Gfx11_5,
    Gfx12,
}

impl Generation {
    pub const ALL: [Generation; 9] = {
        use Generation::*;
        [Gfx6, Gfx7, Gfx8, Gfx9, Gfx10, Gfx10_3, Gfx11, Gfx11_5, Gfx12]
    };

    pub fn name(self) -> &'static str {
        ["GFX6", "GFX7", "GFX8", "GFX9", "GFX10.1", "GFX10.3", "GFX11", "GFX11.5", "GFX12"][self as usize]
    }

    #[inline]
    pub(crate) const fn column(self) -> u8 {
        [0, 1, 2, 3, 8, 10, 11, 12, 13][self as usize]
    }
}

/// One chip. Whether it has an opcode (dot products, `v_mad_f32`, scalar floats, WMMA) is [`Device::has`].
#[derive(Clone, Copy)]
pub struct Device {
    /// The target's name: LLVM's, unless another chip with other limits has that.
    pub name: &'static str,
    /// What LLVM's tools take as `-mcpu`.
    pub llvm_name: &'static str,
    /// Chip and product names.
    pub aliases: &'static [&'static str],
    pub generation: Generation,
    /// The machine number in an ELF header's flags.
    pub elf_machine: u8,
    pub(crate) column: u8,
    hazards: u64,

    /// SGPRs per SIMD. From GFX10 they never limit occupancy.
    pub physical_sgprs: u32,
    pub sgpr_granule: u32,
    /// SGPRs that a wave can name, without VCC.
    pub sgpr_limit: u32,
    /// Wave64 VGPRs per SIMD; wave32 has twice as many.
    pub physical_vgprs: u32,
    /// For wave64; wave32 has twice the granule.
    pub vgpr_granule: u32,
    pub vgpr_limit: u32,
    /// Per SIMD, for both wave sizes.
    pub max_waves: u32,
    pub simds_per_cu: u32,
    pub lds_per_cu: u32,
    /// LDS bytes that one workgroup can have.
    pub lds_limit: u32,
    pub lds_granule: u32,
    /// The unit of the LDS size registers. Pixel shaders have their own.
    pub lds_encoding_granule: u32,
    pub pixel_lds_encoding_granule: u32,
    /// Scratch bytes per wave come in multiples of this.
    pub scratch_granule: u32,
    pub cache_line_bytes: u32,

    pub wave32: bool,
    /// Two CUs can work as one workgroup processor.
    pub wgp: bool,
    /// It has images, interpolation and exports.
    pub graphics: bool,
    /// The last geometry stage runs as an NGG shader.
    pub ngg: bool,
    pub merged_stages: bool,
    pub mesh_shaders: bool,
    /// Varyings are stored to memory, not exported.
    pub attribute_ring: bool,
    /// Local invocation ids arrive as three 10-bit fields of v0.
    pub packed_local_ids: bool,
    /// Workgroup ids arrive in ttmp9 and ttmp7.
    pub architected_sgprs: bool,
    /// The hardware sets up the scratch base.
    pub architected_scratch: bool,
    pub lds_16_banks: bool,
    /// LDS accesses are bounded by M0.
    pub lds_needs_m0: bool,
    pub fast_fma32: bool,
    pub xnack: bool,
    pub supports_xnack: bool,
    /// A d16 load overwrites the whole VGPR.
    pub sram_ecc: bool,
    /// 16-bit buffer and image data lies two channels to a VGPR.
    pub packed_d16: bool,
    /// VGPR tuples start on even numbers.
    pub aligned_vgprs: bool,
    /// An atomic float addition in device memory, where there is one, can give the old value.
    pub float_add_returns: bool,

    /// Distinct scalar registers and literals that one VALU instruction can read. 64-bit shifts always have 1.
    pub constant_bus: u32,
    pub vop3_literal: bool,
    pub alu16: bool,
    pub packed_math: bool,
    /// Every 16-bit operand can name either half of a VGPR.
    pub true16: bool,
    pub sdwa: bool,
    /// SDWA takes scalar sources, omod and any SGPR as a comparison's result.
    pub sdwa_scalar: bool,
    pub dpp: bool,
    /// DPP has the wave shifts and row broadcasts; otherwise it has row_share, row_xmask and DPP8.
    pub dpp_wave_shifts: bool,
    pub dpp8: bool,
    pub vop3_dpp: bool,
    /// VOP3 with DPP takes a scalar second source.
    pub dpp_scalar_src1: bool,
    /// VOPD, in wave32.
    pub dual_issue: bool,
    pub null_register: bool,
    /// Separate address operands of an image instruction; 0 without NSA. GFX12 has one fewer with a sampler.
    pub nsa_limit: u32,
    /// The last NSA operand can be a run of VGPRs.
    pub partial_nsa: bool,
    pub max_buffer_offset: u32,
    /// In bytes.
    pub max_smem_offset: u32,
    /// SMEM takes an SGPR offset and an immediate one together.
    pub smem_both_offsets: bool,
    /// Of global and scratch accesses.
    pub max_global_offset: i32,
    pub max_flat_offset: i32,
}

impl Device {
    /// Every chip, with xnack off.
    pub fn all() -> &'static [Device] {
        &chips::CHIPS
    }

    /// Looks up an LLVM or chip name in any letter case, with an optional `:xnack+` or `:xnack-`.
    pub fn find(target: &str) -> Option<&'static Device> {
        let target = target.to_ascii_lowercase();
        let (name, feature) = target.split_once(':').unwrap_or((&target, "xnack-"));
        let index = Device::all().iter().position(|chip| chip.name == name || chip.aliases.contains(&name))?;
        match feature {
            "xnack-" => Some(&chips::CHIPS[index]),
            "xnack+" => Some(&chips::CHIPS_WITH_XNACK[index]).filter(|chip| chip.supports_xnack),
            _ => None,
        }
    }

    #[inline]
    pub fn has(&self, op: Op) -> bool {
        op.encoding(self).is_some()
    }

    #[inline]
    pub fn has_hazard(&self, hazard: Hazard) -> bool {
        self.hazards & hazard.bit() != 0
    }

    /// Whether a half of a VGPR can be copied, set and loaded without harm to the other, so that two values can share one.
    #[inline]
    pub fn separate_halves(&self) -> bool {
        self.packed_math && !self.sram_ecc
    }

    /// The separate address operands that an image opcode can have.
    #[inline]
    pub fn nsa_limit_of(&self, op: Op) -> u32 {
        self.nsa_limit - u32::from(self.generation >= Generation::Gfx12 && op.uses_sampler_encoding())
    }

    /// The constant bus limit of one opcode.
    #[inline]
    pub fn constant_bus_of(&self, op: Op) -> u32 {
        if matches!(op, Op::v_lshlrev_b64 | Op::v_lshrrev_b64 | Op::v_ashrrev_i64) { 1 } else { self.constant_bus }
    }
}

impl Op {
    /// Whether GFX12 encodes it as VSAMPLE.
    #[inline]
    pub(crate) fn uses_sampler_encoding(self) -> bool {
        self.info().class == crate::Class::Sample || self == Op::image_msaa_load
    }
}

/// The name that [`Device::find`] takes.
impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.name, if self.xnack { ":xnack+" } else { "" })
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        (self.name, self.xnack) == (other.name, other.xnack)
    }
}

impl Eq for Device {}

impl Serialize for Device {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for &'static Device {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Device::find(&name).ok_or_else(|| de::Error::custom(format_args!("unknown target {name}")))
    }
}
