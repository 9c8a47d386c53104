#!/usr/bin/env python3
"""`millsight tune` as a Ray job."""

from checkout import run

run("tune")
