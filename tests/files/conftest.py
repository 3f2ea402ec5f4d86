import pytest


@pytest.fixture
def table(write):
    return lambda *lines, name="table.csv": write("\n".join(lines) + "\n", name)
