package cloud

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
)

func settingsWith(changes map[string]string) (Settings, error) {
	base := map[string]string{
		"RATE_LIMIT": "20", "MAX_FILE_SIZE": "100", "PUBLIC_URL": "Chat.Example", "REGISTRATION": "auto",
		"QUOTA": "0", "HOST_QUOTA": "500", "ANONYMOUS_UPLOADS": "0", "RETENTION_DAYS": "0", "COLLECT_AFTER_DAYS": "0",
	}
	return readSettings(func(name string) string {
		name = strings.TrimPrefix(name, "SHINEDM_")
		return cmp.Or(changes[name], base[name])
	})
}

func TestRegistrationIsOpenByDefaultOnlyOnLoopback(t *testing.T) {
	for _, c := range []struct {
		changes map[string]string
		open    bool
	}{
		{nil, false},
		{map[string]string{"REGISTRATION": "open"}, true},
		{map[string]string{"PUBLIC_URL": "ws://127.0.0.1:7070"}, true},
		{map[string]string{"PUBLIC_URL": "ws://127.0.0.1:7070", "REGISTRATION": "closed"}, false},
		{map[string]string{"PUBLIC_URL": "ws://127.0.0.1:7070", "DIRECTORY": "wss://users.example/ws"}, false},
		{map[string]string{"PUBLIC_URL": "ws://127.0.0.1:7070", "SOLANA_RPC": "https://rpc.example"}, false},
		{map[string]string{"SOLANA_RPC": "https://rpc.example", "REGISTRATION": "open"}, true},
	} {
		s, err := settingsWith(c.changes)
		if err != nil || s.RegistrationOpen != c.open || c.changes == nil && s.PublicURL != "wss://chat.example/ws" {
			t.Errorf("%v: got %+v, %v", c.changes, s, err)
		}
	}
}

func TestTheAddressHostFollowsTheRecords(t *testing.T) {
	for want, changes := range map[string]map[string]string{
		"chat.example":  nil,
		"users.example": {"DIRECTORY": "https://Users.example"},
		"":              {"SOLANA_PROGRAM": "1111"},
		"name.example":  {"SOLANA_PROGRAM": "1111", "ADDRESS_HOST": "Name.Example:443", "FEDERATE_WITH": "*, !bad.example"},
	} {
		if s, err := settingsWith(changes); err != nil || s.Hosts.Own != want || (s.Limits.HostQuota > 0) != s.Hosts.Federates() {
			t.Errorf("%v: got %+v, %v", changes, s, err)
		}
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	for name, value := range map[string]string{"RATE_LIMIT": "2.5", "MAX_FILE_SIZE": "-1", "PUBLIC_URL": "ftp://chat.example"} {
		if _, err := settingsWith(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), "SHINEDM_"+name) {
			t.Errorf("%s=%s: %v", name, value, err)
		}
	}
}

func TestCountWritesAnEmbeddedMetric(t *testing.T) {
	var log bytes.Buffer
	env := Env{Settings: Settings{Stack: "chat"}, Log: slog.New(slog.NewJSONHandler(&log, nil))}
	env.Count("ParkedForwards", 0)
	env.Count("ParkedForwards", 3)

	var line struct {
		ParkedForwards int
		AWS            struct {
			Timestamp         int64
			CloudWatchMetrics json.RawMessage
		} `json:"_aws"`
	}
	const want = `[{"Dimensions":[[]],"Metrics":[{"Name":"ParkedForwards","Unit":"Count"}],"Namespace":"shinedm/chat"}]`
	if err := json.Unmarshal(log.Bytes(), &line); err != nil || line.ParkedForwards != 3 || line.AWS.Timestamp == 0 || string(line.AWS.CloudWatchMetrics) != want {
		t.Errorf("logged %s (%v)", &log, err)
	}
}

func TestSizesAndAgesAreReadAsTheFlagsAre(t *testing.T) {
	s, err := settingsWith(map[string]string{"QUOTA": "2 GiB", "RETENTION_DAYS": "6mo", "COLLECT_AFTER_DAYS": "7"})
	if err != nil || s.Limits.Quota != 2<<30 || s.Limits.Retention.Hours() != 186*24 || s.Limits.CollectAfter.Hours() != 7*24 {
		t.Errorf("got %+v, %v", s.Limits, err)
	}
	for name, value := range map[string]string{"RETENTION_DAYS": "6M", "QUOTA": "1,5GB", "MAX_FILE_SIZE": "6GiB"} {
		if _, err := settingsWith(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%s: %v", name, value, err)
		}
	}
}
