#version 460
// Five invocations for four vertices: each passes on its neighbour's corner, and the last sums what the others wrote.
layout(vertices = 5) out;
layout(location = 0) in vec2 corner[];
layout(location = 1) in int cell[];
layout(location = 0) out vec2 turned[];
layout(location = 1) out float kept[];
layout(location = 2) patch out float sums[2];

void main() {
    gl_out[gl_InvocationID].gl_Position = gl_in[gl_InvocationID % gl_PatchVerticesIn].gl_Position;
    turned[gl_InvocationID] = corner[(gl_InvocationID + 1) % 4];
    kept[gl_InvocationID] = cell[0] + gl_InvocationID;
    if (gl_InvocationID < 4) gl_TessLevelOuter[gl_InvocationID] = cell[0] == 9 ? 0 : 1 + gl_InvocationID;
    if (gl_InvocationID < 2) gl_TessLevelInner[gl_InvocationID] = 2 + gl_PrimitiveID % 3;
    barrier();
    if (gl_InvocationID == 4) {
        sums[cell[0] % 2] = kept[0] + kept[3];
        sums[1 - cell[0] % 2] = 0;
    }
}
