//! However a shader gets through the compiler, the result is the same.

use crate::{compile, pipelines, validating};
use shaderkiln::engine::Batch;
use shaderkiln::{CompiledShader, Compiler, Options, Stretch, Target};

fn elves(shaders: &[CompiledShader]) -> Vec<Vec<u8>> {
    shaders.iter().map(CompiledShader::elf).collect()
}

#[test]
fn a_group_gives_the_bytes_of_each_pipeline_alone_and_keeps_a_failure_apart() {
    let targets = ["gfx900", "gfx1100"].map(|name| shaderkiln::Target::find(name).unwrap()).to_vec();
    let (compiler, mut pipelines) = (Compiler::new(shaderkiln::Options { targets, ..validating() }), pipelines());
    let mut broken = pipelines[0].clone();
    broken.1.stages[0].spirv = broken.1.stages[0].spirv[..9].into();
    pipelines.insert(1, broken);
    let all: Vec<_> = pipelines.iter().map(|(_, pipeline)| pipeline).cycle().take(40).collect();
    let bytes = |targets: Vec<shaderkiln::Result<Vec<CompiledShader>>>| -> Vec<shaderkiln::Result<Vec<_>>> {
        targets.into_iter().map(|shaders| Ok(shaders?.iter().map(CompiledShader::elf).collect())).collect()
    };
    for (index, (compiled, pipeline)) in compiler.compile_all(&all).into_iter().zip(&all).enumerate() {
        assert_eq!(compiled.targets[1].is_err(), index % pipelines.len() == 1);
        assert!(bytes(compiled.targets) == bytes(compiler.compile(pipeline)));
    }
}

#[test]
fn a_batch_gives_the_bytes_of_each_shader_alone() {
    let (compiler, pipelines) = (Compiler::new(validating()), pipelines());
    let alone: Vec<CompiledShader> = pipelines.iter().flat_map(|(_, pipeline)| compile(&compiler, pipeline)).collect();

    let mut batch = Batch::default();
    let copies = pipelines.iter().cycle().take(pipelines.len() * 8);
    let shaders = copies.flat_map(|(_, pipeline)| compiler.prepare(pipeline).unwrap());
    let ids: Vec<_> = shaders.map(|shader| batch.insert(shader)).collect();
    let Stretch { schedule, run } = &compiler.back_ends()[0];
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    pool.install(|| schedule.systems().for_each(|system| batch.run(system, run)));

    assert_eq!(ids.len(), alone.len() * 8);
    for (id, expected) in ids.into_iter().zip(alone.iter().cycle()) {
        let shader = CompiledShader::take(&mut batch.remove(id).unwrap().unwrap(), compiler.options().targets[0]);
        assert_eq!((shader.elf(), shader.statistics), (expected.elf(), expected.statistics));
        assert!(batch.get(id).is_none());
    }
}

#[test]
fn what_a_thread_compiled_before_changes_nothing() {
    for force_spills in [false, true] {
        let (compiler, pipelines) = (Compiler::new(Options { force_spills, ..Options::default() }), pipelines());
        for (name, pipeline) in pipelines.iter().chain(pipelines.iter().rev()) {
            let on_fresh_thread =
                std::thread::scope(|scope| scope.spawn(|| compile(&compiler, pipeline)).join().unwrap());
            assert_eq!(elves(&compile(&compiler, pipeline)), elves(&on_fresh_thread), "{name}");
        }
    }
}

#[test]
fn several_targets_at_once_give_the_bytes_of_each_alone() {
    let targets = ["gfx900", "gfx1030", "gfx803"].map(|name| Target::find(name).unwrap());
    let for_targets = |targets: &[Target]| Compiler::new(Options { targets: targets.to_vec(), ..validating() });
    let (together, apart) = (for_targets(&targets), targets.map(|target| for_targets(&[target])));
    for (name, pipeline) in pipelines() {
        for (shaders, alone) in together.compile(&pipeline).into_iter().zip(&apart) {
            assert_eq!(elves(&shaders.unwrap()), elves(&compile(alone, &pipeline)), "{name}");
        }
    }
}

#[cfg(feature = "glslang")]
#[test]
fn matrix_products_do_not_depend_on_the_other_targets() {
    use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader};
    let source = "#version 450
        layout(binding = 0) uniform Camera { mat4 p, v, m; uint count; };
        layout(binding = 1) buffer Data { vec4 data[]; };
        void main() {
            mat4 all = p * v * m;
            vec4 bias = sqrt(data[gl_GlobalInvocationID.x]);
            for (uint i = 0; i < count; i++) data[i] = all * (data[i] + bias);
        }";
    let job = Job::from_memory("a", [("a.comp", source)]);
    let loaded = Loader::new(LoadOptions::default()).load(&job, &mut Buffers::default());
    let pipeline = loaded.pipelines[0].pipeline.as_ref().unwrap();
    let last_of = |names: &[&str]| {
        let targets = names.iter().map(|name| Target::find(name).unwrap()).collect();
        let compiler = Compiler::new(Options { targets, keep_ir: true, ..validating() });
        let shader = compiler.compile(pipeline).pop().unwrap().unwrap().remove(0);
        (shader.elf(), shader.ir)
    };
    assert_eq!(last_of(&["agx-g13", "gfx1030"]), last_of(&["gfx1030"]));
    assert_eq!(last_of(&["gfx1030", "agx-g13"]), last_of(&["agx-g13"]));
}
