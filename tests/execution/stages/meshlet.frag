#version 460
#extension GL_EXT_mesh_shader : require
layout(location = 0) perprimitiveEXT in float number;
layout(location = 1) in vec2 place;
layout(location = 0) out vec4 result;

void main() {
    result.zw = vec2(number, gl_PrimitiveID);
    result.xy = place;
}
