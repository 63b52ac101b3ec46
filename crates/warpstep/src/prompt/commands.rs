//! The table of commands, and how GDB lets their names be shortened.

use anyhow::{Result, bail};
use debugger::Motion;

use super::console::show;
use super::{Prompt, split_word};

pub struct Command {
    pub name: &'static str,
    /// These win over any other command that starts the same way.
    aliases: &'static [&'static str],
    arguments: &'static str,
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
    "run" ["r"] "[ARGS]" Never "Start the program." => Prompt::run;
    "continue" ["c", "fg"] "" Whole "Go on to the next breakpoint or finding." => Prompt::proceed;
    "next" ["n"] "[N]" Whole "Step the focused thread a line, over calls." => |p, a| p.step(Motion::Next, a);
    "step" ["s"] "[N]" Whole "Step the focused thread a line, into calls." => |p, a| p.step(Motion::Step, a);
    "finish" ["fin"] "" Whole "Run until the selected frame returns, and show its result." => Prompt::finish;
    "kill" ["k"] "" Never "End the program." => Prompt::kill;
    "break" ["b", "br"] "[PLACE] [if CONDITION]" Never "Stop at FUNCTION, LINE or FILE:LINE." => |p, a| p.add_breakpoint(a, false);
    "tbreak" [] "[PLACE] [if CONDITION]" Never "Like break, but only once." => |p, a| p.add_breakpoint(a, true);
    "condition" [] "N [CONDITION]" Never "Change or remove a breakpoint's condition." => Prompt::condition;
    "delete" ["d", "del"] "[N...]" Never "Delete breakpoints, or all of them." => Prompt::delete;
    "disable" ["dis", "disa"] "[N...]" Never "Disable breakpoints, or all of them." => |p, a| p.enable(a, false);
    "enable" ["en"] "[N...]" Never "Enable breakpoints, or all of them." => |p, a| p.enable(a, true);
    "backtrace" ["bt", "where"] "[full] [N | -N]" Whole "Show the focused thread's frames." => Prompt::backtrace;
    "frame" ["f"] "[N]" Whole "Select a frame, or show the selected one." => Prompt::frame;
    "up" [] "[N]" Whole "Select the caller's frame." => |p, a| p.climb(a, 1);
    "down" ["dow"] "[N]" Whole "Select the callee's frame." => |p, a| p.climb(a, -1);
    "list" ["l"] "[PLACE | FIRST,LAST | -]" Bare "Show source lines." => Prompt::list;
    "print" ["p", "inspect"] "[/FORMAT] EXPRESSION" Whole "Show a value; FORMAT is one of x z o t d u c f a s." => Prompt::print;
    "whatis" [] "EXPRESSION" Whole "Show the type of an expression." => Prompt::whatis;
    "info" ["i", "inf"] "args | locals | breakpoints" Whole "Show a frame's variables, or the breakpoints." => info;
    "cuda" [] "[block X,Y,Z] [thread X,Y,Z]" Whole "Move the focus, or without coordinates show it." => Prompt::cuda;
    "file" [] "PROGRAM" Never "Choose the program to debug." => Prompt::file;
    "set" [] "SETTING VALUE" Never "Change a setting; \"set\" alone lists them." => Prompt::set;
    "source" [] "FILE" Never "Run the commands in a file." => Prompt::source;
    "echo" [] "TEXT" Whole "Show text, with \\n for a new line." => Prompt::echo;
    "help" ["h"] "[COMMAND]" Never "Describe a command, or all of them." => help;
    "quit" ["q", "exit"] "[STATUS]" Never "End the program and leave." => Prompt::quit;
};

/// GDB's commands that we lack. They count when a name is shortened, so that a short name means the
/// same here as there.
const LACKING: &str = "advance alias apropos attach awatch bookmark call catch cd checkpoint clear commands compile \
    complete core-file define demangle detach directory disassemble disconnect display document dprintf dump edit \
    explore find focus forward-search generate-core-file handle hbreak if ignore inferior interrupt jump layout load \
    macro maintenance make nexti output pipe printf ptype pwd python rbreak record refresh restart restore return \
    reverse-continue reverse-finish reverse-next reverse-search reverse-step rwatch save search select-frame \
    sharedlibrary shell show signal skip start starti stepi symbol-file target thbreak thread trace tty tui undisplay \
    unset until watch while with x";
const LACKING_ALIASES: [(&str, &str); 5] =
    [("si", "stepi"), ("ni", "nexti"), ("u", "until"), ("t", "thread"), ("rc", "reverse-continue")];
const LACKING_INFO: &str = "address all-registers cuda display files frame functions inferiors line program registers \
    scope sharedlibrary signals source sources symbol threads types variables watchpoints";

/// The name that `word` is, or is the start of. `kind` is `""` or, say, `"info "`.
pub fn expand<'a>(kind: &str, word: &str, names: impl IntoIterator<Item = &'a str>) -> Result<&'a str> {
    let mut matches: Vec<_> =
        names.into_iter().filter(|name| !word.is_empty() && name.starts_with(word)).collect();
    matches.sort_unstable();
    match matches[..] {
        [] => bail!("Undefined {kind}command: \"{word}\".  Try \"{}\".", format!("help {kind}").trim_end()),
        [only] => Ok(only),
        [first, ..] if first == word => Ok(first),
        _ => bail!("Ambiguous {kind}command \"{word}\": {}.", matches.join(", ")),
    }
}

pub fn lacking<T>(name: &str) -> Result<T> {
    bail!("The command \"{name}\" is not supported.  Try \"help\" for those that are.")
}

/// The command that a line starts with, and the rest of the line.
pub fn find(line: &str) -> Result<(&'static Command, &str)> {
    let line = line.trim_start();
    let (word, rest) = match line.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)) {
        Some(0) => split_word(line),
        length => line.split_at(length.unwrap_or(line.len())),
    };
    let aliases =
        COMMANDS.iter().flat_map(|command| command.aliases.iter().map(|alias| (*alias, command.name)));
    let name = match aliases.chain(LACKING_ALIASES).find(|(alias, _)| *alias == word) {
        Some((_, name)) => name,
        None => expand("", word, COMMANDS.iter().map(|command| command.name).chain(LACKING.split(' ')))?,
    };
    // `set prompt` and `echo` keep the spaces at their ends.
    let rest = if matches!(name, "set" | "echo") { rest.trim_start() } else { rest.trim() };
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
        _ => expand(
            "info ",
            word,
            ["args", "breakpoints", "locals", "stack"].into_iter().chain(LACKING_INFO.split(' ')),
        )?,
    };
    match name {
        "args" | "locals" if !rest.is_empty() => bail!("\"info {name}\" takes no arguments."),
        "args" | "locals" => prompt.show_variables(name == "args"),
        "breakpoints" => prompt.show_breakpoints(rest),
        "stack" => prompt.backtrace(rest),
        _ => lacking(&format!("info {name}")),
    }
}

fn help(_: &mut Prompt, topic: &str) -> Result<()> {
    let usage = |command: &Command| format!("{} {}", command.name, command.arguments);
    if topic.is_empty() {
        COMMANDS.iter().for_each(|command| show!("{:<34}{}", usage(command), command.summary));
        show!("\nA command may be shortened as in GDB. An empty line repeats the last one.");
        return Ok(());
    }
    let (command, _) = find(topic)?;
    show!("{}", [&[command.name], command.aliases].concat().join(", "));
    show!("{}\nUsage: {}", command.summary, usage(command).trim_end());
    Ok(())
}
