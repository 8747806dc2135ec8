#version 460
// Gives what cell.tesc does, with one invocation for each vertex.
layout(vertices = 4) out;
layout(location = 0) in vec2 corner[];
layout(location = 1) in int cell[];
layout(location = 0) out vec2 turned[];
layout(location = 2) patch out float sums[2];

void main() {
    int own = cell[gl_InvocationID];
    gl_out[gl_InvocationID].gl_Position = gl_in[gl_InvocationID].gl_Position;
    turned[gl_InvocationID] = corner[(gl_InvocationID + 1) % 4];
    gl_TessLevelOuter[gl_InvocationID] = own == 9 ? -1 : 3;
    gl_TessLevelInner[0] = gl_TessLevelInner[1] = 2 + gl_PrimitiveID % 3;
    sums = own % 2 == 0 ? float[](2 * own + 3, 0) : float[](0, 2 * own + 3);
}
