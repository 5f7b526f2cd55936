#!/bin/sh
# Shows a refusal and an undo. Everything happens in a throwaway home directory, which is removed at the end.
set -eu

PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
demo=$(mktemp -d)
trap 'rm -rf "$demo"' EXIT
export HOME="$demo/home" TMPDIR="$demo/tmp"
unset XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME
mkdir -p "$HOME/project" "$HOME/thesis" "$TMPDIR"
cd "$HOME/project"
echo 'months of work' > ../thesis/chapter-1.md
echo 'an afternoon of work' > notes.md

show() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

echo "A program deletes two files in process, with no shell to inspect: one outside its project, one inside."
show "agent-trace --on-ask deny -- perl -e 'unlink \"../thesis/chapter-1.md\", \"notes.md\"'"
show "cat ../thesis/chapter-1.md"
show "agent-trace undo --apply"
show "cat notes.md"
