#compdef plaunch
# The options come from --help, so they are never out of date.

_plaunch_pools() {
  compadd -- ${(f)"$(plaunch-ctl hosts 2>/dev/null | sed -n 's/^pool \([^:]*\):.*/\1/p')"}
}

local line
local -a specs match mbegin mend
local -A values=(
  map-by '(slot node seq package socket numa l3cache l2cache core hwthread)'
  bind-to '(share none hwthread core l2cache l3cache numa package socket)'
  rank-by '(slot node fill span package numa l3cache l2cache core)' dialect '(openmpi openmpi5 mpich intel plaunch)'
  gpu-bind '(closest order)' gpu-visible '(own job)' ssh '(auto libssh2 system)' stdin '(0 all none)' pty '(yes no)'
  host _hosts pool _plaunch_pools
)
for line in ${(f)"$($words[1] --help)"}; do
  [[ $line =~ '^ +--([a-z-]+)( [^ ]+( V)?)?  +(.*)$' ]] || continue
  local name=$match[1] value=${match[2]:+:value:${values[$match[1]]:-_files}} about=${match[4]//[\[\]:]/ }
  specs+=("*--${name}[$about]$value" "!*-$name$value")
done
_arguments -S $specs '(-):program:_command_names -e' '*::arguments:_normal'
