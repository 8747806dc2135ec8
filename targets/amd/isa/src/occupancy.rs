//! How many waves fit on a SIMD, and how many registers a wave may have so that they do.

use crate::{Device, Generation};

/// LDS bytes that each pixel shader input takes: four channels of three vertices.
const PIXEL_INPUT_BYTES: u32 = 48;

/// What a shader holds while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub wave_size: u32,
    pub vgprs: u32,
    /// With [`Device::extra_sgprs`].
    pub sgprs: u32,
    /// Per workgroup.
    pub lds_bytes: u32,
    /// Invocations; the wave size for stages without workgroups.
    pub workgroup_size: u32,
    pub wgp_mode: bool,
    pub pixel_inputs: u32,
}

impl Default for Usage {
    fn default() -> Usage {
        Usage { wave_size: 64, vgprs: 0, sgprs: 0, lds_bytes: 0, workgroup_size: 1, wgp_mode: false, pixel_inputs: 0 }
    }
}

/// The resource that keeps more waves from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limiter {
    /// Nothing: the SIMD is full.
    WaveSlots,
    Vgprs,
    Sgprs,
    Lds,
    /// Only whole workgroups run, and only so many of them.
    Workgroups,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// Per SIMD; 0 if not even one workgroup fits.
    pub waves: u32,
    pub limiter: Limiter,
}

impl Usage {
    fn waves_per_workgroup(&self) -> u32 {
        self.workgroup_size.div_ceil(self.wave_size).max(1)
    }

    fn compute_units(&self) -> u32 {
        1 + u32::from(self.wgp_mode)
    }
}

impl Device {
    /// SGPRs allocated after the ones that a shader names, before GFX10.
    pub fn extra_sgprs(&self, vcc: bool, flat_scratch: bool) -> u32 {
        match self.generation {
            generation if generation >= Generation::Gfx10 => 0,
            Generation::Gfx8 | Generation::Gfx9 if flat_scratch => 6,
            _ if flat_scratch || self.xnack => 4,
            _ => 2 * u32::from(vcc),
        }
    }

    #[inline]
    pub fn allocated_vgprs(&self, used: u32, wave_size: u32) -> u32 {
        used.max(1).next_multiple_of(self.vgpr_granule * 64 / wave_size)
    }

    /// `used` includes [`Device::extra_sgprs`].
    #[inline]
    pub fn allocated_sgprs(&self, used: u32) -> u32 {
        used.max(1).next_multiple_of(self.sgpr_granule)
    }

    #[inline]
    pub fn allocated_lds(&self, bytes: u32) -> u32 {
        bytes.div_ceil(self.lds_granule).saturating_mul(self.lds_granule)
    }

    /// Scratch bytes of a whole wave.
    pub fn allocated_scratch(&self, bytes_per_lane: u32, wave_size: u32) -> u32 {
        bytes_per_lane.saturating_mul(wave_size).div_ceil(self.scratch_granule).saturating_mul(self.scratch_granule)
    }

    /// The most VGPRs with which `waves` waves fit.
    pub fn max_vgprs(&self, waves: u32, wave_size: u32) -> u32 {
        let granule = self.vgpr_granule * 64 / wave_size;
        (self.physical_vgprs * 64 / wave_size / waves.max(1) / granule * granule).min(self.vgpr_limit)
    }

    /// The most SGPRs that a shader can name, besides `extra` ones, with which `waves` waves fit.
    pub fn max_sgprs(&self, waves: u32, extra: u32) -> u32 {
        let share = (self.physical_sgprs / waves.max(1)).min(128) / self.sgpr_granule * self.sgpr_granule;
        share.max(self.sgpr_granule).saturating_sub(extra).min(self.sgpr_limit)
    }

    /// The waves per SIMD without which a workgroup cannot start.
    pub fn min_waves(&self, usage: &Usage) -> u32 {
        usage.waves_per_workgroup().div_ceil(self.simds_per_cu * usage.compute_units())
    }

    pub fn occupancy(&self, usage: &Usage) -> Occupancy {
        let mut result = Occupancy { waves: self.max_waves, limiter: Limiter::WaveSlots };
        let mut limit = |waves, limiter| {
            if waves < result.waves {
                result = Occupancy { waves, limiter };
            }
            result
        };
        let vgpr_file = self.physical_vgprs * 64 / usage.wave_size;
        limit(vgpr_file / self.allocated_vgprs(usage.vgprs, usage.wave_size), Limiter::Vgprs);
        let registers = limit(self.physical_sgprs / self.allocated_sgprs(usage.sgprs), Limiter::Sgprs);

        // The fullest SIMD counts when workgroups do not spread evenly.
        let (units, group) = (usage.compute_units(), usage.waves_per_workgroup());
        let simds = self.simds_per_cu * units;
        let waves_of = |workgroups: u32| (workgroups * group).div_ceil(simds);
        let cause = if registers.limiter == Limiter::WaveSlots { Limiter::Workgroups } else { registers.limiter };
        limit(waves_of(registers.waves * simds / group), cause);
        let inputs = self.allocated_lds(usage.pixel_inputs * PIXEL_INPUT_BYTES);
        if let Some(fit) =
            (self.lds_per_cu * units).checked_div(self.allocated_lds(usage.lds_bytes).saturating_add(inputs))
        {
            limit(waves_of(fit), Limiter::Lds);
        }
        if group > 1 {
            limit(waves_of(16 * units), Limiter::Workgroups);
        }
        result
    }
}
