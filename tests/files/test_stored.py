from math import nan
from pathlib import Path

import pytest

from jaxregret.errors import InputError

pytest.importorskip("pydantic")


def test_priors_of_format_1_open_whole(write):
    from jaxregret.files.priors_file import read_priors

    stored = Path(__file__).with_name("priors_format_1.json")
    assert read_priors(stored) == ((2.5, 160, 2, 150, 6), (0.08, 0.1, 0.1))
    with pytest.raises(InputError, match="format_version is 3"):
        read_priors(write(stored.read_text().replace('version": 1', 'version": 3')))


def test_priors_of_format_2_open_whole():
    from jaxregret.files.priors_file import read_priors

    prior, lift = read_priors(Path(__file__).with_name("priors_format_2.json"))
    assert (*prior, *lift) == pytest.approx((2.5, 160, nan, nan, nan, 0.08, 0.1, 0.05), nan_ok=True)


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(28, "No space left on device"), InputError),
    ],
)
def test_a_file_appears_whole_or_not_at_all(write, tmp_path, failure, raised):
    from jaxregret.files.writing import table_writer

    def interrupted():
        with table_writer(path) as append:
            append({"name": ["new"]})
            raise failure

    path = write("old", "out.jsonl")
    with pytest.raises(raised):
        interrupted()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.jsonl", "old")]
