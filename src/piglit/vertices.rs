//! The `[vertex data]` section, and the vertex buffer of a draw.

use super::script::{bits, number};
use super::{Result, failure, skip};
use kiln_engine::pipeline::{Format, Numeric, VertexAttribute};
use kiln_inputs::Section;
use kiln_inputs::reflection::{Scalar, Shape, Type, Variable};

const DATA_TYPES: [(&str, u8, Numeric); 8] = [
    ("byte", 8, Numeric::Sint),
    ("ubyte", 8, Numeric::Uint),
    ("short", 16, Numeric::Sint),
    ("ushort", 16, Numeric::Uint),
    ("int", 32, Numeric::Sint),
    ("uint", 32, Numeric::Uint),
    ("float", 32, Numeric::Float),
    ("double", 64, Numeric::Float),
];

/// The values of one vector of an attribute, for every vertex.
#[derive(Clone)]
pub(super) struct Column {
    name: String,
    /// Of an array, and of a matrix.
    element: u32,
    matrix_column: u32,
    format: Format,
    /// Vertex after vertex.
    values: Vec<u64>,
}

#[derive(Clone, Default)]
pub(super) struct Table {
    pub(super) columns: Vec<Column>,
    pub(super) vertices: u32,
}

fn format(bits: u8, channels: u32, numeric: Numeric) -> Format {
    Format {
        bits: std::array::from_fn(|channel| if (channel as u32) < channels { bits } else { 0 }),
        numeric,
        bgra: false,
    }
}

impl Column {
    pub(super) fn of_vectors(name: &str, vectors: &[[f32; 4]]) -> Column {
        let values = vectors.as_flattened().iter().map(|value| value.to_bits().into()).collect();
        Column { name: name.into(), element: 0, matrix_column: 0, format: format(32, 4, Numeric::Float), values }
    }

    /// Reads `NAME[ELEMENT]/DATA TYPE/GLSL TYPE/MATRIX COLUMN`. A count may stand for the GLSL type.
    fn parse(header: &str) -> Result<Column> {
        let [name, data, kind, ref column @ ..] = header.split('/').collect::<Vec<_>>()[..] else {
            return Err(failure(format_args!("`{header}` is not NAME/TYPE/COUNT")));
        };
        let Some(&(_, bits, numeric)) = DATA_TYPES.iter().find(|row| row.0 == data) else {
            return skip(format_args!("vertex data of type {data}"));
        };
        let (name, element) = name.trim_end_matches(']').split_once('[').unwrap_or((name, "0"));
        let channels = kind.chars().last().and_then(|last| last.to_digit(5)).unwrap_or(1).max(1);
        let (element, matrix_column) = (number(element)?, number(column.first().unwrap_or(&"0"))?);
        Ok(Column {
            name: name.into(),
            element,
            matrix_column,
            format: format(bits, channels, numeric),
            values: Vec::new(),
        })
    }
}

impl Table {
    pub(super) fn parse(section: &Section) -> Result<Table> {
        let mut lines = section.lines();
        let headers = lines.next().map_or("", |line| line.1).split_whitespace();
        let mut table = Table { columns: headers.map(Column::parse).collect::<Result<_>>()?, vertices: 0 };
        for (line, row) in lines {
            let mut words = row.split_whitespace();
            for Column { format, values, .. } in &mut table.columns {
                for _ in 0..format.channels() {
                    let word = words.next().ok_or_else(|| failure(format_args!("line {line} has too few values")))?;
                    values.push(bits(word, format.numeric == Numeric::Float, format.bits[0].into())?);
                }
            }
            table.vertices += 1;
        }
        Ok(table)
    }

    /// One buffer with all the shader's inputs, and their places in it. What the table lacks has OpenGL's initial value.
    pub(super) fn interleave(&self, inputs: &[Variable], color: [f32; 4]) -> (Vec<VertexAttribute>, Vec<u8>) {
        let mut sources = Vec::new();
        for input in inputs {
            let &Type::Numbers(shape) = input.kind.innermost() else { continue };
            let step = (shape.rows * shape.bits).div_ceil(128);
            for vector in 0..input.kind.elements() * shape.columns {
                let place = (input.name.as_str(), vector / shape.columns, vector % shape.columns);
                let given = self
                    .columns
                    .iter()
                    .find(|column| (column.name.as_str(), column.element, column.matrix_column) == place);
                sources.push((
                    input.location + vector * step,
                    given.cloned().unwrap_or_else(|| constant(place.0, shape, color)),
                ));
            }
        }
        sources.sort_by_key(|source| source.0);
        let (mut attributes, mut stride) = (Vec::new(), 0);
        for &(location, Column { format, .. }) in &sources {
            attributes.push(VertexAttribute {
                location,
                binding: 0,
                offset: stride,
                stride: 0,
                per_instance: false,
                format,
            });
            stride += format.bytes().next_multiple_of(8);
        }
        attributes.iter_mut().for_each(|attribute| attribute.stride = stride);
        let mut bytes = Vec::new();
        for vertex in 0..self.vertices as usize {
            for (_, Column { format, values, .. }) in &sources {
                let channels = format.channels() as usize;
                let own = &values[vertex * channels % values.len()..][..channels];
                bytes.extend(
                    own.iter().flat_map(|value| value.to_le_bytes().into_iter().take(usize::from(format.bits[0] / 8))),
                );
                bytes.resize(bytes.len().next_multiple_of(8), 0);
            }
        }
        (attributes, bytes)
    }
}

/// A column with one value for all vertices.
fn constant(name: &str, shape: Shape, color: [f32; 4]) -> Column {
    let value = match name {
        "gl_Color" => color,
        "gl_Normal" => [0.0, 0.0, 1.0, 1.0],
        _ => [0.0, 0.0, 0.0, 1.0],
    };
    let (numeric, values) = match (shape.scalar, shape.bits) {
        (Scalar::Float, 32) => return Column::of_vectors(name, &[value]),
        (Scalar::Float, _) => (Numeric::Float, value.map(|part| f64::from(part).to_bits())),
        (Scalar::Signed, _) => (Numeric::Sint, value.map(|part| part as u64)),
        (Scalar::Unsigned, _) => (Numeric::Uint, value.map(|part| part as u64)),
    };
    let values = values[..shape.rows as usize].into();
    Column { format: format(shape.bits as u8, shape.rows, numeric), values, ..Column::of_vectors(name, &[]) }
}
