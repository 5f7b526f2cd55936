//! The work whose overhead is measured, and the projects that it runs in.

pub struct Suite {
    pub name: &'static str,
    /// Fills the project.
    pub setup: &'static str,
    pub workloads: &'static [Workload],
}

pub struct Workload {
    pub name: &'static str,
    /// Run unguarded and untimed before each turn. Nothing syncs the disk after it, as nothing would in real work.
    pub prepare: &'static str,
    pub script: &'static str,
    pub turns: usize,
    /// The most that agent-trace should take, as a multiple of the floor's time.
    pub goal: f64,
}

const fn workload(name: &'static str, goal: f64, prepare: &'static str, script: &'static str) -> Workload {
    Workload { name, prepare, script, turns: 11, goal }
}

pub const MADE: Suite = Suite {
    name: "made",
    setup: r#"
load fill lib/most 19500; load fill lib/generated 500
load fill node_modules 4000; tar cf ../packages.tar node_modules
mkdir c; for n in $(seq 25); do
  printf '#include <stdio.h>\n#include <stdlib.h>\nint f%s(char *s) { return puts(s); }\n' $n > c/$n.c
done
git add -A; git -c gc.auto=0 commit -qm more"#,
    workloads: &[
        Workload { turns: 77, ..workload("start and stop", 2.5, "", "true") },
        workload("compile 25 C files", 1.1, "rm -f c/*.o", "cd c; cc -O2 -c *.c"),
        workload("`grep -r`, 20,000 files", 1.3, "", "grep -rc 'of file' lib"),
        workload("unpack 4,000 files into `node_modules`", 1.5, "rm -rf node_modules", "tar xf ../packages.tar"),
        workload("delete those 4,000 files", 1.7, "rm -rf node_modules; tar xf ../packages.tar", "rm -r node_modules"),
        workload(
            "overwrite 500 tracked files",
            2.0,
            "git checkout -q lib",
            "for file in lib/generated/*/*; do echo new > $file; done",
        ),
    ],
};

/// Run once outside the fixture, with the user's own settings for the registries.
pub const DOWNLOAD: &str = r#"
npm init -y > /dev/null
npm install --silent --no-audit --no-fund --cache npm-cache \
  date-fns@3.6 eslint@9.14 express@4.21 lodash@4.17 rxjs@7.8 typescript@5.6
rm -r node_modules
# Offline, npm finds a package in its cache only if the lock file gives it some address.
jq '(.packages[] | select(.integrity)).resolved = "http://localhost/unused.tgz"' package-lock.json > lock
mv lock package-lock.json
python3 -m pip download --quiet --dest wheels django==5.1.3 pip==24.3.1 pytest==8.3.3"#;

/// Finds what [`DOWNLOAD`] made in `~/packages`.
pub const REAL: Suite = Suite {
    name: "real",
    setup: r#"
cp ~/packages/package*.json .; mv ~/packages/npm-cache ~/.npm; printf '.venv/\n__pycache__/\n' >> .gitignore
printf '%s\n' offline=true audit=false fund=false update-notifier=false loglevel=silent > ~/.npmrc
mv ~/packages/wheels/pip-*.whl ~/pip.whl
echo 'exec python3 ~/pip.whl/pip -q install --no-index -f ~/packages/wheels -t .venv "$@"' > ~/pip
npm ci; sh ~/pip django pytest; PYTHONPATH=.venv python3 -m django startproject shop .
git add -A; git commit -qm packages
git checkout -qb vendored; cp -r node_modules/rxjs lib; git add -A; git -c gc.auto=0 commit -qm vendored"#,
    workloads: &[
        workload("`npm ci`", 1.15, "", "npm ci"),
        workload("`pip install` of Django and pytest", 1.1, "rm -r .venv", "sh ~/pip django pytest"),
        workload("Django's migrations", 1.1, "rm -f db.sqlite3", "PYTHONPATH=.venv python3 manage.py migrate"),
        workload("`git checkout`, there and back", 1.4, "", "git checkout -q main; git checkout -q vendored"),
        Workload { turns: 33, ..workload("ripgrep, in parallel", 1.2, "", "rg -uu -c Observable node_modules lib") },
    ],
};
