//! The end-to-end tests, as one binary so that they link once.

mod cases;
mod findings;
mod launcher;
mod inspect;
mod support;
