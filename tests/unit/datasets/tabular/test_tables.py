"""A table gives the same dataset however it is saved, and a bad one names its row and column."""

import io
import re
from datetime import datetime

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.datasets.ingest import ingest
from replayforge.datasets.limits import BadDataset, DatasetTooLarge
from replayforge.datasets.tabular import episodes, sorting
from tests.support.tables import LOG, upload

HEADER, *ROWS = LOG.splitlines(keepends=True)
GERMAN = LOG.replace(",", ";").replace(".", ",")
PLAIN = {"observation": ["x"], "action": ["u"], "reward": "r"} | dict.fromkeys(
    ("episode", "time", "terminated")
)


def dated(form):
    return re.sub(r"2024\S+ [\d:]+", lambda x: f'"{datetime.fromisoformat(x[0]):{form}}"', LOG)


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def typed(**columns):
    table = pyarrow.csv.read_csv(io.BytesIO(LOG.encode()))
    changed = {name: change(table[name]) for name, change in columns.items()}
    return parquet(pa.table({name: table[name] for name in table.column_names} | changed))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return upload(tmp_path_factory.mktemp("clean"), LOG)


def test_rows_become_episodes(clean):
    summary, rows = clean
    assert rows == {
        "position": [0, 1, 2, 3, 0, 1, 0, 1],
        "terminal": [False, False, False, True, False, False, False, False],
        "observations": [[1234.5, 2], [2.25, 0], [3, 2], [3, 2], [4, 1], [5, 2], [6, 2], [-7, 1]],
        "actions": [[0], [0.25], [0.5], [0.75], [0], [1], [0], [0.5]],
        "rewards": [0, -1.5, 2, 4, 0, 8, 0, 32],
    }
    assert (summary.format, summary.steps, summary.episodes) == ("csv", 5, 3)
    assert (summary.unused_arrays, summary.skipped_steps) == (["note"], {"no_next_observation": 2})
    table = summary.table
    assert (table.rows, table.time_step, table.gaps) == (7, 60, 1)
    assert [
        (x.name, x.low, x.high, x.is_whole, x.labels) for x in table.observation + table.action
    ] == [
        ("level", -7, 1234.5, False, None),
        ("mode", 0, 2, True, ["café", "high", "low"]),
        ("valve", 0, 1, False, None),
    ]


SAVED = {
    "tabs": LOG.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN.replace("1234,5", "1\N{NO-BREAK SPACE}234,5"),
    "thousands commas": LOG.replace("1234.5", '"1,234.5"'),
    "minus signs": LOG.replace(",-", ",\N{MINUS SIGN}"),
    "mark and CRLF": "\ufeff" + LOG.replace("\n", "\r\n"),
    "mixed line ends": LOG.replace("\n", "\r\n", 2).replace("d\n", "d\r"),
    "title": '\ufeff"Plant log,\nlevel"\nsep=;\n\n' + GERMAN,
    "empty rows": HEADER + "\n" + "\n  \n,,,,,,,\n,,\n".join(ROWS),
    "header case": HEADER.upper() + "".join(ROWS),
    "spaces": LOG.replace(",", " , "),
    "last separator": LOG.replace("\n", ",\n"),
    "last separator in rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "last separator in header": LOG.replace("\n", ",\n", 1),
    "flags": LOG.replace("true", "1").replace("false", "FALSE", 2).replace("false", "0.0", 1),
    "ids with a point": LOG.replace("\n10,", "\n10.0,", 1),
    "accents apart": LOG.replace("é", "e\u0301"),
    "line break in a note": LOG.replace(",b\n", ',"b, and\nmore"\n'),
    "out of order": HEADER + "".join(ROWS[i] for i in (6, 2, 4, 0, 3, 1, 5)),
    "time zones": dated("%FT%TZ").replace("13:01:00Z", "11:31:00.000-01:30"),
    **{
        form: dated(form)
        for form in (
            "%d/%m/%Y %H:%M",
            "%-m/%-d/%y %-I:%M:%S %p",
            "%d.%m.%y %T",
            "%Y/%m/%d %T",
            "%d-%b-%y %T",
            "%a, %B %-d, %Y %H:%M",
        )
    },
    "parquet": typed(),
    "parquet of other types": typed(
        level=lambda x: x.cast(pa.float32()),
        mode=lambda x: x.dictionary_encode(),
        at=lambda x: x.cast(pa.timestamp("ns", "Asia/Tokyo")),
        done=lambda x: x.cast(pa.int8()),
        gain=lambda x: x.cast(pa.large_string()),
        valve=lambda x: x.cast(pa.decimal128(5, 2)),
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_dataset(tmp_path, clean, form):
    summary, rows = upload(tmp_path, SAVED[form])
    assert (summary.table, rows) == (clean[0].table, clean[1])


REFUSED = [
    (LOG.replace("2.25", ""), "row 3, column 'level': the cell is empty"),
    ('"A\ntitle"\n\n' + LOG.replace("a\n", '"a\nb"\n\n \n').replace("2.25", "x"), "row 7, column"),
    (LOG.replace("2.25", "NaN"), "row 3, column 'level': 'NaN' is not a number"),
    (LOG.replace("2.25", "TRUE"), "row 3, column 'level': 'TRUE' is not a number"),
    (LOG.replace("2.25", "1e39"), "row 3, column 'level': '1e39' is too large"),
    (LOG.replace("2.25", "2,25"), "row 3 has 9 cells, but the table has 8 columns"),
    (LOG.replace("1234.5", "1234,5"), "row 2 has 9 cells"),
    (LOG.replace("2.25", '"2,25"'), "row 3, column 'level': '2,25' has another decimal mark"),
    (GERMAN.replace("2,25", "2.250"), "row 3, column 'level': '2.250' is ambiguous"),
    (LOG.replace(",16,", ",#DIV/0!,"), "row 6, column 'gain': '#DIV/0!' is not a number"),
    (LOG.replace("café", "N/A"), "row 3, column 'mode': 'N/A' stands for a missing value"),
    (LOG.replace("café", "Low"), "row 3, column 'mode': 'Low' is nearly 'low' in row 2"),
    (re.sub("low|high|café", "5 kW", LOG), "row 2, column 'mode': '5 kW' is not a plain number"),
    (LOG.replace("café", "x" * 1001), "is longer than 1000 bytes"),
    (LOG.replace("true", "2"), "row 4, column 'done': '2' should be true or false"),
    (LOG.replace("03-13", "02-30"), "row 2, column 'at': '2024-02-30 23:59:00' is not a date"),
    (LOG.replace("13:03:00", "13:03:00Z"), "row 7, column 'at': '2024-03-02 13:03:00Z' has a time"),
    (LOG.replace("13:03", "13:00"), "row 7, column 'at': the time is that of row 5"),
    (dated("%d/%m/%y %T"), "row 3, column 'at': '14/03/24 00:00:00' is an ambiguous date"),
    (LOG.replace(",b\n", ',"b\n'), "row 3, column 'note': 'b\\n2,2024"),
    (LOG + "Total,2024-03-02,1,low,1,1,0,\n", "row 9, column 'run': 'Total' marks a row of totals"),
    (LOG.replace("valve", "flow"), "action: the table has no column 'valve'; it has 'run', 'at'"),
    (LOG.replace("note", "level"), "columns 3 and 8 are both named 'level'"),
    (LOG.encode("cp1252"), "save it as CSV UTF-8"),
    (HEADER, "no rows below its header"),
    ("", "the file is empty"),
    (b"PK\x03\x04", "save a workbook as CSV"),
    (typed()[:-20], "the file is damaged"),
    (typed(level=lambda _: [1, None, *range(5)]), "row 2, column 'level': the cell is empty"),
    (typed(level=lambda _: [1, np.nan, *range(5)]), "row 2, column 'level': 'nan' is not a number"),
    (typed(level=lambda _: [[1, 2]] * 7), "give each number a column"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_bad_table_is_refused_with_its_place(tmp_path, content, cause):
    with pytest.raises(BadDataset, match=re.escape(cause)):
        upload(tmp_path, content)
    assert not list(tmp_path.glob("datasets/*"))


def test_a_table_without_named_columns_says_what_to_name(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    with pytest.raises(BadDataset, match="name its columns with observation, action and reward"):
        ingest(tmp_path / "log.csv", str(tmp_path), "log")


def test_a_late_row_keeps_its_number_across_blocks(tmp_path):
    text = "x,u,r,note\n" + f"1,2,3,{'n' * 1000}\n \n\n" * 3000 + "1,two,3,\n"
    with pytest.raises(BadDataset, match="row 9002, column 'u'"):
        upload(tmp_path, text, **PLAIN)


@pytest.mark.parametrize(("decimal", "value"), [("comma", 1250), ("point", 1.25)])
def test_the_decimal_option_settles_an_ambiguous_number(tmp_path, decimal, value):
    text = "x;u;r\n1.250;0;0\n2;0;0\n"
    with pytest.raises(BadDataset, match="set the option decimal"):
        upload(tmp_path, text, **PLAIN)
    assert upload(tmp_path, text, **PLAIN, decimal=decimal)[1]["observations"] == [[value], [2]]


@pytest.mark.parametrize(("order", "days"), [("dmy", 1), ("mdy", 31)])
def test_the_date_order_option_settles_an_ambiguous_date(tmp_path, order, days):
    text, options = "t,x,u,r\n01/01/2024,0,0,0\n02/01/2024,0,0,0\n", PLAIN | {"time": "t"}
    with pytest.raises(BadDataset, match="date_order to dmy or mdy"):
        upload(tmp_path, text, **options)
    assert upload(tmp_path, text, **options, date_order=order)[0].table.time_step == days * 86400


@pytest.mark.parametrize(
    ("first", "second", "order", "seconds"),
    [
        ("28.02.24", "01.03.24", None, 2 * 86400),
        ("01.02.2024", "02.02.2024", None, 86400),
        ("24.02.28", "24.03.01", "ymd", 2 * 86400),
        ("24-Feb-28", "24-Mar-01", "ymd", 2 * 86400),
        ("Sept 30 2023", "Oct 1 2023", None, 86400),
        ("01/02/2024 11:59 AM", "01/02/2024 12:01 PM", None, 120),
        ("2023-12", "2024-01", None, 31 * 86400),
        ("9:59:59.75", "10:00:00", None, 0.25),
    ],
)
def test_the_time_between_two_dates(tmp_path, first, second, order, seconds):
    text = f"t,x,u,r\n{second},2,0,0\n{first},1,0,0\n"
    summary, rows = upload(tmp_path, text, **PLAIN | {"time": "t"}, date_order=order)
    assert (summary.table.time_step, rows["observations"]) == (seconds, [[1], [2]])


def test_max_gap_lets_an_episode_go_on(tmp_path):
    assert upload(tmp_path, LOG, max_gap=120)[1]["position"] == [0, 1, 2, 3, 0, 1, 2, 3]


def test_the_labels_option_orders_labels_and_makes_them_of_numbers(tmp_path):
    summary, rows = upload(
        tmp_path, "x,u,r\n2,on,0\nR,off,0\n1,on,0\n", **PLAIN, labels=["x", "u=on,idle,off"]
    )
    assert summary.table.observation[0].labels == ["1", "2", "R"]
    assert (rows["observations"], rows["actions"][1:]) == ([[1], [2], [0]], [[0], [2]])
    with pytest.raises(BadDataset, match="row 3, column 'mode': 'café' is not among"):
        upload(tmp_path, LOG, labels=["mode=low,high"])


def test_names_and_cells_stay_text(tmp_path):
    name = "x'); DROP TABLE steps; --, °C"
    text = f'"{name}",u,r\n"{name}",TRUE,1\n"{name}",0,1\n'
    summary, _ = upload(tmp_path, text, **PLAIN | {"observation": [name], "episode": name})
    assert (summary.steps, summary.table.observation[0].labels) == (1, [name])
    assert (summary.table.action[0].high, summary.table.action[0].labels) == (1, None)


def test_duckdb_reads_no_file_and_loads_no_extension(tmp_path):
    (path := tmp_path / "other.csv").write_text(LOG)
    with sorting.connect(tmp_path / "scratch") as connection:
        with pytest.raises(duckdb.PermissionException):
            connection.execute("FROM read_csv(?)", [str(path)])
        switches = "autoinstall_known_extensions", "autoload_known_extensions"
        for name in (*switches, "enable_external_access"):
            assert connection.execute("SELECT current_setting(?)", [name]).fetchone() == (False,)


def test_limits_hold_for_the_unpacked_table(tmp_path, monkeypatch):
    packed = parquet(pa.table(dict.fromkeys("xur", np.zeros(10**5))))
    for content in (packed, "x,u,r\n" + "0,0,0\n" * 10_000):
        assert len(content) < 10**5
        with pytest.raises(DatasetTooLarge, match="the limit is 100000"):
            upload(tmp_path, content, 10**5, **PLAIN)
    monkeypatch.setattr("replayforge.datasets.limits.MAX_ENTRIES", 6)
    with pytest.raises(DatasetTooLarge, match="has 7 entries, and the limit is 6"):
        upload(tmp_path, LOG)


def test_labels_are_limited_in_number(tmp_path):
    with pytest.raises(BadDataset, match=r"row 1002, column 'x'.*only 1000 labels"):
        upload(tmp_path, "x,u,r\n" + "".join(f"a{i},0,0\n" for i in range(1001)), **PLAIN)


def test_an_episode_larger_than_a_part_is_cut_and_loses_no_step(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "PART_BYTES", 500)
    monkeypatch.setattr(sorting, "_BATCH_BYTES", 500)
    text = "x,u,r,done\n" + "".join(f"{i},0,{i},{i == 99}\n" for i in range(100))
    summary, rows = upload(tmp_path, text, **PLAIN | {"terminated": "done"})
    steps = np.flatnonzero(rows["position"])
    assert (summary.episodes > 2, summary.skipped_steps, sum(rows["terminal"])) == (True, {}, 1)
    assert [rows["rewards"][i] for i in steps] == list(range(100))
    assert [rows["observations"][i][0] for i in steps] == [*range(1, 100), 99]


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=12),
    st.randoms(use_true_random=False),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from([60, 200, 2**20]),
)
def test_shuffled_rows_give_back_their_episodes(tmp_path_factory, plans, random, separator, size):
    lines, observations, returns = [], [], []
    for episode, (steps, terminates) in enumerate(plans):
        seen = [random.randrange(-(10**6), 10**6) / 16 for _ in range(steps + (not terminates))]
        for time, x in enumerate(seen):
            cells = [episode, time, f"{x:.4f}", 0, time, terminates and time == steps - 1]
            line = separator.join(map(str, cells))
            lines.append(line.replace(".", ",") if separator == ";" else line)
        observations += [[x] for x in seen + seen[-1:] * terminates]
        returns.append(sum(range(steps)))
    random.shuffle(lines)
    text = "\n".join([separator.join("etxurd"), *lines])
    options = PLAIN | {"episode": "e", "time": "t", "terminated": "d"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "_BATCH_BYTES", size)
        summary, rows = upload(tmp_path_factory.mktemp("shuffled"), text, **options)
    assert rows["observations"] == observations
    assert rows["position"] == [i for steps, _ in plans for i in range(steps + 1)]
    assert sum(rows["terminal"]) == sum(terminates for _, terminates in plans)
    found = summary.returns
    assert (found.mean, found.std) == pytest.approx((np.mean(returns), np.std(returns)))


def test_rewards_that_a_truncation_would_drop_are_refused(tmp_path):
    rows = [f"{day},{hour},1,{100 * (hour == 2)}" for day in range(5) for hour in range(3)]
    columns = {"observation": ["level"], "time": None, "terminated": None}
    with pytest.raises(BadDataset, match="most of the reward is in the episodes' last rows"):
        upload(tmp_path, "\n".join(["run,level,valve,gain", *rows]), **columns)


def test_labels_that_are_numbers_sort_by_size_and_ids_keep_their_thousands(tmp_path):
    rows = [f"{run},1,{valve},1" for run in ("1", "1.000") for valve in (100, 0, 50)]
    columns = {"observation": ["level"], "time": None, "terminated": None, "labels": ["valve"]}
    summary, _ = upload(tmp_path, "\n".join(["run,level,valve,gain", *rows]), **columns)
    assert (summary.table.action[0].labels, summary.episodes) == (["0", "50", "100"], 2)
