package compare

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mathext"
)

// Estimate is a mean over seeds, and the half-width of its 95% confidence interval by Student's t.
type Estimate struct {
	Mean float64 `json:"mean"`
	// Margin is nil for a single seed.
	Margin *float64 `json:"ci95"`

	// n counts the samples, and squares sums their squared distances from the mean, by Welford's method.
	n, squares float64
}

func (e *Estimate) add(sample float64) {
	e.n++
	before := e.Mean
	e.Mean += (sample - before) / e.n
	e.squares += (sample - before) * (sample - e.Mean)
	if freedom := e.n - 1; freedom > 0 {
		x := mathext.InvRegIncBeta(freedom/2, 0.5, 0.05)
		t := math.Sqrt(freedom * (1 - x) / x)
		e.Margin = new(t * math.Sqrt(e.squares/freedom/e.n))
	}
}

func (e Estimate) format(decimals int) string {
	if e.Margin == nil {
		return fmt.Sprintf("%.*f", decimals, e.Mean)
	}
	return fmt.Sprintf("%.*f ± %.*f", decimals, e.Mean, decimals, *e.Margin)
}
