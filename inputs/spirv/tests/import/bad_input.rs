use crate::common::assembler::assemble;
use crate::common::mutation::survive_damage;
use crate::common::random_programs::Program;
use crate::common::{import, source};
use crate::storage::{ARRAYS, TABLE_READS, VERTEX};
use crate::{import_text, module};
use kiln_engine::error::ErrorKind::{self, Invalid, Limit, Unsupported};
use kiln_engine::pipeline::Stage;

#[track_caller]
fn refuses(outcome: kiln_engine::Result<kiln_engine::Shader>, kind: ErrorKind, cause: &str) {
    let error = outcome.err().expect("an error");
    assert!(error.kind() == kind && error.message().contains(cause), "{error}");
}

#[test]
fn damaged_modules_give_errors_or_valid_ir() {
    survive_damage(Stage::Vertex, &assemble(VERTEX), 2000);
    survive_damage(Stage::Compute, &assemble(&module("", ARRAYS, TABLE_READS)), 2000);
    (0..10).for_each(|seed| survive_damage(Stage::Compute, &Program::new(seed).module(), 200));
}

#[test]
fn a_bad_header_is_named() {
    let with = |index: usize, word| {
        let mut words = assemble(VERTEX);
        words[index] = word;
        import(&source(Stage::Vertex, &words))
    };
    refuses(with(0, 0), Invalid, "not a SPIR-V module");
    refuses(with(1, 0x2_0000), Unsupported, "version 2.0");
    refuses(with(3, u32::MAX), Limit, "ids");
    refuses(with(3, 2), Invalid, "id bound");
    refuses(with(5, 17), Invalid, "word 5 has a wrong length");
}

#[test]
fn a_wrong_length_is_named_before_the_nonsense_that_follows_it() {
    let mut words = assemble(VERTEX);
    // A name that has lost its operands, which then read as a type with the id zero and as an empty instruction.
    words.splice(5..5, [1 << 16 | 5, 2 << 16 | 19, 0, 0]);
    refuses(import(&source(Stage::Vertex, &words)), Invalid, "word 8 has a wrong length");
}

#[test]
fn unsupported_features_are_named() {
    for (capability, feature) in [
        ("CooperativeMatrixNV", "NVIDIA's cooperative matrices"),
        ("RayQueryKHR", "ray queries"),
        ("DescriptorHeapEXT", "descriptor heaps"),
        ("UntypedPointersKHR", "untyped pointers"),
        ("LongVectorEXT", "long vectors"),
        ("Shader64BitIndexingEXT", "64-bit indices"),
        ("Float8EXT", "8-bit floats"),
        ("GeometryShaderPassthroughNV", "passthrough geometry shaders"),
        ("SampleMaskOverrideCoverageNV", "override the coverage"),
    ] {
        refuses(import_text(Stage::Vertex, &format!("OpCapability {capability}; {VERTEX}")), Unsupported, feature);
    }
    refuses(import_text(Stage::Mesh, &VERTEX.replace("Vertex", "MeshNV")), Unsupported, "mesh shaders");
    let relative = VERTEX.replace("%position Invariant", "%position ViewportRelativeNV");
    refuses(import_text(Stage::Vertex, &relative), Unsupported, "relative to the viewport");
    refuses(import_text(Stage::Fragment, VERTEX), Invalid, "no frag entry point");
}

#[test]
fn bad_code_is_named_with_its_place() {
    let code = |code: &str| import_text(Stage::Compute, &module("", "", code));
    refuses(code("%sum = OpIAdd %uint %x %true"), Invalid, "OpIAdd at word");
    refuses(code("OpStore %first %later"), Invalid, "defined before this use");
    refuses(code("%plain = OpVariable %uint Function"), Invalid, "not a pointer type");
    refuses(code("%again = OpFunctionCall %void %main"), Invalid, "calls itself");
    refuses(code("OpBranch %circle; %circle = OpLabel; OpBranch %circle; %end = OpLabel"), Invalid, "not structured");
    refuses(code("%sum = OpGroupIAdd %uint %2 0 %x"), Unsupported, "more or less than a subgroup");
    refuses(code("OpBeginInvocationInterlockEXT"), Unsupported, "OpBeginInvocationInterlockEXT");
}

#[test]
fn small_modules_cannot_ask_for_huge_work() {
    let huge = "%many = OpConstant %uint 4000000000; %array = OpTypeArray %uint %many; %null = OpConstantNull %array";
    refuses(
        import_text(Stage::Compute, &module("", huge, "%one = OpCompositeExtract %uint %null 5")),
        Limit,
        "scalars",
    );

    let level = |n| format!("%t{} = OpTypeStruct %t{n};", n + 1);
    let nested = format!("%t0 = OpTypeStruct %uint; {}", (0..300).map(level).collect::<String>());
    refuses(import_text(Stage::Compute, &module("", &nested, "%any = OpUndef %t300")), Limit, "nesting in a type");

    let function = |n: u32| {
        let calls = format!("%a{n} = OpFunctionCall %void %f{0}; %b{n} = OpFunctionCall %void %f{0}", n + 1);
        format!(
            "%f{n} = OpFunction %void None %action; %l{n} = OpLabel; {}; OpReturn; OpFunctionEnd;",
            if n < 60 { &calls } else { "" }
        )
    };
    let doubling =
        module("", "", "%all = OpFunctionCall %void %f0") + ";" + &(0..=60).map(function).collect::<String>();
    refuses(import_text(Stage::Compute, &doubling), Limit, "after inlining");
}
