//! Whole files, and every table but the program's code.

use std::path::Path;

use tune_spaces::{SpaceFile, examples};

use super::{assert_error, parse};

#[test]
fn every_example_loads_and_has_a_twin_that_runs() {
    assert!(examples().count() >= 13);
    for (name, text) in examples() {
        let small = parse(text)
            .unwrap_or_else(|error| panic!("{name}: {error}"))
            .shrunk()
            .expect(name);
        let program = small.program().unwrap();
        let before: Vec<_> = small
            .arguments
            .iter()
            .map(|argument| argument.data().unwrap())
            .collect();
        let mut after = before.clone();
        tune_spaces::evaluate(program, &mut after, 0, program.steps.unwrap_or(1).min(7));
        for ((argument, before), after) in small.arguments.iter().zip(&before).zip(&after) {
            assert_eq!(
                before != after,
                argument.written,
                "{name}: {}",
                argument.name
            );
        }
    }
}

const HEAT: &str = "[sizes]\nN = 1000\n[arrays]\nu = \"f32[N]\"\nk = \"f64[]\"\n[program]\nsteps = 4\ncode = \"\"\"\nu[t, i] = k * (u[t-1, i-1]\n  + u[t-1, i+1])\n\"\"\"\n";

#[test]
fn files_as_people_save_them_give_the_same_program() {
    let clean = parse(HEAT).unwrap();
    let variants = [
        format!("\u{feff}{HEAT}"),
        HEAT.replace('\n', "\r\n"),
        HEAT.replace(' ', "\t"),
        HEAT.replace("f32", "F32").replace("f64", "double"),
        HEAT.replace("f32", "float").replace("f64", "float64"),
        HEAT.replace("1000", "1e3"),
        HEAT.replace("k * (", "(k) * ((").replace("i+1])", "i+1]))"),
        format!("[constants]\nunused = 1\n{HEAT}"),
        HEAT.replace("1000", "\"1000\""),
        HEAT.replace("1000", "\"10 ** 3\""),
        HEAT.replace("u[t, i]", "  # the update\n    u[t, i]"),
    ];
    for text in variants {
        assert_eq!(parse(&text).unwrap().identity(), clean.identity(), "{text}");
    }
}

#[test]
fn the_canonical_text_never_changes() {
    let text = format!("[constants]\nh = '1 / N'\nw = [0.5, '-h']\n{HEAT}").replace(
        "k * (",
        "w[1] * k if not 0 < i <= 2 else sum(q for q in range(3)) - (",
    );
    let expected = "tune 1\narray u: f32[N]\narray k: f64[]\nboundary fixed\nsteps 4\n\
        u[t, i] = ((w[1] * k) if (not (0 < i <= 2)) else (sum([q for q in range(3)]) - (u[(t - 1), (i - 1)] + u[(t - 1), (i + 1)])))\n\
        constant h = (1 / N)\nconstant w = [5e-1, (-h)]";
    assert_eq!(parse(&text).unwrap().identity().program, expected);
}

#[test]
fn a_file_stem_is_made_into_a_name() {
    for (path, name) in [
        ("my-heat.toml", "my_heat"),
        ("a/3mm.toml", "my_3mm"),
        ("int.toml", "my_int"),
        ("_.toml", "kernel"),
    ] {
        assert_eq!(
            SpaceFile::parse(Path::new(path), HEAT, &[]).unwrap().name,
            name
        );
    }
}

#[test]
fn overrides_reach_derived_sizes() {
    let text = HEAT.replace("N = 1000", "M = 500\nN = \"2 * M\"");
    let with = |set: &str| SpaceFile::parse(Path::new("a.toml"), &text, &[set.parse()?]);
    assert_eq!(with("M=1e2").unwrap().arguments[0].shape, [200]);
    assert_eq!(with("N = 7").unwrap().arguments[0].shape, [7]);
    assert!(
        ["K=1", "M=1.5", "M", "M=", "M=0"]
            .iter()
            .all(|set| with(set).is_err())
    );
    let small = parse(&text).unwrap().shrunk().unwrap();
    assert_eq!((small.sizes["M"], small.sizes["N"]), (17, 34));
}

#[test]
fn a_bare_name_falls_back_on_the_examples() {
    assert!(
        SpaceFile::load(Path::new("life.toml"), &[])
            .unwrap()
            .bundled
    );
    assert!(
        !SpaceFile::load(Path::new("examples/life.toml"), &[])
            .unwrap()
            .bundled
    );
    assert!(SpaceFile::load(Path::new("./life.toml"), &[]).is_err());
}

#[test]
fn settings_are_read() {
    let file = parse(&format!("{HEAT}[search]\nbackend = 'CUDA'\nbudget = 1e2\ntime = '1h 30m'\ntimeout = 2.5\n[backend.CPU]\ncompiler = 'clang'\nflags = ['-O2', '-DA=b c']")).unwrap();
    assert_eq!(
        (file.search.backend.as_deref(), file.search.budget),
        (Some("cuda"), Some(100))
    );
    assert_eq!(
        [file.search.time, file.search.timeout].map(|time| time.unwrap().as_secs_f64()),
        [5400.0, 2.5]
    );
    assert_eq!(file.backend("cpu").flags, ["-O2", "-DA=b c"]);
    assert_eq!(file.backend("cuda").compiler, None);
}

#[test]
fn bad_tables_are_refused_in_place() {
    let cases = [
        ("[sizes]", "[size]", "did you mean `sizes`", "size]"),
        ("steps", "step", "did you mean `steps`", "step ="),
        ("steps = 4", "steps = 0", "at least 1", "0"),
        (
            "steps = 4",
            "steps = 4\nboundary = 'periodc'",
            "did you mean `periodic`",
            "'periodc",
        ),
        ("1000", "1000.5", "expected an integer", "1000.5"),
        ("1000", "'M + 1'", "unknown name `M`", "M + 1"),
        ("1000", "'1 // 0'", "division by zero", "1 // 0"),
        ("1000", "3e9", "below 2^31", "N]"),
        ("1000", "nan", "not finite", "nan"),
        ("f32[N]", "f16[N]", "unknown type", "f16"),
        ("f32[N]", "f32", "a type and a shape", "\"f32"),
        ("f32[N]", "f32[N, N, N, N, N]", "2^48 cells", "\"f32"),
        ("\"f32[N]\"", "f32[N]", "in quotes", "[N]"),
        ("k = ", "N = ", "already a size", "N = \"f64"),
        ("k = ", "errno = ", "not a safe name", "errno"),
        ("k = ", "t = ", "`t` is the step", "t = "),
        ("[sizes]", "name = 'a-b'\n[sizes]", "`a_b`", "'a-b"),
        (
            "[arrays]",
            "[constants]\nw = [[1, 2], [3]]\n[arrays]",
            "differ in length",
            "[[1",
        ),
        (
            "[program]",
            "[inputs]\nv = { max = 2 }\n[program]",
            "not in [arrays]",
            "v =",
        ),
        (
            "[program]",
            "[inputs]\nu = { min = 2 }\n[program]",
            "above `max`",
            "{ min",
        ),
        (
            "[program]",
            "[search]\ntime = 'soon'\n[program]",
            "duration",
            "'soon",
        ),
        (
            "[program]",
            "[search]\nconstraints = ['a = 1']\n[program]",
            "`==`",
            "= 1",
        ),
        ("[program]", "[kernel]\n[program]", "only one of", "program"),
        (
            "k * (",
            "k\\t\\u002a \\\n   oops * (",
            "unknown name `oops`",
            "oops",
        ),
    ];
    for (old, new, words, place) in cases {
        let text = HEAT.replacen(old, new, 1);
        assert_error(&parse(&text).expect_err(new), &text, words, place);
    }
}

proptest::proptest! {
    #[test]
    fn damaged_files_never_panic(example in 0..13_usize, edits in proptest::collection::vec((0..2000_usize, 0..4_usize, "[-+*/%<>=()\\[\\],.0-9a-z \n\"é]{0,3}"), 1..4)) {
        let mut text: Vec<char> = examples().nth(example).unwrap().1.chars().collect();
        for (at, length, new) in edits {
            let at = at % text.len();
            text.splice(at..(at + length).min(text.len()), new.chars());
        }
        if let Err(error) = parse(&String::from_iter(text)) {
            proptest::prop_assert!(error.to_string().starts_with("test.toml"));
        }
    }
}

#[test]
fn the_manuals_example_loads() {
    let manual = std::fs::read_to_string("../docs/space-file.md").unwrap();
    let example = manual
        .split("```")
        .find_map(|block| block.strip_prefix("toml"));
    assert_eq!(parse(example.unwrap()).unwrap().name, "heat");
}
