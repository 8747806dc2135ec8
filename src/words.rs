//! Walks over a SPIR-V module for what the compiler itself does not keep, such as names and source text.

/// Each instruction's opcode and operands, up to the first that is cut short.
pub(crate) fn instructions(module: &[u32]) -> impl Iterator<Item = (spirv::Op, &[u32])> {
    let mut rest = module.get(5..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (first, operands) = rest.split_off(..*rest.first()? as usize >> 16)?.split_first()?;
        Some((spirv::Op::from_u32(first & 0xffff).unwrap_or(spirv::Op::Nop), operands))
    })
}

/// The literal string that `words` start with.
pub(crate) fn string(words: &[u32]) -> String {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}
