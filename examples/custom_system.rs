//! Adds a system of one's own to the pipeline.
//!
//! This one makes all float arithmetic exact, as a game that runs its simulation in lockstep would want: no
//! multiplication is then fused with an addition. Try `cargo run --example custom_system -- samples`.

use shaderkiln::engine::ir::{Modifiers, Opcode, Traits};
use shaderkiln::engine::{Inst, Shader, System};
use shaderkiln::inputs::{Buffers, LoadOptions, Loader, Search};
use shaderkiln::{Compiler, Options, Pipeline, Result};

struct ExactFloats;

impl System for ExactFloats {
    const NAME: &'static str = "exact-floats";
    type Query<'a> = (&'a Opcode, &'a mut Modifiers);
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        shader.query::<Inst, Self::Query<'_>>(|_, (opcode, modifiers)| {
            *modifiers = *modifiers | Modifiers::EXACT.when(opcode.op.is(Traits::FLOAT));
        });
        Ok(())
    }
}

/// The pipeline's instructions without the system, and with it.
fn instructions(pipeline: &Pipeline) -> Result<[u32; 2]> {
    let count = |compiler: &Compiler| -> Result<u32> {
        let shaders = compiler.compile(pipeline).remove(0)?;
        Ok(shaders.iter().map(|shader| shader.statistics.instructions).sum())
    };
    let mut compiler = Compiler::new(Options::default());
    let plain = count(&compiler)?;
    compiler.add_system_after("lower", ExactFloats)?;
    Ok([plain, count(&compiler)?])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (loader, mut buffers) = (Loader::new(LoadOptions::default()), Buffers::default());
    for job in Search::new(std::env::args().skip(1)) {
        for found in loader.load(&job, &mut buffers).pipelines {
            let [plain, exact] = instructions(&found.pipeline?)?;
            println!("{}: {plain} instructions, or {exact} with exact floats", found.name);
        }
    }
    Ok(())
}

#[test]
#[cfg(feature = "glslang")]
fn exact_floats_are_not_fused() {
    let job = Search::new([concat!(env!("CARGO_MANIFEST_DIR"), "/samples/lit.frag")]).next().unwrap();
    let found = Loader::new(LoadOptions::default()).load(&job, &mut Buffers::default()).pipelines.remove(0);
    let [plain, exact] = instructions(&found.pipeline.unwrap()).unwrap();
    assert!(exact > plain + 10, "{plain} and {exact}");
}
