#version 450
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_ARB_sparse_texture_clamp : require
layout(constant_id = 0) const int CASE = 0;
layout(location = 0) in vec4 color;
layout(location = 1) in vec2 uv;
layout(location = 2) noperspective in vec3 direction;
layout(location = 3) flat in int id;
layout(location = 0) out vec4 result;
layout(binding = 0) uniform sampler2D planes[2];
layout(binding = 1) uniform sampler2DArray layers;
layout(binding = 2) uniform samplerCube cube;
layout(binding = 3) uniform sampler3D volume;
layout(binding = 4) uniform sampler2DShadow shadow;
layout(binding = 5) uniform samplerBuffer texels;
layout(binding = 6, r32ui) uniform uimage2D counts;

vec4 shade(ivec2 pixel) {
    switch (CASE) {
    case 0: return color;
    case 1: return vec4(direction, id);
    case 2: return gl_FragCoord * (gl_FrontFacing ? 1 : -1);
    case 3: return vec4(dFdxFine(uv), dFdyFine(uv));
    case 4: return interpolateAtOffset(color, vec2(0));
    case 5: return texture(planes[0], uv);
    case 6: return texture(planes[1], uv, 0.5).wyyw;
    case 7: return textureLodOffset(planes[0], uv, 1.25, ivec2(-2, 3));
    case 8: return textureGrad(planes[0], uv, vec2(0.3, 0), vec2(0, 0.1));
    case 9: return textureClampARB(planes[0], uv, 1.5) + textureGradClampARB(planes[0], uv, vec2(0.1), vec2(0.1), 2.0);
    case 10: return textureGather(planes[0], uv, 2);
    case 11: return texelFetch(planes[0], pixel % 4, pixel.x & 1) + texelFetch(layers, ivec3(pixel % 8, 2), 0);
    case 12: return vec4(textureSize(layers, pixel.x & 3), textureQueryLevels(layers));
    case 13: return vec4(textureQueryLod(planes[0], uv), textureSize(cube, 0));
    case 14: return texture(layers, vec3(uv, pixel.y - 3));
    case 15: return textureLod(cube, direction, 0.0);
    case 16: return texture(volume, direction);
    case 17: return vec4(textureOffset(shadow, vec3(uv, 0.5), ivec2(1, 0)));
    case 18: return texelFetch(texels, pixel.x + pixel.y) + textureSize(texels);
    case 19: return textureLod(planes[nonuniformEXT(pixel.x & 1)], uv, 0.0);
    case 20: if ((pixel.x + id) % 3 == 0) discard; return vec4(imageAtomicAdd(counts, pixel, 5u) & 0u);
    case 21: imageStore(counts, pixel, uvec4(pixel.x)); return vec4(imageLoad(counts, pixel));
    case 22: return vec4(sin(9 * uv.x), cos(9 * uv.y), sqrt(color.x), ldexp(color.y, id - 4));
    }
    int exponent;
    return vec4(frexp(pixel.x + 0.5, exponent), exponent, pow(color.z, 2.2), fract(gl_FragCoord.y * 0.3));
}

void main() {
    result = shade(ivec2(gl_FragCoord.xy));
    if (CASE == 23) gl_FragDepth = 0.25 + 0.5 * color.x;
}
