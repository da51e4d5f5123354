// Command heat computes how a square plate warms from a hot edge. As a gang, each task takes a strip of rows, and exchanges its
// borders with its neighbours at every step. The strips together equal the result of one process, bit for bit.
//
//	cd examples/heat && go build
//	./heat                      # one process writes plate.0
//	forage submit heat.toml     # six tasks write results
package main

import (
	"flag"
	"fmt"
	"log"
	"time"
)

func main() {
	size := flag.Int("size", 96, "rows and columns of the plate")
	steps := flag.Int("steps", 2000, "steps of time")
	saveEvery := flag.Int("save-every", 100, "steps between two snapshots, in the folder state")
	port := flag.Int("port", 7000, "the job's --port")
	pace := flag.Duration("pace", 0, "a pause after each step, to make the run last")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*size, *steps, *saveEvery, *port, *pace); err != nil {
		log.Fatal("heat: ", err)
	}
}

func run(size, steps, saveEvery, port int, pace time.Duration) error {
	c, err := joinChain(port)
	if err != nil {
		return err
	} else if size < c.length || saveEvery < 1 {
		return fmt.Errorf("-size must be at least %d, and -save-every at least 1", c.length)
	}
	s := newStrip(size, c.place, c.length)
	step, err := resume(c, s)
	if err != nil {
		return err
	}
	fmt.Printf("strip %d of %d starts at step %d\n", c.place, c.length, step)
	for step < steps {
		if err := c.exchange(s); err != nil {
			return err
		}
		s.advance()
		step++
		if step%saveEvery == 0 {
			if err := save(s, step); err != nil {
				return err
			}
		}
		time.Sleep(pace)
	}
	return s.write(fmt.Sprint("plate.", c.place))
}
