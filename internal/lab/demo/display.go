package demo

import (
	"fmt"
	"image"
	"io"
	"strings"

	"forage/api"
)

// display shows which site works on which tile: as a grid that redraws on a terminal, else as lines.
type display struct {
	to       io.Writer
	terminal bool
	drawn    bool
	told     map[int]bool
}

func (d *display) update(attempts []api.Attempt) {
	var latest [tiles + 1]api.Attempt
	for _, attempt := range attempts {
		latest[attempt.Task] = attempt
		if !d.terminal && attempt.Final && !d.told[attempt.Task] {
			d.told[attempt.Task] = true
			fmt.Fprintf(d.to, "  tile %2d rendered at %s\n", attempt.Task, attempt.Site)
		}
	}
	if !d.terminal {
		return
	}
	var grid strings.Builder
	if d.drawn {
		fmt.Fprintf(&grid, "\x1b[%dA", rows)
	}
	for index := 1; index <= tiles; index++ {
		grid.WriteString(" " + cell(&latest[index]))
		if index%columns == 0 {
			grid.WriteString("\n")
		}
	}
	d.drawn = true
	fmt.Fprint(d.to, grid.String())
}

// cell is a site's name in its colour, on a solid ground once the tile is done.
func cell(attempt *api.Attempt) string {
	const cyan, reverse = 36, ";7"
	style, text := "2", "waiting"
	for i, name := range siteNames {
		if name == attempt.Site {
			style, text = fmt.Sprint(cyan-i), name
		}
	}
	if attempt.Final {
		style += reverse
	}
	return fmt.Sprintf("\x1b[%sm %-8s\x1b[0m", style, text)
}

// preview draws the picture with half-height blocks, two pixels to a character.
func preview(to io.Writer, picture *image.RGBA) {
	const width = columns * 10
	step := picture.Rect.Dx() / width
	var text strings.Builder
	for y := 0; y+step < picture.Rect.Dy(); y += 2 * step {
		text.WriteString(" ")
		for x := range width {
			top, bottom := picture.RGBAAt(x*step, y), picture.RGBAAt(x*step, y+step)
			fmt.Fprintf(&text, "\x1b[38;2;%d;%d;%d;48;2;%d;%d;%dm▀", top.R, top.G, top.B, bottom.R, bottom.G, bottom.B)
		}
		text.WriteString("\x1b[0m\n")
	}
	fmt.Fprint(to, "\n", text.String())
}
