//! The processor, as far as this process may use it.

use std::path::Path;
use std::sync::LazyLock;

use super::toolchain::Identity;
use crate::host::memory;
use codegen::targets::cpu::Machine;

/// The memory to set aside for each compiler that runs at once.
const BYTES_PER_BUILD: u64 = 512 << 20;

/// Common sizes, for a system that does not tell its own.
const USUAL_CACHE_BYTES: [usize; 3] = [32 << 10, 512 << 10, 8 << 20];

/// What ties a worker's threads to its cores.
pub(crate) const PINNING: [(&str, &str); 2] =
    [("OMP_PROC_BIND", "spread"), ("OMP_PLACES", "cores")];

/// Keeps that from a job, whose ranks would all crowd onto the same cores.
pub(crate) fn unpin(command: &mut std::process::Command) {
    for (name, ours) in PINNING {
        if std::env::var(name).is_ok_and(|value| value == ours) {
            command.env_remove(name);
        }
    }
}

/// Such as "AMD EPYC 7763, 16 threads".
pub fn name() -> String {
    let about = read("/proc/cpuinfo");
    let field = |name| {
        let mut fields = about.lines().filter_map(|line| line.split_once(':'));
        fields
            .find(|(key, _)| key.trim() == name)
            .map(|(_, value)| value.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let part = || {
        Some(format!(
            "{} {}:{}",
            std::env::consts::ARCH,
            field("CPU implementer")?,
            field("CPU part")?
        ))
    };
    let model = field("model name")
        .or_else(part)
        .unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    match threads() {
        1 => format!("{model}, 1 thread"),
        threads => format!("{model}, {threads} threads"),
    }
}

/// The vectors are those that the compiler will use, which the user's flags may narrow.
pub(crate) fn machine(compiler: &Identity) -> Machine {
    let (vector_bytes, vector_registers) = if compiler.defines("__AVX512F__") {
        (64, 32)
    } else if compiler.defines("__AVX__") {
        (32, 16)
    } else if compiler.defines("__aarch64__") {
        (16, 32)
    } else {
        (16, 16)
    };
    let [l1, l2, l3] = [1, 2, 3].map(|level| {
        cache(level).unwrap_or(Cache {
            bytes: USUAL_CACHE_BYTES[level - 1],
            sharers: 1,
        })
    });
    let cores_per_l2 = (l2.sharers / l1.sharers).max(1);
    Machine {
        threads: threads(),
        vector_bytes,
        vector_registers,
        l1_bytes: l1.bytes,
        l2_bytes: l2.bytes / cores_per_l2,
        l3_bytes: l3.bytes,
    }
}

/// Under a quota the cores are shared with strangers, and pinning would tie threads to busy ones.
pub(crate) fn owns_its_cores() -> bool {
    let status = read("/proc/self/status");
    status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed:"))
        .is_some_and(|mask| count(mask) == threads())
}

/// Pushes everything else out of the caches of every core.
pub fn empty_caches() {
    static BALLAST: LazyLock<Vec<u64>> = LazyLock::new(|| {
        let bytes =
            |level: usize| cache(level).map_or(USUAL_CACHE_BYTES[level - 1], |cache| cache.bytes);
        // A cache keeps some of its lines through one pass of its own size.
        (0..(3 * (bytes(2) + bytes(3)) / 8) as u64).collect()
    });
    rayon::broadcast(|_| {
        std::hint::black_box(
            std::hint::black_box(&*BALLAST)
                .iter()
                .fold(0, |all, word| all ^ word),
        )
    });
}

/// Heeds both the affinity mask and a container's quota.
pub fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many compilers the cores and the memory allow at once.
pub fn parallel_builds() -> usize {
    threads()
        .min((memory::available() / BYTES_PER_BUILD) as usize)
        .max(1)
}

struct Cache {
    bytes: usize,
    /// How many logical processors use it.
    sharers: usize,
}

fn cache(level: usize) -> Option<Cache> {
    let folders = std::fs::read_dir("/sys/devices/system/cpu/cpu0/cache").ok()?;
    folders.flatten().find_map(|folder| {
        let field = |name| read(folder.path().join(name)).trim().to_owned();
        let kibibytes: usize = field("size").strip_suffix('K')?.parse().ok()?;
        (field("level") == level.to_string() && field("type") != "Instruction" && kibibytes > 0)
            .then(|| Cache {
                bytes: kibibytes << 10,
                sharers: count(&field("shared_cpu_map")).max(1),
            })
    })
}

/// The number of processors in a hexadecimal mask.
fn count(mask: &str) -> usize {
    mask.chars()
        .filter_map(|digit| digit.to_digit(16))
        .map(|digit| digit.count_ones() as usize)
        .sum()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}
