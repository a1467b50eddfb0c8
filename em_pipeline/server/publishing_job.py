"""The publisher's process: applies the partitions that wait, and writes output/. It prints only why it failed."""

import os
import sys

from em_pipeline.api.increments import apply_waiting
from em_pipeline.api.project import Project
from em_pipeline.core.faults import told_without_values

NICENESS = 5  # requests come first


def publish(project: Project) -> None:
    states = project.recent_partitions()
    if waiting := [partition.key for partition, state in states if state == "waiting"]:
        apply_waiting(project, waiting)
    elif applied := [partition.key for partition, state in states if state == "applied"]:
        project.backfill(applied[-1], applied[-1])  # the last job ended between its commit and writing output/


if __name__ == "__main__":
    os.nice(NICENESS)
    try:
        publish(Project(sys.argv[1]))
    except Exception as error:
        print(told_without_values(error), flush=True)
        os._exit(1)
    os._exit(0)  # all is on the disk, and unloading the libraries is slow
