package compare

import (
	_ "embed" // the page
	"encoding/base64"
	"html/template"
	"io"
)

//go:embed report.html
var reportPage string

type pageCase struct {
	Title            string
	Table            [][]string
	Staleness, Waits template.URL
	Queues           []pagePlot
}

type pagePlot struct {
	Name  string
	Image template.URL
}

// image embeds a plot as a picture, where nothing in it can act on the page.
func image(svg []byte) template.URL {
	return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))
}

// WriteHTML writes the report as one page that loads nothing from elsewhere.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Parse(reportPage)
	if err != nil {
		return err
	}
	var cases []pageCase
	for i := range r.Cases {
		c := &r.Cases[i]
		shown := pageCase{Title: c.Title(), Table: c.Table(), Staleness: image(c.StalenessPlot()), Waits: image(c.waitsPlot())}
		for _, row := range c.stalest() {
			if row.queues != nil {
				shown.Queues = append(shown.Queues, pagePlot{row.Policy, image(row.queuesPlot())})
			}
		}
		cases = append(cases, shown)
	}
	return page.Execute(w, struct {
		*Report
		Shown []pageCase
	}{r, cases})
}
