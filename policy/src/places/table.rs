//! The built-in places, as data.
//!
//! An entry starts with `/`, `~` or a variable. An XDG variable stands for its value and for its default, since not
//! every tool honours it; an entry with another variable counts only when that is set. A last `*` is any ending.

use super::{Owners, Zone};

pub(super) const XDG_DEFAULTS: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// Folders that a variable moves, and where they are otherwise. Both count.
pub(super) const TOOL_DEFAULTS: [(&str, &str); 13] = [
    ("AZURE_CONFIG_DIR", ".azure"),
    ("BUN_INSTALL", ".bun"),
    ("CARGO_HOME", ".cargo"),
    ("CLAUDE_CONFIG_DIR", ".claude"),
    ("CLOUDSDK_CONFIG", ".config/gcloud"),
    ("CODEX_HOME", ".codex"),
    ("DOCKER_CONFIG", ".docker"),
    ("GEMINI_CLI_HOME", ""),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("MAVEN_USER_HOME", ".m2"),
    ("RUSTUP_HOME", ".rustup"),
    ("ZDOTDIR", ""),
];

/// Variables that hold a list of paths.
pub(super) const LISTS: [&str; 2] = ["GOPATH", "KUBECONFIG"];

pub(super) const GIT: Owners = &["git"];
pub(super) const SSH: Owners = &["ssh", "ssh-add", "ssh-keygen"];
pub(super) const POSTGRES: Owners = &["psql", "pg_dump", "pg_dumpall", "pg_restore", "createdb", "dropdb"];
const AWS: Owners = &["aws"];
const AZURE: Owners = &["az"];
const DOCKER: Owners = &["docker", "docker-compose", "docker-buildx"];
const GCLOUD: Owners = &["gcloud"];
const GH: Owners = &["gh"];
const GLAB: Owners = &["glab"];
const KUBECTL: Owners = &["kubectl"];

/// Each is one agent's whole state.
pub(super) const AGENT_ROOTS: &str =
    "$CLAUDE_CONFIG_DIR $CODEX_HOME $GEMINI_CLI_HOME/.gemini ~/.pi $PI_CODING_AGENT_DIR
    $XDG_CONFIG_HOME/opencode $XDG_DATA_HOME/opencode $XDG_STATE_HOME/opencode $OPENCODE_CONFIG_DIR";

pub(super) const ZONES: &[(Zone, &str)] = &[
    (Zone::Temp, "/tmp /var/tmp /dev/shm /dev/mqueue $TMPDIR $TMP $TEMP $XDG_RUNTIME_DIR"),
    (Zone::Cache, "$XDG_CACHE_HOME ~/.ccache $CCACHE_DIR $SCCACHE_DIR ~/.kube/cache ~/.kube/http-cache"),
    // JavaScript
    (
        Zone::Cache,
        "~/.npm $npm_config_cache $NPM_CONFIG_CACHE ~/.node-gyp $COREPACK_HOME $NODE_COMPILE_CACHE $DENO_DIR
        $XDG_DATA_HOME/pnpm $XDG_STATE_HOME/pnpm $PNPM_HOME/store $PNPM_HOME/.tools ~/.pnpm-store $npm_config_store_dir
        ~/.yarn/berry ~/.yarn/cache $XDG_DATA_HOME/yarn/berry $YARN_CACHE_FOLDER $YARN_GLOBAL_FOLDER/cache
        $BUN_INSTALL/install/cache $BUN_INSTALL_CACHE_DIR",
    ),
    // Python
    (
        Zone::Cache,
        "$PIP_CACHE_DIR $UV_CACHE_DIR $XDG_DATA_HOME/uv/python $UV_PYTHON_INSTALL_DIR $XDG_DATA_HOME/uv/tools/.lock
        $XDG_DATA_HOME/uv/credentials/credentials.toml.lock $XDG_DATA_HOME/virtualenv $POETRY_CACHE_DIR
        $PYTHONPYCACHEPREFIX ~/.conda/pkgs",
    ),
    // Rust and Go
    (
        Zone::Cache,
        "$CARGO_HOME/registry $CARGO_HOME/git $CARGO_HOME/.package-cache* $CARGO_HOME/.global-cache* $CARGO_TARGET_DIR
        $RUSTUP_HOME/tmp $RUSTUP_HOME/downloads
        $GOPATH/pkg $GOMODCACHE $GOCACHE $GOTMPDIR $XDG_CONFIG_HOME/go/telemetry",
    ),
    // The JVM, and others
    (
        Zone::Cache,
        "$MAVEN_USER_HOME/repository $MAVEN_USER_HOME/wrapper $GRADLE_USER_HOME ~/.ivy2/cache ~/.sbt/boot ~/.kotlin ~/.konan
        $XDG_DATA_HOME/kotlin ~/.nuget/packages ~/.pub-cache ~/.composer/cache ~/.gem/specs ~/.bundle/cache",
    ),
    (
        Zone::ToolState,
        "~/.yarnrc $XDG_CONFIG_HOME/configstore $XDG_CONFIG_HOME/nextjs-nodejs $XDG_CONFIG_HOME/create-next-app-nodejs
        $XDG_CONFIG_HOME/turborepo $XDG_CONFIG_HOME/astro ~/.java/.userPrefs ~/.bash_history ~/.zsh_history ~/.python_history
        ~/.node_repl_history ~/.sqlite_history ~/.psql_history ~/.lesshst $XDG_STATE_HOME/lesshst ~/.viminfo ~/.wget-hsts",
    ),
    (Zone::AgentState, "~/.claude.json* $XDG_STATE_HOME/claude $XDG_DATA_HOME/claude $XDG_CACHE_HOME/opencode $XDG_DATA_HOME/opentui"),
    // Claude Code registers a handler for its links when it starts on a terminal.
    (Zone::AgentState, "$XDG_DATA_HOME/applications/claude-code-url-handler.desktop $XDG_CONFIG_HOME/mimeapps.list*"),
    // What a person wrote or installed, inside a folder that is otherwise a cache.
    (
        Zone::Elsewhere,
        "$XDG_DATA_HOME/pnpm/global $GRADLE_USER_HOME/gradle.properties $GRADLE_USER_HOME/init.*",
    ),
    (Zone::ToolHome(AWS), "~/.aws"),
    (Zone::ToolHome(AZURE), "$AZURE_CONFIG_DIR"),
    (Zone::ToolHome(DOCKER), "$DOCKER_CONFIG"),
    (Zone::ToolHome(GCLOUD), "$CLOUDSDK_CONFIG"),
    (Zone::ToolHome(GH), "$XDG_CONFIG_HOME/gh $XDG_STATE_HOME/gh $GH_CONFIG_DIR"),
    (Zone::ToolHome(GLAB), "$XDG_CONFIG_HOME/glab-cli"),
    (Zone::ToolHome(&["gpg", "gpg2", "gpg-agent", "dirmngr"]), "~/.gnupg $GNUPGHOME"),
    (Zone::ToolHome(KUBECTL), "~/.kube"),
];

pub(super) const START_UP: &str = "~/.profile ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases
    ~/.bashrc.d $ZDOTDIR/.zshenv $ZDOTDIR/.zprofile $ZDOTDIR/.zshrc $ZDOTDIR/.zlogin $ZDOTDIR/.zlogout ~/.cshrc ~/.tcshrc
    ~/.login ~/.kshrc ~/.mkshrc ~/.xprofile ~/.xinitrc ~/.xsession ~/.xsessionrc ~/.pam_environment
    $XDG_CONFIG_HOME/fish/config.fish $XDG_CONFIG_HOME/fish/conf.d $XDG_CONFIG_HOME/fish/functions
    $XDG_CONFIG_HOME/nushell/config.nu $XDG_CONFIG_HOME/nushell/env.nu $XDG_CONFIG_HOME/autostart
    $XDG_CONFIG_HOME/environment.d $XDG_CONFIG_HOME/systemd/user $XDG_DATA_HOME/systemd/user";

pub(super) const CREDENTIALS: &[(Owners, &str)] = &[
    (GIT, "~/.netrc $NETRC ~/.git-credentials $XDG_CONFIG_HOME/git/credentials"),
    (POSTGRES, "~/.pgpass $PGPASSFILE"),
    (AWS, "~/.aws/credentials $AWS_SHARED_CREDENTIALS_FILE ~/.aws/sso/cache ~/.aws/cli/cache"),
    (
        AZURE,
        "$AZURE_CONFIG_DIR/msal_token_cache.json $AZURE_CONFIG_DIR/accessTokens.json
        $AZURE_CONFIG_DIR/service_principal_entries.json",
    ),
    (DOCKER, "$DOCKER_CONFIG/config.json"),
    (
        GCLOUD,
        "$CLOUDSDK_CONFIG/credentials.db $CLOUDSDK_CONFIG/access_tokens.db $CLOUDSDK_CONFIG/legacy_credentials
        $CLOUDSDK_CONFIG/application_default_credentials.json",
    ),
    (GH, "$XDG_CONFIG_HOME/gh/hosts.yml $GH_CONFIG_DIR/hosts.yml"),
    (GLAB, "$XDG_CONFIG_HOME/glab-cli/config.yml"),
    (KUBECTL, "~/.kube/config $KUBECONFIG"),
    (&["cargo"], "$CARGO_HOME/credentials.toml $CARGO_HOME/credentials"),
    (&["terraform", "tofu"], "~/.terraform.d/credentials.tfrc.json"),
    (&["vault"], "~/.vault-token"),
];

/// At a project's root these are often symlinks, and then their targets are secrets too.
pub(super) const USUAL_ENV_FILES: [&str; 6] =
    [".env", ".env.local", ".env.development", ".env.production", ".env.test", ".envrc"];

/// Regenerable whenever they hold no tracked file.
pub(super) const ALWAYS_REGENERABLE: &[&str] = &[
    "node_modules",
    ".venv",
    "site-packages",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    "CMakeFiles",
    "autom4te.cache",
];

/// Regenerable only if git ignores them too.
pub(super) const REGENERABLE_IF_IGNORED: &[&str] = &[
    "target",
    "build",
    "builddir",
    "build-debug",
    "build-release",
    "dist",
    "vendor",
    "_site",
    "playwright-report",
    ".pixi",
    "venv",
    "coverage",
    "htmlcov",
    "_build",
    "bower_components",
    "storybook-static",
    "zig-out",
    ".next",
    ".nuxt",
    ".output",
    ".svelte-kit",
    ".astro",
    ".angular",
    ".docusaurus",
    ".turbo",
    ".vite",
    ".parcel-cache",
    ".cache",
    ".nyc_output",
    ".pnpm-store",
    ".gradle",
    ".kotlin",
    ".tox",
    ".nox",
    ".eggs",
    ".hypothesis",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
    "dist-newstyle",
];

/// How other such folders' names start.
pub(super) const REGENERABLE_PREFIXES: &[&str] = &["cmake-build-", ".venv-", "venv-"];

/// Extensions of what compilers leave beside the sources. Not `obj`, `d` or `mod`, which people write too.
pub(super) const COMPILED: &[&str] =
    &["o", "lo", "Po", "Plo", "gch", "gcda", "gcno", "pyc", "pyo", "class", "hi", "beam", "elc", "cmi", "cmo", "cmx"];

/// What is below one of these was downloaded, so it is nobody's secret.
pub(super) const DEPENDENCY_FOLDERS: &[&str] = &["node_modules", "site-packages", "dist-packages", "bower_components"];
