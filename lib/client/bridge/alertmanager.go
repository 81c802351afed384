package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
)

// maxAlertSize keeps one wordy alert from crowding out the others.
const maxAlertSize = 4000

// notification is the body of a webhook of Prometheus Alertmanager.
type notification struct {
	Alerts []alert `json:"alerts"`
	// TruncatedAlerts counts those that Alertmanager itself has left out.
	TruncatedAlerts int `json:"truncatedAlerts"`
}

type alert struct {
	Status      string            `json:"status"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func (b *Bridge) sendAlerts(w http.ResponseWriter, r *http.Request) error {
	return b.sendAs(w, r, func(content body) (client.Draft, []string, error) {
		var n notification
		if err := content.readJSON(&n, false); err != nil {
			return client.Draft{}, nil, asRefusal(err)
		}
		if len(n.Alerts) == 0 {
			return client.Draft{}, nil, badRequest("the JSON has no alerts; this route takes Alertmanager's webhook")
		}
		return client.Draft{Text: n.text()}, nil, nil
	})
}

// text shows as many alerts as fit in one message, and counts the rest.
func (n notification) text() string {
	const roomForCount = 100
	var shown []string
	size := roomForCount
	for _, a := range n.Alerts {
		text := a.text()
		if size += len(text) + len("\n\n"); size > e2ee.MaxTextSize {
			break
		}
		shown = append(shown, text)
	}
	if more := len(n.Alerts) - len(shown) + n.TruncatedAlerts; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, "\n\n")
}

func (a alert) text() string {
	lines := []string{fmt.Sprintf("[%s] %s", strings.ToUpper(a.Status), cmp.Or(a.Labels["alertname"], "alert"))}
	prose := []string{"summary", "description"}
	for _, name := range prose {
		if a.Annotations[name] != "" {
			lines = append(lines, a.Annotations[name])
		}
	}
	for _, fields := range []map[string]string{a.Labels, a.Annotations} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if name != "alertname" && (!slices.Contains(prose, name) || fields[name] != a.Annotations[name]) {
				lines = append(lines, name+": "+fields[name])
			}
		}
	}
	text := strings.Join(lines, "\n")
	if len(text) > maxAlertSize {
		return strings.ToValidUTF8(text[:maxAlertSize], "") + "…"
	}
	return text
}
