#version 460
layout(quads, equal_spacing, cw) in;
layout(location = 0) in vec2 turned[];
layout(location = 2) patch in float sums[2];
layout(location = 0) out vec4 color;

void main() {
    gl_Position = vec4(mix(gl_in[gl_PatchVerticesIn % 4 * 4].gl_Position.xy, gl_in[3].gl_Position.xy, gl_TessCoord.xy), 0, 1);
    color = vec4(mix(turned[3], turned[2], gl_TessCoord.xy), sums[0] - sums[1], gl_TessLevelInner[1] + 10 * gl_PrimitiveID);
}
