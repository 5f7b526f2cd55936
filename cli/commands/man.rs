//! `man`: a manual page for the program and one for each command, made from their help.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::CommandFactory;
use clap_mangen::Man;
use record::text::printable;

use super::Cli;
use super::output::write_to;

/// The main page's sections that help has no room for.
const REFERENCE: &str = include_str!("man.roff");
/// The generated one would list every option, and leave out the `--`.
const SYNOPSIS: &str = r".SH SYNOPSIS
\fBagent\-trace\fR [\fIOPTIONS\fR] \fB\-\-\fR \fICMD\fR...
.br
\fBagent\-trace\fR \fICOMMAND\fR [\fIARGS\fR]
";

#[derive(clap::Args)]
pub struct Args {
    /// Where the pages go, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    fs::create_dir_all(&args.folder).with_context(|| format!("cannot create {}", printable(&args.folder)))?;
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let page = page(&program);
    write_to(Some(&args.folder.join(page.get_filename())), |out| {
        page.render_title(out)?;
        page.render_name_section(out)?;
        out.write_all(SYNOPSIS.as_bytes())?;
        page.render_description_section(out)?;
        page.render_options_section(out)?;
        page.render_subcommands_section(out)?;
        out.write_all(REFERENCE.as_bytes())
    })?;
    write_pages_below(&program, &args.folder)?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages_below(parent: &clap::Command, folder: &Path) -> anyhow::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let page = page(command);
        write_to(Some(&folder.join(page.get_filename())), |out| {
            page.render(out)?;
            out.write_all(b".SH \"SEE ALSO\"\n\\fBagent\\-trace\\fR(1)\n")
        })?;
        write_pages_below(command, folder)?;
    }
    Ok(())
}

fn page(command: &clap::Command) -> Man {
    let title = command.get_display_name().unwrap_or(command.get_name()).to_uppercase();
    Man::new(command.clone()).title(title).source(concat!("agent-trace ", env!("CARGO_PKG_VERSION")))
}
