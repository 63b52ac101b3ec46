//! The table of commands.

use anyhow::{Result, bail};
use debugger::{Motion, WatchKind};

use super::output::show;
use super::state::Prompt;
use super::words::{expand, lacking, split_word};
use super::{
    actions, breakpoints, completion, data, examine, focus, interpreter, language, listing, machine, openmp,
    overview, past, running, settings, source_path, stack, watchpoints, waves,
};

pub struct Command {
    pub name: &'static str,
    /// These win over any other command that starts the same way.
    aliases: &'static [&'static str],
    pub arguments: &'static str,
    summary: &'static str,
    pub repeat: Repeat,
    pub run: fn(&mut Prompt, &str) -> Result<()>,
}

/// What an empty line does after a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Never,
    Whole,
    /// The command without its arguments.
    Bare,
}

macro_rules! commands {
    ($($name:literal $aliases:tt $arguments:literal $repeat:ident $summary:literal => $run:expr;)*) => {
        &[$(Command { name: $name, aliases: &$aliases, arguments: $arguments, summary: $summary, repeat: Repeat::$repeat, run: $run }),*]
    };
}

const COMMANDS: &[Command] = commands! {
    "run" ["r"] "[ARGS]" Never "Start the program." => running::run;
    "continue" ["c", "fg"] "[N]" Whole "Go on to the next breakpoint or finding, or to this one's Nth stop." => running::proceed;
    "next" ["n"] "[N]" Whole "Step the focused thread a line, over calls." => |p, a| running::step(p, Motion::Next, a);
    "step" ["s"] "[N]" Whole "Step the focused thread a line, into calls." => |p, a| running::step(p, Motion::Step, a);
    "finish" ["fin"] "" Whole "Run until the selected frame returns, and show its result." => running::finish;
    "reverse-continue" ["rc"] "" Whole "Go back to the last breakpoint or watchpoint in this launch." => past::reverse_continue;
    "reverse-next" ["rn"] "[N]" Whole "Take the focused thread a line back, over calls." => |p, a| past::reverse_step(p, Motion::Next, a);
    "reverse-step" ["rs"] "[N]" Whole "Take the focused thread a line back, into calls." => |p, a| past::reverse_step(p, Motion::Step, a);
    "reverse-nexti" ["rni"] "[N]" Whole "Take it an instruction back, over calls." => |p, a| past::reverse_step(p, Motion::NextInstruction, a);
    "reverse-stepi" ["rsi"] "[N]" Whole "Take it an instruction back." => |p, a| past::reverse_step(p, Motion::StepInstruction, a);
    "reverse-finish" [] "" Whole "Go back to the call of the selected frame." => past::reverse_finish;
    "until" ["u"] "[PLACE]" Whole "Like next, but out of a loop; or run to a place in this frame." => |p, a| running::run_to(p, Motion::Until, a);
    "advance" [] "PLACE" Whole "Run the focused thread to a place, or out of this frame." => |p, a| running::run_to(p, Motion::Advance, a);
    "stepi" ["si"] "[N]" Whole "Step the focused thread one instruction." => |p, a| running::step(p, Motion::StepInstruction, a);
    "nexti" ["ni"] "[N]" Whole "Like stepi, but over calls." => |p, a| running::step(p, Motion::NextInstruction, a);
    "kill" ["k"] "" Never "End the program." => running::kill;
    "break" ["b", "br"] "[PLACE] [if CONDITION]" Never "Stop at FUNCTION, LINE or FILE:LINE." => |p, a| breakpoints::add_breakpoint(p, a, false);
    "tbreak" [] "[PLACE] [if CONDITION]" Never "Like break, but only once." => |p, a| breakpoints::add_breakpoint(p, a, true);
    "watch" ["wa"] "VALUE [if CONDITION]" Never "Stop when a thread changes a value." => |p, a| watchpoints::watch(p, WatchKind::Write, a);
    "rwatch" [] "VALUE [if CONDITION]" Never "Stop when a thread reads it." => |p, a| watchpoints::watch(p, WatchKind::Read, a);
    "awatch" [] "VALUE [if CONDITION]" Never "Stop when a thread reads or writes it." => |p, a| watchpoints::watch(p, WatchKind::Access, a);
    "condition" [] "N [CONDITION]" Never "Change or remove a breakpoint's condition." => breakpoints::condition;
    "ignore" [] "N COUNT" Never "Let a breakpoint's next COUNT stops pass." => actions::ignore;
    "commands" [] "[N...]" Never "Give breakpoints the commands that follow, up to \"end\"." => actions::commands;
    "dprintf" [] "PLACE,\"FORMAT\",ARGS..." Never "Print in each thread that passes a place, without stopping." => actions::dprintf;
    "delete" ["d", "del"] "[N...]" Never "Delete breakpoints, or all of them." => breakpoints::delete;
    "disable" ["dis", "disa"] "[N...]" Never "Disable breakpoints, or all of them." => |p, a| breakpoints::enable(p, a, false);
    "enable" ["en"] "[N...]" Never "Enable breakpoints, or all of them." => |p, a| breakpoints::enable(p, a, true);
    "backtrace" ["bt", "where"] "[full] [N | -N]" Whole "Show the focused thread's frames." => stack::backtrace;
    "frame" ["f"] "[N]" Whole "Select a frame, or show the selected one." => stack::frame;
    "up" [] "[N]" Whole "Select the caller's frame." => |p, a| stack::climb(p, a, 1);
    "down" ["dow"] "[N]" Whole "Select the callee's frame." => |p, a| stack::climb(p, a, -1);
    "list" ["l"] "[PLACE | FIRST,LAST | -]" Bare "Show source lines." => listing::list;
    "print" ["p", "inspect"] "[/FORMAT] EXPRESSION" Whole "Show a value; FORMAT is one of x z o t d u c f a s." => data::print;
    "output" ["o"] "[/FORMAT] EXPRESSION" Whole "Like print, but only the value, and not for the history." => data::output;
    "call" [] "EXPRESSION" Never "Like print, but silent if the result is void." => data::call;
    "x" [] "[/COUNT FORMAT SIZE] ADDRESS" Bare "Show memory; SIZE is one of b h w g." => examine::examine;
    "display" [] "[/FORMAT] [EXPRESSION]" Never "Show a value at every stop." => examine::display;
    "undisplay" [] "[N...]" Never "Stop showing those values, or all of them." => examine::undisplay;
    "ptype" [] "EXPRESSION | TYPE" Whole "Show a type with its members." => data::ptype;
    "whatis" [] "EXPRESSION" Whole "Show the type of an expression." => data::whatis;
    "who-wrote" [] "VALUE" Whole "Name the thread or the copy that last wrote a value." => past::who_wrote;
    "printf" [] "\"FORMAT\",ARGS..." Whole "Show values as C's printf does." => actions::printf;
    "lanes" [] "[/FORMAT] [-block] EXPRESSION" Whole "Show a value for the whole warp, or block." => overview::lanes;
    "disassemble" [] "[/s] [PLACE]" Never "Show a function's code, with /s among its source lines." => machine::disassemble;
    "info" ["i", "inf"] "TOPIC" Whole "Show variables, breakpoints, registers or threads; see \"help info\"." => info;
    "cuda" [] "[block X,Y,Z] [thread X,Y,Z]" Whole "Move the focus, or show it; also by kernel, warp and lane." => focus::cuda;
    "thread" ["t"] "[N | apply all|N... COMMAND]" Whole "Move the focus to a wave of a HIP kernel, or show it." => |p, a| waves::thread(p, a, interpreter::execute);
    "lane" [] "[N | apply all|N... COMMAND]" Whole "Move the focus to a lane of that wave, or show it." => |p, a| waves::lane(p, a, interpreter::execute);
    "omp" [] "[team N] [thread M] [lane L]" Whole "Move the focus to an OpenMP thread, or show it." => openmp::omp;
    "file" [] "PROGRAM" Never "Choose the program to debug." => running::file;
    "set" [] "SETTING VALUE" Never "Change a setting; \"set\" alone lists them." => settings::set;
    "show" [] "SETTING" Whole "Show the language, directories, substitute-path or scheduler-locking." => language::show;
    "unset" [] "substitute-path [FROM]" Never "Drop one rule for moved sources, or all." => source_path::unset;
    "directory" ["dir"] "[FOLDER]" Never "Look for moved sources in a folder too, or in none." => source_path::directory;
    "source" [] "FILE" Never "Run the commands in a file." => interpreter::source;
    "echo" [] "TEXT" Whole "Show text, with \\n for a new line." => settings::echo;
    "complete" [] "TEXT" Never "List what Tab would offer after the text." => complete;
    "help" ["h"] "[COMMAND]" Never "Describe a command, or all of them." => help;
    "quit" ["q", "exit"] "[STATUS]" Never "End the program and leave." => running::quit;
};

/// GDB's commands that we lack. They count when a name is shortened, so that a short name means the
/// same here as there.
const LACKING: &str = "alias apropos attach bookmark catch cd checkpoint clear compile \
    core-file define demangle detach disconnect document dump edit \
    explore find focus forward-search generate-core-file handle hbreak if inferior interrupt jump layout load \
    macro maintenance make pipe pwd python rbreak record refresh restart restore return \
    reverse-search save search select-frame \
    sharedlibrary shell signal skip start starti symbol-file target thbreak trace tty tui \
    while with";
const LACKING_INFO: &str = "address files frame functions inferiors line program \
    scope sharedlibrary signals source sources symbol types variables";

pub const INFO: &[&str] = &[
    "agents",
    "all-registers",
    "args",
    "breakpoints",
    "cuda",
    "dispatches",
    "display",
    "lanes",
    "locals",
    "omp",
    "queues",
    "registers",
    "stack",
    "threads",
    "watchpoints",
];

pub fn names() -> Vec<&'static str> {
    COMMANDS.iter().map(|command| command.name).collect()
}

/// The command that a line starts with, and the rest of the line.
pub fn find(line: &str) -> Result<(&'static Command, &str)> {
    let line = line.trim_start();
    let (word, rest) = match line.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)) {
        Some(0) => split_word(line),
        length => line.split_at(length.unwrap_or(line.len())),
    };
    let mut aliases =
        COMMANDS.iter().flat_map(|command| command.aliases.iter().map(|alias| (*alias, command.name)));
    let name = match aliases.find(|(alias, _)| *alias == word) {
        Some((_, name)) => name,
        None => expand("", word, COMMANDS.iter().map(|command| command.name).chain(LACKING.split(' ')))?,
    };
    // `set prompt` and `echo` keep the spaces at their ends.
    let rest = if matches!(name, "set" | "echo" | "complete") { rest.trim_start() } else { rest.trim() };
    COMMANDS
        .iter()
        .find(|command| command.name == name)
        .map_or_else(|| lacking(name), |command| Ok((command, rest)))
}

fn info(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (word, rest) = split_word(arguments);
    let name = match word {
        "" => return help(prompt, "info"),
        "s" => "stack",
        "r" => "registers",
        "disp" => "display",
        _ => expand("info ", word, INFO.iter().copied().chain(LACKING_INFO.split(' ')))?,
    };
    match name {
        "args" | "locals" if !rest.is_empty() => bail!("\"info {name}\" takes no arguments."),
        "args" | "locals" => stack::show_variables(prompt, name == "args"),
        "display" => examine::list_displays(prompt),
        "breakpoints" => breakpoints::show_breakpoints(prompt, rest),
        "watchpoints" => watchpoints::show_watchpoints(prompt),
        "cuda" => overview::info_cuda(prompt, rest),
        "omp" => openmp::info_omp(prompt, rest),
        "agents" | "dispatches" | "lanes" | "queues" | "threads" => waves::info(prompt, name, rest),
        "registers" | "all-registers" => machine::show_registers(prompt, rest),
        "stack" => stack::backtrace(prompt, rest),
        _ => lacking(&format!("info {name}")),
    }
}

fn complete(prompt: &mut Prompt, text: &str) -> Result<()> {
    let (start, names) = completion::complete(prompt.inspector(), text);
    names.iter().for_each(|name| show!(prompt, "{}{}", &text[..start], name.trim_end()));
    Ok(())
}

fn help(prompt: &mut Prompt, topic: &str) -> Result<()> {
    let usage = |command: &Command| format!("{} {}", command.name, command.arguments);
    if topic.is_empty() {
        COMMANDS.iter().for_each(|command| show!(prompt, "{:<37}{}", usage(command), command.summary));
        show!(
            prompt,
            "\nA command may be shortened as in GDB. Tab completes, and an empty line repeats the last command."
        );
        return Ok(());
    }
    let (command, _) = find(topic)?;
    show!(prompt, "{}", [&[command.name], command.aliases].concat().join(", "));
    show!(prompt, "{}\nUsage: {}", command.summary, usage(command).trim_end());
    match command.name {
        "info" => {
            show!(prompt, "Topics: {}.", INFO.join(", "));
            show!(prompt, "\"info cuda\" takes one of: {}.", overview::TOPICS.join(", "));
            show!(prompt, "\"info omp\" takes one of: {}.", openmp::TOPICS.join(", "));
        }
        "set" => settings::show_settings(prompt),
        _ => {}
    }
    Ok(())
}
