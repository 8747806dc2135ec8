//! Small SPIR-V modules, assembled here so that the tests need no front end.

const MAIN: u32 = u32::from_le_bytes(*b"main");

/// Each instruction is its opcode and its operands.
fn assemble(sections: &[&[&[u32]]]) -> Vec<u8> {
    let mut words = vec![0x0723_0203, 0x0001_0300, 0, 32, 0];
    for instruction in sections.iter().copied().flatten() {
        words.push((instruction.len() as u32) << 16 | instruction[0]);
        words.extend(&instruction[1..]);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// `main` is id 1. Ids 2 to 6 are `void`, `void()`, `uint`, `float` and `vec4`.
fn module(header: &[&[u32]], globals: &[&[u32]], body: &[&[u32]]) -> Vec<u8> {
    let shader_glsl450: &[&[u32]] = &[&[17, 1], &[14, 0, 1]];
    let types: &[&[u32]] = &[&[19, 2], &[33, 3, 2], &[21, 4, 32, 0], &[22, 5, 32], &[23, 6, 5, 4]];
    let (function_label, return_end): (&[&[u32]], &[&[u32]]) = (&[&[54, 2, 1, 0, 3], &[248, 7]], &[&[253], &[56]]);
    assemble(&[shader_glsl450, header, types, globals, function_label, body, return_end])
}

/// `layout(constant_id = 7) const uint c = value; buffer B { uint x; }; void main() { x = c; }`
pub fn compute(value: u32) -> Vec<u8> {
    module(
        &[
            &[15, 5, 1, MAIN, 0],
            &[16, 1, 17, 64, 1, 1],
            &[71, 10, 2],
            &[72, 10, 0, 35, 0],
            &[71, 12, 34, 0],
            &[71, 12, 33, 0],
            &[71, 15, 1, 7],
        ],
        &[&[30, 10, 4], &[32, 11, 12, 10], &[59, 11, 12, 12], &[32, 13, 12, 4], &[43, 4, 14, 0], &[50, 4, 15, value]],
        &[&[65, 13, 16, 12, 14], &[62, 16, 15]],
    )
}

/// Id 12 is an input and id 13 an output, each a `vec4`.
const IN_AND_OUT: [&[u32]; 4] = [&[32, 10, 1, 6], &[32, 11, 3, 6], &[59, 10, 12, 1], &[59, 11, 13, 3]];

/// Copies attribute 0 to varying 0 and to the position.
pub fn vertex() -> Vec<u8> {
    module(
        &[&[15, 0, 1, MAIN, 0, 12, 13, 14], &[71, 12, 30, 0], &[71, 13, 30, 0], &[71, 14, 11, 0]],
        &[&IN_AND_OUT[..], &[&[59, 11, 14, 3]]].concat(),
        &[&[61, 6, 15, 12], &[62, 13, 15], &[62, 14, 15]],
    )
}

/// Copies varying 0 to colour 0.
pub fn fragment() -> Vec<u8> {
    module(
        &[&[15, 4, 1, MAIN, 0, 12, 13], &[16, 1, 7], &[71, 12, 30, 0], &[71, 13, 30, 0]],
        &IN_AND_OUT,
        &[&[61, 6, 15, 12], &[62, 13, 15]],
    )
}

/// It uses an id that nothing defines.
pub fn broken() -> Vec<u8> {
    module(&[&[15, 5, 1, MAIN, 0], &[16, 1, 17, 1, 1, 1]], &[], &[&[128, 4, 10, 20, 21]])
}

/// An empty compute shader that is an entry point under each of the names.
pub fn compute_named(names: &[&str]) -> Vec<u8> {
    let entry = |name: &&str| {
        let padded = format!("{name}\0\0\0\0");
        [15, 5, 1]
            .into_iter()
            .chain(padded.as_bytes().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)))
            .collect()
    };
    let header: Vec<Vec<u32>> = names.iter().map(entry).chain([vec![16, 1, 17, 1, 1, 1]]).collect();
    module(&header.iter().map(Vec::as_slice).collect::<Vec<_>>(), &[], &[])
}

/// `void main() { uint array[length]; }`
pub fn with_local_array(length: u32) -> Vec<u8> {
    let types: &[&[u32]] = &[&[43, 4, 10, length], &[28, 11, 4, 10], &[32, 12, 7, 11]];
    module(&[&[15, 5, 1, MAIN, 0], &[16, 1, 17, 1, 1, 1]], types, &[&[59, 12, 13, 7]])
}
