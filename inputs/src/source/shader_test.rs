//! The `.shader_test` files of shader-db and piglit: the stages of one OpenGL program, in sections.

use super::opengl::{self, Program, Unit, Version};
use super::{Context, text};
use crate::read::FileBuffer;
use crate::text_file::decode;
use crate::{Error, ErrorKind};
use kiln_engine::pipeline::Stage;
use std::path::{Path, PathBuf};

const STAGES: [(&str, Stage); 6] = [
    ("vertex shader", Stage::Vertex),
    ("tessellation control shader", Stage::TessControl),
    ("tessellation evaluation shader", Stage::TessEval),
    ("geometry shader", Stage::Geometry),
    ("fragment shader", Stage::Fragment),
    ("compute shader", Stage::Compute),
];

const PASSTHROUGH: &str = "attribute vec4 piglit_vertex; void main() { gl_Position = piglit_vertex; }";

/// OpenGL's fixed-function stages, with lighting, texturing and fog off.
const FIXED_VERTEX: &str = "void main() { gl_Position = ftransform(); gl_FrontColor = gl_Color; \
    gl_FrontSecondaryColor = gl_SecondaryColor; gl_FogFragCoord = gl_FogCoord; \
    gl_TexCoord[0] = gl_MultiTexCoord0; gl_TexCoord[1] = gl_MultiTexCoord1; \
    gl_TexCoord[2] = gl_MultiTexCoord2; gl_TexCoord[3] = gl_MultiTexCoord3; \
    gl_TexCoord[4] = gl_MultiTexCoord4; gl_TexCoord[5] = gl_MultiTexCoord5; \
    gl_TexCoord[6] = gl_MultiTexCoord6; gl_TexCoord[7] = gl_MultiTexCoord7; }";
const FIXED_FRAGMENT: &str = "void main() { gl_FragColor = gl_Color; }";

#[derive(Clone, Debug, Default)]
pub struct ShaderTest {
    pub path: PathBuf,
    pub require: Section,
    /// In the file's order. A stage may have several, which are linked.
    pub shaders: Vec<(Stage, Section)>,
    pub vertex_data: Section,
    pub test: Section,
}

/// The text below a header. It is empty if the file has no such section.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    pub text: String,
    /// The number of the text's first line in the file, counted from 1.
    pub first_line: u32,
}

impl Section {
    /// The lines with their numbers, trimmed, without blank ones and `#` comments.
    pub fn lines(&self) -> impl Iterator<Item = (u32, &str)> {
        let lines = self.text.lines().map(|line| line.split('#').next().unwrap_or(line).trim());
        (self.first_line..).zip(lines).filter(|(_, line)| !line.is_empty())
    }
}

impl ShaderTest {
    pub fn read(path: &Path) -> Result<ShaderTest, Error> {
        let mut buffer = FileBuffer::default();
        decode(buffer.read(path)?).and_then(|text| ShaderTest::parse(path, &text)).map_err(|e| e.in_file(path))
    }

    /// `path` names the file in errors.
    pub fn parse(path: &Path, text: &str) -> Result<ShaderTest, Error> {
        let mut sections: Vec<(String, Section)> = Vec::new();
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            match (header(line), sections.last_mut()) {
                (Some(name), _) => sections.push((name, Section { text: String::new(), first_line: number + 1 })),
                (None, Some((_, section))) => section.text.push_str(line),
                (None, None) => {}
            }
        }
        let mut test = ShaderTest { path: path.into(), ..ShaderTest::default() };
        for (name, section) in sections {
            match name.as_str() {
                "require" => test.require = section,
                "vertex data" => test.vertex_data = section,
                "test" => test.test = section,
                "vertex shader passthrough" => test.add(Stage::Vertex, PASSTHROUGH),
                _ => match STAGES.iter().find(|row| row.0 == name) {
                    Some(&(_, stage)) => test.shaders.push((stage, section)),
                    None => {
                        let error = text::error_at(path, section.first_line - 1, "only GLSL sections are supported");
                        return Err(Error { kind: ErrorKind::Unsupported, ..error });
                    }
                },
            }
        }
        if test.shaders.is_empty() {
            return Err(Error::malformed("the file has no section such as [vertex shader]").in_file(path));
        }
        Ok(test)
    }

    /// Adds the vertex or fragment shader that a graphics program lacks, as OpenGL's fixed function would.
    pub fn complete(&mut self) {
        let has = |test: &ShaderTest, wanted| test.shaders.iter().any(|(stage, _)| *stage == wanted);
        let is_graphics = self.shaders.iter().any(|(stage, _)| *stage != Stage::Compute);
        for (stage, text) in [(Stage::Vertex, FIXED_VERTEX), (Stage::Fragment, FIXED_FRAGMENT)] {
            if is_graphics && !has(self, stage) {
                self.add(stage, text);
            }
        }
    }

    fn add(&mut self, stage: Stage, text: &str) {
        self.shaders.push((stage, Section { text: format!("#version 110\n{text}"), first_line: 1 }));
    }

    /// The version of shaders that name none, from `GLSL >= 1.30` or `GLSL ES >= 3.00`.
    fn version(&self) -> Version {
        let versions = self.require.lines().filter_map(|(_, line)| {
            let (language, number) = line.strip_prefix("GLSL")?.split_once(">=")?;
            let number = (number.trim().parse::<f32>().ok()? * 100.0).round() as u32;
            Some(Version { number, is_es: language.trim() == "ES" })
        });
        versions.last().unwrap_or(Version::OLDEST)
    }

    pub(crate) fn link(&self, context: &mut Context<'_>) -> Result<Program, Error> {
        let mut modules = Vec::new();
        for stage in Stage::ALL {
            let sections = self.shaders.iter().filter(|shader| shader.0 == stage).map(|shader| &shader.1);
            let units: Vec<_> =
                sections.map(|shader| Unit { text: &shader.text, first_line: shader.first_line }).collect();
            if !units.is_empty() {
                modules.push((stage, opengl::compile_stage(stage, &units, self.version(), context)?));
            }
        }
        let bound = self.require.lines().filter_map(|(_, line)| {
            let mut words = line.strip_prefix("BindAttribLoc")?.split_whitespace();
            Some((words.next()?, words.next()?.parse().ok()?))
        });
        opengl::link(&modules, &bound.collect::<Vec<_>>())
    }
}

/// A line of GLSL may start with a bracket too, so only what looks like a section's name counts. An indented one must
/// be alone on its line.
fn header(line: &str) -> Option<String> {
    let (name, rest) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    if !line.starts_with('[') && !rest.trim().is_empty() {
        return None;
    }
    let name = Vec::from_iter(name.split_whitespace()).join(" ").to_ascii_lowercase();
    let is_known = ["require", "test", "vertex data"].contains(&name.as_str());
    (is_known || name.split(' ').skip(1).any(|word| word == "shader" || word == "program")).then_some(name)
}
