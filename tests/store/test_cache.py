from em_pipeline.core.rules import Check
from em_pipeline.store.cache import Cache, Entry


def test_a_kept_warning_names_no_folder_that_the_project_may_leave(tmp_path):
    problems = [f"{tmp_path}/crm.csv is blank in fax.", f"{tmp_path}-shared/shop.csv is blank in fax.", None]
    checks = [Check(name="filled", blocking=False, problem=problem) for problem in problems]
    kept = Cache(tmp_path).add(Entry(stage="raw", key="key", generation=1, checks=checks), save=lambda folder: None)
    assert [check.problem for check in kept.checks] == ["crm.csv is blank in fax.", *problems[1:]]
