//! Makes landscapes of our own, so that a strategy is not shaped by the few that are published.

mod invented;
mod modelled;
mod timed;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use spaces::{Config, SearchSpace};

#[derive(clap::Args)]
pub struct Flags {
    /// Gets those that it lacks of the folders `timed`, from this processor, `modelled`, from the backends' cost models, and `invented`
    folder: PathBuf,
}

pub fn run(flags: &Flags) -> Result<()> {
    type Maker = fn(&Path) -> Result<()>;
    let kinds: [(&str, Maker); 3] = [
        ("timed", timed::write_all),
        ("modelled", modelled::write_all),
        ("invented", invented::write_all),
    ];
    let folders = kinds.map(|(kind, write_all)| (flags.folder.join(kind), write_all));
    folders
        .iter()
        .filter(|(folder, _)| !folder.exists())
        .try_for_each(|(folder, write_all)| write_all(folder))
}

/// A row for each valid point. One without `seconds` has failed.
fn write(
    folder: &Path,
    name: &str,
    space: &SearchSpace,
    mut seconds: impl FnMut(&Config) -> Option<f64>,
) -> Result<()> {
    let varying = Vec::from_iter(space.knobs().iter().filter(|knob| knob.values.len() > 1));
    let mut text = String::from_iter(varying.iter().map(|knob| format!("{},", knob.name)));
    text += "seconds,status\n";
    // In a shuffled order, so that a slow spell of the machine falls on no one region.
    let configs = space.sample(space.valid().map_or(0, |count| count.as_f64() as usize), 0);
    for config in &configs {
        for knob in &varying {
            write!(
                text,
                "\"{}\",",
                config.0[&knob.name].to_string().replace('"', "")
            )?;
        }
        match seconds(config) {
            Some(seconds) => writeln!(text, "{seconds:e},ok")?,
            None => writeln!(text, ",invalid")?,
        }
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join(format!("{name}.csv")), text)?;
    println!("{name}: {} rows", configs.len());
    Ok(())
}
