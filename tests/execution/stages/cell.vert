#version 460
// Each group of four vertices is one cell of the picture, whose corners all carry its number.
layout(location = 0) out vec2 corner;
layout(location = 1) out int cell;
layout(location = 2) out vec4 unread;

void main() {
    cell = gl_VertexIndex / 4 + 32 * gl_InstanceIndex;
    corner = vec2(gl_VertexIndex & 1, gl_VertexIndex >> 1 & 1);
    unread = corner.xyxy;
    gl_Position = vec4((vec2(cell % 8, cell / 8) + corner) / 4 - 1, 0, 1);
}
