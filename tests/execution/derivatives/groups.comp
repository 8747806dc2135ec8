#version 450
// Rebuild with `glslang -V -g0 -DGROUP=derivative_group_quadsNV groups.comp -o squares.spv`, and `linearNV` for rows.spv.
#extension GL_NV_compute_shader_derivatives : require

layout(local_size_x = 6, local_size_y = 4, local_size_z = 3) in;
layout(GROUP) in;
layout(binding = 0) readonly buffer Inputs { int inputs[]; };
layout(binding = 1) buffer Outputs { ivec4 outputs[]; };

void main() {
    float own = inputs[gl_LocalInvocationIndex];
    uint id = gl_GlobalInvocationID.x + 10 * gl_LocalInvocationID.y + 100 * gl_LocalInvocationID.z;
    outputs[gl_LocalInvocationIndex] = ivec4(dFdxFine(own), dFdyFine(own), dFdxCoarse(own), id);
}
