import io
from datetime import datetime

import polars as pl
import pytest

from millsight.errors import MillsightError
from millsight.readers import read_state_labels, read_wear_labels

HOUR = 3600 * 10**9
NOON = 1710417600 * 10**9  # 2024-03-14 12:00 UTC
CLOCKED = "machine,start,end,state\n"


def test_wear_labels(write):
    assert read_wear_labels(write("Tool,Cut,Wear (mm)\n01,1,0.25\n01,2,\n01,1,0.25\n"))[:, :4].rows() == [
        (None, "01", 1, 250),
        (None, "01", 2, None),
    ]
    assert read_wear_labels(write("file,tool,cut,Wear [µm]\na\\1.csv,a,1,3\n".encode("cp1252")))[:, :4].rows() == [
        ("a/1.csv", "a", 1, 3)
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,1,5\na,1,6", "row 2 contradicts"),
        ("", "no data rows"),
        ("a,1,-5", "negative"),
        ("a,1.5,5", "whole"),
        ("a,1,5\na,2,worn", "'worn'"),
    ],
)
def test_wrong_wear_labels(write, rows, cause):
    with pytest.raises(MillsightError, match=rf"wear\.csv.*{cause}"):
        read_wear_labels(write(f"tool,cut,wear_um\n{rows}\n", "wear.csv"))


def test_both_forms_in_one_file(write):
    file = write(
        "machine,file,start_s,end_s,start,end,state,labelled_by,confidence\n"
        "m1,a.csv,0,1,2024-03-14 13:00,2024-03-14T13:00:00Z,Air cutting,model,0.9\n"
        "m1,a.csv,1,2,2024-03-14 14:00,2024-03-14 15:00,no_data,,\n"
        "m2,b.csv,0.5,2,,,S2,Ann,\n"
    )
    assert read_state_labels(file, timezone="Europe/Berlin").rows() == [
        ("m1", None, NOON, NOON + HOUR, "air_cutting", True, False),
        (None, "b.csv", 5 * 10**8, 2 * 10**9, "standby", False, False),
    ]


def test_spreadsheet_dates_and_epochs(write):
    row = {"Machine": 7, "Start": datetime(2024, 3, 14, 12), "End": datetime(2024, 3, 14, 13), "State": "OFF"}
    pl.DataFrame([row]).write_excel(stream := io.BytesIO(), position="B3")
    for content in (
        stream.getvalue(),
        CLOCKED + "7,1710417600,1710421200,off\n",
        CLOCKED + "7,45365.5,45365.5416666667,off\n",
    ):
        assert read_state_labels(write(content), timezone=None).drop("zoned").rows() == [
            ("7", None, NOON, NOON + HOUR, "off", False)
        ]


def test_labels_through_the_repeated_hour(write):
    edges = ["01:30", "02:40", "02:10", "03:10"]
    rows = "".join(f"m,2024-10-27 {edges[i]},2024-10-27 {edges[i + 1]},S{i + 1}\n" for i in range(3))
    labels = read_state_labels(write(CLOCKED + rows), timezone="Europe/Berlin")
    assert ((labels["end_ns"] - labels["start_ns"]) * 60 // HOUR).to_list() == [70, 30, 60]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("m,2024-01-01 10:00,2024-01-01 11:00,cuting", "'cuting' looks like cutting"),
        ("m,2024-01-01 10:00,2024-01-01 11:00,2", "row 1, the state '2' is no name.*--state-map"),
        ("m,2024-01-01 10:00,2024-01-01 12:00,off\nm,2024-01-01 11:00,2024-01-01 11:30,S5", "rows 1 and 2 overlap"),
        ("m,2024-01-01 10:00,2024-01-01 09:00,off", "ends before"),
        ("m,2024-01-01 10:00,,off", "lacks a start or an end"),
        ("m,2024-01-01 10:00,later,off", "'later'"),
        ("m,01/02/2024 10:00,01/02/2024 11:00,off", "--date-order"),
        ("m,2024-10-27 02:10,2024-10-27 02:20,off", "occurs twice"),
    ],
)
def test_wrong_state_labels(write, rows, cause):
    with pytest.raises(MillsightError, match=rf"states\.csv.*{cause}"):
        read_state_labels(write(f"{CLOCKED}{rows}\n", "states.csv"), timezone="Europe/Berlin")
