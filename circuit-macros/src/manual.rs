//! A page of the manual as rustdoc, whose links lead to modules in place of files.

use std::path::Path;
use std::{env, fs};

/// The page for the module of this name. It is missing where a checkout has no symbolic links.
pub(crate) fn page(module: &str) -> String {
    let folder = env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
    let file = format!("docs/{}.md", module.replace('_', "-"));
    fs::read_to_string(Path::new(&folder).join(&file))
        .map_or_else(|_| format!("See `{file}` in the repository."), |text| relink(&text))
}

/// Images are left out, and a link to any other file of the repository keeps only its text.
fn relink(text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("![")).collect();
    let (text, mut page) = (lines.join("\n"), String::new());
    let mut rest = text.as_str();
    while let Some((before, link)) = rest.split_once("](")
        && let (Some((before, label)), Some((target, after))) =
            (before.rsplit_once('['), link.split_once(')'))
    {
        page += &match target.split_once(".md") {
            _ if target.starts_with("../") => format!("{before}{label}"),
            Some((name, anchor)) => {
                format!("{before}[{label}](crate::manual::{}{anchor})", name.replace('-', "_"))
            }
            None => format!("{before}[{label}]({target})"),
        };
        rest = after;
    }
    page + rest
}
