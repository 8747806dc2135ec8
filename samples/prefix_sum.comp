#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
// An inclusive prefix sum of 256 words per workgroup: within each subgroup first, and then across them.
layout(local_size_x = 256) in;
layout(set = 0, binding = 0) buffer Data { uint data[]; };

shared uint totals[8];

void main() {
    uint sum = subgroupInclusiveAdd(data[gl_GlobalInvocationID.x]);
    if (gl_SubgroupInvocationID == gl_SubgroupSize - 1) {
        totals[gl_SubgroupID] = sum;
    }
    barrier();
    for (uint earlier = 0; earlier < gl_SubgroupID; earlier++) {
        sum += totals[earlier];
    }
    data[gl_GlobalInvocationID.x] = sum;
}
