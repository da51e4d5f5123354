package jobfile

import (
	"os"
	"path/filepath"
	"testing"

	"forage/internal/expr"
)

// These tests are of settings that change a job's result, and so are either followed or refused.

func TestHTCondorsSettingsAreHonouredOrRefused(t *testing.T) {
	keepOnly(t, "HOME")
	t.Setenv("RUN_A", "1")
	t.Setenv("RUN_B", "2")
	t.Setenv("RUN_TOKEN", "hidden")
	check(t, nil,
		condorFile("request_memory = 1024k\nrequest_disk = 1", "memory=128M", "disk=1M"),
		condorFile("request_memory = 129\nrequest_disk = 1025", "memory=256M", "disk=2M"),
		condorFile("request_memory = 1G\nretry_request_memory = 2G, 4G", "max_memory=4G", "warn="),
		condorFile("+RequestCpus = 4\n+RequestGPUs = 1\n+WantWholeNode = true", "cores=4", "gpus=1", "whole=true", "warn="),
		condorFile("request_memroy = 1", "error=^job:2: request_memroy asks for a resource"),
		condorFile("+WantGPU = true", "error=^job:2: .*accelerator"),
		condorFile("request_gpus = 1\ngpus_minimum_runtime = 12.1", "error=^job:3: .*version of CUDA"),
		condorFile("gpus_minimum_capability = 8.0", "require=", "warn="),
		condorFile("allowed_job_duration = 1e12", "time=366d", "warn=cut to 366d"),
		condorFile("getenv = true", "env=PATH=/usr/bin:/bin:/usr/local/bin|RUN_A=1|RUN_B=2", "warn="),
		condorFile("getenv = run_*; !RUN_A", "env=RUN_B=2"),
		condorFile("arguments = a #b", "command=./run.sh|a|#b", "warn=passed as arguments"),
		condorFile("transfer_output_files =", "changed=true"), condorFile(`transfer_output_files = ""`, "changed=false", "outputs="),
		condorFile("public_input_files = a.txt", "inputs=a.txt|run.sh"),
		condorFile("noop_job = $(Process) == 1\nqueue 2", "job-1:command=./run.sh", "job-2:command=sh|-c|exit 0"),
		condorFile("output_directory = out", "error=^job:2: output_directory cannot"),
		is("shell = sort a.txt | uniq\nqueue\n", "command=/bin/sh|-c|sort a.txt | uniq"),
		condorFile("max_retries = 5\nretry_until = 3", "retries=5", "final_exit=3", "warn="),
		condorFile("retry_until = ExitCode == 4", "retries=2", "final_exit=4"),
		condorFile("retry_until = !member(ExitCode, {17, 34})", "error=^job:2: retry_until .*several exit codes"),
		condorFile("on_exit_remove = (ExitBySignal == False) && (ExitCode == 0)", "retries=100", "warn="),
		condorFile("on_exit_remove = ExitCode =?= 0 || NumJobStarts > 3", "retries=3"),
		condorFile("on_exit_remove = (ExitBySignal == False) || (ExitSignal != 11)", "retries=0"),
		condorFile("on_exit_remove = false", "error=^job:2: .*has succeeded"),
		condorFile("on_exit_remove = ExitCode != 85", "error=^job:2: .*only after some exit codes"),
		condorFile("on_exit_remove = time() > 5", "error=^job:2: .*depends on more"),
	)
}

func TestACapabilityChoosesGPUsByTheirModel(t *testing.T) {
	enter(t, nil)
	const condor = "executable = run.sh\nrequest_gpus = 1\n"
	for _, text := range []string{
		condor + "gpus_minimum_capability = 8.0\ngpus_maximum_capability = 9\nqueue\n",
		condor + "require_gpus = Capability > 7.5 && Capability < 10\nqueue\n",
		condor + "requirements = TARGET.CUDACapability >= 8 && 9.0 >= CUDACapability\nqueue\n",
	} {
		_, submission, err := build(text)
		if err != nil {
			t.Fatal(err)
		}
		program, err := expr.CompileCondition(submission.Require)
		if err != nil {
			t.Fatal(err)
		}
		for model, want := range map[string]bool{
			"NVIDIA A100-SXM4-40GB": true, "a100": true, "NVIDIA H100 80GB HBM3": true, "NVIDIA GeForce RTX 3090 Ti": true,
			"l40s": true, "RTX A6000": true, "NVIDIA RTX 6000 Ada Generation": true, "rtx_4090": true,
			"Tesla V100-PCIE-16GB": false, "Tesla T4": false, "rtx2080ti": false, "Quadro RTX 6000": false, "NVIDIA B200": false,
			"AMD Instinct MI250X": false, "": false,
		} {
			if got, err := program.Holds(expr.Attributes{"gpu_model": expr.Text(model)}); got != want || err != nil {
				t.Errorf("%s\n=> %t, %v for %q", text, got, err, model)
			}
		}
	}
}

func TestTheGridsSettingsAreHonouredOrRefused(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	if err := os.WriteFile(filepath.Join(home, "tool"), nil, 0o755); err != nil {
		t.Fatal(err)
	}
	jdl := func(lines string, want ...string) reading { return is("Executable = \"run.sh\";\n"+lines, want...) }
	rsl := func(relations string, want ...string) reading { return is("&(executable=run.sh)"+relations, want...) }
	jsdl := func(application, rest string, want ...string) reading {
		return is("<JobDefinition><JobDescription><Application><SPMDApplication><Executable>run.sh</Executable>"+
			application+"</SPMDApplication></Application>"+rest+"</JobDescription></JobDefinition>", want...)
	}
	check(t, nil,
		jdl(`Tags = {"gpu"};`, "gpus=1", "warn="), jdl(`GPUNumber = 2; Tags = GPU;`, "gpus=2"),
		jdl(`Tags = {"MultiProcessor", "8Processors", "16GB", "HPC"};`, "cores=8", "memory=16G", `require="HPC" in software`),
		jdl(`Tags = "WholeNode";`, "whole=true"), jdl("WholeNodes = true; HostNumber = 2;", "whole=true", "nodes=2"),
		jdl(`GPUModel = "v100";`, "gpus=1", "gpu_type=v100"), jdl("MICNumber = 1;", "error=^job:2: MICNumber .*accelerator"),
		jdl("MaxRAM = 4096;", "memory=4G", "warn="), jdl("MaxRAM = 4;", "memory=4G", "warn=gigabytes"),
		jdl(`OutputSandbox = {"std.out", ""};`, "stdout=std.out", "stderr=", "outputs=std.out"),
		jdl(`ExecutionEnvironment = {"A=x%20y"};`, "env=A=x y"), jdl("Environment = {\"A=`id`\"};", "error=^job:2: .*a command"),
		jdl("Arguments = -r %(RUN)s;\nRUN = %(RUN)s;\nParameters = 2;\nParameters.RUN = {7, 8};", "command=./run.sh|-r|8", "warn="),

		rsl("(count=2)", "command=srun|./run.sh", "ntasks=2", "cores=2"),
		rsl("(count=2)(jobType=single)", "command=./run.sh", "cores=2"),
		rsl("(count=2)(jobName=arc)", "command=./run.sh", "cores=2", "warn="),
		rsl("(jobType=parallel)", "error=^job:1: the jobType"),
		rsl("(exclusiveExecution=yes)", "whole=true"), rsl("(gpuCount=1)", "error=^job:1: .*accelerator"),
		rsl("(nodeAccess=outbound)", "error=^job:1: .*no network"),
		rsl("(library_path=/usr/lib/a /usr/lib/b)", "env=LD_LIBRARY_PATH=/usr/lib/a:/usr/lib/b"),
		rsl("(environment=(BASE $(HOME)))", "env=BASE="+home, "in_place=false", "warn="),
		is("&(executable=$(HOME)/tool)", "command="+home+"/tool", "in_place=true", "require="),
		is("&(executable=$(GLOBUSRUN_GASS_URL)#run.sh)(stdout=$(GLOBUSRUN_GASS_URL)/dev/stdout)", "inputs=run.sh", "stdout=", "warn="),
		rsl(`(wallTime="100 weeks")`, "time=366d"),

		jsdl("", "<Resources><ExclusiveExecution>true</ExclusiveExecution></Resources>", "whole=true"),
		jsdl("", "<Resources><ResourceRequest><Name>GPUsPerNode</Name><Value>1</Value></ResourceRequest></Resources>",
			"error=accelerator"),
		jsdl("<NumberOfProcesses>4</NumberOfProcesses><ThreadsPerProcess>2</ThreadsPerProcess>"+
			"<SPMDVariation>http://www.ogf.org/jsdl/2007/02/jsdl-spmd/OpenMPI</SPMDVariation>", "",
			"command=mpirun|-n|4|./run.sh", "cores=8", "ntasks=4", "env=OMP_NUM_THREADS=2", "warn="),
		jsdl("<SPMDVariation>PVM</SPMDVariation>", "", "error=PVM cannot"),
		jsdl("<WorkingDirectory>/data/run</WorkingDirectory>", "", "in_place=true", "folder=/data/run", "command=/data/run/run.sh"),
		jsdl("", "<DataStaging><FileName>r</FileName><Target><URI>file:///data/out/result</URI></Target></DataStaging>",
			"folder=/data/out", "outputs=result", "warn="),
		jsdl("", "<DataStaging><FileName>r</FileName><CreationFlag>append</CreationFlag><Target/></DataStaging>", "error=appended"),
	)
}

func TestQsubsSettingsAreHonouredOrRefused(t *testing.T) {
	check(t, nil,
		qsub("-l walltime=9999:00:00", "time=366d", "warn=cut to 366d"), sge("-l h_rt=999999:00:00", "time=366d"),
		qsub("-n", "whole=true"), qsub("-l place=scatter:exclhost", "whole=true"), qsub("-l place=scatter", "whole=false"),
		qsub("-l naccesspolicy=singlejob", "whole=true"), qsub("-W x=NACCESSPOLICY:SINGLEJOB", "whole=true"),
		sge("-l exclusive", "whole=true"), sge("-l excl=false", "whole=false"),
		qsub("-l nodes=1:ppn=4:gpu", "gpus=1"), qsub("-l nodes=1:v100:gpus=2", "gpus=2", "gpu_type=v100"),
		qsub("-l select=1:accelerator=True:naccelerators=2", "gpus=2"), sge("-l gpu_card=1", "gpus=1"),
		qsub("-l select=1:ngpus=1:gpu_cap=cuda80", "gpus=1", "warn="), qsub("-l gpu_cap=new", "error=not a compute capability"),
		qsub("-l select=1:gpu_id=A100", "error=^job:2: .*accelerator"), sge("-l gpu_type=a100|h100", "error=a pattern"),
		qsub("-l nodes=1:ppn=2:gpus=1:exclusive_process", "gpus=1", "whole=false"),
		qsub("-l select=2:ncpus=4\n-l mpiprocs=8", "ntasks=8"), sge("-l arch=lx-amd64", `require=arch == "amd64"`),
		qsub("-l epilogue=tidy.sh", "error=^job:2: .*before or after"),
		qsub("-o s3://bucket/log", "error=^job:2: -o: .*not a URL"), sge("-e https://example.org/log", "error=not a URL"),
		sge("-hold_jid NONE -P NONE", "after_any=[]", "route=", "warn="),
		sge("-clear -N a", "name=a"), sge("-N a -clear", "error=^job:2: -clear after"),
		sge("-l h_rt=1:00:00,s_rt=0:55:00", "time=1h", "signal=&{USR1 5m0s }"),
		sge("-notify -l h_rt=1:00:00", "signal=&{USR2 1m0s }", "warn="),
	)
}

func TestAPlaceholderMatchesItsColumnInAnyCase(t *testing.T) {
	check(t, map[string]string{"upper.csv": "SAMPLE,MESH\nalpha,a.txt\n", "both.csv": "Ab,aB\n1,2\n"},
		is("shell = 'sort {mesh} ${mesh}'\ntable = 'upper.csv'\ninputs = ['{mesh}']\noutputs = ['{Sample}.{TASK}']\n"+
			"stdout = '{sample}.log'\nenv = {S = '{sample}'}",
			`command=bash|-e|-c|sort "${FORAGE_VALUE_MESH}" ${mesh}`, "inputs=a.txt", "outputs=alpha.1", "stdout=alpha.log",
			"env=S=alpha|FORAGE_VALUE_SAMPLE=alpha|FORAGE_VALUE_MESH=a.txt", "warn="),
		is("command = ['echo', '{aB}']\ntable = 'both.csv'", "command=echo|2"),
		is("command = ['echo', '{ab}']\ntable = 'both.csv'", "error=could be {Ab} or {aB}"),
	)
}
