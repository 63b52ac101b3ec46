//! The licences of the crates that are linked in, which must travel with the binary.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

pub fn gather() -> Result<String> {
    let options = ["metadata", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu"];
    let metadata = crate::answer(crate::cargo().args(options)).context("`cargo metadata` failed")?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut notices = "warpstep is built with these crates.\n\n".to_owned();
    let mut users_of_text: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for package in metadata["packages"].as_array().into_iter().flatten().filter(|it| !it["source"].is_null())
    {
        let [name, version, licence, manifest] = ["name", "version", "license", "manifest_path"]
            .map(|key| package[key].as_str().unwrap_or_default());
        notices += &format!("{name} {version}: {licence}\n");
        for entry in Path::new(manifest).with_file_name(".").read_dir()? {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy().to_uppercase();
            if ["LICEN", "COPYING", "NOTICE"].iter().any(|start| file.starts_with(start))
                && entry.path().is_file()
            {
                let text = String::from_utf8_lossy(&std::fs::read(entry.path())?).trim().to_owned();
                users_of_text.entry(text).or_default().push(name);
            }
        }
    }
    notices
        .extend(users_of_text.iter().map(|(text, users)| format!("\n==== {}\n\n{text}\n", users.join(", "))));
    Ok(notices)
}
