//! `tune export`.

use std::path::Path;

use backends::Files;
use results::key::{PROGRAM, TOLERANCE};
use results::{Filter, ResultKey, Store, Trial};
use serde_json::{Value, json};
use spaces::Config;

use crate::campaign::alternatives;
use crate::choice::{History, adopt, has_old_verdicts, only_tolerated};
use crate::cli::{Common, ExportFlags};
use crate::error::{Error, Result};
use crate::output::{assignments, diagnose, print, print_json, shell_word};
use crate::search::config_of;
use crate::stored_problem::Context;
use crate::task::{self, Task};
use crate::worker::Assignment;
use crate::{ship, stored};

/// How many problems an error lists.
const MOST_LISTED: usize = 12;

/// What is about to be written.
struct Export {
    problem: ResultKey,
    files: Files,
    manifest: Value,
    /// The first lines of what the user is told.
    about: String,
    next: String,
}

pub fn export(flags: &Common, own: &ExportFlags) -> Result<()> {
    if own.name.is_some() && flags.space.is_some() {
        return Err(Error::Input(
            "give either a problem's name or --space".into(),
        ));
    }
    if flags.space.is_none() && (flags.arch.is_some() || flags.ranks.is_some()) {
        return Err(Error::Input(
            "--arch and --ranks need --space; the database gives a kernel as it was tuned".into(),
        ));
    }
    let has_lists = flags.set.iter().any(|set| alternatives(set).len() > 1);
    if has_lists && !own.dynamic.is_empty() {
        return Err(Error::Input(
            "--dynamic takes the winner of one size, so give --set one value".into(),
        ));
    }
    let Export {
        problem,
        files,
        mut manifest,
        about,
        next,
    } = match (own.lookup, own.bundle || has_lists) {
        (true, _) => lookup(flags, own)?,
        (_, true) => bundle(flags, own)?,
        _ => single(flags, own)?,
    };
    let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
    manifest["files"] = json!(names);
    let delivery = ship::Delivery {
        folder: &own.out,
        problem: &problem,
        is_lookup: own.lookup,
        force: own.force,
    };
    delivery.write(&files, &manifest)?;
    let folder = own.out.display();
    match flags.json {
        true => print_json(&manifest),
        false => print(format_args!(
            "{about}\n  wrote   {} in {folder}\n  next    {next}",
            names.join(", ")
        )),
    }
}

fn single(flags: &Common, own: &ExportFlags) -> Result<Export> {
    let Some(path) = &flags.space else {
        return from_database(flags, own);
    };
    let file = task::load(flags).inspect_err(|_| {
        if !path.exists() {
            diagnose("note: `tune export NAME` needs only the database");
        }
    })?;
    let task = Task::looked_at(file, flags)?;
    let history = History::of(
        &task,
        task.setting()
            .unwrap_or_else(|_| task.setting_without_data()),
        flags,
    )?;
    let config = history.choose(own.config.as_ref(), flags)?;
    history.refuse_if_wrong(&config)?;
    generated(&task, &config, own)
}

fn generated(task: &Task, config: &Config, own: &ExportFlags) -> Result<Export> {
    match own.dynamic.is_empty() {
        true => Ok(described(
            &task.setting_without_data(),
            config,
            ship::project(task, config)?,
            own,
        )),
        false => dynamic(task, config, own),
    }
}

fn dynamic(task: &Task, tuned: &Config, own: &ExportFlags) -> Result<Export> {
    let program = task.file.dynamic(&own.dynamic)?;
    let (export, config) = task.plan.export_dynamic(tuned, &program)?;
    let files = ship::with_bindings(export, &[&task.file])?;
    let mut conceded = config.clone();
    conceded
        .0
        .retain(|knob, value| tuned.get(knob).is_some_and(|tuned| tuned != value));
    if !conceded.0.is_empty() {
        diagnose(format_args!(
            "note: the configuration does not hold at every size, so this kernel has {conceded}, and may be slower"
        ));
    }
    let mut export = described(&task.setting_without_data(), &config, files, own);
    for size in program.dynamic.iter().flat_map(|dynamic| &dynamic.sizes) {
        export.about += &format!(
            "\n  takes   {} from {} to {}; this code has not been timed",
            size.name, size.least, size.most
        );
        export.manifest["dynamic"][&size.name] = json!({"least": size.least, "most": size.most});
    }
    Ok(export)
}

fn described(setting: &ResultKey, config: &Config, files: Files, own: &ExportFlags) -> Export {
    Export {
        problem: setting.clone(),
        manifest: json!({
            "name": setting.name,
            "backend": setting.backend,
            "device": setting.device.trim_end_matches(task::COLD),
            "sizes": setting.sizes,
            "config": config,
        }),
        about: format!("{}\n  config  {config}", stored::title(setting)),
        next: next_step(&files, &own.out),
        files,
    }
}

/// The winner's own files, unless they are not wanted, or passed only a check that has since been mended.
fn from_database(flags: &Common, own: &ExportFlags) -> Result<Export> {
    let (store, winners) = winners(flags, own)?;
    let [winner] = &winners[..] else {
        return Err(several(
            &winners,
            "choose one with its name, --space, --set, --backend and --device, or take all sizes with --bundle",
        ));
    };
    let (files, is_old) = (store.export(winner.id)?, has_old_verdicts(&winner.setting));
    let is_wanted = !files.is_empty() && own.config.is_none() && own.dynamic.is_empty();
    let as_it_won = config_of(&winner.attempt.config).filter(|_| is_wanted);
    let (task, config) = match (recall(&store, winner), as_it_won) {
        (Ok((_, task, config)), as_it_won) if is_old || as_it_won.is_none() => (task, config),
        (recalled, Some(config)) => {
            if let Some(why) = recalled.err().filter(|_| is_old) {
                diagnose(format_args!(
                    "note: this is the code as it won, by older rules. It cannot be generated again: {why}"
                ));
            }
            return Ok(described(&winner.setting, &config, files, own));
        }
        (recalled, None) => recalled.map(|(_, task, config)| (task, config))?,
    };
    let Some(asked) = &own.config else {
        note_other_code(&task, &config, winner);
        return generated(&task, &config, own);
    };
    let config = task.complete(asked)?;
    History::of(&task, winner.setting.clone(), flags)?.refuse_if_wrong(&config)?;
    generated(&task, &config, own)
}

fn bundle(flags: &Common, own: &ExportFlags) -> Result<Export> {
    if own.config.is_some() {
        return Err(Error::Input(
            "a bundle takes each size's winner, so leave out --config".into(),
        ));
    }
    let (store, winners) = winners(flags, own)?;
    let first = &winners[0].setting;
    let is_alike = |Trial { setting, .. }: &Trial| {
        (&setting.name, &setting.backend, &setting.device)
            == (&first.name, &first.backend, &first.device)
    };
    if !winners.iter().all(is_alike) {
        return Err(several(
            &winners,
            "a bundle is of one problem on one device, so choose with its name, --backend and --device",
        ));
    }
    one_program(&winners)?;
    let (mut variants, mut about) = (
        Vec::new(),
        format!("{} on {} ({})", first.name, first.backend, first.device),
    );
    for winner in &winners {
        let (context, task, config) = recall(&store, winner)?;
        note_other_code(&task, &config, winner);
        about += &format!("\n  {}  {config}", assignments(&task.file.sizes));
        variants.push((context, config));
    }
    let files = ship::bundle(&variants)?;
    Ok(Export {
        problem: winners[0].setting.clone(),
        manifest: manifest_of(&winners),
        about,
        next: next_step(&files, &own.out),
        files,
    })
}

fn lookup(flags: &Common, own: &ExportFlags) -> Result<Export> {
    let (_, winners) = winners(flags, own)?;
    if winners
        .iter()
        .any(|winner| winner.setting.name != winners[0].setting.name)
    {
        return Err(several(&winners, "name one problem"));
    }
    one_program(&winners)?;
    let header = ship::lookup_header(&winners);
    Ok(Export {
        problem: winners[0].setting.clone(),
        manifest: manifest_of(&winners),
        about: Vec::from_iter(winners.iter().map(|winner| stored::title(&winner.setting)))
            .join("\n"),
        next: format!("include {}", header.0),
        files: vec![header],
    })
}

/// At least one, by ascending sizes. A size may list several values, each of which has to be tuned.
fn winners(flags: &Common, own: &ExportFlags) -> Result<(Store, Vec<Trial>)> {
    let unsized_flags = Common {
        set: Vec::new(),
        ..flags.clone()
    };
    let filter = Filter {
        sizes: Default::default(),
        ..stored::filter(&unsized_flags, &own.name, &flags.device)?
    };
    let store = Store::open_to_read(&flags.db)?;
    let mut winners = store.best(&filter)?;
    if winners.is_empty() {
        return Err(stored::no_match(flags, &store, &filter));
    }
    let is_meant =
        |winner: &Trial| flags.tolerance.is_some() || !winner.setting.facts.contains_key(TOLERANCE);
    // One device's whole name may be a part of another's.
    let is_named = |winner: &Trial| {
        flags
            .device
            .as_ref()
            .is_some_and(|name| name.eq_ignore_ascii_case(&winner.setting.device))
    };
    if winners.iter().any(is_named) {
        winners.retain(is_named);
    }
    let lists = flags
        .set
        .iter()
        .map(|set| Assignment::overrides(&alternatives(set)));
    let lists = lists.collect::<Result<Vec<_>, _>>()?;
    let has = |winner: &Trial, size: &spaces::Override| {
        winner.setting.sizes.get(&size.name) == Some(&size.value)
    };
    winners.retain(|winner| {
        lists
            .iter()
            .all(|list| list.iter().any(|size| has(winner, size)))
    });
    if let Some(size) = lists
        .iter()
        .flatten()
        .find(|size| !winners.iter().any(|winner| has(winner, size)))
    {
        return Err(Error::Failed(format!(
            "{} has no such result with {}={}; search first, or see `tune list`",
            flags.db.display(),
            size.name,
            size.value
        )));
    }
    // As with a space file, code is for the processor unless the user says otherwise.
    let is_usual = |winner: &Trial| winner.setting.backend == task::DEFAULT_BACKEND;
    let is_one_problem = winners
        .iter()
        .all(|winner| winner.setting.name == winners[0].setting.name);
    let is_open =
        !own.lookup && !flags.emulate && flags.backend.is_none() && flags.device.is_none();
    if is_open && is_one_problem && winners.iter().any(is_usual) {
        winners.retain(is_usual);
    }
    if let Some(tolerated) = winners.iter().find(|winner| !is_meant(winner)) {
        return Err(only_tolerated(&tolerated.setting));
    }
    winners.sort_by(|a, b| a.setting.sizes.cmp(&b.setting.sizes));
    Ok((store, winners))
}

fn several(winners: &[Trial], advice: &str) -> Error {
    let mut lines: Vec<_> = winners
        .iter()
        .take(MOST_LISTED)
        .map(|Trial { setting, .. }| {
            format!(
                "{}, from {}",
                stored::title(setting),
                stored::file_name(setting)
            )
        })
        .collect();
    lines.extend((winners.len() > MOST_LISTED).then(|| "and more, which `tune best` shows".into()));
    Error::Input(format!(
        "{} results match; {advice}:\n  {}",
        winners.len(),
        lines.join("\n  ")
    ))
}

fn recall(store: &Store, winner: &Trial) -> Result<(Context, Task, Config)> {
    let title = stored::title(&winner.setting);
    let context = Context::of_trial(store, winner)?.ok_or_else(|| {
        Error::Failed(format!("{title} was not tuned from a space file, so it has no code; --lookup writes its configuration"))
    })?;
    let task = context.task()?;
    let config = adopt(&task, winner).ok_or_else(|| {
        Error::Failed(format!(
            "the winner of {title} is no longer valid; search again"
        ))
    })?;
    Ok((context, task, config))
}

/// One name may have stood for several programs.
fn one_program(winners: &[Trial]) -> Result<()> {
    let mut known = Vec::from_iter(
        winners
            .iter()
            .filter(|winner| winner.setting.file.is_some()),
    );
    known.sort_by_key(|winner| std::cmp::Reverse(winner.id));
    let program = |winner: &Trial| winner.setting.facts.get(PROGRAM).cloned();
    match known
        .iter()
        .find(|winner| program(winner) != program(known[0]))
    {
        None => Ok(()),
        Some(Trial { setting, .. }) => Err(Error::Failed(format!(
            "{} was another program when it was tuned at {} from {}; choose with --space or --set, or after an edit tune that size again",
            setting.name,
            assignments(&setting.sizes),
            stored::file_name(setting)
        ))),
    }
}

fn note_other_code(task: &Task, config: &Config, winner: &Trial) {
    let code = task
        .plan
        .generate(config)
        .ok()
        .map(|candidate| candidate.hash());
    if code != winner.attempt.code {
        diagnose(format_args!(
            "note: this tune generates other code for {} than was timed and checked; run `make check`, or search again",
            task.title()
        ));
    } else if has_old_verdicts(&winner.setting) {
        diagnose("note: it was checked by older rules; a search judges it again");
    }
}

fn manifest_of(winners: &[Trial]) -> Value {
    let entry = |Trial {
                     setting, attempt, ..
                 }: &Trial| {
        json!({"backend": setting.backend, "device": setting.device, "sizes": setting.sizes, "config": attempt.config})
    };
    json!({"name": winners[0].setting.name, "winners": Vec::from_iter(winners.iter().map(entry))})
}

fn next_step(files: &Files, out: &Path) -> String {
    let quoted = |path: &Path| shell_word(&path.to_string_lossy());
    let has = |name: &str| files.iter().any(|file| file.0 == name);
    match (has("Makefile"), has("run.sh")) {
        (true, _) => format!("make -C {} check", quoted(out)),
        (_, true) => format!("sh {}", quoted(&out.join("run.sh"))),
        _ => format!("include {} before the kernel's source", files[0].0),
    }
}
