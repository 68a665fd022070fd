//! Bad input exits with 2, names its cause and writes nothing.

use crate::{HEAT, Project, entries, finish};

fn assert_refused(space: &str, words: &str, cause: &str) {
    let project = Project::with(space);
    let finished = finish(&mut project.command(words), 2);
    assert!(
        finished.stderr.contains(cause),
        "`{words}` did not mention {cause}: {}",
        finished.stderr
    );
    assert_eq!(
        (
            finished.stdout.as_str(),
            entries(&project.folder),
            entries(&project.scratch)
        ),
        ("", 1, 0)
    );
}

#[test]
fn bad_space_files() {
    for (space, cause) in [
        (format!("{HEAT}\n[serach]"), "serach"),
        (format!("{HEAT}\n[params]\ntime_dpeth = [1]"), "time_depth"),
        (
            format!("{HEAT}\n[search]\nconstraints = ['time_depth < 0']"),
            "time_depth < 0",
        ),
        (format!("{HEAT}\n[params.cdua]"), "did you mean `cuda`"),
        (
            format!("{HEAT}\n[backend.opencl]\narch = 'sm_90'"),
            "unknown key `arch` in [backend.opencl]",
        ),
        (format!("{HEAT}\n[search]\nstrategy = 'luck'"), "luck"),
        (
            format!("{HEAT}\n[backend.cpu]\nflags = ['-fno-such-flag']"),
            "-fno-such-flag",
        ),
        (
            format!("{HEAT}\n[backend.cpu]\ncompiler = 'no-such-cc'"),
            "Install gcc or clang",
        ),
        (HEAT.replace("0.2 *", "0.2 * *"), "heat.toml:12:"),
        (HEAT.replace("[N, N]", "[N]"), "heat.toml:12:"),
        (HEAT.replace("\"heat\"", "\"a; b\""), "heat.toml:1:"),
        (
            HEAT.replace(
                "0.2",
                &format!("{}0.2{}", "(".repeat(5000), ")".repeat(5000)),
            ),
            "heat.toml:12:",
        ),
        (HEAT.replace("0.2", "sqrt(u[t-1, i, j] - 2)"), "NaN"),
    ] {
        assert_refused(&space, "--space heat.toml", cause);
    }
}

#[test]
fn bad_flags() {
    for (words, cause) in [
        ("", "--space"),
        ("--space absent.toml", "absent.toml"),
        ("--space heat.toml --set M=3", "`M`"),
        ("--space heat.toml --set N=900000", "memory"),
        ("--space heat.toml --backend cpus", "did you mean `cpu`?"),
        ("--space heat.toml --budget 0", "--budget"),
        ("--space heat.toml --time soon", "--time"),
        ("--space heat.toml --db heat.toml", "not a tune database"),
        (
            "export --space heat.toml --config tiel_i=4 --out kernel",
            "tile_i",
        ),
        (
            "run --space heat.toml --config time_depth=0 --output u=u.npy",
            "time_depth",
        ),
        (
            "run --space heat.toml --config time_depth=1 --output u=heat.toml",
            "is no .npy file",
        ),
        (
            "run --space heat.toml --config time_depth=1 --output v=u.npy",
            "no array `v`",
        ),
        (
            "run --space heat.toml --config time_depth=1 --output u=absent/u.npy",
            "folder",
        ),
        (
            "run --space heat.toml --config time_depth=1 --input u=heat.toml --output u=u.npy",
            "heat.toml",
        ),
        (
            "run --space heat.toml --config time_depth=1 --set N=900000 --output u=u.npy",
            "memory",
        ),
        (
            "run --space seismic.toml --config time_depth=1 --first-step 1",
            "--first-step",
        ),
    ] {
        assert_refused(HEAT, words, cause);
    }
}
