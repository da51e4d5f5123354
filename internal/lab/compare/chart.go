package compare

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"strconv"
)

// Charts are written as SVG here, since plotting libraries embed megabytes of fonts that every peer would map.

type point struct{ x, y float64 }

type curve struct {
	name           string // in the legend, if it has one
	points         []point
	colour         string
	width          float64
	dashed, dotted bool // dotted marks each point
}

type axis struct {
	label     string
	low, high float64
	log       bool
	ticks     []float64
}

type chart struct {
	title         string
	width, height float64
	x, y          axis
	curves        []curve
}

// logAxis has ticks at 1, 2 and 5 where there is room.
func logAxis(label string, low, high float64) axis {
	a := axis{label: label, low: low, high: high, log: true}
	for decade := math.Pow(10, math.Floor(math.Log10(low))); decade <= high; decade *= 10 {
		for _, step := range []float64{1, 2, 5} {
			if value := decade * step; value >= low && value <= high && (step == 1 || high/low < 2000) {
				a.ticks = append(a.ticks, value)
			}
		}
	}
	return a
}

// linearAxis starts at 0, and has up to six round ticks, none finer than least.
func linearAxis(label string, high, least float64) axis {
	a := axis{label: label, high: max(high, least)}
	decade := math.Pow(10, math.Floor(math.Log10(a.high/5)))
	step := 10 * decade
	for _, factor := range []float64{5, 2, 1} {
		if a.high/(factor*decade) <= 5 {
			step = factor * decade
		}
	}
	for i, step := 0.0, max(step, least); i*step <= a.high; i++ {
		a.ticks = append(a.ticks, i*step)
	}
	return a
}

// place maps a value to the stretch between two coordinates, and keeps it within them.
func (a *axis) place(value, from, to float64) float64 {
	value = min(max(value, a.low), a.high)
	if a.log {
		return from + (to-from)*math.Log(value/a.low)/math.Log(a.high/a.low)
	}
	return from + (to-from)*(value-a.low)/(a.high-a.low)
}

type canvas struct{ bytes.Buffer }

func (c *canvas) text(at point, anchor, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", at.x, at.y, anchor, html.EscapeString(text))
}

// line draws points on the canvas in a curve's style.
func (c *canvas) line(style *curve, points ...point) {
	fmt.Fprintf(c, `<polyline fill="none" stroke="%s" stroke-width="%g"`, style.colour, style.width)
	if style.dashed {
		c.WriteString(` stroke-dasharray="5 4"`)
	}
	c.WriteString(` points="`)
	for _, p := range points {
		fmt.Fprintf(c, "%.1f,%.1f ", p.x, p.y)
	}
	c.WriteString(`"/>` + "\n")
}

func (ch *chart) svg() []byte {
	const left, top, legendWidth = 62, 30, 115
	right, bottom := ch.width-20, ch.height-45
	var legend []*curve
	for i := range ch.curves {
		if ch.curves[i].name != "" {
			legend, right = append(legend, &ch.curves[i]), ch.width-legendWidth-10
		}
	}
	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" `+
		`font-family="sans-serif" font-size="13">`+"\n", ch.width, ch.height)
	c.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	c.text(point{(left + right) / 2, 18}, "middle", ch.title)
	c.text(point{(left + right) / 2, ch.height - 8}, "middle", ch.x.label)
	c.WriteString(`<g transform="rotate(-90)">`)
	c.text(point{-(top + bottom) / 2, 16}, "middle", ch.y.label)
	c.WriteString("</g>\n")
	grid, number := &curve{colour: "#e6e6e6", width: 1}, func(v float64) string { return strconv.FormatFloat(v, 'g', 7, 32) }
	for _, tick := range ch.x.ticks {
		x := ch.x.place(tick, left, right)
		c.line(grid, point{x, top}, point{x, bottom})
		c.text(point{x, bottom + 17}, "middle", number(tick))
	}
	for _, tick := range ch.y.ticks {
		y := ch.y.place(tick, bottom, top)
		c.line(grid, point{left, y}, point{right, y})
		c.text(point{left - 6, y + 4}, "end", number(tick))
	}
	c.line(&curve{colour: "black", width: 1}, point{left, top}, point{left, bottom}, point{right, bottom})
	for i := range ch.curves {
		style := &ch.curves[i]
		placed := make([]point, len(style.points))
		for i, p := range style.points {
			placed[i] = point{ch.x.place(p.x, left, right), ch.y.place(p.y, bottom, top)}
			if style.dotted {
				fmt.Fprintf(&c, `<circle cx="%.1f" cy="%.1f" r="4" fill="%s"/>`+"\n", placed[i].x, placed[i].y, style.colour)
			}
		}
		c.line(style, placed...)
	}
	for i, style := range legend {
		y := top + 10 + 20*float64(i)
		c.line(style, point{right + 10, y}, point{right + 34, y})
		c.text(point{right + 40, y + 4}, "start", style.name)
	}
	c.WriteString("</svg>\n")
	return c.Bytes()
}
