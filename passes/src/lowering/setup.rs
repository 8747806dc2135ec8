//! The rest of the pipeline as a back end sees it, with the defaults for loose shaders.

use kiln_engine::ir::{Info, Resource, Shape, Varying, VertexInput, slot};
use kiln_engine::pipeline::{
    Binding, ColorTarget, DescriptorKind, Format, Numeric, PipelineState, Stage, Topology, VertexAttribute,
};
use kiln_engine::{Error, Result, Shader, Value};
use smallvec::SmallVec;

/// What an array without a size holds when there is no layout.
const UNSIZED_COUNT: u32 = 1024;

pub type Bindings = SmallVec<[Binding; 16]>;

/// The shader resource that tells the back end about the rest of the pipeline.
#[derive(Clone, Default)]
pub struct Setup {
    pub state: PipelineState,
    /// Where the chip has both sizes; `None` chooses as RADV does.
    pub wave_size: Option<u32>,
    /// Bit `i`: a later stage may read slot `slot::POSITION + i` as an ordinary varying.
    pub builtins_read: u32,
    /// What a mesh, geometry or tessellation stage gives the rasteriser, if the pipeline has one.
    pub generated: Shape,
}

impl Setup {
    /// What the shader reads of the built-in outputs of the stage before it.
    pub fn builtins_read_by(consumer: &Shader) -> u32 {
        let inputs = consumer.find_ops(0, &crate::link::INPUTS);
        let builtins = inputs.filter_map(|inst| consumer.immediate::<Varying>(inst).slot.checked_sub(slot::POSITION));
        builtins.fold(0, |mask, index| mask | 1 << index)
    }

    /// The value of `generated` for these stages, which are in pipeline order.
    pub fn generated_by(shaders: &[Shader]) -> Shape {
        shaders.iter().map(|shader| &shader.info).fold(Shape::Unspecified, |earlier, info| match info.stage {
            Stage::Mesh => info.mesh.output,
            Stage::Geometry => info.geometry.output,
            // Either tessellation stage may declare each mode.
            Stage::TessControl | Stage::TessEval if info.tessellation.point_mode => Shape::Points,
            Stage::TessControl | Stage::TessEval if earlier == Shape::Unspecified => info.tessellation.domain,
            _ => earlier,
        })
    }

    /// The vertices of each primitive that is rasterised.
    pub fn primitive_vertices(&self) -> u32 {
        match (self.generated, self.state.topology) {
            (Shape::Points, _) | (Shape::Unspecified, Topology::Points) => 1,
            (Shape::Lines, _) | (Shape::Unspecified, Topology::Lines | Topology::LinesWithAdjacency) => 2,
            _ => 3,
        }
    }

    /// The wave size that the pipeline requires of a stage, which must be one of those that the chip offers.
    pub fn required_wave_size(&self, stage: Stage, offered: &[u32]) -> Result<Option<u32>> {
        // The stages from vertex to geometry may share waves.
        let (first, last) = if stage <= Stage::Geometry { (Stage::Vertex, Stage::Geometry) } else { (stage, stage) };
        let mut sizes = self.state.subgroup_sizes[first as usize..=last as usize].iter().filter(|&&size| size != 0);
        match sizes.next() {
            Some(size) if !offered.contains(size) => {
                Err(Error::unsupported(format_args!("the pipeline requires subgroups of {size}, which the chip lacks")))
            }
            Some(size) if sizes.any(|other| other != size) => {
                Err(Error::unsupported("stages before the rasteriser that require different subgroup sizes"))
            }
            size => Ok(size.copied()),
        }
    }

    /// Whether a target takes a second colour. `outputs` has the fragment shader's by slot, or `Value::NONE`.
    pub fn is_dual_source(&self, target: ColorTarget, outputs: &[Value]) -> bool {
        let writes = |first: usize, count: usize| outputs[first..first + count].iter().any(|value| value.is_some());
        // An equation may read a second source only if the shader writes no location but the first.
        let may_read_second = self.state.unknown.blend_equation && target.blends;
        target.dual_source || may_read_second && writes(usize::from(slot::SECOND_COLOR), 4) && !writes(4, 28)
    }

    /// The layout's bindings, or else those that the shader declares. Sorted by set, then binding.
    pub fn bindings(&self, info: &Info) -> Bindings {
        let given = self.state.layout.as_ref().map(|layout| Bindings::from_slice(&layout.bindings));
        given.unwrap_or_else(|| declared_bindings(&info.resources))
    }

    pub fn vertex_attributes(&self, info: &Info) -> SmallVec<[VertexAttribute; 16]> {
        let mut attributes = SmallVec::from_slice(self.state.vertex_attributes.as_deref().unwrap_or_default());
        if self.state.vertex_attributes.is_none() || self.state.completes_vertex_attributes {
            attributes.extend(default_attributes(&info.vertex_inputs, &attributes));
        }
        attributes
    }
}

/// The index of the binding that holds a resource.
pub fn find_binding(bindings: &[Binding], Resource { set, binding: number, kind, .. }: Resource) -> Result<usize> {
    let first = bindings.partition_point(|binding| (binding.set, binding.binding) < (set, number));
    let mut candidates =
        (first..bindings.len()).take_while(|&at| (bindings[at].set, bindings[at].binding) == (set, number));
    let exact = candidates.clone().find(|&at| bindings[at].kind == kind);
    exact.or_else(|| candidates.find(|&at| provides(bindings[at].kind, kind))).ok_or_else(|| {
        Error::invalid(format_args!("the pipeline layout has no {kind:?} at set {set}, binding {number}"))
    })
}

/// The layout of a shader that comes without one. Resources that share a binding but not a kind each get a place.
fn declared_bindings(resources: &[Resource]) -> Bindings {
    let count = |count: u32| if count == 0 { UNSIZED_COUNT } else { count };
    let mut bindings: Bindings = (resources.iter())
        .map(|&Resource { set, binding, kind, count: declared }| Binding { set, binding, kind, count: count(declared) })
        .collect();
    bindings.sort_by_key(|binding| (binding.set, binding.binding, binding.kind, std::cmp::Reverse(binding.count)));
    bindings.dedup_by_key(|binding| (binding.set, binding.binding, binding.kind));
    bindings
}

/// Whether a binding of this kind holds what the shader declared.
fn provides(binding: DescriptorKind, declared: DescriptorKind) -> bool {
    use DescriptorKind::*;
    binding == declared
        || matches!(
            (binding, declared),
            (CombinedImageSampler, Sampler | SampledImage)
                | (DynamicUniformBuffer, UniformBuffer)
                | (DynamicStorageBuffer, StorageBuffer)
        )
}

/// Attributes for the inputs that `given` lacks, packed in location order in the first binding that it leaves free.
fn default_attributes(inputs: &[VertexInput], given: &[VertexAttribute]) -> SmallVec<[VertexAttribute; 16]> {
    let binding = (0..).take_while(|&binding| given.iter().any(|other| other.binding == binding)).count() as u32;
    let mut inputs: SmallVec<[VertexInput; 16]> = inputs.into();
    inputs.retain(|input| !given.iter().any(|other| other.covers(input.location)));
    inputs.sort_by_key(|input| input.location);
    let mut end = 0;
    let attribute = |input: VertexInput| {
        let numeric = [Numeric::Float, Numeric::Sint, Numeric::Uint][input.kind as usize];
        let bits = std::array::from_fn(|channel| if channel < input.components.into() { 32 } else { 0 });
        let format = Format { bits, numeric, bgra: false };
        end += format.bytes();
        VertexAttribute {
            location: input.location,
            binding,
            offset: end - format.bytes(),
            stride: 0,
            per_instance: false,
            format,
        }
    };
    inputs.into_iter().map(attribute).collect()
}
