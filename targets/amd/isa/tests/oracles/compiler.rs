//! Comparisons with what llc works out.

use kiln_amd_isa::*;

use crate::{programs, text_of};

fn llc(system: &str, device: &Device, wave_size: u32, source: &str) -> String {
    let (triple, chip) = (format!("-mtriple=amdgcn-amd-{system}"), format!("-mcpu={}", device.llvm_name));
    let xnack = if device.supports_xnack { ",-xnack" } else { "" };
    text_of("llc-22", &[&triple, &chip, &format!("-mattr=+wavefrontsize{wave_size}{xnack}"), "-o=-"], source.as_bytes())
}

/// The numbers that follow each `label`.
fn figures(text: &str, label: &str) -> Vec<u32> {
    text.lines().filter_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()).collect()
}

#[test]
fn occupancy_is_llcs() {
    let registers = (8..=256).step_by(11).map(|vgprs| (vgprs, 0, 64));
    let workgroups = [(4096, 64), (8192, 256), (16384, 128), (32768, 256), (10240, 512), (0, 128), (0, 192), (0, 1024)];
    let cases: Vec<_> = registers.chain(workgroups.map(|(lds_bytes, size)| (8, lds_bytes, size))).collect();
    let kernel = |(index, &(vgprs, lds_bytes, size)): (usize, &(u32, u32, u32))| {
        format!(
            "define amdgpu_kernel void @k{index}() \"amdgpu-flat-work-group-size\"=\"{size},{size}\" \
             \"amdgpu-lds-size\"=\"{lds_bytes}\" {{\n call void asm sideeffect \"\", \"~{{v{}}}\"()\n ret void\n}}\n",
            vgprs - 1
        )
    };
    let source: String = cases.iter().enumerate().map(kernel).collect();
    // LLVM gives Polaris ten wave slots, and takes a GFX6 workgroup's LDS limit for all that a CU has.
    for device in Device::all().iter().filter(|device| device.name != "gfx803") {
        for wave_size in [32, 64].into_iter().filter(|&size| size == 64 || device.wave32) {
            let text = llc("amdhsa", device, wave_size, &source);
            let (sgprs, waves) = (figures(&text, "; NumSGPRsForWavesPerEU:"), figures(&text, "; Occupancy:"));
            assert_eq!(waves.len(), cases.len());
            for ((&(vgprs, lds_bytes, workgroup_size), sgprs), waves) in cases.iter().zip(sgprs).zip(waves) {
                let usage =
                    Usage { wave_size, vgprs, sgprs, lds_bytes, workgroup_size, wgp_mode: device.wgp, pixel_inputs: 0 };
                if lds_bytes == 0 || device.lds_limit == device.lds_per_cu {
                    assert_eq!(device.occupancy(&usage).waves, waves, "{device}: {usage:?}");
                }
            }
        }
    }
}

#[test]
fn the_first_resource_register_is_llcs() {
    let source = "define amdgpu_cs void @main() \"denormal-fp-math-f32\"=\"preserve-sign\" {
        call void asm sideeffect \"\", \"~{v40},~{s19}\"()\n ret void\n}";
    let value = |text: &str, key: &str| {
        let value = text.lines().find(|line| line.contains(key)).unwrap().split_whitespace().last().unwrap();
        value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u32::from_str_radix(digits, 16)).unwrap()
    };
    for name in ["gfx600", "gfx802", "gfx900", "gfx90a", "gfx1030", "gfx1100", "gfx1201"] {
        let device = Device::find(name).unwrap();
        let ours = text_of("llvm-readelf-22", &["-n"], &programs::compute(device).to_elf());
        let forward_progress = 1 << 31;
        let theirs = value(&llc("amdpal", device, 64, source), "COMPUTE_PGM_RSRC1") & !forward_progress;
        assert_eq!(value(&ours, "11794:"), theirs, "{device}");
    }
}
