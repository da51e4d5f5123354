package jobfile

import (
	"fmt"
	"strings"
	"testing"

	"forage/internal/expr"
)

func condorFile(lines string, want ...string) reading {
	if !strings.Contains(strings.ToLower(lines), "queue") {
		lines += "\nqueue"
	}
	return is("executable = run.sh\n"+lines+"\n", want...)
}

func TestHTCondor(t *testing.T) {
	t.Setenv("SAMPLE", "s1")
	check(t, map[string]string{
		"list":     "x 1 2\r\n\r\ny, 3\r\n",
		"more.sub": "request_cpus = 3\n", "sim.LINUX.X86_64": "a", "sim.LINUX.aarch64": "b",
	},
		condorFile("Output = o\nerror=e\nWhenToTransferOutput = ON_EXIT", "format=htcondor", "command=./run.sh", "inputs=run.sh",
			"stdout=o", "stderr=e", "changed=true", "folder=.", "warn="),
		condorFile("request_memory = 2048 # why\nrequest_disk = 1024\nRequestCpus = 2*2", "memory=2G", "disk=1M", "cores=4"),
		condorFile("request_gpus = 1\ngpus_minimum_memory = 20G\naccounting_group = lab", "gpu_memory=20G", "route=account lab"),
		condorFile("request_gpus = 1\nrequire_gpus = GlobalMemoryMb >= 40000", "require=gpu_memory >= 40000 * MiB", "warn="),
		condorFile("request_memory = $(MEM:1 GB)\n+MaxRuntime = 7/2*60", "memory=1G", "time=3m"),
		condorFile(`+JobFlavour = "workday"`, "time=8h"),
		condorFile("request_memory = ifthenelse(MemoryUsage =!= undefined, MAX({MemoryUsage * 2, 1}), 512)", "memory=512M"),
		condorFile("request_memory = lots", "error=^job:2: .*lots"),
		condorFile("argumnets = 1\nlog = l", "warn=^job:2: argumnets is ignored", "warn=^job:3: no event log"),
		condorFile(`arguments = one \"two\" 'three x'`, `command=./run.sh|one|"two"|'three|x'`),
		condorFile(`arguments = "one ""two"" 'a ''b'' c' ''"`, `command=./run.sh|one|"two"|a 'b' c|`),
		condorFile(`arguments = "a" "b"`, "error=^job:2: .*one pair"),
		condorFile("environment = \"A=1 B='x y'\"\ngetenv = SAMPLE", "env=SAMPLE=s1|A=1|B=x y"),
		condorFile("environment = A=1;B=$ENV(SAMPLE)", "env=A=1|B=s1"),
		condorFile("a = 1\na = $(a) 2\nb = $(c)\nc = late\narguments = $(A) \\\n $(b) $(DOLLAR)(x)", "command=./run.sh|1|2|late|$(x)"),
		condorFile("a = $(b)\nb = $(a)\narguments = $(a)", "error=without end"), condorFile("arguments = $(nope)x", "warn=not defined"),
		condorFile("if defined x\nrequest_cpus = 2\nelif 1 < 2\ninclude : more.sub\nelse\nrequest_cpus = 4\nendif", "cores=3"),
		condorFile("arguments = $(Process)\noutput = o.$(ProcId)\nqueue 1000000",
			"array=0-999999", "rows=false", "command=./run.sh|999999", "stdout=o.999999"),
		condorFile("n = $(Process) + 1\narguments = $INT(n,%03d) $CHOICE(Process, a, b)\nqueue 2",
			"array=0-1", "command=./run.sh|002|b"),
		condorFile("environment = N=$(Process)\nqueue 2", "env=N=1|FORAGE_VALUE_process=1"),
		condorFile("arguments = $(Item)-$(Step)\nqueue 2 in (a, b\n c\n)", "array=0-5", "command=./run.sh|c-1"),
		condorFile("arguments = $(x)\nqueue x in [1:3] (a b c d)", "array=0-1", "command=./run.sh|c"),
		condorFile("arguments = $(k) $(rest)\nqueue k,rest from list",
			"job-1:command=./run.sh|x|1|2", "job-2:command=./run.sh|y|3", "job-2:array=1"),
		condorFile("request_cpus = $(n)\nqueue n from (\n 1\n 1\n 2\n)", "job-1:array=0-1", "job-2:cores=2"),
		condorFile("transfer_input_files = $(f)\narguments = $Fn(f)\nqueue f matching files data/*.in",
			"inputs=2.in|run.sh", "command=./run.sh|2"),
		condorFile("arguments = a$(Process)\nqueue\narguments = b$(Process)\nqueue",
			"job-1:command=./run.sh|a0", "job-2:command=./run.sh|b1"),
		condorFile("arguments = old\nqueue Arguments from list\nqueue",
			"job-1:command=./run.sh|x|1|2", "job-2:command=./run.sh|y,|3", "job-3:command=./run.sh|old"),
		condorFile("queue input matching data/*.in", "array=0-1", "stdin=2.in", "inputs=2.in|run.sh", "warn="),
		condorFile("queue request_memory, transfer_input_files from (\n 2048 a.txt\n)", "memory=2G", "inputs=a.txt|run.sh"),
		condorFile("top = t\nqueue arguments from (\n a b c\n $(top)/x $(Process) $(data)\n)",
			"command=./run.sh|t/x|1|$(data)", "warn="),
		condorFile("requirements = Memory >= 32", "memory=0B", "require=memory >= 32 * MiB"),
		condorFile("requirements = Memory >= 64 && Memory >= 4096", "memory=4G"),
		condorFile("queue x from ls |", "error=^job:2: this would run a program"),
		condorFile("include command : touch ran", "error=run a program"),
		condorFile("queue matching *.none", "error=no file matches"),
		condorFile("queue many", "error=not a number of jobs"),
		is("executable = run.sh\n", "error=queues no job"),
		condorFile("initialdir = run$(Process)\ninput = in\noutput = out\nqueue 2",
			"work_dir=run1", "inputs=run1/in|run1/run.sh", "stdin=run1/in", "stdout=run1/out", "command=./run.sh"),
		condorFile("transfer_input_files = data/, b c.txt\ntransfer_output_files = r",
			"inputs=1.in|2.in|b c.txt|run.sh", "outputs=r", "changed=false"),
		condorFile("transfer_output_files = sub/r\ntransfer_output_remaps = \"r = all/r$(Process)\"\nqueue 2", "outputs=all/r1"),
		condorFile("transfer_input_files = absent", "error=^job:2: cannot use the input absent"),
		condorFile("transfer_input_files = osdf:///a", "error=^job:2: .*osdf:// is not supported"),
		condorFile("arguments = data/1.in", "inputs=.|run.sh"),
		condorFile("universe = local", "in_place=true"),
		condorFile("universe = java", "error=^job:2: the universe java"),
		condorFile("container_image = box.sif", "require=apptainer", "image=.forage/image.sif"),
		condorFile("docker_image = debian", "image=.forage/image.sif"),
		condorFile("executable = sim.$$(OpSys).$$(Arch)",
			"programs=[{linux amd64 ./sim.LINUX.X86_64} {linux arm64 ./sim.LINUX.aarch64}]"),
		condorFile("executable = /bin/echo\nnotification = Error\nnotify_user = a@example.org\nmax_retries = 2",
			"inputs=", "notify=&{a@example.org true}", "retries=2"),
		condorFile("hold = True", "hold=true"), condorFile("stray words", "error=^job:2: .*neither"),
	)
}

func TestRequirementsBecomeCEL(t *testing.T) {
	node := expr.Attributes{
		"os": expr.Text("linux"), "arch": expr.Text("amd64"), "cores": expr.Number(8),
		"memory": expr.Number(4 << 30), "disk": expr.Number(1 << 30), "gpus": expr.Number(0),
		"cpu_flags": expr.List([]string{"avx2"}), "software": expr.List([]string{"VO-blast"}), "region": expr.Text("North"),
		"level": expr.Number(3), "fast": expr.Bool(true), "free_cores": expr.Number(5),
		"backlog": expr.Number(2),
	}
	enter(t, nil)
	for source, want := range map[string]bool{
		`(OpSys == "LINUX") && (TARGET.Arch == "X86_64")`: true,
		`OpSys == "WINDOWS" || Arch == "aarch64"`:         false,
		`Arch != "INTEL"`:                    true,
		"Memory >= 4096":                     true,
		"Memory > 4096":                      false,
		"4097 <= Memory":                     false,
		"Memory >= 4*1024 && Disk > 1000000": true,
		"Disk > 2000000":                     false,
		"Memory / Cpus >= 512":               true,
		"Memory / Cpus > 512.5":              false,
		"Has_avx2 && !has_avx512f":           true,
		"Has_avx2 == True":                   true,
		"Has_avx2 =?= false":                 false,
		`Member("VO-blast", other.GlueHostApplicationSoftwareRunTimeEnvironment)`: true,
		`Member("x", other.GlueHostApplicationSoftwareRunTimeEnvironment)`:        false,
		`Region == "north"`:          true,
		`Region =?= "north"`:         false,
		`Absent =!= "x" && Cpus > 8`: false,
		`Absent =!= "x"`:             true,
		"Absent":                     false,
		"Fast && Level >= 3":         true,
		"Absent =?= UNDEFINED && !isUndefined(Level)": true,
		`regexp("^no", Region, "i")`:                  true,
		`stringListMember(Arch, "X86_64,INTEL")`:      true,
		`Machine == "n1" && Cpus >= 8`:                true,
		`(Cpus > 8 || Gpus > 0) && Memory > 1`:        false,
		"Cpus > 4 ? Memory > 9000 : true":             false,
	} {
		_, submission, err := build(condorFile("requirements = " + source).text)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		program, err := expr.CompileCondition(submission.Require)
		if err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got, err := program.Holds(node); got != want || err != nil {
			t.Errorf("%s became %s, which gives %t, %v", source, submission.Require, got, err)
		}
	}
	for source, want := range map[string]float64{
		"Memory": 4096,
		"-other.GlueCEStateEstimatedResponseTime": -2,
		"other.GlueCEStateFreeCPUs / 2":           2.5,
		"(Memory >= 2048) * 10 + Level + Absent":  13,
	} {
		_, submission, err := build(condorFile("rank = " + source).text)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		program, err := expr.CompileScore(submission.Rank)
		if err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got, err := program.Score(node); got != want || err != nil {
			t.Errorf("%s became %s, which gives %g, %v", source, submission.Rank, got, err)
		}
	}
}

func TestDAGMan(t *testing.T) {
	check(t, map[string]string{
		"any.sub":   "executable = run.sh\nx = default\narguments = $(JOB) $(x)\ntransfer_input_files = $(in:a.txt)\nqueue\n",
		"make.sub":  "executable = run.sh\ntransfer_output_files = $(out)\nqueue\n",
		"inner.dag": "JOB X any.sub\nJOB Y any.sub\nPARENT X CHILD Y\n", "loop.dag": "INCLUDE loop.dag\n",
	},
		is("PARENT A CHILD B C\nJob A any.sub\nJOB B any.sub # why\nJOB C absent.sub NOOP\nVARS B x=\"1 \\\"q\\\"\"\n"+
			"RETRY ALL_NODES 2\nPRIORITY B -3\n",
			"format=dagman", "A:command=./run.sh|A|default", `B:command=./run.sh|B|1|"q"`, "B:after=A", "B:retries=2",
			"B:priority=-3", "C:command=true", "warn="),
		// A file comes from the ancestor that declares it, even if an old local copy exists, and from no other step.
		is("JOB A make.sub\nJOB Z make.sub\nJOB B make.sub\nJOB C any.sub\nVARS A out=\"a.txt\"\nVARS Z out=\"a.txt\"\n"+
			"VARS B out=\"b\"\nPARENT A CHILD B\nPARENT B CHILD C\n",
			"C:inputs=run.sh|.<A", "C:after=A|B"),
		is("JOB A any.sub\nJOB B any.sub\nJOB C any.sub\nVARS C in=\"new\"\nPARENT A CHILD B\nPARENT B CHILD C\n",
			"C:inputs=run.sh|.<A|.<B"),
		is("JOB A any.sub\nVARS A in=\"new\"\n", "error=^any.sub:4: cannot use the input new"),
		is("JOB A any.sub\nSPLICE S inner.dag\nPARENT A CHILD S\n", "S+X:after=A", "S+Y:after=A|S+X"),
		is("SUBMIT-DESCRIPTION d {\n executable = /bin/date\n}\nJOB A d\nMAXJOBS c 2\n", "A:command=/bin/date", "warn=^job:5: MAXJOBS"),
		is("JOB A any.sub\nJOB B any.sub\nPARENT A CHILD B\nPARENT B CHILD A\n", "error=^job:3: .*cycle.*A waits for B waits for A"),
		is("JOB A any.sub\nPARENT A CHILD B\n", `error=^job:2: no node is called "B"`),
		is("JOB A any.sub\nJOB A any.sub\n", "error=^job:2: .*line 1"),
		is("JOB A absent.sub\n", "error=^job:1: cannot read absent.sub"),
		is("JOB A any.sub\nSUBDAG EXTERNAL B later.dag\n", "error=^job:2: cannot read later.dag"),
		is("JOB A any.sub\nINCLUDE loop.dag\n", "error=loop"),
	)
}

// BenchmarkGraph reads a chain of 10,000 steps that share their inputs, up to the submission.
func BenchmarkGraph(b *testing.B) {
	enter(b, map[string]string{"step.sub": "executable = run.sh\narguments = $(n)\ntransfer_input_files = a.txt\n" +
		"output = out.$(n)\nqueue\n"})
	var dag, toml strings.Builder
	toml.WriteString("inputs = [\"a.txt\"]\n")
	for i := range 10_000 {
		fmt.Fprintf(&dag, "JOB s%d step.sub\nVARS s%[1]d n=\"%[1]d\"\n", i)
		fmt.Fprintf(&toml, "[[step]]\nname = \"s%d\"\ncommand = [\"./run.sh\", \"%[1]d\"]\n", i)
		if i > 0 {
			fmt.Fprintf(&dag, "PARENT s%d CHILD s%d\n", i-1, i)
			fmt.Fprintf(&toml, "after = [\"s%d\"]\n", i-1)
		}
	}
	for name, text := range map[string]string{"dagman": dag.String(), "toml": toml.String()} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, submission, err := build(text); err != nil || len(submission.Steps) != 10_000 {
					b.Fatal(err)
				}
			}
		})
	}
}
