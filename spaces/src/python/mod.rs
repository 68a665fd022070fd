//! The Python front end: from the user's NumPy function to a loop program.

mod calling;

pub use calling::{Calling, Count, Fault, Passed, Returned};
