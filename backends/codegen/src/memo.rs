//! Results of a costly function, kept for reuse while there are few.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use crate::Refusal;

pub struct Memo<K, V> {
    known: Mutex<HashMap<K, Result<Arc<V>, Refusal>>>,
    most: usize,
}

impl<K: Eq + Hash, V> Memo<K, V> {
    /// It forgets everything once it holds `most` results.
    pub fn new(most: usize) -> Self {
        Self {
            known: Mutex::default(),
            most,
        }
    }

    pub fn get(
        &self,
        key: K,
        make: impl FnOnce() -> Result<V, Refusal>,
    ) -> Result<Arc<V>, Refusal> {
        let lock = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = lock().get(&key) {
            return found.clone();
        }
        let (made, mut known) = (make().map(Arc::new), lock());
        if known.len() >= self.most {
            known.clear();
        }
        known.insert(key, made.clone());
        made
    }
}
