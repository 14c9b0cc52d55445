# shellcheck shell=bash disable=SC2034,SC2207
# Completion for bash-completion.
_pgcarpool() {
    local cur prev words cword split
    _init_completion -s || return
    if [[ $prev == -u || $prev == --user ]]; then
        COMPREPLY=($(compgen -u -- "$cur"))
    elif [[ $cur == -* ]]; then
        COMPREPLY=($(compgen -W "$(_parse_help "$1")" -- "$cur"))
        [[ ${COMPREPLY-} != *= ]] || compopt -o nospace
    else
        _filedir '@(ini|yaml|yml)'
    fi
}
complete -F _pgcarpool pgcarpool
