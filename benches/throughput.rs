//! Throughput of the library on shaders in memory, and the time of each pass: `cargo bench --bench throughput -- PATH...`.

mod corpus;

use rayon::prelude::*;
use shaderkiln::{Compiler, Options, Pipeline};
use std::time::Instant;

/// A small corpus is repeated until it has this many pipelines.
const LEAST_PIPELINES: usize = 4000;
const CHUNK: usize = 16;
const RUNS: usize = 3;

/// The shaders and their instructions.
fn compile_all(compiler: &Compiler, pipelines: &[&Pipeline]) -> (usize, u64) {
    let count = |chunk: &[&Pipeline]| {
        let all = compiler.compile_all(chunk).into_iter();
        let shaders = all.flat_map(|mut compiled| compiled.targets.remove(0).expect("it compiled before"));
        shaders.fold((0, 0), |sum, shader| (sum.0 + 1, sum.1 + u64::from(shader.statistics.instructions)))
    };
    pipelines.par_chunks(CHUNK).with_max_len(1).map(count).reduce(|| (0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
}

fn main() {
    let compiler = Compiler::new(Options::default());
    let corpus = corpus::load(&compiler);
    let pipelines: Vec<&Pipeline> = corpus.iter().cycle().take(corpus.len().max(LEAST_PIPELINES)).collect();
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads start");

    println!("threads   shaders/s   ns/instruction");
    for threads in
        std::iter::successors(Some(1), |threads| Some(threads * 2)).take_while(|&n| n <= rayon::current_num_threads())
    {
        let pool = pool(threads);
        let timed = |_| {
            let start = Instant::now();
            (pool.install(|| compile_all(&compiler, &pipelines)), start.elapsed())
        };
        let ((shaders, instructions), time) = (0..RUNS).map(timed).min().expect("there are runs");
        let seconds = time.as_secs_f64();
        println!("{threads:7} {:11.0} {:16.1}", shaders as f64 / seconds, seconds * 1e9 / instructions as f64);
    }

    let compiler = Compiler::new(Options { time_passes: true, ..Options::default() });
    let (_, instructions) = pool(1).install(|| compile_all(&compiler, &pipelines));
    println!("\npass                 ns/instruction");
    for (name, time) in compiler.timings() {
        println!("{name:20} {:14.1}", time.as_nanos() as f64 / instructions as f64);
    }
}
