#version 450
// Rebuild with `glslang -V -g0 --target-env vulkan1.1 functions.comp -o functions.spv`.
#extension GL_AMD_gcn_shader : require
#extension GL_AMD_shader_ballot : require
#extension GL_AMD_shader_trinary_minmax : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Inputs { ivec4 inputs[]; };
layout(binding = 1) buffer Outputs { int outputs[][21]; };

void main() {
    uint lane = gl_LocalInvocationIndex;
    ivec4 own = inputs[lane];
    if (own.w == 0) return;
    uvec3 u = uvec3(own);
    i16vec3 narrow = i16vec3(own);
    vec3 f = vec3(own);
    ivec2 on_face = ivec2(round(cubeFaceCoordAMD(f) * 2.0 * max3(abs(f.x), abs(f.y), abs(f.z))));
    ivec2 swizzled = swizzleInvocationsAMD(own.xy, uvec4(2, 0, 3, 3));
    outputs[lane] = int[](
        min3(own.x, own.y, own.z), mid3(own.x, own.y, own.z), max3(own.x, own.y, own.z),
        int(min3(f.x, f.y, f.z)), int(mid3(f.x, f.y, f.z)), int(max3(f.x, f.y, f.z)),
        int(min3(u.x, u.y, u.z)), int(mid3(u.x, u.y, u.z)), int(max3(u.x, u.y, u.z)),
        int(mid3(narrow.x, narrow.y, narrow.z)),
        int(cubeFaceIndexAMD(f)), on_face.x, on_face.y,
        swizzled.x, swizzled.y,
        swizzleInvocationsMaskedAMD(own.x, uvec3(0x1d, 4, 0x11)),
        writeInvocationAMD(own.x, 77, 5),
        int(mbcntAMD(0xf0f0f0f0f0f0f0f0ul)),
        addInvocationsNonUniformAMD(own.x),
        minInvocationsInclusiveScanNonUniformAMD(own.y),
        int(addInvocationsExclusiveScanAMD(f.z)));
}
