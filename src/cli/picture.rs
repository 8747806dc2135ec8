//! The part of `kiln run` that draws with a vertex and a fragment shader, from PNG textures into a PNG picture.

use super::Fatal;
use super::run::{BufferFile, buffer, read};
use shaderkiln::CompiledShader;
use shaderkiln::emulator::{
    self, Compare, Counts, DepthTarget, Descriptor, Draw, Filter, Format, Image, ImageLayout, Resources, Sampler, Slot,
    VertexBuffer,
};
use std::error::Error;

const LONGEST_SIDE: u32 = 8192;

#[derive(clap::Args)]
#[command(next_help_heading = "Drawing")]
pub struct PictureArgs {
    /// The picture's size in pixels. With one file that holds both stages, this asks for a draw [default: 256x256]
    #[arg(long, value_name = "WxH", value_parser = size)]
    pub size: Option<[u32; 2]>,
    /// The number of vertices, three for each triangle
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    vertices: u32,
    /// Each vertex's attributes, packed in location order in 32-bit types
    #[arg(long, value_name = "FILE")]
    vertex_buffer: Option<std::path::PathBuf>,
    /// A PNG file as a 2D texture, filtered linearly and repeated. It also serves a lone sampler at its binding
    #[arg(long, value_name = "SET:BINDING=FILE", value_parser = buffer)]
    pub texture: Vec<BufferFile>,
}

impl PictureArgs {
    /// Draws with a depth test over transparent black. Returns the picture as a PNG file.
    pub fn draw(
        &self,
        [vertex, fragment]: [&CompiledShader; 2],
        resources: &mut Resources,
        options: &mut emulator::Options,
    ) -> Result<(Counts, Vec<u8>), Fatal> {
        let failed = |cause: &dyn std::fmt::Display| Fatal::Failed(cause.to_string());
        for BufferFile { set, binding, path } in &self.texture {
            let image =
                decode(read(path)?, resources).map_err(|error| failed(&format_args!("{}: {error}", path.display())))?;
            let sampler = Sampler { mag_filter: Filter::Linear, min_filter: Filter::Linear, ..Sampler::default() };
            resources.bind(Slot::new(*set, *binding), Descriptor::ImageSampler(image, sampler));
        }
        let [width, height] = self.size.unwrap_or([256; 2]);
        let mut target = |format, texel: [u8; 4]| {
            let bytes = texel.repeat(width as usize * height as usize);
            resources.add_image(ImageLayout::plane(format, width, height), bytes).map_err(|error| failed(&error))
        };
        let (color, depth) = (target(Format::RGBA8_UNORM, [0; 4])?, target(Format::R32_FLOAT, 1f32.to_le_bytes())?);
        let mut draw = Draw::new(color, self.vertices);
        draw.depth = Some(DepthTarget { image: depth, compare: Compare::LessOrEqual, write: true });
        match self.vertex_buffer.as_deref().map(read).transpose()? {
            Some(bytes) if bytes.is_empty() || !bytes.len().is_multiple_of(4 * self.vertices as usize) => {
                let vertices = self.vertices;
                return Err(Fatal::usage(format_args!(
                    "the vertex buffer does not hold {vertices} vertices; set --vertices"
                )));
            }
            Some(bytes) => {
                let stride = bytes.len() as u32 / self.vertices;
                draw.vertex_buffers.push(VertexBuffer { buffer: resources.add_buffer(bytes), stride });
            }
            None if vertex.reads_vertex_buffers() => {
                return Err(Fatal::usage("the vertex shader needs --vertex-buffer FILE"));
            }
            None => {}
        }
        let counts = vertex.draw(fragment, &draw, resources, options).map_err(|error| failed(&error.message()))?;
        Ok((counts, encode(color, resources).map_err(|error| failed(&error))?))
    }
}

fn decode(file: Vec<u8>, resources: &mut Resources) -> Result<Image, Box<dyn Error>> {
    let mut decoder = png::Decoder::new(std::io::Cursor::new(file));
    decoder.set_transformations(png::Transformations::normalize_to_color8() | png::Transformations::ALPHA);
    let mut reader = decoder.read_info()?;
    let (width, height) = reader.info().size();
    let size = reader.output_buffer_size().filter(|_| width.max(height) <= LONGEST_SIDE);
    let mut bytes = vec![0; size.ok_or_else(|| format!("a side is longer than {LONGEST_SIDE} pixels"))?];
    if reader.next_frame(&mut bytes)?.color_type == png::ColorType::GrayscaleAlpha {
        bytes = bytes.as_chunks().0.iter().flat_map(|&[gray, alpha]| [gray, gray, gray, alpha]).collect();
    }
    Ok(resources.add_image(ImageLayout::plane(Format::RGBA8_UNORM, width, height), bytes)?)
}

fn encode(image: Image, resources: &Resources) -> Result<Vec<u8>, Box<dyn Error>> {
    let ([width, height, _], mut file) = (image.size(0), Vec::new());
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(resources.bytes(image)?)?;
    writer.finish()?;
    Ok(file)
}

fn size(text: &str) -> Result<[u32; 2], String> {
    let side = |text: &str| text.trim().parse().ok().filter(|side| (1..=LONGEST_SIDE).contains(side));
    let size = text.split_once(['x', 'X', ',']).and_then(|(width, height)| Some([side(width)?, side(height)?]));
    size.ok_or_else(|| format!("expected two numbers from 1 to {LONGEST_SIDE}, as in 640x480"))
}
