//! The terms of Vulkan that the compiler, its code objects and the emulator share.

use serde::{Deserialize, Serialize};

macro_rules! descriptor_kinds {
    ($($kind:ident $name:literal,)*) => {
        /// In the order of `VkDescriptorType`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum DescriptorKind {
            $($kind),*
        }

        impl DescriptorKind {
            /// Indexed by `VkDescriptorType`.
            pub const ALL: [DescriptorKind; 11] = [$(DescriptorKind::$kind),*];

            /// Vulkan's name, in lower case and without its prefix.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

descriptor_kinds! {
    Sampler "sampler",
    CombinedImageSampler "combined_image_sampler",
    SampledImage "sampled_image",
    StorageImage "storage_image",
    UniformTexelBuffer "uniform_texel_buffer",
    StorageTexelBuffer "storage_texel_buffer",
    UniformBuffer "uniform_buffer",
    StorageBuffer "storage_buffer",
    DynamicUniformBuffer "uniform_buffer_dynamic",
    DynamicStorageBuffer "storage_buffer_dynamic",
    InputAttachment "input_attachment",
}

impl DescriptorKind {
    pub fn is_dynamic(self) -> bool {
        matches!(self, DescriptorKind::DynamicUniformBuffer | DescriptorKind::DynamicStorageBuffer)
    }
}

/// How the channels of a format are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Numeric {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
    Srgb,
}
