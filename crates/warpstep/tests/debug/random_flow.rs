//! Variables in registers, through random control flow. The kernel copies each variable to memory just
//! before a breakpoint, whose condition compares the debugger's value with that copy in every thread.

use crate::support::{generated, nvcc, run, warpstep};

const VARIABLES: [&str; 4] = ["a", "b", "c", "d"];

struct Generator {
    state: u64,
    lines: Vec<String>,
    breakpoints: Vec<String>,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn variable(&mut self) -> &'static str {
        VARIABLES[self.below(4)]
    }

    fn expression(&mut self) -> String {
        let (x, y) = (self.variable(), self.variable());
        [x.to_owned(), self.below(10).to_string(), format!("{x} + t"), format!("({x} ^ {y}) + 1")]
            [self.below(4)]
        .clone()
    }

    fn probe(&mut self) {
        let index = self.below(4);
        let name = VARIABLES[index];
        self.lines.extend([format!("copies[t][{index}] = {name};"), "sink[t] = 0;".to_owned()]);
        self.breakpoints.push(format!("break {} if {name} != copies[t][{index}]", self.lines.len()));
    }

    fn braced(&mut self, heading: String, depth: usize, in_loop: bool) {
        self.lines.push(heading + " {");
        for _ in 0..=self.below(4) {
            self.statement(depth + 1, in_loop);
        }
        self.probe();
        let leaves = if in_loop { self.below(6) } else { 2 };
        self.lines.push(format!(
            "{} }}",
            ["if (t & 8) break;", "if (t & 16) continue;"].get(leaves).unwrap_or(&"")
        ));
    }

    fn statement(&mut self, depth: usize, in_loop: bool) {
        let (x, y, value) = (self.variable(), self.variable(), self.expression());
        match self.below(if depth > 3 { 4 } else { 8 }) {
            0 | 1 => self.lines.push(format!("{x} = {value};")),
            2 => self.lines.push(format!("{{ int old = {x}; {x} = {y}; {y} = old; }}")),
            3 => self.probe(),
            4 => self.braced(format!("for (int i = 0; i < t % {}; i++)", depth + 2), depth, true),
            5 => {
                self.lines.push("switch (t % 4) {".to_owned());
                (0..3).for_each(|case| self.braced(format!("case {case}:"), depth + 1, in_loop));
                self.lines.push("}".to_owned());
            }
            kind => {
                self.braced(format!("if ((({value}) + t) & {})", 1 << (depth % 3)), depth, in_loop);
                if kind == 6 {
                    self.braced("else".to_owned(), depth, in_loop);
                }
            }
        }
    }
}

#[test]
fn every_variable_has_the_value_that_the_program_sees() {
    let heading = [
        "int main() { void launch(); launch(); return cudaDeviceSynchronize(); }",
        "__device__ int copies[32][4];",
        "__global__ void wander(int *sink, int a) {",
        "int t = threadIdx.x, b = t, c = 3, d = sink[t];",
    ];
    let mut generator =
        Generator { state: 1, lines: heading.map(str::to_owned).to_vec(), breakpoints: Vec::new() };
    while generator.breakpoints.len() < 300 {
        generator.statement(0, false);
    }
    // A last condition that does hold shows that the others were tested all the way there.
    generator.probe();
    let control = generator.breakpoints.last().unwrap().replace("!=", "==");
    generator.lines.push(
        "}\nvoid launch() { int *p; cudaMalloc(&p, 128); cudaMemset(p, 0, 128); wander<<<1, 32>>>(p, 5); }"
            .to_owned(),
    );
    let program = nvcc(generated("wander.cu", generator.lines.join("\n")), &["-G", "-w"]);
    let script = generated("wander.gdb", format!("{}\n{control}\nrun", generator.breakpoints.join("\n")));

    let ran = run(warpstep(&["debug", "-batch", "-x"]).arg(script).arg(program)).exits(0);
    let stop = ran.stdout.lines().find(|line| line.starts_with("CUDA thread hit")).unwrap();
    assert!(
        stop.contains(&format!("Breakpoint {},", generator.breakpoints.len() + 1)),
        "{stop}\n{}",
        ran.stderr
    );
    assert_eq!(ran.stderr, "");
}
