# shellcheck shell=bash
# Commands and flags are read from the help, so they are never out of date.
_chorus() {
    local typed=${COMP_WORDS[COMP_CWORD]} words
    if ((COMP_CWORD == 1)) && [[ $typed != -* ]]; then
        words=$("$1" --help 2>/dev/null | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')
    elif [[ $typed == -* ]]; then
        words=$({ "$1" --help && ((COMP_CWORD > 1)) && "$1" "${COMP_WORDS[1]}" --help; } 2>/dev/null |
            grep -o -- '--[a-z][a-z-]*' | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$typed")
}
complete -o default -F _chorus chorus
