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

# An element of its own outlasts assignments to PROMPT_COMMAND. But bash exports no array, so a variable that the user
# exports stays a string, or becomes one again, with a call that a shell without our function passes over.
_agent_trace_at_prompt() {
    case "$(declare -p PROMPT_COMMAND 2>/dev/null) ${!PROMPT_COMMAND[*]}" in
    'declare -x '* | 'declare -ax '*' 0 100')
        set -- "${PROMPT_COMMAND-}" '! declare -F _agent_trace_shims_first >/dev/null || _agent_trace_shims_first'
        case $1 in *"$2"*) ;; *) set -- "$1"$'\n'"$2" ;; esac
        unset PROMPT_COMMAND
        export PROMPT_COMMAND="$1"
        ;;
    *) PROMPT_COMMAND[100]=_agent_trace_shims_first ;;
    esac
}

# Version managers and installers put their own folders first later on, so it is done again for each command.
case $- in *i*)
    if [ -n "${ZSH_VERSION-}" ]; then
        autoload -Uz add-zsh-hook && add-zsh-hook preexec _agent_trace_shims_first
    elif [ -n "${BASH_VERSION-}" ]; then
        _agent_trace_at_prompt
    fi
    ;;
esac
