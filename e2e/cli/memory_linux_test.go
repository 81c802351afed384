package cli

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/shine-dm/shinedm/e2e/rig"
)

func TestTenLargeRequestsAtOnceStayUnder200MB(t *testing.T) {
	rig.Slow(t)
	server := rig.StartServer(t, rig.NoLimits).URL()
	bot := signUp(t, "bot", server)
	bot.Binary = rig.PlainBinary(t)
	for i := range 10 {
		signUp(t, fmt.Sprint("user", i), server)
	}
	content := strings.Repeat("x", 30<<20)
	bodies := [][2]string{
		{"multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\n" + content + "\r\n--b--"},
		{"application/json", `{"files":[{"data":"` + base64.StdEncoding.EncodeToString([]byte(content[:23<<20])) + `"}]}`},
	}

	bridge := bot.startBridge()
	var all sync.WaitGroup
	for i := range 10 {
		all.Go(func() {
			status, answer := bridge.try(fmt.Sprint("POST /send/user", i), bodies[i%2][1], "Content-Type", bodies[i%2][0])
			if status != 200 && status != 202 {
				t.Errorf("got %d %s", status, answer)
			}
		})
	}
	all.Wait()
	bridge.comesToSay(`"queued":0,"troubled":[]`, "GET /status")

	process, err := procfs.NewProc(bridge.process.Pid)
	rig.Must(t, err)
	memory, err := process.NewStatus()
	rig.Must(t, err)
	t.Logf("the bridge took %d MB at most", memory.VmHWM/1e6)
	if memory.VmHWM > 200e6 {
		t.Fail()
	}
}
