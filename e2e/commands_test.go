package e2e

import (
	"encoding/json"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestCheckCommand(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	url, closed := rig.StartServer(t).URL(), rig.StartServer(t, "--registration=closed").URL()
	rig.CLI(t).Exits(0, `^pass +transport: Ping tells the time\n\n1 passed, 0 failed, 0 untried`, "check", wire.HostPort(url), "--only", " PING tells")
	rig.CLI(t).Exits(0, `^pass +\[D\] login: both nonces`, "check", string(probe.HTTPOf(url)), "--only", "both nonces")
	if output := rig.CLI(t).Exits(0, `\d\d passed, 0 failed`, "check", url, "--quick", "--common"); strings.Contains(output, " [D] transport") {
		t.Errorf("--common ran cases marked [D]:\n%s", output)
	}
	rig.CLI(t).Exits(0, `^\{"topic":"login","name":"both nonces name the server","ownDecision":true,"slow":false,"result":"pass","seconds":[\d.]+\}\n$`,
		"check", url, "--only", "both nonces", "--json")

	rig.CLI(t).Exits(1, `(?s)\nuntried .* 0 failed.*its registration is closed`, "check", closed, "--quick")
	small := rig.StartServer(t, "--max-file-size=10").URL()
	rig.CLI(t).Exits(1, `(?s)^FAIL +\[D\] files: .*TOO_LARGE.*1 of 1 cases failed`, "check", small, "--only", "an uploaded file")
	rig.CLI(t).Exits(4, `cannot reach`, "check", rig.StartRelay(t).URL())
	rig.CLI(t).Exits(2, `is not a server's address`, "check", "ftp://127.0.0.1")
	rig.CLI(t).Exits(2, `no case`, "check", url, "--only", "no such thing")
}

func TestCheckAndBenchTakeAnInvitation(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.StartServer(t, "--registration=closed")
	invite := func(uses string) string {
		return strings.TrimSpace(s.Admin().Exits(0, "", "invite", "--uses", uses, "--server", s.URL()))
	}
	rig.CLI(t).Exits(0, `\d\d passed, 0 failed, 0 untried`, "check", s.URL(), "--quick", "--invite", invite("40"))
	rig.CLI(t).Exits(0, `^4 pairs`, "bench", s.URL(), "-c", "2", "-n", "4", "--invite", invite("2"))
}

func TestBenchCommand(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	rig.CLI(t).Exits(0, `(?s)^20 pairs with 50-byte bodies over 4 connections.*pairs a second\nreply +p50 .*\ndelivery +p50 .*\nbaseline`,
		"bench", wire.HostPort(s.URL()), "-c", "4", "-n", "20", "--body-size", "50")

	args := []string{"bench", s.URL(), "-c", "4", "-n", "500", "--rate", "1000", "--json"}
	if runtime.GOOS == "linux" {
		args = append(args, "--server-pid", strconv.Itoa(s.Process.Pid))
	}
	var report struct {
		Pairs, OfferedRate, PairsPerSecond, BaselineUs, ServerCPUUsPerPair float64
		Delivery                                                           struct{ P99Ms float64 }
	}
	rig.Must(t, json.Unmarshal([]byte(rig.CLI(t).Exits(0, `^\{.*\}\n$`, args...)), &report))
	if report.Pairs != 500 || report.OfferedRate != 1000 || min(report.PairsPerSecond, report.BaselineUs, report.Delivery.P99Ms) <= 0 ||
		runtime.GOOS == "linux" && report.ServerCPUUsPerPair <= 0 {
		t.Errorf("the report is %+v", report)
	}

	rig.CLI(t).Exits(1, `(?s)RATE_LIMITED.*--rate-limit 0`, "bench", rig.StartServer(t, "--rate-limit=1").URL(), "-c", "1", "-n", "1000")
	rig.CLI(t).Exits(4, `cannot reach`, "bench", rig.StartRelay(t).URL(), "-n", "1")
	rig.CLI(t).Exits(2, `body size must be`, "bench", s.URL(), "--body-size", "16385")
}
