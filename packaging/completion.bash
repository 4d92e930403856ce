# shellcheck shell=bash
# Completes baton and batond. Commands and options come from the program's own --help.

# _baton_options HELP: a line for each option, with the name of its value if it takes one.
_baton_options() {
    sed -En -e 's/^ +(-[a-z]), (--[a-z-]+)( [A-Z]+)?.*/\1\3\n\2\3/p;t' \
        -e 's/^ {2,6}(--?[a-z][a-z-]*)( [A-Z:]+)?( .*)?$/\1\2/p' <<<"$1"
}

_baton_value_of() {
    _baton_options "$1" | awk -v option="$2" '$1 == option { print $2; exit }'
}

_baton_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

_baton_offer_files() {
    compopt -o filenames 2>/dev/null
    _baton_offer -f
}

# _baton_operand HELP COUNT: completes the operand that follows COUNT others.
_baton_operand() {
    local operands
    operands=$(sed -n '1s/.*\[OPTION\.\.\.\] *//p' <<<"$1")
    case $2:$operands in
    0:NAME*CMD*) ;;
    0:*CMD* | 1:NAME*CMD*) _baton_offer -c ;;
    *CMD* | 0:FILE*) _baton_offer_files ;;
    0:*) _baton_offer -W "$(grep -Eo '\b[a-z]+\b' <<<"$operands")" ;;
    esac
}

_baton() {
    local program=${1/#\~\//$HOME/} current=$2 help word value='' command='' operands=0 ended=''
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return 0
    # Bash makes three words of --name=value.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -n $value ]]; then
            [[ $word == = ]] || value=''
        elif [[ -z $ended && $word == -- ]]; then
            ended=yes
        elif [[ -z $ended && $word == -?* ]]; then
            value=$(_baton_value_of "$help" "$word")
        elif [[ -z $command ]]; then
            command=$word
            help=$("$program" "$command" --help 2>/dev/null) || return 0
        else
            operands=$((operands + 1))
        fi
    done

    if [[ -n $value ]]; then
        [[ $value != F && $value != FILE ]] || _baton_offer_files
    elif [[ -z $ended && $current == -* || $program == *batond ]]; then
        _baton_offer -W "$(_baton_options "$help" | cut -d ' ' -f 1)"
    elif [[ -z $command ]]; then
        _baton_offer -W "$(sed -En '/^Commands:/,/^$/s/^  ([a-z-]+).*/\1/p' <<<"$help")"
    else
        _baton_operand "$help" "$operands"
    fi
}

complete -F _baton baton batond
