//! Damage to valid SPIR-V, most of it of a kind that passes a reader's first checks.

/// A copy of the module with one to three changes. The module must have whole instructions, and at least one.
pub fn damage(original: &[u32], seed: u64) -> Vec<u32> {
    let next = |&start: &usize| Some(start + (original[start] >> 16) as usize).filter(|&next| next < original.len());
    let starts: Vec<_> = std::iter::successors(Some(5), next).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut words = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let [start, other] = [(); 2].map(|()| starts[random.usize(..starts.len())]);
        let size = (original[start] >> 16) as usize;
        let place = start + random.usize(1.min(size - 1)..size);
        match random.u8(..10) {
            0 => words[random.usize(..original.len())] ^= 1 << random.u32(..32),
            1 => words[start] = words[start] & !0xffff | original[other] & 0xffff,
            2 => words[start] = words[start].wrapping_add(random.u32(..5)).wrapping_sub(2),
            3 => words[start..start + size].fill(1 << 16),
            4 => words[place] = [0, 1, 3, 64, 1 << 20, 1 << 31, u32::MAX][random.usize(..7)],
            5 | 6 => words[place] = words[place].wrapping_add(random.u32(..7)).wrapping_sub(3),
            _ => {
                // The same operand of a like instruction is often of the right kind.
                let mut alike = starts.iter().filter(|&&other| original[other] == original[start]);
                let other = alike.nth(random.usize(..alike.clone().count())).expect("it is like itself");
                words[place] = original[other + place - start];
            }
        }
    }
    if random.u8(..50) == 0 {
        words.truncate(random.usize(..words.len()));
    }
    words
}
