#!/usr/bin/env python3
"""`millsight score` as a Ray job."""

from checkout import run

run("score")
