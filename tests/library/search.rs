//! `-O3`.

use crate::{compile, pipelines, validating};
use shaderkiln::{Compiler, Level, Options, Target};

#[test]
fn the_search_is_repeatable_never_worse_and_sometimes_better() {
    let mut gains = 0;
    for target in ["gfx1030", "gfx900", "agx-g13"].map(|name| Target::find(name).unwrap()) {
        let at = |level| Compiler::new(Options { level, targets: vec![target], ..validating() });
        let (plain, searching) = (at(Level::O2), at(Level::O3));
        for (name, pipeline) in pipelines() {
            let runs = [&plain, &searching, &searching].map(|compiler| compile(compiler, &pipeline));
            for ((plain, first), second) in runs[0].iter().zip(&runs[1]).zip(&runs[2]) {
                assert!(first.statistics.cost() <= plain.statistics.cost(), "{name} on {target}");
                assert_eq!(first.elf(), second.elf(), "{name} on {target}");
                gains += u32::from(first.statistics.cost() < plain.statistics.cost());
            }
        }
    }
    assert!(gains > 0);
}
