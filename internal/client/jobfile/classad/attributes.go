package classad

import (
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// sort is the type of a translated expression.
type sort uint8

const (
	truth sort = iota
	quantity
	text
	list
	// custom is an attribute that a site's admin may have set, to any type.
	custom
)

// term is a piece of CEL.
type term struct {
	cel  string
	sort sort
	// unit names what a quantity counts in ClassAds, where CEL has bytes.
	unit string
	// isLoad marks what changes by the minute, which only a rank may read.
	isLoad bool
	// spell turns a text into the form that the attribute has in CEL.
	spell func(string) string
}

// attributes has HTCondor's machine attributes and Glue's, in lower case.
var attributes = func() map[string]term {
	table := map[string]term{}
	for names, t := range map[string]term{
		"memory totalmemory detectedmemory gluehostmainmemoryramsize gluehostmainmemoryvirtualsize": {cel: "memory", sort: quantity, unit: "MiB"},
		"disk totaldisk": {cel: "disk", sort: quantity, unit: "KiB"},
		"cpus totalcpus detectedcpus gluehostarchitecturesmpsize": {cel: "cores", sort: quantity},
		"gpus totalgpus": {cel: "gpus", sort: quantity},
		"glueceinfototalcpus gluesubclusterlogicalcpus":            {cel: "(cores * nodes)", sort: quantity},
		"gluecestatefreecpus gluecestatefreejobslots":              {cel: "free_cores", sort: quantity, isLoad: true},
		"gluecestatewaitingjobs gluecestateestimatedresponsetime":  {cel: "backlog", sort: quantity, isLoad: true},
		"arch gluehostarchitectureplatformtype":                    {cel: "arch", sort: text, spell: draft.Arch},
		"opsys":                                                    {cel: "os", sort: text, spell: draft.OS},
		"gluehostprocessormodel cpumodel":                          {cel: "cpu_model", sort: text},
		"gluehostprocessorvendor":                                  {cel: "cpu_vendor", sort: text},
		"cudadevicename gpus_devicename":                           {cel: "gpu_model", sort: text},
		"gluehostapplicationsoftwareruntimeenvironment":            {cel: "software", sort: list},
		"hassingularity has_singularity hasapptainer hascontainer": {cel: "apptainer"},
		"hasfiletransfer true":                                     {cel: "true"},
		"false":                                                    {cel: "false"},
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] = t
		}
	}
	return table
}()

var (
	cpuFlag = draft.Pattern(`^has_(avx\w*|s?sse\w*)$`)
	// ofTheSite matches attributes that name machines, or describe them in a way that no site here does.
	ofTheSite = draft.Pattern(`^(glue.*|glidein.*|machine|name|slotid|filesystemdomain|uiddomain|poolname|opsys.+|osg.*|lastmatchname\d*|machineattr.*|` +
		`kflops|mips|loadavg|keyboardidle|state|activity|request.+|imagesize|diskusage)$`)
	// timeLimit matches the queue limits through which a job asks for minutes.
	timeLimit = draft.Pattern(`^gluecepolicymax(wallclock|cpu)time$`)
)

// attributeName drops the scope and the case of a name. It is "" for any other expression.
func attributeName(e *Expr) string {
	if e.Kind != Name {
		return ""
	}
	name := strings.ToLower(e.Text)
	for _, scope := range [...]string{"other.", "target.", "my.", "self."} {
		name = strings.TrimPrefix(name, scope)
	}
	return name
}

func known(name string) (term, bool) {
	if flag := cpuFlag().FindStringSubmatch(name); flag != nil {
		return term{cel: "(" + strconv.Quote(flag[1]) + " in cpu_flags)"}, true
	}
	t, found := attributes[name]
	return t, found
}
