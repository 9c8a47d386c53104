#!/usr/bin/env python3
"""`millsight train` as a Ray job."""

from checkout import run

run("train")
