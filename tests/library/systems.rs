//! Systems from outside the crate.

use crate::{pipelines, validating};
use shaderkiln::engine::error::ErrorKind;
use shaderkiln::engine::ir::{Op, Opcode};
use shaderkiln::engine::store::Code;
use shaderkiln::engine::{Batch, Block, RunOptions, Shader, System};
use shaderkiln::{Compiler, Error, Result};

/// Swaps the first instruction that has an operand from its own block with the one that defines it.
struct UseBeforeDefinition;

impl System for UseBeforeDefinition {
    const NAME: &'static str = "use-before-definition";
    type Query<'a> = &'a Code;
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        let insts = shader.insts(Block(0));
        let definition = |user: usize| {
            let first = *shader.operands(insts[user]).first()?;
            Some((user, insts.iter().position(|&inst| inst == shader.definition(first))?))
        };
        let (user, definition) = (0..insts.len()).find_map(definition).unwrap();
        shader.order.swap(user, definition);
        Ok(())
    }
}

#[test]
fn validation_names_the_system_and_prints_the_instruction() {
    let mut compiler = Compiler::new(validating());
    compiler.add_system_after("unroll", UseBeforeDefinition).unwrap();
    let error = compiler.compile(&pipelines()[0].1).remove(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert!(error.message().contains("after `use-before-definition`") && error.message().contains("`%"), "{error}");
}

#[test]
fn a_system_goes_only_after_one_that_exists() {
    let error = Compiler::new(validating()).add_system_after("polish", UseBeforeDefinition).unwrap_err();
    assert_eq!(error.message(), "there is no system called `polish`");
}

/// Refuses shaders with loops, and reads their order without having said so if it is sly.
struct NoLoops<const SLY: bool>;

impl<const SLY: bool> System for NoLoops<SLY> {
    const NAME: &'static str = "no-loops";
    type Query<'a> = &'a Opcode;
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        let insts = if SLY { shader.insts(Block(0)) } else { &shader.order };
        if insts.iter().any(|&inst| shader.op(inst) == Op::Loop) { Err(Error::unsupported("a loop")) } else { Ok(()) }
    }
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "undeclared read of")]
fn a_system_reads_only_what_it_declares() {
    let mut compiler = Compiler::new(validating());
    compiler.add_system_after("unroll", NoLoops::<true>).unwrap();
    compiler.compile(&pipelines()[0].1);
}

#[test]
fn a_batch_goes_on_past_a_shader_that_fails() {
    let (compiler, mut batch) = (Compiler::new(validating()), Batch::default());
    let shaders = pipelines().into_iter().flat_map(|(_, pipeline)| compiler.prepare(&pipeline).unwrap());
    let has_loop = |shader: &Shader| shader.order.iter().any(|&inst| shader.op(inst) == Op::Loop);
    let expected: Vec<_> = shaders.map(|shader| (has_loop(&shader), batch.insert(shader))).collect();
    batch.run(&NoLoops::<false>, &RunOptions::default());
    assert!(expected.iter().any(|&(fails, _)| fails) && expected.iter().any(|&(fails, _)| !fails));
    expected.into_iter().for_each(|(fails, id)| assert_eq!(batch.get(id).unwrap().is_err(), fails));
}
