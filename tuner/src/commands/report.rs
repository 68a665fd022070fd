//! `tune report`.

use results::Store;
use serde_json::json;

use crate::cli::{Common, ReportFlags};
use crate::error::{Error, Result};
use crate::output::{counted, holds_something_else, print, print_json, replace_file};
use crate::{report, stored};

pub fn report(flags: &Common, own: &ReportFlags) -> Result<()> {
    let filter = stored::filter(flags, &own.name, &own.device)?;
    let store = Store::open_to_read(&flags.db)?;
    let out = own.out.display();
    if holds_something_else(&own.out, b"<!DOCTYPE html>") {
        return Err(Error::Input(format!(
            "--out {out} exists and is no report; name another file"
        )));
    }
    let settings = store.overview(&filter)?;
    if settings.is_empty() {
        return Err(stored::no_match(flags, &store, &filter));
    }
    let (page, problems) = report::page(&store, settings)?;
    std::fs::create_dir_all(own.out.parent().unwrap_or(&own.out))
        .and_then(|()| replace_file(&own.out, |draft| std::fs::write(draft, &page)))
        .map_err(|cause| Error::Input(format!("cannot write {out}: {cause}")))?;
    match flags.json {
        true => print_json(&json!({"file": out.to_string(), "problems": problems})),
        false => print(format_args!(
            "wrote {out}, on {}",
            counted(problems, "problem")
        )),
    }
}
