package onchain

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/gagliardetto/solana-go"

	"github.com/shine-dm/shinedm/e2e/mock/solanatest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/localstack/chain"
)

func invite(t *testing.T, at rig.Deployment, args ...string) string {
	var made struct{ Code string }
	rig.Must(t, json.Unmarshal([]byte(at.Admin().Says("code", append([]string{"invite", "--json"}, args...)...)), &made))
	return made.Code
}

// The slow cases only wait for timers, which have nothing to do with the directory.
func TestConformance(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t, paying(chain.Start(t), "--registration=closed", "--address-host=chat.example")...)
		rig.Must(t, check.Run(t.Context(), s.URL(), invite(t, s, "--uses=100"), check.Quick(), func(r check.Result) {
			if r.Err != nil {
				t.Errorf("%s: %v", r.Name, r.Err)
			}
		}))
	})
}

func TestAnInvitationIsSpentOnceAndOnlyOnAnAccount(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		c := chain.Start(t)
		payer := c.Wallet(0)
		s := start(t, reading(c, "--registration=closed", "--solana-payer="+payer.File, rig.NoLimits)...)
		anyone, code := rig.Dial(t, s.URL()), probe.Object{"invite": invite(t, s, "--label", "from work")}
		alice, bob := probe.NewUser("alice"), probe.NewUser("bob")
		anyone.Refused(alice.Add(), 403, "REGISTRATION_CLOSED")
		anyone.Refused(alice.Add().With(probe.Object{"invite": "WRONG"}), 403, "BAD_INVITE")
		anyone.Refused(bob.Add().With(code), 402, "PAYER_EMPTY")
		rig.CLI(t).Exits(1, `(?i)problem.*`+payer.Key.PublicKey().String()+` has 0\.0000 SOL`, "doctor", s.URL())

		c.Fund(payer.Key.PublicKey(), solana.LAMPORTS_PER_SOL)
		// Another instance may remember for two seconds that the use was taken.
		rig.Eventually(t, "the invitation works", func() bool {
			reply, err := anyone.Call(rig.Soon(t), alice.Add().With(code))
			return err == nil && reply.Status == 200
		})
		anyone.Refused(bob.Add().With(code), 403, "BAD_INVITE")
		s.Admin().Exits(0, alice.Login+`.*from work`, "user", "list")
		s.Admin().Exits(0, `^$`, "invite", "first", "--server", s.URL())
		s.Admin().Exits(0, "", "verify")
		if landed := c.Counts().Landed; landed != 1 {
			t.Errorf("%d transactions have landed", landed)
		}
	})
}

func TestARegistrationThatIsCutOffKeepsItsInvitation(t *testing.T) {
	t.Parallel()
	c := chain.Start(t)
	s := rig.StartServer(t, paying(c, "--registration=closed")...)
	code, alice := probe.Object{"invite": invite(t, s)}, probe.NewUser("alice")
	c.SetFaults(chain.Faults{Hold: true})
	first, ended := rig.Dial(t, s.URL()), make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = first.Call(t.Context(), alice.Add().With(code))
	}()
	rig.Eventually(t, "the transaction is on its way", func() bool { return c.Counts().Held > 0 })
	s.Kill()
	<-ended
	s.Start()

	anyone := rig.Dial(t, s.URL())
	anyone.Refused(probe.NewUser("bob").Add().With(code), 403, "BAD_INVITE")
	anyone.Do(probe.Request{Op: "RefreshUser", Payload: probe.Object{"login": alice.Login}})
	c.SetFaults(chain.Faults{})
	reply, err := anyone.Call(rig.Soon(t), alice.Add().With(code))
	if err != nil || reply.Status != 200 && reply.Code != "USER_ALREADY_EXISTS" || c.Counts().Landed != 1 {
		t.Errorf("the second try got %v, %v, and %d transactions have landed", reply.Whole, err, c.Counts().Landed)
	}
	rig.LogIn(t, s.URL(), alice)
}

func TestTheBudgetKeepsSomeForNewKeys(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		c := chain.Start(t)
		anyone := rig.Dial(t, start(t, paying(c, "--solana-budget=10")...).URL())
		alice := anyone.Register("alice")
		for version := range uint64(7) {
			anyone.Do(probe.Update{User: alice, Version: 1 + version}.Request())
		}
		anyone.Do(probe.Update{User: alice, Version: 7}.Request()) // A repeat is free.
		anyone.Refused(probe.Update{User: alice, Version: 8}.Request(), 429, "RATE_LIMITED")
		anyone.Refused(probe.NewUser("bob").Add(), 429, "RATE_LIMITED")
		anyone.Do(probe.Update{User: alice, Version: 8, NewKey: probe.NewKey(), UntilMs: probe.NowMs()}.Request())
		if landed := c.Counts().Landed; landed != 10 {
			t.Errorf("%d transactions have landed", landed)
		}
	})
}

func TestASuccessIsNotFollowedByAStaleRead(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		c := chain.Start(t)
		s := start(t, paying(c, rig.NoLimits)...)
		anyone, alice := rig.Dial(t, s.URL()), probe.NewUser("alice")
		for version, write := range []probe.Request{alice.Add(), probe.Update{User: alice, Version: 1}.Request()} {
			anyone.Do(write)
			if binary, ok := s.(*rig.Server); ok { // Like another instance of a function, it then knows only its store.
				binary.Stop()
				anyone = rig.Dial(t, binary.Start().URL())
			}
			c.SetFaults(chain.Faults{Lag: 1000})
			for _, op := range []string{"GetUser", "RefreshUser"} {
				reply, err := anyone.Call(rig.Soon(t), probe.Request{Op: op, Payload: probe.Object{"login": alice.Login}})
				isFresh := reply.Payload.Bool("exists") && reply.Payload.Number("version") == uint64(version)
				waited := op == "RefreshUser" && reply.Code == "DIRECTORY_UNAVAILABLE"
				if err != nil || !isFresh && !waited {
					t.Errorf("after version %d, %s gives %v, %v", version, op, reply.Whole, err)
				}
			}
			c.SetFaults(chain.Faults{})
		}
	})
}

func TestTheOperatorCannotAddALoginThatIsOnChain(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		c := chain.Start(t)
		a, b := rig.StartServer(t, paying(c)...), start(t, reading(c)...)
		alice := rig.Dial(t, a.URL()).Register("alice")
		report := rig.CLI(t).Exits(0, "has no payer", "doctor", a.URL(), b.URL())
		if strings.Count(report, "shares its users on Solana") != 2 {
			t.Errorf("the doctor says:\n%s", report)
		}
		b.Admin().Fails("is taken", "user", "add", alice.Login, probe.NewKey().Text())
		b.Admin().Says("Only this server knows them", "user", "add", "admin", probe.NewKey().Text())
		a.Stop()
		a.Admin().Fails("must be running", "user", "add", "bob", probe.NewKey().Text())
	})
}

func TestThePayersBalanceIsAMetricAndItsKeyIsInNoLog(t *testing.T) {
	t.Parallel()
	c := chain.Start(t)
	payer := c.Wallet(solana.LAMPORTS_PER_SOL)
	s := rig.StartServer(t, reading(c, "--solana-payer="+payer.File, "--metrics-listen=127.0.0.1:0", "--log-level=debug")...)
	rig.Dial(t, s.URL()).Register("alice")
	response, err := http.Get("http://" + regexp.MustCompile(`metrics=(\S+)`).FindStringSubmatch(s.Log.String())[1] + "/metrics")
	rig.Must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if want := fmt.Sprintf("shinedm_payer_lamports %g\n", float64(c.Balance(payer.Key.PublicKey()))); !strings.Contains(string(page), want) {
		t.Errorf("no %q among the metrics: %v\n%s", want, err, page)
	}
	if log := s.Log.String(); strings.Contains(log, payer.Key.String()) || strings.Contains(log, payer.JSON[:20]) {
		t.Error("the log has the secret key")
	}
}

// Only the mock has records in SHiNE's own format, which lists no servers.
func TestTheSenderIsToldThatAMessageWaitsHere(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		node := solanatest.Start(t)
		url := start(t, node.Flags()...).URL()
		account, err := client.NewAccount("alice", url)
		rig.Must(t, err)
		node.Add("alice", probe.Key(account.Key).Public(), url)
		bob := probe.User{Login: "bob", Key: probe.NewKey()}
		record := solanatest.Record(bob.Login, bob.Key.Public())
		record[0] = 1
		node.SetAccount(node.Address(bob.Login), node.Program, record)

		alice := newPerson(t)
		alice.Stdin = []byte(account.Recovery())
		alice.Says("Signed in", "login")
		alice.Says("bob lists no server, and has not signed in to "+url, "send", "bob", "Hello?")
		rig.LogIn(t, url, bob)
		alice.Exits(0, `^Sent \w+ to bob\.\n$`, "send", "bob", "There you are")
	})
}
