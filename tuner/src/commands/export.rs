//! `tune export`.

use std::io;
use std::path::Path;

use backends::Files;
use results::{Filter, Store, Trial};
use serde_json::{Value, json};
use spaces::{Config, SpaceFile, Workload};

use crate::campaign::alternatives;
use crate::cli::{Common, ExportFlags};
use crate::error::{Error, Result};
use crate::output::{assignments, diagnose, print, print_json, replace_file, shell_word};
use crate::recall::Context;
use crate::search::config_of;
use crate::task::{self, Task};
use crate::worker::Assignment;
use crate::{ship, stored};

/// Says what was exported, and so which files a later export may replace.
const MANIFEST: &str = "tune-export.json";
/// How many problems an error lists.
const MOST_LISTED: usize = 12;

/// What is about to be written.
struct Export {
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
        mut files,
        mut manifest,
        about,
        next,
    } = match (own.lookup, own.bundle || has_lists) {
        (true, _) => lookup(flags, own)?,
        (_, true) => bundle(flags, own)?,
        _ => single(flags, own)?,
    };
    let earlier = written_earlier(&own.out);
    let is_foreign =
        |(name, _): &&(String, String)| own.out.join(name).exists() && !earlier.contains(name);
    if let Some((name, _)) = files.iter().find(is_foreign).filter(|_| !own.force) {
        return Err(Error::Input(format!(
            "{} exists, and no export wrote it; choose another --out, or replace it with --force",
            own.out.join(name).display()
        )));
    }
    let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
    manifest["files"] = json!(names);
    // An export of another kind, or of another problem, may share the folder.
    let kept = |name: &&String| !names.contains(name) && own.out.join(name).exists();
    let mut noted = manifest.clone();
    noted["earlier_files"] = json!(Vec::from_iter(earlier.iter().filter(kept)));
    files.insert(0, (MANIFEST.to_owned(), format!("{noted:#}\n")));
    let folder = own.out.display();
    write(&own.out, &files)
        .map_err(|cause| Error::Input(format!("cannot write to {folder}: {cause}")))?;
    match flags.json {
        true => print_json(&manifest),
        false => print(format_args!(
            "{about}\n  wrote   {} in {folder}\n  next    {next}",
            names.join(", ")
        )),
    }
}

fn single(flags: &Common, own: &ExportFlags) -> Result<Export> {
    let (task, config, stored_files) = match flags.space {
        Some(ref path) => {
            let file = task::load(flags).inspect_err(|_| {
                if !path.exists() {
                    diagnose("note: `tune export NAME` needs only the database");
                }
            })?;
            let (task, _) = Task::here(file, flags)?;
            let config = task.choose(own.config.as_ref(), flags)?;
            (task, config, Files::new())
        }
        None => from_database(flags, own)?,
    };
    if !own.dynamic.is_empty() {
        return dynamic(&task, &config, own);
    }
    let mut files = match stored_files.is_empty() {
        true => task.plan.export(&config).map_err(Error::Input)?,
        false => stored_files,
    };
    if let Some(program) = task.file.program() {
        ship::add_bindings(&task, program, &mut files)?;
    }
    Ok(described(&task, &config, files, own))
}

fn dynamic(task: &Task, tuned: &Config, own: &ExportFlags) -> Result<Export> {
    let program = task.file.dynamic(&own.dynamic)?;
    let (mut files, config) = task
        .plan
        .export_dynamic(tuned, &program)
        .map_err(Error::Input)?;
    ship::add_bindings(task, &program, &mut files)?;
    let mut conceded = config.clone();
    conceded
        .0
        .retain(|knob, value| tuned.get(knob).is_some_and(|tuned| tuned != value));
    if !conceded.0.is_empty() {
        diagnose(format_args!(
            "note: the configuration does not hold at every size, so this kernel has {conceded}, and may be slower"
        ));
    }
    let mut export = described(task, &config, files, own);
    for size in program.dynamic.iter().flat_map(|dynamic| &dynamic.sizes) {
        export.about += &format!(
            "\n  takes   {} from {} to {}; this code has not been timed",
            size.name, size.least, size.most
        );
        export.manifest["dynamic"][&size.name] = json!({"least": size.least, "most": size.most});
    }
    Ok(export)
}

fn described(task: &Task, config: &Config, files: Files, own: &ExportFlags) -> Export {
    Export {
        manifest: json!({ "name": task.file.name,
            "backend": task.backend,
            "device": task.device.name,
            "sizes": task.file.sizes,
            "config": config,
        }),
        about: format!("{}\n  config  {config}", task.title()),
        next: next_step(&task.file, &files, &own.out),
        files,
    }
}

/// With the winner's own files, if they are wanted and were stored.
fn from_database(flags: &Common, own: &ExportFlags) -> Result<(Task, Config, Files)> {
    let (store, winners) = winners(flags, own)?;
    let [winner] = &winners[..] else {
        return Err(several(
            &winners,
            "choose one with its name, --set, --backend and --device, or take all sizes with --bundle",
        ));
    };
    let (context, config) = recall(&store, winner)?;
    let task = context.task()?;
    if let Some(asked) = &own.config {
        let config = task.complete(asked)?;
        return Ok((task, config, Files::new()));
    }
    let files = store.export(winner.id)?;
    if files.is_empty() {
        note_other_code(&task, &config, winner);
    }
    Ok((task, config, files))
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
    let model = one_program(flags, &store, &winners)?;
    let (mut variants, mut about) = (
        Vec::new(),
        format!("{} on {} ({})", first.name, first.backend, first.device),
    );
    for winner in &winners {
        let (context, config) = recall(&store, winner)?;
        let task = context.task()?;

        note_other_code(&task, &config, winner);
        about += &format!("\n  {}  {config}", assignments(&task.file.sizes));
        variants.push((context, config));
    }
    let files = ship::bundle(&variants)?;
    Ok(Export {
        manifest: manifest_of(&winners),
        about,
        next: next_step(
            &model.expect("each winner has a space file"),
            &files,
            &own.out,
        ),
        files,
    })
}

fn lookup(flags: &Common, own: &ExportFlags) -> Result<Export> {
    let (store, winners) = winners(flags, own)?;
    if winners
        .iter()
        .any(|winner| winner.setting.name != winners[0].setting.name)
    {
        return Err(several(&winners, "name one problem"));
    }
    one_program(flags, &store, &winners)?;
    let header = ship::lookup_header(&winners);
    Ok(Export {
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
    let is_usual = |winner: &Trial| winner.setting.backend == "cpu";
    let is_one_problem = winners
        .iter()
        .all(|winner| winner.setting.name == winners[0].setting.name);
    let is_open =
        !own.lookup && !flags.emulate && flags.backend.is_none() && flags.device.is_none();
    if is_open && is_one_problem && winners.iter().any(is_usual) {
        winners.retain(is_usual);
    }
    winners.sort_by(|a, b| a.setting.sizes.cmp(&b.setting.sizes));
    Ok((store, winners))
}

fn several(winners: &[Trial], advice: &str) -> Error {
    let mut lines: Vec<_> = winners
        .iter()
        .take(MOST_LISTED)
        .map(|winner| stored::title(&winner.setting))
        .collect();
    lines.extend((winners.len() > MOST_LISTED).then(|| "and more, which `tune best` shows".into()));
    Error::Input(format!(
        "{} results match; {advice}:\n  {}",
        winners.len(),
        lines.join("\n  ")
    ))
}

fn recall(store: &Store, winner: &Trial) -> Result<(Context, Config)> {
    Context::of_trial(store, winner)?.zip(config_of(&winner.attempt.config)).ok_or_else(|| {
        Error::Failed(format!(
            "{} was not tuned from a space file, so it has no code; --lookup writes its configuration",
            stored::title(&winner.setting)
        ))
    })
}

/// The space file that was named, or else the latest, since one name may have stood for several programs.
fn one_program(flags: &Common, store: &Store, winners: &[Trial]) -> Result<Option<SpaceFile>> {
    let mut model = flags
        .space
        .as_ref()
        .map(|path| task::read(path, &[]))
        .transpose()?;
    let mut latest_first = Vec::from_iter(winners);
    latest_first.sort_by_key(|winner| std::cmp::Reverse(winner.id));
    for winner in latest_first {
        if let Some(context) = Context::of_trial(store, winner)? {
            let file = context.file()?;
            check_same_program(model.get_or_insert_with(|| file.clone()), &file)?;
        }
    }
    Ok(model)
}

fn check_same_program(model: &SpaceFile, variant: &SpaceFile) -> Result<()> {
    let sizes = variant
        .sizes
        .iter()
        .map(|(name, size)| spaces::Override::new(name, *size));
    let resized = SpaceFile::parse(&model.path, model.text(), &Vec::from_iter(sizes));
    match resized.is_ok_and(|resized| resized.identity() == variant.identity()) {
        true => Ok(()),
        false => Err(Error::Failed(format!(
            "{} was another program when it was tuned at {}; tune its sizes again, or leave some out with --set",
            variant.name,
            assignments(&variant.sizes)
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

fn next_step(file: &SpaceFile, files: &Files, out: &Path) -> String {
    let quoted = |path: &Path| shell_word(&path.to_string_lossy());
    match file.workload {
        Workload::Program(_) => format!("make -C {} check", quoted(out)),
        Workload::Kernel(_) => format!("include {} before the kernel's source", files[0].0),
        Workload::Command(_) => format!("sh {}", quoted(&out.join("run.sh"))),
    }
}

fn written_earlier(folder: &Path) -> Vec<String> {
    let manifest = std::fs::read(folder.join(MANIFEST)).unwrap_or_default();
    let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let lists = ["files", "earlier_files"]
        .into_iter()
        .filter_map(|key| manifest[key].as_array());
    lists
        .flatten()
        .filter_map(Value::as_str)
        .map(String::from)
        .collect()
}

fn write(folder: &Path, files: &Files) -> io::Result<()> {
    // The names may come from somebody else's database.
    if let Some((name, _)) = files.iter().find(|(name, _)| name.contains('/')) {
        return Err(io::Error::other(format!("{name:?} is no plain file name")));
    }
    std::fs::create_dir_all(folder)?;
    files.iter().try_for_each(|(name, text)| {
        replace_file(&folder.join(name), |draft| std::fs::write(draft, text))
    })
}
