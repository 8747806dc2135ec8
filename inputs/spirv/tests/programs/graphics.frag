#version 460
#extension GL_ARB_sparse_texture2 : require
#extension GL_ARB_sparse_texture_clamp : require
#extension GL_EXT_fragment_shader_barycentric : require
#extension GL_EXT_fragment_shading_rate : require
#extension GL_EXT_multiview : require
#extension GL_EXT_nonuniform_qualifier : require
#extension GL_KHR_shader_subgroup_quad : require
// Each line of a comment that starts with `>` is part of a line of the IR.

layout(binding = 0) uniform sampler2D plain;
layout(binding = 1) uniform samplerCubeArrayShadow shadows;
layout(binding = 2) uniform texture2DArray layers[];
layout(binding = 3) uniform sampler nearest;
layout(binding = 4, r32ui) uniform coherent uimage2DMS counts;
layout(binding = 5, rgba8) uniform readonly imageCubeArray cubes;
layout(binding = 6) uniform isamplerBuffer numbers;
layout(binding = 7, input_attachment_index = 0) uniform subpassInput earlier;
layout(binding = 8) uniform sampler2DShadow depths;

layout(location = 0) in vec4 at;
layout(location = 1, component = 1) flat in ivec2 texel;
layout(location = 2) noperspective centroid in float row[2];
layout(location = 4) pervertexEXT in float corner[3];
layout(location = 5) flat in dvec3 wide;
in float gl_ClipDistance[2];
in float gl_CullDistance[1];
layout(location = 0) out vec4 color;
layout(location = 0, index = 1) out vec4 blend;

vec4 through_a_call(texture2DArray image) { return textureLod(sampler2DArray(image, nearest), at.xyz, at.w); }

void main() {
    //> part=Image non_uniform]
    color = through_a_call(layers[nonuniformEXT(texel.x)]);
    //> frcp
    //> [dim=D2 present=15]
    color += textureProj(plain, at.xyz, 0.5) + textureProj(depths, at);
    //> [dim=Cube arrayed present=15]
    color += texture(shadows, at, 0.5);
    //> [dim=D2 sparse present=1863]
    color += sparseTexelsResidentARB(sparseTextureGradOffsetClampARB(plain, at.xy, at.zw, at.wz, ivec2(1), 2.0, blend)) ? 1 : 0;
    //> , 7, -8 [op=Gather dim=D2 component=2 present=263]
    color += textureGatherOffsets(plain, at.xy, ivec2[](ivec2(1, 2), ivec2(3, 4), ivec2(5, 6), ivec2(7, -8)), 2);
    //> [op=Gather dim=D2 present=15]
    color += textureGather(depths, at.xy, at.z);
    //> [op=Fetch dim=Buffer integer present=5]
    color += texelFetch(numbers, texel.y) + texelFetchOffset(plain, texel, 1, ivec2(2));
    //> [op=Fetch dim=Cube arrayed storage present=5]
    //> [op=Fetch dim=D2 arrayed present=5]
    color += imageLoad(cubes, texel.xyx) + subpassLoad(earlier);
    //> [op=Size dim=Cube arrayed present=33]
    //> [op=Lod dim=D2 present=7]
    color += vec4(textureSize(shadows, 1).z, textureQueryLod(plain, at.xy).y, textureQueryLevels(plain), imageSamples(counts));
    //> , 2, 9, 8 [op=Atomic dim=D2 multisampled storage coherent integer atomic=CompareExchange present=2181]
    imageStore(counts, texel, gl_SampleID, uvec4(imageAtomicCompSwap(counts, texel, 2, 8, 9)));
    //> barycentric [point=Centroid no_perspective]
    //> barycentric 0.25, 0.5 [point=AtOffset no_perspective]
    //> load_input [slot=16 vertex=3]
    //> load_input [slot=25 wide]
    color += vec4(row[texel.x], interpolateAtOffset(row[1], vec2(0.25, 0.5)), corner[2] * gl_BaryCoordEXT.z, wide.z);
    //> [slot=138]
    //> [vertical fine]
    //> quad_swizzle
    color += vec4(gl_CullDistance[0] + gl_ClipDistance[0], fwidthFine(at.x), subgroupQuadSwapVertical(at.y), gl_ShadingRateEXT + gl_ViewIndex);
    //> [slot=148]
    //> [slot=155]
    gl_FragDepth = gl_FrontFacing && !gl_HelperInvocation ? gl_FragCoord.z : gl_PointCoord.y;
}
