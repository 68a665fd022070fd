//! Writing an export to a folder, without harm to what is there.

use std::collections::BTreeMap;
use std::path::Path;

use backends::Files;
use results::ResultKey;
use results::key::PROGRAM;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::output::replace_file;

/// Says what was exported, and so which files a later export may replace.
const MANIFEST: &str = "tune-export.json";

/// Each file that some export wrote to the folder.
type Inventory = BTreeMap<String, Written>;

#[derive(Clone, Serialize, Deserialize)]
struct Written {
    /// The problem's name.
    of: String,
    /// Hashes of its program and of its space file's path. A namesake has neither, and an edit or a moved project has one.
    origin: [String; 2],
    /// Look-up headers and kernels share a folder, and leave each other alone.
    is_lookup: bool,
    hash: String,
}

/// One export, and where it goes.
pub struct Delivery<'a> {
    pub folder: &'a Path,
    pub problem: &'a ResultKey,
    pub is_lookup: bool,
    /// Whether to replace what is not ours.
    pub force: bool,
}

fn hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

/// The names may come from somebody else's database or manifest.
fn is_plain(name: &str) -> bool {
    Path::new(name)
        .file_name()
        .is_some_and(|plain| plain == name)
}

impl Delivery<'_> {
    /// Writes all of the files, or refuses before it has written any.
    pub fn write(&self, files: &Files, manifest: &Value) -> Result<()> {
        let cannot = |cause: &dyn std::fmt::Display| {
            Error::Input(format!(
                "cannot write to {}: {cause}",
                self.folder.display()
            ))
        };
        if let Some((name, _)) = files.iter().find(|(name, _)| !is_plain(name)) {
            return Err(cannot(&format!("{name:?} is no plain file name")));
        }
        let mut inventory = self.inventory();
        let present = |name: &str| {
            std::fs::read(self.folder.join(name))
                .ok()
                .map(|bytes| hash(&bytes))
        };
        let mut changed = Vec::new();
        for (name, text) in files {
            let found = present(name);
            if found != Some(hash(text.as_bytes())) {
                found
                    .iter()
                    .try_for_each(|found| self.may_replace(name, found, &inventory))?;
                changed.push((name, text));
            }
        }
        let is_replaced = |(name, written): &(&String, &Written)| {
            self.owns(written)
                && written.is_lookup == self.is_lookup
                && files.iter().all(|file| file.0 != **name)
        };
        let stale = inventory.iter().filter(is_replaced);
        let mut stale = Vec::from_iter(
            stale
                .filter(|(name, old)| present(name).as_ref() == Some(&old.hash))
                .map(|(name, _)| name.clone()),
        );
        if !self.is_lookup && !changed.is_empty() {
            stale.extend(["so", "a"].map(|ending| format!("lib{}.{ending}", self.problem.name)));
        }
        inventory.retain(|name, _| !stale.contains(name) && self.folder.join(name).exists());
        inventory.extend(files.iter().map(|(name, text)| {
            let (of, hash) = (self.problem.name.to_owned(), hash(text.as_bytes()));
            (
                name.clone(),
                Written {
                    of,
                    origin: self.origin(),
                    is_lookup: self.is_lookup,
                    hash,
                },
            )
        }));
        let mut noted = manifest.clone();
        noted["written"] = json!(inventory);
        let noted = (&MANIFEST.to_owned(), &format!("{noted:#}\n"));

        let write = || {
            std::fs::create_dir_all(self.folder)?;
            for path in stale
                .iter()
                .filter(|name| is_plain(name))
                .map(|name| self.folder.join(name))
                .filter(|path| path.is_file())
            {
                std::fs::remove_file(path)?;
            }
            // If this is interrupted, each file is as the old manifest says, or as the next try would write it.
            changed
                .into_iter()
                .chain([noted])
                .try_for_each(|(name, text)| {
                    replace_file(&self.folder.join(name), |draft| std::fs::write(draft, text))
                })
        };
        write().map_err(|cause| cannot(&cause))
    }

    fn origin(&self) -> [String; 2] {
        let ResultKey { facts, file, .. } = self.problem;
        [facts.get(PROGRAM), file.as_ref()].map(|text| hash(text.map_or(&[], String::as_bytes)))
    }

    fn owns(&self, written: &Written) -> bool {
        written.of == self.problem.name
            && self
                .origin()
                .iter()
                .zip(&written.origin)
                .any(|(ours, its)| ours == its)
    }

    fn inventory(&self) -> Inventory {
        let manifest = std::fs::read(self.folder.join(MANIFEST)).unwrap_or_default();
        let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
        Inventory::deserialize(&manifest["written"]).unwrap_or_default()
    }

    /// `found` is the hash of a file that would get other contents.
    fn may_replace(&self, name: &str, found: &str, inventory: &Inventory) -> Result<()> {
        let trouble = match inventory.get(name) {
            _ if self.force => return Ok(()),
            None => "exists, and no export is known to have written it".to_owned(),
            Some(written) if !self.owns(written) => {
                format!(
                    "belongs to the export of another problem, {}",
                    written.of.escape_debug()
                )
            }
            Some(written) if written.hash != found => {
                "has been changed since it was exported".to_owned()
            }
            Some(_) => return Ok(()),
        };
        Err(Error::Input(format!(
            "{} {trouble}; choose another --out, or replace it with --force",
            self.folder.join(name).display()
        )))
    }
}
