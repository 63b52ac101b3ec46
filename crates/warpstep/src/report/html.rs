//! `--html FILE`: one page with no scripts, which loads nothing.

use std::fmt;

use check::{Finding, Location, Role, abbreviate};
use session::launcher::{Ending, signals};

use super::files::{Results, Shape};
use super::source::{self, Texts};
use super::{diagnostic, picture, printable};

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

/// Everything that comes from the user's program goes into the page through this.
pub struct Text<T>(pub T);

impl<T: fmt::Display> fmt::Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        printable(&self.0.to_string()).chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => write!(f, "{character}"),
        })
    }
}

/// A message, with what it has in backticks as code.
struct Prose<'a>(&'a str);

impl fmt::Display for Prose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut rest = self.0;
        while let Some((before, after)) = rest.split_once('`')
            && let Some((code, after)) = after.split_once('`')
        {
            write!(f, "{}<code>{}</code>", Text(before), Text(code))?;
            rest = after;
        }
        Text(rest).fmt(f)
    }
}

pub fn page(results: &Results) -> String {
    let (headline, style) = (Text(&results.headline), include_str!("page.css"));
    let mut page = format!("{HEAD}<title>warpstep: {headline}</title>\n<style>\n{style}</style>\n");
    page += &format!("<h1>warpstep: {headline}</h1>\n<p>");
    page += &match results.command {
        [] => "The merged runs ".to_owned(),
        command => format!("<code>{}</code> ", Text(command.join(" "))),
    };
    page += &match results.ending {
        Some(Ending::Exited(status)) => format!("ended with status {status}.</p>\n"),
        Some(Ending::Killed(signal)) => format!("was killed: {}.</p>\n", Text(signals::describe(signal))),
        None => "did not run to an end.</p>\n".to_owned(),
    };
    let incomplete =
        (!results.complete).then(|| "The run was cut short, so there may be more to find.".to_owned());
    for problem in incomplete.iter().chain(results.errors) {
        page += &format!("<p class=\"problem\">{}</p>\n", Prose(problem));
    }
    page.extend(results.coverage.map(|coverage| format!("<p>{}</p>\n", Prose(&coverage.summary()))));
    if !results.findings.is_empty() {
        page += "<table>\n<tr><th>kind<th>place<th>kernel or call<th>times\n";
        page.extend(
            results
                .findings
                .iter()
                .zip(1..)
                .map(|((finding, _), number)| row(results.sources, finding, number)),
        );
        page += "</table>\n";
    }
    let mut texts = Texts::of(results.sources);
    for (&(finding, shape), number) in results.findings.iter().zip(1..) {
        page += &section(finding, shape, number, &mut texts);
    }
    page + "</html>\n"
}

fn row(sources: &sources::Sources, finding: &Finding, number: usize) -> String {
    let Finding { kind, count, .. } = finding;
    let place =
        Text(finding.locations.first().map(|first| source::position(sources, first)).unwrap_or_default());
    let actor =
        Text(finding.kernel.as_deref().or(finding.call.as_deref()).map(abbreviate).unwrap_or_default());
    format!("<tr><td><a href=\"#f{number}\">{kind}</a><td>{place}<td><code>{actor}</code><td>{count}\n")
}

fn section(finding: &Finding, shape: Option<Shape>, number: usize, texts: &mut Texts) -> String {
    let (kind, message) = (finding.kind, Prose(&finding.message));
    let mut code = String::new();
    for (role, title) in [(Role::Fault, "it happens here")].into_iter().chain(diagnostic::roles(kind)) {
        for stack in finding.stacks(role) {
            let class = match role {
                Role::Fault => "this",
                Role::Other => "other",
                _ => "",
            };
            code += &format!("<h3>{title}</h3>\n{}", listing(texts, &stack[0], "", class));
            for caller in diagnostic::callers(stack) {
                code += &listing(texts, caller, "called from ", "");
            }
        }
    }
    let help =
        finding.help.iter().cloned().chain(diagnostic::hints(finding)).map(|help| format!("help: {help}"));
    let notes = diagnostic::notes(texts.sources, finding).into_iter().chain(help);
    let notes: String = notes.map(|note| format!("<li>{}\n", Prose(&note))).collect();
    let threads = picture::threads(finding, shape);
    format!(
        "<section id=\"f{number}\">\n<h2><span class=\"kind\">{kind}</span>: {message}</h2>\n\
         <div class=\"columns\">\n<div class=\"code\">\n{code}<ul>\n{notes}</ul>\n</div>\n{threads}</div>\n</section>\n"
    )
}

fn listing(texts: &mut Texts, place: &Location, prefix: &str, class: &str) -> String {
    let mut html = format!("<p class=\"place\">{prefix}{}", Text(source::position(texts.sources, place)));
    if !place.function.is_empty() {
        html += &format!(", in <code>{}</code>", Text(abbreviate(&place.function)));
    }
    html += "</p>\n";
    let lines = texts.around(place);
    if lines.is_empty() {
        return html;
    }
    html += "<pre>";
    for (line, text) in lines {
        let (tag, class) = if line == place.line { ("mark", class) } else { ("span", "") };
        html += &format!("<{tag} class=\"{class}\" data-line=\"{line}\">{}</{tag}>", Text(text.trim_end()));
    }
    html + "</pre>\n"
}
