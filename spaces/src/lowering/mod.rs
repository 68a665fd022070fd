//! What the front ends share: making a loop program's expressions, bounding them, and tidying the whole.

pub mod build;
pub mod floats;
pub mod numbers;
pub mod ranges;
pub mod tidy;

use crate::Error;
use crate::error::Result;

/// The limits on nesting allow more recursion than a thread's usual stack does.
const STACK_BYTES: usize = 256 << 20;

/// Runs a translation on a stack that is deep enough.
pub fn on_deep_stack<T: Send>(translate: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, translate);
        let thread =
            thread.map_err(|cause| Error::new(format!("cannot start a thread: {cause}")))?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
