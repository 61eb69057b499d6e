//! The man page and completion scripts.

use std::io;
use std::io::Write;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::args::Arguments;

pub fn completions(shell: Shell, out: &mut dyn Write) -> io::Result<()> {
    // The generator panics if a write fails, so it is given memory to write to.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "jitinject", &mut script);
    out.write_all(&script)
}

/// One page for the command and all its subcommands.
pub fn man_page(out: &mut dyn Write) -> io::Result<()> {
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    write_examples(&command, ".SH", out)?;
    for subcommand in command.get_subcommands() {
        let usage = subcommand.clone().render_usage().to_string();
        let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
        Roff::new()
            .control("SH", [format!("JITINJECT {}", subcommand.get_name().to_uppercase()).as_str()])
            .text([roman(usage.trim_start_matches("Usage: "))])
            .control("PP", [])
            .text([roman(about + ".")])
            .to_writer(out)?;
        let mut options = Vec::new();
        Man::new(subcommand.clone()).render_options_section(&mut options)?;
        out.write_all(String::from_utf8_lossy(&options).replace(".SH OPTIONS\n", "").as_bytes())?;
        write_examples(subcommand, ".SS", out)?;
    }
    writeln!(
        out,
        ".SH \"SEE ALSO\"\n.BR perf\\-record (1),\n.BR perf\\-report (1),\n.BR perf\\-inject (1)"
    )
}

/// The text after the options, where a line that is not indented is a heading.
fn write_examples(command: &Command, heading: &str, out: &mut dyn Write) -> io::Result<()> {
    let Some(text) = command.get_after_help() else { return Ok(()) };
    for line in text.to_string().lines() {
        match line.strip_prefix("  ") {
            Some(body) => {
                writeln!(out, ".nf\n{}\n.fi", body.replace('\\', "\\e").replace('-', "\\-"))?
            }
            None if line.is_empty() => writeln!(out, ".PP")?,
            None => writeln!(out, "{heading} \"{}\"", line.trim_end_matches(':').to_uppercase())?,
        }
    }
    Ok(())
}
