package engine

import (
	"context"
	"time"

	"forage/scheduling"
)

// bookkeeper reads from the store what the site's budgets have been charged, whenever the scheduler's own sums no longer hold.
type bookkeeper struct {
	budgets []scheduling.Budget
	today   time.Time
	// isStale is set until the store has been read for these budgets and this date.
	isStale bool
}

func (b *bookkeeper) setBudgets(budgets []scheduling.Budget) {
	b.budgets, b.isStale = budgets, b.isStale || len(b.budgets)+len(budgets) > 0
}

func (b *bookkeeper) setDate(today time.Time) {
	b.today, b.isStale = today, b.isStale || len(b.budgets) > 0 && !today.Equal(b.today)
}

// recount is called before each step. If the store cannot be read, the site lends on no guess: the step fails.
func (c *Core) recount(now scheduling.Time) error {
	b := &c.bookkeeper
	if !b.isStale {
		return nil
	}
	stored := map[scheduling.Period][]scheduling.Usage{}
	for _, budget := range b.budgets {
		if _, read := stored[budget.Per]; !read {
			start, _ := budget.Per.Around(b.today)
			lent, err := c.effects.Store.LentSince(start)
			if err != nil {
				return err
			}
			stored[budget.Per] = lent
		}
	}
	b.isStale = false
	c.site.Recount(now, b.today, stored)
	return nil
}

// Spendings lists the site's budgets.
func (e *Engine) Spendings(ctx context.Context) ([]scheduling.Spending, error) {
	return query(ctx, e, func(c *Core, _ scheduling.Time) []scheduling.Spending { return c.site.Spendings() })
}
