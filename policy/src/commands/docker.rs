//! Docker and its look-alikes. Their daemon does the work unseen, so the command line is all there is to go by.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use super::{Arguments, Risk, database, launcher};

pub(super) fn risk(tool: &str, words: &[OsString]) -> Option<Risk> {
    let (mut group, valued) = match tool {
        "docker" | "podman" | "nerdctl" => ("", "-H --host -c --context --config -l --log-level --url -n --namespace"),
        "docker-compose" | "podman-compose" => ("compose", COMPOSE_VALUED),
        _ => return None,
    };
    let mut leading = Arguments::parse_leading(words, valued);
    if let Some(found) =
        ["compose", "container", "volume", "system"].iter().find(|it| leading.words().first() == Some(it))
    {
        group = found;
        leading = Arguments::parse_leading(leading.operands.get(1..)?, COMPOSE_VALUED);
    }
    let (command, rest) = leading.operands.split_first()?;
    if command == "exec" || command == "run" {
        return risk_inside_container(rest);
    }
    let arguments = Arguments::parse(rest, "-t --timeout --filter --rmi");
    let removes_volumes = match (group, command.to_str()?) {
        ("volume", "rm" | "remove" | "prune") | ("system", "reset") => true,
        ("system", "prune") => arguments.has("--volumes"),
        ("compose", "down" | "rm") | ("" | "container", "rm") => arguments.has("-v --volumes --volume"),
        _ => false,
    };
    let only_looks = [&leading, &arguments].iter().any(|it| it.has("-h --help --dry-run"));
    (removes_volumes && !only_looks).then_some(Risk::DockerVolumes)
}

const COMPOSE_VALUED: &str =
    "-f --file -p --project-name --project-directory --profile --env-file --ansi --parallel --progress";

/// `docker exec db psql -c …`: what follows the options and the container's name.
fn risk_inside_container(words: &[OsString]) -> Option<Risk> {
    let valued = "-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name --network --entrypoint
        --index -l --label --mount --platform -m --memory";
    let arguments = Arguments::parse_leading(words, valued);
    launcher::layers(arguments.operands.get(1..)?).find_map(|argv| {
        let (program, words) = argv.split_first()?;
        database::risk(std::str::from_utf8(launcher::tool_name(program.as_bytes())).ok()?, words)
    })
}
