//! Time and memory per instruction for each shape of shader that makes compilers superlinear, at two sizes. Linux only.
//!
//!     cargo bench --bench growth -- [TARGET] [SHAPE]
//!
//! Each figure comes from a process of its own. The shaders are left in `target/tmp/growth`, for profiling.

use kiln_generator::{SHAPES, Shape};
use shaderkiln::pipeline::{Stage, StageSource};
use shaderkiln::{Compiler, Options, Pipeline, Target};
use std::path::Path;
use std::process::Command;

/// Makes the process measure the shape at this size.
const SIZE_VARIABLE: &str = "KILN_GROWTH_SIZE";
/// The kernel counts a thread's time in ticks, so a figure needs many.
const LEAST_NANOSECONDS: u64 = 250_000_000;

/// The number after `label` in a file of `/proc`.
fn figure(file: &str, label: &str) -> u64 {
    let text = std::fs::read_to_string(file).expect("this is Linux");
    text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok()).expect(label)
}

fn compute(spirv: Vec<u32>) -> Pipeline {
    let source = StageSource { stage: Stage::Compute, spirv: spirv.into(), entry: None, specialization: Vec::new() };
    Pipeline { stages: vec![source], ..Pipeline::default() }
}

/// A shape can be too large for a target.
fn give_up<T>(error: shaderkiln::Error) -> T {
    eprintln!("{error}");
    std::process::exit(1)
}

/// Prints the instructions, the nanoseconds and bytes for each, and the slowest system with its share.
fn measure(shape: &Shape, size: u32, target: Target) {
    let (pipeline, folder) = (compute(shape.spirv(size)), Path::new(env!("CARGO_TARGET_TMPDIR")).join("growth"));
    let bytes: Vec<_> = pipeline.stages[0].spirv.iter().flat_map(|word| word.to_le_bytes()).collect();
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("{}-{size}.comp.spv", shape.name)), &bytes).unwrap();
    let compiler = Compiler::new(Options { targets: vec![target], time_passes: true, ..Options::default() });
    let compile = |pipeline| compiler.compile(pipeline).remove(0).unwrap_or_else(give_up).remove(0);
    let smallest = compute(shape.spirv(8));
    compile(&smallest);
    let resident = figure("/proc/self/status", "VmRSS:");
    let instructions = compile(&pipeline).statistics.instructions;
    let memory = (figure("/proc/self/status", "VmHWM:") - resident) << 10;
    let clock = || figure("/proc/thread-self/schedstat", "");
    let (start, mut runs) = (clock(), 0);
    while clock() - start < LEAST_NANOSECONDS {
        compile(&pipeline);
        runs += 1;
    }
    // An array's elements stand in for the instructions that it does not need.
    let (time, count) = ((clock() - start) / runs, u64::from(instructions.max(size)));
    let timings = compiler.timings();
    let total: f64 = timings.iter().map(|(_, time)| time.as_secs_f64()).sum();
    let (slowest, share) = timings.iter().max_by_key(|(_, time)| *time).unwrap();
    println!("{count} {} {} {slowest} {:.0}%", time / count, memory / count, 100.0 * share.as_secs_f64() / total);
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let target = words.first().map_or_else(Target::default, |name| Target::find(name).unwrap());
    let mut shapes = SHAPES.iter().filter(|shape| words.get(1).is_none_or(|name| name == shape.name));
    if let Ok(size) = std::env::var(SIZE_VARIABLE) {
        return measure(shapes.next().unwrap(), size.parse().unwrap(), target);
    }
    println!("{:22}{:>18}{:>22}{:>22}  slowest system", "shape", "instructions", "ns each", "bytes each");
    for shape in shapes {
        let [small, large] = [shape.large / 10, shape.large].map(|size| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            let output =
                command.args([&target.name(), shape.name]).env(SIZE_VARIABLE, size.to_string()).output().unwrap();
            let text = |bytes| String::from_utf8(bytes).unwrap();
            let row = Vec::from_iter(text(output.stdout).split_whitespace().map(String::from));
            if output.status.success() { Ok(row) } else { Err(text(output.stderr)) }
        });
        let (small, large) = match (small, large) {
            (Ok(small), Ok(large)) => (small, large),
            (Err(message), _) | (_, Err(message)) => {
                println!("{:22}{}", shape.name, message.trim());
                continue;
            }
        };
        let growth = |column: usize| {
            let [before, after] = [&small, &large].map(|row| row[column].parse::<f64>().unwrap());
            format!("{before:8}{after:8}{:5.1}x", after / before)
        };
        println!("{:22}{:>9}{:>9}{}{}  {}", shape.name, small[0], large[0], growth(1), growth(2), large[3..].join(" "));
    }
}
