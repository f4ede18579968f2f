"""`corpus` and `check` on files in S3, against a real server."""

import pytest
import toy
from corpus_files import saved, workbook

pytestmark = pytest.mark.slow


def test_a_workbook_in_a_bucket_is_read_and_named_by_its_address(s3, tmp_path):
    rows = [(f"söz {number}", f"word {number}") for number in range(120)]
    s3.pipe("bucket/corpora/words.xlsx", workbook(Words=[("ours", "theirs"), ("çay", "cafÃ©"), *rows]))
    place = "s3://bucket/corpora/words.xlsx"
    printed = toy.forebear("corpus", place, "--source=az", "--target=en", "--columns", "ours", "theirs")
    assert printed.stderr == "Read 121 pairs.\n"
    train = f"{{path: '{place}', columns: [ours, theirs]}}"
    study = saved(tmp_path, "study.yaml", f"source: az\ntarget: en\ndata: {{train: {train}}}")
    checked = toy.forebear("check", study, "--out", "s3://bucket/unstarted")
    assert f"Note: {place}: the en text has mojibake" in checked.stdout, checked.stderr
