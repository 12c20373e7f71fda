#compdef plaunch-ctl
# The commands and options come from --help, and the pools and jobs from plaunch-ctl itself.

local program=$words[1] command=$words[2] line
local -a choices match mbegin mend
if ((CURRENT == 2)); then
  for line in ${(f)"$($program --help)"}; do
    [[ $line =~ '^  ([a-z]+) .*  ([A-Z].*)$' ]] && choices+=("$match[1]:$match[2]")
  done
  _describe command choices
elif [[ $words[CURRENT-1] == (-s|--signal) ]]; then
  compadd TERM INT HUP KILL QUIT USR1 USR2 TSTP CONT
elif [[ $PREFIX == -* ]]; then
  compadd -- ${(f)"$($program $command --help 2>/dev/null | sed -n '/^ /p' | grep -oE -- '--[a-z][a-z-]+')"}
elif [[ $command == (stop|hosts) ]]; then
  compadd -- ${(f)"$($program hosts 2>/dev/null | sed -n 's/^pool \([^:]*\):.*/\1/p')"}
elif [[ $command == start ]]; then
  _files
else
  compadd -- ${(f)"$($program ps 2>/dev/null | sed '1d; s/ .*//')"}
fi
