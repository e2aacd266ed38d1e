//! Draws the requests that are waiting, second by second, as SVG.

use std::fmt::{self, Write};
use std::time::Duration;

use crate::scenario::{Run, Scenario};

const LEFT: f64 = 60.0;
const RIGHT: f64 = 740.0;
const TOP: f64 = 64.0;
const BOTTOM: f64 = 340.0;
/// The scale is logarithmic, from 1 to 10 to this power.
const DECADES: f64 = 4.3;
const COLOURS: [&str; 5] = ["#1b1f24", "#e69f00", "#d55e00", "#0072b2", "#009e73"];

/// How many requests to the dependent endpoint are unanswered at each whole second.
fn waiting(run: &Run, end: Duration) -> Vec<u32> {
    let mut waiting: Vec<u32> = vec![0; end.as_secs() as usize];
    for request in run.requests.iter().filter(|request| request.dependent) {
        let [from, to] = [request.arrived, request.arrived + request.took]
            .map(|it| it.as_secs_f64().ceil() as usize);
        waiting.iter_mut().take(to).skip(from).for_each(|count| *count += 1);
    }
    waiting
}

pub fn draw(runs: &[Run], scenario: &Scenario) -> Result<String, fmt::Error> {
    let x = |seconds: f64| (LEFT + (RIGHT - LEFT) * seconds / scenario.end.as_secs_f64()).round();
    let y =
        |count: u32| (BOTTOM - (BOTTOM - TOP) * f64::from(count.max(1)).log10() / DECADES).round();
    let [sick, well] = [scenario.outage.start, scenario.outage.end].map(|it| x(it.as_secs_f64()));

    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 385" font-family="sans-serif" font-size="12">"#
    )?;
    writeln!(svg, r#"<rect width="760" height="385" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="{LEFT}" y="24" font-size="15" font-weight="bold">Requests waiting for an answer (log scale)</text>"#
    )?;
    writeln!(
        svg,
        r##"<rect x="{sick}" y="{TOP}" width="{}" height="{}" fill="#f6f1ee"/>"##,
        well - sick,
        BOTTOM - TOP
    )?;
    writeln!(
        svg,
        r#"<text x="{}" y="{}" fill="gray">the dependency hangs</text>"#,
        sick + 6.0,
        TOP + 30.0
    )?;
    for count in [1, 10, 100, 1_000, 10_000] {
        let (y, label) = (y(count), if count == 1 { "≤ 1".to_owned() } else { count.to_string() });
        writeln!(svg, r##"<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>"##)?;
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#,
            LEFT - 6.0,
            y + 4.0
        )?;
    }
    for seconds in (0..scenario.end.as_secs()).step_by(60) {
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="middle">{seconds} s</text>"#,
            x(seconds as f64),
            BOTTOM + 22.0
        )?;
    }
    for (index, (run, colour)) in runs.iter().zip(COLOURS).enumerate() {
        let points = (0_u32..).zip(waiting(run, scenario.end));
        let points: Vec<String> =
            points.map(|(at, count)| format!("{},{}", x(at.into()), y(count))).collect();
        writeln!(
            svg,
            r#"<polyline fill="none" stroke="{colour}" stroke-width="1.8" points="{}"/>"#,
            points.join(" ")
        )?;
        let left = LEFT + 125.0 * index as f64;
        writeln!(svg, r#"<path d="M{left} 44h18" stroke="{colour}" stroke-width="3"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="48">{}</text>"#, left + 23.0, run.strategy.title())?;
    }
    Ok(svg + "</svg>\n")
}
