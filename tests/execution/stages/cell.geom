#version 460
// Each invocation draws one row of pixels of the cell, as a strip whose length varies, after a strip that is too short.
layout(lines_adjacency, invocations = 4) in;
layout(triangle_strip, max_vertices = 9) out;
layout(location = 0) in vec2 corner[];
layout(location = 1) in int cell[];
layout(location = 0) out vec4 color;

void emit(vec2 place) {
    gl_Position = vec4(mix(gl_in[0].gl_Position.xy, gl_in[3].gl_Position.xy, place), 0, 1);
    color = vec4(place, cell[gl_InvocationID] + corner[gl_InvocationID].y, gl_PrimitiveIDIn);
    EmitVertex();
}

void main() {
    if (cell[0] == 9) return;
    emit(vec2(9));
    EndPrimitive();
    int pieces = 1 + cell[0] % 3;
    for (int index = 0; index < 2 * pieces + 2; index++) {
        emit(vec2(float(index / 2) / pieces, (gl_InvocationID + 1 - index % 2) / 4.0));
    }
}
