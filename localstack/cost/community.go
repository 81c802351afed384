package cost

import "time"

// What one user is assumed to do in a month. Half of the messages find their recipient away, and are pushed.
const (
	messagesSent  = 600
	filesSent     = 12
	fileBytes     = 500e3
	connects      = 300
	timeConnected = 60 * time.Hour
	// monthsKept is how much history the bill pays for.
	monthsKept = 12
	// peakFactor is the busiest second's load over the mean.
	peakFactor = 5
	// A pair's record and its two mailbox entries, with DynamoDB's 100 bytes for each item.
	storedPairBytes = 1400
	// A reply or an event, with its framing.
	socketMessageBytes = 700
)

// Community is a month's bill in dollars, at list prices, and how near its peak comes to a limit.
type Community struct {
	Messages, Connections, Storage, Traffic, Idle float64
	// Quota is the default quota of AWS's that is most nearly used up. QuotaUsed is 1 at that limit.
	Quota     string
	QuotaUsed float64
	// ThrottleUsed is the same for the stack's own ThrottleRate.
	ThrottleUsed float64
}

// Total returns the sum.
func (c Community) Total() float64 {
	return c.Messages + c.Connections + c.Storage + c.Traffic + c.Idle
}

// habit is a step, and how often all users together take it in a month.
type habit struct {
	Usage
	times float64
}

func sum(habits []habit, of func(Usage) float64) (total float64) {
	for _, h := range habits {
		total += h.times * of(h.Usage)
	}
	return total
}

// Community prices so many users of one stack.
func (m Model) Community(s Steps, users float64) Community {
	messaging := []habit{
		{s.Message, users * (messagesSent/2 - filesSent)}, {s.File, users * filesSent},
		{s.Pushed, users * messagesSent / 2}, {s.Read, users * messagesSent / ReadAtOnce},
	}
	connecting := []habit{{s.Connect, users * connects}, {s.Ping, users * float64(timeConnected/s.PingInterval)}}
	all := append(connecting, messaging...)
	price := func(u Usage) float64 { return m.Million(u).Total() / 1e6 }
	socketMessages := func(u Usage) float64 { return u.SocketMessages }

	pairs := users * messagesSent * (1 + 1.0/ReadAtOnce)
	c := Community{
		Messages:    sum(messaging, price),
		Connections: sum(connecting, price) + users*timeConnected.Minutes()*perMillionSocketMinutes/1e6,
		Storage:     monthsKept * (pairs*storedPairBytes*perTableGBMonth + users*filesSent*fileBytes*perFileGBMonth) / 1e9,
		Traffic:     (sum(all, socketMessages)*socketMessageBytes + users*filesSent*fileBytes) * perGBSent / 1e9,
	}
	for _, charge := range m.Idle(s.Sweep) {
		c.Idle += charge.List
	}

	peak := func(of func(Usage) float64) float64 { return peakFactor * sum(all, of) / month.Seconds() }
	c.ThrottleUsed = peak(func(u Usage) float64 { return float64(u.Invocations["WsFunction"]) }) / m.throttleRate
	for quota, used := range map[string]float64{
		"10,000 API Gateway requests a second": peak(func(u Usage) float64 { return u.SocketMessages + u.HTTPRequests + u.Connects }) / 10_000,
		"500 new WebSockets a second":          peak(func(u Usage) float64 { return u.Connects }) / 500,
		"1,000 Lambda executions at once":      peak(func(u Usage) float64 { return u.runTime().Seconds() }) / 1000,
		"40,000 write units a second":          peak(func(u Usage) float64 { return u.WriteUnits }) / 40_000,
		"40,000 read units a second":           peak(func(u Usage) float64 { return u.ReadUnits }) / 40_000,
	} {
		if used > c.QuotaUsed {
			c.Quota, c.QuotaUsed = quota, used
		}
	}
	return c
}
