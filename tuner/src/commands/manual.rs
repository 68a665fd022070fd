//! `tune completions`, `tune man` and `tune schema`, which describe `tune` to other programs.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::error::{Error, Result};
use crate::output::print;

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tune", &mut script);
    print(String::from_utf8_lossy(&script))
}

pub fn man(folder: Option<&Path>) -> Result<()> {
    let command = Cli::command().disable_help_subcommand(true);
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command)
            .render(&mut page)
            .expect("memory can be written");
        return print(String::from_utf8_lossy(&page));
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|cause| Error::Input(format!("cannot write to {}: {cause}", folder.display())))
}

pub fn schema() -> Result<()> {
    print(include_str!("schema.json").trim_end())
}
