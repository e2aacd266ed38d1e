//! Settings files that are built to hurt. One test, since it counts the whole process's memory.

use std::alloc::System;
use std::sync::mpsc;

use circuit_runtime::{Settings, configure};
use circuit_tests::secs;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn files() -> Vec<(&'static str, String)> {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let mut laughs = "x-0: &a0 [a, a, a, a, a, a, a, a, a]\n".to_owned();
    for level in 1..10 {
        laughs +=
            &format!("x-{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","));
    }
    let options: String = (0..5_000).map(|number| format!("o{number} = 1\n")).collect();
    let aliases: String = (0..2_000).map(|number| format!("x-{number}: *long\n")).collect();
    let mut files = vec![
        ("a.yaml", laughs),
        ("a.yaml", "- ".repeat(5_000)),
        ("a.yaml", format!("x-long: &long {}\n{aliases}", "a".repeat(500_000))),
        ("a.yaml", "default: &loop\n  <<: *loop\n".to_owned()),
        ("a.toml", format!("[breakers.{}]\n{options}", "n".repeat(50_000))),
        ("a.toml", format!("[{}a]", "a.".repeat(50_000))),
    ];
    for depth in [40, 100_000] {
        files.push(("a.toml", format!("default = {}", nested(depth))));
        files.push(("a.yaml", format!("default: {}", nested(depth))));
        files.push(("a.json", format!("{{\"default\": {}}}", nested(depth))));
    }
    files
}

#[test]
fn a_hostile_file_is_refused_in_bounded_time_and_memory_with_a_short_error() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files() {
        let (path, start) = (folder.path().join(name), text.chars().take(40).collect::<String>());
        std::fs::write(&path, &text).unwrap();
        let ((sender, receiver), region) = (mpsc::channel(), Region::new(ALLOCATOR));
        std::thread::spawn(move || sender.send(Settings::load(path).and_then(configure)));
        let result = receiver.recv_timeout(secs(20)).unwrap_or_else(|_| panic!("{start} hangs"));
        // All that was ever allocated is at least the peak.
        let bytes = region.change().bytes_allocated;
        let error = result.expect_err(&start).to_string();
        assert!(bytes < 100 << 20, "{start}: {bytes} bytes");
        assert!(error.len() < 15_000, "{start}: an error of {} bytes", error.len());
    }
}
