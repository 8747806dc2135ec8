//! Damages valid modules, to show that the importer then gives an error or valid IR.

use kiln_engine::pipeline::Stage;

/// `KILN_MUTATIONS` multiplies the number of tries.
pub fn survive_damage(stage: Stage, original: &[u32], tries: u64) {
    let factor = std::env::var("KILN_MUTATIONS").map_or(1, |factor| factor.parse().unwrap());
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..tries * factor {
        let words = kiln_generator::damage(original, seed);
        let outcome = std::panic::catch_unwind(|| super::import(&super::source(stage, &words)).is_ok());
        *(if outcome.unwrap_or_else(|_| panic!("seed {seed}")) { &mut accepted } else { &mut refused }) += 1;
    }
    assert!(accepted > 0 && refused > 0, "{accepted} accepted and {refused} refused");
}
