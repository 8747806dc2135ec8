use crate::{compute, result};

/// The bits of the float `%out` that `code` makes of the float `%in`.
fn apply(decorations: &str, code: &str, input: f32) -> u32 {
    let decorations = format!("%glsl = OpExtInstImport \"GLSL.std.450\"; {decorations}");
    let declarations = "%float = OpTypeFloat 32; %zero = OpConstant %float 0.0; %one = OpConstant %float 1.0";
    let code = format!("%in = OpBitcast %float %x; {code}; %bits = OpBitcast %uint %out; OpStore %second %bits");
    result(&compute(&decorations, declarations, &code), input.to_bits())
}

#[test]
fn nclamp_turns_a_nan_into_its_lower_bound() {
    let (fract, clamp) = (spirv::GlslStd450Op::Fract as u32, spirv::GlslStd450Op::NClamp as u32);
    let code =
        format!("%unit = OpExtInst %float %glsl {fract} %in; %out = OpExtInst %float %glsl {clamp} %unit %zero %one");
    assert_eq!(apply("", &code, f32::NAN), 0);
}
