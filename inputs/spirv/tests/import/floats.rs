use crate::{compute, result};

/// The bits of the float `%out` that `code` makes of the float `%in`.
fn apply(decorations: &str, code: &str, input: f32) -> u32 {
    let decorations = format!("%glsl = OpExtInstImport \"GLSL.std.450\"; {decorations}");
    let declarations = "%float = OpTypeFloat 32; %zero = OpConstant %float 0.0; %one = OpConstant %float 1.0
        %pair = OpTypeStruct %float %float";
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

#[test]
fn modf_preserves_specials_where_it_must() {
    let modf = spirv::GlslStd450Op::ModfStruct as u32;
    let code = format!("%parts = OpExtInst %pair %glsl {modf} %in; %out = OpCompositeExtract %float %parts 0");
    for strict in ["OpExecutionMode %main SignedZeroInfNanPreserve 32", "OpDecorate %parts FPFastMathMode 0"] {
        for (input, fraction) in [(f32::INFINITY, 0f32), (f32::NEG_INFINITY, -0.0), (-2.0, -0.0), (-2.5, -0.5)] {
            assert_eq!(apply(strict, &code, input), fraction.to_bits(), "{strict}: {input}");
        }
    }
}

#[test]
fn ldexp_reads_all_of_a_64_bit_exponent() {
    let ldexp = spirv::GlslStd450Op::Ldexp as u32;
    for (low, expected) in [(0, 0f32), (-2i32 as u32, 0.75)] {
        let declarations = "%float = OpTypeFloat 32; %three = OpConstant %float 3.0; %long = OpTypeInt 64 1
            %halves = OpTypeVector %uint 2; %ones = OpConstant %uint 4294967295";
        let code = format!(
            "%both = OpCompositeConstruct %halves %x %ones; %exponent = OpBitcast %long %both
            %out = OpExtInst %float %glsl {ldexp} %three %exponent; %bits = OpBitcast %uint %out; OpStore %second %bits"
        );
        let module = compute("%glsl = OpExtInstImport \"GLSL.std.450\"", declarations, &code);
        assert_eq!(result(&module, low), expected.to_bits());
    }
}

#[test]
fn the_core_fma_rounds_once() {
    let code = "%square = OpFMul %float %in %in; %minus = OpFNegate %float %square
        %out = OpFmaKHR %float %in %in %minus";
    let input = 1.0 + f32::EPSILON;
    assert_eq!(apply("", code, input), (f32::EPSILON * f32::EPSILON).to_bits());
}
