//! From a primitive in clip space to the pixels that it covers and its vertices' weights there.
//!
//! Clipping changes coverage alone. Weights always refer to the original vertices, so no varying is ever clipped.

use super::Draw;

/// Window coordinates are snapped to this many steps per pixel.
const SUBPIXELS: f64 = 256.0;
/// Primitives are clipped this many viewports from the centre, which keeps snapped coordinates small.
const GUARD_BAND: f64 = 16.0;

/// What the fixed-function stages need of a vertex.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Corner {
    pub position: [f32; 4],
    pub point_size: f32,
    pub clip_distances: [f32; 8],
    pub cull_distances: [f32; 8],
    pub layer: u32,
}

impl Default for Corner {
    fn default() -> Corner {
        Corner { position: [0.0; 4], point_size: 1.0, clip_distances: [0.0; 8], cull_distances: [0.0; 8], layer: 0 }
    }
}

/// Two by two pixels, numbered across and then down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quad {
    pub origin: [u32; 2],
    pub covered: u8,
}

impl Quad {
    pub fn pixel(self, index: usize) -> [u32; 2] {
        [self.origin[0] + (index as u32 & 1), self.origin[1] + (index as u32 >> 1 & 1)]
    }
}

/// The primitive at a pixel's centre. On a point, the weights are the position within its square.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The weights of the second and third vertex.
    pub perspective: [f32; 2],
    pub linear: [f32; 2],
    pub depth: f32,
    pub inverse_w: f32,
}

/// A position in the primitive, as the weights of its vertices.
type Weights = [f64; 3];

pub struct Setup {
    pub is_front: bool,
    /// The visible polygon, in subpixels.
    outline: Vec<[i64; 2]>,
    /// Each vertex's weight divided by w, as a function of the window's (x, y, 1).
    planes: [[f64; 3]; 3],
    /// Each vertex's window depth times its w, and its w.
    depth: [f64; 3],
    w: [f64; 3],
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// Twice the area of a triangle, positive where it is clockwise on a screen whose y runs down.
fn area(a: [i64; 2], b: [i64; 2], c: [i64; 2]) -> i64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

/// Keeps the part of a polygon where the distance, given at each vertex, is not negative.
fn clip(polygon: &[Weights], distances: [f64; 3]) -> Vec<Weights> {
    let mut kept = Vec::new();
    for (index, &from) in polygon.iter().enumerate() {
        let to = polygon[(index + 1) % polygon.len()];
        let (near, far) = (dot(from, distances), dot(to, distances));
        if near >= 0.0 {
            kept.push(from);
        }
        if (near >= 0.0) != (far >= 0.0) {
            kept.push([0, 1, 2].map(|vertex| from[vertex] + (to[vertex] - from[vertex]) * near / (near - far)));
        }
    }
    kept
}

fn visible_part(corners: [&Corner; 3], count: usize, draw: &Draw) -> Vec<Weights> {
    let mut polygon = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]][..count].to_vec();
    let side = if count == 1 { 1.0 } else { GUARD_BAND };
    let near = f64::from(draw.depth_from_minus_one);
    for (axis, sign, reach) in
        [(2, 1.0, near), (2, -1.0, 1.0), (0, 1.0, side), (0, -1.0, side), (1, 1.0, side), (1, -1.0, side)]
    {
        let distance =
            |corner: &Corner| sign * f64::from(corner.position[axis]) + reach * f64::from(corner.position[3]);
        polygon = clip(&polygon, corners.map(distance));
    }
    for plane in (0..8).filter(|plane| draw.clip_distances >> plane & 1 != 0) {
        polygon = clip(&polygon, corners.map(|corner| corner.clip_distances[plane].into()));
    }
    polygon
}

impl Setup {
    /// Takes one, two or three vertices. Gives `None` for a primitive that is culled or clipped away.
    pub fn new(vertices: &[Corner], draw: &Draw) -> Option<Setup> {
        let corners = [0, 1, 2].map(|index| vertices.get(index).unwrap_or(&vertices[0]));
        if (0..8).any(|plane| vertices.iter().all(|corner| corner.cull_distances[plane] < 0.0)) {
            return None;
        }
        let column = |axis: usize| corners.map(|corner| f64::from(corner.position[axis]));
        let w = column(3);
        // The viewport transform, before the division by w.
        let transform = |axis: usize, scale: f32, offset: f32| {
            [0, 1, 2].map(|vertex| column(axis)[vertex] * f64::from(scale) + w[vertex] * f64::from(offset))
        };
        let (origin, size, [near, far]) = (draw.viewport.origin, draw.viewport.size, draw.viewport.depth_range);
        let [x, y] = [0, 1].map(|axis| transform(axis, size[axis] / 2.0, origin[axis] + size[axis] / 2.0));
        let depth = match draw.depth_from_minus_one {
            true => transform(2, (far - near) / 2.0, (far + near) / 2.0),
            false => transform(2, far - near, near),
        };
        let window = |weights: Weights| [dot(weights, x), dot(weights, y)].map(|value| value / dot(weights, w));

        let polygon = visible_part(corners, vertices.len(), draw);
        let first = *polygon.first()?;
        let (outline, planes) = match vertices.len() {
            1 => point_square(window(first), vertices[0].point_size.into(), w[0]),
            2 => {
                let by_progress = || polygon.iter().map(|weights| weights[1]);
                let ends = [by_progress().fold(1.0, f64::min), by_progress().fold(0.0, f64::max)];
                let ends = ends.map(|progress| [1.0 - progress, progress, 0.0]);
                line_band(ends.map(window), ends.map(|weights| weights.map(|weight| weight / dot(weights, w))))
            }
            _ => {
                let [a, b, c] = [0, 1, 2].map(|vertex| [x[vertex], y[vertex], w[vertex]]);
                let determinant = dot(a, cross(b, c));
                let planes = [cross(b, c), cross(c, a), cross(a, b)].map(|plane| plane.map(|term| term / determinant));
                (polygon.iter().map(|&weights| window(weights)).collect(), planes)
            }
        };
        let in_range = |value: &f64| value.abs() < f64::from(1 << 21);
        if !outline.as_flattened().iter().all(in_range) || !planes.as_flattened().iter().all(|term| term.is_finite()) {
            return None;
        }
        let mut outline: Vec<_> =
            outline.iter().map(|point| point.map(|value| (value * SUBPIXELS).round() as i64)).collect();
        let winding: i64 = outline.windows(2).map(|edge| area(outline[0], edge[0], edge[1])).sum();
        if winding < 0 {
            outline.reverse();
        }
        let is_front = vertices.len() < 3 || (winding > 0) == draw.front_is_clockwise;
        let culled = vertices.len() == 3 && if is_front { draw.cull_front } else { draw.cull_back };
        (!culled).then_some(Setup { is_front, outline, planes, depth, w })
    }

    fn covers(&self, pixel: [u32; 2]) -> bool {
        let centre = pixel.map(|index| ((f64::from(index) + 0.5) * SUBPIXELS) as i64);
        let inside = |from: [i64; 2], to: [i64; 2]| {
            let is_top_or_left = to[1] < from[1] || to[1] == from[1] && to[0] > from[0];
            area(from, to, centre) + i64::from(is_top_or_left) > 0
        };
        let apex = self.outline[0];
        self.outline[1..]
            .windows(2)
            .any(|edge| inside(apex, edge[0]) && inside(edge[0], edge[1]) && inside(edge[1], apex))
    }

    /// The quads with at least one covered pixel inside the viewport and the scissor.
    pub fn quads(&self, draw: &Draw) -> impl Iterator<Item = Quad> {
        let [columns, rows] = [0, 1].map(|axis| {
            let pixels = || self.outline.iter().map(|point| (point[axis] as f64 / SUBPIXELS) as u32);
            let edges = [0.0, draw.viewport.size[axis]].map(|size| (draw.viewport.origin[axis] + size).round() as u32);
            let start = pixels().min().unwrap_or(0).max(draw.scissor[axis].start).max(edges[0].min(edges[1]));
            start..(pixels().max().unwrap_or(0) + 1).min(draw.scissor[axis].end).min(edges[0].max(edges[1]))
        });
        let even = |range: &std::ops::Range<u32>| (range.start & !1..range.end).step_by(2);
        let across = even(&columns);
        even(&rows).flat_map(move |y| across.clone().map(move |x| [x, y])).filter_map(move |origin| {
            let mut quad = Quad { origin, covered: 0 };
            for index in 0..4 {
                let [x, y] = quad.pixel(index);
                quad.covered |= u8::from(columns.contains(&x) && rows.contains(&y) && self.covers([x, y])) << index;
            }
            (quad.covered != 0).then_some(quad)
        })
    }

    /// Also works outside the primitive, where helper lanes need it.
    pub fn at(&self, [x, y]: [u32; 2]) -> Point {
        let over_w = self.planes.map(|plane| dot(plane, [f64::from(x) + 0.5, f64::from(y) + 0.5, 1.0]));
        let inverse_w = dot(over_w, [1.0; 3]);
        Point {
            perspective: [1, 2].map(|vertex| (over_w[vertex] / inverse_w) as f32),
            linear: [1, 2].map(|vertex| (over_w[vertex] * self.w[vertex]) as f32),
            depth: dot(over_w, self.depth) as f32,
            inverse_w: inverse_w as f32,
        }
    }

    /// A value that each vertex has, as a function of the window's (x, y, 1). With `perspective` it is divided by w.
    pub fn plane(&self, values: [f64; 3], perspective: bool) -> [f64; 3] {
        let weights = [0, 1, 2].map(|vertex| values[vertex] * if perspective { 1.0 } else { self.w[vertex] });
        [0, 1, 2].map(|term| dot(self.planes.map(|plane| plane[term]), weights))
    }

    pub fn depth_plane(&self) -> [f64; 3] {
        self.plane(self.depth, true)
    }
}

fn point_square([x, y]: [f64; 2], size: f64, w: f64) -> (Vec<[f64; 2]>, [[f64; 3]; 3]) {
    let size = size.clamp(0.125, 8192.0);
    let (left, top) = (x - size / 2.0, y - size / 2.0);
    let planes = [[-1.0, -1.0, size + left + top], [1.0, 0.0, -left], [0.0, 1.0, -top]];
    let outline = vec![[left, top], [left + size, top], [left + size, top + size], [left, top + size]];
    (outline, planes.map(|plane| plane.map(|term| term / (size * w))))
}

/// A line is a parallelogram, one pixel thick along its minor axis.
fn line_band([from, to]: [[f64; 2]; 2], over_w: [Weights; 2]) -> (Vec<[f64; 2]>, [[f64; 3]; 3]) {
    let [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    let progress = [dx, dy, -dx * from[0] - dy * from[1]].map(|term| term / (dx * dx + dy * dy));
    let planes = [0, 1, 2].map(|vertex| {
        let [a, b, c] = progress.map(|term| term * (over_w[1][vertex] - over_w[0][vertex]));
        [a, b, c + over_w[0][vertex]]
    });
    let shifted = |[x, y]: [f64; 2], by: f64| if dx.abs() >= dy.abs() { [x, y + by] } else { [x + by, y] };
    (vec![shifted(from, -0.5), shifted(to, -0.5), shifted(to, 0.5), shifted(from, 0.5)], planes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Format, Image, ImageLayout};

    fn draw() -> Draw {
        Draw::new(Image::whole(0, ImageLayout::plane(Format::RGBA8_UNORM, 8, 8)), 0)
    }

    fn setup(positions: &[[f32; 4]]) -> Option<Setup> {
        Setup::new(
            &positions.iter().map(|&position| Corner { position, ..Corner::default() }).collect::<Vec<_>>(),
            &draw(),
        )
    }

    /// A bit for each pixel, row after row.
    fn coverage(positions: &[[f32; 4]]) -> u64 {
        let Some(setup) = setup(positions) else { return 0 };
        let draw = draw();
        let pixels = setup
            .quads(&draw)
            .flat_map(|quad| (0..4).filter(move |i| quad.covered >> i & 1 != 0).map(move |i| quad.pixel(i)));
        pixels.map(|[x, y]| 1 << (8 * y + x)).sum()
    }

    #[test]
    fn neighbours_share_no_pixel_and_leave_no_gap() {
        let [a, b, c, d] = [[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0], [1.0, 1.0]].map(|[x, y]| [x, y, 0.0, 1.0]);
        assert_eq!(coverage(&[a, b, d]), !coverage(&[a, c, d]));
        assert!(!setup(&[a, b, d]).unwrap().is_front && setup(&[a, c, d]).unwrap().is_front);
    }

    #[test]
    fn the_near_plane_cuts_coverage_but_not_weights() {
        let cut = [[-1.0, -1.0, -1.0, 1.0], [3.0, -1.0, -1.0, 1.0], [-1.0, 3.0, 3.0, 1.0]];
        assert_eq!(coverage(&cut), u64::MAX << 32);
        assert_eq!(setup(&cut).unwrap().at([0, 7]).perspective, [0.5 / 16.0, 7.5 / 16.0]);
    }

    #[test]
    fn weights_follow_perspective() {
        let point =
            setup(&[[-0.875, -0.875, 0.0, 1.0], [0.375, -2.625, 3.0, 3.0], [-1.0, 1.0, 0.0, 1.0]]).unwrap().at([2, 0]);
        assert_eq!((point.linear[0], point.perspective[0], point.depth), (0.5, 0.25, 0.5));
    }

    #[test]
    fn points_and_lines_cover_their_pixels() {
        assert_eq!(coverage(&[[-0.625, -0.625, 0.0, 1.0]]), 1 << 9);
        assert_eq!(coverage(&[[-1.0, -0.875, 0.0, 1.0], [0.0, -0.875, 0.0, 1.0]]), 0xf);
        assert_eq!(coverage(&[[f32::NAN; 4], [0.0; 4], [f32::INFINITY; 4]]), 0);
    }
}
