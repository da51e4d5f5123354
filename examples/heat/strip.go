package main

import (
	"encoding/binary"
	"os"
	"slices"
)

// strip is some rows of the plate. Its first and last row are copies of its neighbours' borders, or the plate's fixed edges.
type strip struct{ rows, next [][]float64 }

func newStrip(size, place, strips int) *strip {
	const hot = 100
	s := &strip{}
	for range size*(place+1)/strips - size*place/strips + 2 {
		s.rows, s.next = append(s.rows, make([]float64, size+2)), append(s.next, make([]float64, size+2))
	}
	if place == 0 {
		s.rows[0] = slices.Repeat([]float64{hot}, size+2)
	}
	return s
}

func (s *strip) own() [][]float64 { return s.rows[1 : len(s.rows)-1] }

// advance takes one step of time. The conversion keeps a compiler from fusing the product with the sum, so that every processor
// rounds alike.
func (s *strip) advance() {
	const conductivity = 0.2
	for y := 1; y < len(s.rows)-1; y++ {
		above, row, below := s.rows[y-1], s.rows[y], s.rows[y+1]
		for x := 1; x < len(row)-1; x++ {
			s.next[y][x] = row[x] + float64(conductivity*(above[x]+below[x]+row[x-1]+row[x+1]-float64(4*row[x])))
		}
	}
	for y := 1; y < len(s.rows)-1; y++ {
		s.rows[y], s.next[y] = s.next[y], s.rows[y]
	}
}

// write replaces a file in one step, so that a checkpoint never has half of it.
func (s *strip) write(path string) error {
	data, err := binary.Append(nil, binary.LittleEndian, slices.Concat(s.own()...))
	if err == nil {
		err = os.WriteFile("partial", data, 0o644)
	}
	if err != nil {
		return err
	}
	return os.Rename("partial", path)
}

func (s *strip) read(path string) error {
	data, err := os.ReadFile(path)
	for _, row := range s.own() {
		var n int
		if err == nil {
			n, err = binary.Decode(data, binary.LittleEndian, row)
		}
		data = data[n:]
	}
	return err
}
