//! `tune report`, in a real browser.

use std::process::Command;

use crate::queries::tuned;
use crate::{Finished, Project, finish, has_all};

/// The page after its script has run, and the browser's log.
fn browse(project: &Project, page: &str) -> Finished {
    let mut browser = Command::new("chromium");
    browser
        .args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(["--enable-logging=stderr", "--dump-dom"])
        .arg(format!(
            "--user-data-dir={}",
            project.path("profile").display()
        ))
        .arg(project.path(page));
    // SAFETY: the call has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        browser.arg("--no-sandbox");
    }
    finish(&mut browser, 0)
}

#[test]
fn the_page_opens_cleanly_and_shows_markup_as_text() {
    let project = tuned("--minimize seconds --minimize watts");
    project.json("report --out pages/report.html");
    let page = project.read("pages/report.html");
    for part in [
        "On the front: 2 trials",
        "Which knobs mattered",
        "run_failed",
        "Left out: only a [program]",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert_eq!(page.matches("<script").count(), 1);
    if !has_all(&["chromium"]) {
        return;
    }
    let seen = browse(&project, "pages/report.html");
    assert!(!seen.stderr.contains("CONSOLE"), "{}", seen.stderr);
    assert!(
        seen.stdout
            .contains("<th>&lt;script&gt;alert(1)&lt;/script&gt;</th>")
    );

    // The page's policy turns any request into a console error, so the silence above means that it made none.
    project.write(
        "loading.html",
        &page.replace("<body>", "<body><img src=absent.png>"),
    );
    assert!(browse(&project, "loading.html").stderr.contains("CONSOLE"));
}

#[test]
fn an_estimate_is_called_one_and_gets_no_roofline() {
    let project = tuned("");
    let db = rusqlite::Connection::open(project.path("tune.db")).unwrap();
    db.execute("UPDATE settings SET evidence = 'estimated'", [])
        .unwrap();
    project.json("report");
    let page = project.read("report.html");
    assert!(
        page.contains("nothing was timed")
            && page.contains("the times are estimated")
            && !page.contains("95%")
    );
    finish(&mut project.command("report --out ./tune.db"), 2);
    finish(&mut project.command("report other"), 1);
    project.json("report");
}
