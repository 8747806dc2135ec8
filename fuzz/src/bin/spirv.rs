//! SPIR-V modules, through to machine code.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|input: &[u8]| kiln_fuzz::compile_file("input.spv", input));

fn has_whole_instructions(words: &[u32]) -> bool {
    let next = |&start: &usize| Some(start + (*words.get(start)? >> 16) as usize).filter(|&next| next > start);
    words.len() > 5 && std::iter::successors(Some(5), next).last() == Some(words.len())
}

// Changes to bytes seldom get past the importer, so most changes know about instructions.
fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let words: Vec<_> = data[..size.min(most)].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    if seed.is_multiple_of(4) || !has_whole_instructions(&words) {
        return fuzzer_mutate(data, size, most);
    }
    let bytes: Vec<_> = kiln_generator::damage(&words, seed.into()).into_iter().flat_map(u32::to_le_bytes).collect();
    data[..bytes.len()].copy_from_slice(&bytes);
    bytes.len()
});
