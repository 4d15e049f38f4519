//! Rust's own calling convention splits slices and small structs in ways that C's does not.
include!("black_box.rs");

#[inline(never)]
fn scalars(count: u32, scale: f64, flag: bool) -> i64 {
    black_box((count as f64 * scale) as i64 - flag as i64)
}

#[inline(never)]
fn spread(text: &str, triple: (u32, u32, u32), last: i16) -> usize {
    black_box(text.len() + triple.1 as usize + last as usize)
}

fn main() {
    black_box(scalars(black_box(4), black_box(2.5), black_box(true)));
    black_box(spread(black_box("abc"), black_box((1, 2, 3)), black_box(9)));
}
