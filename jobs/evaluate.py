#!/usr/bin/env python3
"""`millsight evaluate` as a Ray job."""

from checkout import run

run("evaluate")
