//! AMD's extended instruction sets and group operations, against their definitions.

use crate::cases::words;
use crate::setting::{Setting, run};
use shaderkiln::Target;

const RESULTS: usize = 21;

/// The face, and both coordinates on it in units of half the major axis.
fn cube_face([x, y, z]: [i32; 3]) -> [i32; 3] {
    let major = x.abs().max(y.abs()).max(z.abs());
    let [face, s, t] = match () {
        _ if z == major => [4, x, -y],
        _ if z == -major => [5, -x, -y],
        _ if y == major => [2, x, z],
        _ if y == -major => [3, x, -z],
        _ if x == major => [0, -z, -y],
        _ => [1, z, -y],
    };
    [face, s + major, t + major]
}

/// A lane is active where the last of its inputs is not zero.
fn expected(subgroup: &[[i32; 4]], lane: usize) -> Vec<i32> {
    let [x, y, z, 1] = subgroup[lane] else { return vec![0; RESULTS] };
    let (mut signed, mut unsigned) = ([x, y, z], [x, y, z]);
    signed.sort();
    unsigned.sort_by_key(|&number| number as u32);
    let from = |source: usize, part: usize| subgroup[source][part] * subgroup[source][3];
    let active = |end: usize| subgroup[..end].iter().filter(|inputs| inputs[3] != 0);
    let in_quad = lane / 4 * 4 + [2, 0, 3, 3][lane % 4];
    let across = [
        from(in_quad, 0),
        from(in_quad, 1),
        from((lane & 0x3d | 4) ^ 0x11, 0),
        if lane == 5 { 77 } else { x },
        (0..lane).filter(|lower| lower % 8 >= 4).count() as i32,
        active(subgroup.len()).map(|inputs| inputs[0]).sum(),
        active(lane + 1).map(|inputs| inputs[1]).min().unwrap(),
        active(lane).map(|inputs| inputs[2]).sum(),
    ];
    [&signed[..], &signed, &unsigned, &signed[1..2], &cube_face([x, y, z]), &across].concat()
}

#[test]
fn functions_give_their_defined_results() {
    let mut random = fastrand::Rng::with_seed(0);
    let inputs = [(); 64].map(|()| {
        // Small odd numbers make axes tie, and never give the null direction.
        let [x, y, z] = [(); 3].map(|()| 2 * random.i32(-4..4) + 1);
        [x, y, z, i32::from(random.u8(..4) != 0)]
    });
    let spirv = words(include_bytes!("amd_sets/functions.spv"));
    let buffers =
        [inputs.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect(), vec![0; 64 * RESULTS * 4]];
    let targets = ["gfx600", "gfx803", "gfx1030", "gfx1201", "agx-g13"].map(|name| Target::find(name).unwrap());
    for setting in targets.into_iter().flat_map(Setting::all) {
        let found = words(&run(&setting.compile(&spirv).unwrap(), 1, &buffers, &[]).unwrap());
        let size = usize::from(setting.wave_size);
        for (index, results) in found.chunks(RESULTS).enumerate() {
            let results = Vec::from_iter(results.iter().map(|&word| word as i32));
            assert_eq!(
                results,
                expected(&inputs[index / size * size..][..size], index % size),
                "{setting}: lane {index}"
            );
        }
    }
}
