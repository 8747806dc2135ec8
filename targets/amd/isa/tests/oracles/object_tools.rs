use kiln_amd_isa::*;

use crate::{output_of, programs, sample, text_of};

#[test]
fn a_listing_assembles_to_the_programs_bytes() {
    for (device, _) in sample::targets() {
        let (program, chip) = (programs::compute(device), format!("-mcpu={}", device.llvm_name));
        let text = listing(&program).unwrap();
        let object = output_of("llvm-mc-22", &["-triple=amdgcn-amd-amdpal", &chip, "-filetype=obj"], text.as_bytes());
        assert_eq!(
            output_of("llvm-objcopy-22", &["--dump-section=.text=/dev/stdout"], &object),
            program.code,
            "{device}"
        );
    }
}

#[test]
fn readelf_names_the_chip_and_decodes_the_note() {
    for (device, stage) in Device::all().iter().zip((0..3).cycle()) {
        let text = text_of("llvm-readelf-22", &["-h", "-n", "-s", "-S"], &programs::all(device)[stage].to_elf());
        for expected in [device.llvm_name, "amdpal.pipelines:", ".vgpr_count:", "kiln.program:", "FUNC    GLOBAL"] {
            assert!(text.contains(expected), "no {expected} in {text}");
        }
    }
}

#[test]
fn objdump_disassembles_the_entry() {
    for (device, _) in sample::targets().filter(|(device, _)| device.generation >= Generation::Gfx8) {
        let text = text_of("llvm-objdump-22", &["-d"], &programs::compute(device).to_elf());
        assert!(text.contains("<_amdgpu_cs_main>:") && text.contains("v_add_f32_e32 v1, 0x40600000, v0"), "{text}");
    }
}
