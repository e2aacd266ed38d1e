//! Turns a file into a tree of values.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::tree::{MAX_DEPTH, Tree};

const MAX_BYTES: u64 = 1 << 20;

pub(super) const FROM_SPRING: &str = "write its options under `breakers.NAME`, with the names that the manual's page \"Coming from resilience4j\" (resilience4j.md) gives";

type Parser = fn(&str) -> Result<Tree, String>;

/// A file's text, or what is wrong and the remedy.
pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    // No more is read than it takes to see that the file is too long.
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(
        |error| {
            format!(
                "cannot be read ({error}): check the path, or use Settings::from_env() for no file"
            )
        },
    )?;
    check_length(bytes.len())?;
    String::from_utf8(bytes).map_err(|_| "is not UTF-8 text: save it as UTF-8".to_owned())
}

pub(super) fn check_length(bytes: usize) -> Result<(), String> {
    let remedy = || "is over 1 MiB: check that this is the settings file".to_owned();
    (bytes as u64 <= MAX_BYTES).then_some(()).ok_or_else(remedy)
}

/// `None` for a file with nothing in it but comments.
pub(super) fn parse(path: &Path, text: &str) -> Result<Option<Tree>, String> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let (format, parse): (&str, Parser) = match extension.as_str() {
        "toml" => ("TOML", |text| toml::from_str(text).map_err(|error| error.to_string())),
        "yaml" | "yml" => ("YAML", yaml),
        "json" => ("JSON", |text| serde_json::from_str(text).map_err(|error| error.to_string())),
        _ => return Err("unknown format: end the name in .toml, .yaml, .yml or .json".to_owned()),
    };
    let text = text.trim_start_matches('\u{feff}');
    if text
        .split(['\n', '\r'])
        .map(str::trim)
        .all(|line| matches!(line, "" | "---") || line.starts_with('#'))
    {
        return Ok(None);
    }
    parse(text).map(Some).map_err(|error| format!("is not valid {format}: {}", error.trim_end()))
}

fn yaml(text: &str) -> Result<Tree, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            // Thousands of keys may well share one anchor.
            enforce_alias_anchor_ratio: false,
            max_merge_keys: 50_000,
        },
        // `off` and `no` are left as text, which the options' own rules read.
        strict_booleans: true,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| match error {
        serde_saphyr::Error::MultipleDocuments { .. } => {
            format!("it has several documents, split by `---`: keep one. If it is Spring's, {FROM_SPRING}")
        }
        error => error.to_string(),
    })
}
