//! Ctrl-C and its kin, as a flag that waiting code looks at.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result};
use crate::output::diagnose;

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// When the invocation's time is up, if ever.
static END: OnceLock<Option<Instant>> = OnceLock::new();

/// Other searches hold the database's lock for moments, so even one that is stopping waits this long.
const BRIEF_LOCK: Duration = Duration::from_millis(1000);
const NOTABLE_LOCK: Duration = Duration::from_secs(10);

/// From now on, a locked database is waited for until a signal comes or the time is up.
pub fn outwait_locks(end: Option<Instant>) {
    static IS_TOLD: AtomicBool = AtomicBool::new(false);
    END.get_or_init(|| end);
    results::Store::wait_while(|waited| {
        if waited >= NOTABLE_LOCK && !IS_TOLD.swap(true, Ordering::Relaxed) {
            diagnose("note: waiting for another program to let go of the database");
        }
        let has_time = END
            .get()
            .copied()
            .flatten()
            .is_none_or(|end| Instant::now() < end);
        waited < BRIEF_LOCK || has_time && check().is_ok()
    });
}

/// From now on, a signal asks for an orderly stop.
pub fn listen() {
    // Under `nohup`, a closed terminal must not end the night's work.
    let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        flag::register(signal, Arc::clone(&RAISED)).expect("these signals can be caught");
    }
}

/// Fails once a signal has come.
pub fn check() -> Result<()> {
    if RAISED.load(Ordering::Relaxed) {
        Err(Error::Interrupted)
    } else {
        Ok(())
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
