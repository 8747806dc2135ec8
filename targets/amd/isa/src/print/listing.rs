//! A whole program as assembly text.

use super::write_instruction;
use crate::{Class, DecodeError, Format, Instruction, Program, decode};

/// Decodes a program and prints it with labels, padding and constant data. llvm-mc assembles it to `program.code`.
pub fn listing(program: &Program) -> Result<String, DecodeError> {
    let mut text = format!("; {}, wave{}\n\t.text\nmain:\n", program.device, program.wave_size);
    text += &body(program)?;
    if let Some(copy) = &program.copy_shader {
        text += &"\ts_nop 0\n".repeat(copy.gap.len() / 4);
        text += ".Lcopy_shader:\n";
        text += &body(&copy.program)?.replace(".L", ".Lcopy_");
    }
    Ok(text)
}

fn body(program: &Program) -> Result<String, DecodeError> {
    let (code, data) = (&program.code[..program.constant_data_offset() as usize], program.constant_data());
    let words: Vec<u32> = code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let (mut instructions, mut position) = (Vec::new(), 0);
    while position < words.len() {
        let (instruction, size) = decode(&words[position..], program.device)?;
        instructions.push((position, instruction));
        position += size;
    }
    let target = |&(position, instruction): &(usize, Instruction)| {
        let info = instruction.op.info();
        let target = (position + 1).checked_add_signed((instruction.immediate() as i16).into())?;
        let branches = info.format == Format::Sopp && info.class == Class::Branch;
        (branches && instructions.binary_search_by_key(&target, |entry| entry.0).is_ok()).then_some(target)
    };
    let mut labels: Vec<usize> = instructions.iter().filter_map(target).collect();
    labels.sort_unstable();
    labels.dedup();

    let mut text = String::new();
    for entry @ (position, instruction) in &instructions {
        if let Ok(label) = labels.binary_search(position) {
            text += &format!(".LBB{label}:\n");
        }
        text.push('\t');
        match target(entry).and_then(|target| labels.binary_search(&target).ok()) {
            Some(label) => text += &format!("{} .LBB{label}", instruction.op.name()),
            None => write_instruction(&mut text, instruction, program.device, program.wave_size),
        }
        text.push('\n');
    }
    let (dwords, bytes) = data.as_chunks();
    if !data.is_empty() {
        text += ".Lconstants:\n";
    }
    for line in dwords.chunks(8) {
        let values: Vec<String> = line.iter().map(|&dword| format!("{:#010x}", u32::from_le_bytes(dword))).collect();
        text += &format!("\t.long {}\n", values.join(", "));
    }
    text.extend(bytes.iter().map(|byte| format!("\t.byte {byte:#04x}\n")));
    Ok(text)
}
