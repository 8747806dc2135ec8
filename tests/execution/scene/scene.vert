#version 450
layout(location = 0) in vec4 position;
layout(location = 1) in vec4 tint;
layout(location = 2) in vec2 place;
layout(location = 3) in vec4 normal;
layout(location = 0) out vec4 color;
layout(location = 1) out vec2 uv;
layout(location = 2) noperspective out vec3 direction;
layout(location = 3) flat out int id;
layout(push_constant) uniform Push { float shift; };

void main() {
    gl_Position = position + vec4(shift * gl_InstanceIndex, 0, -shift * gl_InstanceIndex, 0);
    gl_ClipDistance[0] = position.x + 0.83 * position.w;
    color = tint;
    uv = place;
    direction = normal.xyz;
    id = gl_VertexIndex + 8 * gl_InstanceIndex;
}
