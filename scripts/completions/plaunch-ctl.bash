# shellcheck shell=bash
# The commands and options come from --help, and the pools and jobs from plaunch-ctl itself.

_plaunch_ctl() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[1]} choices=''
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
  elif [[ $previous == -s || $previous == --signal ]]; then
    choices='TERM INT HUP KILL QUIT USR1 USR2 TSTP CONT'
  elif [[ $current == -* ]]; then
    choices=$("$1" "$command" --help 2>/dev/null | sed -n '/^ /p' | grep -oE -- '--[a-z][a-z-]+' | sort -u)
    [[ $current != -[a-z]* ]] || choices=${choices//--/-}
  elif [[ $command == stop || $command == hosts ]]; then
    choices=$("$1" hosts 2>/dev/null | sed -n 's/^pool \([^:]*\):.*/\1/p')
  elif [[ $command != start ]]; then
    choices=$("$1" ps 2>/dev/null | sed '1d; s/ .*//')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _plaunch_ctl plaunch-ctl
