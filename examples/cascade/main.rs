//! A breaker with only a name beside other protections, in many kinds of weather: in virtual time,
//! and then a few of them over sockets.
//!
//!     cargo run --release --example cascade [-- --plot FILE.svg]
//!     cargo run --release --example cascade -- --sweep

mod chain;
mod dependency;
mod plot;
mod protection;
mod report;
mod simulation;
mod sockets;
mod sweep;
#[cfg(test)]
mod targets;
mod weather;

use anyhow::{Context, bail, ensure};

use dependency::Behaviour;
use protection::Protection;
use simulation::Traffic;
use weather::{Target, Weather};

const RATE: f64 = 200.0;
/// Low enough that the hung calls fit in the usual limit on open files.
const RATE_OVER_SOCKETS: f64 = 50.0;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] => {}
        [flag] if flag == "--sweep" => {
            sweep::print();
            return Ok(());
        }
        [flag, file] if flag == "--plot" => {
            let brownout = weather::brownout(180.0);
            let runs = report::compare(&brownout, &Protection::COMPARED, Traffic::new(RATE, 1));
            std::fs::write(file, plot::draw(&runs, &brownout, RATE)?)
                .with_context(|| format!("cannot write {file}"))?;
        }
        _ => bail!("usage: cascade [--plot FILE.svg | --sweep]"),
    }
    println!(
        "Virtual time, {RATE} calls a second. Each cell ends with the seconds' worth of calls that"
    );
    println!(
        "were refused while the dependency was well. Three columns are models of other libraries.\n"
    );
    report::print_head(&["Weather"], &Protection::COMPARED);
    for weather in weather::all() {
        let runs = report::compare(&weather, &Protection::COMPARED, Traffic::new(RATE, 1));
        let figures = report::print_row(&weather, &runs, RATE);
        ensure!(figures.last().is_some_and(|ours| ours.meet(&weather)), "a target was missed");
    }
    chain::print(RATE);
    over_sockets()
}

fn over_sockets() -> anyhow::Result<()> {
    println!("\nLoopback sockets, {RATE_OVER_SOCKETS} calls a second. This takes 45 s.\n");
    let hang =
        Weather::trouble("Every call hangs 4 s and fails, for 30 s", Behaviour::Hangs(4.0), 30.0);
    let hang = Weather { target: Target::LessWaiting(1.0), ..hang };
    let weathers = [hang, weather::blip(), weather::brownout(30.0)].map(|weather| {
        let (trouble, behaviour) = &weather.troubles[0];
        Weather {
            troubles: vec![(4.0..4.0 + trouble.end - trouble.start, *behaviour)],
            end: 44.0,
            ..weather
        }
    });
    let protections = [Protection::Nothing, Protection::Ours];
    let traffic = Traffic { over_sockets: true, ..Traffic::new(RATE_OVER_SOCKETS, 1) };
    report::print_head(&["Weather"], &protections);
    std::thread::scope(|scope| {
        let threads = weathers
            .each_ref()
            .map(|it| scope.spawn(|| report::compare(it, &protections, traffic)));
        for (weather, thread) in weathers.iter().zip(threads) {
            let figures =
                report::print_row(weather, &thread.join().expect("the run panicked"), traffic.rate);
            // Only the shape is checked: real time is too noisy for more.
            ensure!(
                figures[1].during_trouble >= 2.0 * figures[0].during_trouble
                    && figures[1].refused < 10.0
            );
        }
        Ok(())
    })
}
