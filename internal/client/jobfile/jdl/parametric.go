package jdl

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/classad"
	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// gLiteMark stands for the parameter in gLite. DIRAC has %s, %(NAME)s, %n for the position and %j for the job.
const gLiteMark = "_PARAM_"

// readJobs returns the job that a description gives. A parametric one gives an array, or several if its jobs cannot
// all be merged.
func readJobs(plan *draft.Plan, description *classad.Expr, within *graph) ([]*draft.Job, error) {
	one := func(array job.Array, pairs ...string) (*draft.Job, error) {
		r := reader{plan: plan, job: draft.NewJob(description.At), graph: within, fill: strings.NewReplacer(pairs...)}
		r.job.Array = array
		return r.job, r.read(description)
	}
	parameters := description.Get("parameters")
	isGLite := slices.ContainsFunc(description.Fields, func(f classad.Field) bool {
		return strings.Contains(f.Value.Source, gLiteMark)
	})
	jobType := description.Get("jobtype")
	switch {
	case parameters == nil && (isGLite || jobType != nil && strings.EqualFold(jobType.String(), "parametric")):
		return nil, description.At.Errorf("a parametric job needs Parameters: a number or a list")
	case parameters == nil:
		j, err := one(nil)
		return []*draft.Job{j}, err
	case isGLite && parameters.Kind != classad.List:
		array, err := gLiteRange(description)
		if err != nil {
			return nil, err
		}
		j, err := one(array, gLiteMark, job.TaskPlaceholder)
		j.Folded = true
		if slices.ContainsFunc(j.Env, j.Varies) && array.Count() <= draft.MaxRows {
			j.AddColumn("parameter", strconv.Itoa) // placeholders in the environment are filled only if there is a table
		}
		return []*draft.Job{j}, err
	}
	values, err := parameterTable(description)
	if err != nil {
		return nil, err
	}
	jobs, id := make([]*draft.Job, len(values.Rows)), job.NewID()
	for i, row := range values.Rows {
		pairs := []string{gLiteMark, row[0]}
		if !isGLite {
			pairs = []string{"%s", row[0], "%j", string(id), "%n", fmt.Sprintf("%0*d", len(strconv.Itoa(len(jobs)-1)), i)}
			for column, name := range values.Columns {
				pairs = append(pairs, "%("+name+")s", row[column])
			}
		}
		if jobs[i], err = one(nil, pairs...); err != nil {
			return nil, err
		}
		if name := description.Get("jobname"); name != nil {
			withoutMarks := strings.NewReplacer("%s", "", "%n", "", "%j", "", gLiteMark, "").Replace(name.String())
			jobs[i].Name = strings.Trim(withoutMarks, "_- ")
		}
	}
	jobs[0].ID = id
	return draft.Fold(jobs, 0, values), nil
}

// setting returns an attribute's value as a number, or usual if it is not set.
func setting(description *classad.Expr, name string, usual float64) (float64, error) {
	e := description.Get(name)
	if e == nil {
		return usual, nil
	}
	n, err := strconv.ParseFloat(e.String(), 64)
	if err != nil || !(n > -1e15 && n < 1e15) {
		return 0, e.At.Errorf("%s must be a number, and is %s", name, e.Source)
	}
	return n, nil
}

// gLiteRange returns the array that runs from ParameterStart, in steps of ParameterStep, to just before Parameters.
func gLiteRange(description *classad.Expr) (job.Array, error) {
	end, endErr := setting(description, "Parameters", 0)
	start, startErr := setting(description, "ParameterStart", 0)
	step, stepErr := setting(description, "ParameterStep", 1)
	if err := cmp.Or(endErr, startErr, stepErr); err != nil {
		return nil, err
	}
	array, _, err := draft.Indexes(fmt.Sprintf("%.15g-%.15g:%.15g", start, end-1, step))
	if err != nil {
		return nil, description.Get("parameters").At.Errorf("the values run from ParameterStart to just before Parameters: %w", err)
	}
	return array, nil
}

// parameterTable returns the values of a parametric job. It has a column for the unnamed parameter, and one for each
// of DIRAC's named ones.
func parameterTable(description *classad.Expr) (table job.Table, err error) {
	parameters := description.Get("parameters")
	count := len(parameters.Args)
	if parameters.Kind != classad.List {
		count, _ = strconv.Atoi(parameters.String())
	}
	if count < 1 || count > draft.MaxRows {
		return table, parameters.At.Errorf("Parameters must be a list, or a count from 1 to %d", draft.MaxRows)
	}
	suffixes := []string{""}
	for _, field := range description.Fields {
		kind, name, named := strings.Cut(field.Name, ".")
		if named && strings.HasPrefix(strings.ToLower(kind), "parameter") && !slices.Contains(suffixes, "."+name) {
			suffixes = append(suffixes, "."+name)
		}
	}
	table.Rows = make([][]string, count)
	for _, suffix := range suffixes {
		values, err := sequence(description, suffix, count)
		if err != nil {
			return table, err
		}
		table.Columns = append(table.Columns, cmp.Or(strings.TrimPrefix(suffix, "."), "parameter"))
		for i, value := range values {
			table.Rows[i] = append(table.Rows[i], value)
		}
	}
	return table, nil
}

// sequence returns the values of one parameter. They are a list, or else each is the previous one times
// ParameterFactor plus ParameterStep.
func sequence(description *classad.Expr, suffix string, count int) (values []string, err error) {
	if list := description.Get("Parameters" + suffix); list != nil && list.Kind == classad.List {
		if len(list.Args) != count {
			return nil, list.At.Errorf("Parameters%s has %d values for %d jobs; give one for each", suffix, len(list.Args), count)
		}
		for _, item := range list.Args {
			var words []string
			for _, word := range item.Items() {
				words = append(words, word.String())
			}
			values = append(values, strings.Join(words, " "))
		}
		return values, nil
	}
	value, startErr := setting(description, "ParameterStart"+suffix, 1)
	step, stepErr := setting(description, "ParameterStep"+suffix, 0)
	factor, factorErr := setting(description, "ParameterFactor"+suffix, 1)
	for range count {
		values, value = append(values, strconv.FormatFloat(value, 'f', -1, 64)), value*factor+step
	}
	return values, cmp.Or(startErr, stepErr, factorErr)
}
