use kiln_amd_isa::*;

use crate::programs;

#[test]
fn a_program_survives_its_elf_file() {
    for device in Device::all().iter().chain(Device::find("gfx902:xnack+")) {
        for program in programs::all(device) {
            assert_eq!(Program::from_elf(&program.to_elf()), Ok(program));
        }
    }
}

#[test]
fn a_damaged_file_gives_an_error_or_a_usable_program() {
    let [mut program, copy, _] = programs::all(Device::find("gfx1030").unwrap());
    program.attach_copy_shader(copy);
    let file = program.to_elf();
    assert_eq!(Program::from_elf(&file), Ok(program));
    for end in 0..file.len() {
        assert!(Program::from_elf(&file[..end]).is_err());
        for byte in [0, 0x7f, 0xdd, 0xff] {
            let mut damaged = file.clone();
            damaged[end] = byte;
            if let Ok(program) = Program::from_elf(&damaged) {
                assert!(program.words().len() * 4 + program.constant_data().len() <= program.code.len());
            }
        }
    }
    let message = Program::from_elf(b"#version 450").unwrap_err().to_string();
    assert!(message.starts_with("not a kiln code object"), "{message}");
}

#[test]
fn a_listing_labels_branch_targets() {
    let text = listing(&programs::compute(Device::find("gfx900").unwrap())).unwrap();
    let code = ".LBB0:\n\ts_cbranch_execz .LBB1\n\tv_add_f32_e32 v1, 0x40600000, v0\n.LBB1:\n\ts_cbranch_scc1 .LBB0\n";
    assert!(text.contains(code), "{text}");
}
