//! From a direction to a place on a cube's face (CUDA Programming Guide, "Cubemap Textures").

/// For each face, the axis and sign of its `s`, of its `t` and of its normal.
const FACES: [[(usize, f64); 3]; 6] = [
    [(2, -1.0), (1, -1.0), (0, 1.0)],
    [(2, 1.0), (1, -1.0), (0, -1.0)],
    [(0, 1.0), (2, 1.0), (1, 1.0)],
    [(0, 1.0), (2, -1.0), (1, -1.0)],
    [(0, 1.0), (1, -1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0), (2, -1.0)],
];

fn seen_from(face: usize, vector: [f64; 3]) -> [f64; 3] {
    FACES[face].map(|(axis, sign)| sign * vector[axis])
}

/// The face, and the normalised coordinates on it.
pub fn project(direction: [f64; 3]) -> (usize, [f64; 3]) {
    let [x, y, z] = direction.map(f64::abs);
    let axis = if z >= x.max(y) { 2 } else { usize::from(y >= x) };
    let face = 2 * axis + usize::from(direction[axis] < 0.0);
    let [s, t, major] = seen_from(face, direction);
    (face, [(s / major + 1.0) / 2.0, (t / major + 1.0) / 2.0, 0.0])
}

/// How far the coordinates on the face move when the direction changes by `change`.
pub fn gradient(face: usize, direction: [f64; 3], change: [f64; 3]) -> [f64; 3] {
    let (at, by) = (seen_from(face, direction), seen_from(face, change));
    let along = |axis: usize| (by[axis] * at[2] - at[axis] * by[2]) / (2.0 * at[2] * at[2]);
    [along(0), along(1), 0.0]
}

/// The column, row and face of the texel that lies just over an edge of a face.
pub fn across_edge([column, row, face]: [i64; 3], width: u32) -> [i64; 3] {
    let (width, mut direction) = (f64::from(width), [0.0; 3]);
    let centre = |index: i64| (2 * index + 1) as f64 / width - 1.0;
    for ((axis, sign), value) in FACES[face as usize].into_iter().zip([centre(column), centre(row), 1.0]) {
        direction[axis] = sign * value;
    }
    let (face, [s, t, _]) = project(direction);
    [(s * width) as i64, (t * width) as i64, face as i64]
}
