package cost

import (
	"fmt"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/localstack/sources"
	"github.com/shine-dm/shinedm/localstack/template"
)

// List prices in us-east-1, in dollars.
const (
	perMillionWriteUnits     = 0.625
	perMillionReadUnits      = 0.125
	perMillionSocketMessages = 1.00
	perMillionInvocations    = 0.20
	perMillionSQSRequests    = 0.40
	perMillionHTTPRequests   = 1.00
	perMillionEdgeRequests   = 1.00 // CloudFront, for each HTTP request and each WebSocket
	perMillionSocketMinutes  = 0.25
	perMillionFileWrites     = 5.00
	perMillionFileReads      = 0.40
	perTableGBMonth          = 0.25 + 0.20 // storage and point-in-time recovery
	perFileGBMonth           = 0.023
	perGBSent                = 0.09
	perGBSecond              = 0.0000133334 // on arm64
	perAlarmMonth            = 0.10
	perSecretMonth           = 0.40
	perDashboardMonth        = 3.00
)

// What every account gets free each month, of the things that an idle stack pays for.
const (
	freeSQSRequests = 1e6
	freeAlarms      = 10
	freeDashboards  = 3
)

// What cannot be measured without AWS is assumed.
const (
	// RoundTripTime is assumed for each call in sequence, and OwnTime for the rest of an invocation.
	RoundTripTime = 10 * time.Millisecond
	OwnTime       = 5 * time.Millisecond
	// Lambda keeps up to five long polls open on an empty queue.
	idlePolls    = 5
	longPollTime = 20 * time.Second
	// API Gateway ends every connection after this long.
	socketLifetime = 2 * time.Hour
	month          = 730 * time.Hour
)

// Price is dollars, by what they pay for. Other is HTTP requests, queues and S3's requests.
type Price struct{ Sockets, Writes, Reads, Lambda, Other float64 }

// Total returns the sum.
func (p Price) Total() float64 { return p.Sockets + p.Writes + p.Reads + p.Lambda + p.Other }

// Plus returns p with n times q added.
func (p Price) Plus(n float64, q Price) Price {
	return Price{p.Sockets + n*q.Sockets, p.Writes + n*q.Writes, p.Reads + n*q.Reads, p.Lambda + n*q.Lambda, p.Other + n*q.Other}
}

// Model is what a template adds to the prices.
type Model struct {
	memoryGB                    float64 // of the largest function
	throttleRate                float64
	sweepsPerMonth              float64
	polledQueues                float64
	alarms, secrets, dashboards float64
}

// NewModel reads a template.
func NewModel(t *template.Template) (Model, error) {
	count := func(resourceType string) float64 { return float64(len(t.IDs(resourceType))) }
	m := Model{alarms: count("AWS::CloudWatch::Alarm"), secrets: count("AWS::SecretsManager::Secret"), dashboards: count("AWS::CloudWatch::Dashboard")}
	m.throttleRate, _ = strconv.ParseFloat(t.Ref("ThrottleRate"), 64) // The template has checked it.
	for _, id := range t.IDs(template.FunctionType) {
		var function struct {
			MemorySize float64
			Events     map[string]sources.Event
		}
		if err := t.Properties(id, &function); err != nil {
			return m, err
		}
		m.memoryGB = max(m.memoryGB, function.MemorySize/1024)
		for _, event := range function.Events {
			switch event.Type {
			case "SQS":
				m.polledQueues++
			case "Schedule":
				period, err := sources.Rate(event.Properties.Schedule)
				if err != nil {
					return m, err
				}
				m.sweepsPerMonth += float64(month / period)
			}
		}
	}
	return m, nil
}

// runTime is the assumed time for which a step's functions run.
func (u Usage) runTime() time.Duration {
	return time.Duration(u.RoundTrips)*RoundTripTime + time.Duration(u.invocations())*OwnTime
}

func (u Usage) invocations() (sum int) {
	for _, n := range u.Invocations {
		sum += n
	}
	return sum
}

// Million returns the price of a million such steps.
func (m Model) Million(u Usage) Price {
	return Price{
		Sockets: u.SocketMessages * perMillionSocketMessages, Writes: u.WriteUnits * perMillionWriteUnits, Reads: u.ReadUnits * perMillionReadUnits,
		Lambda: float64(u.invocations())*perMillionInvocations + u.runTime().Seconds()*m.memoryGB*perGBSecond*1e6,
		Other: u.HTTPRequests*perMillionHTTPRequests + (u.HTTPRequests+u.Connects)*perMillionEdgeRequests +
			u.QueueRequests*perMillionSQSRequests + u.FileWrites*perMillionFileWrites + u.FileReads*perMillionFileReads,
	}
}

// MillionRead returns the price of a million messages that are delivered, acknowledged and read.
func (m Model) MillionRead(s Steps) Price {
	return m.Million(s.Message).Plus(1.0/ReadAtOnce, m.Million(s.Read))
}

// IdleTab returns the price of a client that stays connected for a month, and does nothing.
func (m Model) IdleTab(s Steps) float64 {
	pings, connects := float64(month/s.PingInterval), float64(month/socketLifetime)
	return (pings*m.Million(s.Ping).Total() + connects*m.Million(s.Connect).Total() + month.Minutes()*perMillionSocketMinutes) / 1e6
}

// Charge is one line of a month's bill, in dollars: at list price, and after what every account gets free.
type Charge struct {
	What            string
	List, AfterFree float64
}

// Idle returns the month's bill of a stack with no data and no connection.
func (m Model) Idle(sweep Usage) []Charge {
	charge := func(what string, n, free, price float64) Charge {
		return Charge{fmt.Sprintf("%s: %.f", what, n), n * price, max(n-free, 0) * price}
	}
	return []Charge{
		charge("SQS polls", m.polledQueues*idlePolls*float64(month/longPollTime), freeSQSRequests, perMillionSQSRequests/1e6),
		charge("sweeps", m.sweepsPerMonth, 0, m.Million(sweep).Total()/1e6),
		charge("alarms", m.alarms, freeAlarms, perAlarmMonth),
		charge("secrets", m.secrets, 0, perSecretMonth),
		charge("dashboards", m.dashboards, freeDashboards, perDashboardMonth),
	}
}
