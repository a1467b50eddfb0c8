from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.answers import Answer
from tests.projects import contents


def objects(address):
    """Every object's bytes."""
    bucket = Bucket(address)
    return {listed.name: bucket.read(listed.name)[0] for listed in bucket.contents()}


def answer(name):
    return Answer(left_source="crm", left_id=name, right_source="shop", right_id=name, label="unsure")


def answered(project):
    return [one.left_id for one in project.answers.read()]


def lasting(folder):
    """The files that a working copy must share with the bucket."""
    files = contents(folder)
    kept = [name for name in files if name.startswith(("store/", ".cache/", "labels/")) and not name.endswith("lock")]
    return {name: files[name] for name in kept if not name.startswith(("store/dagster/", "store/.storage/"))}
