"""Taking files out of an inbox in an object store, which has a folder for each source as inbox/ does."""

import logging
import tempfile
from pathlib import Path, PurePath

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.faults import fault_message
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.increments.arrival import Arrival, finished, in_order
from em_pipeline.reading.bucket import Bucket, BucketError, MissingError
from em_pipeline.reading.limits import check_size


def arrivals_in(bucket: Bucket) -> list[Arrival]:
    # A console makes a folder as an empty object of its name.
    files = [listed for listed in bucket.contents() if listed.size]
    return in_order(Arrival(PurePath(one.name), one.modified.timestamp(), one.tag) for one in files)


def collect_from(bucket: Bucket, project: ProjectFolder) -> None:
    """Under the inbox's lock."""

    def ready() -> list[Arrival]:
        found = [arrival for arrival in arrivals_in(bucket) if arrival.source in project.config.sources]
        return list(finished(found, project.config.inbox.settle_seconds))

    if ready():
        with project.storage.turn("inbox"):
            for arrival in ready():  # another machine may have taken them meanwhile
                _take(bucket, project, arrival)


def _take(bucket: Bucket, project: ProjectFolder, arrival: Arrival) -> None:
    name = str(arrival.name)
    try:
        check_size(bucket.describe(name).size, f"{bucket.address}/{name}")
        with tempfile.TemporaryDirectory(prefix="em-pipeline-") as scratch:
            bucket.download(name, file := Path(scratch) / arrival.name.name)
            published = project.published_or_none()
            project.ledger.receive(arrival.source, file, published.log if published else None)
        if bucket.describe(name).tag == arrival.version:  # else what was written meanwhile is a partition of its own
            bucket.delete([name])
    except MissingError:  # taken back meanwhile
        return
    except BucketError:  # a later file must not overtake this one
        raise
    except (OSError, PipelineError) as error:
        logging.getLogger(__name__).warning("%s/%s stays in the inbox. %s", bucket.address, name, fault_message(error))
