//! Cooperative matrices, against products worked out here. All values are whole numbers that no type rounds.

use crate::cases::words;
use crate::setting::{Setting, run};
use half::{bf16, f16};
use shaderkiln::pipeline::{Specialization, SpecializationValue, Stage, StageSource};
use shaderkiln::{Compiler, Options, Pipeline, Target};

/// Rows or columns in memory, and components in each.
const STRIDE: usize = 64;

type Encode = fn(i64) -> Vec<u8>;
const F32: Encode = |value| (value as f32).to_le_bytes().into();
const F16: Encode = |value| f16::from_f32(value as f32).to_le_bytes().into();
const BF16: Encode = |value| bf16::from_f32(value as f32).to_le_bytes().into();
const I32: Encode = |value| (value as i32).to_le_bytes().into();
const I8: Encode = |value| vec![value as u8];

/// The factors' and the sum's type for each `KIND` of the shader.
const KINDS: [(Encode, Encode); 8] =
    [(F16, F32), (F16, F16), (BF16, F32), (BF16, BF16), (BF16, F16), (I8, I32), (I8, I32), (F16, F32)];
const MIXED_SIGNS: usize = 5;
const SATURATING: usize = 6;

fn pipeline(kind: usize, [m, n, k]: [usize; 3], column_major: bool) -> Pipeline {
    let given = |(id, value)| Specialization { id, value: SpecializationValue::Bits(value as u64) };
    let specialization = (0..).zip([kind, m, n, k, column_major.into()]).map(given).collect();
    let spirv = words(include_bytes!("matrices/product.spv")).into();
    Pipeline {
        stages: vec![StageSource { stage: Stage::Compute, spirv, entry: None, specialization }],
        ..Pipeline::default()
    }
}

fn check(setting: &Setting, kind: usize, size @ [m, n, k]: [usize; 3], column_major: bool) {
    let mut random = fastrand::Rng::with_seed(kind as u64);
    let mut matrix =
        |range: std::ops::Range<i64>| (0..STRIDE * STRIDE).map(|_| random.i64(range.clone())).collect::<Vec<_>>();
    let (a, b, c) = match kind {
        MIXED_SIGNS => (matrix(-128..128), matrix(0..256), matrix(-1000..1000)),
        SATURATING => (matrix(-128..128), matrix(-128..128), matrix((1 << 31) - 9000..1 << 31)),
        _ => (matrix(-2..3), matrix(-1..2), matrix(-20..20)),
    };
    let at = |row, column| if column_major { column * STRIDE + row } else { row * STRIDE + column };
    let mut d = c.clone();
    for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
        let product: i64 = (0..k).map(|step| a[at(row, step)] * b[at(step, column)]).sum();
        let sum = &mut d[at(row, column)];
        *sum = if kind == SATURATING { (*sum + product).min(i32::MAX.into()) } else { 2 * product + *sum + 1 };
    }
    let name = format!("kind {kind}, {size:?}, column-major {column_major}, {setting}");
    let compiled = setting.compiler().compile(&pipeline(kind, size, column_major)).remove(0);
    let shader = compiled.unwrap_or_else(|error| panic!("{name}: {error}")).remove(0);
    assert!(shader.assembly().unwrap().contains("v_wmma_"), "{name}");
    let (factor, sum) = KINDS[kind];
    let buffers = [a.into_iter().chain(b).flat_map(factor).collect(), c.into_iter().flat_map(sum).collect()];
    let push = [0, 0, 0, 0, STRIDE as u32].map(u32::to_le_bytes).concat();
    let found = run(&shader, 1, &buffers, &push).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert!(found == d.into_iter().flat_map(sum).collect::<Vec<_>>(), "{name}");
}

fn settings(targets: &[&str]) -> Vec<Setting> {
    targets.iter().flat_map(|name| Setting::all(Target::find(name).unwrap())).collect()
}

#[test]
fn products_of_every_type_are_right() {
    for setting in settings(&["gfx1100", "gfx1150", "gfx1201"]) {
        for kind in 0..KINDS.len() {
            check(&setting, kind, [16; 3], false);
            check(&setting, kind, [16; 3], true);
        }
    }
}

#[test]
fn matrices_of_other_sizes_are_cut_into_tiles() {
    let sizes = [[4, 2, 1], [16, 8, 8], [32, 16, 32], [19, 33, 21], [3, 16, 7]];
    for setting in settings(&["gfx1100", "gfx1201"]).iter().filter(|setting| !setting.force_spills) {
        for (kind, (index, size)) in (0..KINDS.len()).flat_map(|kind| (0..).zip(sizes).map(move |size| (kind, size))) {
            check(setting, kind, size, (kind + index) % 2 == 0);
        }
    }
}

#[test]
fn each_of_several_targets_gets_its_own_layout_or_an_error() {
    let names = ["gfx1030", "gfx1201", "gfx1100", "agx-g13"];
    let compile = |names: &[&str]| {
        let targets = names.iter().map(|name| Target::find(name).unwrap()).collect();
        let results = Compiler::new(Options { targets, ..Options::default() }).compile(&pipeline(1, [16; 3], false));
        results.into_iter().map(|result| result.map(|shaders| shaders[0].elf()).map_err(|error| error.to_string()))
    };
    for (name, together) in names.into_iter().zip(compile(&names)) {
        assert_eq!(Some(&together), compile(&[name]).next().as_ref());
        let refusal = format!("cooperative matrices on {name}");
        assert_eq!(together.is_err_and(|message| message.contains(&refusal)), matches!(name, "gfx1030" | "agx-g13"));
    }
}
