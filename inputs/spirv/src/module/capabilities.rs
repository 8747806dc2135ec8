//! Features that are refused as soon as a module declares them. Any other is refused where it is used.

use spirv::Capability;

pub fn unsupported_feature(capability: Capability) -> Option<&'static str> {
    use Capability::*;
    Some(match capability {
        CooperativeMatrixKHR | CooperativeMatrixNV | BFloat16CooperativeMatrixKHR => "cooperative matrices",
        CooperativeVectorNV => "cooperative vectors",
        RayQueryKHR | RayQueryProvisionalKHR => "ray queries",
        DescriptorHeapEXT => "descriptor heaps",
        UntypedPointersKHR => "untyped pointers",
        BFloat16TypeKHR => "bfloat16",
        Float8EXT => "8-bit floats",
        Kernel | Addresses => "OpenCL kernels",
        _ => return None,
    })
}
