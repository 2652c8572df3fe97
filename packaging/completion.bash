# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# Bash completion for krpingctl. Commands, flags and kinds of value come from the tool's own help.

# Usage: _krpingctl_values KIND TYPED, where KIND is a value's name in the help.
_krpingctl_values() {
	case $1 in
	HOST | HOSTS) compgen -A hostname -- "$2" ;;
	DEV | DEVICE) compgen -W "$(command ls /sys/class/infiniband 2>/dev/null)" -- "$2" ;;
	E) compgen -W 'kernel user' -- "$2" ;;
	OP) compgen -W 'write read send' -- "$2" ;;
	WHERE) compgen -W 'low high' -- "$2" ;;
	M) compgen -W 'fast_reg dma_mr fmr local_dma_lkey mr rw reg_mr mw' -- "$2" ;;
	*FILE* | *.json) compgen -f -- "$2" ;;
	esac
}

_krpingctl() {
	local tool=${1/#\~\//$HOME/} typed=$2 before=$3 commands command='' word help kind
	local IFS=$' \t\n'

	commands=$("$tool" --help 2>/dev/null |
		awk '/^[^ ]|^$/ { on = /^Commands:/ } on && /^  [^ ]/ { printf "%s ", $1 }')
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ -z $command && " $commands" == *" $word "* ]] && command=$word
	done
	if [[ -z $command ]]; then
		[[ $typed == -* ]] && commands='--help --json --version'
		mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$typed")
		return
	fi

	# Bash splits --flag=value into three words.
	[[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD-2]}
	help=$("$tool" "$command" --help 2>/dev/null)
	kind=$(flag=$before awk '/^  --[^ ]+ [^ ]/ && $1 == ENVIRON["flag"] { print $2 }' <<<"$help")
	if [[ -z $kind && $typed != -* ]]; then
		kind=$(awk '/^Usage: / && $4 != "[FLAG...]" { gsub(/[][]|\.\.\./, ""); print $4 }' <<<"$help")
	fi
	if [[ -z $kind ]]; then
		mapfile -t COMPREPLY < <(compgen -W "--help $(awk '/^  --/ { print $1 }' <<<"$help")" -- "$typed")
		return
	fi
	[[ $kind == *FILE* || $kind == *.json ]] && compopt -o filenames 2>/dev/null
	mapfile -t COMPREPLY < <(_krpingctl_values "$kind" "$typed")
}

complete -F _krpingctl krpingctl
