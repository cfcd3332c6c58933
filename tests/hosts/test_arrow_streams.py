"""Readers, datasets and DuckDB relations."""

import sys
from contextlib import suppress

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from r2frame import R2, ColumnError
from r2frame._hosts import streams
from tests.frames import columns

rng = np.random.default_rng(0)
TABLE = pa.table({"g": rng.integers(0, 300, 5000), "y": rng.random(5000), "p": rng.random(5000)})


@pytest.fixture(params=[1, 2048], ids=["merged", "joined"])
def _joining(request, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_JOINED", request.param)


def reader(batches, schema=TABLE.schema):
    return pa.RecordBatchReader.from_batches(schema, batches)


def assert_scores_the_table(source, table=TABLE):
    found, expected = (columns(R2(own).score("y", "p", by="g")) for own in (source, table))
    assert found.pop("r2") == pytest.approx(expected.pop("r2"), rel=1e-12)
    assert found == expected


@pytest.mark.usefixtures("_joining")
@pytest.mark.parametrize("rows", [2, 50])
def test_many_small_and_empty_batches(rows):
    batches = TABLE.to_batches(rows)
    assert_scores_the_table(reader(b for batch in batches for b in (batch[:0], batch)))


@pytest.mark.usefixtures("_joining")
@pytest.mark.parametrize("text", [pa.string(), pa.large_string()])
def test_dictionaries_differ_and_outgrow_their_indices(text):
    table = TABLE.set_column(0, "g", TABLE["g"].cast(text))
    kind = pa.dictionary(pa.int8(), text)
    batches = [
        b.set_column(0, "g", b["g"].dictionary_encode().cast(kind)) for b in table.to_batches(70)
    ]
    assert_scores_the_table(reader(batches, batches[0].schema), table)
    assert_scores_the_table(pa.Table.from_batches(batches), table)


@pytest.mark.usefixtures("_joining")
def test_a_failure_partway_is_the_sources_own_error():
    def batches():
        yield from TABLE.to_batches(1000)
        raise OSError("disk gone")

    with pytest.raises(OSError, match="disk gone"):
        R2(reader(batches())).score("y", "p")


def test_memory_does_not_follow_the_rows(monkeypatch):
    monkeypatch.setattr(streams, "_MOST_JOINED", 2)
    held = []

    def batches():
        for _ in range(100):
            held.append(pa.total_allocated_bytes())
            yield TABLE.to_batches()[0].take(np.arange(len(TABLE)))

    R2(reader(batches())).score("y", "p", by="g")
    assert max(held) - held[0] < 10 * TABLE.nbytes


class Exporter:
    def __init__(self, source):
        self._source = source

    def __arrow_c_stream__(self, requested_schema=None):
        return self._source.__arrow_c_stream__(requested_schema)


def test_anything_that_exports_a_stream():
    assert_scores_the_table(Exporter(TABLE))
    assert_scores_the_table(TABLE.to_batches()[0])
    again = R2(Exporter(TABLE))
    assert again.score("y", "p") == again.score("y", "p") == R2(TABLE).score("y", "p")


@pytest.mark.parametrize("wrap", [lambda stream: stream, Exporter], ids=["reader", "exporter"])
def test_a_spent_stream_is_not_taken_for_an_empty_one(wrap):
    once = R2(wrap(reader(TABLE.to_batches())))
    once.score("y", "p")
    with pytest.raises(TypeError, match="has been read already"):
        once.score("y", "p", by="g")


def test_a_spent_reader_is_known_to_a_new_accessor():
    stream = reader(TABLE.to_batches())
    R2(stream).score("y", "p")
    with pytest.raises(TypeError, match="has been read already"):
        R2(stream).score("y", "p", by="g")


@pytest.mark.parametrize("mistake", [{"pred": "q"}, {"pred": "text"}, {"by": "n"}])
def test_a_mistake_does_not_use_up_the_stream(mistake):
    table = pa.table({"y": [1, 3], "p": [1, 2], "text": ["a", "b"], "n": [0, 0]})
    once = R2(table.to_reader())
    with pytest.raises(ColumnError):
        once.score(**{"y": "y", "pred": "p"} | mistake)
    assert once.score("y", "p") == 0.5


def test_a_partitioned_dataset(tmp_path):
    table = TABLE.set_column(0, "g", [TABLE["g"].to_numpy() % 5])
    ds.write_dataset(
        table, tmp_path, format="parquet", partitioning=["g"], partitioning_flavor="hive"
    )
    dataset = ds.dataset(tmp_path, partitioning=ds.HivePartitioning.discover(infer_dictionary=True))
    assert_scores_the_table(dataset, table)
    wanted = ds.field("y") > 0.5
    assert_scores_the_table(dataset.filter(wanted), table.filter(wanted))
    assert_scores_the_table(dataset.scanner(filter=wanted), table.filter(wanted))


def test_a_relation_computes_only_the_needed_columns_and_can_be_read_again():
    relation = duckdb.from_arrow(TABLE).project("*, ('x' || g)::int as fails")
    assert_scores_the_table(relation)
    assert_scores_the_table(relation)


def test_a_query_during_the_reading_never_cuts_it_short(monkeypatch):
    connection, rows = duckdb.connect(), streams._rows
    monkeypatch.setattr(
        streams, "_rows", lambda b: connection.sql("SELECT 1").fetchall() and rows(b)
    )
    relation = connection.sql("SELECT range AS y FROM range(3000000)")
    with suppress(duckdb.Error):  # DuckDB 2 refuses the other query
        assert columns(R2(relation).score("y", ["y"]))["n"] == [3_000_000]


@pytest.mark.parametrize("progress", [False, True])
def test_progress_bar(capsys, progress):
    R2(reader(TABLE.to_batches(500)), progress=progress).score("y", "p")
    assert ("5.00k rows" in capsys.readouterr().err) == progress


def test_progress_without_tqdm_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"r2frame\[progress\]"):
        R2(TABLE.to_reader(), progress=True).score("y", "p")


def test_wide_batches_are_not_piled_up():
    """Batches from IPC keep their unused columns alive, since all share one buffer."""
    wide = pa.record_batch(dict.fromkeys(["y", "p", *"abcdefghijklmnopqr"], rng.random(100_000)))
    held = []

    def batches():
        for _ in range(40):
            held.append(pa.total_allocated_bytes())
            yield pa.ipc.read_record_batch(wide.serialize(), wide.schema)

    assert R2(reader(batches(), wide.schema)).score("y", "p") == 1
    assert max(held) - held[0] < 20 * wide.nbytes


def test_a_relation_s_columns_whose_names_clash():
    rows = "(VALUES (1, 10, 1, 10), (3, 30, 2, 30)) rows(a, b, c, d)"
    relation = duckdb.sql(f'SELECT a AS y, b AS "Y", c AS p, d AS p, d AS q FROM {rows}')
    assert R2(relation).score("Y", "q") == 1
    assert R2(relation).score("y", "q") == 1 - (9**2 + 27**2) / 2
    with pytest.raises(ColumnError, match="'p'"):
        R2(relation).score("y", "p")
