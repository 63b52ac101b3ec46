//! `--sarif FILE`: SARIF 2.1.0, with the properties that GitHub's code scanning requires.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use check::{Finding, Kind, Location, Role};
use serde_json::{Value, json};

use super::files::Results;
use super::{diagnostic, printable, source};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "%SRCROOT%";
/// GitHub shows no more than this many.
const MAX_RELATED: usize = 99;

pub fn log(results: &Results) -> Value {
    let notices: Vec<Value> =
        results.errors.iter().map(|error| json!({"level": "error", "message": message(error)})).collect();
    let mut invocation =
        json!({"executionSuccessful": results.complete, "toolExecutionNotifications": notices});
    if let Some(ending) = results.ending {
        invocation["properties"] = json!({"programExitStatus": ending.status()});
    }
    let program = results.command.first().map_or("program", |program| program.trim_matches('\''));
    let mut run = json!({
        "tool": {"driver": {
            "name": "warpstep",
            "version": env!("CARGO_PKG_VERSION"),
            "semanticVersion": env!("CARGO_PKG_VERSION"),
            "rules": Kind::ALL.map(rule),
        }},
        "invocations": [invocation],
        "results": results.findings.iter().map(|(finding, _)| result(results.sources, finding, program)).collect::<Value>(),
    });
    if let Ok(here) = std::env::current_dir() {
        run["originalUriBaseIds"] = json!({ROOT: {"uri": format!("file://{}", encode(&here.join("")))}});
    }
    json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})
}

fn rule(kind: Kind) -> Value {
    let meaning = message(kind.meaning());
    json!({
        "id": kind.name(),
        "shortDescription": meaning,
        "fullDescription": meaning,
        "help": message(&format!("{} `warpstep debug` stops where it happens.", kind.meaning())),
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["correctness"], "problem.severity": "error"},
    })
}

fn result(sources: &sources::Sources, finding: &Finding, program: &str) -> Value {
    let mut sentences = vec![finding.message.clone()];
    sentences.extend(finding.thread.map(|thread| format!("first seen in {thread}")));
    sentences.extend(finding.others.iter().map(|other| format!("with {other}")));
    sentences.extend(diagnostic::notes(sources, finding));
    sentences.extend(finding.locations.first().filter(|it| it.ptx.is_some()).map(|it| format!("at {it}")));
    sentences.extend(finding.help.iter().cloned().chain(diagnostic::hints(finding)));

    let related = finding.locations.iter().zip(0..).skip(1).take(MAX_RELATED).map(|(place, id): (_, u32)| {
        let mut related = location(place);
        related["id"] = id.into();
        let role = diagnostic::roles(finding.kind).into_iter().find(|(role, _)| *role == place.role);
        let title =
            role.filter(|_| place.role != Role::Fault).map_or("in the call stack", |(_, title)| title);
        related["message"] = message(&format!("{title}: frame {}, `{}`", place.frame, place.function));
        related
    });
    // GitHub refuses a result with no place.
    let nowhere = || json!({"physicalLocation": physical(program, 1)});
    json!({
        "ruleId": finding.kind.name(),
        "ruleIndex": Kind::ALL.iter().position(|&kind| kind == finding.kind),
        "level": "error",
        "message": message(&sentences.join("; ")),
        "locations": [finding.locations.first().map_or_else(nowhere, location)],
        "relatedLocations": related.collect::<Value>(),
        "occurrenceCount": finding.count.clamp(1, i32::MAX as u64),
    })
}

fn location(place: &Location) -> Value {
    // A binary has no lines, but GitHub requires one.
    let mut location =
        json!({"physicalLocation": physical(&place.file, if place.has_source() { place.line } else { 1 })});
    if !place.function.is_empty() {
        location["logicalLocations"] = json!([{"fullyQualifiedName": place.function, "kind": "function"}]);
    }
    location
}

fn physical(file: &str, line: u32) -> Value {
    let artifact = match source::below_here(file) {
        Some(relative) => json!({"uri": encode(&relative), "uriBaseId": ROOT}),
        None => {
            json!({"uri": format!("file://{}", encode(&std::path::absolute(file).unwrap_or("/".into())))})
        }
    };
    json!({"artifactLocation": artifact, "region": {"startLine": line}})
}

/// In a message `{0}` is a placeholder, so braces are doubled (section 3.11.5). `[text](target)` is a link, and
/// brackets have an escape only inside one (3.11.6), so a space keeps the user's code from making any.
fn message(text: &str) -> Value {
    json!({"text": printable(text).replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

fn encode(path: &Path) -> String {
    let encode = |&byte: &u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    path.as_os_str().as_bytes().iter().map(encode).collect()
}
