package demo

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strconv"
)

const (
	columns, rows = 6, 4
	tiles         = columns * rows
	tileFile      = "tile.png"
)

// tileBounds is a tile's place in a picture of about the given width. Indexes count from 1.
func tileBounds(index, width int) image.Rectangle {
	side := width / columns
	return image.Rect(0, 0, side, side).Add(image.Pt((index-1)%columns*side, (index-1)/columns*side))
}

// Tile is what each task runs: it renders one tile of the Mandelbrot set into the current folder.
func Tile(indexText, widthText string) error {
	index, indexErr := strconv.Atoi(indexText)
	width, widthErr := strconv.Atoi(widthText)
	if indexErr != nil || widthErr != nil || index < 1 || index > tiles || width < columns {
		return fmt.Errorf("give a tile from 1 to %d, and the picture's width", tiles)
	}
	const samples = 3 // each way, per pixel
	const centre, span = complex(-0.74529, 0.113075), 0.0042
	tile := image.NewRGBA(tileBounds(index, width))
	for y := tile.Rect.Min.Y; y < tile.Rect.Max.Y; y++ {
		for x := tile.Rect.Min.X; x < tile.Rect.Max.X; x++ {
			var sum [3]float64
			for s := range samples * samples {
				u := (float64(x)+float64(s%samples)/samples)/float64(width) - 0.5
				v := (float64(y)+float64(s/samples)/samples)/float64(width) - 0.5*rows/columns
				for i, part := range shade(centre + complex(u*span, v*span)) {
					sum[i] += part * 255 / (samples * samples)
				}
			}
			tile.SetRGBA(x, y, color.RGBA{uint8(sum[0]), uint8(sum[1]), uint8(sum[2]), 255})
		}
	}
	return writePNG(tileFile, tile)
}

// shade colours a point by how soon it escapes.
func shade(c complex128) (rgb [3]float64) {
	const limit, escape = 1500, 1 << 16
	var z complex128
	for n := range limit {
		z = z*z + c
		if size := real(z)*real(z) + imag(z)*imag(z); size > escape {
			steps := math.Sqrt(float64(n) + 4 - math.Log2(math.Log2(size)))
			for i, phase := range [...]float64{0, 0.55, 1.15} {
				rgb[i] = 0.5 + 0.5*math.Cos(0.6*steps+phase+4)
			}
			break
		}
	}
	return rgb
}

// assemble puts together the tiles that were fetched into a folder.
func assemble(dir string, width int) (*image.RGBA, error) {
	picture := image.NewRGBA(image.Rectangle{Max: tileBounds(tiles, width).Max})
	for index := 1; index <= tiles; index++ {
		file, err := os.Open(filepath.Join(dir, strconv.Itoa(index), tileFile))
		if err != nil {
			return nil, err
		}
		tile, err := png.Decode(file)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		draw.Draw(picture, tileBounds(index, width), tile, image.Point{}, draw.Src)
	}
	return picture, nil
}

func writePNG(path string, picture image.Image) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, picture), file.Close())
}
