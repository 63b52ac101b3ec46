//! The throughput benchmark's chart: a dot for each runner and kernel, on a logarithmic scale.

use std::fmt::{Result, Write};

const COLOURS: [&str; 5] = ["#0072b2", "#d55e00", "#009e73", "#999999", "#000000"];
const WIDTH: f64 = 820.0;
const LEFT: f64 = 130.0;
const TOP: f64 = 70.0;
const ROW: f64 = 26.0;

/// Each series has a name, and for each row a multiple of PoCL's speed.
pub fn draw(svg: &mut String, rows: &[&str], series: &[(&str, Vec<f64>)]) -> Result {
    let powers = || series.iter().flat_map(|(_, ratios)| ratios).map(|ratio| ratio.log10());
    let (least, most) = (powers().fold(0.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let x = |power: f64| LEFT + (power - least) / (most - least) * (WIDTH - LEFT - 30.0);
    let y = |row: usize| TOP + ROW * (row as f64 + 0.5);
    let bottom = TOP + ROW * rows.len() as f64;
    let height = bottom + 50.0;
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">"#
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="10" y="22" font-weight="bold">Speed as a multiple of PoCL's native code (further right is faster)</text>"#
    )?;
    for power in least as i32..=most as i32 {
        let (x, colour, ratio) =
            (x(power.into()), if power == 0 { "#555" } else { "#ddd" }, 10f64.powi(power));
        let digits = power.min(0).unsigned_abs() as usize;
        writeln!(svg, r#"<path d="M{x:.0} {TOP}V{bottom}" stroke="{colour}"/>"#)?;
        writeln!(
            svg,
            r#"<text x="{x:.0}" y="{}" text-anchor="middle">{ratio:.digits$}×</text>"#,
            bottom + 20.0
        )?;
    }
    for (row, name) in rows.iter().enumerate() {
        writeln!(svg, r##"<path d="M{LEFT} {}H{}" stroke="#eee"/>"##, y(row), x(most))?;
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LEFT - 14.0, y(row) + 4.0)?;
    }
    for (place, ((name, ratios), colour)) in series.iter().zip(COLOURS).enumerate() {
        let key = 16 + 160 * place;
        writeln!(
            svg,
            r#"<circle cx="{key}" cy="46" r="5" fill="{colour}"/><text x="{}" y="50">{name}</text>"#,
            key + 10
        )?;
        for (row, ratio) in ratios.iter().enumerate() {
            writeln!(svg, r#"<circle cx="{:.0}" cy="{}" r="5" fill="{colour}"/>"#, x(ratio.log10()), y(row))?;
        }
    }
    writeln!(svg, "</svg>")
}
