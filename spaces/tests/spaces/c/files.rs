//! Space files whose program is C, and C with no space file.

use miette::Diagnostic;
use tempfile::TempDir;
use tune_spaces::program::Role;
use tune_spaces::program::loops::Binding;
use tune_spaces::{Input, Override, SourceOptions, SpaceFile};

use super::{load, write};

const SCALE: &str = "typedef float real;\nenum { PAD = 2 };
static real scale(int n, real by, real c, const real from[n][n + PAD], real *to) {
    for (int i = 0; i < n; i++) to[i] = from[i][i] * by + c;
    return by;
}
void fill(int n, real *by, const real *to, real from[n][n + PAD]) { *by = N; }
int main(void) { for (;;) puts(\"unused\"); }
";
const SCALE_REST: &str = "defines = { N = '2 * n' }\n[constants]\nc = 2\n[arrays]\nto = 'f32[n]'\n";

fn said(result: Result<SpaceFile, tune_spaces::Error>) -> String {
    let error = result.unwrap_err();
    format!(
        "{error}; {}",
        error.help().map(|it| it.to_string()).unwrap_or_default()
    )
}

#[test]
fn parameters_bind_by_name() {
    let file = load(SCALE, SCALE_REST).unwrap();
    let program = file.program().unwrap();
    let arrays = Vec::from_iter(
        program
            .arrays
            .iter()
            .map(|it| (it.name.as_str(), &it.shape[..], it.role)),
    );
    assert_eq!(
        arrays,
        [
            ("by", &[][..], Role::Input),
            ("from", &[11, 13], Role::Input),
            ("to", &[11], Role::Output),
            ("result", &[], Role::Output)
        ]
    );
    let entry = &program.function().original.entry;
    let parameters = Vec::from_iter(
        entry
            .parameters
            .iter()
            .map(|it| (it.declaration.as_str(), it.binding)),
    );
    let wanted = [
        ("int n", Binding::Int(11)),
        ("float by", Binding::Scalar(0)),
        ("float c", Binding::Float(2.0)),
        ("const float from[n][n + (2)]", Binding::Pointer(1)),
        ("float *to", Binding::Pointer(2)),
    ];
    assert_eq!(parameters, wanted);
    assert_eq!(entry.returns, Some(("float".into(), 3)));
}

#[test]
fn a_function_fills_the_arrays_that_it_can_write() {
    let file = load(
        SCALE,
        &format!("{SCALE_REST}[inputs]\nfunction = 'fill'\nfrom = 1"),
    )
    .unwrap();
    let is_filled = Vec::from_iter(
        file.arguments
            .iter()
            .map(|it| it.input == Input::Function("fill".into())),
    );
    assert_eq!(is_filled, [true, false, false, false]);
    assert!(
        file.arguments[0]
            .data()
            .unwrap_err()
            .message()
            .contains("filled by the C function `fill`")
    );
    let text = &file.program().unwrap().function().original.text;
    assert!(
        text.contains("static void fill(") && text.contains("*by = 22 ;") && !text.contains("main"),
        "{text}"
    );
    let wrong = |inputs: &str| said(load(SCALE, &format!("{SCALE_REST}[inputs]\n{inputs}")));
    assert!(wrong("to = { function = 'fill' }").contains("no parameter `to` through which"));
    assert!(wrong("function = 'fil'").contains("did you mean `fill`?"));
    assert!(wrong("form = 1").contains("did you mean `from`?"));
}

#[test]
fn the_keys_of_formulas_and_of_c_do_not_mix() {
    assert!(said(load(SCALE, "steps = 3")).contains("`steps` is for formulas"));
    assert!(
        said(crate::parse("[program]\ncode = ''\nentry = 'f'"))
            .contains("`entry` goes with a `source`")
    );
    assert!(said(load(SCALE, "entyr = 'f'")).contains("did you mean `entry`?"));
}

#[test]
fn the_bundled_functions_are_translated() {
    let folders = tune_spaces::example_names()
        .map(|name| format!("{}/examples/{name}/{name}.toml", env!("CARGO_MANIFEST_DIR")));
    let files = folders
        .filter(|path| std::path::Path::new(path).exists())
        .map(|path| SpaceFile::load(path.as_ref(), &[]).unwrap());
    let small = Vec::from_iter(
        files
            .filter(|file| file.program().is_some())
            .map(|file| file.shrunk().unwrap()),
    );
    small
        .iter()
        .for_each(|file| super::contract::check(file.program().unwrap()));
    assert!(small.len() >= 11);
}

#[test]
fn the_entry_is_found_where_it_is_obvious() {
    let function = |name: &str, body: &str| {
        format!("void {name}(int k[2]) {{\n{body}\nfor (int i = 0; i < 2; i++) k[i] = 0;\n}}\n")
    };
    let entry = |source: String| {
        load(&source, "").map(|it| it.program().unwrap().function().original.entry.name.clone())
    };
    assert_eq!(
        entry(function("inner", "") + &function("outer", "inner(k);")).unwrap(),
        "outer"
    );
    assert_eq!(
        entry(function("a", "") + &function("b", "#pragma scop")).unwrap(),
        "b"
    );
    assert!(
        entry(function("a", "") + &function("b", ""))
            .unwrap_err()
            .message()
            .ends_with("`a`, `b`")
    );
    assert!(
        entry("int main(void) {}".into())
            .unwrap_err()
            .message()
            .contains("other than `main`")
    );
}

#[test]
fn c_needs_no_space_file_and_then_no_source() {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("headers")).unwrap();
    write(
        folder.path(),
        "headers/size.h",
        "#ifndef N\n#define N 100\n#endif\n",
    );
    write(
        folder.path(),
        "user.c",
        "#include <size.h>\nvoid clear(int n, T a[N]) { for (int i = 0; i < n; i++) a[i] = 0; }\n",
    );
    let (path, sizes) = (
        folder.path().join("user.c"),
        [Override::new("n", 40), Override::new("N", 50)],
    );
    assert!(said(SpaceFile::load(&path, &sizes)).contains("name the header's folder with `-I`"));
    let options = SourceOptions {
        entry: None,
        include: vec![folder.path().join("headers")],
        defines: vec!["T=unsigned char".into()],
    };
    let misspelt = [sizes[0].clone(), Override::new("M", 1)];
    assert!(
        said(SpaceFile::load_source(&path, &misspelt, &options)).contains("`M`, which is nowhere")
    );
    let file = SpaceFile::load_source(&path, &sizes, &options).unwrap();
    assert_eq!(
        (file.name.as_str(), file.arguments[0].bytes()),
        ("clear", 50)
    );
    drop(folder);
    let larger = file.resized([Override::new("N", 70)]).unwrap();
    assert_eq!(
        (larger.arguments[0].bytes(), larger.identity()),
        (70, file.identity())
    );
    assert!(file.shrunk().unwrap().arguments[0].bytes() < 50);
    assert!(
        file.dynamic(&["n".into()])
            .unwrap_err()
            .message()
            .contains("`--dynamic` takes formulas")
    );
}

#[test]
fn a_size_is_a_macro_wherever_nothing_else_has_its_name() {
    let listing = |source: &str| {
        load(source, "")
            .unwrap()
            .program()
            .unwrap()
            .listing()
            .unwrap()
    };
    assert_eq!(
        listing("void f(int k[2]) { k[0] = m; { int m = 3; k[1] = m; } }"),
        "k[0] = 5\nk[1] = 3\n"
    );
    assert_eq!(
        listing("void f(int k[1]) {\n#if m > 4\nk[0] = m;\n#else\nk[0] = 0;\n#endif\n}"),
        "k[0] = 5\n"
    );
    assert!(said(load("#define m 9\nvoid f(int k[m]) { k[0] = 1; }", "")).contains("`#ifndef m`"));
    assert!(
        said(load("const int m = 9;\nvoid f(int k[m]) { k[0] = 1; }", ""))
            .contains("would have no effect")
    );
}

#[test]
fn identity_follows_the_code_and_not_its_layout() {
    let identity = |source: &str, rest: &str| load(source, rest).unwrap().identity();
    let first = identity(SCALE, SCALE_REST);
    assert_eq!(
        identity(
            &format!(
                "/* new */\n{}",
                SCALE.replace(" = ", "\n=").replace("unused", "other")
            ),
            SCALE_REST
        ),
        first
    );
    assert_ne!(identity(&SCALE.replace("+ c", "- c"), SCALE_REST), first);
    assert_ne!(
        identity(SCALE, &SCALE_REST.replace("c = 2", "c = 3")),
        first
    );
    assert_ne!(
        identity(SCALE, &SCALE_REST.replace("f32[n]", "f32[n + 1]")),
        first
    );
}
