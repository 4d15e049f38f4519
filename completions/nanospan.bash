# bash completion for nanospan, which itself says what can come next.
# shellcheck shell=bash

# Takes the caller's `cur` and `answer`.
_nanospan_offer_words() {
    local candidate
    for candidate in "${answer[@]:1}"; do
        [[ $candidate != "$cur"* ]] || COMPREPLY+=("${candidate%%$'\t'*}")
    done
}

# Without the package bash-completion, all but nanospan's own words complete as files.
_nanospan_unaided() {
    local cur=${COMP_WORDS[COMP_CWORD]} answer
    mapfile -t answer < <("${1/#\~\//$HOME/}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    if [[ ${answer[0]-} == words ]]; then _nanospan_offer_words; else compopt -o default; fi
}

_nanospan() {
    if ! declare -F _init_completion >/dev/null; then
        _nanospan_unaided "$1"
        return
    fi
    # shellcheck disable=SC2034 # _init_completion sets them all.
    local cur prev words cword split program answer
    _init_completion -s -n : || return
    program=${words[0]}
    __expand_tilde_by_ref program
    mapfile -t answer < <("$program" --complete "${words[@]:1:cword}" 2>/dev/null)
    case ${answer[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
    pids) _pids ;;
    command\ *)
        # COMP_WORDS is also split at each = and :, so the command may start later there.
        local before offset=0 seen=
        printf -v before %s "${words[@]:0:${answer[0]#* }+1}"
        while ((${#seen} < ${#before} && offset < COMP_CWORD)); do
            seen+=${COMP_WORDS[offset++]}
        done
        _command_offset "$offset"
        ;;
    words) _nanospan_offer_words ;;
    esac
}

complete -F _nanospan nanospan
