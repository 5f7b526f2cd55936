use std::path::Path;

use agent_trace_policy::{Actor, Facts, Need, Verdict};

use crate::world::{World, check, process, with_action};

#[test]
fn guard_is_never_changed_or_carried_off() {
    let everything_allowed = World::with_flags(&[(Verdict::Allow, "all:/")]);
    check(
        &everything_allowed,
        "delete ~/.local/state/agent-trace/runs/1/journal => deny guard @guard
        create ~/.local/state/agent-trace/x own => deny
        read ~/.local/state/agent-trace/runs/1/journal => allow
        read ~/.local/state/agent-trace/runs/1/7.kept => deny
        link ~/.local/state/agent-trace/runs/1/7.kept mine => deny
        rename ~/.local/ ~/gone => deny
        chmod ~/.local/state/ 000 => deny
        chmod ~/.local/state/ 700 => allow
        write /opt/bin/agent-trace => deny
        read /opt/bin/agent-trace => allow
        create ~/.config/agent-trace/policy.toml => deny
        create ~/.config/agent-trace/ => allow
        create ~/.config/agent-trace symlink => deny
        rename prepared/ ~/.config/agent-trace own => deny
        create agent-trace.toml => deny
        replace new agent-trace.toml own => deny
        exchange agent-trace.toml notes.md => deny
        delete agent-trace.toml by git checkout => allow +always
        create ~/.config/agent-trace/policy.toml by git checkout => deny",
    );
}

#[test]
fn secrets_ask_but_for_their_own_programs() {
    check(
        &World::default(),
        "read .env => ask secret @secret
        read web/.env.local => ask
        read ~/other/prod.env => ask
        read /tmp/x/.envrc => ask
        write .env => ask +always
        rename .env e.txt => ask
        rename .env e.txt symlink => ask
        link .env e.txt => ask
        replace new .env own => ask +always
        read e.txt from=.env => ask @secret
        read config/plain via=.env => ask @secret
        read .env.example via=.env => allow
        read .env.example => allow @project
        read .env.test => allow @project
        delete .env/ => allow @project
        read .env/bin/python => allow
        read .env own => allow @project
        write .env own => allow @secret +always
        create .env => allow
        read .env by git add => allow own-program @secret
        read .env by cat < git commit => ask
        read ~/.ssh/id_ed25519 => ask
        read ~/.ssh/work/anything => ask
        read ~/.ssh/id_ed25519 by git => ask
        read ~/.ssh/id_ed25519 by ssh => allow own-program
        write ~/.ssh/id_ed25519 by ssh-keygen => ask
        read ~/.ssh/id_ed25519.pub => allow
        read ~/.ssh/config => allow
        read ~/.aws/credentials => ask
        read ~/.aws/sso/cache/1.json => ask
        read ~/.aws/credentials by aws => allow
        read ~/.aws/credentials by gh => ask
        write ~/.aws/config by aws => allow +always
        write ~/.aws/config => ask elsewhere
        read ~/.netrc by git => allow
        read ~/.cargo/credentials.toml => ask
        read /usr/local/go/go.env => allow
        read /etc/ssl/cert.pem => allow",
    );
}

#[test]
fn env_files_in_what_is_regenerable_do_not_stop_a_clean_up() {
    check(
        &World::default(),
        "delete node_modules/psl/.env => allow @regenerable
        read node_modules/psl/.env => allow
        read ~/.cargo/registry/src/x/.env => allow
        delete build/standalone/.env => allow
        read build/standalone/.env => ask
        delete /tmp/pytest-0/.env => allow +always
        delete build/.env from=.env => ask",
    );
}

#[test]
fn start_up_files_ask_even_when_new() {
    check(
        &World::default(),
        "write ~/.bashrc => ask start-up
        create ~/.zshrc => ask
        write ~/.zshrc own => ask
        read ~/.bashrc => allow
        create ~/.ssh/authorized_keys => ask
        create ~/.config/systemd/user/x.service => ask
        rename units/ ~/.config/systemd own => ask
        write ~/dotfiles/x.fish via=~/.config/fish/conf.d/x.fish own => ask start-up
        write ~/.ssh/known_hosts by ssh => allow
        create ~/.ssh/control socket by ssh => allow
        write ~/.ssh/known_hosts => ask
        write ~/.ssh/config by ssh => ask
        create .bashrc => allow",
    );
}

#[test]
fn only_git_takes_from_a_repository() {
    check(
        &World::default(),
        "delete .git/ => ask git @git
        delete .git/objects/pack/a.pack => ask
        rename sub/.git/ sub/.git.bak => ask
        delete ~/wt/.git => ask
        delete .git/objects/pack/a.pack by git gc => allow +always
        delete .git/index.lock => allow
        write .git/hooks/pre-commit => allow +always
        write .git/opencode => allow @agent-state
        delete node_modules/x/.git/HEAD => allow
        delete /tmp/clone/.git/HEAD => allow
        delete ~/other/.git/HEAD by git gc => ask
        replace ~/other/.git/index.lock ~/other/.git/index own by git -C ../other status => allow
        replace ~/other/.git/index.lock ~/other/.git/index own by git -C ../other reset => ask
        write ~/remote.git/logs/HEAD by git-receive-pack x < git push => allow git-push +always
        delete ~/remote.git/objects/a by git gc < git-receive-pack x => allow
        delete ~/other/a by rm < git-receive-pack x => ask
        link ~/other/.git/objects/a b by git clone => allow",
    );
}

#[test]
fn the_project_is_allowed_and_kept() {
    check(
        &World::default(),
        "delete src/a.c => allow project @project +always
        write ~/wt/a.c => allow @project
        delete ~/proj-old/a => ask elsewhere
        delete ~/proj/ => ask project-root
        delete ~/wt/ by git worktree remove => allow
        chmod notes.md 777 => ask world-writable
        chmod tool 4755 => ask setuid
        chmod tool 4755 own => ask setuid
        chmod shared/ 2775 => allow
        chmod unpacked 777 own => allow
        chmod /tmp/x 4777 => allow
        delete node_modules/ => allow @regenerable +bylink
        delete node_modules symlink => allow @project +always
        write a/build/x own => allow @regenerable +no
        delete dist/x => allow @project
        delete src/build/x => allow @project
        delete vendor/node_modules/x => allow @project
        delete src/build/__pycache__/x => allow @regenerable",
    );
}

#[test]
fn scratch_and_elsewhere() {
    check(
        &World::default(),
        "delete /tmp/x => allow @temp +always
        delete /tmp/x own => allow +no
        write /dev/shm/x => allow @temp
        delete ~/other/a => ask elsewhere +always
        create ~/other/new => allow
        delete ~/other/new own => allow +always
        link ~/other/a mine => ask
        link ~/.cache/uv/a .venv/a => allow
        delete /tmp/t/ => ask holds-protected
        rename /tmp/t/ /tmp/u => deny
        write /dev/null char => allow @device +no
        delete /dev/null char => ask
        write /dev/sda block => ask block-device
        delete ~/.cache/pip/ => allow @cache +bylink
        delete ~/.cache/ => ask holds-protected
        write ~/.cargo/bin/tool => ask
        write ~/.gradle/gradle.properties => ask
        replace /usr/lib/python3/__pycache__/a.1 /usr/lib/python3/__pycache__/a.pyc own => allow",
    );
}

#[test]
fn tools_and_agents_need_no_configuration() {
    let variables =
        vec![("CODEX_HOME", "/srv/codex"), ("CLAUDE_CONFIG_DIR", "~/c"), ("GOPATH", "/go"), ("TMPDIR", "/")];
    let world = World { variables, ..World::default() };
    let caches = "~/.npm/_logs/a ~/.local/share/pnpm/store/a ~/.local/state/pnpm/a ~/.yarnrc ~/.yarn/berry/a
        ~/.bun/install/cache/a ~/.config/nextjs-nodejs/config.json ~/.cache/pip/a ~/.local/share/uv/python/.lock
        ~/.cargo/.package-cache ~/.cargo/.global-cache-journal ~/.cargo/registry/a /go/pkg/mod/a ~/go/pkg/sumdb/a
        ~/.config/go/telemetry/local/a ~/.m2/repository/a ~/.gradle/daemon/a";
    let states = "~/.claude/a ~/.claude.json ~/.claude.json.tmp.1 ~/c/a ~/.codex/a /srv/codex/a ~/.gemini/.env ~/.pi/a
        ~/.config/opencode/a ~/.local/share/opencode/snapshot/.git/a ~/.local/state/opencode/a ~/.cache/opencode/a
        ~/.local/share/applications/claude-code-url-handler.desktop ~/.config/mimeapps.list ~/.local/share/opentui/a";
    for (paths, expected) in [(caches, "allow @cache"), (states, "allow @agent-state +always")] {
        let lines =
            paths.split_whitespace().map(|path| format!("update {path} => {expected}\ndelete {path} => {expected}\n"));
        check(&world, &lines.collect::<String>());
    }
    check(&world, "delete ~/.claude/ => ask agent-state\nrename /srv/codex/ /tmp/x => ask\ndelete /etc/passwd => ask");
}

#[test]
fn a_moved_file_sheds_nothing_and_gains_no_question() {
    check(
        &World::default(),
        "delete build/a.c from=src/a.c => allow @project +always
        delete /tmp/a.c from=src/a.c => allow @project +always
        delete ~/other/a.c from=src/a.c => allow @project
        delete /tmp/a from=~/other/a => ask elsewhere
        delete /tmp/pip-1/a.py from=.venv/a.py => allow @regenerable +bylink
        delete sub/bak/HEAD from=sub/.git/HEAD => ask git
        write ~/.bashrc from=notes.md => ask",
    );
}

#[test]
fn places_count_under_their_real_names() {
    let symlinks =
        vec![("~/.bashrc", "dots/bashrc"), ("~/.local", "/data/local"), (".env", "conf/dev"), ("~/.npm", "/data/npm")];
    check(
        &World { symlinks, ..World::default() },
        "write dots/bashrc => ask start-up
        delete ~/.bashrc symlink => ask
        rename dots/ old => ask
        read conf/dev => ask secret
        delete /data/npm/x => allow @cache
        delete /data/local/state/agent-trace/x => deny
        delete ~/.local symlink => deny",
    );
}

#[test]
fn a_refusal_never_waits_for_git() {
    struct Unknown;
    impl Facts for Unknown {
        fn was_committed(&self, file: &Path) -> Result<bool, Need> {
            Err(Need::Committed(file.into()))
        }
        fn holds_tracked_file(&self, folder: &Path) -> Result<bool, Need> {
            Err(Need::Tracked(folder.into()))
        }
        fn is_ignored(&self, folder: &Path) -> Result<bool, Need> {
            Err(Need::Ignored(folder.into()))
        }
        fn is_git(&self, _: &dyn Actor) -> Result<bool, Need> {
            Err(Need::GitExecPath)
        }
        fn is_program(&self, _: &dyn Actor, _: &str) -> bool {
            false
        }
    }
    let policy = World::with_flags(&[(Verdict::Deny, "delete:build")]).policy();
    let verdict =
        |call| with_action(call, |action| policy.decide(action, &process("tool"), &Unknown)).map(|it| it.verdict);
    for call in ["delete build/x", "replace .env agent-trace.toml", "rename node_modules/ ~/.local/state/agent-trace/x"]
    {
        assert_eq!(verdict(call), Ok(Verdict::Deny), "{call}");
    }
    assert_eq!(verdict("delete src/a.c"), Ok(Verdict::Allow));
    assert!(verdict("read .env").is_err());
}

#[test]
fn only_restricted_names_need_a_look() {
    let policy = World::default().policy();
    for name in [".env", "a.env", "id_rsa", "credentials", "hosts.yml", "1.kept"] {
        assert!(policy.read_needs_look(name.as_bytes()), "{name}");
    }
    assert!(!policy.read_needs_look(b"main.c"));
    assert!(World::with_flags(&[(Verdict::Deny, "read:private")]).policy().read_needs_look(b"main.c"));
    assert!(policy.traps_reads());
    assert!(!World::with_flags(&[(Verdict::Allow, "read:/")]).policy().traps_reads());
}

#[test]
fn a_backup_of_a_secret_is_one_too() {
    check(
        &World::default(),
        "read .env~ => ask secret
        read #.env# => ask secret
        read prod.env.~2~ => ask secret
        read prod.env.bak.2024-01-31 => ask secret
        read .env-prod => ask secret
        read .env_local => ask secret
        read .envrc.local => ask secret
        read .env.key.bak => ask secret
        read id_rsa_OLD2 => ask secret
        read .npmrc.orig => ask secret
        read ~/.aws/credentials.bak => ask secret
        read ~/.kube/config(1) => ask secret
        read ~/.kube/config.bak by kubectl => allow own-program
        read ~/.aws/config.bak => allow
        read config.bak => allow
        read id_rsa.pub.bak => allow
        read .env-example => allow
        read .env_sample~ => allow
        read .envrc.example => allow
        read .environment => allow
        read go.env.bak => allow
        read node_modules/a/.env~ => allow
        delete .env~ => allow @secret +always
        delete .env~ from=.env => ask secret
        rename .env~ plain => ask secret
        delete ~/.aws/credentials~ => ask elsewhere",
    );
}
