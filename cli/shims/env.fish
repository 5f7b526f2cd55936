# Made by `agent-trace enable`, and removed by `agent-trace disable`.

# Moves the shims to the front of PATH, and again whenever something else is put there.
function _agent_trace_shims_first --on-variable PATH
    set -l folders @SHIMS@
    test "$PATH[1]" = $folders[1]; and return
    for folder in $PATH
        test $folder = $folders[1]; or set -a folders $folder
    end
    set -x PATH $folders
end
_agent_trace_shims_first
