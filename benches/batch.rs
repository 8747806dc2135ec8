//! Holds 5,000 shaders in one batch, and runs each back-end system over all of them in parallel:
//! `cargo bench --bench batch -- PATH...`.

mod corpus;

use shaderkiln::amd::{Amd, isa::Device, validate::Validate};
use shaderkiln::engine::system::AnySystem;
use shaderkiln::engine::{Batch, ShaderId};
use shaderkiln::{CompiledShader, Compiler, Options, Stretch};
use std::time::Instant;

const SHADERS: usize = 5000;
/// The systems after which the whole batch is validated.
const VALIDATED: [&str; 2] = ["allocate-registers", "encode"];

fn main() {
    let compiler = Compiler::new(Options::default());
    let corpus = corpus::load(&compiler);
    // An even spread over a large corpus.
    let pipelines = corpus.iter().step_by((corpus.len() * 2 / SHADERS).max(1)).cycle();
    let shaders = pipelines.flat_map(|pipeline| compiler.prepare(pipeline).expect("it compiled before"));
    let mut batch = Batch::default();
    let ids: Vec<ShaderId> = shaders.take(SHADERS).map(|shader| batch.insert(shader)).collect();

    let Stretch { schedule, run } = &compiler.back_ends()[0];
    let validator = Validate(Amd { device: Device::find("gfx1030").expect("it is the default") });
    println!("{} shaders on {} threads\n\nsystem                     ms", batch.len(), rayon::current_num_threads());
    let mut timed = |system: &dyn AnySystem| {
        let start = Instant::now();
        batch.run(system, run);
        println!("{:20} {:8.2}", system.name(), start.elapsed().as_secs_f64() * 1e3);
    };
    for system in schedule.systems() {
        timed(system);
        if VALIDATED.contains(&system.name()) {
            timed(&validator);
        }
    }
    let target = compiler.options().targets[0];
    let take =
        |id| CompiledShader::take(&mut batch.remove(id).expect("it was inserted").expect("it compiled before"), target);
    let instructions: u64 = ids.into_iter().map(take).map(|shader| u64::from(shader.statistics.instructions)).sum();
    println!("\n{instructions} instructions");
}
