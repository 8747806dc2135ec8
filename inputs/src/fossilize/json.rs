//! The fields of Fossilize's JSON that shape code. They mirror Vulkan's structures; an absent field is zero or empty.

use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use std::fmt;
use std::marker::PhantomData;

/// `{"version": 6, "KIND": {"HASH": OBJECT}}`
pub(super) struct Document<T>(pub T);

/// `{"HASH": OBJECT}`
struct Keyed<T>(T);

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum DocumentKey {
    #[serde(
        alias = "samplers",
        alias = "pipelineLayouts",
        alias = "shaderModules",
        alias = "renderPasses",
        alias = "renderPasses2",
        alias = "graphicsPipelines",
        alias = "computePipelines"
    )]
    SetLayouts,
    #[serde(other)]
    Other,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Document<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_wanted = |key: DocumentKey| matches!(key, DocumentKey::SetLayouts);
        deserializer.deserialize_map(OneValue(is_wanted, PhantomData)).map(|Keyed(object)| Document(object))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Keyed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(OneValue(|_: IgnoredAny| true, PhantomData)).map(Keyed)
    }
}

/// Takes the value of the first key that passes a test.
struct OneValue<K, T>(fn(K) -> bool, PhantomData<T>);

impl<'de, K: Deserialize<'de>, T: Deserialize<'de>> Visitor<'de> for OneValue<K, T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let mut found = None;
        while let Some(key) = map.next_key()? {
            if found.is_none() && self.0(key) {
                found = Some(map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        found.ok_or_else(|| de::Error::custom("the record describes nothing"))
    }
}

/// A reference to another record. Zero refers to none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Hash(pub u64);

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Hash, D::Error> {
        u64::from_str_radix(<&str>::deserialize(deserializer)?, 16).map(Hash).map_err(de::Error::custom)
    }
}

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $(pub $field: $type),* }
    )*};
}

structures! {
    Application { physical_device_features: Features }
    Features { robust_buffer_access: u32 }

    /// Any structure of a `pNext` chain.
    Extension {
        s_type: u32,
        flags: u64,
        libraries: Vec<Hash>,
        color_attachment_formats: Vec<u32>,
        view_mask: u32,
        view_masks: Vec<u32>,
        storage_buffers: u32,
        uniform_buffers: u32,
        required_subgroup_size: u32,
        provoking_vertex_mode: u32,
        rasterization_stream: u32,
        vertex_binding_divisors: Vec<Divisor>,
        color_attachment_locations: Vec<u32>,
    }

    ShaderModule { varint_offset: usize, varint_size: usize, code_size: usize }
    Sampler { p_next: Vec<Extension> }
    SetLayout { bindings: Vec<Binding> }
    Binding { binding: u32, descriptor_type: u32, descriptor_count: u32, immutable_samplers: Vec<Hash> }
    PipelineLayout { set_layouts: Vec<Hash>, push_constant_ranges: Vec<PushConstantRange> }
    PushConstantRange { offset: u32, size: u32 }

    RenderPass { attachments: Vec<Attachment>, subpasses: Vec<Subpass>, p_next: Vec<Extension> }
    Attachment { format: u32 }
    Subpass { color_attachments: Vec<AttachmentReference>, view_mask: u32 }
    AttachmentReference { attachment: i64 }

    /// A graphics pipeline has `stages`, a compute pipeline one `stage`.
    Pipeline {
        flags: u64,
        layout: Hash,
        stage: Option<Stage>,
        stages: Vec<Stage>,
        render_pass: Hash,
        subpass: usize,
        vertex_input_state: VertexInput,
        input_assembly_state: Option<InputAssembly>,
        tessellation_state: Tessellation,
        rasterization_state: Rasterization,
        multisample_state: Option<Multisample>,
        color_blend_state: ColorBlend,
        dynamic_state: Dynamic,
        p_next: Vec<Extension>,
    }
    Stage { stage: u32, module: Hash, name: String, specialization_info: Specialization, p_next: Vec<Extension> }
    Specialization { data: String, map_entries: Vec<MapEntry> }
    VertexInput { attributes: Vec<Attribute>, bindings: Vec<VertexBinding>, p_next: Vec<Extension> }
    Attribute { location: u32, binding: u32, offset: u32, format: u32 }
    VertexBinding { binding: u32, stride: u32, input_rate: u32 }
    Divisor { binding: u32, divisor: u32 }
    InputAssembly { topology: u32 }
    Tessellation { patch_control_points: u32 }
    Rasterization { rasterizer_discard_enable: u32, polygon_mode: u32, p_next: Vec<Extension> }
    Multisample {
        rasterization_samples: u32,
        sample_shading_enable: u32,
        alpha_to_coverage_enable: u32,
        alpha_to_one_enable: u32,
    }
    ColorBlend { logic_op_enable: u32, attachments: Vec<Blend>, p_next: Vec<Extension> }
    Blend {
        blend_enable: u32,
        color_write_mask: u32,
        src_color_blend_factor: u32,
        dst_color_blend_factor: u32,
        src_alpha_blend_factor: u32,
        dst_alpha_blend_factor: u32,
    }
    Dynamic { dynamic_state: Vec<u32> }
}

#[derive(Deserialize)]
pub(super) struct MapEntry {
    #[serde(rename = "constantID")]
    pub id: u32,
    pub offset: usize,
    pub size: usize,
}

/// Values of `VkStructureType`.
pub(super) mod structure {
    pub const STREAM: u32 = 1_000_028_002;
    pub const RENDERING: u32 = 1_000_044_002;
    pub const MULTIVIEW: u32 = 1_000_053_000;
    pub const ROBUSTNESS: u32 = 1_000_068_000;
    pub const YCBCR_CONVERSION: u32 = 1_000_156_000;
    pub const DIVISORS: u32 = 1_000_190_001;
    pub const SUBGROUP_SIZE: u32 = 1_000_225_001;
    pub const SHADING_RATE: u32 = 1_000_226_001;
    pub const ATTACHMENT_LOCATIONS: u32 = 1_000_232_001;
    pub const PROVOKING_VERTEX: u32 = 1_000_254_001;
    pub const LIBRARIES: u32 = 1_000_290_000;
    pub const LIBRARY_PARTS: u32 = 1_000_320_002;
    pub const COLOR_WRITES: u32 = 1_000_381_001;
    pub const CREATE_FLAGS: u32 = 1_000_470_005;
}

pub(super) fn extension(chain: &[Extension], s_type: u32) -> Option<&Extension> {
    chain.iter().find(|extension| extension.s_type == s_type)
}
