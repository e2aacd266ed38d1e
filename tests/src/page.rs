//! Reads the page of the real Prometheus exporter.

use std::collections::BTreeMap;
use std::str::Chars;

use metrics::LocalRecorderGuard;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

type Labels = BTreeMap<String, String>;

/// A Prometheus exporter for one test.
#[derive(Debug)]
pub struct Exporter(pub PrometheusRecorder);

impl Default for Exporter {
    fn default() -> Self {
        Self(PrometheusBuilder::new().set_buckets(&[0.1, 1.0]).unwrap().build_recorder())
    }
}

impl Exporter {
    /// Makes it this thread's recorder.
    pub fn listen(&self) -> LocalRecorderGuard<'_> {
        metrics::set_default_local_recorder(&self.0)
    }

    /// The series of one breaker.
    pub fn page(&self, breaker: &str) -> Page {
        Page::parse(&self.0.handle().render(), breaker)
    }
}

/// One breaker's series, named without the prefix `circuit_breaker_`.
#[derive(Debug)]
pub struct Page(Vec<(String, Labels, f64)>);

impl Page {
    /// Parses a whole page, and panics on any line that is malformed.
    pub fn parse(text: &str, breaker: &str) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self(lines.map(sample).filter(|(_, labels, _)| labels["name"] == breaker).collect())
    }

    /// The value of the series that has these labels.
    pub fn get(&self, metric: &str, wanted: &[(&str, &str)]) -> Option<f64> {
        let matches = |labels: &Labels| wanted.iter().all(|(key, value)| labels[*key] == *value);
        let mut series =
            self.0.iter().filter(|(name, labels, _)| name == metric && matches(labels));
        series.next().map(|(.., value)| *value)
    }

    /// The value of a series that must exist and has no label but the name.
    pub fn value(&self, metric: &str) -> f64 {
        self.get(metric, &[]).unwrap_or_else(|| panic!("no {metric} in {self:#?}"))
    }

    /// The series of a metric that are not zero, as `label=value` in alphabetical order.
    pub fn non_zero(&self, metric: &str) -> Vec<String> {
        let series = self.0.iter().filter(|(name, _, value)| name == metric && *value != 0.0);
        let describe = |(_, labels, value): &(String, Labels, f64)| {
            let labels = labels.iter().filter(|(key, _)| *key != "name");
            format!("{}={value}", labels.map(|(_, it)| it.as_str()).collect::<Vec<_>>().join(">"))
        };
        let mut found: Vec<String> = series.map(describe).collect();
        found.sort();
        found
    }

    /// The number of series of a metric.
    pub fn series(&self, metric: &str) -> usize {
        self.0.iter().filter(|(name, ..)| name == metric).count()
    }
}

fn sample(line: &str) -> (String, Labels, f64) {
    let (metric, rest) = line.split_once('{').expect(line);
    let (mut labels, mut rest) = (Labels::new(), rest.chars());
    loop {
        let key: String = rest.by_ref().take_while(|&c| c != '=').collect();
        assert_eq!(rest.next(), Some('"'), "{line}");
        labels.insert(key, quoted(&mut rest));
        match rest.next() {
            Some(',') => {}
            Some('}') => break,
            _ => panic!("malformed: {line}"),
        }
    }
    let metric = metric.strip_prefix("circuit_breaker_").expect(line);
    (metric.to_owned(), labels, rest.as_str().trim().parse().expect(line))
}

fn quoted(rest: &mut Chars<'_>) -> String {
    let mut text = String::new();
    loop {
        match rest.next().expect("an unclosed label") {
            '"' => return text,
            '\\' => text.push(rest.next().map(|c| if c == 'n' { '\n' } else { c }).unwrap()),
            other => text.push(other),
        }
    }
}
