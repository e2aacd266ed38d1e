//! Turns a file into a tree of values.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use config::{FileFormat, Format, Value};

use super::tree::Tree;

const MAX_BYTES: u64 = 1 << 20;

/// The file's contents, or what is wrong and the remedy.
pub(super) fn parse(path: &Path) -> Result<Value, String> {
    let extension = path.extension().map(|it| it.to_string_lossy().to_lowercase());
    let format = match extension.as_deref() {
        Some("toml") => FileFormat::Toml,
        Some("yaml" | "yml") => FileFormat::Yaml,
        Some("json") => FileFormat::Json,
        _ => return Err("unknown format: end the name in .toml, .yaml, .yml or .json".to_owned()),
    };
    let bytes = read(path).map_err(|error| {
        format!("cannot be read ({error}): check the path, or use Settings::from_env() for no file")
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("is over 1 MiB: check that this is the settings file".to_owned());
    }
    let text = str::from_utf8(&bytes).map_err(|_| "is not UTF-8 text: save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    // To their parsers, an empty JSON file and an empty YAML document are not empty maps.
    if text.lines().map(str::trim).all(|line| matches!(line, "" | "---") || line.starts_with('#')) {
        return Ok(Value::default());
    }
    let table = format.parse(None, text).map_err(|error| {
        format!(
            "is not valid {}: {}",
            format!("{format:?}").to_uppercase(),
            error.to_string().trim_end()
        )
    })?;
    // Only a check for repeats. If any crate turns on serde_json's `arbitrary_precision`, this tree
    // gets a decimal as a map, so the values are taken from the parse above.
    if format == FileFormat::Json {
        serde_json::from_str::<Tree>(text).map_err(|error| error.to_string())?;
    }
    Ok(Value::new(None, table))
}

/// Reads no more than it takes to see that the file is too long.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
