"""Run a ladder on a SLURM cluster: `python slurm.py large results/large`.

It needs dask-jobqueue, and the same clln on every node. Run it again after any interruption.
"""

import sys

import clln

if __name__ == "__main__":
    from dask_jobqueue import SLURMCluster

    protocol, folder = sys.argv[1:]
    # Add your site's `queue` and `account`. Each core runs one shard at a time, in up to 1 GB.
    with SLURMCluster(cores=16, processes=4, memory="24GB", walltime="04:00:00") as cluster:
        cluster.scale(jobs=4)
        with cluster.get_client() as client:
            result = clln.ladder.run(protocol, folder, client=client)
    print(clln.ladder.summary(result).to_string())
