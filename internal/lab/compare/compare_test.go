package compare

import (
	"bytes"
	"encoding/xml"
	"math"
	"strings"
	"testing"
	"time"

	"forage/testnet/sim"
	"forage/testnet/workload"
)

func TestEstimateUsesStudentsT(t *testing.T) {
	var e Estimate
	e.add(1)
	if e.Margin != nil {
		t.Fatal("one sample has no interval")
	}
	e.add(2)
	e.add(6)
	// The standard error is the root of 7/3, and t is 4.3027 for two degrees of freedom.
	if e.Mean != 3 || math.Abs(*e.Margin-4.3027*math.Sqrt(7.0/3)) > 1e-3 {
		t.Fatal(e.format(4))
	}
}

func page(t *testing.T) (*Report, string) {
	scenario := workload.Hotspot()
	scenario.Workload.Jobs = 1000
	sweep := Sweep{
		Scenario: scenario, Policies: []sim.Policy{sim.Forage("<script>", nil)},
		Gossip: []time.Duration{time.Minute, time.Second}, Loads: []float64{0.5, 0.9}, Sites: []int{5}, Seeds: []uint64{1, 2},
	}
	report, err := sweep.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var html bytes.Buffer
	if err := report.WriteHTML(&html); err != nil {
		t.Fatal(err)
	}
	return report, html.String()
}

func TestASweepGivesOneSelfContainedPage(t *testing.T) {
	report, html := page(t)
	if _, again := page(t); again != html {
		t.Error("two sweeps gave different pages")
	}
	rows := report.Cases[1].Rows
	if len(report.Cases) != 2 || len(rows) != 3 || rows[0].GossipSeconds != 1 ||
		rows[2].Policy != "ideal" || rows[2].Ratio.Mean != 1 {
		t.Fatalf("%+v", report.Cases)
	}
	// For each case: staleness, waits, and the queues of two policies.
	images := strings.Count(html, `src="data:image/svg`)
	if images != 8 || strings.Count(html, "src=") != images || strings.Contains(html, "<script") {
		t.Errorf("%d embedded images, %d sources, or a name that became markup", images, strings.Count(html, "src="))
	}
}

func TestAChartPlacesItsPointsAndKeepsNamesAsText(t *testing.T) {
	ch := chart{width: 387, height: 175, x: logAxis("", 1, 100), y: linearAxis("", 8, 1)}
	ch.curves = []curve{{name: "<a&b>", points: []point{{1, 0}, {10, 4}, {1000, 9}}}}
	var drawn struct {
		Texts []string `xml:"text"`
		Lines []struct {
			Points string `xml:"points,attr"`
		} `xml:"polyline"`
	}
	if err := xml.Unmarshal(ch.svg(), &drawn); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(drawn.Texts[2:], " "); got != "1 2 5 10 20 50 100 0 2 4 6 8 <a&b>" {
		t.Errorf("the labels are %s", got)
	}
	// The last line is the legend's.
	if got := drawn.Lines[len(drawn.Lines)-2].Points; got != "62.0,130.0 162.0,80.0 262.0,30.0 " {
		t.Errorf("the curve is %s", got)
	}
}
