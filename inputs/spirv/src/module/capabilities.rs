//! Features that are refused as soon as a module declares them. Any other is refused where it is used.

use spirv::Capability;

pub fn unsupported_feature(capability: Capability) -> Option<&'static str> {
    use Capability::*;
    Some(match capability {
        CooperativeMatrixNV
        | CooperativeMatrixReductionsNV
        | CooperativeMatrixConversionsNV
        | CooperativeMatrixPerElementOperationsNV
        | CooperativeMatrixTensorAddressingNV => "NVIDIA's cooperative matrices",
        CooperativeVectorNV => "cooperative vectors",
        RayQueryKHR | RayQueryProvisionalKHR => "ray queries",
        DescriptorHeapEXT => "descriptor heaps",
        UntypedPointersKHR => "untyped pointers",
        LongVectorEXT => "long vectors",
        TensorsARM => "tensors",
        Shader64BitIndexingEXT => "buffers with 64-bit indices",
        BindlessTextureNV => "NVIDIA's bindless textures",
        PushConstantBanksNV => "banks of push constants",
        Float8EXT => "8-bit floats",
        GeometryShaderPassthroughNV => "passthrough geometry shaders",
        SampleMaskOverrideCoverageNV => "sample masks that override the coverage",
        Kernel | Addresses => "OpenCL kernels",
        _ => return None,
    })
}
