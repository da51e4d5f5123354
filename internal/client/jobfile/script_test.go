package jobfile

import (
	"os"
	"strings"
	"testing"
)

// directives makes a script with a directive for each line.
func directives(prefix, lines string) string {
	return "#!/bin/bash\n" + prefix + " " + strings.ReplaceAll(lines, "\n", "\n"+prefix+" ") + "\n./run.sh\n"
}

func sbatch(lines string, want ...string) reading { return is(directives("#SBATCH", lines), want...) }
func qsub(lines string, want ...string) reading   { return is(directives("#PBS", lines), want...) }
func sge(lines string, want ...string) reading    { return is(directives("#$", lines), want...) }

func TestSlurm(t *testing.T) {
	keepOnly(t, "TMPDIR")
	check(t, nil,
		sbatch("-J fit", "format=slurm", "name=fit", "command=./job", "inputs=.|job", "folder=.", "changed=true", "cores=1", "ntasks=1",
			"stdout=slurm-{task-number}.out", "stderr=slurm-{task-number}.out", "warn="),
		sbatch("-t 90", "time=1h30m"),
		sbatch("-t 10:00", "time=10m"),
		sbatch("--time=0:30", "time=1m"),
		sbatch("--time 120:00:00", "time=5d"),
		sbatch("-t1-0", "time=1d"), sbatch("-t 1-2:30", "time=1d2h30m"), sbatch("-t 2-00:00:01", "time=2d1m"),
		sbatch("-t UNLIMITED", "time=0s", "warn=^job:2: .*default"), sbatch("-t 2h", `error=^job:2: --time: "2h" is not a time`),
		sbatch("--mem=12000", "memory=12000M"),
		sbatch("--mem 20g", "memory=20G"),
		sbatch("--mem-per-cpu=2GB -c 4", "memory=8G", "cores=4", "ntasks=1"),
		sbatch("--mem-per-gpu=8G\n--gres=gpu:v100:2", "memory=16G", "gpus=2", "gpu_type=v100", "warn="),
		sbatch("--mem=0", "all_memory=true", "whole_node=false"), sbatch("--exclusive=user", "whole_node=false", "warn=is ignored"),
		sbatch("--exclusive --gres=gpu:8", "whole_node=true", "gpus=8", "warn="), sbatch("--gres=gpu:2\n--gres=none", "gpus=0"),
		sbatch("--input=none -o None -e 'a\\%j'", "stdin=", "stdout=", "stderr=a%j"),
		sbatch("--signal=B:USR1@6", "time_signal=&{USR1 6s command}", "warn="),
		sbatch("--signal=sigterm", "time_signal=&{TERM 1m0s steps}"),
		sbatch("--signal=2@0", "time_signal=&{INT 0s steps}"), sbatch("--signal=KILL@5", "error=cannot warn of the time limit"),
		sbatch("--signal=USR1@soon", "error=^job:2: --signal: .*write it like"), sbatch("--open-mode=both", "error=append or truncate"),
		sbatch("--mem=1G\n--mem-per-cpu=1G", "error=^job:3: .*contradicts"), sbatch("--mem=2 GB", `error="GB" is not an option`),
		sbatch("-N 1 -n 6", "nodes=1", "cores=6", "ntasks=6"),
		sbatch("--nodes=2-4\n--ntasks-per-node=4\n-c 2\n--gpus=4", "nodes=2", "cores=8", "ntasks=8", "gpus=2"),
		sbatch("-n 8 --ntasks-per-node=4", "nodes=2", "cores=4"), sbatch("--tmp=10G --gres gpu", "disk=10G", "gpus=1"),
		sbatch("--array=16-32:4,0,6%4", "array=0,6,16-32:4", "at_once=4", "stdout=slurm-{job-number}_32.out"),
		sbatch("-a 1-1000000", "array=1-1000000", "rows=false"), sbatch("-a 1-5,3", "error=^job:2: .*repeated"),
		sbatch("-a 1-7 -J x -o logs/%x_%3a.out -e /dev/null", "stdout=logs/x_007.out", "stderr="),
		sbatch("-a 1-2 -o all.log", "stdout=all-2.log", "warn=each writes"), sbatch("-o 'my log é.txt' # why", "stdout=my log é.txt"),
		sbatch("-o /var/log/x", "in_place=true", "stdout=/var/log/x", "warn=^job:2: the job stays at home"),
		sbatch("-D run0 -i in", "work_dir=run0", "command=../job", "stdin=run0/in"),
		sbatch("-D run0 -o /var/log/x", "in_place=true", "command=./job"),
		sbatch("--chdir=absent", "error=^job:2: .*not a folder"),
		sbatch("-N 2 --gres=gres/gpu:2 --ntasks-per-gpu=3", "gpus=2", "cores=6", "ntasks=12", "warn="),
		sbatch("-n 4 --ntasks-per-gpu=2", "gpus=2", "ntasks=4"),
		sbatch("--ntasks-per-gpu=2", "error=needs a number"), sbatch("--mem-per-gpu=1G", "error=needs GPUs"),
		sbatch("--cluster=smp", "warn=--cluster is ignored"),
		sbatch("--mail-user=\n--account= -c 2", "cores=2", "warn="),
		sbatch("--account= lab", "error=no spaces"),
		sbatch("-p long,short -A lab\n--qos=high", "route=partition long,short, account lab, QOS high", "warn="),
		sbatch("-p long -A <account>", "route=partition long", "warn=^job:2: --account is ignored"),
		sbatch("--gpus=a100", "gpus=1", "gpu_type=a100"), sbatch("--gres=gpu:1g.5gb:0", "gpus=0", "gpu_type="),
		sbatch("--mail-type=FAIL --mail-user=a@example.org", "notify=&{a@example.org true}"),
		sbatch("--mail-type=all\n--mail-user=$USER", "notify=&{ false}", "warn=your account"),
		sbatch("--export=ALL,A=1 --no-requeue --nice=5", "env=PATH=/usr/bin:/bin:/usr/local/bin|A=1", "no_rerun=true", "priority=-5"),
		sbatch("-d afterok:0123456789:abcdefghjk", "after=0123456789|abcdefghjk"),
		sbatch("-d afterok:4711", "after=4711", "after_any=[]"), sbatch("-d afterok:fit", "error=not the ID or number of a Forage job"),
		sbatch("-d afternotok:7,afterany:8:9", "after_failure=[7]", "after_any=[8 9]", "warn="), sbatch("-d 7", "after_any=[7]"),
		sbatch("-d singleton", "error=cannot be honoured"), sbatch("-H", "hold=true"),
		sbatch("--begin=2100-01-01T00:00:00Z", "begin=4102444800000"), sbatch("--begin=soon", "error=^job:2: --begin: .*write it like"),
		sbatch("hetjob", "error=heterogeneous"),
		sbatch("--container-image=box.sif", "image=box.sif", "require=apptainer"),
		sbatch("--container-image='nvcr.io#nvidia/cuda:12'", "image=.forage/image.sif"),
		sbatch("-J run#2", "name=run", "warn=^job:2: .*#2 is taken for a comment"),
		sbatch("–-time=5 —mem=1G –c 2", "time=5m", "memory=1G", "cores=2"),
		sbatch("--Job-Name=“a b” --cpus-per-t=3", "name=a b", "cores=3"),
		sbatch("--walltime=5", "error=^job:2: --walltime=5 is no option"),
		sbatch("-mem=4G", "error=write --mem=4G"),
		sbatch("--time = 5", "error=no spaces"),
		sbatch("-J 'a", "error=quote"),
		is("#!/bin/sh\n##SBATCH -c 2\n# SBATCH -c 3\n#SBATCH -t 5\n  #SBATCH -c 4\ndate\n#SBATCH -c 5\n",
			"cores=1", "warn=^job:5: .*indented", "warn=^job:7: .*follows a command"),
		is("#!/bin/sh\n#PBS -l ncpus=2\n#sbatch -c 3\n", "cores=3", "warn=#PBS lines are ignored", "warn=^job:3: #sbatch is read as"),
		is("#!/bin/sh\n#BSUB -n 2\n", "error=^job:2: #BSUB"),
	)
}

func TestPBS(t *testing.T) {
	check(t, nil,
		qsub("-N fit", "format=pbs", "stdout=fit.o{job-number}", "stderr=fit.e{job-number}", "warn="),
		qsub("-l nodes=8:ppn=12:old,mem=64gb", "nodes=8", "cores=12", "memory=8G", "warn=old"),
		qsub("-l select=2:ncpus=20:mpiprocs=10:mem=4GB:ngpus=1", "nodes=2", "cores=20", "ntasks=20", "memory=4G", "gpus=1"),
		qsub("-l select=2:ncpus=2:mem=1gb\n-l place=pack", "nodes=1", "cores=4", "memory=2G"),
		qsub("-l walltime=1:00:00, mem=32GB,ncpus=8,wd", "time=1h", "memory=32G", "cores=8", "warn="),
		qsub("-lnodes=1:ppn=4,pmem=1gb", "memory=4G"),
		qsub("-l walltime=90", "time=1m30s"), qsub("-l walltime=00:60:00", "time=1h"), qsub("-l walltime=10:00", "time=10m"),
		qsub("-l walltime=2:03:00:00", "time=2d3h"), qsub("-l walltime=1:2:3:4:5", "error=not a time"),
		qsub("-l mem=4000", "error=^job:2: .*means 4000 bytes"), qsub("-l select=1:ncpus=2+1:ncpus=4", "error=different kinds"),
		qsub("-J 1-9:2%2 -N a -j oe", "array=1-9:2", "at_once=2", "stderr=a.o{job-number}.9"),
		qsub("-t 1-3 -o out -j eo -e host:err", "stdout=err-3"),
		qsub("-N a -o data -e $PBS_JOBID/e.log", "stdout=data/a.o{job-number}", "stderr={task-number}/e.log"),
		qsub("-m abe -M a@example.org -r n -v A=1,B=2 -F 'x y'",
			"notify=&{a@example.org false}", "no_rerun=true", "env=A=1|B=2", "command=./job|x|y"),
		qsub("-W depend=afterok:0123456789", "after=0123456789"),
		qsub("-q batch -A lab", "route=partition batch, account lab", "warn="),
		qsub("-l select=1:ngpus=2:gpu_model=a100:gpu_mem=40gb", "gpus=2", "gpu_type=a100", "gpu_memory=40G"),
		qsub("-I", "error=cannot be honoured"),
		is("#PBS -l ncpus=2,\\\n  mem=1gb\ndate\n", "cores=2", "memory=1G"),
	)
}

func TestGridEngine(t *testing.T) {
	check(t, nil,
		sge("-cwd -j y -N a", "format=gridengine", "stdout=a.o{job-number}", "stderr=a.o{job-number}", "warn="),
		sge("-q long.q -P lab\n-l gpu=1,gpu_type=a100", "route=partition long.q, account lab", "gpu_type=a100", "warn="),
		sge("-l h_rt=:20:", "time=20m"), sge("-l h_rt=600,s_rt=500", "time=10m"), sge("-l h_rt=10:00", "error=hours or minutes"),
		sge("-pe smp 4\n-l h_vmem=2G", "cores=4", "memory=8G"),
		sge("-l mem_free=2g", "memory=1953125K"),
		sge("-pe openmpi* 2-8", "cores=2", "warn=least"),
		sge("-t 1-10:3 -tc 2 -o $JOB_NAME.$TASK_ID.out", "array=1-10:3", "at_once=2", "stdout=job.10.out"),
		sge("-t 0-3", "error=numbered from 1"),
		sge("-l h_fsize=100G", "disk=0B", "warn=h_fsize is ignored"), sge("-l tmpfs=10G", "disk=10G"),
		sge("-soft -l h_rt=5 -hard -l gpu=1", "time=0s", "gpus=1"),
		sge("-hold_jid 0123456789", "after_any=[0123456789]"), sge("-h", "hold=true"),
		sge("-nope", "error=^job:2: -nope"),
		is("date\n#$ -pe smp 2# two\n####$ -pe smp 3\n", "cores=2"),
	)
}

func TestAScriptThatCountsOnItsHomeFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	if err := os.Mkdir(home+"/project", 0o755); err != nil {
		t.Fatal(err)
	}
	check(t, nil,
		is("#PBS -N a\ncd project\n", "warn=^job:2: .*not in your home folder"),
		is("#$ -N a\ncd project\n", "warn=not in your home folder"),
		is("#PBS -N a\ncd $PBS_O_WORKDIR\nmkdir project; cd project\n", "warn="), is("#$ -cwd\nmkdir project; cd project\n", "warn="),
		is("#PBS -N a\ncd $PBS_O_HOME/project\n", "in_place=true", "env=PBS_O_HOME="+home),
	)
}

func TestTheShellOfAScript(t *testing.T) {
	enter(t, nil)
	for text, want := range map[string]string{
		"#!/bin/bash -e\n#PBS -S /bin/sh\n": "#!/bin/bash -e", "#PBS -S /bin/sh\n": "#!/bin/sh",
		"#!/bin/bash -e\n#$ -S /bin/sh\n": "#!/bin/sh",
	} {
		plan, _, err := build(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, _, _ := strings.Cut(plan.Jobs[0].Sends[0].Text, "\n"); got != want {
			t.Errorf("%q runs with %s, want %s", text, got, want)
		}
	}
}

func TestWhatAScriptNeeds(t *testing.T) {
	script := func(body string, want ...string) reading { return is("#!/bin/bash\n"+body+"\n", want...) }
	keepOnly(t, "TMPDIR")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SAMPLE", "s1")
	t.Setenv("SCRATCH", "/scratch/me")
	t.Setenv("SECRET", "s")
	t.Setenv("UNREAD", "u")
	check(t, map[string]string{"env.sh": "module load hmmer\n"},
		script("module purge; module load gcc/12 openmpi\nml R -old\nmodule swap a b",
			`require="gcc/12" in modules && "openmpi" in modules && "R" in modules && "b" in modules`, "warn="),
		script("V=3.11; module add python/$V cuda/$(cat v)", `require="python/3.11" in modules && "cuda" in modules`),
		script("source env.sh", `require="hmmer" in modules`),
		script("# module load a\necho module load b\ncat <<E\nmodule load c\nE", "require="),
		script("if true; then module load a; fi; module load b || true", "require=", "warn=^job:2: the module a is not required"),
		script("sort /shared/ref/x.fa --in=/shared/y", `require="/shared" in paths`, "in_place=false"),
		script("cat /sharedother/x", "in_place=true"),
		script("D=/data/x\ncat $D/y", "in_place=true", "inputs=job",
			"warn=^job:3: .*uses /data/x/y, which is not here and which no site advertises; to let it travel"),
		script("export PATH=$PATH:/opt/mine/bin", "warn="), script("date > /tmp/absent/x", "in_place=false", "needs=mounts"),
		script("sed '/start/d' a | awk '/x/ {print}' | cut -d/ -f2 > /dev/null; /usr/bin/time curl http://a/b; "+
			"ls ${TMPDIR:-/tmp} $X/y; expr 4 / 2", "in_place=false", "warn="),
		script("conda activate bio", "in_place=true", "warn=conda, which was not found"),
		script("source ~/.bashrc", "in_place=false", "needs=mounts"),
		script("srun -n $SLURM_NTASKS --mpi=pmix singularity exec box.sif a", "in_place=false", "needs=mounts"),
		script("apptainer exec docker://alpine a", "in_place=true", "warn=apptainer pull"), script("make", "needs=times"),
		script("/usr/bin/time -v env A=1 conda run -n bio a", "in_place=true"),
		script("srun bash env.sh", `require="hmmer" in modules`),
		script("exec > log; srun -l", "warn="),
		script("cat ../other/x", "in_place=true"),
		script("cd data; cat ../a.txt", "in_place=false"),
		script("cd $SLURM_SUBMIT_DIR; cat $PWD/a.txt", "in_place=false"),
		script(". venv/bin/activate", "in_place=true"), script("python3 -m venv v; . v/bin/activate", "in_place=false"),
		script("#SBATCH -c 1\necho $SAMPLE $SECRET; UNREAD=x; echo $UNREAD",
			"env=PATH=/usr/bin:/bin:/usr/local/bin|SAMPLE=s1|SCRATCH=/scratch/me|UNREAD=u", "warn=^job:3: .*--secret SECRET"),
		script("echo $SAMPLE", "env=", "warn=--env SAMPLE"), script("cd $(dirname $0); conda activate a", "command=/bin/bash|./job"),
		script("cd $SCRATCH/run", "in_place=true", "warn=/scratch/me/run"),
		script("if then\nmodule load a", `require="a" in modules`, "warn=does not read as shell"),
		is("#!/bin/csh\nif (1) then\nendif\nmodule load a\n", `require="a" in modules`, "warn="),
		is("#!/usr/bin/env python3\n#SBATCH -c 2\nx = '/data/x'\n", "cores=2", "in_place=false"),
		is("sort a.txt > b\n", "format=script", "stdout="), is("entity Blog {\n name String\n}\n", "error=format cannot be told"),
		script("touch ran; $(touch ran)", "format=script"),
	)
	if _, err := os.Stat("ran"); err == nil {
		t.Error("reading ran the script")
	}
}
