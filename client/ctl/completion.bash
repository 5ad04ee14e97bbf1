# Completion of gpuarbctl and gpuarbd, for bash. Commands and options come from their --help.

# Offers the lines of standard input that begin with $1. The lines are quoted and never expanded,
# because other users choose the names of queues.
_gpuarb_offer() {
    local line

    while IFS= read -r line; do
        printf -v line %q "$line"
        [[ $line == "$1"* ]] && COMPREPLY+=("$line")
    done
    return 0
}

# Lists the names in these parts of the status of the daemon that the command line names.
_gpuarb_names() {
    "$program" status --json ${socket:+--socket "$socket"} 2>/dev/null |
        sed -n '/^  "\('"$1"'\)": \[$/,/^  \]/s/^      "name": "\([^\\]*\)",$/\1/p' | sort -u
}

_gpuarb_value() {
    case $1 in
    --backend) _gpuarb_offer "$word" < <(printf '%s\n' auto hip cuda cpu) ;;
    --policy) _gpuarb_offer "$word" < <(sed -n '/^  --policy /{s/.*: //;y/ /\n/;p}' <<<"$help") ;;
    --class) _gpuarb_offer "$word" < <(_gpuarb_names classes) ;;
    --tenant) _gpuarb_offer "$word" < <(_gpuarb_names tenants) ;;
    --on-late) _gpuarb_offer "$word" < <(printf '%s\n' run skip) ;;
    --by) _gpuarb_offer "$word" < <(printf '%s\n' tenant class queue) ;;
    --loops) _gpuarb_offer "$word" < <(printf '%s\n' auto open closed) ;;
    *) [[ $help =~ \ $1(,\ --[a-z]+)?\ (FILE|PATH|TRACE|DIR|FOLDER)\  ]] && compopt -o default ;;
    esac
}

# The program that `gpuarbctl run` runs has a completion of its own.
_gpuarb_program() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _gpuarb_offer "$word" < <(compgen -c -- "$word")
    else
        compopt -o default
    fi
}

_gpuarb() {
    local program=${1/#\~\//$HOME/} word=$2 help option='' command='' socket='' operands=0 i
    local parts='queues\|runs'

    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == = ]]; then
            continue
        elif [[ $option ]]; then
            [[ $option == --socket ]] && socket=${COMP_WORDS[i]}
            option=
        elif [[ ${COMP_WORDS[i]} == -- && $command == run ]]; then
            _gpuarb_program $((i + 1))
            return
        elif [[ ${COMP_WORDS[i]} == -* ]]; then
            [[ $help =~ \ "${COMP_WORDS[i]}"(,\ --[a-z]+)?\ [^\ ] ]] && option=${COMP_WORDS[i]}
        elif [[ ! $command ]]; then
            [[ ${COMP_WORDS[i]} == help ]] && continue
            command=${COMP_WORDS[i]}
            help=$("$program" "$command" --help 2>/dev/null) || return
        elif [[ $command == run ]]; then
            _gpuarb_program "$i"
            return
        else
            operands=$((operands + 1))
        fi
    done

    if [[ $option ]]; then
        _gpuarb_value "$option"
    elif [[ $word == -* || $help != *$'\nCommands:'* && ! $command ]]; then
        _gpuarb_offer "$word" < <(sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p' <<<"$help")
    elif [[ ! $command ]]; then
        _gpuarb_offer "$word" < <(sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p' <<<"$help")
    elif [[ $command == run ]]; then
        _gpuarb_program "$COMP_CWORD"
    elif [[ ${help%%$'\n'*} =~ QUEUE|TARGET ]]; then
        [[ $command == explain ]] && parts=queues
        ((operands)) || _gpuarb_offer "$word" < <(_gpuarb_names "$parts")
    elif [[ ${help%%$'\n'*} != *" $command [OPTIONS]" ]]; then
        compopt -o default
    fi
}

complete -F _gpuarb gpuarbctl gpuarbd
