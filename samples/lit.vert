#version 450
// Skins a vertex with four joints and hands it to lit.frag.
layout(set = 0, binding = 0) uniform Camera { mat4 view_projection; vec4 eye; } camera;
layout(set = 1, binding = 0) readonly buffer Joints { mat4 joints[]; };

layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec2 uv;
layout(location = 3) in uvec4 joint_ids;
layout(location = 4) in vec4 weights;

layout(location = 0) out vec3 world_position;
layout(location = 1) out vec3 world_normal;
layout(location = 2) out vec2 texture_uv;

void main() {
    mat4 skin = mat4(0.0);
    for (int i = 0; i < 4; i++) {
        skin += weights[i] * joints[joint_ids[i]];
    }
    vec4 world = skin * vec4(position, 1.0);
    world_position = world.xyz;
    world_normal = mat3(skin) * normal;
    texture_uv = uv;
    gl_Position = camera.view_projection * world;
}
