//! The end-to-end tests, as one binary so that they link once.

mod api;
mod architectures;
mod asynchrony;
mod bindings;
mod cases;
mod clients;
mod closed;
mod dap;
mod debug;
mod findings;
mod graphs;
mod hazards;
mod host;
mod inspect;
mod instructions;
mod launcher;
mod matrices;
mod merging;
mod ompd;
mod opencl;
mod opencl_c;
mod openmp;
mod reports;
mod streams;
mod support;
mod textures;
