#version 460
layout(triangles) in;
layout(triangle_strip, max_vertices = 3) out;
layout(location = 0) in vec4 before[];
layout(location = 0) out vec4 color;

void main() {
    for (int index = 0; index < 3; index++) {
        gl_Position = gl_in[index].gl_Position;
        gl_Layer = 1;
        color = before[index] + 1;
        EmitVertex();
    }
}
