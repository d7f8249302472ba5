//! A page in Chromium, through `driver/driver.js`. Selectors are Playwright's.
//!
//! Any call fails if the page has thrown, broken its security policy or asked another origin.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use reeve_support::{TIMEOUT, require, tool, tools_dir, wait_until, workspace_dir};
use serde_json::{Value, json};
use tempfile::TempDir;

/// It starts in less than half the time that the whole browser takes.
const CHROMIUM: &str = "chromium-headless-shell";
const WIDE: u32 = 1280;
const NARROW: u32 = 390;
/// More than any page has things to focus on the way.
const MAX_TABS: usize = 60;

pub struct Browser {
    driver: Child,
    replies: BufReader<ChildStdout>,
    _home: TempDir,
}

impl Browser {
    /// `None` if the test has to be skipped.
    pub fn start() -> Option<Self> {
        // `scripts/lint-sdks driver` fetches these.
        let modules = tools_dir().join("browser-driver/node_modules");
        let playwright = modules.join("playwright-core/cli.js");
        require(&[CHROMIUM, "node", playwright.to_str().unwrap()]).then_some(())?;
        let home = TempDir::new().unwrap();
        let mut driver = Command::new(tool("node").unwrap())
            .arg(workspace_dir().join("tests/e2e/dashboard/driver/driver.js"))
            .arg(tool(CHROMIUM).unwrap())
            .env("NODE_PATH", modules)
            .envs(["HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name, home.path())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("node starts");
        let replies = BufReader::new(driver.stdout.take().unwrap());
        Some(Self { driver, replies, _home: home })
    }

    #[track_caller]
    fn ask(&mut self, command: Value) -> Value {
        writeln!(self.driver.stdin.as_mut().unwrap(), "{command}").expect("the driver listens");
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        let mut reply: Value = serde_json::from_str(&line).expect("the driver answers");
        assert!(reply["error"].is_null(), "{command}: {}", reply["error"].as_str().unwrap());
        reply["value"].take()
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) {
        self.ask(json!(["open", url]));
    }

    /// Opens a host's dashboard by a signed-in link, and waits until it is live.
    #[track_caller]
    pub fn sign_in(&mut self, url: &str, token: &str) {
        self.open(&reeve_api::dashboard_link(url, token));
        self.sees(CONNECTION, &["Live"]);
    }

    #[track_caller]
    pub fn reload(&mut self) {
        self.ask(json!(["reload"]));
    }

    #[track_caller]
    pub fn back(&mut self) {
        self.ask(json!(["back"]));
    }

    /// Goes on in another window of the same browser. The earlier ones stay open and in sight.
    pub fn new_window(&mut self) {
        self.ask(json!(["window"]));
    }

    pub fn resize(&mut self, width: u32) {
        self.ask(json!(["look", "light", width]));
    }

    /// Follows a link of the navigation.
    #[track_caller]
    pub fn visit(&mut self, name: &str) {
        self.click(&format!("nav a:has-text({name:?})"));
        self.sees("h1", &[name]);
    }

    /// Waits until the element is there and available.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.ask(json!(["click", selector, false]));
    }

    #[track_caller]
    pub fn click_unavailable(&mut self, selector: &str) {
        self.ask(json!(["click", selector, true]));
    }

    #[track_caller]
    pub fn press(&mut self, key: &str) {
        self.ask(json!(["press", key]));
    }

    #[track_caller]
    pub fn type_in(&mut self, text: &str) {
        self.ask(json!(["type", text]));
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.ask(json!(["evaluate", expression]))
    }

    /// The label, or else the text, of what has the focus.
    pub fn focused(&mut self) -> String {
        let name = self.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText");
        name.as_str().unwrap().to_owned()
    }

    /// Presses Tab until the focus is on something whose name begins so, and then Enter.
    #[track_caller]
    pub fn tab_and_enter(&mut self, name: &str) {
        let reached = (0..MAX_TABS).any(|_| {
            self.press("Tab");
            self.focused().starts_with(name)
        });
        assert!(reached, "Tab does not reach {name}");
        self.press("Enter");
    }

    /// The text of each match, with its white space made single spaces.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts: Vec<String> = serde_json::from_value(self.ask(json!(["texts", selector]))).unwrap();
        texts.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Waits until the matches, together, hold all of these.
    #[track_caller]
    pub fn sees(&mut self, selector: &str, parts: &[&str]) {
        self.until(selector, parts, |texts| parts.iter().all(|part| texts.join("\n").contains(part)));
    }

    /// Waits until the matches are exactly these.
    #[track_caller]
    pub fn lists(&mut self, selector: &str, expected: &[&str]) {
        self.until(selector, expected, |texts| texts == expected);
    }

    #[track_caller]
    fn until(&mut self, selector: &str, wanted: &[&str], holds: impl Fn(&[String]) -> bool) {
        let start = Instant::now();
        wait_until(selector, || {
            let texts = self.texts(selector);
            // Before the wait itself gives up, since it could not say what the page shows.
            assert!(start.elapsed() < TIMEOUT / 2, "wanted {wanted:?} in {selector}, saw {texts:#?}");
            holds(&texts)
        });
    }

    /// In light, in dark and on a phone: the page passes axe's audit and fits its window.
    #[track_caller]
    pub fn inspect(&mut self, name: &str) {
        for (look, scheme, width) in
            [("narrow", "light", NARROW), ("dark", "dark", WIDE), ("light", "light", WIDE)]
        {
            self.ask(json!(["look", scheme, width]));
            self.ask(json!([
                "screenshot",
                format!("{}/dashboard/{name}-{look}.png", env!("CARGO_TARGET_TMPDIR"))
            ]));
            assert_eq!(self.ask(json!(["audit"])), json!([]), "{name}, {look}");
            assert_eq!(self.evaluate("document.documentElement.scrollWidth"), width, "{name}, {look}");
            let red = self.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))");
            assert_eq!(red.as_u64().unwrap() < 128, scheme == "dark", "{name}, {look}");
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes the driver's input first, upon which it closes Chromium.
        let _ = self.driver.wait();
    }
}

pub const CONNECTION: &str = "[aria-label=Connection]";
pub const OUTCOME: &str = "[aria-label=Outcome]";
pub const MACHINES: &str = "[aria-label=Machines] tbody tr";
pub const MACHINE_IDS: &str = "[aria-label=Machines] td:first-child code";
pub const PHASE: &str = ".title .pill";

pub fn button(name: &str) -> String {
    format!("role=button[name={name:?}]")
}

pub fn panel(title: &str) -> String {
    format!("section[aria-label={title:?}]")
}
