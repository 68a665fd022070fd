//! Generated inputs and `.npy` files.

use tune_spaces::program::Element;
use tune_spaces::{Argument, Input};

fn argument(name: &str, element: Element, shape: &[usize]) -> Argument {
    Argument {
        meaning: Default::default(),
        name: name.into(),
        element,
        shape: shape.into(),
        written: false,
        input: Input::usual(element),
    }
}

#[test]
fn inputs_are_repeatable_uniform_and_in_range() {
    for element in Element::ALL {
        let data = argument("a", element, &[100_000]).data().unwrap();
        assert_eq!(data, argument("a", element, &[100_000]).data().unwrap());
        assert_ne!(data, argument("b", element, &[100_000]).data().unwrap());
        let cells: Vec<f64> = (0..data.len()).map(|cell| data.get(cell)).collect();
        let top = if element.is_float() { 1.0 } else { 100.0 };
        assert!(cells.iter().all(|cell| (0.0..=top).contains(cell)));
        assert_eq!(cells.contains(&top), !element.is_float());
        assert!((cells.iter().sum::<f64>() / 1e5 / top - 0.5).abs() < 0.01);
    }
}

#[test]
fn npy_files_read_back_and_mismatches_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a é.npy");
    for (element, shape) in Element::ALL
        .into_iter()
        .flat_map(|element| [(element, &[][..]), (element, &[3]), (element, &[2, 3])])
    {
        let written = argument("a", element, shape);
        written
            .write_npy(&path, written.data().unwrap().bytes())
            .unwrap();
        assert_eq!(
            Argument {
                input: Input::File(path.clone()),
                ..written.clone()
            }
            .data()
            .unwrap(),
            written.data().unwrap()
        );
    }
    let refusal = |element, shape: &[usize]| {
        Argument {
            input: Input::File(path.clone()),
            ..argument("a", element, shape)
        }
        .data()
        .unwrap_err()
        .to_string()
    };
    assert!(refusal(Element::U64, &[3, 2]).contains("shape is [2, 3], not [3, 2]"));
    assert!(refusal(Element::F64, &[2, 3]).contains("type is u64, not f64"));
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert!(refusal(Element::U64, &[2, 3]).contains("ends before"));
    for junk in [
        b"1,2,3\n".to_vec(),
        npy("'<u8'", "False", "(99999999999, 99999999999, 99999999999)"),
        npy(&"[".repeat(5000), "False", "()"),
    ] {
        std::fs::write(&path, junk).unwrap();
        assert!(refusal(Element::U64, &[2, 3]).contains("cannot read `a`"));
    }
}

fn npy(descr: &str, fortran: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
    ]
    .concat()
}

#[test]
fn fortran_order_and_big_endian_files_are_converted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        [
            npy("'>i2'", "True", "(2, 3)"),
            [1_i16, 4, 2, 5, 3, -6].map(i16::to_be_bytes).concat(),
        ]
        .concat(),
    )
    .unwrap();
    let data = Argument {
        input: Input::File(file.path().into()),
        ..argument("a", Element::I16, &[2, 3])
    }
    .data()
    .unwrap();
    assert_eq!(
        (0..6).map(|cell| data.integer(cell)).collect::<Vec<_>>(),
        [1, 2, 3, 4, 5, -6]
    );
}
