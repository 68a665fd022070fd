//! Matching what a device kernel is given with what it declares.

use spaces::program::Element;
use spaces::{Argument, HostArray};

use super::plan::Passed;
use crate::runners::gpu::{Declared, Parameter};

/// The arguments as the kernel takes them, or why it cannot take one. `arrays` describes `[arrays]`,
/// and `cell` gives the bytes of a scalar among them.
pub fn convert<'a>(
    given: &[Passed],
    parameters: &[Parameter],
    arrays: &[Argument],
    cell: impl Fn(usize) -> &'a [u8],
) -> Result<Vec<Passed>, String> {
    if given.len() != parameters.len() {
        let (taken, given) = (parameters.len(), given.len());
        return Err(format!(
            "the kernel takes {taken} arguments, and is given {given}"
        ));
    }
    let one = |(number, (given, parameter)): (usize, (&Passed, &Parameter))| {
        let converted = match (given, parameter.declared) {
            (&Passed::Pointer(place) | &Passed::Cell(_, place), Declared::Pointer(pointee)) => {
                may_point_to(pointee, arrays[place].element).then_some(Passed::Pointer(place))
            }
            (&Passed::Cell(from, place), Declared::Number(to)) => number_as(from, cell(place), to),
            (Passed::Number(from, bytes), Declared::Number(to)) => number_as(*from, bytes, to),
            (&Passed::Local(bytes), Declared::Local) => Some(Passed::Local(bytes)),
            (Passed::Members(bytes, members), Declared::Other(size)) => size
                .is_none_or(|size| size == bytes.len())
                .then(|| Passed::Members(bytes.clone(), members.clone())),
            (Passed::Members(bytes, members), Declared::Vector(to, lanes)) => {
                vector_as(bytes, members, to, lanes)
            }
            _ => None,
        };
        converted.ok_or_else(|| {
            let what = match given {
                &Passed::Pointer(place) => {
                    format!(
                        "`{}`, an array of {}",
                        arrays[place].name, arrays[place].element
                    )
                }
                &Passed::Cell(element, place) => format!(
                    "`{}`, one {element} of the value {}",
                    arrays[place].name,
                    HostArray::from_bytes(element, [], cell(place)).get(0)
                ),
                Passed::Number(element, bytes) => {
                    format!(
                        "the number {}",
                        HostArray::from_bytes(*element, [], bytes).get(0)
                    )
                }
                Passed::Local(_) => "local memory".to_owned(),
                Passed::Members(bytes, members) => {
                    format!("{} members of {} bytes in all", members.len(), bytes.len())
                }
            };
            format!(
                "argument {} is declared as {}, and is given {what}",
                number + 1,
                parameter.text
            )
        })
    };
    given.iter().zip(parameters).enumerate().map(one).collect()
}

/// Bytes may stand for anything, and so may a type that we cannot see into.
pub fn may_point_to(pointee: Option<Element>, element: Element) -> bool {
    pointee.is_none_or(|pointee| {
        // Halves are often handled as 16-bit integers.
        let is_same_kind = if pointee.is_half() && element.is_half() {
            pointee == element
        } else {
            pointee.is_half() || element.is_half() || pointee.is_float() == element.is_float()
        };
        let is_alike = is_same_kind && pointee.bytes() == element.bytes();
        is_alike || pointee.bytes() == 1 || element.bytes() == 1 && !pointee.is_float()
    })
}

/// `None` if the parameter cannot hold it.
fn number_as(from: Element, bytes: &[u8], to: Element) -> Option<Passed> {
    let (given, mut cell) = (
        HostArray::from_bytes(from, [], bytes),
        HostArray::zeros(to, []),
    );
    match from.is_float() || to.is_float() {
        true => cell.set(0, given.get(0)),
        false => cell.set_integer(0, given.integer(0)),
    }
    let (from, got) = (given.get(0), cell.get(0));
    let holds = if to.is_float() {
        got.is_finite() == from.is_finite()
    } else {
        got == from
    };
    holds.then(|| Passed::Number(to, cell.bytes().into()))
}

/// Converts each member. A vector of three has room for four, and may be given them.
fn vector_as(bytes: &[u8], members: &[Element], to: Element, lanes: usize) -> Option<Passed> {
    let (room, mut start, mut vector) = (lanes.next_power_of_two(), 0usize, Vec::new());
    for member in members {
        start = start.next_multiple_of(member.bytes());
        let Passed::Number(_, lane) = number_as(*member, &bytes[start..][..member.bytes()], to)?
        else {
            unreachable!("it gives a number");
        };
        vector.extend(lane);
        start += member.bytes();
    }
    vector.resize(room * to.bytes(), 0);
    [lanes, room]
        .contains(&members.len())
        .then(|| Passed::Members(vector, vec![to; room]))
}
