//! Which value of a free count a call's kernel is made for.
//!
//! One kernel serves every count in a process, so a warm-up of two steps must not choose it for the long runs after it.

use results::{Filter, Store, key};
use spaces::python::Count;
use spaces::{Override, SpaceFile};

use crate::choice::distance;
use crate::cli::Common;
use crate::task::DEFAULT_BACKEND;

/// Enough rounds for time blocking to show its worth.
const USUAL: i64 = 64;
const LIMIT: i64 = 1 << 30;

/// The file at the counts of a stored winner that differs in nothing else, or else at counts that are not small.
/// Its kernel holds for the given counts too. `None` if the file is best as it is.
pub fn recounted(file: &SpaceFile, flags: &Common) -> Option<SpaceFile> {
    let counts = &file.calling().filter(|it| !it.counts.is_empty())?.counts;
    let usual = counts.iter().map(|count| {
        let given = file.sizes[&count.name];
        let rounds = (USUAL - given + count.period - 1).div_euclid(count.period);
        Override::new(&count.name, given + rounds.max(0) * count.period)
    });
    let sizes = tuned(file, counts, flags).unwrap_or_else(|| usual.collect());
    if sizes.iter().all(|it| file.sizes[&it.name] == it.value) {
        return None;
    }
    let other = file.resized(sizes).ok()?;
    let theirs = &other.calling()?.counts;
    let is_free = |count: &Count| {
        let (made_for, given) = (other.sizes[&count.name], file.sizes[&count.name]);
        theirs
            .iter()
            .any(|it| it.name == count.name && holds(it, made_for, given))
    };
    counts.iter().all(is_free).then_some(other)
}

fn holds(count: &Count, made_for: i64, value: i64) -> bool {
    (count.least..LIMIT).contains(&value) && (value - made_for) % count.period == 0
}

/// A database that cannot be read is reported when the configuration is chosen.
fn tuned(file: &SpaceFile, counts: &[Count], flags: &Common) -> Option<Vec<Override>> {
    let mut fixed = file.sizes.clone();
    fixed.retain(|name, _| counts.iter().all(|count| count.name != *name));
    let filter = Filter {
        name: Some(file.name.clone()),
        backend: Some(
            flags
                .backend
                .as_deref()
                .unwrap_or(DEFAULT_BACKEND)
                .to_lowercase(),
        ),
        program: key::facts_of(file).remove(key::PROGRAM),
        sizes: fixed,
        ..Filter::default()
    };
    let winners = Store::open_to_read(&flags.db).ok()?.best(&filter).ok()?;
    let fitting = winners.iter().filter(|winner| {
        let sizes = &winner.setting.sizes;
        sizes.keys().eq(file.sizes.keys())
            && counts
                .iter()
                .all(|it| holds(it, file.sizes[&it.name], sizes[&it.name]))
    });
    let nearest =
        fitting.min_by(|a, b| distance(a, &file.sizes).total_cmp(&distance(b, &file.sizes)))?;
    let size = |count: &Count| Override::new(&count.name, nearest.setting.sizes[&count.name]);
    Some(counts.iter().map(size).collect())
}
