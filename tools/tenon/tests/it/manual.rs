//! The README and the docs: their commands run, their links lead somewhere, and their flags exist.
//!
//! A block whose opening fence has `from=COMMAND` shows what that command prints.
//! `INSTA_UPDATE=always` rewrites such blocks.

use crate::harness::*;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The commands that are not run, by a part of their line.
const LEFT_OUT: &[&str] = &[
    // xtask's own tests check these against its flags and its list of packages.
    "cargo xtask ",
    "sudo apt install ",
    // Each is a release build from nothing.
    "cargo install ",
    "pip install ",
    // These run the tests, or the benchmark.
    "cargo test ",
    "lit-tests",
    "-m pytest",
    "dev/benchmark/",
    "gpu-bundle/check.py",
    // These fetch a model from the hub, or use that one.
    "hf download ",
    " minilm/",
    // The peer is not installed.
    "iree-compile model.mlir",
];

struct Page {
    path: PathBuf,
    text: String,
}

/// A fenced block: what follows its opening fence, and its lines.
struct Block<'p> {
    info: &'p str,
    body: &'p str,
}

impl Block<'_> {
    /// The command whose output this block shows, if it names one.
    fn source(&self) -> Option<&str> {
        Some(self.info.split_once(" from=")?.1)
    }
}

impl Page {
    fn all() -> Vec<Self> {
        let mut pages = vec![Self::read(&root().join("README.md"))];
        let mut unvisited = vec![root().join("docs")];
        while let Some(path) = unvisited.pop() {
            if path.is_dir() {
                let entries = fs::read_dir(path).unwrap();
                unvisited.extend(entries.map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|ending| ending == "md") {
                pages.push(Self::read(&path));
            }
        }
        pages
    }

    fn read(path: &Path) -> Self {
        Self {
            path: path.into(),
            text: fs::read_to_string(path).unwrap(),
        }
    }

    fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.text.split("\n```").skip(1).step_by(2);
        fenced
            .map(|block| block.split_once('\n').unwrap_or((block, "")))
            .map(|(info, body)| Block { info, body })
    }

    /// All but its blocks.
    fn prose(&self) -> String {
        self.text.split("\n```").step_by(2).collect()
    }

    /// Its headings, as links name them.
    fn anchors(&self) -> Vec<String> {
        let anchor = |title: &str| {
            let kept = title
                .chars()
                .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
            kept.collect::<String>()
                .trim()
                .to_lowercase()
                .replace(' ', "-")
        };
        self.prose()
            .lines()
            .filter(|line| line.starts_with('#'))
            .map(anchor)
            .collect()
    }

    /// A script that does what a reader of the page would. What block `N` should show goes to the
    /// file `block.N`.
    fn script(&self) -> String {
        let (mut script, mut begun) = (String::new(), BTreeSet::new());
        for (number, block) in self.blocks().enumerate() {
            if let Some(command) = block.source() {
                script += &format!("{command} > block.{number}\n");
                continue;
            }
            let Block { info, body } = block;
            match info.split_once(" file=") {
                Some((_, file)) => {
                    let redirection = if begun.insert(file) { ">" } else { ">>" };
                    script += &format!("cat {redirection} {file} <<'END'\n{body}\nEND\n");
                }
                None if info == "sh" => {
                    let commands = body.replace("\\\n", "");
                    let kept = commands
                        .lines()
                        .filter(|line| !LEFT_OUT.iter().any(|part| line.contains(part)));
                    script.extend(kept.map(|line| format!("{line}\n")));
                }
                None if info == "console" => {
                    for shown in format!("\n{body}").split("\n$ ").skip(1) {
                        let (command, output) = shown.split_once('\n').unwrap();
                        script += &format!(
                            "{command} > printed\ndiff printed - >&2 <<'END'\n{output}\nEND\n"
                        );
                    }
                }
                None => {
                    let language = info.split(',').next().unwrap();
                    let is_known =
                        ["c", "mlir", "python", "rust", "text", "toml"].contains(&language);
                    assert!(
                        is_known,
                        "{} has a block in the language '{info}':\n{body}",
                        self.name()
                    );
                }
            }
        }
        script
    }

    /// The page as it should be, once its script has run in `folder`.
    fn with_outputs(&self, folder: &Folder) -> String {
        let mut parts: Vec<_> = self.text.split("\n```").map(String::from).collect();
        for (number, block) in self.blocks().enumerate() {
            if block.source().is_some() {
                let output = String::from_utf8(folder.read(&format!("block.{number}"))).unwrap();
                assert!(!output.is_empty(), "nothing is printed by {}", block.info);
                parts[2 * number + 1] = format!("{}\n{}", block.info, output.trim_end());
            }
        }
        parts.join("\n```")
    }
}

#[test]
fn the_commands_work() {
    let (fixtures, tools) = (
        root().join("tools/tenon/tests/fixtures/manual"),
        tenon_path().parent().unwrap(),
    );
    let path = format!("{}:{}", tools.display(), env::var("PATH").unwrap());
    let pages = Page::all();
    let scripts: Vec<_> = pages
        .iter()
        .map(|page| (page, page.script()))
        .filter(|(_, script)| !script.is_empty())
        .collect();
    assert!(scripts.len() >= 10);
    for (page, script) in scripts {
        let folder = Folder::new();
        for file in fs::read_dir(&fixtures).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path(file.file_name().to_str().unwrap())).unwrap();
        }
        let mut shell = folder
            .write(page.name(), format!(". ./start.sh\n{script}"))
            .program("bash", page.name());
        shell = shell
            .env("PATH", &path)
            .env("TENON", root())
            .env("BUILT", tools)
            .env("CARGO", env!("CARGO"));
        shell
            .env(
                "TENON_CUDA_LIBRARY",
                built("deps/libtenon_cuda_stand_in.so"),
            )
            .succeeds();

        let current = page.with_outputs(&folder);
        if current != page.text {
            assert!(
                env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always"),
                "{} is out of date; run this test with INSTA_UPDATE=always, and check that its prose still fits:\n{current}",
                page.name()
            );
            fs::write(&page.path, current).unwrap();
        }
    }
}

#[test]
fn the_links_lead_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let prose = page.prose();
        let links = prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            if !path.exists()
                || !(anchor.is_empty() || Page::read(&path).anchors().contains(&anchor.into()))
            {
                broken.push(format!("{}: {link}", page.name()));
            }
        }
        let folders = [
            "compiler/",
            "dev/",
            "docs/",
            "examples/",
            "hal-targets/",
            "lit-tests/",
            "plugins/",
            "runtime/",
            "tools/",
        ];
        let paths = prose
            .split('`')
            .skip(1)
            .step_by(2)
            .filter(|code| folders.iter().any(|folder| code.starts_with(folder)));
        let missing = paths.filter(|path| !root().join(path.split(' ').next().unwrap()).exists());
        broken.extend(missing.map(|path| format!("{}: {path}", page.name())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let docs = root().join("docs");
    let index = Page::read(&docs.join("README.md")).text;
    let pages = Page::all();
    let unlisted = pages
        .iter()
        .filter_map(|page| page.path.strip_prefix(&docs).ok()?.to_str())
        .filter(|path| !index.contains(&format!("({path})")));
    assert_eq!(unlisted.collect::<Vec<_>>(), ["README.md"]);
}

#[test]
fn every_flag_is_described_and_none_is_made_up() {
    let flags = |text: &str| -> BTreeSet<String> {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
        words
            .filter(|word| word.starts_with("--") && word.contains(char::is_lowercase))
            .map(String::from)
            .collect()
    };
    let folder = Folder::new();
    let help = |command| folder.tenon(&format!("{command} --help")).succeeds().out;
    let real = flags(
        &[
            "compile",
            "run",
            "bench",
            "inspect",
            "plugins",
            "plugins new",
        ]
        .map(help)
        .concat(),
    );
    let all: String = Page::all().iter().map(|page| &page.text[..]).collect();
    assert_eq!(real.difference(&flags(&all)).collect::<Vec<_>>(), [""; 0]);

    // A file of flags is read before the command line is parsed, so no help lists that one.
    let real = &real | &flags(&(help("opt") + " --flagfile"));
    let reference = ["docs/using/cli.md", "docs/using/running.md"]
        .map(|name| Page::read(&root().join(name)).prose())
        .concat();
    assert_eq!(
        flags(&reference).difference(&real).collect::<Vec<_>>(),
        [""; 0]
    );
}
