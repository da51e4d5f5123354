package classad

import (
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// valueType is the type of a translated expression.
type valueType uint8

const (
	truth valueType = iota
	quantity
	text
	list
	// custom is the type of an attribute that a site's admin may have set. It can have any type, or be missing.
	custom
)

// term is an expression that has been translated to CEL.
type term struct {
	cel       string
	valueType valueType
	// unit is the unit in which ClassAds count this quantity, if CEL counts it in bytes.
	unit string
	// isLoad marks an attribute of a site's present load, which only a rank may use.
	isLoad bool
	// spell converts a text to the spelling that this attribute's values have in CEL, like X86_64 to amd64.
	spell func(string) string
}

// attributes translates the machine attributes of HTCondor and of the grids' Glue schema. The names are in lower
// case.
var attributes = func() map[string]term {
	table := map[string]term{}
	for names, t := range map[string]term{
		"memory totalmemory detectedmemory gluehostmainmemoryramsize gluehostmainmemoryvirtualsize": {
			cel: "memory", valueType: quantity, unit: "MiB",
		},
		"disk totaldisk": {cel: "disk", valueType: quantity, unit: "KiB"},
		"cpus totalcpus detectedcpus gluehostarchitecturesmpsize": {cel: "cores", valueType: quantity},
		"gpus totalgpus": {cel: "gpus", valueType: quantity},
		"glueceinfototalcpus gluesubclusterlogicalcpus":                      {cel: "(cores * nodes)", valueType: quantity},
		"gluecestatefreecpus gluecestatefreejobslots":                        {cel: "free_cores", valueType: quantity, isLoad: true},
		"gluecestatewaitingjobs gluecestateestimatedresponsetime":            {cel: "backlog", valueType: quantity, isLoad: true},
		"arch gluehostarchitectureplatformtype":                              {cel: "arch", valueType: text, spell: draft.Arch},
		"opsys":                                                              {cel: "os", valueType: text, spell: draft.OS},
		"gluehostprocessormodel cpumodel":                                    {cel: "cpu_model", valueType: text},
		"gluehostprocessorvendor":                                            {cel: "cpu_vendor", valueType: text},
		"cudadevicename gpus_devicename devicename":                          {cel: "gpu_model", valueType: text},
		"cudaglobalmemorymb gpus_globalmemorymb globalmemorymb":              {cel: "gpu_memory", valueType: quantity, unit: "MiB"},
		"gluehostapplicationsoftwareruntimeenvironment":                      {cel: "software", valueType: list},
		"hassingularity has_singularity hasapptainer hascontainer hasdocker": {cel: "apptainer"},
		"hasfiletransfer true":                                               {cel: "true"},
		"false":                                                              {cel: "false"},
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] = t
		}
	}
	return table
}()

var (
	cpuFlag       = draft.Pattern(`^has_(avx\w*|s?sse\w*)$`)
	gpuCapability = draft.Pattern(`^(cuda|gpus_)?capability$`)
	// oldSiteOnly matches the attributes that name machines, or describe them in a way that no Forage site does.
	oldSiteOnly = draft.Pattern(`^(glue.*|glidein.*|machine|name|slotid|filesystemdomain|uiddomain|poolname|opsys.+|osg.*|` +
		`lastmatchname\d*|machineattr.*|kflops|mips|loadavg|keyboardidle|state|activity|request.+|imagesize|diskusage)$`)
	// timeLimit matches the attributes for a queue's time limit. A JDL job asks for time by requiring that one is at
	// least so many minutes.
	timeLimit = draft.Pattern(`^gluecepolicymax(wallclock|cpu)time$`)
)

// attributeName returns an attribute's name in lower case, without a scope like "other.". It returns "" for any other
// expression.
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

// known returns the translation of an attribute that Forage has too.
func known(name string) (term, bool) {
	if flag := cpuFlag().FindStringSubmatch(name); flag != nil {
		return term{cel: "(" + strconv.Quote(flag[1]) + " in cpu_flags)"}, true
	}
	t, found := attributes[name]
	return t, found
}
