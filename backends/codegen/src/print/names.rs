//! Identifiers for generated code that keep the user's spelling wherever that is safe.

use std::collections::HashSet;

/// Hands out identifiers, each once.
#[derive(Clone, Debug)]
pub struct Names {
    taken: HashSet<String>,
}

impl Names {
    /// `reserved` holds the identifiers that the target's own text uses.
    pub fn new<'a>(reserved: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            taken: reserved.into_iter().map(str::to_owned).collect(),
        }
    }

    pub fn reserve(&mut self, names: impl IntoIterator<Item = String>) {
        self.taken.extend(names);
    }

    /// `wish` itself, or as near as will not clash with another name, a header's macro or the runtime.
    pub fn claim(&mut self, wish: &str) -> String {
        let mut name = wish.to_owned();
        if could_be_predefined(wish) {
            name.insert_str(0, "my_");
            name.push('_');
        }
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// `stem` with the first free number after it, counting from `*next`.
    pub fn numbered(&mut self, stem: &str, next: &mut usize) -> String {
        loop {
            let name = format!("{stem}{next}");
            *next += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

fn could_be_predefined(name: &str) -> bool {
    let shouts = name.len() > 5 && !name.contains(|c: char| c.is_ascii_lowercase());
    let vector_type = name.split_once('x').is_some_and(|(element, lanes)| {
        let sized = element
            .strip_prefix(['f', 'i', 'u'])
            .is_some_and(|bits| bits.parse::<u8>().is_ok());
        sized && lanes.parse::<u8>().is_ok()
    });
    let runtime = ["tune_", "omp_", "atomic_", "memory_order"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    shouts || vector_type || runtime || name.ends_with("_t") && name.len() > 5
}
