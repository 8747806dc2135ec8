//! Cube faces, in the order +X, -X, +Y, -Y, +Z, -Z.

/// For each face, the axis and sign of its s direction, its t direction and its normal.
const FACES: [[(usize, f32); 3]; 6] = [
    [(2, -1.0), (1, -1.0), (0, 1.0)],
    [(2, 1.0), (1, -1.0), (0, -1.0)],
    [(0, 1.0), (2, 1.0), (1, 1.0)],
    [(0, 1.0), (2, -1.0), (1, -1.0)],
    [(0, 1.0), (1, -1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0), (2, -1.0)],
];

/// The face that a direction points at. Ties go to Z, then to Y.
pub fn face(direction: [f32; 3]) -> usize {
    let [x, y, z] = direction.map(f32::abs);
    let axis = if z >= x && z >= y { 2 } else { usize::from(y >= x) };
    2 * axis + usize::from(direction[axis] < 0.0)
}

/// A direction in a face's own frame: s, t and the distance along its normal.
pub fn frame(direction: [f32; 3], face: usize) -> [f32; 3] {
    FACES[face].map(|(axis, sign)| direction[axis] * sign)
}

/// Where a direction meets the plane of a face, which spans 0 to 1.
pub fn project(direction: [f32; 3], face: usize) -> [f32; 2] {
    let [s, t, normal] = frame(direction, face);
    [s, t].map(|coordinate| 0.5 * coordinate / normal + 0.5)
}

/// The inverse of [`project`].
pub fn direction([s, t]: [f32; 2], face: usize) -> [f32; 3] {
    let mut direction = [0.0; 3];
    for ((axis, sign), length) in FACES[face].into_iter().zip([2.0 * s - 1.0, 2.0 * t - 1.0, 1.0]) {
        direction[axis] = length * sign;
    }
    direction
}
