//! The examples that end each command's `--help`.

pub const SEARCH: &str = "\
Examples:
  tune init                                       write a starting file
  tune --space stencil3d.toml                     search, or resume a search
  tune --space stencil3d.toml --set N=512 --time 8h
  tune --pending --time 8h                        search what Python's calls have recorded
  tune best                                       what has won so far
  tune report --out report.html                   and why
  tune export --space stencil3d.toml --out kernel";

pub const SPACE: &str = "\
Examples:
  tune space --space stencil3d.toml --sample 5
  tune space --space stencil3d.toml --config time_depth=4
  tune space --space stencil3d.toml --config time_depth=4 --ir";

pub const RUN: &str = "\
Examples:
  tune run --space stencil3d.toml --input u=before.npy --output u=after.npy
  tune run --space stencil3d.toml --config time_depth=4";

pub const EXPORT: &str = "\
Examples:
  tune export --space stencil3d.toml --out kernel
  tune export stencil3d --set N=256 --out kernel       from the database alone
  tune export stencil3d --set N=128,256 --out kernel   two sizes behind one interface
  tune export stencil3d --lookup --out include         the best configurations, as a C header";

pub const BEST: &str = "\
Examples:
  tune best
  tune best stencil3d --set N=300 --nearest
  tune best stencil3d --knob time_depth=1 --format markdown";

pub const LIST: &str = "\
Examples:
  tune list --backend cuda
  tune list --status wrong,build_failed";

pub const TRIALS: &str = "\
Examples:
  tune trials stencil3d --knob time_depth=4 --status ok
  tune trials stencil3d --format csv";

pub const COMPARE: &str = "\
Examples:
  tune compare stencil3d
  tune compare stencil3d --by toolchain --format markdown";

pub const REPORT: &str = "\
Examples:
  tune report
  tune report stencil3d --set N=256 --out stencil3d.html";

pub const IMPORT: &str = "\
Examples:
  tune import cache.json --name convolution";

pub const INIT: &str = "\
Examples:
  tune init
  tune init --list
  tune init harris --out work
  tune init --from problem.json";

pub const REPLAY: &str = "\
Examples:
  tune replay results.csv --strategy anneal --budget 100";

pub const MERGE: &str = "\
Examples:
  tune merge node1.db node2.db --db all.db";

pub const DOCTOR: &str = "\
Examples:
  tune doctor --backend cuda";

pub const COMPLETIONS: &str = "\
Examples:
  tune completions bash > ~/.local/share/bash-completion/completions/tune
  tune completions fish > ~/.config/fish/completions/tune.fish";

pub const MAN: &str = "\
Examples:
  tune man | man -l -
  tune man --out ~/.local/share/man/man1";

pub const SCHEMA: &str = "\
Examples:
  tune schema > tune.schema.json      then start a space file with: #:schema tune.schema.json";
