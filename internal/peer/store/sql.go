package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"sync"
)

// database is a pool of connections that prepares each statement once.
type database struct {
	*sql.DB
	prepared sync.Map // from a statement's text to its *statement
}

// named holds the arguments of a statement whose parameters have names, like :cid. It is given as the only argument,
// and its order does not matter. A statement with one or two parameters may use plain question marks instead.
type named []struct {
	name  string
	value any
}

// statement is prepared with a question mark in the place of each named parameter. The driver could bind by name
// itself, but it asks SQLite for every name on every call, which makes a commit measurably slower.
type statement struct {
	*sql.Stmt
	// parameters has the name that stood at each question mark.
	parameters []string
}

var namedParameter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:[a-z_]+`) })

func (d *database) prepare(text string) (*statement, error) {
	if known, ok := d.prepared.Load(text); ok {
		return known.(*statement), nil
	}
	var parameters []string
	prepared, err := d.Prepare(namedParameter().ReplaceAllStringFunc(text, func(parameter string) string {
		parameters = append(parameters, parameter[1:])
		return "?"
	}))
	if err != nil {
		return nil, err
	}
	s := &statement{prepared, parameters}
	d.prepared.Store(text, s)
	return s, nil
}

// bind returns a prepared statement, and its arguments in the order of its parameters.
func (d *database) bind(text string, args []any) (*sql.Stmt, []any, error) {
	s, err := d.prepare(text)
	if err != nil {
		return nil, nil, err
	}
	var given named
	if len(args) == 1 {
		given, _ = args[0].(named)
	}
	if given == nil {
		return s.Stmt, args, nil
	}
	values := make([]any, len(s.parameters))
	for i, name := range s.parameters {
		found := given.index(name, i)
		if found < 0 {
			return nil, nil, fmt.Errorf("no value for :%s in %s", name, text)
		}
		values[i] = given[found].value
	}
	return s.Stmt, values, nil
}

// index returns the place of a name, or -1. It looks first at the likely place, since most calls give their arguments in order.
func (n named) index(name string, likely int) int {
	if likely < len(n) && n[likely].name == name {
		return likely
	}
	for i := range n {
		if n[i].name == name {
			return i
		}
	}
	return -1
}

// rows starts a query. The caller closes the result.
func (d *database) rows(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	statement, values, err := d.bind(text, args)
	if err != nil {
		return nil, err
	}
	// A query is never cancelled: interrupting one costs its connection, and nearly all are short.
	return statement.QueryContext(context.WithoutCancel(ctx), values...)
}

// query reads all the rows of a query, on one of the shared read connections.
func query[T any](ctx context.Context, s *Store, scan func(*sql.Rows) (T, error), text string, args ...any) ([]T, error) {
	return queryOn(ctx, &s.reader, scan, text, args...)
}

// takeTurnToScan comes before a query that may read every attempt of a job. Those of large jobs run one at a time.
func (s *Store) takeTurnToScan(ctx context.Context, j *Job) (done func(), err error) {
	const manyTasks = 50_000
	if j.Bound <= manyTasks {
		return func() {}, nil
	}
	select {
	case s.scans <- struct{}{}:
		return func() { <-s.scans }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func queryOn[T any](ctx context.Context, d *database, scan func(*sql.Rows) (T, error), text string, args ...any) ([]T, error) {
	rows, err := d.rows(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		row, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// scanOne reads a row of one column.
func scanOne[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

// jsonList encodes values as one argument, which a statement reads with json_each.
func jsonList[T ~string | int](values []T) string {
	list, _ := json.Marshal(values) // these types always encode
	return string(list)
}

// isTrue evaluates a query that gives one truth value.
func (s *Store) isTrue(ctx context.Context, text string, args ...any) (bool, error) {
	rows, err := query(ctx, s, scanOne[bool], text, args...)
	return err == nil && rows[0], err
}

// transact runs do in a transaction on the writer's connection, and commits it unless do fails.
func (s *Store) transact(do func(*sql.Tx) error) error {
	tx, err := s.writer.Begin()
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// change runs some statements as one transaction. They share their arguments.
func (s *Store) change(args named, statements ...string) error {
	b := &batch{writer: &s.writer}
	for _, text := range statements {
		b.add(text, args)
	}
	if b.err != nil {
		return s.Explain(b.err)
	}
	return s.Explain(s.transact(b.run))
}
