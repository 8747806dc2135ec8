//! The tessellator, as Vulkan describes it. Coordinates are multiples of 2^-16, so that mirrored points are exact.

use kiln_amd_isa::program::{Shape, Spacing, Tessellation};

const MOST_SEGMENTS: f32 = 64.0;

/// The u and v of a vertex.
pub type Point = [f32; 2];

fn snapped(coordinate: f32) -> f32 {
    (coordinate * 65536.0).round() / 65536.0
}

/// Where an edge is cut, from 0 to 1. The two shorter segments of fractional spacing lie at the ends.
fn cuts(level: f32, spacing: Spacing) -> Vec<f32> {
    let bounded = |least: f32, most: f32| level.max(least).min(most);
    let (level, count) = match spacing {
        Spacing::Equal => (bounded(1.0, MOST_SEGMENTS).ceil(), bounded(1.0, MOST_SEGMENTS).ceil() as u32),
        Spacing::FractionalEven => (bounded(2.0, MOST_SEGMENTS), (bounded(2.0, MOST_SEGMENTS).ceil() as u32 + 1) & !1),
        Spacing::FractionalOdd => {
            (bounded(1.0, MOST_SEGMENTS - 1.0), bounded(1.0, MOST_SEGMENTS - 1.0).ceil() as u32 | 1)
        }
    };
    let lower = |index: u32| snapped(if index == 0 { 0.0 } else { 0.5 - (count as f32 / 2.0 - index as f32) / level });
    (0..=count).map(|index| if 2 * index <= count { lower(index) } else { 1.0 - lower(count - index) }).collect()
}

/// The points of an edge at some of its cuts, which are stretched to reach from end to end.
fn edge(from: Point, to: Point, cuts: &[f32]) -> Vec<Point> {
    let (first, length) = (cuts[0], (cuts[cuts.len() - 1] - cuts[0]).max(f32::MIN_POSITIVE));
    cuts.iter()
        .map(|cut| [0, 1].map(|axis| snapped(from[axis] + (to[axis] - from[axis]) * (cut - first) / length)))
        .collect()
}

/// Fills the band between two edges that run the same way, with the inner one on the left.
fn stitch(outer: &[Point], inner: &[Point], triangles: &mut Vec<Vec<Point>>) {
    let (mut i, mut j) = (0, 0);
    while i + 1 < outer.len() || j + 1 < inner.len() {
        let steps_outer = j + 1 == inner.len() || i + 1 < outer.len() && (i + 1) * inner.len() <= (j + 1) * outer.len();
        triangles.push(vec![outer[i], if steps_outer { outer[i + 1] } else { inner[j + 1] }, inner[j]]);
        (i, j) = if steps_outer { (i + 1, j) } else { (i, j + 1) };
    }
}

fn quads(outer: &[Vec<f32>], [across, down]: [&[f32]; 2]) -> Vec<Vec<Point>> {
    let mut triangles = Vec::new();
    let (us, vs) = (&across[1..across.len() - 1], &down[1..down.len() - 1]);
    for (u, v) in us.windows(2).flat_map(|u| vs.windows(2).map(move |v| (u, v))) {
        stitch(&[[u[0], v[0]], [u[1], v[0]]], &[[u[0], v[1]], [u[1], v[1]]], &mut triangles);
    }
    // Each side is the one before it, turned by a quarter.
    for side in 0..4 {
        let turned = |point: Point| (0..side).fold(point, |[u, v], _| [1.0 - v, u]);
        let (along, depth) = if side % 2 == 0 { (us, vs[0]) } else { (vs, us[0]) };
        let rim: Vec<_> = outer[(side + 1) % 4].iter().map(|&cut| turned([cut, 0.0])).collect();
        stitch(&rim, &along.iter().map(|&cut| turned([cut, depth])).collect::<Vec<_>>(), &mut triangles);
    }
    triangles
}

fn triangles(outer: &[Vec<f32>], inner: &[f32]) -> Vec<Vec<Point>> {
    let ring = |inset: f32, cuts: [&[f32]; 3]| {
        let (near, far) = (inset * 2.0 / 3.0, 1.0 - inset * 4.0 / 3.0);
        let corners = [[near, far], [near, near], [far, near]].map(|corner| corner.map(snapped));
        [0, 1, 2].map(|side| edge(corners[side], corners[(side + 1) % 3], cuts[side]))
    };
    let (mut triangles, mut rim) = (Vec::new(), ring(0.0, [0, 1, 2].map(|side| &*outer[side])));
    for depth in 1..inner.len().div_ceil(2) {
        let next = ring(inner[depth], [&inner[depth..inner.len() - depth]; 3]);
        (0..3).for_each(|side| stitch(&rim[side], &next[side], &mut triangles));
        rim = next;
    }
    if rim[0].len() == 2 {
        triangles.push(rim.iter().map(|side| side[0]).collect());
    }
    triangles
}

/// The primitives of a patch, from its outer levels and then its inner ones.
pub fn tessellate(modes: Tessellation, levels: &[f32], from_lower_left: bool) -> Vec<Vec<Point>> {
    let (outer, inner) = levels.split_at(modes.levels()[0] as usize);
    if !outer.iter().all(|&level| level > 0.0) {
        return Vec::new();
    }
    let is_whole = levels.iter().all(|&level| cuts(level, modes.spacing).len() == 2);
    let rims: Vec<_> = outer.iter().map(|&level| cuts(level, modes.spacing)).collect();
    // An inner level of one counts as slightly more, unless nothing is cut at all.
    let inner: Vec<_> =
        inner.iter().map(|&level| cuts(level.max(if is_whole { 1.0 } else { 1.001 }), modes.spacing)).collect();
    let mut primitives = match modes.domain {
        Shape::Quads if is_whole => {
            vec![vec![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]], vec![[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]]
        }
        Shape::Quads => quads(&rims, [&inner[0], &inner[1]]),
        Shape::Triangles => triangles(&rims, &inner[0]),
        _ => {
            let rows = cuts(outer[0], Spacing::Equal);
            let segments = |&v: &f32| rims[1].windows(2).map(move |u| vec![[u[0], v], [u[1], v]]);
            rows[..rows.len() - 1].iter().flat_map(segments).collect()
        }
    };
    if modes.point_mode {
        let mut points = primitives.concat();
        points.sort_by_key(|point| point.map(f32::to_bits));
        points.dedup();
        return points.into_iter().map(|point| vec![point]).collect();
    }
    if modes.clockwise == from_lower_left {
        primitives.iter_mut().for_each(|corners| corners[1..].reverse());
    }
    primitives
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triangles_cover_the_domain_once_and_all_face_one_way() {
        for (domain, whole) in [(Shape::Quads, 2.0), (Shape::Triangles, 1.0)] {
            for spacing in [Spacing::Equal, Spacing::FractionalEven, Spacing::FractionalOdd] {
                let modes = Tessellation { domain, spacing, clockwise: true, point_mode: false };
                for levels in [[1.0; 6], [3.0, 1.0, 7.5, 1.0, 1.0, 4.0], [2.2, 64.0, 5.0, 6.1, 9.0, 2.0]] {
                    let area = |p: &Vec<Point>| {
                        (0..3).map(|i| p[i][0] * p[(i + 1) % 3][1] - p[(i + 1) % 3][0] * p[i][1]).sum()
                    };
                    let count = modes.levels().iter().sum::<u32>() as usize;
                    let areas: Vec<f32> = tessellate(modes, &levels[..count], false).iter().map(area).collect();
                    assert!(areas.iter().all(|&area| area > -1e-5), "{modes:?} {levels:?}");
                    assert!((areas.iter().sum::<f32>() - whole).abs() < 1e-4, "{modes:?} {levels:?}");
                }
            }
        }
    }

    #[test]
    fn point_mode_gives_each_vertex_once() {
        let count = |domain, levels: &[f32]| {
            tessellate(
                Tessellation { domain, spacing: Spacing::Equal, clockwise: false, point_mode: true },
                levels,
                false,
            )
            .len()
        };
        assert_eq!(count(Shape::Quads, &[2.0, 3.0, 4.0, 5.0, 3.0, 4.0]), 14 + 2 * 3);
        assert_eq!(count(Shape::Triangles, &[1.0, 2.0, 3.0, 4.0]), 6 + 6 + 1);
        assert_eq!(count(Shape::Lines, &[3.0, 4.0]), 3 * 5);
        assert_eq!(count(Shape::Lines, &[3.0, 0.0]), 0);
    }
}
