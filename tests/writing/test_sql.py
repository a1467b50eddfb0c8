import json
import socket
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import psycopg2
import pytest
import sqlalchemy as sa

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.sql import read_sql
from em_pipeline.writing import sql


def publish_tables(url, frames, **options):
    halves = {name: [frame[: (len(frame) + 1) // 2], frame[(len(frame) + 1) // 2 :]] for name, frame in frames.items()}
    sql.publish_tables(url, halves, **options)


def execute(url, statement):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def run(number, rows=3):
    return dict.fromkeys(["matches", "entities"], pd.DataFrame({"run": [number] * rows, "note": "x"}))


def failure(action, *arguments, **options):
    """All that a log would show of the error."""
    with pytest.raises(PipelineError) as caught:
        action(*arguments, **options)
    return "".join(traceback.format_exception(caught.value))


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else f"sqlite:///{tmp_path}/t.db"


def test_typed_columns_are_read_as_text(postgres_url):
    execute(
        postgres_url,
        """create schema "In";
        create table "In"."my people" (id bigint, year float, price numeric, born date, tags text[]);
        insert into "In"."my people"
        values (9007199254740993, 1999, 12.50, '1980-02-13', '{a,b}'), (2, null, null, null, null)""",
    )
    assert read_sql(postgres_url, "In.my people").to_numpy().tolist() == [
        ["9007199254740993", "1999", "12.50", "1980-02-13", "a, b"],
        ["2", "", "", "", ""],
    ]
    query = """select id, ':x 5%' as id from "In"."my people" where id::text like '2%';"""
    assert read_sql(postgres_url, query=query).to_dict("records") == [{"id": "2", "id_2": ":x 5%"}]
    assert read_sql(postgres_url, query="select 1 as id where false").shape == (0, 1)


def test_reading_changes_nothing(postgres_url):
    execute(postgres_url, "create sequence numbers")
    assert "read-only" in failure(read_sql, postgres_url, query="select nextval('numbers')")


def test_names_and_values_stay_text(url):
    name, values = 'x"; drop table y; --%s', ["=1", 'a,"b"\nc', "\\.", "\\N", "NULL", "é", ""]
    frame = pd.DataFrame({name: values, "select": 0.5, "é" * 40 + "a": 1, "é" * 40 + "b": 2})
    for columns in (frame, frame.assign(**{"50% :new": "n"}), frame):
        publish_tables(url, {name: columns})
        table = read_sql(url, name)
        assert table[name].tolist() == values
        assert table.iloc[0].tolist()[1:] == ["0.5", "1", "2", "n"][: columns.shape[1] - 1]


def test_blanks_are_null_and_numbers_are_numbers(postgres_url):
    frame = pd.DataFrame({"id": ["007", ""], "from": pd.array([None, 2], "Int64"), "score": [0.25, 1], "note": "a\0"})
    publish_tables(postgres_url, {"t": frame}, schema="Results")
    assert execute(postgres_url, 'select * from "Results".t') == [
        ("007", None, 0.25, "a\ufffd"),
        (None, 2, 1, "a\ufffd"),
    ]


def test_views_and_grants_survive(postgres_url):
    publish_tables(postgres_url, run(1))
    execute(postgres_url, "create view mine as select run, note from matches; grant select on matches to public")
    publish_tables(postgres_url, {"matches": run(2)["matches"].assign(added="y")})
    assert execute(postgres_url, "select distinct run from mine") == [(2,)]
    assert execute(postgres_url, "select has_table_privilege('public', 'matches', 'select')") == [(True,)]
    assert "other objects depend on it" in failure(
        publish_tables, postgres_url, {"matches": pd.DataFrame({"run": [3]})}
    )


def test_a_table_of_the_users_is_never_overwritten_and_the_whole_run_is_undone(url):
    publish_tables(url, run(1))
    pd.DataFrame({"mine": [1]}).to_sql("golden", url.replace("postgresql:", "postgresql+psycopg2:"), index=False)
    assert "golden exists, and em-pipeline did not make it" in failure(
        publish_tables, url, run(2) | {"golden": run(2)["matches"]}
    )
    assert read_sql(url, "matches")["run"].tolist() == ["1"] * 3
    assert read_sql(url, "golden").to_dict("list") == {"mine": ["1"]}


def test_an_open_snapshot_keeps_its_run(postgres_url):
    publish_tables(postgres_url, run(1))
    with closing(psycopg2.connect(postgres_url)) as reader:
        reader.set_session(isolation_level="REPEATABLE READ")
        cursor = reader.cursor()
        cursor.execute("select * from matches")
        publish_tables(postgres_url, run(2))
        cursor.execute("select run from entities")
        assert cursor.fetchall() == [(1,)] * 3


def test_a_reader_sees_whole_runs_while_two_publishers_race(postgres_url):
    publish_tables(postgres_url, run(0, 2000))
    both = "select count(*), count(distinct run) from (select run from matches union all select run from entities) t"
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(publish_tables, postgres_url, run(number, 2000)) for number in range(1, 9)]
        seen = set()
        while not all(published.done() for published in runs):
            seen.update(execute(postgres_url, both))
    assert [published.exception() for published in runs] == [None] * 8
    assert seen | set(execute(postgres_url, both)) == {(4000, 1)}


def test_errors_name_the_cause_without_passwords_or_values(postgres_url):
    secret, value = "hunter" + "2", "Ann " + "Private"
    place = postgres_url.partition("@")[2]
    execute(postgres_url, f"create table people as select '{value}' as name")
    publish_tables(postgres_url, run(1))
    execute(postgres_url, "alter table matches add check (note = 'x')")
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        refused = failure(read_sql, f"postgresql://u:{secret}@127.0.0.1:{nobody_listens.getsockname()[1]}/d", "people")
    errors = {
        "Connection refused": refused,
        "password authentication failed": failure(read_sql, f"postgresql://postgres:{secret}@{place}", "people"),
        "written as %40": failure(read_sql, f"postgresql://postgres:a@{secret}@{place}", "people"),
        "must look like": failure(read_sql, f"{secret} {place}", "people"),
        "no driver for nosuch": failure(read_sql, f"nosuch://u:{secret}@{place}", "people"),
        'relation "absent" does not exist': failure(read_sql, postgres_url, "absent"),
        "InvalidTextRepresentation": failure(read_sql, postgres_url, query="select name::int from people"),
        "CheckViolation": failure(publish_tables, postgres_url, {"matches": pd.DataFrame({"run": [1], "note": value})}),
        "either a table or a query": failure(read_sql, postgres_url),
    }
    for cause, shown in errors.items():
        assert cause in shown
        assert secret not in shown
        assert value not in shown


def test_sqlite_errors_quote_no_value(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.execute("create table people as select 'Ann Private' as name, cast(x'416e6e20e9' as text) as alias")
    url = f"sqlite:///{tmp_path}/t.db"
    errors = {
        "the column 'alias' holds text that is not UTF-8": failure(read_sql, url, "people"),
        "reported OperationalError": failure(read_sql, url, query="select json_extract('{}', name) from people"),
        "no such table: absent": failure(read_sql, url, "absent"),
    }
    for cause, shown in errors.items():
        assert cause in shown and "Ann" not in shown


def test_a_date_that_python_cannot_hold_is_a_message(postgres_url):
    assert "outside the years 1 to 9999" in failure(read_sql, postgres_url, query="select '20244-01-01'::date")


def test_a_database_that_replicates_all_its_tables(postgres_url):
    publish_tables(postgres_url, run(1))
    execute(postgres_url, "alter table matches replica identity default; create publication everything for all tables")
    for number in (2, 3):
        publish_tables(postgres_url, run(number) | {"golden": run(number)["matches"]})
    assert execute(postgres_url, "select run from matches union select run from golden") == [(3,)]


def test_a_column_named_like_one_of_postgresqls_own(postgres_url):
    publish_tables(postgres_url, {"t": pd.DataFrame({"xmin": ["1"], "XMAX": ["2"]})})
    assert read_sql(postgres_url, "t").to_dict("list") == {"xmin_2": ["1"], "XMAX": ["2"]}


def test_rows_too_wide_for_a_page_keep_every_value(postgres_url):
    def wide(width):
        return pd.DataFrame({f"c{number}": [f"{number:0{width}}", ""] for number in range(1400)}).assign(entity_id=1)

    publish_tables(postgres_url, {"narrow": wide(4), "wide": wide(23)})
    assert read_sql(postgres_url, "narrow").shape == wide(4).shape
    row = read_sql(postgres_url, "wide").iloc[0].to_dict()
    assert json.loads(row.pop("em_more_columns")) | row == wide(23).iloc[0].to_dict() | {"entity_id": "1"}


def test_names_that_differ_only_by_case_in_sqlite(tmp_path):
    url = f"sqlite:///{tmp_path}/t.db"
    publish_tables(url, {"crm": pd.DataFrame({"Entity_ID": ["a"], "City": ["b"], "entity_id": [1]})})
    assert read_sql(url, "crm").to_dict("records") == [{"Entity_ID_2": "a", "City": "b", "entity_id": "1"}]
    publish_tables(url, {"CRM": pd.DataFrame({"CITY": ["c"], "entity_id": [2]})})
    assert read_sql(url, "CRM").to_dict("records") == [{"CITY": "c", "entity_id": "2"}]


def test_a_database_that_commits_at_every_change_of_shape_still_shows_whole_runs(tmp_path):
    url, seen = f"sqlite:///{tmp_path}/t.db", set()
    publish_tables(url, run(1))

    def commit_as_mysql_does(connection, cursor, statement, *_):
        if statement.strip().startswith(("CREATE", "ALTER")):
            cursor.connection.commit()
            seen.add(tuple(cursor.connection.execute("select run from matches union all select run from entities")))

    reshaped = {name: frame.rename(columns={"note": "remark"}) for name, frame in run(2).items()}
    sa.event.listen(sa.Engine, "after_cursor_execute", commit_as_mysql_does)
    try:
        publish_tables(url, {"matches": reshaped["matches"], "golden": run(2)["matches"]} | reshaped)
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", commit_as_mysql_does)
    assert seen == {((1,),) * 6, ((2,),) * 6}
