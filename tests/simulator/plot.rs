//! Draws the calls that are served in a brownout, second by second, as SVG.

use std::fmt::{self, Write};

use crate::simulation::Run;
use crate::weather::Weather;

const LEFT: f64 = 130.0;
const RIGHT: f64 = 740.0;
const TOP: f64 = 56.0;
/// Each protection has a strip of this height, which stands for the whole demand.
const STRIP: f64 = 56.0;
const GAP: f64 = 14.0;

pub fn draw(runs: &[Run], weather: &Weather, rate: f64) -> Result<String, fmt::Error> {
    let x = |second: usize| (LEFT + (RIGHT - LEFT) * second as f64 / weather.end).round();
    let bottom = TOP + (STRIP + GAP) * runs.len() as f64;
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {0}" font-family="sans-serif" font-size="12">
<rect width="760" height="{0}" fill="white"/>
<text x="{LEFT}" y="22" font-size="15" font-weight="bold">Calls served in a brownout</text>
<text x="{LEFT}" y="40" fill="gray">Grey is what the dependency could serve: all of the demand, then 30%, then all again.</text>"#,
        bottom + 16.0
    )?;
    for (index, run) in runs.iter().enumerate() {
        let base = TOP + (STRIP + GAP) * index as f64 + STRIP;
        let mut area = |colour: &str, share: &dyn Fn(usize) -> f64| {
            let y = |second: usize| (base - STRIP * share(second).min(1.0)).round();
            let points =
                (0..run.seconds.len()).map(|second| format!("{},{}", x(second), y(second)));
            let points = points.collect::<Vec<String>>().join(" ");
            writeln!(
                svg,
                r#"<polygon fill="{colour}" points="{LEFT},{base} {points} {RIGHT},{base}"/>"#
            )
        };
        area("#d9d9d9", &|second| weather.capacity(second as f64))?;
        area("#0072b2", &|at| match run.seconds[at] {
            second if weather.is_sick(at as f64) => f64::from(second.served) / rate,
            second => f64::from(second.served) / f64::from(second.arrived),
        })?;
        let (left, middle, title) = (LEFT - 8.0, base - STRIP / 2.0 + 4.0, run.protection.title());
        writeln!(svg, r#"<text x="{left}" y="{middle}" text-anchor="end">{title}</text>"#)?;
    }
    for second in (0..weather.end as usize).step_by(60) {
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="middle">{second} s</text>"#,
            x(second),
            bottom + 4.0
        )?;
    }
    Ok(svg + "</svg>\n")
}
