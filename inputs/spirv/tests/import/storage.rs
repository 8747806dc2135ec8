use crate::common::assembler::assemble;
use crate::common::{import, source};
use crate::{compute, import_text, module, result};
use kiln_engine::ir::*;
use kiln_engine::pipeline::{DescriptorKind, Specialization, SpecializationValue, Stage};
use kiln_engine::{Inst, Shader};

fn all(shader: &Shader, op: Op) -> Vec<Inst> {
    shader.order.iter().copied().filter(|&inst| shader.op(inst) == op).collect()
}

const OTHER_BUFFER: &str = "%other = OpVariable %block_pointer StorageBuffer";

#[test]
fn only_a_binding_that_nothing_writes_is_invariant() {
    let copy = "%from = OpAccessChain %word_pointer %other %0 %2; %word = OpLoad %uint %from; OpStore %second %word";
    let invariant_loads = |decorations: &str| all(&compute(decorations, OTHER_BUFFER, copy), Op::LoadInvariant).len();
    assert_eq!(invariant_loads("OpDecorate %other Binding 1"), 1);
    assert_eq!(invariant_loads("OpDecorate %other Binding 0"), 0);
    assert_eq!(invariant_loads("OpDecorate %other Binding 1; OpDecorate %other Aliased"), 0);
    assert_eq!(invariant_loads("OpDecorate %other Binding 1; OpDecorate %other Coherent"), 0);
    assert_eq!(invariant_loads("OpDecorate %other Binding 0; OpDecorate %other NonWritable"), 0);
    assert_eq!(
        invariant_loads("OpDecorate %other Binding 1; OpDecorate %other NonWritable; OpDecorate %other Aliased"),
        0
    );
}

#[test]
fn a_non_private_load_may_see_the_writes_of_other_shaders() {
    let non_private = spirv::MemoryAccess::NON_PRIVATE_POINTER.bits();
    let copy = format!(
        "%from = OpAccessChain %word_pointer %other %0 %2; %word = OpLoad %uint %from {non_private}
        OpStore %second %word"
    );
    assert!(all(&compute("OpDecorate %other Binding 1", OTHER_BUFFER, &copy), Op::LoadInvariant).is_empty());
}

#[test]
fn unused_bindings_are_declared_through_groups_too() {
    let decorations = "OpDecorate %group DescriptorSet 2; OpDecorate %group Binding 5; %group = OpDecorationGroup
        OpGroupDecorate %group %other";
    let declarations = "%blocks = OpTypeArray %block %3; %blocks_pointer = OpTypePointer StorageBuffer %blocks
        %other = OpVariable %blocks_pointer StorageBuffer";
    let resources = compute(decorations, declarations, "").info.resources;
    assert_eq!(resources[1..], [Resource { set: 2, binding: 5, kind: DescriptorKind::StorageBuffer, count: 3 }]);
}

pub const ARRAYS: &str = "%row = OpTypeArray %uint %3; %both = OpTypeStruct %uint %row
    %row_pointer = OpTypePointer Private %row; %both_pointer = OpTypePointer Private %both
    %private = OpTypePointer Private %uint; %table = OpConstantComposite %row %3 %1 %2
    %a = OpVariable %row_pointer Private; %b = OpVariable %row_pointer Private %table
    %mixed = OpVariable %both_pointer Private";

pub const TABLE_READS: &str = "OpStore %a %table
    %in_a = OpAccessChain %private %a %x; %in_b = OpAccessChain %private %b %x
    %from_a = OpLoad %uint %in_a; %from_b = OpLoad %uint %in_b; %sum = OpIAdd %uint %from_a %from_b
    OpStore %second %sum";

#[test]
fn a_constant_array_becomes_one_table() {
    let shader = compute("", ARRAYS, TABLE_READS);
    assert_eq!((shader.info.local_arrays.len(), &shader.info.constant_data[..]), (1, &[3, 1, 2][..]));
    assert_eq!([0, 1, 2].map(|x| result(&shader, x)), [6, 2, 4]);
}

#[test]
fn only_the_indexed_array_of_a_struct_is_a_local_array() {
    let code = "%plain = OpAccessChain %private %mixed %0; %indexed = OpAccessChain %private %mixed %1 %x
        OpStore %plain %2; OpStore %indexed %3
        %whole = OpLoad %both %mixed; %p = OpCompositeExtract %uint %whole 0; %q = OpCompositeExtract %uint %whole 1 2
        %sum = OpIAdd %uint %p %q; OpStore %second %sum";
    let shader = compute("", ARRAYS, code);
    assert_eq!((shader.info.local_slots.len(), result(&shader, 2)), (3, 5));
}

#[test]
fn variable_pointers_are_values() {
    let text = |other: &str| {
        let code = format!(
            "%far = OpAccessChain %word_pointer {other} %0 %2; %picked = OpSelect %word_pointer %is_small %first %far
            %next = OpPtrAccessChain %word_pointer %picked %1; OpStore %next %3"
        );
        let decorations = "OpDecorate %word_pointer ArrayStride 4; OpDecorate %other Binding 1";
        format!("OpCapability VariablePointers; {}", module(decorations, OTHER_BUFFER, &code))
    };
    let shader = import_text(Stage::Compute, &text("%data")).unwrap();
    assert_eq!(crate::common::interpreter::run(&shader, &[0; 4]), [0, 3, 0, 0]);
    assert_eq!(crate::common::interpreter::run(&shader, &[7; 4]), [7, 7, 7, 3]);
    assert!(import_text(Stage::Compute, &text("%other")).err().unwrap().message().contains("picks its binding"));
}

#[test]
fn an_array_of_pointers_can_be_indexed() {
    let declarations = "%pair = OpTypeArray %word_pointer %2; %pair_pointer = OpTypePointer Private %pair
        %element_pointer = OpTypePointer Private %word_pointer; %pointers = OpVariable %pair_pointer Private";
    let code = "%both = OpCompositeConstruct %pair %first %second; OpStore %pointers %both
        %element = OpAccessChain %element_pointer %pointers %x; %picked = OpLoad %word_pointer %element
        OpStore %picked %3";
    let text = format!("OpCapability VariablePointers; {}", module("", declarations, code));
    let shader = import_text(Stage::Compute, &text).unwrap();
    assert_eq!([0, 1].map(|x| result(&shader, x)), [0, 3]);
}

#[test]
fn a_long_index_past_the_sign_bit_of_a_word_goes_forward() {
    let declarations = "%long = OpTypeInt 64 0; %null = OpConstant %long 0 0; %far = OpConstant %long 2147483648 0
        %physical_block = OpTypePointer PhysicalStorageBuffer %block
        %physical_word = OpTypePointer PhysicalStorageBuffer %uint";
    let code = "%base = OpConvertUToPtr %physical_block %null
        %element = OpAccessChain %physical_word %base %0 %far; OpStore %element %x";
    let shader = compute("", declarations, code);
    assert_eq!(shader.constant(shader.operand(all(&shader, Op::Store)[0], 0)), Some(1 << 33));
}

#[test]
fn specialization_reaches_operations_and_sizes() {
    let decorations = "OpDecorate %given SpecId 7; OpDecorate %size BuiltIn WorkgroupSize";
    let declarations = "%given = OpSpecConstant %uint 4; %tripled = OpSpecConstantOp %uint IMul %given %3
        %triple = OpTypeVector %uint 3; %size = OpSpecConstantComposite %triple %given %2 %1";
    let mut source = source(Stage::Compute, &assemble(&module(decorations, declarations, "OpStore %second %tripled")));
    let mut given = |value| {
        source.specialization = vec![Specialization { id: 7, value }];
        import(&source).map(|shader| (shader.info.workgroup_size, result(&shader, 0)))
    };
    assert_eq!(given(SpecializationValue::Bits(5)), Ok(([5, 2, 1], 15)));
    assert_eq!(given(SpecializationValue::Text(" 0X10".into())), Ok(([16, 2, 1], 48)));
    for bad in ["0.5", "true", "4294967296"] {
        assert!(
            given(SpecializationValue::Text(bad.into())).unwrap_err().message().contains("specialization constant 7")
        );
    }
}

#[test]
fn a_product_that_may_be_reassociated_keeps_its_infinities() {
    let declarations = "%float = OpTypeFloat 32; %nought = OpConstant %float 0";
    let code = "%number = OpBitcast %float %x; %product = OpFMul %float %number %nought
        %bits = OpBitcast %uint %product; OpStore %second %bits";
    let products = |mode: u32| {
        all(&compute(&format!("OpDecorate %product FPFastMathMode {mode}"), declarations, code), Op::FMul).len()
    };
    // AllowContract and AllowReassoc; then with NSZ; then with NotNaN and NotInf too.
    assert_eq!([0x3_0000, 0x3_0004, 0x3_0007].map(products), [1, 1, 0]);
}

#[test]
fn a_long_chain_of_constants_needs_no_deep_stack() {
    let link = |n| format!("%c{} = OpSpecConstantOp %uint IAdd %c{n} %1;", n + 1);
    let chain = format!("%c0 = OpSpecConstant %uint 0; {}", (0..50_000).map(link).collect::<String>());
    assert_eq!(result(&compute("", &chain, "OpStore %second %c50000"), 0), 50_000);
}

pub const VERTEX: &str = "OpCapability Shader; OpMemoryModel Logical GLSL450
    OpEntryPoint Vertex %main \"main\" %in %unused %position %out
    OpDecorate %in Location 2; OpDecorate %unused Location 0; OpDecorate %out Location 1; OpDecorate %out Component 2
    OpDecorate %position BuiltIn Position; OpDecorate %position Invariant
    %void = OpTypeVoid; %action = OpTypeFunction %void; %float = OpTypeFloat 32; %int = OpTypeInt 32 1
    %vec4 = OpTypeVector %float 4; %vec2 = OpTypeVector %float 2; %one = OpConstant %int 1
    %in_vec4 = OpTypePointer Input %vec4; %in_int = OpTypePointer Input %int
    %out_vec4 = OpTypePointer Output %vec4; %out_vec2 = OpTypePointer Output %vec2; %out_float = OpTypePointer Output %float
    %in = OpVariable %in_vec4 Input; %unused = OpVariable %in_int Input
    %position = OpVariable %out_vec4 Output; %out = OpVariable %out_vec2 Output
    %main = OpFunction %void None %action; %start = OpLabel
    %v = OpLoad %vec4 %in; %square = OpFMul %vec4 %v %v; OpStore %position %square
    %x = OpCompositeExtract %float %v 0; %y = OpCompositeExtract %float %v 1; %sum = OpFAdd %float %x %y
    %second = OpAccessChain %out_float %out %one; OpStore %second %sum
    OpReturn; OpFunctionEnd";

#[test]
fn a_vertex_shader_declares_all_inputs_and_stores_what_it_writes() {
    let shader = import_text(Stage::Vertex, VERTEX).unwrap();
    let input = |location, components, kind| VertexInput { location, components, kind };
    assert_eq!(shader.info.vertex_inputs, [input(0, 1, ScalarKind::Sint), input(2, 4, ScalarKind::Float)]);
    let slots: Vec<_> =
        all(&shader, Op::StoreOutput).iter().map(|&inst| shader.immediate::<Varying>(inst).slot).collect();
    assert_eq!(slots, [128, 129, 130, 131, 7]);
}

#[test]
fn invariant_outputs_and_no_contraction_are_exact() {
    let exact = |text: &str| {
        let shader = import_text(Stage::Vertex, text).unwrap();
        [Op::FMul, Op::FAdd]
            .map(|op| all(&shader, op).iter().filter(|&&inst| shader.has(inst, Modifiers::EXACT)).count())
    };
    assert_eq!(exact(VERTEX), [4, 0]);
    assert_eq!(exact(&VERTEX.replace("%position Invariant", "%sum NoContraction")), [0, 1]);
}

#[test]
fn an_undefined_image_is_neither_read_nor_written() {
    let declarations =
        "%image = OpTypeImage %uint 0 0 0 0 2 0; %texel = OpTypeVector %uint 4; %nothing = OpUndef %image";
    let code = "%read = OpImageRead %texel %nothing %x; OpImageWrite %nothing %x %read; OpStore %second %x";
    let shader = compute("", declarations, code);
    assert!(all(&shader, Op::Descriptor).iter().all(|&inst| shader.ty(shader.result(inst)) != Type::B256));
    assert_eq!(result(&shader, 7), 7);
}
