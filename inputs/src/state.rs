//! Pipeline state that the user gives for loose shaders, in a TOML file or in options.

use crate::{Error, format_from_name, limits};
use kiln_engine::pipeline::{ColorTarget, Format, PipelineState, Topology, VertexAttribute};
use serde::Deserialize;
use std::path::Path;

const TOPOLOGIES: [(&str, Topology); 6] = [
    ("points", Topology::Points),
    ("lines", Topology::Lines),
    ("triangles", Topology::Triangles),
    ("lines-with-adjacency", Topology::LinesWithAdjacency),
    ("triangles-with-adjacency", Topology::TrianglesWithAdjacency),
    ("patches", Topology::Patches),
];

/// The contents of a state file. What it leaves out keeps its default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StateOverrides {
    pub samples: Option<u32>,
    pub robust_buffer_access: bool,
    sample_shading: bool,
    coarse_shading: bool,
    alpha_to_coverage: bool,
    alpha_to_one: bool,
    provoking_last: bool,
    view_mask: u32,
    topology: Option<String>,
    patch_control_points: u32,
    vertex: Vec<Attribute>,
    color: Vec<Color>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Attribute {
    location: u32,
    format: String,
    #[serde(default)]
    binding: u32,
    offset: Option<u32>,
    stride: Option<u32>,
    #[serde(default)]
    per_instance: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Color {
    format: String,
    write_mask: Option<String>,
    #[serde(default)]
    blend: bool,
    #[serde(default)]
    dual_source: bool,
}

impl StateOverrides {
    pub fn read(path: &Path) -> Result<StateOverrides, Error> {
        let text = crate::read_text(path).map_err(|error| error.in_file(path))?;
        let overrides: StateOverrides = toml::from_str(&text).map_err(|error| {
            let line = error.span().map(|span| text[..span.start].matches('\n').count());
            let line = line.map(|index| (index as u32 + 1, text.lines().nth(index).unwrap_or("").into()));
            Error { line, ..Error::malformed(error.message()).in_file(path) }
        })?;
        overrides.state().map_err(|error| error.in_file(path))?;
        Ok(overrides)
    }

    /// Sets the format of one vertex attribute.
    pub fn set_vertex_format(&mut self, location: u32, format: &str) {
        match self.vertex.iter_mut().find(|attribute| attribute.location == location) {
            Some(attribute) => attribute.format = format.into(),
            None => self.vertex.push(Attribute { location, format: format.into(), ..Attribute::default() }),
        }
    }

    /// Sets the formats of the first colour targets. `none` leaves a location without a target.
    pub fn set_color_formats(&mut self, formats: &[String]) {
        self.color.resize(self.color.len().max(formats.len()), Color::default());
        for (color, format) in self.color.iter_mut().zip(formats) {
            color.format.clone_from(format);
        }
    }

    pub fn state(&self) -> Result<PipelineState, Error> {
        let samples = self.samples.unwrap_or(0);
        if self.samples.is_some() && !(samples.is_power_of_two() && samples <= 16) {
            return Err(Error::malformed(format_args!("samples must be 1, 2, 4, 8 or 16, not {samples}")));
        }
        if self.color.len() > limits::COLOR_TARGETS {
            return Err(Error::limit("colour targets", limits::COLOR_TARGETS));
        }
        let colors = self.color.iter().map(Color::target).collect::<Result<Vec<_>, _>>()?;
        Ok(PipelineState {
            vertex_attributes: Some(self.attributes()?).filter(|attributes| !attributes.is_empty()),
            completes_vertex_attributes: !self.vertex.is_empty(),
            color_targets: Some(colors).filter(|colors| !colors.is_empty()),
            topology: self.topology.as_deref().map(topology).transpose()?.unwrap_or_default(),
            patch_control_points: self.patch_control_points,
            samples,
            sample_shading: self.sample_shading,
            coarse_shading: self.coarse_shading,
            alpha_to_coverage: self.alpha_to_coverage,
            alpha_to_one: self.alpha_to_one,
            provoking_last: self.provoking_last,
            view_mask: self.view_mask,
            robust_buffer_access: self.robust_buffer_access,
            ..PipelineState::default()
        })
    }

    /// Attributes without an offset follow the one before in their binding, and a binding without a stride is packed.
    fn attributes(&self) -> Result<Vec<VertexAttribute>, Error> {
        let mut given: Vec<_> = self.vertex.iter().collect();
        given.sort_by_key(|attribute| attribute.location);
        if let Some(pair) = given.windows(2).find(|pair| pair[0].location == pair[1].location) {
            return Err(Error::malformed(format_args!("vertex location {} is given twice", pair[0].location)));
        }
        let mut ends = [0u32; limits::VERTEX_ATTRIBUTES];
        let mut attributes = Vec::new();
        for &&Attribute { location, ref format, binding, offset, per_instance, .. } in &given {
            if location.max(binding) as usize >= limits::VERTEX_ATTRIBUTES {
                return Err(Error::limit("vertex locations or bindings", limits::VERTEX_ATTRIBUTES));
            }
            let (format, end) = (named_format(format)?, &mut ends[binding as usize]);
            let offset = offset.unwrap_or(end.next_multiple_of(4));
            if offset > u32::from(u16::MAX) {
                return Err(Error::limit("bytes of vertex offset", u16::MAX.into()));
            }
            *end = (*end).max(offset + format.bytes());
            attributes.push(VertexAttribute { location, binding, offset, stride: 0, per_instance, format });
        }
        for attribute in &mut attributes {
            let stride = given.iter().filter(|other| other.binding == attribute.binding).find_map(|other| other.stride);
            attribute.stride = stride.unwrap_or(ends[attribute.binding as usize].next_multiple_of(4));
        }
        Ok(attributes)
    }
}

impl Color {
    fn target(&self) -> Result<ColorTarget, Error> {
        if self.format.eq_ignore_ascii_case("none") {
            return Ok(ColorTarget::default());
        }
        let mut write_mask = 0;
        for letter in self.write_mask.as_deref().unwrap_or("rgba").chars() {
            let channel = "rgba".find(letter.to_ascii_lowercase());
            write_mask |= 1 << channel.ok_or_else(|| Error::malformed("write_mask takes the letters r, g, b and a"))?;
        }
        let blends = self.blend || self.dual_source;
        let format = Some(named_format(&self.format)?);
        Ok(ColorTarget { format, write_mask, blends, blend_reads_alpha: blends, dual_source: self.dual_source })
    }
}

fn named_format(name: &str) -> Result<Format, Error> {
    let unknown =
        || Error::malformed(format_args!("unknown format `{name}`; use Vulkan's names, as in R8G8B8A8_UNORM"));
    format_from_name(name).ok_or_else(unknown)
}

fn topology(name: &str) -> Result<Topology, Error> {
    let found = TOPOLOGIES.iter().find(|row| row.0.eq_ignore_ascii_case(name)).map(|row| row.1);
    let known = || TOPOLOGIES.map(|row| row.0).join(", ");
    found.ok_or_else(|| Error::malformed(format_args!("unknown topology `{name}`; use one of {}", known())))
}
