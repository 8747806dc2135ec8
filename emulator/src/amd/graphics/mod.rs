//! A draw: vertex waves, the rasteriser, and pixel waves.

mod pixel;
mod vertex;

use kiln_amd_isa::Program;
use kiln_amd_isa::program::Stage;

use super::loader::{Command, Loader};
use super::machine::Machine;
use super::wave::Wave;
use crate::raster::Setup;
use crate::{Counts, Draw, Error, Options, Resources};
use pixel::PixelStage;
use vertex::{AttributeRing, VertexStage};

/// Draws into the images that `draw` names. Without a pixel program only the depth is written.
pub fn draw(
    vertex: &Program,
    pixel: Option<&Program>,
    draw: &Draw,
    resources: &mut Resources,
    options: &mut Options,
) -> Result<Counts, Error> {
    let Stage::Vertex(vertex_state) = &vertex.stage else {
        return Err(Error::Setup("a draw must start with a vertex program".into()));
    };
    draw.check()?;
    Loader::scope(resources, |loader| {
        let ring = AttributeRing::new(vertex, vertex_state, loader).map_err(Error::Setup)?;
        let command = Command {
            draw: Some(draw),
            attribute_ring: ring.map_or([0; 4], |ring| ring.descriptor),
            ..Command::default()
        };
        let mut vertices = VertexStage::new(loader.load(vertex, command)?, vertex_state, ring, draw);
        let pixel = pixel.map(|program| loader.load(program, command)).transpose()?;
        let mut pixels = PixelStage::new(pixel, vertex_state, draw)?;
        let mut machine = Machine::new(loader.memory(), options);
        let primitives: Vec<_> = draw.primitives().collect();
        for instance in 0..draw.instances.len() as u32 {
            let size = vertex::PRIMITIVES_IN_GROUP;
            for (first, group) in (0..).step_by(size).zip(primitives.chunks(size)) {
                let (shaded, primitives) = vertices.shade(group, [instance, first], &mut machine)?;
                for primitive in primitives {
                    let primitive = primitive.map(|index| &shaded[index]);
                    if let Some(setup) = Setup::new(&primitive.map(|vertex| vertex.corner)[..draw.corners()], draw) {
                        pixels.add(&setup, primitive, &mut machine)?;
                    }
                }
            }
        }
        pixels.flush(&mut machine)?;
        Ok(machine.counts)
    })
}

/// A wave ended without doing what its stage requires.
fn broke_protocol(wave: &Wave, why: impl Into<String>) -> Error {
    let fault = Box::new(crate::Fault::Illegal(why.into()));
    Error::Execution { pc: wave.pc - 4, instruction: "s_endpgm".into(), wave: wave.label.clone(), fault }
}
