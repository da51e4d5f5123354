package jobfile

import "testing"

func TestJDL(t *testing.T) {
	jdl := func(lines string, want ...string) reading {
		return is("Executable = \"run.sh\";\n"+lines+"\n", want...)
	}
	check(t, map[string]string{"node.jdl": `Executable = "/bin/date";`},
		jdl("  # a\n// b\n/* c\n d */ Stdoutput = \"o\"; InputSandbox = {\"run.sh\",\n \"file://data/*.in\"};\nOutputSandbox = \"o\"",
			"format=jdl", "command=./run.sh", "inputs=run.sh|1.in|2.in", "stdout=o", "outputs=o", "folder=", "warn="),
		jdl(`Arguments = "-n \"a b\" http://x";`, "command=./run.sh|-n|a b|http://x"),
		jdl(`Arguments = "a > b";`, `command=sh|-c|"$0" a > b|./run.sh`),
		jdl("StdError = std.err;\nArguments = x.xml -o Level=INFO;\nInputSandbox = { data/1.in, run.sh };\nCPUTime = \"600\";",
			"stderr=std.err", "command=./run.sh|x.xml|-o|Level=INFO", "time=10m"),
		jdl("CPUNumber = 8; SMPGranularity = 4; Environment = {\"A=1\"};", "nodes=2", "cores=4", "env=A=1"),
		jdl("Requirements = other.GlueCEPolicyMaxWallClockTime >= 4320 &&\n"+
			" RegExp(\"x\", other.GlueCEUniqueID) && other.GlueHostMainMemoryRAMSize >= 2048;",
			"time=3d", "memory=2G", "require=memory >= 2048 * MiB", "warn=^job:3: the requirement RegExp"),
		jdl(`StdInput = "/dev/null";`, "stdin=", "inputs=run.sh"),
		jdl("Rank = other.GlueCEStateFreeCPUs;\nVirtualOrganisation = \"x\";", "rank=free_cores", "warn=^job:3: VirtualOrganisation"),
		jdl("Requirements = anyMatch(a, b);", "error=^job:2: anyMatch"),
		jdl("InputData = {\"lfn:/a\"};", "error=^job:2: InputData"),
		jdl(`InputSandbox = "LFN:/a";`, "error=on a server"),
		jdl("StdOutput = \"o\"\nStdError = \"e\";", "error=^job:3: expected ;"),
		jdl("StdOutput = “o”;", "error=^job:2: .*curly"),
		jdl(`InputSandbox = {"a.txt"`, "error=^job:2: it ends"),
		jdl(`JobType = "Parametric"; Parameters = 10; ParameterStart = 1; ParameterStep = 3; Arguments = "_PARAM_";`,
			"array=1-7:3", "command=./run.sh|7"),
		jdl(`Parameters = 1000000; Arguments = "_PARAM_";`, "array=0-999999", "rows=false"),
		jdl(`Parameters = {alpha, beta}; StdOutput = "_PARAM_.out";`, "array=0-1", "stdout=beta.out"),
		jdl(`Parameters = 3; ParameterStart = 1; ParameterFactor = 2; ParameterStep = 1; Arguments = "%s %n";`,
			"array=0-2", "command=./run.sh|7|2"),
		jdl(`Parameters = 2; Parameters.ID = {"x", "y"}; Arguments = "%(ID)s";`, "command=./run.sh|y"),
		jdl(`JobType = "parametric";`, "error=needs Parameters"),
		is(`[ Type = "collection"; InputSandbox = {"a.txt"}; Nodes = { [File = "node.jdl"], [NodeName = "b"; `+
			`Executable = "run.sh"; InputSandbox = {root.InputSandbox[0], "data"}] }; ]`,
			"node1:inputs=a.txt", "node1:command=/bin/date", "b:inputs=a.txt|data|run.sh"),
		is("Type = \"dag\";\n"+
			"nodes = { B = [description = [Executable = \"/bin/cat\"; InputSandbox = root.nodes.a.description.OutputSandbox[0]]];\n"+
			"A = [description = [Executable = \"/bin/date\"; OutputSandbox = {\"o\"}]]; C = [file = \"node.jdl\"] };\n"+
			"dependencies = {{{A, B}, C}};", "B:inputs=.<A", "C:after=A|B"),
		is("Type = \"dag\";\nnodes = [A = [file = \"node.jdl\"];\n dependencies = {{A, A}}];", "error=^job:3: .*cycle"),
		is("Type = \"dag\";\nnodes = [A = [file = \"node.jdl\"]];\ndependencies = {{X, A}};", `error=^job:3: .*"X"`),
	)
}

func TestRSL(t *testing.T) {
	rsl := func(lines string, want ...string) reading {
		return is("(* a *)\n&(executable=run.sh)\n"+lines+"\n", want...)
	}
	check(t, nil,
		rsl(`(arguments= -nb -f x.sce "a ""b""" 'c' ^*d"e*)(stdout=o)`,
			"format=rsl", `command=./run.sh|-nb|-f|x.sce|a "b"|c|d"e`, "inputs=run.sh", "changed=true", "warn="),
		rsl("(max_wall_time=90)(maxMemory=512)", "time=1h30m", "memory=512M"),
		rsl(`(wallTime="2 days, 12 hours")`, "time=2d12h"),
		rsl(`(cpuTime="8 h")(count=4)(memory>="500")`, "time=2h", "memory=2000M"),
		rsl(`(wallTime="1 month")`, "error=^job:3: wallTime"),
		rsl("(count=8)(countPerNode=4)(jobType=mpi)", "nodes=2", "cores=4", "command=mpirun|./run.sh"),
		rsl(`(inputFiles=("a.txt" "")("in" "data/1.in"))(outputFiles=("r" ""))(stdout=o)(join=yes)`,
			"inputs=a.txt|in|run.sh", "outputs=r", "changed=false", "stderr=o"),
		rsl(`(outputFiles=("/" "")("r" ""))`, "changed=true"),
		rsl(`(outputFiles=("r" "gsiftp://x/r"))`, "error=^job:3: .*gsiftp:// is not supported"),
		rsl(`(rsl_substitution=(TOP "a"))(environment=(A $(TOP) # "/b")(B $(TOP)/c))`, "env=A=a/b|B=a/c"),
		rsl("(environment=(A $(GLOBUS_LOCATION)))", `error=^job:3: \$\(GLOBUS_LOCATION\)`),
		rsl(`(runTimeEnvironment="APPS/BLAST")(architecture=x86_64)(queue=long)`,
			`require=arch == "amd64" && "APPS/BLAST" in software`, "warn=queue is ignored"),
		rsl(`(notify="e a@example.org")(directory=/data/run)`, "notify=&{a@example.org false}", "in_place=true", "folder=/data/run"),
		rsl("(stdin=/dev/null)", "stdin=", "inputs=run.sh"), rsl("(stdin=a.txt)", "stdin=a.txt", "inputs=a.txt|run.sh"),
		rsl("(|(queue=a)(queue=b))", "error=^job:3: a choice"),
		rsl("(stdout=o", "error=^job:3: it ends"),
		rsl("(stdout=“o”)", "error=curly"),
		is("+(&(executable=/bin/date)(jobname=a))\n(&(executable=/bin/true)(jobname=b))", "a:command=/bin/date", "b:command=/bin/true"),
	)
}

func TestJSDL(t *testing.T) {
	jsdl := func(application, rest string, want ...string) reading {
		return is("<?xml version=\"1.0\" encoding=\"UTF-16\"?>\n"+
			"<j:JobDefinition><j:JobDescription><Application><p:POSIXApplication><Executable> run.sh </Executable>\n"+
			application+"</p:POSIXApplication></Application>\n"+rest+"</j:JobDescription></j:JobDefinition>", want...)
	}
	check(t, nil,
		jsdl(`<Argument>a &amp; `+
			`b</Argument><Argument/><Input>a.txt</Input><Error/><Environment `+
			`name="A">1</Environment><WallTimeLimit>90</WallTimeLimit>`, "",
			"format=jsdl", "command=./run.sh|a & b|", "stdin=a.txt", "inputs=a.txt|run.sh", "env=A=1", "time=1m30s", "warn="),
		jsdl("", "<Resources><TotalCPUCount><exact>4.0</exact></TotalCPUCount><TotalResourceCount>2</TotalResourceCount>"+
			"<TotalPhysicalMemory><LowerBoundedRange>4194304.0</LowerBoundedRange></TotalPhysicalMemory>"+
			"<CandidateHost>x</CandidateHost></Resources>",
			"nodes=2", "cores=2", "memory=2M", "warn=^job:4: CandidateHost"),
		jsdl("", "<DataStaging><FileName>in</FileName><Source><URI>file:b%20c.txt</URI></Source></DataStaging>"+
			"<DataStaging><FileName>r</FileName><Target/></DataStaging>",
			"inputs=in|run.sh", "outputs=r"),
		jsdl("", "<DataStaging><FileName>in</FileName><Source><URI>http://x/y</URI></Source></DataStaging>",
			"inputs=in|run.sh"),
		jsdl("<MemoryLimit>2048</MemoryLimit>", "", "error=counts in bytes"),
		jsdl("<Argument>", "", "error=^job:3: .*well-formed"),
		is("<html/>", "error=not JSDL"),
	)
}

func TestTOML(t *testing.T) {
	check(t, map[string]string{"runs.csv": "rate,mesh\n1,data/1.in\n2,data/2.in\n"},
		is("command = ['./run.sh', '{task}']\ncores = 2\nmemory = '1G'\narray = '1-9:2%3'\ninputs = ['data/*.in']\n"+
			"data = {ref = 'genome'}\nenv = {B = '2', A = '1'}\nsoftware = ['x']\n"+
			"folder = 'out'\n[checkpoint]\npath = 's'\nevery = '1m'\n[notify]\n",
			"format=toml", "command=./run.sh|9", "cores=2", "memory=1G", "at_once=3", "inputs=data/1.in|data/2.in|run.sh|ref",
			"env=A=1|B=2",
			`require="x" in software`, "folder=./out", "checkpoint=&{s 1m0s TERM 30s}", "notify=&{ false}"),
		is("shell = 'sort {mesh}'\ntable = 'runs.csv'\ninputs = ['{mesh}']",
			`command=bash|-e|-c|sort "${FORAGE_VALUE_mesh}"`, "inputs=data/2.in"),
		is("command = ['wc', '{file}', '{stem}']\neach = 'data/*'", "array=1-2", "command=wc|data/2.in|2", "inputs=data/2.in"),
		is("shell = '''\n#SBATCH -c 2\nqueue\n'''", "format=toml"),
		is("command = ['x']\nmodules = ['gcc/12']",
			`command=bash|-e|-c|module load gcc/12; exec "$@"|bash|x`, `require="gcc/12" in modules`),
		is("command = ['x']\nprograms = {'linux/x86_64' = './run.sh'}\nimage = 'tools'",
			`require=apptainer && os == "linux" && arch == "amd64"`, "inputs=run.sh|.forage/image.sif"),
		is("cores = 2\nretries = 1\ninputs = ['a.txt']\n[[step]]\nname = 'b'\ncommand = ['b']\nretries = 0\n"+
			"from = [{step = 'a', path = 'in'}]\n[[step]]\nname = 'a'\ncommand = ['a']\noutputs = ['o']\n",
			"b:inputs=a.txt|in<a", "b:cores=2", "b:retries=0", "a:retries=1"),
		is("[[step]]\nname = 'a'\ncommand = ['a']\n[[step]]\nname = 'b'\ncommand = ['b']\nafter = ['c']\n",
			`error=^job:7: b waits for "c"`),
		is("[[step]]\nname = 'a'\ncommand = ['a']\nafter = ['a']\n", "error=^job:4: .*cycle"),
		is("[[step]]\nname = 'a'\ncommand = ['a']\n[[step]]\nname = 'b'\ncommand = ['b']\n[[step.from]]\nstep = 'a'\n",
			"error=^job:[47]: .*returns none"),
		is("command = ['a']\ncore = 2", "error=^job:2: unknown key core"),
		is("command = ['a']\nmemory = '2'", "error=^job:2: .*unit"),
		is("command = ['a']\nmemory = 2", "error=^job:2: "),
		is("command = ['a']\ncores = 0", "error=^job:2: cores"),
		is("command = ['a']\nrequire = 'os = 1'", "error=^job:2: "),
		is("command = 'a b'", "error=^job:1: expected a list"),
	)
}
