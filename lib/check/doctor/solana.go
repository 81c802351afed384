package doctor

import (
	"context"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	lamportsInASOL = 1e9
	// A registration takes about 0.002 SOL.
	emptyPayer = 0.003
	lowPayer   = 0.1
)

func (s *server) examineSolana(ctx context.Context) {
	if s.info.Text("directory") != wire.DirectorySolana {
		return
	}
	reply, err := s.ask(ctx, "GetUser", probe.Object{"login": probe.NewUser("no-").Login})
	if !reply.Bool("ok") {
		s.say("solana", Problem, "It cannot look users up: %s. Its log has the cause; check --solana-rpc.", cause(reply, err))
		return
	}
	if s.info.Text("solanaPayer") == "" {
		s.say("solana", OK, "It reads its users from Solana, and has no payer: they register and change accounts elsewhere.")
		return
	}
	reply, err = s.ask(ctx, "GetPayer", probe.Object{})
	if !reply.Bool("ok") {
		s.say("solana", Problem, "It cannot read its payer's balance: %s.", cause(reply, err))
		return
	}
	payer := reply.Object("payload")
	sol, spent, budget := float64(payer.Number("lamports"))/lamportsInASOL, payer.Number("spent"), payer.Number("budget")
	verdict, advice := OK, ""
	switch {
	case sol < emptyPayer:
		verdict, advice = Problem, " Nobody can register until it has more."
	case sol < lowPayer:
		verdict, advice = Warning, " Send it more soon."
	case spent >= budget-budget/5:
		verdict, advice = Warning, " What is left is kept for new keys; --solana-budget raises it."
	}
	s.say("solana", verdict, "Its payer %.44s has %.4f SOL, and has paid for %d of today's %d transactions.%s",
		payer.Text("address"), sol, spent, budget, advice)
}

// examineSharedChain reports whether it has judged the link, which it does for most pairs of servers on Solana.
func (s *server) examineSharedChain(other *server) bool {
	if s.info.Text("directory") != wire.DirectorySolana || other.info.Text("directory") != wire.DirectorySolana {
		return false
	}
	program, otherProgram := s.info.Text("solanaProgram"), other.info.Text("solanaProgram")
	if program == otherProgram || program == "" || otherProgram == "" { // An older server does not name it.
		s.say("federation", OK, "It shares its users on Solana with %s, so they write to each other by plain login.", other.url)
		return true
	}
	if s.info.Text("addressHost") != other.info.Text("addressHost") {
		return false // They may still federate by address.
	}
	s.say("federation", Problem, "It reads the Solana program %.44s, and %s reads %.44s, so they do not share their users.",
		program, other.url, otherProgram)
	return true
}
