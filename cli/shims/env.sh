# shellcheck shell=bash
# Made by `agent-trace enable`, and removed by `agent-trace disable`. For sh, bash and zsh.

# Moves the shims to the front of PATH. It sets no other variable.
_agent_trace_shims_first() {
    set -- @SHIMS@ ":${PATH-}:"
    case $2 in ":$1:"*) return 0 ;; esac
    while [ "${2#*":$1:"}" != "$2" ]; do
        set -- "$1" "${2%%":$1:"*}:${2#*":$1:"}"
    done
    export PATH="$1${2%:}"
}
_agent_trace_shims_first

# Version managers and installers put their own folders first later on, so it is done again for each command.
case $- in *i*)
    if [ -n "${ZSH_VERSION-}" ]; then
        autoload -Uz add-zsh-hook && add-zsh-hook preexec _agent_trace_shims_first
    elif [ -n "${BASH_VERSION-}" ]; then
        # An element of its own outlasts assignments to the variable.
        PROMPT_COMMAND[100]=_agent_trace_shims_first
    fi
    ;;
esac
