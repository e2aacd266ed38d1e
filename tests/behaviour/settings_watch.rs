//! Following a settings file. The watcher has a thread of its own, on the real clock.

use std::fs;
use std::time::Instant;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Config, Settings, configure, register, watch};
use circuit_tests::*;

fn file(min_calls: u32) -> String {
    format!("[breakers.watched]\nmin_calls = {min_calls}\n")
}

fn await_min_calls(expected: u32) {
    let start = Instant::now();
    while named("watched").config().min_calls() != expected {
        assert!(start.elapsed() < secs(30), "min_calls never became {expected}");
        std::thread::sleep(ms(10));
    }
}

#[test]
fn a_file_is_followed_through_a_rename_and_a_rewrite() {
    let (_guard, folder) = (isolate(), tempfile::tempdir().unwrap());
    let [path, draft] = ["circuit.toml", "draft"].map(|name| folder.path().join(name));
    let breaker = register("watched", Config::default()).unwrap();
    assert!(watch(&path).unwrap_err().to_string().contains("cannot be read"));
    fs::write(&path, file(1)).unwrap();
    let watcher = watch(&path).unwrap();
    assert_eq!(breaker.config().min_calls(), 1);

    fs::write(&draft, file(2)).unwrap();
    fs::rename(&draft, &path).unwrap();
    await_min_calls(2);
    fs::write(&path, file(3)).unwrap();
    await_min_calls(3);
    watcher.stop();
}

#[cfg(unix)]
#[test]
fn a_file_is_followed_through_the_swap_of_a_config_map() {
    use std::os::unix::fs::symlink;

    let (_guard, folder) = (isolate(), tempfile::tempdir().unwrap());
    let at = |name: &str| folder.path().join(name);
    let mount = |version: u32| {
        fs::create_dir(at(&format!("..{version}"))).unwrap();
        fs::write(at(&format!("..{version}/circuit.toml")), file(version)).unwrap();
        symlink(format!("..{version}"), at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    register("watched", Config::default()).unwrap();
    mount(1);
    symlink("..data/circuit.toml", at("circuit.toml")).unwrap();
    let watcher = watch(at("circuit.toml")).unwrap();
    mount(2);
    fs::remove_dir_all(at("..1")).unwrap();
    await_min_calls(2);
    watcher.stop();
}

#[test]
fn a_truncated_or_bad_file_leaves_the_last_good_settings_and_is_logged() {
    let (_guard, (log, _capturing)) = (isolate(), Log::capture(|| ()));
    let path = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    let breaker = register("watched", Config::default()).unwrap();
    let reload = |text: &str| {
        fs::write(&path, text).unwrap();
        configure(Settings::load(&path)?)
    };
    reload(&file(7)).unwrap();
    assert!(reload("").unwrap_err().to_string().contains("such as `[default]`"));
    assert!(reload("[breakers.wached]").unwrap_err().to_string().contains("did you mean"));
    assert_eq!(breaker.config().min_calls(), 7);
    reload("[default]").unwrap();
    assert_eq!(breaker.config().min_calls(), 20);

    let lines = log.lines();
    let levels: Vec<&str> = lines.iter().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(levels, ["INFO", "ERROR", "ERROR", "INFO"]);
    assert!(lines[0].contains("min_calls: 20 -> 7"), "{lines:?}");
}
