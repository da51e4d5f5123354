package jobfile

import "testing"

func TestHTCondorsURLsAndImages(t *testing.T) {
	check(t, map[string]string{
		"root/bin/sh": "", "root/etc/passwd": "",
		"up.sub":   "executable = run.sh\ntransfer_output_files = r\noutput_destination = s3://lab/res\nqueue\n",
		"down.sub": "executable = run.sh\ntransfer_input_files = s3://lab/$(key)\nqueue\n",
	},
		condorFile("initialdir = run0\ntransfer_input_files = in, https://h/a/$(Process).fa\nqueue 2",
			"urls=run0/1.fa<https://h/a/1.fa", "inputs=run0/in|run0/1.fa|run0/run.sh"),
		condorFile("transfer_input_files = $(u)\nqueue u in (s3://lab/x https://h/y)", "urls=y<https://h/y"),
		condorFile("input = s3://s3.us-east-1.amazonaws.com/lab/in\noutput = https://h/log\nerror = https://h/log",
			"stdin=in", "urls=in<s3://lab/in", "stdout=log", "stderr=log", "to=log>https://h/log"),
		is("executable = https://h/tool\nqueue\n", "command=./tool", "urls=tool<https://h/tool"),
		condorFile("transfer_output_files = sub/r, s\ntransfer_output_remaps = \"r = s3://lab.s3.amazonaws.com/r$(Process)\"\nqueue 2",
			"to=r>s3://lab/r1", "outputs=r|s", "folder=."),
		condorFile("output = o\ntransfer_output_files = r\noutput_destination = https://h/res/", "to=r>https://h/res/r", "folder=."),
		condorFile("output_destination = s3://lab/$(Process)\nqueue 2", "to=>s3://lab/1/", "changed=true"),
		condorFile("output_destination = file:///data/res", "folder=/data/res", "to="),
		condorFile("initialdir = run0\noutput_destination = s3://lab/res", "error=^job:3: with initialdir"),
		condorFile("output_destination = osdf:///a", "error=^job:2: [^ ]+ osdf:// is not supported"),
		condorFile("universe = docker\ndocker_image = debian:12", "urls=.forage/image.sif<docker://debian:12"),
		condorFile(`+SingularityImage = "/cvmfs/singularity.opensciencegrid.org/lab/tools:1"`,
			"urls=.forage/image.sif<docker://lab/tools:1"),
		condorFile(`+SingularityImage = "root"`, "image=.forage/image.sif", "require=apptainer"),
		is("universe = docker\ndocker_image = debian:12\nqueue\n", "error=^job:3: .*ENTRYPOINT"),

		// A URL that an earlier node writes can be read only when the node is due, and only with the user's logins.
		is("JOB A up.sub\nJOB B down.sub\nVARS B key=\"res/r\"\nPARENT A CHILD B\n", "B:pauses=true", "B:in_place=true"),
		is("JOB A up.sub\nJOB B down.sub\nVARS B key=\"other\"\nPARENT A CHILD B\n", "B:pauses=false", "B:urls=other<s3://lab/other"),
	)
}

func TestTheGridsURLs(t *testing.T) {
	jdl := func(lines string, want ...string) reading { return is("Executable = \"run.sh\";\n"+lines, want...) }
	rsl := func(relations string, want ...string) reading { return is("&(executable=run.sh)"+relations, want...) }
	check(t, nil,
		jdl(`InputSandbox = {"run.sh", "file://a.txt", "s3://lab/c"}; InputSandboxBaseURI = "https://h/base/";`,
			"urls=run.sh<https://h/base/run.sh|c<s3://lab/c", "inputs=run.sh|a.txt|c", "command=./run.sh"),
		jdl(`Parameters = 2; InputSandbox = "s3://lab/in_PARAM_"; OutputSandbox = "o_PARAM_";`+
			`OutputSandboxBaseDestURI = "s3://lab/res";`,
			"urls=in1<s3://lab/in1", "to=o1>s3://lab/res/"),
		jdl(`OutputSandbox = {"a", "b"}; OutputSandboxDestURI = {"https://h/x", "gsiftp://localhost/b"};`, "to=a>https://h/x"),
		jdl(`OutputSandbox = "a"; OutputSandboxBaseDestURI = "gsiftp://localhost";`, "to=", "outputs=a", "warn="),
		jdl(`OutputSandbox = {"a", "b"}; OutputSandboxDestURI = {"https://h/x"};`, "error=^job:2: .*1 entries for 2 outputs"),
		jdl(`InputSandbox = "gsiftp://h/a";`, "error=^job:2: [^ ]+ gsiftp:// is not supported"),
		is(`Type = "dag"; dependencies = {{A, B}}; nodes = [
			A = [description = [Executable = "/bin/a"; OutputSandbox = "o"; OutputSandboxBaseDestURI = "s3://lab/res"]];
			B = [description = [Executable = "/bin/b"; InputSandbox = "s3://lab/res/o"]]];`, "error=^job:3: B reads a URL that A writes"),

		rsl(`(inputFiles=("in" "https://h/a"))(outputFiles=("r" "s3://lab/r")("s" ""))`,
			"urls=in<https://h/a", "to=r>s3://lab/r", "outputs=r|s", "changed=false"),
		rsl(`(outputFiles=("/" "s3://lab/all/"))`, "to=>s3://lab/all/", "changed=true"),
		rsl(`(file_stage_in=(https://h/a in))(file_stage_out=(r https://h/r))(stdin=https://h/i)(stdout=https://h/o)`,
			"urls=in<https://h/a|i<https://h/i", "to=r>https://h/r|o>https://h/o", "stdin=i", "stdout=o"),
		rsl(`(inputFiles=("in" "srm://h/a"))`, "error=^job:1: inputFiles: srm://h/a: srm:// is not supported"),

		is("<JobDefinition><JobDescription><Application><POSIXApplication><Executable>run.sh</Executable></POSIXApplication>"+
			"</Application><DataStaging><FileName>f</FileName><Source><URI>https://h/a</URI></Source>"+
			"<Target><URI>s3://lab/f</URI></Target></DataStaging></JobDescription></JobDefinition>",
			"urls=f<https://h/a", "to=f>s3://lab/f", "outputs=f"),

		qsub("-l container_image=debian:12", "image=.forage/image.sif"), qsub("-v CONTAINER_IMAGE=box.sif", "require=apptainer"),
		sge(`-l docker,docker_images="*debian:12*"`, "urls=.forage/image.sif<docker://debian:12", "warn="),
	)
}
