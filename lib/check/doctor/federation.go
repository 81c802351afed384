package doctor

import (
	"context"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

func (s *server) examineAddressHost() {
	switch host := s.info.Text("addressHost"); {
	case host == "":
		s.say("addresses", OK, "The server has no address host, so its users have only plain logins.")
	case host == wire.HostOf(s.info.Text("url")) || s.info.Text("directory") != "":
		s.say("addresses", OK, "Its users are LOGIN@%.80s.", host)
	default:
		s.say("addresses", Warning, "Its users are LOGIN@%.80s, and other servers will dial that host to find them. Run this command on that host too.", host)
	}
}

// examineLinkTo has s look up a user whom the other server does not have. Only that server can say so.
func (s *server) examineLinkTo(ctx context.Context, other *server) {
	if s.examineSharedChain(other) {
		return
	}
	own, host := s.info.Text("addressHost"), other.info.Text("addressHost")
	switch {
	case own == "":
		s.say("federation", Problem, "It cannot exchange messages by address with %s. It needs --address-host, and a version that has that flag.", other.url)
		return
	case host == "":
		return // The other server's finding says so.
	case host == own:
		s.say("federation", OK, "It shares the address host %.80s with %s, so their users write to each other by plain login.", own, other.url)
		return
	}
	reply, err := s.ask(ctx, "GetUser", probe.Object{"login": probe.NewUser("no-").Login[:10] + "@" + host})
	switch {
	case reply.Bool("ok"):
		s.say("federation", OK, "It reaches %.80s.", host)
	case reply.Text("error") == wire.CodeHostNotAllowed:
		s.say("federation", Problem, "It does not deal with %.80s. Start it with --federate-with %.80[1]s (on AWS, FederateWith).", host)
	default:
		s.say("federation", Problem, "It cannot look up users at %.80s: %s. Its log has the cause. Check that host's DNS and certificate, and the way out (a firewall, a proxy, or a private address).", host, cause(reply, err))
	}
}
