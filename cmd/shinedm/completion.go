package main

import "fmt"

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCmd) Help() string {
	return `Put the line for your shell in its start-up file:

	source <(shinedm completion bash)
	source <(shinedm completion zsh)
	shinedm completion fish | source`
}

// Each script runs shinedm with the line so far in COMP_LINE, and it prints the words that may follow.
// Where there are none, the shell offers file names.
var completionScripts = map[string]string{
	"bash": `complete -o default -C shinedm shinedm`,
	"zsh": `(( $+functions[compdef] )) || { autoload -U compinit && compinit }
_shinedm() {
	local -a found=(${(f)"$(COMP_LINE="${words[1,CURRENT]}" shinedm)"})
	if (( $#found )); then compadd -a found; else _files; fi
}
compdef _shinedm shinedm`,
	"fish": `function __shinedm_complete
	env COMP_LINE=(commandline -cp | string collect) shinedm
end
complete -c shinedm -f -n 'count (__shinedm_complete) >/dev/null' -a '(__shinedm_complete)'`,
}

func (c *completionCmd) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
