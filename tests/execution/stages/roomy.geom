#version 460
// Its invocations could emit more vertices than one NGG group has.
layout(triangles, invocations = 2) in;
layout(triangle_strip, max_vertices = 130) out;
layout(location = 0) in vec4 before[];
layout(location = 0) out vec4 color;

void main() {
    if (gl_InvocationID == 0) return;
    for (int index = 0; index < 3; index++) {
        gl_Position = gl_in[index].gl_Position;
        gl_Layer = 1;
        color = before[index] + 1;
        EmitVertex();
    }
}
