use std::process::Output;

use kiln_amd_isa::*;

use crate::{run, sample};

fn llvm_mc(device: &Device, wave_size: u32, option: &str, text: &str) -> Output {
    let chip = format!("-mcpu={}", device.llvm_name);
    let features = format!("-mattr=+wavefrontsize{wave_size}{}", if device.true16 { ",+real-true16" } else { "" });
    run("llvm-mc-22", &["-triple=amdgcn-amd-amdpal", &chip, &features, option], text.as_bytes())
}

#[test]
fn every_opcode_and_form_assembles_to_our_bytes() {
    let mut failures = Vec::new();
    for (device, wave_size) in sample::targets() {
        let instructions = sample::instructions(device, wave_size, 6);
        let lines: Vec<String> = instructions.iter().map(|instruction| print(instruction, device, wave_size)).collect();
        let text: String = lines.iter().enumerate().map(|(index, line)| format!("{line}\nend{index}:\n")).collect();
        let output = llvm_mc(device, wave_size, "-show-encoding", &text);
        let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        let answers: Vec<&str> = stdout.split("\nend").collect();
        assert_eq!(answers.len(), lines.len() + 1, "{device}: {stderr}");
        for (index, (instruction, answer)) in instructions.iter().zip(answers).enumerate() {
            let mut code = Vec::new();
            encode(instruction, device, &mut code);
            let bytes: Vec<String> =
                code.iter().flat_map(|word| word.to_le_bytes()).map(|byte| format!("{byte:#04x}")).collect();
            let ours = format!("[{}]", bytes.join(","));
            let theirs = answer.split_once("encoding: ").map_or("", |(_, bytes)| bytes.trim());
            if theirs != ours {
                let place = format!(":{}:", 2 * index + 1);
                let error = stderr.split_once(&place).and_then(|(_, rest)| rest.lines().next()).unwrap_or(theirs);
                failures.push(format!("{device} | {} | {error} | {ours}", lines[index]));
            }
        }
    }
    assert!(failures.is_empty(), "{} differences:\n{}", failures.len(), failures.join("\n"));
}
