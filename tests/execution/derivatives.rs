//! Derivatives in a workgroup of 6 x 4 x 3 invocations.

use crate::cases::words;
use crate::setting::{Setting, run};
use shaderkiln::Target;

const WIDTH: usize = 6;
const INVOCATIONS: usize = WIDTH * 4 * 3;
const ROWS: &[u8] = include_bytes!("derivatives/rows.spv");
const SQUARES: &[u8] = include_bytes!("derivatives/squares.spv");

/// `down` is how far apart the indices of a group's upper and lower invocations are.
fn check(spirv: &[u8], down: usize) {
    let input = |index: usize| (index * index * 7 % 101) as i32;
    let expected = |index: usize| {
        let (left, top) = (index - index % 2, index - index / down % 2 * down);
        let corner = top - top % 2;
        let id = index % WIDTH + 10 * (index / WIDTH % 4) + 100 * (index / WIDTH / 4);
        let slopes = [(left, 1), (top, down), (corner, 1)].map(|(from, step)| input(from + step) - input(from));
        slopes.into_iter().chain([id as i32]).map(i32::cast_unsigned)
    };
    let buffers = [(0..INVOCATIONS).flat_map(|index| input(index).to_le_bytes()).collect(), vec![0; INVOCATIONS * 16]];
    let targets = ["gfx600", "gfx900", "gfx1030", "gfx1201"].map(|name| Target::find(name).unwrap());
    for setting in targets.into_iter().flat_map(Setting::all) {
        let found = words(&run(&setting.compile(&words(spirv)).unwrap(), 1, &buffers, &[]).unwrap());
        assert_eq!(found, Vec::from_iter((0..INVOCATIONS).flat_map(expected)), "{setting}");
    }
}

#[test]
fn four_consecutive_invocations_share_derivatives() {
    check(ROWS, 2);
}

#[test]
fn a_square_of_invocations_shares_derivatives() {
    check(SQUARES, WIDTH);
}

#[test]
fn agx_refuses_them() {
    let error = Setting::all(Target::Agx)[0].compile(&words(ROWS)).unwrap_err();
    assert!(error.contains("derivatives outside fragment shaders"), "{error}");
}
