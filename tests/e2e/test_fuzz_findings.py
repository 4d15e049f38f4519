"""What views say of the findings that cost time or memory, which a replay does not check."""

from pathlib import Path

import pytest

FINDINGS = Path(__file__).parents[1] / "fuzz/findings/trace"


@pytest.mark.parametrize(
    "name, status, message",
    [("high-frame", 0, "samples are invalid"), ("otf2-absent-ranks", 1, "of its job's")],
)
def test_a_number_out_of_proportion_to_the_file_is_refused(
    nanospan, tmp_path, name, status, message
):
    command, trace = (FINDINGS / name).read_bytes().split(b"\n", 1)
    (tmp_path / "nanospan.data").write_bytes(trace)
    result = nanospan.run(*command.decode().split())
    assert result.returncode == status and message in result.stderr
