//! Times the Rust library for `run.py`. The arguments are a folder of SPIR-V, a small module, and the repeats.

use shaderkiln::batch::{Batch, thread_pool};
use shaderkiln::inputs::{Job, LoadOptions, Loader, Search};
use shaderkiln::{Compiler, Options};
use std::ops::ControlFlow;
use std::time::Instant;

/// A Rust program chooses its own allocator. This is the command's.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn times<T>(count: usize, work: impl Fn() -> T) -> Vec<f64> {
    let time = |_| {
        let start = Instant::now();
        let _results = work();
        start.elapsed().as_secs_f64()
    };
    (0..count).map(time).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, folder, small, repeats] = &Vec::from_iter(std::env::args())[..] else {
        return Err("benches/jobs/run.py runs this".into());
    };
    let (compiler, loader) = (Compiler::new(Options::default()), Loader::new(LoadOptions::default()));
    let (pool, repeats, small) = (thread_pool(0)?, repeats.parse()?, std::fs::read(small)?);
    let batch = Batch { pool: Some(&pool), reuse: false, ..Batch::new(&compiler, &loader) };
    let files = std::fs::read_dir(folder)?.map(|entry| std::fs::read(entry?.path())).collect::<Result<Vec<_>, _>>()?;
    let job = |bytes: &Vec<u8>| Job::from_memory("shader", [("shader.spv", &bytes[..])]);
    let go_on = |_| ControlFlow::Continue(());
    let reports = batch.collect(files.iter().map(job), go_on)?;
    let measured = serde_json::json!({
        "shaders": reports.iter().flat_map(|report| report.shaders()).count(),
        "files": times(repeats, || batch.collect(Search::new([folder]), go_on)),
        "memory": times(repeats, || batch.collect(files.iter().map(job), go_on)),
        "small": times(1000, || batch.compile_one(job(&small)).expect("it compiles")),
    });
    println!("{measured}");
    Ok(())
}
