#version 450
// Point lights with a GGX highlight, on a surface with cut-out alpha.
struct Light { vec4 position_and_range; vec4 colour; };

layout(set = 0, binding = 0) uniform Camera { mat4 view_projection; vec4 eye; } camera;
layout(set = 0, binding = 1) uniform Lights { Light lights[32]; };
layout(set = 1, binding = 1) uniform sampler2D albedo_map;
layout(push_constant) uniform Material { float roughness; float cutoff; uint light_count; } material;

layout(location = 0) in vec3 world_position;
layout(location = 1) in vec3 world_normal;
layout(location = 2) in vec2 texture_uv;
layout(location = 0) out vec4 colour;

float ggx(float cosine, float roughness) {
    float alpha2 = pow(roughness, 4.0);
    float d = cosine * cosine * (alpha2 - 1.0) + 1.0;
    return alpha2 / (3.14159265 * d * d);
}

void main() {
    vec4 albedo = texture(albedo_map, texture_uv);
    if (albedo.a < material.cutoff) {
        discard;
    }
    vec3 n = normalize(world_normal);
    vec3 to_eye = normalize(camera.eye.xyz - world_position);
    vec3 sum = 0.03 * albedo.rgb;
    for (uint i = 0; i < material.light_count; i++) {
        vec3 to_light = lights[i].position_and_range.xyz - world_position;
        float falloff = 1.0 - length(to_light) / lights[i].position_and_range.w;
        if (falloff <= 0.0) {
            continue;
        }
        to_light = normalize(to_light);
        float highlight = ggx(max(dot(n, normalize(to_light + to_eye)), 0.0), material.roughness);
        sum += (albedo.rgb + highlight) * lights[i].colour.rgb * max(dot(n, to_light), 0.0) * falloff * falloff;
    }
    colour = vec4(sum, albedo.a);
}
