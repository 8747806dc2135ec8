//! The OpenGL extensions that shaders may test for and enable.

/// They are part of GLSL 4.60, or the rewrite provides them, so glslang is not told of them.
const ABSORBED: &str = "GL_ARB_arrays_of_arrays GL_ARB_compatibility GL_ARB_compute_shader GL_ARB_conservative_depth \
    GL_ARB_cull_distance GL_ARB_derivative_control GL_ARB_draw_buffers GL_ARB_draw_instanced GL_ARB_enhanced_layouts \
    GL_ARB_explicit_attrib_location GL_ARB_explicit_uniform_location GL_ARB_fragment_coord_conventions \
    GL_ARB_fragment_layer_viewport GL_ARB_gpu_shader5 GL_ARB_gpu_shader_fp64 GL_ARB_sample_shading \
    GL_ARB_separate_shader_objects GL_ARB_shader_atomic_counters GL_ARB_shader_bit_encoding \
    GL_ARB_shader_image_load_store GL_ARB_shader_image_size GL_ARB_shader_precision \
    GL_ARB_shader_storage_buffer_object GL_ARB_shader_texture_image_samples GL_ARB_shader_texture_lod \
    GL_ARB_shading_language_420pack GL_ARB_shading_language_include GL_ARB_shading_language_packing \
    GL_ARB_tessellation_shader GL_ARB_texture_cube_map_array GL_ARB_texture_gather GL_ARB_texture_multisample \
    GL_ARB_texture_query_levels GL_ARB_texture_query_lod GL_ARB_texture_rectangle GL_ARB_uniform_buffer_object \
    GL_ARB_vertex_attrib_64bit GL_ARB_viewport_array GL_EXT_blend_func_extended GL_EXT_clip_cull_distance \
    GL_EXT_draw_buffers GL_EXT_frag_depth GL_EXT_geometry_shader GL_EXT_gpu_shader4 GL_EXT_gpu_shader5 \
    GL_EXT_separate_shader_objects GL_EXT_shader_integer_mix GL_EXT_shader_io_blocks GL_EXT_shader_texture_lod \
    GL_EXT_shadow_samplers GL_EXT_tessellation_shader GL_EXT_texture_array GL_EXT_texture_buffer \
    GL_EXT_texture_cube_map_array GL_GOOGLE_include_directive GL_KHR_blend_equation_advanced GL_NV_image_formats \
    GL_NV_shader_noperspective_interpolation GL_OES_EGL_image_external GL_OES_EGL_image_external_essl3 \
    GL_OES_geometry_shader GL_OES_gpu_shader5 GL_OES_sample_variables GL_OES_shader_image_atomic \
    GL_OES_shader_io_blocks GL_OES_shader_multisample_interpolation GL_OES_standard_derivatives \
    GL_OES_tessellation_shader GL_OES_texture_3D GL_OES_texture_buffer GL_OES_texture_cube_map_array \
    GL_OES_texture_storage_multisample_2d_array";

/// glslang provides them.
const PASSED_ON: &str = "GL_AMD_shader_trinary_minmax GL_ARB_gpu_shader_int64 GL_ARB_shader_ballot \
    GL_ARB_shader_draw_parameters GL_ARB_shader_group_vote GL_ARB_shader_stencil_export \
    GL_ARB_shader_viewport_layer_array GL_EXT_control_flow_attributes GL_EXT_demote_to_helper_invocation \
    GL_KHR_shader_subgroup_arithmetic GL_KHR_shader_subgroup_ballot GL_KHR_shader_subgroup_basic \
    GL_KHR_shader_subgroup_clustered GL_KHR_shader_subgroup_quad GL_KHR_shader_subgroup_shuffle \
    GL_KHR_shader_subgroup_shuffle_relative GL_KHR_shader_subgroup_vote";

pub(super) fn is_absorbed(name: &str) -> bool {
    name == "all" || ABSORBED.split(' ').any(|known| known == name)
}

pub(super) fn adds_conversions(name: &str) -> bool {
    name.ends_with("_gpu_shader5") || name.ends_with("_gpu_shader_fp64")
}

/// Whether the extension's name is a predefined macro.
pub(super) fn is_offered(name: &str, is_es: bool) -> bool {
    let is_foreign = name.starts_with(if is_es { "GL_ARB_" } else { "GL_OES_" });
    !is_foreign && offers_extension(name)
}

/// Whether OpenGL shaders may use the extension of this name.
pub fn offers_extension(name: &str) -> bool {
    is_absorbed(name) || PASSED_ON.split(' ').any(|known| known == name)
}
