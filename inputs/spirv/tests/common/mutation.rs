//! Damages valid modules, to show that the importer then gives an error or valid IR.

use kiln_engine::pipeline::Stage;

/// `KILN_MUTATIONS` multiplies the number of tries.
pub fn survive_damage(stage: Stage, original: &[u32], tries: u64) {
    let factor = std::env::var("KILN_MUTATIONS").map_or(1, |factor| factor.parse().unwrap());
    let next = |&start: &usize| Some(start + (original[start] >> 16) as usize).filter(|&next| next < original.len());
    let starts: Vec<_> = std::iter::successors(Some(5), next).collect();
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..tries * factor {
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
                    // The same operand of a like instruction is often of a kind that passes the first checks.
                    let mut alike = starts.iter().filter(|&&other| original[other] == original[start]);
                    let other = alike.nth(random.usize(..alike.clone().count())).unwrap();
                    words[place] = original[other + place - start];
                }
            }
        }
        if random.u8(..50) == 0 {
            words.truncate(random.usize(..words.len()));
        }
        let outcome = std::panic::catch_unwind(|| super::import(&super::source(stage, &words)).is_ok());
        *(if outcome.unwrap_or_else(|_| panic!("seed {seed}")) { &mut accepted } else { &mut refused }) += 1;
    }
    assert!(accepted > 0 && refused > 0, "{accepted} accepted and {refused} refused");
}
