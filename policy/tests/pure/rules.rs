use agent_trace_policy::Verdict::{Allow, Ask, Deny};
use agent_trace_policy::{Action, Profile};

use crate::world::{Known, World, check, decide, process, with_action};

#[test]
fn flags_outrank_the_user_who_outranks_the_project() {
    let world = World {
        user_file: "rule = [{verdict = 'ask', ops = ['delete'], paths = ['a', 'b']},
            {verdict = 'allow', ops = ['all'], paths = ['b', 'c']}]",
        project_file: "[[rule]]\nverdict = 'deny'\nops = ['delete']\npaths = ['a', 'b', 'c', 'd', '~/.cache']",
        ..World::with_flags(&[(Allow, "delete:a"), (Allow, "delete:e"), (Deny, "delete:e/f")])
    };
    check(
        &world,
        "delete a => allow --allow=delete:a
        delete b => ask user:1
        delete c => allow user:2
        delete d own => deny project:1
        delete ~/.cache/x => deny
        delete e/f => deny",
    );
}

#[test]
fn a_rule_covers_what_amounts_to_its_op() {
    let flags = [(Deny, "delete:*.md"), (Deny, "write:ro"), (Ask, "read:private"), (Deny, "delete:data/raw")];
    check(
        &World::with_flags(&flags),
        "rename notes.md notes.txt => deny
        replace new notes.md own => deny
        write notes.md => allow
        replace new ro own => deny
        link ro other => deny
        update private => ask
        rename private public => ask
        rename private/a private/b => allow
        rename data/ elsewhere => deny
        delete data/ => allow
        delete /tmp/x from=notes.md => deny",
    );
}

#[test]
fn a_projects_file_loosens_nothing_through_a_symlink() {
    let project_file = "[[rule]]\nverdict = 'allow'\nops = ['all']\npaths = ['.', 'out/a', '.env']";
    let symlinks = vec![("out", "~/other"), (".env", "~/.ssh/id_rsa"), ("~/.bashrc", "bashrc")];
    check(
        &World { project_file, symlinks, ..World::default() },
        "read web/.env => allow project:1
        delete ~/other/a => ask
        read ~/.ssh/id_rsa via=.env => ask
        write bashrc => ask
        exec git push -f => ask",
    );
}

#[test]
fn an_allowed_name_does_not_open_what_a_new_symlink_leads_to() {
    let world = World {
        symlinks: vec![("data", "/srv/data")],
        ..World::with_flags(&[(Allow, "read:.env"), (Allow, "all:data/x")])
    };
    check(&world, "read ~/.ssh/id_rsa via=.env => ask\nread plain via=.env => allow\ndelete /srv/data/x => allow");
}

#[test]
fn commands_pass_to_descendants_and_programs_do_not() {
    let project_file =
        "rule = [{verdict = 'allow', ops = ['read'], paths = ['.env'], commands = ['npm test*', 'pytest']},
        {verdict = 'allow', ops = ['read'], paths = ['b.env'], programs = ['node']}]";
    check(
        &World { project_file, ..World::default() },
        "read .env by node jest < sh -c jest < /usr/bin/npm test -- x => allow
        read .env by node /usr/bin/npm test => allow
        read .env by python3.12 -m pytest -x => allow
        read .env by cat .env < sh -c 'npm test; cat .env' => ask
        read .env by echo npm test => ask
        read b.env by node x => allow
        read b.env by cat < node x => ask",
    );
}

#[test]
fn only_narrows_changes_to_old_project_files() {
    let project_file = "[[rule]]\nverdict = 'allow'\nops = ['write']\npaths = ['**']";
    check(
        &World { only: vec!["src".into()], project_file, ..World::with_flags(&[(Allow, "write:extra")]) },
        "write src/a.c => allow
        write notes.md => ask only
        replace src/a.c notes.md => ask
        read notes.md => allow
        write extra => allow
        create new.md => allow
        delete new.md own => allow
        delete node_modules/x => allow
        delete .git/index by git commit => allow
        delete /tmp/x => allow",
    );
}

#[test]
fn the_printed_rule_lifts_the_whole_call() {
    let calls = [
        "delete ~/other/a",
        "replace ~/other/a ~/.bashrc",
        "exchange ~/other/a .env",
        "update .env",
        "write ~/other/plain via=.env",
        "delete /tmp/x from=~/other/a",
        "link ~/other/[a]* ~/.ssh/b",
        "chmod notes.md 777",
        "delete ~/proj/",
    ];
    let policy = World::default().policy();
    for call in calls {
        let refused = decide(&policy, call);
        assert_eq!(refused.verdict, Ask, "{call}");
        let rule = with_action(call, |action| policy.allow_rule(action, &refused, None)).unwrap();
        let lifted =
            World { flags: rule.values().into_iter().map(|value| (Allow, value)).collect(), ..World::default() };
        assert_eq!(decide(&lifted.policy(), call).verdict, Allow, "{call} with {}", rule.flag());
        assert_eq!(decide(&lifted.policy(), "delete ~/other/b").verdict, Ask, "{call} with {}", rule.flag());
    }
}

#[test]
fn no_rule_is_offered_where_none_would_help() {
    let policy = World::with_flags(&[(Deny, "delete:a")]).policy();
    for call in ["delete a", "create agent-trace.toml"] {
        assert_eq!(with_action(call, |action| policy.allow_rule(action, &decide(&policy, call), None)), None);
    }
}

#[test]
fn listening_on_all_interfaces_asks_when_careful() {
    let verdict = |world: &World, all_interfaces| {
        world.policy().decide(&Action::Listen { all_interfaces }, &process("server"), &Known).unwrap().verdict
    };
    let careful = |flags| World { profile: Some(Profile::Careful), ..World::with_flags(flags) };
    assert_eq!(verdict(&World::default(), true), Allow);
    assert_eq!((verdict(&careful(&[]), true), verdict(&careful(&[]), false)), (Ask, Allow));
    assert_eq!(verdict(&careful(&[(Allow, "listen:all-interfaces")]), true), Allow);
    assert_eq!(verdict(&careful(&[(Deny, "listen")]), false), Deny);
}

#[test]
fn a_restricted_command_may_have_more_arguments_and_an_allowed_one_may_not() {
    let flags = [(Deny, "exec:npm publish"), (Ask, "exec:git fetch"), (Allow, "exec:git push -f")];
    let user_file = "rule = [{verdict = 'deny', ops = ['write'], paths = ['a'], commands = ['npm test']}]";
    check(
        &World { user_file, ..World::with_flags(&flags) },
        "exec npm publish => deny
        exec npm publish --tag next => deny
        exec npm publisher => allow
        exec git -C x fetch origin => ask
        exec git push -f => allow
        exec git push -f origin main => ask force-push
        write a by npm test -- x => deny",
    );
}

#[test]
fn a_restriction_that_misses_its_aim_says_why() {
    let warning =
        |verdict, flag| agent_trace_policy::Rule::from_flag(verdict, flag, crate::world::anchors()).unwrap().warning();
    for (flag, cause) in [
        ("write:{./a.txt,./x}", "inside braces"),
        ("write:{x,~/p/a.txt}", "inside braces"),
        ("write:{/etc/a,x}", "inside braces"),
        ("write:src/{../a,b}", "inside braces"),
        ("write:a\nb", "line break"),
        ("write:a\r", "line break"),
        ("exec:git push\n", "line break"),
        ("write:src,a.txt", "comma"),
        ("write:src/m.{h, c}", "space"),
        ("write:src/m.{h ,c}", "space"),
        ("write: src", "space"),
        ("write:src/{", "never closed"),
        ("write:src/a}", "closes nothing"),
        ("write:{{a,b},c}", "plain text"),
    ] {
        assert!(warning(Deny, flag).is_some_and(|it| it.contains(cause) && !it.contains(['\n', '\r'])), "{flag}");
        assert_eq!(warning(Allow, flag), None);
    }
    for flag in [
        "write:./{a,b{c,d}}",
        "write:src{/a,/b}",
        "write:{.env,.git}",
        "write:{{name}}/é b ",
        "write:a\\,b\\{\\x0a",
        "write:{a,\\ b}",
        "write:a[,{]",
        "exec:echo a, {",
    ] {
        assert_eq!(warning(Deny, flag), None);
    }
}
