//! Knobs, constraints, counting and sampling.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::prelude::*;
use rand::SeedableRng;
use tune_spaces::{Config, Error, Knob, Offer, SearchSpace, Value};

use super::{assert_error, parse, program_text};

fn offer() -> Offer {
    let tile = |name| Knob::new(name, [8, 16, 32]);
    let alias = |index: &str| {
        (
            format!("tile_{index}"),
            vec![format!("tile_E_{index}"), format!("tile_G_{index}")],
        )
    };
    Offer {
        backend: "cpu".into(),
        knobs: vec![
            tile("tile_E_i"),
            tile("tile_G_i"),
            tile("tile_E_j"),
            tile("tile_G_j"),
            Knob::new("fuse", ["inline", "store"]),
            Knob::new("pad", [false, true]),
        ],
        aliases: vec![alias("i"), alias("j")],
        limits: vec![("cache".into(), 256)],
        test: Some(Arc::new(|config| {
            if config.int("tile_E_i") > Some(100) {
                Err("the tile is too tall".into())
            } else {
                Ok(())
            }
        })),
        starts: Vec::new(),
        test_is_slow: false,
    }
}

fn file(tables: &str) -> String {
    program_text("a: f32[N]", "", "a[i] = 1") + tables
}

fn space(tables: &str) -> Result<SearchSpace, Error> {
    parse(&file(tables))?.search_space(offer())
}

fn grid(knobs: usize, values: i64, constraints: &[&str]) -> Result<SearchSpace, Error> {
    let knobs = (0..knobs)
        .map(|n| Knob::new(format!("k{n}"), 0..values))
        .collect();
    SearchSpace::new(
        Offer {
            knobs,
            ..Offer::default()
        },
        constraints,
    )
}

fn valid(space: &SearchSpace) -> u128 {
    space.valid().unwrap().exact().unwrap()
}

#[test]
fn params_replace_the_defaults() {
    let cases = [
        ("tile_i = 4", "tile_G_i", "[4]"),
        ("tile_G_i = 2\ntile_i = 4", "tile_G_i", "[2]"),
        (
            "tile_G_i = 2\n[params.CPU]\ntile_i = 4\n[params.cuda]\nother = 1",
            "tile_G_i",
            "[4]",
        ),
        (
            "tile_i = '[1] + list(range(4, 13, 4)) + [2**e for e in range(6) if e > 2]'",
            "tile_E_i",
            "[1,4,8,12,16,32]",
        ),
        ("tile_i = [1e1, 'N', 'cache // 4']", "tile_E_i", "[10,5,64]"),
        ("fuse = 'store'", "fuse", "[\"store\"]"),
        ("fuse = \"['in' + 'line']\"", "fuse", "[\"inline\"]"),
        ("pad = [1]", "pad", "[true]"),
    ];
    for (params, knob, values) in cases {
        let space = space(&format!("[params]\n{params}")).unwrap();
        assert_eq!(
            Value::List(
                space
                    .knobs()
                    .iter()
                    .find(|found| found.name == knob)
                    .unwrap()
                    .values
                    .clone()
            )
            .to_string(),
            values
        );
    }
}

#[test]
fn bad_params_and_constraints_are_refused_in_place() {
    let cases = [
        ("[params]\ntile_k = 1", "did you mean `tile_i`", "tile_k"),
        ("[params]\ntile_i = [1.5]", "takes an integer", "[1.5"),
        ("[params]\ntile_i = []", "no values", "[]"),
        (
            "[search]\nconstraints = ['pad or tile_Ei > 1']",
            "did you mean `tile_E_i`",
            "tile_Ei",
        ),
        (
            "[search]\nconstraints = ['pad', 'N > 9']",
            "`N > 9`",
            "N > 9",
        ),
        (
            "[search]\nconstraints = ['tile_E_i > 8', 'pad or tile_E_i', 'tile_E_i < 16']",
            "`tile_E_i < 16` together with `tile_E_i > 8`",
            "tile_E_i < 16",
        ),
        (
            "[search]\nconstraints = ['1 + 8 // pad']",
            "division by zero, at pad=false",
            "8 // pad",
        ),
        (
            "[search]\nconstraints = ['fuse < 1']",
            "expected text",
            "fuse <",
        ),
    ];
    for (tables, words, place) in cases {
        assert_error(
            &space(tables).expect_err(tables),
            &file(tables),
            words,
            place,
        );
    }
    assert!(
        space("[params]\ntile_i = 128")
            .unwrap_err()
            .to_string()
            .contains("too tall")
    );
}

#[test]
fn constraints_have_pythons_meaning() {
    let truths = [
        "-7 // 2 == -4 and -7 % 2 == 1 and 7 % -2 == -1 and 7 / 2 == 3.5 and 2 ** -1 == 0.5",
        "5 % (3 / 2) == 0.5 and 1 // 0.1 == 9 and round(2.5) == 2 and -2 ** 2 == -4",
        "(1 > 2) == False and True + True == 2 and 1 == 1.0 and 1 != 'a' and not []",
        "1 < 2 <= 2 != 3 and not 1 < 0 < 1 // 0 and (1 or 1 // 0)",
        "'b' in ['a', 'b'] and 'ell' in 'hello' and 3 not in (1, 2) and 4 in range(0, 9, 2)",
        "[[x for x in range(y)] for y in [1, 2]] == [[0], [0, 1]] and [0] * 2 == [0, 0]",
        "[1, 2, 3][-1] == 3 and max([1, 5]) == 5 and min(4, 2, 3) == 2 and sum(x for x in range(4)) == 6",
        "1 << 4 | 3 & 6 ^ 1 == 19 and u8(-1) == 255 and i32(-2.7) == -2 and (1 if 0 else 2) == 2",
    ];
    for truth in truths {
        assert!(grid(0, 0, &[truth]).is_ok(), "{truth}");
        assert!(
            grid(0, 0, &[&format!("not ({truth})")])
                .unwrap_err()
                .to_string()
                .contains("no valid"),
            "{truth}"
        );
    }
}

#[test]
fn another_constraint_may_guard_a_division() {
    assert_eq!(
        valid(&grid(3, 4, &["k0 % k1 == 0", "k1 * k2 != 0"]).unwrap()),
        8 * 3
    );
}

#[test]
fn a_short_form_constrains_each_statement() {
    assert_eq!(
        valid(&space("[search]\nconstraints = ['tile_i * tile_j <= cache']").unwrap()),
        6 * 6 * 4
    );
}

#[test]
fn partial_configurations_are_completed() {
    let space = space("[search]\nconstraints = ['tile_i * tile_j <= cache']").unwrap();
    let default = "tile_E_i=16,tile_E_j=16,tile_G_i=16,tile_G_j=16,fuse=store,pad=true"
        .parse()
        .unwrap();
    let complete = |partial: &str| {
        space
            .complete(&partial.parse().unwrap(), &default)
            .map(|config| config.to_string())
            .unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(
        complete("tile_i=3,tile_G_i=5,pad=0"),
        "fuse=store,pad=false,tile_E_i=3,tile_E_j=16,tile_G_i=5,tile_G_j=16"
    );
    assert_eq!(
        complete("tile_G_j=30"),
        "fuse=store,pad=true,tile_E_i=16,tile_E_j=16,tile_G_i=8,tile_G_j=30"
    );
    assert!(complete("tile_j=64").contains("breaks the constraint `tile_i * tile_j <= cache`"));
    assert!(complete("tile_i=128,tile_j=1").contains("too tall"));
    assert!(complete("tile=1").contains("unknown knob"));
    assert!(complete("fuse=1").contains("takes text"));
}

#[test]
fn huge_spaces_are_counted_and_sampled() {
    let names: Vec<String> = (0..18).map(|n| format!("k{n}")).collect();
    let ascending: Vec<String> = names.windows(2).map(|pair| pair.join(" <= ")).collect();
    // Both are ways of choosing 9 from 27.
    for constraints in [ascending, vec![names.join(" + ") + " <= 9"]] {
        let space = grid(
            18,
            10,
            &constraints.iter().map(String::as_str).collect::<Vec<_>>(),
        )
        .unwrap();
        assert_eq!(
            (space.total().exact(), valid(&space)),
            (Some(10_u128.pow(18)), 4_686_825)
        );
        assert_eq!(
            space
                .sample(100, 1)
                .iter()
                .filter(|config| space.contains(config))
                .collect::<BTreeSet<_>>()
                .len(),
            100
        );
    }
    let entangled = grid(18, 10, &[&format!("sum([{}]) % 7 == 0", names.join(", "))]).unwrap();
    assert_eq!(entangled.valid(), None);
    assert_eq!(
        entangled
            .sample(100, 1)
            .iter()
            .filter(|config| config.0.values().filter_map(Value::as_int).sum::<i64>() % 7 == 0)
            .count(),
        100
    );
}

#[test]
fn draws_are_uniform_over_valid_points() {
    let space = grid(3, 4, &["k0 <= k1", "k1 <= k2"]).unwrap();
    let (mut random, mut hits) = (
        rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1),
        BTreeMap::new(),
    );
    (0..40_000).for_each(|_| *hits.entry(space.draw(&mut random)).or_insert(0) += 1);
    assert_eq!(hits.len(), 20);
    assert!(
        hits.values().all(|hits| (1800..2200).contains(hits)),
        "{hits:?}"
    );
}

fn constraint() -> impl Strategy<Value = String> {
    let term = "k[0-3]|[1-3]|1\\.5".prop_recursive(3, 8, 2, |term| {
        prop_oneof![
            (term.clone(), "\\+|-|\\*|<|==|and|or", term.clone())
                .prop_map(|(a, op, b)| format!("({a} {op} {b})")),
            (term.clone(), term).prop_map(|(a, b)| format!("sum(x * {a} for x in [1, {b}])")),
        ]
    });
    (term.clone(), "<=|!=|% 2 ==", term).prop_map(|(a, op, b)| format!("{a} {op} {b}"))
}

proptest! {
    /// The filter puts each constraint in a list, which takes it off the evaluator's short cut.
    #[test]
    fn enumeration_agrees_with_a_naive_filter(constraints in prop::collection::vec(constraint(), 1..4)) {
        let all = grid(4, 3, &[]).unwrap();
        let meets = |config: &Config| {
            let knobs = config.0.iter().map(|(name, value)| Knob::new(name, [value.clone()])).collect();
            SearchSpace::new(Offer { knobs, ..Offer::default() }, &[&format!("[{}][0]", constraints.join(" and "))]).is_ok()
        };
        let expected: BTreeSet<Config> = all.points().map(|point| all.config(&point)).filter(meets).collect();
        match grid(4, 3, &constraints.iter().map(String::as_str).collect::<Vec<_>>()) {
            Err(_) => prop_assert!(expected.is_empty()),
            Ok(space) => {
                prop_assert_eq!(valid(&space), expected.len() as u128);
                prop_assert_eq!(&space.points().map(|point| space.config(&point)).collect::<BTreeSet<_>>(), &expected);
                prop_assert_eq!(&space.sample(1000, 1).into_iter().collect::<BTreeSet<_>>(), &expected);
                prop_assert!(all.points().all(|point| space.is_valid(&point) == expected.contains(&all.config(&point))));
            }
        }
    }
}

fn own(params: &str, constraints: &str) -> Result<SearchSpace, tune_spaces::Error> {
    let text = format!(
        "[search]\nconstraints = [{constraints}]\n[command]\nrun = ['true']\n[params]\n{params}"
    );
    tune_spaces::SpaceFile::parse(std::path::Path::new("own.toml"), &text, &[])?
        .search_space(Offer::default())
}

#[test]
fn wide_knobs_are_counted_drawn_and_constrained() {
    let valid = |params, constraints| {
        own(params, constraints)
            .unwrap()
            .valid()
            .and_then(|count| count.exact())
    };
    assert_eq!(valid("x = 'range(10**9, 0, -7)'", ""), Some(142_857_143));
    assert_eq!(
        valid("x = 'list(range(1, 200001))'", "'200000 % x == 0'"),
        Some(42)
    );
    assert_eq!(
        valid("x = 'permutations(range(20))'\ny = [1, 2]", ""),
        Some(2 * (1..=20).product::<u128>())
    );

    let tied = own(
        "x = 'range(1, 10**9)'\ny = 'range(1, 10**9)'\no = 'permutations(range(30))'",
        "'x * y <= 10**6', 'o[0] < o[1]'",
    )
    .unwrap();
    let sample = tied.sample(20, 1);
    assert_eq!(sample.len(), 20);
    for config in &sample {
        assert!(
            config.int("x").unwrap() * config.int("y").unwrap() <= 1_000_000
                && tied.contains(config)
        );
        assert_eq!(tied.nearest(config).as_ref(), Some(config));
        assert!(
            !tied.contains(&config.with("x", 0.into()))
                && !tied.contains(&config.with("o", tune_spaces::Value::List(vec![0.into(); 30])))
        );
    }
    assert_eq!(valid("x = 'range(1e7)'", ""), Some(10_000_000));
    let pinned = own(
        "o = 'permutations(range(60))'",
        "'o[0] == 50 and o[59] == 3', 'o[5] == 17', 'o[6] == 9'",
    )
    .unwrap();
    assert_eq!(
        pinned
            .sample(5, 1)
            .iter()
            .filter(|config| pinned.contains(config))
            .count(),
        5
    );
    let orders = own("o = 'permutations(range(9))'", "").unwrap();
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(orders.points()).len(),
        362_880
    );

    for (params, constraints, words) in [
        ("x = 'range(2**40)'", "", "under 2^32"),
        ("x = 'permutations(range(300))'", "", "at most 256"),
        ("x = 'permutations([1] * 9)'", "", "have to differ"),
        ("x = 'range(10**5)'", "'x < 0'", "`x < 0`"),
    ] {
        let error = own(params, constraints).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
