use crate::{COMPUTE, FRAGMENT, Tree, VERTEX, words};
use kiln_engine::pipeline::{
    Binding, ColorTarget, DescriptorKind, Pipeline, Specialization, SpecializationValue, Topology, VertexAttribute,
};
use kiln_inputs::{LoadOptions, format_from_name};
use serde_json::{Value, json};

struct Archive(Vec<u8>);

fn hash(number: u64) -> String {
    format!("{number:016x}")
}

fn stage(bit: u32, module: u64) -> Value {
    json!({"stage": bit, "module": hash(module), "name": "main"})
}

impl Archive {
    /// Holds a vertex, a fragment and a compute module (1, 2, 3) and a layout (1).
    fn new() -> Archive {
        let mut archive = Archive(b"\x81FOSSILIZEDB\0\0\0\x06".to_vec());
        for (number, model) in [(1, VERTEX), (2, FRAGMENT), (3, COMPUTE)] {
            let (words, mut packed) = (words(&[(model, "main")]), Vec::new());
            for &word in &words {
                let digits = (32 - word.leading_zeros()).div_ceil(7).max(1);
                packed.extend((0..digits).map(|i| (word >> (7 * i)) as u8 & 0x7f | u8::from(i + 1 < digits) << 7));
            }
            let info = json!({"varintOffset": 0, "varintSize": packed.len(), "codeSize": words.len() * 4});
            let text = json!({"version": 6, "shaderModules": {hash(number): info}}).to_string();
            archive.record(4, number, &[text.as_bytes(), &[0], &packed].concat());
        }
        let bindings = json!([{"binding": 3, "descriptorType": 8, "descriptorCount": 2}]);
        archive.object(2, "setLayouts", 1, json!({"bindings": bindings}));
        let layout = json!({"setLayouts": [hash(0), hash(1)], "pushConstantRanges": [{"offset": 16, "size": 8}]});
        archive.object(3, "pipelineLayouts", 1, layout);
        archive
    }

    fn record(&mut self, tag: u32, number: u64, payload: &[u8]) {
        let mut buffer = vec![0; zlib_rs::compress_bound(payload.len())];
        let stored = &*zlib_rs::compress_slice(&mut buffer, payload, Default::default()).0;
        self.0.extend(format!("{tag:024x}{number:016x}").bytes());
        let header = [stored.len() as u32, 2, zlib_rs::crc32::crc32(0, stored), payload.len() as u32];
        self.0.extend(header.into_iter().flat_map(u32::to_le_bytes).chain(stored.iter().copied()));
    }

    fn object(&mut self, tag: u32, kind: &str, number: u64, object: Value) {
        self.record(tag, number, json!({"version": 6, kind: {hash(number): object}}).to_string().as_bytes());
    }

    fn graphics(&mut self, number: u64, object: Value) {
        self.object(6, "graphicsPipelines", number, object);
    }

    fn compute(&mut self, number: u64, stage: Value) {
        self.object(7, "computePipelines", number, json!({"layout": hash(1), "stage": stage}));
    }

    fn tree(&self) -> Tree {
        let tree = Tree::new();
        tree.write("a.foz", &self.0);
        tree
    }

    fn pipelines(&self) -> Vec<Pipeline> {
        self.tree().pipelines(LoadOptions::default())
    }
}

fn vertex_input() -> Value {
    json!({
        "attributes": [{"location": 2, "binding": 1, "offset": 4, "format": 37}],
        "bindings": [{"binding": 1, "stride": 20, "inputRate": 1}],
        "pNext": [{"sType": 1000190001, "vertexBindingDivisors": [{"binding": 1, "divisor": 3}]}],
    })
}

#[test]
fn recorded_state_is_kept() {
    let mut archive = Archive::new();
    archive.record(0, 9, br#"{"version":6,"applicationInfo":{},"physicalDeviceFeatures":{"robustBufferAccess":1}}"#);
    let pass = json!({
        "attachments": [{"format": 126}, {"format": 44}],
        "subpasses": [{}, {"colorAttachments": [{"attachment": u32::MAX}, {"attachment": 1}]}],
        "pNext": [{"sType": 1000053000, "viewMasks": [1, 3]}],
    });
    archive.object(5, "renderPasses", 1, pass);
    let blend = json!({"blendEnable": 1, "colorWriteMask": 7, "srcColorBlendFactor": 6});
    let mut fragment = stage(16, 2);
    fragment["pNext"] = json!([{"sType": 1000225001, "requiredSubgroupSize": 32}]);
    let pipeline = json!({
        "layout": hash(1), "renderPass": hash(1), "subpass": 1, "stages": [fragment, stage(1, 1)],
        "rasterizationState": {"pNext": [{"sType": 1000254001, "provokingVertexMode": 1}]},
        "vertexInputState": vertex_input(), "inputAssemblyState": {"topology": 2},
        "multisampleState": {"rasterizationSamples": 4}, "colorBlendState": {"attachments": [{}, blend]},
    });
    archive.graphics(0xab, pipeline);
    assert_eq!(archive.tree().outline(), ["a.foz:00000000000000ab vert+frag"]);

    let Pipeline { stages, state } = archive.pipelines().remove(0);
    assert_eq!(*stages[1].spirv, words(&[(FRAGMENT, "main")]));
    assert_eq!([0, 1].map(|binding| state.instance_divisor(binding)), [1, 3]);
    let layout = state.layout.unwrap();
    assert_eq!(layout.bindings, [Binding { set: 1, binding: 3, kind: DescriptorKind::DynamicUniformBuffer, count: 2 }]);
    assert_eq!(layout.push_constant_bytes, 24);
    let format = format_from_name("R8G8B8A8_UNORM").unwrap();
    let attribute = VertexAttribute { location: 2, binding: 1, offset: 4, stride: 20, per_instance: true, format };
    assert_eq!(state.vertex_attributes.unwrap(), [attribute]);
    let format = format_from_name("B8G8R8A8_UNORM");
    let target = ColorTarget { format, write_mask: 7, blends: true, blend_reads_alpha: true, dual_source: false };
    assert_eq!(state.color_targets.unwrap(), [ColorTarget::default(), target]);
    assert_eq!((state.topology, state.samples, state.view_mask), (Topology::Lines, 4, 3));
    assert!(state.robust_buffer_access && state.provoking_last);
    assert_eq!(state.subgroup_sizes, [0, 0, 0, 0, 0, 0, 32, 0]);
}

#[test]
fn a_dynamic_shading_rate_may_be_coarse() {
    let mut archive = Archive::new();
    archive
        .graphics(1, json!({"stages": [stage(1, 1), stage(16, 2)], "dynamicState": {"dynamicState": [1_000_226_000]}}));
    assert!(archive.pipelines()[0].state.coarse_shading);
}

#[test]
fn alpha_to_one_is_kept() {
    let mut archive = Archive::new();
    archive.graphics(1, json!({"stages": [stage(1, 1), stage(16, 2)], "multisampleState": {"alphaToOneEnable": 1}}));
    assert!(archive.pipelines()[0].state.alpha_to_one);
}

#[test]
fn logic_operations_and_late_write_masks_are_marked() {
    let mut archive = Archive::new();
    let changes = [
        ("colorBlendState", json!({"logicOpEnable": 0})),
        ("colorBlendState", json!({"logicOpEnable": 1})),
        ("colorBlendState", json!({"pNext": [{"sType": 1000381001}]})),
        ("dynamicState", json!({"dynamicState": [1000381000]})),
        ("dynamicState", json!({"dynamicState": [1000455009]})),
        ("dynamicState", json!({"dynamicState": [1000455012]})),
    ];
    for (number, (key, value)) in (1..).zip(changes) {
        let mut pipeline = json!({"stages": [stage(1, 1), stage(16, 2)]});
        pipeline[key] = value;
        archive.graphics(number, pipeline);
    }
    let found: Vec<_> = archive.pipelines().iter().map(|pipeline| pipeline.state.combines_colors).collect();
    assert_eq!(found, [false, true, true, true, true, true]);
}

#[test]
fn libraries_link_into_the_same_pipeline_as_a_whole_one() {
    let rendering = json!({"sType": 1000044002, "colorAttachmentFormats": [97], "viewMask": 0});
    let blend = json!({"attachments": [{"colorWriteMask": 15}]});
    let parts = |flags: u32| json!([{"sType": 1000320002, "flags": flags}, rendering]);
    let mut archive = Archive::new();
    archive.graphics(1, json!({"flags": 0x800, "pNext": parts(1), "vertexInputState": vertex_input()}));
    archive.graphics(2, json!({"flags": 0x800, "pNext": parts(2), "layout": hash(1), "stages": [stage(1, 1)]}));
    archive.graphics(3, json!({"flags": 0x800, "pNext": parts(4), "layout": hash(1), "stages": [stage(16, 2)]}));
    archive.graphics(4, json!({"flags": 0x800, "pNext": parts(8), "colorBlendState": blend}));
    archive.graphics(5, json!({"pNext": [{"sType": 1000290000, "libraries": ([1, 2, 3, 4].map(hash))}]}));
    let whole = json!({
        "pNext": [rendering], "layout": hash(1), "stages": [stage(1, 1), stage(16, 2)],
        "vertexInputState": vertex_input(), "colorBlendState": blend,
    });
    archive.graphics(6, whole);
    let [vertex, fragment, linked, whole] = archive.pipelines().try_into().unwrap();
    assert_eq!((vertex.stages.len(), vertex.state.vertex_attributes, fragment.state.color_targets), (1, None, None));
    assert_eq!(linked, whole);
    assert_eq!(whole.state.color_targets.unwrap()[0].format, format_from_name("R16G16B16A16_SFLOAT"));
}

#[test]
fn state_that_may_draw_points_is_marked() {
    let mut archive = Archive::new();
    let changes = [
        ("flags", json!(0)),
        ("rasterizationState", json!({"polygonMode": 2})),
        ("dynamicState", json!({"dynamicState": [1000455004]})),
        ("dynamicState", json!({"dynamicState": [1000267002]})),
        ("pNext", json!([{"sType": 1000320002, "flags": 2}])),
    ];
    for (number, (key, value)) in (1..).zip(changes) {
        let mut pipeline = json!({"stages": [stage(1, 1)], "inputAssemblyState": {"topology": 3}});
        pipeline[key] = value;
        archive.graphics(number, pipeline);
    }
    let marks = |Pipeline { state, .. }: Pipeline| (state.polygons_as_points, state.unknown.topology);
    let found: Vec<_> = archive.pipelines().into_iter().map(marks).collect();
    assert_eq!(found, [(false, false), (true, false), (true, false), (false, true), (false, true)]);
}

#[test]
fn what_is_recorded_for_dynamic_state_is_ignored() {
    let mut archive = Archive::new();
    let pipeline = json!({
        "stages": [stage(1, 1), stage(16, 2)], "tessellationState": {"patchControlPoints": 999},
        "rasterizationState": {"pNext": [{"sType": 1000254001, "provokingVertexMode": 999}]},
        "multisampleState": {"rasterizationSamples": 999, "alphaToCoverageEnable": 999, "alphaToOneEnable": 999},
        "dynamicState": {"dynamicState": [1000377000, 1000455005, 1000455007, 1000455008, 1000455011, 1000455019]},
    });
    archive.graphics(1, pipeline);
    archive
        .graphics(2, json!({"flags": 0x800, "pNext": [{"sType": 1000320002, "flags": 4}], "stages": [stage(16, 2)]}));
    let [Pipeline { state, .. }, library] = archive.pipelines().try_into().unwrap();
    assert_eq!((state.patch_control_points, state.samples), (0, 0));
    assert!(!(state.provoking_last || state.alpha_to_coverage || state.alpha_to_one));
    assert!(state.unknown.samples && state.unknown.alpha_to_coverage && state.unknown.blend_equation);
    assert!(library.state.unknown.samples && library.state.unknown.alpha_to_coverage);
}

#[test]
fn attachments_move_to_their_locations() {
    let mut archive = Archive::new();
    let rendering = json!({"sType": 1000044002, "colorAttachmentFormats": [37, 44, 97]});
    let locations = json!({"sType": 1000232001, "colorAttachmentLocations": [2, u32::MAX, 0]});
    archive.graphics(1, json!({"stages": [stage(1, 1), stage(16, 2)], "pNext": [rendering, locations]}));
    let targets = archive.pipelines().remove(0).state.color_targets.unwrap();
    let formats = ["R16G16B16A16_SFLOAT", "none", "R8G8B8A8_UNORM"].map(format_from_name);
    assert_eq!([0, 1, 2].map(|location: usize| targets[location].format), formats);
}

#[test]
fn only_the_first_stream_of_a_geometry_shader_is_rasterised() {
    let mut archive = Archive::new();
    for (number, (stream, discards, bit)) in (1..).zip([(1, 0, 8), (0, 0, 8), (1, 1, 8), (1, 0, 16)]) {
        let chain = json!([{"sType": 1000028002, "rasterizationStream": stream}]);
        let state = json!({"rasterizerDiscardEnable": discards, "pNext": chain});
        archive.graphics(number, json!({"stages": [stage(1, 1), stage(bit, 2)], "rasterizationState": state}));
    }
    let (lines, endings) = (archive.tree().outline(), ["the first is not supported", "geom", "geom", "frag"]);
    assert!(lines.len() == 4 && lines.iter().zip(endings).all(|(line, end)| line.ends_with(end)), "{lines:#?}");
}

#[test]
fn samplers_that_convert_are_listed() {
    let mut archive = Archive::new();
    archive.object(1, "samplers", 1, json!({}));
    archive.object(1, "samplers", 2, json!({"pNext": [{"sType": 1000156000}]}));
    let binding = |number: u64| {
        let samplers = [hash(number)];
        json!({"binding": number, "descriptorType": 1, "descriptorCount": 1, "immutableSamplers": samplers})
    };
    archive.object(2, "setLayouts", 2, json!({"bindings": [binding(1), binding(2), binding(3)]}));
    archive.object(3, "pipelineLayouts", 2, json!({"setLayouts": [hash(1), hash(2)]}));
    archive.graphics(1, json!({"layout": hash(2), "stages": [stage(1, 1)]}));
    assert_eq!(archive.pipelines()[0].state.ycbcr_bindings, [(1, 2)]);
}

#[test]
fn a_large_archive_is_streamed_with_its_specialization() {
    let mut archive = Archive::new();
    let ignored = format!("{:024x}{:016x}", 8, 1).into_bytes();
    archive.0.extend(ignored.into_iter().chain([2 << 20, 1, 0, 2 << 20].into_iter().flat_map(u32::to_le_bytes)));
    archive.0.resize(archive.0.len() + (2 << 20), 0);
    let mut stage = stage(32, 3);
    stage["specializationInfo"] =
        json!({"data": "AAECAwQ=", "mapEntries": [{"constantID": 7, "offset": 1, "size": 4}]});
    archive.compute(1, stage);
    let expected = Specialization { id: 7, value: SpecializationValue::Bits(0x0403_0201) };
    assert_eq!(archive.pipelines()[0].stages[0].specialization, [expected]);
}

#[test]
fn pipelines_share_a_module_unless_the_archive_has_too_many_to_keep() {
    let mut archive = Archive::new();
    archive.compute(1, stage(32, 3));
    archive.compute(2, stage(32, 3));
    let shares = |archive: &Archive| {
        let [first, second] = archive.pipelines().try_into().unwrap();
        assert_eq!(first, second);
        std::sync::Arc::ptr_eq(&first.stages[0].spirv, &second.stages[0].spirv)
    };
    assert!(shares(&archive));
    archive.record(4, 9, &vec![0; 4 << 20]);
    assert!(!shares(&archive));
}

#[test]
fn damage_costs_only_the_pipelines_that_it_touches() {
    let mut archive = Archive::new();
    archive.compute(1, stage(32, 3));
    archive.compute(2, stage(32, 3));
    *archive.0.last_mut().unwrap() ^= 1;
    archive.compute(3, stage(32, 4));
    archive.graphics(4, json!({"pNext": [{"sType": 1000290000, "libraries": [hash(4)]}]}));
    archive.compute(5, stage(32, 3));
    archive.0.pop();
    let lines = archive.tree().outline();
    assert_eq!(lines[0], "? the last record is cut short and is ignored");
    let endings = ["more than 8 levels of libraries", "1 comp", "its checksum is wrong", "4 is not in the archive"];
    assert!(lines.len() == 5 && lines[1..].iter().zip(endings).all(|(line, end)| line.ends_with(end)), "{lines:#?}");
}

#[test]
fn no_small_record_asks_for_much_memory() {
    let mut archive = Archive::new();
    let chain = format!(r#"{{"computePipelines":{{"1":{{"pNext":[{}{{}}]}}}}}}"#, "{},".repeat(2 << 20));
    archive.record(7, 1, chain.as_bytes());
    // The second stage is refused before its module is looked for.
    archive.graphics(2, json!({"stages": [stage(1, 1), stage(1, 9)]}));
    archive.object(2, "setLayouts", 2, json!({"bindings": vec![json!({"descriptorCount": 1}); 3000]}));
    archive.object(3, "pipelineLayouts", 2, json!({"setLayouts": vec![hash(2); 32]}));
    archive.graphics(3, json!({"layout": hash(2), "stages": [stage(1, 1)]}));
    let (lines, endings) = (archive.tree().outline(), ["a stage twice", "bindings", "bytes of JSON in one record"]);
    assert!(lines.len() == 3 && lines.iter().zip(endings).all(|(line, end)| line.ends_with(end)), "{lines:#?}");
}

#[test]
fn no_cut_or_changed_byte_gives_another_pipeline() {
    let mut archive = Archive::new();
    archive.compute(1, stage(32, 3));
    let (tree, good) = (Tree::new(), archive.pipelines().remove(0));
    for index in 0..archive.0.len() {
        let mut changed = archive.0.clone();
        changed[index] ^= 0x81;
        for bytes in [&changed[..], &archive.0[..index]] {
            tree.write("a.foz", bytes);
            let found = tree.load(LoadOptions::default()).into_iter().flat_map(|loaded| loaded.pipelines);
            assert!(found.filter_map(|found| found.pipeline.ok()).all(|pipeline| pipeline == good), "byte {index}");
        }
    }
}
