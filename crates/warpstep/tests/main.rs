//! The end-to-end tests, as one binary so that they link once.

mod api;
mod cases;
mod debug;
mod findings;
mod inspect;
mod instructions;
mod launcher;
mod support;
