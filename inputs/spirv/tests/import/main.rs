//! Tests of the importer on modules that are assembled here.

mod bad_input;
#[path = "../common/mod.rs"]
mod common;
mod control_flow;
mod floats;
mod storage;

use common::assembler::{assemble, compute_shader};
use kiln_engine::pipeline::Stage;
use kiln_engine::{Result, Shader};

/// A compute shader whose code starts with the buffer's first word in `%x`, and with pointers to its first two.
fn module(decorations: &str, declarations: &str, code: &str) -> String {
    let main = format!(
        "%main = OpFunction %void None %action; %start = OpLabel
        %first = OpAccessChain %word_pointer %data %0 %0; %second = OpAccessChain %word_pointer %data %0 %1
        %x = OpLoad %uint %first; %is_small = OpULessThan %bool %x %3
        {code}
        OpReturn; OpFunctionEnd"
    );
    compute_shader(decorations, declarations, &main)
}

fn import_text(stage: Stage, text: &str) -> Result<Shader> {
    common::import(&common::source(stage, &assemble(text)))
}

fn compute(decorations: &str, declarations: &str, code: &str) -> Shader {
    import_text(Stage::Compute, &module(decorations, declarations, code)).unwrap()
}

/// The buffer's second word after a run on `x`.
fn result(shader: &Shader, x: u32) -> u32 {
    common::interpreter::run(shader, &[x, 0, 0, 0])[1]
}

/// The names of the shader's markers and effects, in order.
fn outline(shader: &Shader) -> String {
    let ops = shader.order.iter().map(|&inst| shader.op(inst));
    let names: Vec<_> = ops.filter(|op| !op.is(kiln_engine::ir::Traits::REMOVABLE)).map(|op| op.name()).collect();
    names.join(" ")
}
