//! The figures of a run, and the table of them.

use crate::protection::Protection;
use crate::scenarios::{Scenario, Target};
use crate::simulation::{self, Run, Second, Traffic};
use crate::weather::Weather;

pub struct Figures {
    /// In the unit of the weather's target.
    pub during_trouble: f64,
    /// Seconds' worth of calls that were refused while the dependency was well.
    pub refused: f64,
}

impl Figures {
    pub fn of(run: &Run, Scenario { weather, target, .. }: &Scenario, rate: f64) -> Self {
        let sum = |is_sick: bool, value: &dyn Fn(f64, &Second) -> f64| -> f64 {
            let seconds = (0_u32..).map(|at| f64::from(at) + 0.5).zip(&run.seconds);
            seconds
                .filter(|(at, _)| weather.is_sick(*at) == is_sick)
                .map(|(at, it)| value(at, it))
                .sum()
        };
        let count = |field: fn(&Second) -> u32| sum(true, &|_, second| field(second).into());
        let capacity = |at: f64, _: &Second| weather.capacity(at) * rate;
        let during_trouble = match (target, weather.troubles.first()) {
            (Target::LessWaiting(_), Some((_, crate::dependency::Behaviour::Fails(_, time)))) => {
                count(|it| it.arrived) * time / sum(true, &|_, second| second.waited)
            }
            (Target::Stuck(_), _) => count(|it| it.arrived - it.ended) / rate,
            (Target::Reaching(_), _) => 100.0 * count(|it| it.reached) / count(|it| it.arrived),
            (Target::Served(_), _) => 100.0 * count(|it| it.served) / sum(true, &capacity),
            _ => 0.0,
        };
        Self { during_trouble, refused: sum(false, &|_, second| second.refused.into()) / rate }
    }

    pub fn meet(&self, scenario: &Scenario) -> bool {
        let figure = self.during_trouble;
        self.refused <= scenario.may_refuse
            && match scenario.target {
                Target::None => true,
                Target::LessWaiting(least) | Target::Served(least) => figure >= least,
                Target::Stuck(most) | Target::Reaching(most) => figure <= most,
            }
    }

    pub fn describe(&self, target: Target) -> String {
        let (figure, refused) = (self.during_trouble, self.refused);
        let refused = if refused > 0.0 { format!("{refused:.1} s") } else { "0 s".to_owned() };
        match target {
            Target::None => refused,
            Target::LessWaiting(_) => format!("waits {figure:.0}× less; {refused}"),
            Target::Stuck(_) => format!("{figure:.1} s stuck; {refused}"),
            Target::Reaching(_) => format!("{figure:.1}% reach it; {refused}"),
            Target::Served(_) => format!("{figure:.0}% served; {refused}"),
        }
    }
}

pub fn print_head(first: &[&str], protections: &[Protection]) {
    let titles: Vec<&str> =
        first.iter().copied().chain(protections.iter().map(|it| it.title())).collect();
    println!("| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()));
}

/// Runs a weather under each protection, all at once.
pub fn compare(weather: &Weather, protections: &[Protection], traffic: Traffic) -> Vec<Run> {
    std::thread::scope(|scope| {
        let start =
            |&protection| scope.spawn(move || simulation::run(weather, protection, traffic));
        let threads: Vec<_> = protections.iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("the run panicked")).collect()
    })
}

/// Prints the row of a scenario, and returns its figures.
pub fn print_row(scenario: &Scenario, runs: &[Run], rate: f64) -> Vec<Figures> {
    let figures: Vec<Figures> = runs.iter().map(|run| Figures::of(run, scenario, rate)).collect();
    let cells: Vec<String> = figures.iter().map(|it| it.describe(scenario.target)).collect();
    println!("| {} | {} |", scenario.title, cells.join(" | "));
    figures
}
