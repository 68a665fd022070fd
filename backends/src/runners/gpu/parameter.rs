//! What a user's kernel declares of its parameters.

use spaces::program::Element;

/// One parameter.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Parameter {
    pub declared: Declared,
    /// As a message should describe it.
    pub text: String,
}

/// The kinds of parameter.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Declared {
    Number(Element),
    /// With the type of its cells, or of their lanes, unless that is a structure or `void`.
    Pointer(Option<Element>),
    /// A pointer to OpenCL's local memory.
    Local,
    /// One of OpenCL's, with its lanes.
    Vector(Element, usize),
    /// Another vector, a structure, an image or the like, with its size if that is known.
    Other(Option<usize>),
}

impl Parameter {
    /// From the three bytes that `tune-signature.h` gives.
    pub fn of_cuda([pointer, kind, bytes]: [u8; 3]) -> Self {
        let element = match kind {
            b'h' => Some(Element::F16),
            b'b' => Some(Element::Bf16),
            _ => Element::named(&format!("{}{}", char::from(kind), 8 * u32::from(bytes))),
        };
        let (declared, text) = match (pointer == b'*', element) {
            (true, Some(element)) => (
                Declared::Pointer(Some(element)),
                format!("a pointer to {element}"),
            ),
            (true, None) => (Declared::Pointer(None), "a pointer".to_owned()),
            (false, Some(element)) => (Declared::Number(element), format!("one {element}")),
            (false, None) => (
                Declared::Other(Some(bytes.into())),
                match bytes {
                    0 => "a structure of over 255 bytes".into(),
                    _ => format!("a vector or a structure of {bytes} bytes"),
                },
            ),
        };
        Self { declared, text }
    }
}
