import re

import pytest

from millsight.report.blocks import COLOURS, colour


@pytest.mark.parametrize("state", [*COLOURS, "setup", "warm_up"])
def test_every_state_has_a_colour_that_a_browser_takes(state):
    assert re.fullmatch(r"#[0-9a-f]{6}", colour(state))
