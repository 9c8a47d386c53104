import re

import pytest

from millsight.report.blocks import COLOURS, colour


@pytest.mark.parametrize("state", [*COLOURS, "setup", "warm_up"])
def test_a_colour_has_six_hex_digits_so_that_the_review_page_can_add_an_opacity(state):
    assert re.fullmatch(r"#[0-9a-f]{6}", colour(state))
