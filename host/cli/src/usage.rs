//! Tests that the command lines in the manual and in `--help` are ones that the parser takes.

#[path = "../tests/manual/pages.rs"]
mod pages;

use std::path::Path;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory};
use pages::{Code, Page, assert_all_pass};

use crate::Cli;

/// Words that may stand before a program's name.
const SHELL_PREFIXES: [&str; 7] = ["sudo", "if", "then", "until", "while", "do", "exec"];
/// Values for the words in capitals where not any text will do.
const SAMPLE_VALUES: [(&str, &str); 5] =
    [("N", "3"), ("D", "1m"), ("KIND", "update"), ("LANG", "rust"), ("SHELL", "bash")];

/// The words of each call of `reeve` in a piece of shell.
fn calls(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ").replace("<(", "(").replace(['(', ')', ';'], " ; ");
    let mut found = Vec::new();
    for line in script.lines().filter(|line| line.contains("reeve ")) {
        let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is open in: {line}"));
        for command in words.split(|word| matches!(word.as_str(), ";" | "|" | "||" | "&" | "&&")) {
            let words = command.iter().map(String::as_str);
            let words = words.skip_while(|word| SHELL_PREFIXES.contains(word) || word.contains('='));
            let words = words.take_while(|word| !word.trim_start_matches('2').starts_with(['<', '>']));
            let fill = |word| SAMPLE_VALUES.iter().find(|(name, _)| *name == word).map_or(word, |it| it.1);
            let words: Vec<_> = words.map(fill).map(str::to_owned).collect();
            if words.first().is_some_and(|program| program.rsplit('/').next() == Some("reeve")) {
                found.push(words);
            }
        }
    }
    found
}

/// A sentence may name a command without its arguments. An example may not.
fn parse(place: &str, words: &[String], is_example: bool) -> Result<(), String> {
    let Err(error) = Cli::command().try_get_matches_from(words) else { return Ok(()) };
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => Ok(()),
        ErrorKind::MissingRequiredArgument | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            if !is_example =>
        {
            Ok(())
        }
        _ => Err(format!("{place}: {}: {error}", words.join(" "))),
    }
}

/// The visible commands from this one down, each with the words that lead to it.
fn commands(path: &str, command: &Command) -> Vec<(String, Command)> {
    let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
    let below = visible.flat_map(|it| commands(&format!("{path} {}", it.get_name()), it));
    [(path.to_owned(), command.clone())].into_iter().chain(below).collect()
}

#[test]
fn calls_are_found_wherever_a_shell_would_run_them() {
    let script = "until sudo reeve a 2> log | grep 'reeve b'; do X=1 bin/reeve c \\\n --d; done # reeve e
        source <(reeve scale web N) && useradd reeve f";
    let found: Vec<_> = calls(script).iter().map(|words| words.join(" ")).collect();
    assert_eq!(found, ["reeve a", "bin/reeve c --d", "reeve scale web 3"]);
}

#[test]
fn every_command_line_in_the_manual_is_accepted() {
    let code = pages::all().into_iter().flat_map(|page| page.code());
    let shell = code.filter(|code| matches!(code.info.as_deref(), None | Some("" | "sh")));
    assert_all_pass(shell.flat_map(|Code { place, info, text }| {
        calls(&text).into_iter().map(move |words| parse(&place, &words, info.is_some()))
    }));
}

#[test]
fn the_help_of_every_command_has_examples_of_it_that_are_accepted() {
    for (path, command) in commands("reeve", &Cli::command()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = calls(help.split_once("Example").unwrap_or_default().1);
        assert!(examples.iter().any(|words| words.join(" ").starts_with(&path)), "{path} has no example");
        assert_all_pass(examples.iter().map(|words| parse(&path, words, true)));
    }
}

#[test]
fn the_reference_names_every_command_and_flag() {
    let code = Page::read(Path::new("docs/cli.md")).code();
    let named: Vec<_> = code.iter().flat_map(|it| it.text.split([' ', '|', '[', ']'])).collect();
    for (path, command) in commands("reeve", &Cli::command()) {
        let flags = command.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?)));
        assert_all_pass(flags.chain([command.get_name().to_owned()]).map(|word| {
            named.contains(&word.as_str()).then_some(()).ok_or(format!("docs/cli.md lacks {word} of {path}"))
        }));
    }
}
