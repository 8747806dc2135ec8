#version 460
// Gives what direct.tesc does, from local copies of the patch. Only the first holds each vertex at its own index.
layout(vertices = 4) out;
layout(location = 0) in vec2 corner[];
layout(location = 1) in int cell[];
layout(location = 0) out vec2 turned[];
layout(location = 2) patch out float sums[2];

struct Vertex { vec4 position; int cell; };

void main() {
    Vertex vertices[4];
    vec2 corners[4];
    for (int at = 0; at < 4; at++) {
        vertices[at] = Vertex(gl_in[at].gl_Position, cell[at]);
        corners[at] = corner[(at + 1) % 4];
    }
    int own = vertices[2].cell;
    gl_out[gl_InvocationID].gl_Position = vertices[gl_InvocationID].position;
    turned[gl_InvocationID] = corners[gl_InvocationID];
    gl_TessLevelOuter[gl_InvocationID] = own == 9 ? -1 : 3;
    gl_TessLevelInner[0] = gl_TessLevelInner[1] = 2 + gl_PrimitiveID % 3;
    sums = own % 2 == 0 ? float[](2 * own + 3, 0) : float[](0, 2 * own + 3);
}
