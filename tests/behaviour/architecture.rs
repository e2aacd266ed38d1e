//! Keeps the runtime's modules in layers, as `docs/architecture.md` lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// The modules in the page's table, highest first.
fn layers() -> Vec<&'static str> {
    let rows = include_str!("../../docs/architecture.md").lines();
    rows.filter_map(|row| row.strip_prefix("| `")?.split_once("/` |")).map(|it| it.0).collect()
}

#[test]
fn modules_import_only_from_those_below_them() {
    let (root, layers) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../circuit-runtime/src"), layers());
    let found =
        fs::read_dir(&root).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let listed = layers.iter().chain(&["lib.rs", "manual.rs"]).map(|it| it.to_string());
    assert_eq!(found.collect::<BTreeSet<_>>(), listed.collect());
    assert!(layers.len() <= 12);

    for (index, layer) in layers.iter().enumerate() {
        for file in sources(&root.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            // As many `super`s as this would lead to the crate's root.
            let depth = file.strip_prefix(&root).unwrap().iter().count();
            let way_out = "super::".repeat(depth - usize::from(file.ends_with("mod.rs")));
            let code = text.split("#[cfg(test)]").next().unwrap().lines();
            for line in code.filter(|line| !line.trim_start().starts_with("//")) {
                let is_allowed = |path: &str| {
                    layers[index..].iter().any(|it| path.split([':', ')']).next() == Some(it))
                };
                let only_downward = line.split("crate::").skip(1).all(is_allowed);
                assert!(only_downward && !line.contains(&way_out), "{}: {line}", file.display());
            }
        }
    }
}

/// The files and folders beside `file` that it names in its code, with `mod` for the file that declares it.
fn neighbours_used_by(file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
    let code = code.filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("super::").skip(1));
    let names =
        paths.map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap());
    let exists = |name: &str| {
        file.with_file_name(name).exists() || file.with_file_name(format!("{name}.rs")).exists()
    };
    names.map(|it| if !it.is_empty() && exists(it) { it } else { "mod" }.to_owned()).collect()
}

#[test]
fn the_files_of_the_larger_folders_import_in_no_circle() {
    for folder in ["execution", "control/admin", "control/fleet"] {
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../circuit-runtime/src").join(folder);
        let files = sources(&folder).into_iter().filter(|it| it.parent() == Some(&folder));
        let name = |file: &Path| file.file_stem().unwrap().to_str().unwrap().to_owned();
        let mut left: BTreeMap<_, _> =
            files.map(|it| (name(&it), neighbours_used_by(&it))).collect();
        // It declares all the others, so none may use it.
        let all = left.keys().cloned().collect();
        left.insert("mod".to_owned(), all);
        left.get_mut("mod").unwrap().remove("mod");
        while let Some(leaf) =
            left.iter().find(|(_, used)| used.iter().all(|it| !left.contains_key(it)))
        {
            left.remove(&leaf.0.clone());
        }
        assert!(left.is_empty(), "a circle is among these: {left:#?}");
    }
}
