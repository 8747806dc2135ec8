//! The device table: what each generation has in common, then each chip's differences.

use super::Generation::{self, *};
use super::{Device, Hazard};

const fn pick<T: Copy>(generation: Generation, values: [T; 9]) -> T {
    values[generation as usize]
}

const fn chip(name: &'static str, aliases: &'static [&'static str], generation: Generation, elf_machine: u8) -> Device {
    let age = generation as u8;
    let (gfx8, gfx9, gfx10) = (age >= Gfx8 as u8, age >= Gfx9 as u8, age >= Gfx10 as u8);
    let (gfx11, gfx12) = (age >= Gfx11 as u8, age >= Gfx12 as u8);
    const GFX12_OFFSET: i32 = 0x7f_ffff;
    Device {
        name,
        llvm_name: name,
        aliases,
        generation,
        elf_machine,
        column: generation.column(),
        hazards: Hazard::common_to(generation),
        physical_sgprs: pick(generation, [512, 512, 800, 800, 2560, 2048, 2048, 2048, 2048]),
        sgpr_granule: pick(generation, [8, 8, 16, 16, 128, 128, 128, 128, 128]),
        sgpr_limit: pick(generation, [104, 104, 102, 102, 106, 106, 106, 106, 106]),
        physical_vgprs: if gfx10 { 512 } else { 256 },
        vgpr_granule: pick(generation, [4, 4, 4, 4, 4, 8, 8, 8, 8]),
        vgpr_limit: 256,
        max_waves: pick(generation, [10, 10, 10, 10, 20, 16, 16, 16, 16]),
        simds_per_cu: if gfx10 { 2 } else { 4 },
        lds_per_cu: 65536,
        lds_limit: if age == Gfx6 as u8 { 32768 } else { 65536 },
        lds_granule: pick(generation, [256, 512, 512, 512, 512, 1024, 1024, 1024, 1024]),
        lds_encoding_granule: if age == Gfx6 as u8 { 256 } else { 512 },
        pixel_lds_encoding_granule: pick(generation, [256, 512, 512, 512, 512, 512, 1024, 1024, 1024]),
        scratch_granule: if gfx11 { 256 } else { 1024 },
        cache_line_bytes: if gfx11 { 128 } else { 64 },
        wave32: gfx10,
        wgp: gfx10,
        graphics: true,
        ngg: gfx10,
        merged_stages: gfx9,
        mesh_shaders: age >= Gfx10_3 as u8,
        attribute_ring: gfx11,
        packed_local_ids: gfx11,
        architected_sgprs: gfx12,
        architected_scratch: gfx11,
        lds_16_banks: false,
        lds_needs_m0: !gfx9,
        fast_fma32: gfx9,
        xnack: false,
        supports_xnack: matches!(generation, Gfx9 | Gfx10),
        sram_ecc: false,
        packed_d16: gfx9,
        aligned_vgprs: false,
        float_add_returns: true,
        constant_bus: if gfx10 { 2 } else { 1 },
        vop3_literal: gfx10,
        alu16: gfx8,
        packed_math: gfx9,
        true16: gfx11,
        sdwa: gfx8 && !gfx11,
        sdwa_scalar: gfx9 && !gfx11,
        dpp: gfx8,
        dpp_wave_shifts: gfx8 && !gfx10,
        dpp8: gfx10,
        vop3_dpp: gfx11,
        dpp_scalar_src1: age >= Gfx11_5 as u8,
        dual_issue: gfx11,
        null_register: gfx10,
        nsa_limit: pick(generation, [0, 0, 0, 0, 5, 13, 5, 5, 5]),
        partial_nsa: gfx11,
        max_buffer_offset: if gfx12 { GFX12_OFFSET as u32 } else { 4095 },
        max_smem_offset: match generation {
            Gfx6 => 0x3ff,
            Gfx7 => i32::MAX as u32,
            Gfx12 => GFX12_OFFSET as u32,
            _ => 0xf_ffff,
        },
        smem_both_offsets: gfx9,
        max_global_offset: pick(generation, [0, 0, 0, 4095, 2047, 2047, 4095, 4095, GFX12_OFFSET]),
        // GFX10.1 ignores a flat access's offset.
        max_flat_offset: pick(generation, [0, 0, 0, 4095, 0, 2047, 4095, 4095, GFX12_OFFSET]),
    }
}

impl Device {
    const fn with(self, hazard: Hazard) -> Device {
        Device { hazards: self.hazards | hazard.bit(), ..self }
    }

    /// Moves to a later column of the opcode tables within the generation.
    const fn extended(self, columns: u8) -> Device {
        Device { column: self.column + columns, ..self }
    }

    const fn fast_fma(self) -> Device {
        Device { fast_fma32: true, ..self }
    }

    /// A register file half as large again.
    const fn large(self) -> Device {
        Device { physical_vgprs: 768, vgpr_granule: 12, ..self }
    }

    /// Tonga and Iceland start a wave correctly only if it has exactly 96 SGPRs, VCC among them.
    const fn fixed_sgprs(self) -> Device {
        Device { sgpr_granule: 96, sgpr_limit: 94, ..self }
    }
}

const COUNT: usize = 44;

pub(super) static CHIPS: [Device; COUNT] = [
    chip("gfx600", &["tahiti"], Gfx6, 0x20).fast_fma().with(Hazard::ExportNeedsChannelX),
    chip("gfx601", &["pitcairn", "verde"], Gfx6, 0x21).with(Hazard::ExportNeedsChannelX),
    chip("gfx602", &["oland", "hainan"], Gfx6, 0x3a),
    chip("gfx700", &["kaveri"], Gfx7, 0x22),
    chip("gfx701", &["hawaii"], Gfx7, 0x23).fast_fma(),
    Device { lds_16_banks: true, ..chip("gfx702", &[], Gfx7, 0x24).fast_fma() },
    Device { lds_16_banks: true, ..chip("gfx703", &["kabini", "mullins"], Gfx7, 0x25) },
    chip("gfx704", &["bonaire"], Gfx7, 0x26),
    Device { lds_16_banks: true, ..chip("gfx705", &[], Gfx7, 0x3b) },
    Device { supports_xnack: true, ..chip("gfx801", &["carrizo"], Gfx8, 0x28).fast_fma() },
    chip("gfx802", &["tonga", "iceland"], Gfx8, 0x29).fixed_sgprs(),
    Device { max_waves: 8, ..chip("gfx803", &["polaris10", "polaris11", "polaris12", "vegam"], Gfx8, 0x2a) },
    Device { llvm_name: "gfx803", ..chip("fiji", &[], Gfx8, 0x2a) },
    chip("gfx805", &["tongapro"], Gfx8, 0x3c).fixed_sgprs(),
    Device { lds_16_banks: true, packed_d16: true, supports_xnack: true, ..chip("gfx810", &["stoney"], Gfx8, 0x2b) },
    chip("gfx900", &["vega10"], Gfx9, 0x2c).with(Hazard::LsVgprInit),
    chip("gfx902", &["raven", "picasso"], Gfx9, 0x2d).with(Hazard::LsVgprInit),
    chip("gfx904", &["vega12"], Gfx9, 0x2e).extended(1),
    Device { sram_ecc: true, ..chip("gfx906", &["vega20"], Gfx9, 0x2f).extended(2) },
    Device {
        sram_ecc: true,
        graphics: false,
        float_add_returns: false,
        ..chip("gfx908", &["arcturus", "mi100"], Gfx9, 0x30).extended(3)
    },
    chip("gfx909", &["raven2"], Gfx9, 0x31),
    Device {
        sram_ecc: true,
        graphics: false,
        aligned_vgprs: true,
        packed_local_ids: true,
        physical_vgprs: 512,
        vgpr_granule: 8,
        max_waves: 8,
        ..chip("gfx90a", &["aldebaran", "mi200"], Gfx9, 0x3f).extended(4).with(Hazard::Shift64HighRegister)
    },
    chip("gfx90c", &["renoir"], Gfx9, 0x32),
    chip("gfx1010", &["navi10"], Gfx10, 0x33),
    chip("gfx1011", &["navi12"], Gfx10, 0x34).extended(1),
    Device { ngg: false, ..chip("gfx1012", &["navi14"], Gfx10, 0x35).extended(1) },
    chip("gfx1013", &["cyan_skillfish"], Gfx10, 0x42),
    chip("gfx1030", &["navi21", "sienna_cichlid"], Gfx10_3, 0x36).with(Hazard::CoarseFragmentDepth),
    chip("gfx1031", &["navi22"], Gfx10_3, 0x37).with(Hazard::CoarseFragmentDepth),
    chip("gfx1032", &["navi23"], Gfx10_3, 0x38),
    chip("gfx1033", &["vangogh", "steamdeck"], Gfx10_3, 0x39).with(Hazard::CoarseFragmentDepth),
    chip("gfx1034", &["navi24"], Gfx10_3, 0x3e),
    chip("gfx1035", &["rembrandt"], Gfx10_3, 0x3d),
    chip("gfx1036", &["raphael", "mendocino"], Gfx10_3, 0x45),
    chip("gfx1100", &["navi31"], Gfx11, 0x41).large().with(Hazard::UserSgprInit16),
    chip("gfx1101", &["navi32"], Gfx11, 0x46).large(),
    chip("gfx1102", &["navi33"], Gfx11, 0x47).with(Hazard::UserSgprInit16),
    chip("gfx1103", &["phoenix"], Gfx11, 0x44),
    chip("gfx1150", &["strix", "strix_point"], Gfx11_5, 0x43),
    chip("gfx1151", &["strix_halo"], Gfx11_5, 0x4a).large(),
    chip("gfx1152", &["krackan"], Gfx11_5, 0x55),
    chip("gfx1153", &[], Gfx11_5, 0x58),
    chip("gfx1200", &["navi44"], Gfx12, 0x48).large(),
    chip("gfx1201", &["navi48"], Gfx12, 0x4e).large(),
];

pub(super) static CHIPS_WITH_XNACK: [Device; COUNT] = {
    let mut chips = CHIPS;
    let mut index = 0;
    while index < COUNT {
        chips[index] = Device { xnack: true, ..chips[index].with(Hazard::ClauseOverwritesSource) };
        index += 1;
    }
    chips
};
