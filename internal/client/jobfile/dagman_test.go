package jobfile

import "testing"

var dagFiles = map[string]string{
	"any.sub":    "executable = run.sh\nqueue\n",
	"quiet.sub":  "executable = run.sh\narguments = $(JOB) $(DAG_PARENT_NAMES)\ntransfer_output_files = $(out:o)\nqueue\n",
	"tries.sub":  "executable = run.sh\narguments = $(RETRY) $(MAX_RETRIES)\nenvironment = TRY=$(retry)\nqueue $(n:1)\n",
	"grows.sub":  "executable = run.sh\nrequest_memory = ($(RETRY) + 1) * 1024\nqueue\n",
	"counts.sub": "executable = run.sh\narguments = $INT(RETRY,%02d)\nqueue\n",
	"own.sub":    "executable = run.sh\nmax_retries = 2\nqueue\n",
	"paid.sub":   "executable = run.sh\naccounting_group = lab\npriority = 5\nqueue\n",
	"env.sub":    "executable = run.sh\ngetenv = A\nqueue\n",
	"local.sub":  "universe = local\nexecutable = run.sh\nqueue\n",
	"broken.sub": "executable = run.sh\nrequest_cpus = many\nqueue\n",
	"lacks.sub":  "executable = run.sh\ntransfer_input_files = absent\nqueue\n",
	"inner.dag":  "JOB X quiet.sub\nPRIORITY X 10\n",
	"again.dag":  "SUBDAG EXTERNAL A again.dag\nSCRIPT PRE A run.sh\nPRE_SKIP A 1\n",
	"far.sh":     "#!/bin/sh\ncat /nowhere/data\n",
}

func TestRetryCountsTheTriesOfANode(t *testing.T) {
	check(t, dagFiles,
		is("JOB A tries.sub\nRETRY A 3 UNLESS-EXIT 7\n", "A:command=./run.sh|{retry}|3", "A:env=TRY={retry}", "A:fills_retry=true",
			"A:pauses=false", "A:retries=3", "A:final_exit=7", "warn="),
		is("JOB A tries.sub\n", "A:command=./run.sh|0|0", "A:fills_retry=false"),
		// In these, the home cannot just fill in a number for one task.
		is("JOB A tries.sub\nVARS A n=\"2\"\nRETRY A 1\n", "A:pauses=true", "A:retries=1"),
		is("JOB A grows.sub\nRETRY A 1\n", "A:pauses=true"),
		is("JOB A counts.sub\nRETRY A 1\n", "A:pauses=true"),
		is("JOB A grows.sub\n", "A:pauses=false", "A:memory=1G"),
		is("JOB A own.sub\nRETRY A 1\n", "A:retries=5"),
		is("JOB A any.sub\nRETRY A 1 UNLESS-EXIT -9\n", "A:final_exit=137"),
		is("JOB A any.sub\nRETRY A 1 UNLESS 2\n", "error=^job:2: write RETRY"),
		is("JOB A any.sub\nRETRY A 101\n", "error=^job:2: .*up to 100"),
	)
}

func TestWhichNodesAreReadOnlyWhenTheyAreDue(t *testing.T) {
	check(t, dagFiles,
		is("JOB A any.sub\nJOB B any.sub\nJOB C lacks.sub\nJOB D any.sub\nSCRIPT POST B run.sh $RETURN\n"+
			"PARENT A CHILD B D\nPARENT B CHILD C\n",
			"A:pauses=false", "B:pauses=true", "B:after=A", "B:inputs=.forage/dag-node", "B:in_place=false",
			"C:pauses=true", "C:after=B", "D:pauses=false", "warn="),
		is("JOB A any.sub NOOP\nJOB B any.sub DONE\nSCRIPT PRE ALL_NODES run.sh\n", "A:pauses=true", "B:command=true"),
		is("JOB A any.sub\nSUBDAG EXTERNAL B later.dag\nPARENT A CHILD B\n", "B:pauses=true"),
		is("JOB A any.sub\nJOB B later.sub\nPARENT A CHILD B\n", "B:pauses=true"),
		// The file may be left over from an earlier run.
		is("JOB A any.sub\nSUBDAG EXTERNAL B inner.dag\nPARENT A CHILD B\n", "B:pauses=true"),
		is("JOB A quiet.sub\nVARS A out=\"any.sub\"\nJOB B any.sub\nPARENT A CHILD B\n", "B:pauses=true"),
		is("JOB A quiet.sub\nSUBDAG EXTERNAL B inner.dag\nJOB C quiet.sub\nPARENT A CHILD B\nPARENT A B CHILD C\nPRIORITY B 100\n",
			"B+X:command=./run.sh|X", "B+X:after=A", "B+X:priority=110", "C:command=./run.sh|C|A,B", "C:after=A|B+X"),
		is("SUBDAG EXTERNAL B inner.dag\nRETRY B 2\n", "B:pauses=true", "B:retries=2"),
		is("SUBDAG EXTERNAL B again.dag\nSCRIPT PRE B run.sh\n", "B:pauses=true", "warn="),
		is("JOB A local.sub\nSCRIPT PRE A run.sh\n", "A:in_place=true", "warn=universe is local"),
		is("JOB A any.sub\nSCRIPT PRE A far.sh\n", "A:in_place=true", "warn=far.sh:2: .*/nowhere/data"),
		is("JOB A paid.sub\nSCRIPT PRE A run.sh\n", "A:route=account lab", "A:priority=5"),
		is("JOB A env.sub\nENV SET A=1; B=2\n", "A:env=A=1"),
		is("JOB A any.sub\nSCRIPT PRE A run.sh\nENV SET A=1; B=2\n", "A:env=A=1|B=2"),
	)
}

func TestFaultsOfLateNodesShowAtSubmit(t *testing.T) {
	check(t, dagFiles,
		is("JOB A any.sub\nSCRIPT PRE A absent.sh\n", "error=^job:2: there is no script absent.sh"),
		is("JOB A any.sub\nSCRIPT POST A absent.sh\n", "warn=^job:2: there is no script absent.sh yet"),
		is("JOB A broken.sub\nSCRIPT POST A run.sh\n", "error=^broken.sub:2: "),
		is("JOB A broken.sub\nSCRIPT PRE A run.sh\n", "warn=^broken.sub:2: .*unless something changes that"),
		is("JOB A lacks.sub\nSCRIPT POST A run.sh\n", "error=^lacks.sub:2: cannot use the input absent"),
		is("JOB A any.sub\nSCRIPT PRE A run.sh $RETURN\n", `error=^job:2: \$RETURN has no value before`),
		is("JOB A any.sub\nSCRIPT PRE A run.sh $HOME\n", `warn=^job:2: \$HOME is none of`),
		is("JOB A any.sub\nSCRIPT PRE B run.sh\n", `error=^job:2: no node is called "B"`),
		is("JOB A any.sub\nSCRIPT AFTER A run.sh\n", "error=^job:2: write SCRIPT"),
		is("JOB A any.sub\nSCRIPT DEFER x 1 PRE A run.sh\n", "error=^job:2: DEFER: .*exit code"),
		is("JOB A any.sub\nSCRIPT DEBUG f BOTH PRE A run.sh\n", "error=^job:2: DEBUG takes"),
		is("JOB A any.sub\nPRE_SKIP A 0\n", "error=^job:2: PRE_SKIP needs"),
		is("SPLICE S inner.dag\nSCRIPT PRE S run.sh\n", "error=^job:2: S is a splice"),
		is("SPLICE S later.dag\n", "error=^job:1: .*must exist at submit"),
	)
}
