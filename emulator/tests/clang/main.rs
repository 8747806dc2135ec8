//! Calibrates the emulator and the machine-code checker on code that kiln did not make. Clang's kernels must compute
//! what the same C does on the host, and pass the checker.

mod images;
mod scene;
mod toolchain;

use kiln_amd_check::{Finding, Problem, check};
use kiln_amd_isa::{Device, Instruction, Op, Program, WaitCounts};
use kiln_emulator::{Error, Fault, Options, Resources, amd};
use toolchain::{GROUP, Kernels, RESULTS, THREADS};

/// As integers, as floats, as pairs of halves and as the high words of doubles.
const EDGES: [u32; 20] = [
    0,
    1,
    31,
    0x7fff_ffff,
    0x8000_0000,
    0xffff_ffff,
    0x3f80_0000,
    0xbf00_0000,
    0x7f80_0000,
    0xff80_0000,
    0x7f7f_ffff,
    0x0080_0000,
    0x807f_ffff,
    0x7ff0_0000,
    0x7fef_ffff,
    0x0008_0000,
    0x7c00_0001,
    0x3c00_fbff,
    0x4049_0fdb,
    0x3ff8_0000,
];

fn input() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(3);
    let word = |_| EDGES.get(random.usize(..3 * EDGES.len())).copied().unwrap_or(random.u32(..));
    (0..8 * THREADS).map(word).flat_map(u32::to_le_bytes).collect()
}

fn emulate(program: &Program) -> Result<Vec<u8>, Error> {
    let mut resources = Resources::default();
    let [input, output] = [input(), vec![0; 4 * RESULTS * THREADS]].map(|bytes| resources.add_buffer(bytes));
    let arguments = resources.add_buffer([input.address.to_le_bytes(), output.address.to_le_bytes()].concat());
    // Unbounded records of one dword, interleaved over 64 lanes.
    let scratch_descriptor = 0x00e8_0000_ffff_ffff_u64;
    resources.push_constants = [arguments.address.to_le_bytes(), scratch_descriptor.to_le_bytes()].concat();
    amd::dispatch(program, [THREADS as u32 / GROUP, 1, 1], &mut resources, &mut Options::default())?;
    Ok(resources.bytes(output)?.to_vec())
}

fn difference(got: &[u8], expected: &[u8]) -> Option<String> {
    let pairs = got.as_chunks().0.iter().zip(expected.as_chunks().0).map(|(a, b)| [*a, *b].map(u32::from_le_bytes));
    let (index, [got, expected]) = pairs.enumerate().find(|(_, [got, expected])| got != expected)?;
    Some(format!("result {} of thread {} is {got:#x}, not {expected:#x}", index % RESULTS, index / RESULTS))
}

/// The program with each chosen instruction in turn replaced by one that does nothing but take a wait state.
fn mutants(program: &Program, is_chosen: impl Fn(&Instruction) -> bool) -> Vec<Program> {
    const S_NOP_0: u32 = 0xbf80_0000;
    let (words, mut at, mut mutants) = (program.words(), 0, Vec::new());
    while at < words.len() {
        let (instruction, length) = kiln_amd_isa::decode(&words[at..], program.device).unwrap();
        if is_chosen(&instruction) {
            let mut mutant = program.clone();
            mutant.code[4 * at..][..4].copy_from_slice(&S_NOP_0.to_le_bytes());
            mutants.push(mutant);
        }
        at += length;
    }
    mutants
}

/// Clang 22 is older than the two rules about VOPD, which the checker applies last.
fn finding(program: &Program) -> Option<Finding> {
    use kiln_amd_isa::Hazard::{DualOverwritesSource, DualSourceParity};
    let is_known =
        |finding: &Finding| !matches!(finding.problem, Problem::Hazard(DualSourceParity | DualOverwritesSource));
    check(program).err().filter(is_known)
}

fn failure(program: &Program, expected: &[u8]) -> Option<String> {
    let wrong = emulate(program).map_or_else(|error| Some(error.to_string()), |got| difference(&got, expected));
    wrong.or(finding(program).map(|finding| finding.to_string()))
}

fn calibrate(chip: &str, wave_size: u32) {
    let (device, folder) = (Device::find(chip).unwrap(), tempfile::tempdir().unwrap());
    if device.graphics {
        images::are_read_and_written(device, wave_size, folder.path());
        scene::draws_right(device, wave_size, folder.path());
    }
    let kernels = Kernels::build(device, wave_size, folder.path());
    let results = toolchain::native_results(device, wave_size, &input(), folder.path());
    assert_eq!(results.len(), 14);
    let failures = results
        .iter()
        .filter_map(|(name, expected)| Some(format!("{name}: {}", failure(&kernels.program(name), expected)?)));
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));

    // In straight code, clang waits only where it must.
    let unwaited =
        mutants(&kernels.program("integers"), |instruction| WaitCounts::of(instruction, device.generation).is_some());
    assert!(unwaited.len() >= 2);
    for mutant in unwaited {
        assert!(matches!(emulate(&mutant).unwrap_err().fault(), Some(Fault::MissingWait { .. })));
        assert!(matches!(check(&mutant).unwrap_err().problem, Problem::MissingWait { .. }));
    }

    // Clang cures more than it must, so only some of its cures are missed.
    let is_cure = |instruction: &Instruction| {
        instruction.op == Op::s_waitcnt_depctr || instruction.op == Op::s_nop && instruction.immediate() > 0
    };
    let uncured: Vec<_> =
        results.iter().flat_map(|(name, _)| mutants(&kernels.program(name), is_cure).into_iter().take(8)).collect();
    let caught = uncured
        .iter()
        .filter(|mutant| matches!(finding(mutant), Some(Finding { problem: Problem::Hazard(_), .. })))
        .count();
    assert!(caught * 4 >= uncured.len(), "{caught} of {}", uncured.len());
}

macro_rules! chips {
    ($($test:ident: $chip:literal, $wave_size:literal;)*) => {$(
        #[test]
        fn $test() {
            calibrate($chip, $wave_size);
        }
    )*};
}

chips! {
    gfx600: "gfx600", 64;
    gfx701: "gfx701", 64;
    gfx803: "gfx803", 64;
    gfx900: "gfx900", 64;
    gfx906: "gfx906", 64;
    gfx90a: "gfx90a", 64;
    gfx1010_wave32: "gfx1010", 32;
    gfx1030_wave32: "gfx1030", 32;
    gfx1030_wave64: "gfx1030", 64;
    gfx1100_wave32: "gfx1100", 32;
    gfx1100_wave64: "gfx1100", 64;
    gfx1150_wave32: "gfx1150", 32;
    gfx1201_wave32: "gfx1201", 32;
    gfx1201_wave64: "gfx1201", 64;
}
