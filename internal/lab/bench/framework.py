"""Runs batches of no-ops on Dask or Ray, for frameworks.go.

The arguments are the framework's name and the number of slots. Each line of standard input is the size of a batch. The
script writes "ready" to descriptor 3 once it can take a batch, since both print to standard output themselves.
"""
import os
import subprocess
import sys


def no_op(_index):
    return subprocess.run(["/bin/true"]).returncode


def start_dask(slots):
    from distributed import Client, LocalCluster

    # Dask is slower with a process for each slot.
    cluster = LocalCluster(n_workers=1, threads_per_worker=slots, host="127.0.0.1", dashboard_address=None)
    client = Client(cluster)
    return lambda count: client.gather(client.map(no_op, range(count), pure=False))


def start_ray(slots):
    import ray

    ray.init(num_cpus=slots, include_dashboard=False, object_store_memory=256 << 20, _node_ip_address="127.0.0.1")
    task = ray.remote(no_op)
    return lambda count: ray.get([task.remote(index) for index in range(count)])


if __name__ == "__main__":
    run = {"dask": start_dask, "ray": start_ray}[sys.argv[1]](int(sys.argv[2]))
    os.write(3, b"ready\n")
    for line in sys.stdin:
        if run(int(line)) != [0] * int(line):
            sys.exit("a no-op has failed")
        os.write(3, b"ready\n")
